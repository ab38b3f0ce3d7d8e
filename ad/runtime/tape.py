"""The tape: launches in order, each with only the values that its adjoint reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from undertow.ad.checkpointing.loop import CheckpointedLoop
from undertow.ad.transforms.derivative import Derivative
from undertow.kernels import Array
from undertow.kernels.extend import (
    Buffer,
    Collective,
    Launch,
    Replay,
    have_same_bytes,
    user_location,
)

from .batches import BatchDerivative, BatchEntry
from .collectives import CollectiveEntry
from .context import Differentiation
from .entries import Entry, LaunchEntry, Shadows
from .nans import Site


class Tape(Differentiation):
    """Its reverse sweep reads frozen memory and writes only shadows, so it can be repeated."""

    def __init__(self) -> None:
        super().__init__()
        self._entries: list[tuple[Entry | CheckpointedLoop, Any]] = []
        self._loop: CheckpointedLoop | None = None
        self._mirrors: dict[tuple[int, int], Buffer] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        with super().running():
            try:
                yield
            finally:
                self.end_loop(self._loop)
                self._mirrors.clear()

    @property
    def may_replay(self) -> bool:
        return self._loop is not None

    def begin_loop(self, loop: CheckpointedLoop) -> None:
        self._loop = loop
        self._entries.append((loop, None))

    def end_loop(self, loop: CheckpointedLoop | None) -> None:
        if loop is not None and loop is self._loop:
            self._loop = None
            loop.close()

    def carry_out(
        self, launch: Launch, derivative: Derivative | None, activated: list[Buffer]
    ) -> None:
        plan, buffers = launch.plan, launch.buffers
        # Whatever goes to NumPy arrays alone is brought back in as data if it is read again.
        replayed = self._loop is not None and not all(buffers[n].borrowed for n in plan.writes)
        if derivative is None and not replayed:
            launch.run()
            return
        if any(buffer.borrowed for buffer in buffers):
            buffers = self._without_borrowed(launch, derivative)
        entry = LaunchEntry(
            plan,
            tuple([buffer.tag for buffer in buffers]),
            launch.offsets,
            launch.scalars,
            launch.arch,
            derivative,
            tuple([buffer.tag for buffer in activated]),
            Site(plan.function.name, user_location(), self.step) if self.nans else None,
        )
        self.record(entry, buffers, launch.run)

    def carry_out_collective(self, collective: Collective, array: Array, is_active: bool) -> None:
        self.record(CollectiveEntry(collective, array, is_active), [array.buffer] * 2)

    def replay(self, replay: Replay) -> None:
        batch, buffers, origins, numbers = replay
        self.unsettled.add(batch.backend)
        if not (batch.is_compiled and self.is_routine(buffers, batch.writes)):
            return super().replay(replay)
        derivative = BatchDerivative.of(batch, tuple([b.owner is self for b in buffers]))
        if derivative is None and self._loop is None:
            return replay.run()
        for n in derivative.activated if derivative else ():
            self.claim(buffers[n])
        buffers = [self._mirror(buffer) if buffer.borrowed else buffer for buffer in buffers]
        entry = BatchEntry(batch, tuple([b.tag for b in buffers]), origins, numbers, derivative)
        try:
            self.record(entry, buffers)
        except BaseException as error:
            self.failure = error
            raise

    def record(
        self, entry: Entry, buffers: Sequence[Buffer], run: Callable[[], None] | None = None
    ) -> None:
        """Carry out an entry on `buffers`, or call `run`, which has the same effect."""
        if self._loop is not None:
            return self._loop.record(entry, buffers, run or (lambda: entry.run(buffers)))
        kept = entry.keep(buffers)
        run() if run else entry.run(buffers, kept)
        if kept is not None:
            self._entries.append((entry, kept))

    def _without_borrowed(self, launch: Launch, derivative: Derivative | None) -> list[Buffer]:
        """Borrowed memory can change unseen, so the tape works from copies of what it needs."""
        plan, buffers = launch.plan, launch.buffers
        if self._loop is None and derivative is not None:
            needed = {buffers[n] for members, _ in derivative.adjoint.needs for n in members}
        else:
            needed = {b for b, cells in zip(buffers, plan.footprints, strict=True) if cells.reads}
        written = {buffers[n] for n in plan.writes}
        copies = {}
        for buffer in {buffer for buffer in buffers if buffer.borrowed}:
            if buffer not in needed:
                copies[buffer] = Buffer.zeros_like(buffer.tag) if self._loop else buffer
            elif buffer in written:
                copies[buffer] = Buffer.copy_of(buffer, buffer.tag.nbytes)
            else:
                copies[buffer] = self._mirror(buffer)
        return [copies.get(buffer, buffer) for buffer in buffers]

    def _mirror(self, buffer: Buffer) -> Buffer:
        """A copy that is shared between launches for as long as the contents stay the same."""
        place = buffer.address, buffer.tag.nbytes
        mirror = self._mirrors.get(place)
        if mirror is None or not have_same_bytes(buffer, mirror):
            mirror = self._mirrors[place] = Buffer.copy_of(buffer, buffer.tag.nbytes)
        return mirror

    def finish(self, shadows: Shadows) -> None:
        """Reverse at once, while arrays are still active, so that a rule cannot use one unseen."""
        self.end_loop(self._loop)
        self.require_complete()
        # There will be no second sweep, so memory is let go as soon as it has been used.
        while self._entries:
            entry, kept = self._entries.pop()
            entry.reverse(
                entry.surrender() if isinstance(entry, CheckpointedLoop) else kept, shadows
            )

    def reverse(self, shadows: Shadows) -> None:
        """Turn cotangents of the final contents of buffers into those of their first."""
        for entry, kept in reversed(self._entries):
            entry.reverse(kept, shadows)
