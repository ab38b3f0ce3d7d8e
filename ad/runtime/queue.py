"""The queue that holds back the launches of a time loop, to run and record many of them as one.

The loop's Python still runs once for each step. But when its launches repeat, several steps become
one batch, so the tape, the checkpoints and the reverse sweep deal with them in one call. Any other
use of their memory runs the queue first.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import TypeAlias

from undertow.kernels.extend import Buffer, Launch, Replay, await_write, merged, release

#: Whether each buffer of a run is active at its start, or None if no derivative is needed.
ActiveFlags: TypeAlias = tuple[bool, ...] | None
_Step: TypeAlias = list[tuple[Replay, ActiveFlags]]

#: The numbers of steps that are merged. There are few, because each needs a plan of its own.
MERGED_STEPS = (16, 4, 1)
#: Work that writes more than this gains nothing from waiting, and would hold on to memory.
MAX_QUEUED_BYTES = 2**23
_MAX_RUNS_IN_A_STEP = 64


class Queue:
    """Runs of batches that wait to be passed to `carry_out`, in order."""

    def __init__(self, carry_out: Callable[[Replay, ActiveFlags], None]) -> None:
        self._carry_out = carry_out
        self._steps: list[_Step] = [[]]
        self._used: set[Buffer] = set()
        self._written: set[Buffer] = set()
        self._bytes = self._distinct_bytes = 0
        self._lock = threading.RLock()  # another thread may ask for an array's contents
        # The launches that are waiting, which a repeat may copy.
        self._known: dict[Hashable, tuple[Replay, ActiveFlags]] = {}

    def add(self, replay: Replay, activity: ActiveFlags) -> None:
        """Queue a run of a batch that `can_wait`, and have any other use of its memory flush."""
        batch, buffers = replay[:2]
        with self._lock:
            written = {buffers[n] for n in batch.writes}
            is_full = self._distinct_bytes > MAX_QUEUED_BYTES and not written <= self._written
            if is_full or len(self._steps[-1]) == _MAX_RUNS_IN_A_STEP:
                self.flush()
            if not self._used.issuperset(buffers):
                self._used.update(buffers)
                for buffer in buffers:
                    buffer.readers.add(self.flush)
            for buffer in written - self._written:
                await_write(buffer, self.flush)
                self._written.add(buffer)
                self._distinct_bytes += buffer.tag.nbytes
            self._bytes += batch.written_bytes
            self._steps[-1].append((replay, activity))

    def launch(self, launch: Launch, check_and_add: Callable[[Launch], None]) -> None:
        """Queue a launch. It skips the checks if it differs from a queued one only in scalars."""
        plan, buffers, offsets, scalars, arch = launch
        key = plan, offsets, arch.threads, *buffers
        with self._lock:
            known, step = self._known, self._steps[-1]
            if (found := known.get(key)) and len(step) < _MAX_RUNS_IN_A_STEP:
                replay = found[0]
                step.append(
                    found if scalars == replay.numbers else (Replay(*replay[:3], scalars), found[1])
                )
                self._bytes += replay.batch.written_bytes
                return
            check_and_add(launch)
            if known is self._known:
                known[key] = step[-1]

    def forget_checks(self) -> None:
        """Check every launch again, because a buffer has become active."""
        self._known = {}

    def end_step(self) -> None:
        """Note the end of a step, and run the queue if it is long enough."""
        with self._lock:
            count = len(self._steps)
            # Stop at this size if the next, which is four times as large, would write too much.
            is_large = count in MERGED_STEPS and 4 * self._bytes > MAX_QUEUED_BYTES
            if is_large or count == MERGED_STEPS[0]:
                self.flush()
            elif self._steps[-1]:
                self._steps.append([])

    def flush(self) -> None:
        """Run everything that is waiting."""
        with self._lock:
            self._known = {}
            if not self._steps[0]:
                return
            steps, used, written = [*filter(None, self._steps)], self._used, self._written
            self._steps, self._used, self._written = [[]], set(), set()
            self._bytes = self._distinct_bytes = 0
            for buffer in used:
                buffer.readers.discard(self.flush)
            # Another thread may read an inactive array, and must wait until it has been written.
            inactive = [buffer for buffer in written if buffer.owner is None]
            for buffer in written.difference(inactive):
                release(buffer)
            try:
                self._run(steps, MERGED_STEPS)
            finally:
                for buffer in inactive:
                    release(buffer)

    def _run(self, steps: list[_Step], sizes: tuple[int, ...]) -> None:
        """Run steps merged in groups of `sizes[0]`, or in smaller groups where that fails."""
        for start in range(0, len(steps), sizes[0]):
            part = steps[start : start + sizes[0]]
            runs = [run for step in part for run in step]
            is_whole = len(part) == sizes[0] and len(runs) > 1
            if is_whole and (replay := merged([replay for replay, _ in runs])):
                self._carry_out(replay, _activity_at_first_use(runs, replay.buffers))
            elif sizes[1:]:
                self._run(part, sizes[1:])
            else:
                for run in runs:
                    self._carry_out(*run)


def _activity_at_first_use(runs: _Step, buffers: list[Buffer]) -> ActiveFlags:
    first: dict[Buffer, bool] = {}
    for replay, activity in reversed(runs):
        first.update(zip(replay.buffers, activity or (False,) * len(replay.buffers), strict=True))
    flags = tuple([first[buffer] for buffer in buffers])
    return flags if any(flags) else None
