"""Check an experiment's gradient against finite differences of forward runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from undertow import ad
from undertow.experiments.core.checks import check_gradients
from undertow.experiments.core.controls import ControlValue, is_number
from undertow.experiments.core.progress import Progress
from undertow.experiments.experiment import Experiment
from undertow.experiments.results.labels import result_attributes
from undertow.kernels.extend import SINGLE_PROCESS, Ranks
from undertow.model import SimulationError, TimeSeries
from undertow.model.core.errors import require_instance
from undertow.model.core.types import Floats
from undertow.model.fields.time_series import fields_in

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
AGREEMENT = 1e-6  # the relative error below which a gradient passes
# These steps are small enough for wave phases to change linearly, yet well above round-off.
_RELATIVE_STEP = {"depth": 1e-6, "gravity": 1e-6, "T": 1e-6, "S": 1e-8, "vorticity": 1e-6}
_DEFAULT_RELATIVE_STEP = 1e-4
# The size assumed for a control that is zero everywhere, by its units.
_SIZE_OF_ZERO = {"s-1": 1e-6}
_DEFAULT_SIZE_OF_ZERO = 1e-2
_STEP_MULTIPLES = 100, 10, 1, 0.1  # of the relative step, tried by `check`


class Comparison(NamedTuple):
    """One directional derivative, from the adjoint and from finite differences."""

    adjoint: float
    differences: float

    @property
    def relative_error(self) -> float:
        """The difference over the larger of the two magnitudes, or 0 if both are 0."""
        size = max(abs(self.adjoint), abs(self.differences))
        return abs(self.adjoint - self.differences) / size if size else 0.0


class Line(NamedTuple):
    """J along a line in one control.

    `at(h)` runs the model a distance `h` along the line, `slope` is the adjoint's derivative at 0,
    and `step` is the default `h` for finite differences.
    """

    at: Callable[[float], float]
    slope: float
    step: float
    is_one_sided: bool  # the control is at its lower bound

    def difference(self, multiple: float) -> float:
        """Return a second-order finite difference with a step of `multiple * step`."""
        at, h = self.at, multiple * self.step
        if self.is_one_sided:
            return (4 * at(h) - at(2 * h) - 3 * at(0)) / (2 * h)
        return (at(h) - at(-h)) / (2 * h)


def perturb_control(
    experiment: Experiment,
    controls: dict[str, ControlValue],
    name: str,
    gradient: ControlValue,
    *callbacks: Callable[[Any], None],
) -> Line:
    """Return a line through `controls`, in a direction that changes only the control `name`."""
    value = controls[name]
    _, units, _, (lower_bound, _), _ = experiment.simulation.model.controls()[name]
    start, slopes = np.asarray(value), np.asarray(gradient)
    ranks = experiment.ranks if fields_in(value) else SINGLE_PROCESS
    is_one_sided = lower_bound == 0 and not ranks.any(start.any())
    direction = _perturbation_size(start, units, ranks)
    if not is_number(value):
        # Follow the gradient's signs, so that the terms of the slope do not cancel.
        signs = np.where((slopes < 0) & (not is_one_sided), -1, 1)
        direction = direction * signs * _random_pattern(value, start.shape)

    @functools.cache
    def at(step: float) -> float:
        perturbed: ControlValue = start + step * direction
        if isinstance(value, TimeSeries):
            perturbed = value.with_records(perturbed)
        elif not fields_in(value):
            perturbed = float(perturbed) if is_number(value) else value.arch.array(perturbed)
        return float(experiment.evaluate(controls | {name: perturbed}, *callbacks))

    step = _RELATIVE_STEP.get(name, _DEFAULT_RELATIVE_STEP)
    return Line(at, float(ranks.sum(np.sum(slopes * direction))), step, bool(is_one_sided))


def _perturbation_size(start: Floats, units: str, ranks: Ranks) -> Any:
    """Return the control's magnitude: at each point if it is nowhere negative, else its mean."""
    if not (mean := ranks.sum(np.abs(start).sum()) / ranks.sum(start.size)):
        return _SIZE_OF_ZERO.get(units, _DEFAULT_SIZE_OF_ZERO)
    return mean if ranks.any(start.min() < 0) else np.abs(start)


def _random_pattern(value: ControlValue, shape: tuple[int, ...]) -> Any:
    """Return random factors near 1 in the sea and 0 on land, the same for any MPI partition."""
    random = np.random.default_rng(0)
    if not fields_in(value):
        return random.uniform(0.5, 1.5, shape)
    tile = (like := fields_in(value)[0]).grid.tile
    maps = [tile.own(random.uniform(0.5, 1.5, tile.whole)).copy() for _ in np.ndindex(shape[:-2])]
    return like.grid.is_wet(like.location) * np.reshape(maps, shape)


def compare_slopes(line: Line) -> Comparison:
    """Compare the adjoint's slope with the closest of up to three finite-difference estimates."""

    def estimates() -> Iterator[float]:
        yield line.difference(1)
        yield line.difference(0.1)  # for a J that curves sharply
        # A derivative near zero needs longer steps to rise above round-off, and so a higher order.
        yield (4 * line.difference(5) - line.difference(10)) / 3

    comparisons = []
    for estimate in estimates():
        comparisons.append(Comparison(line.slope, estimate))
        if comparisons[-1].relative_error < AGREEMENT / 2:
            break
    return min(comparisons, key=lambda each: each.relative_error)


def check(
    experiment: Experiment, *, progress: bool = False, settings: Mapping[str, Any] | None = None
) -> xr.Dataset:
    """Compare an experiment's gradient with finite differences, over a sweep of step sizes.

    Each control is moved along one direction, by four steps that each differ by a factor of 10.
    This costs one gradient, and about eight forward runs for each control. For a quicker check,
    use `sensitivity(experiment, check=True)`.

    Parameters
    ----------
    experiment : Experiment
        The experiment to check. It needs at least one control.
    progress : bool, default False
        Report progress on standard error.
    settings : mapping, optional
        Any settings to keep with the result, as JSON in its attribute `settings`.

    Returns
    -------
    xarray.Dataset
        These variables, on the dimensions `control` and `trial`:

        - `step`: the step, relative to the size of the control.
        - `error`: the relative error of the gradient against the finite difference. It is NaN if
          that step made the run unstable.
        - `remainder`: the Taylor remainder `abs(J(h) - J(0) - h * slope)`, in the units of J. For
          a correct gradient it falls as the square of the step.
        - `passed`: for each control, whether its smallest error is under 1e-6.

        Its attributes describe the run as those of `sensitivity` do, and `undertow_check_version`
        is 1.

    Raises
    ------
    SimulationError
        If the run blows up, or a gradient is not finite.
    MemoryError
        If the gradient would not fit in memory.
    """
    import xarray as xr

    require_instance(experiment, Experiment, "experiment", "an `Experiment`")
    experiment.check_gradient_memory()
    controls = experiment.control_values()
    rows = []
    with Progress(
        experiment.simulation.steps_left, shown=progress and not experiment.ranks.rank
    ) as bar:
        bar.begin("forward run")
        J, gradients = ad.value_and_grad(experiment.evaluate)(controls, bar.after_taped_step)
        check_gradients(gradients, experiment.ranks)
        bar.begin("finite differences", runs=2 * len(_STEP_MULTIPLES) * len(controls))
        for name in controls:
            line = perturb_control(experiment, controls, name, gradients[name], bar.after_step)
            rows.append([_measure_errors(line, multiple, J) for multiple in _STEP_MULTIPLES])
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


def _measure_errors(line: Line, multiple: float, J: float) -> tuple[float, float, float]:
    """Return the step, the relative error and the Taylor remainder for one step size."""
    step = multiple * line.step
    try:
        error = Comparison(line.slope, line.difference(multiple)).relative_error
    except SimulationError:  # a long step may cross the limit of stability
        return step, np.nan, np.nan
    return step, error, abs(line.at(step) - J - step * line.slope)
