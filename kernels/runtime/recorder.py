"""Launches and collective operations, and the hook that lets a recorder intercept them.

Each operation has `run`, which carries it out, and `submit`, which hands it to the current
`Recorder` if there is one. This is how `ad` builds a tape and how `program` records a step,
although `kernels` knows nothing of derivatives.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from undertow.kernels.arrays.array import Architecture, Array
from undertow.kernels.backends.cuda.runtime.backend import gpu
from undertow.kernels.core.ranks import Ranks, Segment
from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.memory.monitor import MONITOR, BufferOwner, Monitor

from .plan import Plan


class Launch(NamedTuple):
    """One call of a kernel: a plan, and the memory and packed scalars to run it on."""

    plan: Plan
    buffers: list[Buffer]
    offsets: tuple[int, ...]
    scalars: bytes
    arch: Architecture

    @property
    def key(self) -> Hashable:
        """Something that is equal for launches that differ only in their scalars."""
        return self.plan, self.arch.threads, *self.offsets, *self.buffers

    def operand(self, n: int) -> Array:
        """Return the plan's `n`th operand as an `Array`."""
        return Array(self.arch, self.buffers[n], self.offsets[n], self.plan.layouts[n])

    def run(self) -> None:
        """Run the kernel, without telling any recorder."""
        self.plan.run(self.buffers, self.offsets, self.scalars, self.arch)

    def submit(self) -> None:
        """Run the kernel, or hand the launch to the current recorder."""
        plan, buffers, offsets, scalars, arch = self
        if (recorder := recorder_for(buffers)) is None:
            plan.run(buffers, offsets, scalars, arch)
        else:
            recorder.launch(self)


class Collective(NamedTuple):
    """An operation across ranks, in place on a contiguous array.

    With `segments` it exchanges those with other ranks, and without them it sums the array over the
    ranks. Both are linear and are their own transposes, so the adjoint is the same operation.
    """

    ranks: Ranks
    segments: tuple[Segment, ...] | None = None

    def submit(self, array: Array) -> None:
        """Run the operation, or hand it to the current recorder."""
        recorder = recorder_for([array.buffer])
        self.run(array) if recorder is None else recorder.communicate(self, array)

    def run(self, array: Array) -> None:
        """Run the operation, without telling any recorder."""
        buffer, (ranks, segments) = array.buffer, self
        buffer.before_write(*array.span)
        if (device := buffer.backend.device) is not None:
            address = buffer.address + array.offset
            gpu(device).messenger.run(ranks, segments, address, array.dtype, array.size)
            return
        cells = array.untracked_view()
        ranks.add(cells) if segments is None else ranks.swap(cells.copy(), cells, segments)


class Recorder(Monitor):
    """An interceptor of the operations in a context. This base class only runs them."""

    def launch(self, launch: Launch) -> None:
        """Carry out a launch, in place of `launch.run()`."""
        launch.run()

    def launch_again(self, key: Hashable, scalars: bytes) -> bool:
        """Carry out a launch that is known by its `key`, or return False to be given it in full."""
        return False

    def replay(self, replay: Any) -> None:
        """Carry out a `programs.ir.batch.Replay`, in place of `replay.run()`."""
        replay.hand_over_singly(self)

    def flush(self) -> None:
        """Finish any operations that have been accepted and not yet run."""

    def call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """Carry out a call of a rule, whose Python code has to run again at each replay."""
        return function(*args)

    def communicate(self, collective: Collective, array: Array) -> None:
        """Carry out a collective operation, in place of `collective.run(array)`."""
        collective.run(array)

    def may_use(self, buffer: Buffer) -> bool:
        """Return whether this context may launch on a buffer that has an owner."""
        return buffer.owner is cast(Monitor, self)


class Owner(Recorder, BufferOwner):
    """A recorder that claims buffers, which may then be used only while it is current."""


# Every monitor is installed by `recording`, so it is a recorder.
current_recorder = cast(Callable[[], Recorder | None], MONITOR.get)


def recorder_for(buffers: Sequence[Buffer]) -> Recorder | None:
    """Return the current recorder, after checking that no buffer belongs to another."""
    recorder = current_recorder()
    for buffer in buffers:
        if (owner := buffer.owner) is None or cast(Monitor, owner) is recorder:
            continue
        if recorder is None or not recorder.may_use(buffer):
            raise owner.outside_use_error()
    return recorder


@contextmanager
def recording(recorder: Recorder | None) -> Iterator[None]:
    """Make a recorder current inside a `with` block. None turns recording off."""
    token = MONITOR.set(recorder)
    try:
        yield
    finally:
        MONITOR.reset(token)
