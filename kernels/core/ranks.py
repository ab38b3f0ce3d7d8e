"""The interface to the processes, or ranks, that share a problem.

Every operation here is collective: all ranks must make the same calls in the same order. None of
them carries a gradient. `distributed.mpi` implements the interface with MPI.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

_Value = TypeVar("_Value")


class Segment(NamedTuple):
    """A slice of a flat array that is exchanged with another rank."""

    rank: int
    start: int
    stop: int


class Ranks:
    """A group of processes. This base class is the group of one process, which needs no MPI."""

    rank, count = 0, 1
    node_rank, ranks_per_node = 0, 1  # the same, among the ranks of this machine
    is_cuda_aware = False  # whether `swap` takes CuPy arrays

    def allgather(self, value: _Value) -> list[_Value]:
        """Return a list of every rank's value, in the order of the ranks."""
        return [value]

    def gather_to_root(self, value: _Value) -> list[_Value] | None:
        """Return a list of every rank's value on rank 0, and None on the other ranks."""
        return [value]

    def add(self, cells: NDArray[Any]) -> None:
        """Replace a contiguous array, in place, with its sum over the ranks."""

    def swap(self, sent: Any, received: Any, segments: Sequence[Segment]) -> None:
        """Exchange each segment of two flat arrays with its rank, in one message each way."""

    def any(self, flag: Any) -> bool:
        """Return whether the flag is true on any rank."""
        return bool(self.sum(bool(flag)))

    def sum(self, values: Any) -> Any:
        """Return the elementwise sum of a number or an array over the ranks."""
        self.add(total := np.array(values, np.result_type(values, np.int64), order="C"))
        return total[()]

    def max(self, values: Any) -> Any:
        """Return the elementwise maximum of a number or an array over the ranks."""
        return functools.reduce(np.maximum, self.allgather(values))

    def run_on_root(self, function: Callable[[], _Value]) -> _Value:
        """Call a function on rank 0 alone, and return its result on every rank."""
        found: Any = self.allgather(None if self.rank else function())[0]
        return found  # type: ignore[no-any-return]

    def all_failed(self, error: BaseException) -> bool:
        """Return whether every rank has had an error here. Only then is it safe to carry on."""
        return True

    def should_report(self, error: BaseException) -> bool:
        """Return True on just one rank that has a fatal error, so that it is printed once."""
        return True


SINGLE_PROCESS = Ranks()
