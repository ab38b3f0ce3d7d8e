"""Checking an experiment's gradient against differences of its forward run."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from undertow import ad
from undertow.experiments.core.progress import Progress
from undertow.experiments.experiment import Experiment, check_gradients
from undertow.experiments.results.labels import result_attributes
from undertow.kernels.extend import ALONE, Ranks
from undertow.model import Field, SimulationError, TimeSeries
from undertow.model.core.types import Floats
from undertow.model.fields.time_series import fields_in

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
AGREEMENT = 1e-6
# Small enough for the waves' phases to stay linear, and large enough to stand clear of round-off.
_RELATIVE_STEP = {"depth": 1e-6, "gravity": 1e-6, "T": 1e-6, "S": 1e-8, "vorticity": 1e-6}
_USUAL_RELATIVE_STEP = 1e-4
_SIZE_OF_ZERO, _USUAL_SIZE_OF_ZERO = {"s-1": 1e-6}, 1e-2  # by units
_SWEEP = 100, 10, 1, 0.1  # times that step


class Comparison(NamedTuple):
    """One directional derivative, found both ways."""

    adjoint: float
    differences: float

    @property
    def relative_error(self) -> float:
        size = max(abs(self.adjoint), abs(self.differences))
        return abs(self.adjoint - self.differences) / size if size else 0.0


class Line(NamedTuple):
    """J along one direction in one control, and its slope there by the adjoint."""

    at: Callable[[float], float]
    slope: float
    step: float
    is_one_sided: bool  # the control is at its lower bound

    def difference(self, multiple: float) -> float:
        at, h = self.at, multiple * self.step
        if self.is_one_sided:
            return (4 * at(h) - at(2 * h) - 3 * at(0)) / (2 * h)
        return (at(h) - at(-h)) / (2 * h)


def along(
    experiment: Experiment, controls: dict[str, Any], name: str, gradient: Any, *callbacks: Any
) -> Line:
    """A line through the `controls`, in a direction that changes only one of them."""
    value = controls[name]
    _, units, _, (least, _), _ = experiment.simulation.model.parameters()[name]
    start, slopes = np.asarray(value), np.asarray(gradient)
    ranks = experiment.ranks if fields_in(value) else ALONE
    is_one_sided = least == 0 and not ranks.any(start.any())
    towards = _size_of_a_change(start, units, ranks)
    if fields := fields_in(value):
        # Signed like the gradient, so that the slope is no small difference of large terms.
        signs = np.where((slopes < 0) & (not is_one_sided), -1, 1)
        towards = towards * signs * _noise(fields[0], start.shape)

    @functools.cache
    def at(step: float) -> float:
        moved: Any = start + step * towards
        if isinstance(value, TimeSeries):
            moved = value.with_records(moved)
        elif not fields_in(value):
            moved = float(moved)
        return float(experiment.evaluate(controls | {name: moved}, *callbacks))

    step = _RELATIVE_STEP.get(name, _USUAL_RELATIVE_STEP)
    return Line(at, float(ranks.sum(np.sum(slopes * towards))), step, bool(is_one_sided))


def _size_of_a_change(start: Floats, units: str, ranks: Ranks) -> Any:
    """About that of the control; point by point, if it is nowhere negative."""
    if not (mean := ranks.sum(np.abs(start).sum()) / ranks.sum(start.size)):
        return _SIZE_OF_ZERO.get(units, _USUAL_SIZE_OF_ZERO)
    return mean if ranks.any(start.min() < 0) else np.abs(start)


def _noise(like: Field, shape: tuple[int, ...]) -> Any:
    """About 1 in the sea, and the same however the grid is cut."""
    tile, random = like.grid.tile, np.random.default_rng(0)
    maps = [tile.own(random.uniform(0.5, 1.5, tile.whole)).copy() for _ in np.ndindex(shape[:-2])]
    return like.grid.is_wet(like.location) * np.reshape(maps, shape)


def compare(line: Line) -> Comparison:
    """The best of up to three estimates."""

    def estimates() -> Iterator[float]:
        yield line.difference(1)
        yield line.difference(0.1)  # for a J that curves sharply
        # A derivative near zero needs longer steps to rise above round-off, and so a higher order.
        yield (4 * line.difference(5) - line.difference(10)) / 3

    found = []
    for estimate in estimates():
        found.append(Comparison(line.slope, estimate))
        if found[-1].relative_error < AGREEMENT / 2:
            break
    return min(found, key=lambda each: each.relative_error)


def check(
    experiment: Experiment, *, progress: bool = False, settings: Mapping[str, Any] | None = None
) -> xr.Dataset:
    """For each control and a sweep of steps: the error of differences, and the Taylor remainder.

    A control has `passed` if its least relative error is under 1e-6.
    """
    import xarray as xr

    controls = experiment.control_values()
    experiment.check_gradient_memory()
    rows = []
    with Progress(
        experiment.simulation.steps_left, shown=progress and not experiment.ranks.rank
    ) as bar:
        bar.begin("forward run")
        J, gradients = ad.value_and_grad(experiment.evaluate)(controls, bar.after_recorded_step)
        check_gradients(gradients, experiment.ranks)
        bar.begin("finite differences", runs=2 * len(_SWEEP) * len(controls))
        for name in controls:
            line = along(experiment, controls, name, gradients[name], bar.after_step)
            rows.append([_measured(line, multiple, J) for multiple in _SWEEP])
    steps, errors, remainders = np.moveaxis(np.array(rows), 2, 0)
    axes = "control", "trial"
    variables = {
        "step": (axes, steps, {"long_name": "step, relative to the size of the control"}),
        "error": (axes, errors, {"long_name": "relative error against differences"}),
        "remainder": (axes, remainders, {"long_name": "Taylor remainder"}),
        "passed": ("control", (errors < AGREEMENT).any(axis=1)),
    }
    attributes = {
        "undertow_check_version": FORMAT_VERSION,
        **result_attributes(experiment, settings),
    }
    return xr.Dataset(variables, {"control": [*controls]}, attributes)


def _measured(line: Line, multiple: float, J: float) -> tuple[float, float, float]:
    step = multiple * line.step
    try:
        error = Comparison(line.slope, line.difference(multiple)).relative_error
    except SimulationError:  # a long step may cross the limit of stability
        return step, np.nan, np.nan
    return step, error, abs(line.at(step) - J - step * line.slope)
