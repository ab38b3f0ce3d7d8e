"""The queue that holds back the launches of a time loop, to run many of them as one.

The loop's Python still runs once for each step. But when its launches repeat, several steps become
one batch, which is run, recorded and reversed in one call. Any other use of their memory runs the
queue first.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.memory.pending import await_write, release

from .batch import Replay
from .merging import merged

#: Whether a recorder follows each buffer of a run at its start, or None if it follows none.
ActiveFlags: TypeAlias = tuple[bool, ...] | None

#: The numbers of steps that are merged. There are few, because each needs a plan of its own.
MERGED_STEPS = (64, 16, 4, 1)
#: Work that writes more than this gains nothing from merging, and would hold on to memory.
MAX_MERGED_BYTES = 2**25
# Larger steps still wait, since Python is several times faster while no kernel empties the caches.
_MAX_QUEUED_BYTES = 2**28  # some tens of milliseconds of work
_SMALL_BUFFER = 1024  # bytes, which are too few to matter
_MAX_RUNS_IN_A_STEP = 64


@dataclass(eq=False, slots=True)
class _Call:
    """A batch on certain memory. Each time that it is queued, only its numbers differ."""

    replay: Replay
    activity: ActiveFlags
    written_bytes: int


class Queue:
    """Runs of batches that wait to be passed to `carry_out`, in order."""

    def __init__(self, carry_out: Callable[[Replay, ActiveFlags], None]) -> None:
        self._carry_out = carry_out
        self._lock = threading.RLock()  # another thread may ask for an array's contents
        self._key: Hashable | None = None  # that of the work which is being checked
        self._empty()

    def _empty(self) -> None:
        self._calls: list[_Call] = []
        self._numbers: list[bytes] = []
        self._starts = [0]  # the position at which each step begins
        self._used: set[Buffer] = set()
        self._written: set[Buffer] = set()
        self._bytes = self._distinct_bytes = 0
        self._checked: dict[Hashable, _Call] = {}

    @property
    def is_empty(self) -> bool:
        """Whether no work is waiting."""
        return not self._calls

    def repeat(self, key: Hashable, numbers: bytes) -> bool:
        """Queue the work that has this key again with other numbers, if it is waiting already."""
        with self._lock:
            call = self._checked.get(key)
            if call is None or len(self._calls) - self._starts[-1] >= _MAX_RUNS_IN_A_STEP:
                return False
            self._calls.append(call)
            self._numbers.append(numbers)
            self._bytes += call.written_bytes
            return True

    def check(self, key: Hashable, check_and_add: Callable[[Any], None], work: object) -> None:
        """Call `check_and_add(work)`. If that adds the work to the queue, it gets this key."""
        self._key = key
        try:
            check_and_add(work)
        finally:
            self._key = None

    def add(self, replay: Replay, activity: ActiveFlags) -> None:
        """Queue a run of a batch that `can_wait`, and have any other use of its memory flush."""
        batch, buffers = replay[:2]
        with self._lock:
            written = {buffers[n] for n in batch.writes}
            if len(self._calls) - self._starts[-1] >= _MAX_RUNS_IN_A_STEP or (
                self._distinct_bytes > MAX_MERGED_BYTES
                and any(buffer.tag.nbytes > _SMALL_BUFFER for buffer in written - self._written)
            ):
                self.flush()
            if not self._used.issuperset(buffers):
                self._used.update(buffers)
                for buffer in buffers:
                    buffer.readers.add(self.flush)
            for buffer in written - self._written:
                await_write(buffer, self.flush)
                self._written.add(buffer)
                self._distinct_bytes += buffer.tag.nbytes
            self._calls.append(call := _Call(replay, activity, batch.written_bytes))
            self._numbers.append(replay.numbers)
            self._bytes += call.written_bytes
            if self._key is not None:
                self._checked[self._key] = call

    def forget_checks(self) -> None:
        """Check all work again, the present work included, because a buffer has become active."""
        self._checked, self._key = {}, None

    def end_step(self) -> None:
        """Note the end of a step, and run the queue if it is long enough."""
        with self._lock:
            if len(self._starts) == MERGED_STEPS[0] or self._bytes > _MAX_QUEUED_BYTES:
                self.flush()
            elif (end := len(self._calls)) > self._starts[-1]:
                self._starts.append(end)

    def flush(self) -> None:
        """Run everything that is waiting."""
        with self._lock:
            if not self._calls:
                return
            calls, numbers, used, written = self._calls, self._numbers, self._used, self._written
            edges = [*dict.fromkeys((*self._starts, len(calls)))]
            most = MAX_MERGED_BYTES * (len(edges) - 1) / max(1, self._bytes)
            self._empty()
            for buffer in used:
                buffer.readers.discard(self.flush)
            # Another thread may read an inactive array, and must wait until it has been written.
            inactive = [buffer for buffer in written if buffer.owner is None]
            for buffer in written.difference(inactive):
                release(buffer)
            try:
                self._run(calls, numbers, edges, [n for n in MERGED_STEPS if n <= max(most, 1)])
            finally:
                for buffer in inactive:
                    release(buffer)

    def _run(
        self, calls: list[_Call], numbers: list[bytes], edges: list[int], sizes: list[int]
    ) -> None:
        """Run the steps between `edges`, merged in groups of `sizes[0]` or else in smaller ones."""
        for step in range(0, len(edges) - 1, sizes[0]):
            group = edges[step : step + sizes[0] + 1]
            part = slice(group[0], group[-1])
            is_whole = len(group) > sizes[0] and part.stop - part.start > 1
            if is_whole and (found := _merge(calls[part], numbers[part])):
                self._carry_out(*found)
            elif sizes[1:]:
                self._run(calls, numbers, group, sizes[1:])
            else:
                for call, own in zip(calls[part], numbers[part], strict=True):
                    self._carry_out(Replay(*call.replay[:3], own), call.activity)


def _merge(calls: list[_Call], numbers: list[bytes]) -> tuple[Replay, ActiveFlags] | None:
    """Return one run for these calls, with its activity, or None if they are not to be merged."""
    distinct = dict(zip(dict.fromkeys(calls), itertools.count()))
    order = tuple(map(distinct.__getitem__, calls))
    if not (replay := merged([call.replay for call in distinct], order, b"".join(numbers))):
        return None
    at_first_use: dict[Buffer, bool] = {}
    for call in reversed(distinct):
        flags = call.activity or itertools.repeat(False)
        at_first_use.update(zip(call.replay.buffers, flags, strict=False))
    activity = tuple(map(at_first_use.__getitem__, replay.buffers))
    return replay, activity if True in activity else None
