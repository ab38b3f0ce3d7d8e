"""Reverse mode at run time: the tape, which records operations and then runs their adjoints."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from undertow.ad.transforms.derivative import Derivative
from undertow.kernels import Array
from undertow.kernels.extend import Buffer, Collective, Launch, Replay, have_same_bytes

from .batches import BatchDerivative, BatchEntry
from .collectives import CollectiveEntry
from .context import Differentiation
from .entries import Entry, LaunchEntry, Residuals
from .shadows import Shadows


class TapeLoop:
    """A loop that records its own entries, and takes a single place on the tape.

    `checkpointing` implements this, so that the tape need not know how a loop is reversed.
    """

    def record(self, entry: Entry, buffers: Sequence[Buffer], run: Callable[[], None]) -> None:
        """Record an entry that acts on `buffers`, and call `run` to carry it out."""
        raise NotImplementedError

    def close(self) -> None:
        """End the recording."""
        raise NotImplementedError

    def reverse(self, shadows: Shadows, *, is_last_sweep: bool) -> None:
        """Run the loop's adjoint. The last sweep may free saved values as it goes."""
        raise NotImplementedError


class Tape(Differentiation):
    """The recorder for reverse mode: a list of entries, each with its residuals.

    The reverse sweep reads only frozen memory and writes only shadows, so it can be repeated.
    """

    def __init__(self) -> None:
        super().__init__()
        self._entries: list[tuple[Entry | TapeLoop, Residuals]] = []
        self._loop: TapeLoop | None = None
        self._cached_copies: dict[tuple[int, int], Buffer] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Record the launches in a `with` block, and close any loop that is left open."""
        with super().running():
            try:
                yield
            finally:
                self.end_loop(self._loop)
                self._cached_copies.clear()

    @property
    def is_in_checkpointed_loop(self) -> bool:
        """Whether the entries that are recorded now may be run again later."""
        return self._loop is not None

    def begin_loop(self, loop: TapeLoop) -> None:
        """Send all entries to a loop until `end_loop` is called."""
        self._loop = loop
        self._entries.append((loop, None))

    def end_loop(self, loop: TapeLoop | None) -> None:
        """Close a loop, if it is the one that is open."""
        if loop is not None and loop is self._loop:
            self._loop = None
            loop.close()

    def execute(
        self, launch: Launch, derivative: Derivative | None, activated: list[Buffer]
    ) -> None:
        """Run a launch, and record it if it will be reversed or replayed."""
        plan, buffers = launch.plan, launch.buffers
        # A launch that writes only to NumPy arrays needs no replay: if they are read later, the
        # loop saves their contents then.
        replayed = self._loop is not None and not all(buffers[n].borrowed for n in plan.writes)
        if derivative is None and not replayed:
            launch.run()
            return
        if derivative is not None:
            derivative.expect_reverse(launch.arch.threads)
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
            self.watcher.site(launch, self.step) if self.watcher else None,
        )
        self.record(entry, buffers, launch.run)

    def execute_collective(self, collective: Collective, array: Array, is_active: bool) -> None:
        """Run and record a collective operation."""
        self.record(CollectiveEntry(collective, array, is_active), [array.buffer] * 2)

    def replay(self, replay: Replay) -> None:
        """Run and record a program's batch: as one entry if possible, or else launch by launch."""
        batch, buffers, origins, numbers = replay
        self.unchecked_backends.add(batch.backend)
        if not (batch.is_compiled and self.can_skip_checks(buffers, batch.writes)):
            return super().replay(replay)
        derivative = BatchDerivative.of(batch, tuple([b.owner is self for b in buffers]))
        if derivative is None and self._loop is None:
            return replay.run()
        for n in derivative.activated if derivative else ():
            self.claim(buffers[n])
        buffers = [self._cached_copy(buffer) if buffer.borrowed else buffer for buffer in buffers]
        entry = BatchEntry(batch, tuple([b.tag for b in buffers]), origins, numbers, derivative)
        try:
            self.record(entry, buffers)
        except BaseException as error:
            self.failure = error
            raise

    def record(
        self, entry: Entry, buffers: Sequence[Buffer], run: Callable[[], None] | None = None
    ) -> None:
        """Run an entry on `buffers` and record it. If given, `run` replaces `entry.run`."""
        if self._loop is not None:
            return self._loop.record(entry, buffers, run or (lambda: entry.run(buffers)))
        residuals = entry.save_residuals(buffers)
        run() if run else entry.run(buffers, residuals)
        if residuals is not None:
            self._entries.append((entry, residuals))

    def _without_borrowed(self, launch: Launch, derivative: Derivative | None) -> list[Buffer]:
        """Return a launch's buffers, with copies of those that NumPy or CuPy could change."""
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
                copies[buffer] = self._cached_copy(buffer)
        return [copies.get(buffer, buffer) for buffer in buffers]

    def _cached_copy(self, buffer: Buffer) -> Buffer:
        """Return a copy of a buffer, which launches share while its contents stay the same."""
        place = buffer.address, buffer.tag.nbytes
        copy = self._cached_copies.get(place)
        if copy is None or not have_same_bytes(buffer, copy):
            copy = self._cached_copies[place] = Buffer.copy_of(buffer, buffer.tag.nbytes)
        return copy

    def finish(self, shadows: Shadows) -> None:
        """Run the only reverse sweep, and empty the tape.

        Call this inside `running`, so that a rule that reads an active array is still caught.
        """
        self.end_loop(self._loop)
        self.require_complete()
        # There will be no second sweep, so memory is freed as soon as it has been used.
        while self._entries:
            entry, residuals = self._entries.pop()
            if isinstance(entry, TapeLoop):
                entry.reverse(shadows, is_last_sweep=True)
            else:
                entry.reverse(residuals, shadows)

    def reverse(self, shadows: Shadows) -> None:
        """Turn the cotangents of the buffers' final contents into those of their initial ones."""
        for entry, residuals in reversed(self._entries):
            if isinstance(entry, TapeLoop):
                entry.reverse(shadows, is_last_sweep=False)
            else:
                entry.reverse(residuals, shadows)
