"""What a back end provides: memory, kernels, and scripts of them.

`threads` is always that of a `CPU`. A GPU has no use for it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeAlias

from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.ir.nodes import ArrayVar
from undertow.kernels.compiler.passes.staging import Staging

from .places import Place, Regions
from .storage import Storage

InPlace: TypeAlias = Callable[[Any, Any], None]


class CommandList(Protocol):
    """Add the commands, and then run it any number of times, from any thread."""

    workspace: Regions  # lasts for one run
    has_run: bool

    def zero(self, target: Place, nbytes: int) -> None: ...
    def copy(self, target: Place, source: Place, nbytes: int) -> None: ...

    def run(self, table: bytes) -> None:
        """`table` is 64-bit words."""


class Executable(Protocol):
    """Checks bounds and races when it is made, and compiles when it is first run."""

    arrays: list[ArrayVar]
    source: str
    can_fault: bool
    is_watched: bool  # for races as it runs; then it is undone if it fails, and is in no script

    @property
    def staging(self) -> Staging | None: ...

    def run(self, addresses: Iterable[int], scalars: bytes, threads: int | None) -> None:
        """`addresses` are those of index 0 in each of `arrays`; `scalars` is one word each."""

    def add_to(
        self, script: Any, places: Sequence[Place], scalars: bytes, threads: int | None
    ) -> None:
        """As `run`, but as commands in a script of the same back end."""


class Backend(Protocol):
    """One memory and what runs in it. Its work takes effect in the order that it is asked for."""

    @property
    def device(self) -> int | None:
        """Which GPU it is, if it is one."""

    @property
    def host(self) -> Backend:
        """The back end of the host's memory. That of the CPU is its own host."""

    def capacity(self) -> float:
        """The bytes of memory that it has in all."""

    def allocate(self, nbytes: int, zeroed: bool = False, threads: int | None = 1) -> Storage: ...
    def copy(self, target: int, source: int, nbytes: int, threads: int | None) -> None: ...

    def upload(self, target: int, source: int, nbytes: int) -> None:
        """Copy from the host's memory, which may then be changed at once."""

    def download(self, target: int, source: int, nbytes: int) -> None:
        """Copy to the host's memory, and wait for that."""

    def apply(self, function: InPlace, interface: dict[str, Any]) -> None:
        """Call `function` with the array that an array interface describes, and an FFT module."""

    def settle(self) -> None:
        """Raise the fault of any earlier script. It waits only if there could be one."""

    def synchronize(self) -> None: ...
    def command_list(self, threads: int | None) -> CommandList: ...
    def executable(self, indices: Indices, staging: Staging | None) -> Executable: ...
