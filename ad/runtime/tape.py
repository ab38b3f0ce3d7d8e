"""Reverse mode at run time: the tape, which records operations and then runs their adjoints."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from threading import get_ident
from typing import Any

from undertow.ad.transforms.batches import BatchDerivative
from undertow.kernels.extend import (
    ActiveFlags,
    Buffer,
    Launch,
    Queue,
    Replay,
    Source,
    have_same_bytes,
)

from .context import Differentiation
from .entries import BatchEntry, Entry, Residuals
from .shadows import Shadows
from .watchers import LaunchSite


class TapeLoop:
    """A loop that records its own entries, and takes a single place on the tape.

    `checkpointing` implements this, so that the tape need not know how a loop is reversed.
    """

    def begin_step(self, tape: Tape) -> None:
        """Take note that the next step begins."""
        raise NotImplementedError

    def record(self, entry: Entry, buffers: Sequence[Buffer]) -> None:
        """Record an entry that is about to run on `buffers`."""
        raise NotImplementedError

    def note_writes(self, entry: Entry, buffers: Sequence[Buffer]) -> None:
        """Take note that the entry has run."""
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
        self._queue: Queue | None = None  # there is one only during a `steps` loop
        self._cached_copies: dict[tuple[int, int], Buffer] = {}

    @contextmanager
    def running(self, *, may_nest: bool = False) -> Iterator[None]:
        """Record the launches in a `with` block, and close any loop that is left open."""
        with super().running():
            try:
                yield
            finally:
                self.end_loop()
                self._cached_copies.clear()

    @property
    def is_in_checkpointed_loop(self) -> bool:
        """Whether the entries that are recorded now may be run again later."""
        return self._loop is not None

    def checkpoint(self, loop: TapeLoop) -> None:
        """Send all entries to a loop until `end_loop` is called."""
        self._loop = loop
        self._entries.append((loop, []))

    def begin_step(self) -> None:
        """Take note that a step of a loop begins. Launches are queued until the loop ends."""
        self._queue = self._queue or Queue(self._carry_out)
        self._queue.end_step()
        if self._loop:
            self._loop.begin_step(self)

    def end_loop(self) -> None:
        """End the loop that is running, if there is one."""
        try:
            self.flush()
        finally:
            loop, self._loop, self._queue = self._loop, None, None
        if loop:
            loop.close()

    def flush(self) -> None:
        """Run and record the launches that are queued."""
        if self._queue:
            self._queue.flush()

    def activate(self, buffer: Buffer) -> None:
        """Mark a buffer as active."""
        super().activate(buffer)
        if self._queue:
            self._queue.forget_checks()

    def launch(self, launch: Launch) -> None:
        """Check a launch, and differentiate it."""
        if not self.launch_again(key := launch.key, launch.scalars):
            self._check_once(key, super().launch, launch)

    def replay(self, replay: Replay) -> None:
        """Check a program's batch, and differentiate it."""
        if not self.launch_again(key := replay.key, replay.numbers):
            self._check_once(key, super().replay, replay)

    def launch_again(self, key: Hashable, scalars: bytes) -> bool:
        """Queue work again with other scalars, and return True, if it is waiting already."""
        if not self._queue or self._ignoring_activity or get_ident() != self._thread:
            return False
        return self._queue.repeat(key, scalars)

    def _check_once(self, key: Hashable, differentiate: Callable[[Any], None], work: Any) -> None:
        """Check and differentiate some work, so that `launch_again` knows it if it is queued."""
        if self._queue and get_ident() == self._thread:
            return self._queue.check(key, differentiate, work)
        differentiate(work)

    def execute(self, replay: Replay, activity: ActiveFlags, site: LaunchSite | None) -> None:
        """Run a batch, now or soon, and record it if it will be reversed or replayed."""
        recorded = replay
        if True in [buffer.borrowed for buffer in replay.buffers]:
            self.flush()
            if (copies := self._without_borrowed(replay, activity)) is None:
                return replay.run()
            recorded = replay._replace(buffers=copies)
        # A constant copy of an active array would become active in a merged batch.
        is_plain = recorded is replay and not (site or self._ignoring_activity)
        if self._queue and is_plain and replay.batch.can_wait:
            return self._queue.add(replay, activity)
        self.flush()
        self._carry_out(recorded, activity, site, replay.buffers)

    def _carry_out(
        self,
        replay: Replay,
        activity: ActiveFlags,
        site: LaunchSite | None = None,
        actual: Sequence[Source] | None = None,
    ) -> None:
        """Run a batch now, and record it.

        `actual` is given if `replay` holds copies of borrowed buffers: the batch then runs on the
        caller's own buffers, while the tape remembers the copies.
        """
        batch, buffers, origins, numbers = replay
        derivative = BatchDerivative.of(batch, activity)
        tags = tuple([buffer.tag for buffer in buffers])
        entry = BatchEntry(batch, tags, origins, numbers, derivative, site)
        try:
            with self.recording(entry, buffers) as residuals:
                entry.run(actual or buffers, residuals)
        except BaseException as error:
            self.failure = error
            raise

    @contextmanager
    def recording(self, entry: Entry, buffers: Sequence[Buffer]) -> Iterator[Residuals | None]:
        """Record an entry that a `with` block runs, and yield any residuals for it to complete."""
        if loop := self._loop:
            loop.record(entry, buffers)
            yield None
            loop.note_writes(entry, buffers)
        else:
            yield (residuals := entry.save_residuals(buffers))
            if residuals is not None:
                self._entries.append((entry, residuals))

    def _without_borrowed(self, replay: Replay, activity: ActiveFlags) -> list[Buffer] | None:
        """Return the buffers to record, with copies of those that NumPy or CuPy could change.

        Return None if nothing need be recorded. That includes a launch in a loop that writes only
        to NumPy arrays, because the loop saves their contents if they are read later.
        """
        batch, buffers = replay[:2]
        derivative = BatchDerivative.of(batch, activity)
        written = {buffers[n] for n in batch.writes}
        if self._loop and (batch.ranks or not all(buffer.borrowed for buffer in written)):
            needed = {buffers[n] for n, _, _, cells in batch.uses if cells.reads}
        elif derivative:
            needed = {buffers[n] for n, _, _ in derivative.reversal.first}
        else:
            return None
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
        self.end_loop()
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
