"""The processes that share a problem. Every one must make the same calls, in the same order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

_Value = TypeVar("_Value")


class Segment(NamedTuple):
    """Cells of a flat array that are swapped for another rank's."""

    rank: int
    start: int
    stop: int


class Ranks:
    """As it stands, this process alone. None of these calls carries a gradient."""

    rank, count = 0, 1
    on_this_machine = 1

    def of_each(self, value: _Value) -> list[_Value]:
        """Every rank's value, in order."""
        return [value]

    def to_first(self, value: _Value) -> list[_Value] | None:
        """The same on rank 0, and None on the rest."""
        return [value]

    def add(self, cells: NDArray[Any]) -> None:
        """Replace contiguous cells with their sums over the ranks."""

    def swap(self, cells: NDArray[Any], segments: Sequence[Segment]) -> None:
        """One message each way for each segment."""

    def any(self, flag: Any) -> bool:
        return bool(self.sum(bool(flag)))

    def sum(self, values: Any) -> Any:
        self.add(total := np.array(values, np.result_type(values, np.int64), order="C"))
        return total[()]

    def max(self, values: Any) -> Any:
        return functools.reduce(np.maximum, self.of_each(values))

    def once(self, function: Callable[[], _Value]) -> _Value:
        """Call it on rank 0 alone. All wait for that, and are given its result."""
        found: Any = self.of_each(None if self.rank else function())[0]
        return found  # type: ignore[no-any-return]

    def all_failed(self, error: BaseException) -> bool:
        """For code that would carry on after an error, which it may only if every rank has one."""
        return True

    def should_report(self, error: BaseException) -> bool:
        """For an error that ends the program. True on one rank, whichever have failed."""
        return True


ALONE = Ranks()
