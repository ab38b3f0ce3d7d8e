"""Guards: the test that the variables which a recording depends on still hold the same values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar

from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.overlap import extent
from undertow.kernels.runtime.patterns import Pattern

from .variables import ArrayContents, Variable

#: A token for the present stretch of a run in which no user's code has run, so that no variable
#: can have changed. The time loop replaces it after each callback. Outside a step it is None.
QUIET_PERIOD: ContextVar[object] = ContextVar("undertow.quiet_period", default=None)


class Guards:
    """A set of variables, with the values that they had when it was made.

    If it `is_steady`, it is tested only once in each `QUIET_PERIOD`.
    """

    def __init__(self, variables: Iterable[Variable], *, is_steady: bool = False) -> None:
        self._variables, self._is_steady = list(variables), is_steady
        self._passed_in: object = self  # the period in which the test last passed
        self._array_contents = [
            variable for variable in self._variables if isinstance(variable, ArrayContents)
        ]

    def changes(self) -> Iterator[Variable]:
        """Yield the variables that have changed."""
        return (variable for variable in self._variables if not variable.is_unchanged())

    @functools.cached_property
    def _quick_test(self) -> Callable[[], bool | None]:
        pattern = Pattern()
        for variable in self._variables:
            pattern.require(variable.quick_test(pattern))
        return pattern.function("", "True")

    def are_unchanged(self) -> bool:
        """Return whether no variable has changed, trying a generated test of identity first."""
        if (period := QUIET_PERIOD.get()) is self._passed_in:
            return True
        try:
            are_unchanged = self._quick_test() or not any(self.changes())
        except (AttributeError, KeyError, ValueError):
            return False
        if are_unchanged and self._is_steady and period:
            self._passed_in = period
        return are_unchanged

    def overlaps_guarded_array(self, array: Array) -> bool:
        """Return whether a write to this array could change a guarded NumPy or CuPy array."""
        if not (array.buffer.borrowed and self._array_contents):
            return False
        start, stop = extent(array)
        return any(
            start < high and low < stop for low, high in (c.extent for c in self._array_contents)
        )
