"""Guards: the test that the variables which a recording depends on still hold the same values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator

from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.overlap import extent
from undertow.kernels.runtime.patterns import Pattern

from .variables import ArrayContents, Variable


class Guards:
    """A set of variables, with the values that they had when it was made."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        self._variables = list(variables)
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
        try:
            return self._quick_test() or not any(self.changes())
        except (AttributeError, KeyError, ValueError):
            return False

    def overlaps_guarded_array(self, array: Array) -> bool:
        """Return whether a write to this array could change a guarded NumPy or CuPy array."""
        if not (array.buffer.borrowed and self._array_contents):
            return False
        start, stop = extent(array)
        return any(
            start < high and low < stop for low, high in (c.extent for c in self._array_contents)
        )
