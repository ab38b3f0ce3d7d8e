"""Checking an experiment's gradient against central differences of its forward run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..model import TimeSeries
from ..model.series import fields_in

# Small enough for the waves' phases to stay linear, and large enough to stand clear of round-off.
_RELATIVE_STEP = {"depth": 1e-6, "gravity": 1e-6, "T": 1e-6, "S": 1e-8}
_USUAL_RELATIVE_STEP = 1e-4
_SIZE_OF_ZERO = 1e-2
_GOOD_ENOUGH = 5e-7


class Comparison(NamedTuple):
    """One directional derivative, found both ways."""

    adjoint: float
    differences: float

    @property
    def relative_error(self) -> float:
        size = max(abs(self.adjoint), abs(self.differences))
        return abs(self.adjoint - self.differences) / size if size else 0.0


def direction(value: Any, gradient: Any) -> Any:
    """A change about as large as the control. A field's is random, but signed like its gradient,
    so that the derivative along it is no small difference of large terms."""
    if not (fields := fields_in(value)):
        return abs(value) or _SIZE_OF_ZERO
    values = np.asarray(value)
    size = np.abs(values) if values.min() >= 0 else np.abs(values).mean()
    signs = np.where(np.asarray(gradient) < 0, -1, 1) * fields[0].grid.is_wet(fields[0].location)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, values.shape)
    return signs * weights * (size if values.any() else _SIZE_OF_ZERO)


def compare(name: str, value: Any, gradient: Any, objective: Callable[[Any], float]) -> Comparison:
    """`objective` gives J for a value of this one control."""
    towards, step = direction(value, gradient), _RELATIVE_STEP.get(name, _USUAL_RELATIVE_STEP)
    start = np.asarray(value) if fields_in(value) else value

    def at(n: int) -> float:
        moved = start + n * step * towards
        return objective(value.with_records(moved) if isinstance(value, TimeSeries) else moved)

    def central(n: int) -> float:
        return (at(n) - at(-n)) / (2 * n * step)

    adjoint = float(np.sum(np.asarray(gradient) * towards))
    if not fields_in(value) and not value:
        # A coefficient of zero may not go negative, so this difference is one-sided.
        return Comparison(adjoint, (4 * at(1) - at(2) - 3 * at(0)) / (2 * step))
    if (first := Comparison(adjoint, central(1))).relative_error < _GOOD_ENOUGH:
        return first
    # A derivative near zero needs longer steps to rise above round-off, and so a higher order.
    return Comparison(adjoint, (4 * central(5) - central(10)) / 3)
