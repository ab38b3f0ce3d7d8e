"""`steps`, the time loop that a gradient can checkpoint."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral, Real

from undertow.ad.checkpointing.loop import CheckpointedLoop
from undertow.ad.runtime.context import Differentiation
from undertow.ad.runtime.tape import Tape
from undertow.ad.runtime.watchers import Watcher
from undertow.kernels.extend import ArgumentError, Capture, ProgramError, current_recorder


def steps(n: int, snapshots: int | None = None, memory: float | None = None) -> Iterable[int]:
    """Return `range(n)` for a time loop, with binomial checkpointing under a gradient.

    The reverse sweep recomputes steps from stored states, by replaying their launches. The Python
    body of the loop runs only once for each step, and may `break`. The gradient is bit-identical
    for any limits. With neither limit, every step is stored and none is recomputed.

    Parameters
    ----------
    n : int
        The number of steps.
    snapshots : int, optional
        The most states to store.
    memory : float, optional
        The most bytes to use for stored states, and for data that the body brings from the host.
        Without `snapshots`, up to a quarter of it goes to reversing several steps at a time, which
        is faster.

    Returns
    -------
    iterable of int
        The numbers from 0 to `n - 1`. Inside another `steps` loop, the limits are ignored.

    Raises
    ------
    KernelError
        If an argument is out of range, or a limit is given inside a `program`. The loop itself
        raises one if `memory` turns out to be too little.

    Examples
    --------
    >>> from undertow import ad
    >>> def decay(x):
    ...     for _ in ad.steps(3, snapshots=2):
    ...         x = 0.5 * x
    ...     return x
    >>> ad.grad(decay)(1.0)
    0.125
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
    """The iterable that `steps` returns under a recorder, which it tells of each new step."""

    n: int
    snapshots: int | None
    memory: int | None

    def __len__(self) -> int:
        return self.n

    def __getitem__(self, key: int | slice) -> int | range:
        return range(self.n)[key]

    def __reversed__(self) -> Iterator[int]:
        return (self.n - 1 - step for step in self)

    def __iter__(self) -> Iterator[int]:
        recorder = current_recorder()
        # For each recorder, only the outermost loop counts.
        listeners = [
            each
            for each in (recorder, getattr(recorder, "parent", None))
            if isinstance(each, Differentiation | Watcher) and each.step is None
        ]
        contexts = [each for each in listeners if isinstance(each, Differentiation)]
        for context in contexts:
            context.begin_loop(self)
            if isinstance(context, Tape) and (self.snapshots or self.memory is not None):
                context.checkpoint(CheckpointedLoop(self.n, self.snapshots, self.memory))
        try:
            for step in range(self.n):
                for each in listeners:
                    each.step = step
                for context in contexts:
                    context.begin_step()
                yield step
        finally:
            for each in listeners:
                each.step = None
            for context in contexts:
                context.end_loop()
