"""The protocols that a back end implements: memory, compiled kernels and command lists.

Every `threads` argument is the cap that a `CPU` was given. A GPU ignores it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.ir.nodes import ArrayVar
from undertow.kernels.compiler.passes.staging import Staging

from .places import Place, RegionAllocator
from .storage import Storage


class CommandList(Protocol):
    """A sequence of launches and copies that runs without returning to Python.

    Add the commands once, and then run the list any number of times, from any thread. Commands name
    memory by `Place`, so each run can use other buffers.
    """

    workspace: RegionAllocator  # scratch memory that lasts for one run
    has_run: bool

    def zero(self, target: Place, nbytes: int) -> None:
        """Add a command that fills memory with zeros."""

    def copy(self, target: Place, source: Place, nbytes: int) -> None:
        """Add a command that copies memory."""

    def call(self, function: Callable[..., object], places: Sequence[Place]) -> None:
        """Add a command that returns to Python, to call a function with some addresses."""

    def fuse(self) -> None:
        """Fuse neighbouring commands where that pays. The table's entries must not overlap."""

    def run(self, table: bytes) -> None:
        """Run the commands. `table` holds the addresses and numbers, as 64-bit words."""


class Executable(Protocol):
    """A kernel that is specialised for one range and one set of array layouts.

    It checks bounds and races when it is made, and compiles when it is first run.
    """

    arrays: list[ArrayVar]
    can_fault: bool  # whether it has a run-time check that may fail
    # Whether it is checked for races as it runs. It is then undone if it fails, and cannot be part
    # of a command list.
    checks_races: bool

    @property
    def staging(self) -> Staging | None:
        """How the kernel is split into stages, or None if it runs as one."""

    @property
    def source(self) -> str:
        """The code that it runs, in a form that a person can read."""

    def compile_ahead(self, threads: int | None) -> None:
        """Take note that the kernel will soon run, so that it may be compiled in the background."""

    def run(self, addresses: Iterable[int], scalars: bytes, threads: int | None) -> None:
        """Launch the kernel, given the address of index 0 in each array and a word per scalar."""

    def add_to(
        self, commands: Any, places: Sequence[Place], scalars: bytes, threads: int | None
    ) -> None:
        """Add the launch to a command list of the same back end.

        In place of `scalars`, the entries of the table that hold them may follow the arrays'
        places.
        """


class Backend(Protocol):
    """One memory space and the processor that works in it. Work takes effect in order."""

    @property
    def device(self) -> int | None:
        """The number of the GPU, or None for the CPU."""

    @property
    def host(self) -> Backend:
        """The back end of the host's memory. That of the CPU is its own host."""

    def capacity(self) -> float:
        """Return the total memory in bytes."""

    def allocate(self, nbytes: int, zeroed: bool = False, threads: int | None = 1) -> Storage:
        """Return a block of memory from the pool."""

    def copy(self, target: int, source: int, nbytes: int, threads: int | None) -> None:
        """Copy between two addresses in this back end."""

    def upload(self, target: int, source: int, nbytes: int) -> None:
        """Copy from the host's memory, which the caller may change as soon as this returns."""

    def download(self, target: int, source: int, nbytes: int) -> None:
        """Copy to the host's memory, and wait until the copy is complete."""

    def raise_pending_errors(self) -> None:
        """Raise any error from earlier queued work. Wait only if some of it could fail."""

    def synchronize(self) -> None:
        """Wait for all queued work, and raise any error from it."""

    def command_list(self, threads: int | None) -> CommandList:
        """Return an empty command list."""

    def executable(self, indices: Indices, staging: Staging | None) -> Executable:
        """Return the executable for a kernel whose range and array layouts are known."""
