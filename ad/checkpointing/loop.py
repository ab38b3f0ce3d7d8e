"""Binomial checkpointing (Griewank's Revolve), which replays launches and never the user's loop.

The steps are divided into segments. A segment's snapshot holds the buffers that it reads before it
overwrites them. To reverse a segment, it is replayed and divided in the same way, using the
snapshots that are still free, until only its last step is left. Where the memory allows, a step of
this schedule is a group of the loop's iterations, which are reversed together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from undertow.ad.runtime.context import GradientError
from undertow.ad.runtime.entries import Entry
from undertow.ad.runtime.shadows import Shadows
from undertow.ad.runtime.tape import Tape, TapeLoop
from undertow.kernels.extend import (
    MAX_MERGED_BYTES,
    MERGED_STEPS,
    Buffer,
    BufferId,
    Coverage,
    FrozenBuffer,
    Ranks,
    logical_time,
)

from .workspace import ExternalWrite, Step, Workspace

_STEPS_TO_SIZE_A_SNAPSHOT = 3  # a leapfrog scheme takes three to read each of its buffers
_MEMORY_FOR_A_GROUP = 0.25  # the most that the residuals of a group take of the limit


@dataclass
class Segment:
    """The steps `start:stop` of a loop, with the snapshot from which they can be replayed."""

    start: int
    stop: int
    snapshot: dict[BufferId, FrozenBuffer] = field(default_factory=dict)


@lru_cache(maxsize=4096)
def _steps_to_next_snapshot(steps: int, snapshots: int) -> int:
    from checkpoint_schedules.multistage import n_advance

    # Calling its plain Python form avoids compiling it with numba in every process.
    return int(getattr(n_advance, "py_func", n_advance)(steps, snapshots))


class CheckpointedLoop(TapeLoop):
    """The record of one `steps` loop of at most `length` steps.

    It keeps at most `snapshots` snapshots, and no more than fit in `memory` bytes.
    """

    def __init__(self, length: int, snapshots: int | None, memory: int | None) -> None:
        self._length, self._max_snapshots, self._memory = length, snapshots or length, memory
        self._steps: list[Step] = []
        self._segments: list[Segment] = []
        # The buffers that each step is the last to use.
        self._last_used_in: dict[int, list[BufferId]] = {}

        # The rest is needed only while the loop runs.
        self._entries: list[Entry | ExternalWrite] | None = None
        self._coverage = Coverage[BufferId]()
        self._settled: set[BufferId] = set()  # in the newest snapshot, or not needed there
        self._versions: dict[BufferId, int] = {}
        self._last_use: dict[BufferId, int] = {}
        self._written: set[BufferId] = set()
        self._interned: dict[Any, Any] = {}  # equal steps and entries are stored only once
        self._first_serial = logical_time()
        self._state_bytes = 0  # the size of a snapshot
        self._data_bytes = 0  # the host data that earlier steps have brought in
        self._new_bytes = 0  # the host data that the present step has brought in
        self._residual_bytes = 0  # a bound on what reversing the present step has to save
        self._iterations, self._iteration = length, 0
        self._group = 1  # the iterations in each step of the schedule, which `_length` counts
        self._may_group = snapshots is None

    def begin_step(self, tape: Tape) -> None:
        """Start recording the next iteration, in a new step and segment if they are due."""
        self._iteration += 1
        if (self._iteration - 1 - _STEPS_TO_SIZE_A_SNAPSHOT) % self._group:
            return
        tape.flush()
        self._end_step()
        here = len(self._steps)
        if self._memory is not None:
            self._check_memory(self._memory, tape.ranks)
            if here == _STEPS_TO_SIZE_A_SNAPSHOT and self._may_group:
                self._choose_group(self._memory, tape.ranks)
        self._residual_bytes = 0
        if not self._segments or self._wants_snapshot(here):
            self._segments.append(Segment(here, here))
            self._settled = set()
        self._entries, self._coverage = [], Coverage()

    def _choose_group(self, memory: int, ranks: Ranks) -> None:
        """Group enough iterations to merge small ones, and to recompute each of them only once."""
        each = max(1, int(ranks.max(self._residual_bytes)))  # the residuals of one iteration
        left = self._length - len(self._steps)
        expected_data = self._data_bytes * self._length // _STEPS_TO_SIZE_A_SNAPSHOT
        spare = int(_MEMORY_FOR_A_GROUP * (memory - expected_data))
        merged = next(n for n in MERGED_STEPS if n == 1 or n * each <= MAX_MERGED_BYTES // 2)
        wanted = max(merged, left * self._state_bytes / (memory - max(spare, 0)))
        most = min(spare // each, (memory - spare) // max(1, self._state_bytes), left)
        while self._group < wanted and 2 * self._group <= most:
            self._group *= 2
        self._memory = memory - (self._group - 1) * each
        self._length = len(self._steps) + -(-left // self._group)

    def record(self, entry: Entry, buffers: Sequence[Buffer]) -> None:
        """Record an entry that is about to run, and add to the snapshot any input that it lacks."""
        assert self._entries is not None
        coverage, here, origins = self._coverage, len(self._steps), entry.origins
        for n, offset, layout, footprint in entry.uses:
            tag = (buffer := buffers[n]).tag
            self._last_use[tag] = here
            if self._versions.get(tag) != buffer.version:
                self._note_external_write(buffer)
            # It is safe to save a buffer after the segment has begun, because the replay repeats
            # every write since then.
            is_input = coverage.read(tag, origins[n] + offset, layout, footprint)
            if is_input and tag not in self._settled:
                self._settled.add(tag)
                self._segments[-1].snapshot[tag] = buffer.freeze(0, tag.nbytes)
        self._entries.append(self._interned.setdefault(entry, entry))

    def note_writes(self, entry: Entry, buffers: Sequence[Buffer]) -> None:
        """Record what an entry has written."""
        tags, origins = entry.tags, entry.origins
        for n, offset, layout, footprint in entry.uses:
            if footprint.overwrites:
                self._coverage.write(tags[n], origins[n] + offset, layout, footprint)
        for n in entry.writes:
            self._versions[tags[n]] = buffers[n].version
            self._written.add(tags[n])
            self._residual_bytes += tags[n].nbytes
        self._residual_bytes += getattr(entry, "block_bytes", 0)

    def _note_external_write(self, buffer: Buffer) -> None:
        """Handle a buffer that is new to the loop, or that something unrecorded has written."""
        assert self._entries is not None
        tag = buffer.tag
        if buffer.is_unwritten or tag in self._versions or tag.serial > self._first_serial:
            contents = None if buffer.is_unwritten else buffer.freeze(0, tag.nbytes)
            self._entries.append(ExternalWrite(tag, contents))
            self._coverage.replaced.add(tag)
            self._new_bytes += tag.nbytes if contents else 0
        self._versions[tag] = buffer.version

    def _end_step(self) -> None:
        if self._entries is None:
            return
        parts = (
            tuple(self._entries),
            *map(frozenset, (self._coverage.inputs, self._coverage.replaced)),
        )
        step = Step(*(self._interned.setdefault(part, part) for part in parts))
        self._steps.append(self._interned.setdefault(step, step))
        self._segments[-1].stop += 1
        self._settled |= step.replaced
        self._entries = None

    def close(self) -> None:
        """End the last step, and free what only the recording needed."""
        self._end_step()
        for tag, step in self._last_use.items():
            self._last_used_in.setdefault(step, []).append(tag)
        self._max_snapshots = self._snapshots(self._data_bytes)
        for table in (self._settled, self._versions, self._last_use, self._written, self._interned):
            table.clear()

    def _check_memory(self, memory: int, ranks: Ranks) -> None:
        for tags in (self._segments[-1].snapshot, self._steps[-1].inputs) if self._steps else ():
            changing = sum(tag.nbytes for tag in tags if tag in self._written)
            self._state_bytes = max(self._state_bytes, changing)
        # All ranks must take snapshots at the same steps, because their replays communicate.
        sizes = ranks.max((memory, self._state_bytes, self._data_bytes + self._new_bytes))
        memory, self._state_bytes, self._data_bytes = map(int, sizes)
        self._memory, self._new_bytes = memory, 0
        if (needed := len(self._segments) * self._state_bytes + self._data_bytes) > memory:
            raise GradientError(
                f"`memory={memory}` is too little: after {self._iteration - 1} of "
                f"{self._iterations} steps the loop needs {needed} bytes, with {self._state_bytes} "
                f"for a snapshot and {self._data_bytes} for data brought in from the host"
            )

    def _snapshots(self, data_bytes: int) -> int:
        if self._memory is None or not self._state_bytes:
            return self._max_snapshots
        return min(self._max_snapshots, max(1, (self._memory - data_bytes) // self._state_bytes))

    def _wants_snapshot(self, here: int) -> bool:
        if self._memory is not None and here < _STEPS_TO_SIZE_A_SNAPSHOT:
            return False
        expected_data = self._data_bytes * self._length // here
        free = self._snapshots(expected_data) - len(self._segments) + 1
        start = self._segments[-1].start
        return free > 1 and here - start >= _steps_to_next_snapshot(self._length - start, free)

    def reverse(self, shadows: Shadows, *, is_last_sweep: bool) -> None:
        """Reverse the steps from last to first, replaying each from the nearest snapshot."""
        pending = list(self._segments)
        if is_last_sweep:
            self._segments = []  # so that each snapshot is freed once it has been used
        while pending:
            segment = pending.pop()
            workspace, start = Workspace(segment.snapshot), segment.start
            while (left := segment.stop - start) > 1:
                free = max(1, self._max_snapshots - len(pending))
                piece = Segment(start, start + _steps_to_next_snapshot(left, free))
                self._replay(piece, workspace)
                pending.append(piece)
                start = piece.stop
            residuals = workspace.save_residuals(self._steps[start])
            del workspace, segment
            while residuals:
                entry, values = residuals.pop()
                entry.reverse(values, shadows)

    def _replay(self, segment: Segment, workspace: Workspace) -> None:
        """Run a segment's steps, filling its snapshot on the way."""
        settled: set[BufferId] = set()
        for n in range(segment.start, segment.stop):
            step = self._steps[n]
            for tag in step.inputs - settled:
                segment.snapshot[tag] = workspace.freeze(tag)
            settled.update(step.inputs, step.replaced)
            workspace.replay(step)
            workspace.forget(self._last_used_in.get(n, ()))
