"""`steps`: the time loop."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from undertow.ad.checkpointing.loop import CheckpointedLoop
from undertow.ad.runtime.context import Differentiation
from undertow.ad.runtime.nans import NanWatch
from undertow.ad.runtime.tape import Tape
from undertow.kernels.extend import ArgumentError, Capture, ProgramError, current_recorder


def steps(n: int, snapshots: int | None = None, memory: float | None = None) -> Iterable[int]:
    """`range(n)`, with binomial checkpointing while a gradient is being taken.

    At most `snapshots` states are kept, or as many as fit in `memory` bytes; with neither, every
    step is stored. The body runs once a step and may `break`. An inner `steps` is a plain range.
    """
    if not isinstance(n, Integral) or n < 0:
        raise ArgumentError(f"the number of steps must be a whole number, 0 or more, not {n!r}")
    if snapshots is not None and (not isinstance(snapshots, Integral) or snapshots < 1):
        raise ArgumentError(f"snapshots must be a whole number, 1 or more, not {snapshots!r}")
    if memory is not None and not (isinstance(memory, Real) and 0 < memory < float("inf")):
        raise ArgumentError(f"memory must be a positive number of bytes, not {memory!r}")
    if isinstance(current_recorder(), Capture) and (snapshots or memory):
        raise ProgramError(
            "a program is reversed as a whole, so a loop inside it cannot be checkpointed; make "
            "the step a program, and loop outside it"
        )
    if current_recorder() is None:
        return range(n)
    return _Steps(int(n), snapshots, None if memory is None else int(memory))


@dataclass
class _Steps:
    n: int
    snapshots: int | None
    memory: int | None

    def __len__(self) -> int:
        return self.n

    def __getitem__(self, key: Any) -> Any:
        return range(self.n)[key]

    def __reversed__(self) -> Iterator[int]:
        return (self.n - 1 - step for step in self)

    def __iter__(self) -> Iterator[int]:
        recorder = current_recorder()
        if not isinstance(recorder, Differentiation | NanWatch) or recorder.step is not None:
            yield from range(self.n)
            return
        loop = None
        if isinstance(recorder, Tape) and (self.snapshots or self.memory is not None):
            recorder.begin_loop(loop := CheckpointedLoop(self.n, self.snapshots, self.memory))
        try:
            for recorder.step in range(self.n):
                if loop and isinstance(recorder, Tape):
                    loop.begin_step(recorder.ranks)
                yield recorder.step
        finally:
            recorder.step = None
            if isinstance(recorder, Tape):
                recorder.end_loop(loop)
