"""Compute the gradient of an experiment's objective, as a labelled dataset."""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from undertow import ad
from undertow.experiments.core.checks import check_gradients, check_windows
from undertow.experiments.core.controls import ControlValue
from undertow.experiments.core.progress import Progress
from undertow.experiments.core.units import divide_units
from undertow.experiments.experiment import Experiment
from undertow.experiments.objectives.base import describe_window
from undertow.experiments.results.labels import (
    UNIT_FACTORS,
    relief_variables,
    result_attributes,
    to_data_array,
    unit_factors,
)
from undertow.model import Simulation, gather
from undertow.model.core.errors import require_instance
from undertow.model.fields.time_series import fields_in
from undertow.model.io.conventions import with_cf_labels
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only

from .differences import compare_slopes, perturb_control
from .drift import DriftProbe
from .ensembles import mean_over_windows
from .noise import describe_noise
from .probes import AdjointProbe, cell_sizes, describe_adjoint_growth

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
_MAX_BINS = 10**6


def sensitivity(
    experiment: Experiment,
    *,
    bins: int = 10,
    check: bool = False,
    progress: bool = False,
    settings: Mapping[str, Any] | None = None,
    windows: int | None = None,
    spacing: float | None = None,
    workers: int | None = None,
) -> xr.Dataset:
    """Compute J and its gradient for every control, from one forward run and one reverse sweep.

    Parameters
    ----------
    experiment : Experiment
        The experiment to differentiate. It needs at least one control. Its model is not changed.
    bins : int, default 10
        How many time bins to cut the run into, for the gradients of forcings and the lags of the
        adjoint state. There is at most one bin for each step.
    check : bool, default False
        Also compare each gradient with finite differences along one direction. This costs about
        2 to 8 more forward runs for each control.
    progress : bool, default False
        Report progress on standard error.
    settings : mapping, optional
        Any settings to keep with the result, as JSON in its attribute `settings`.
    windows : int, optional
        For a chaotic flow, average over this many runs along one trajectory, each as long as the
        experiment's own. By default it is `experiment.windows`. Only the first is checked.
    spacing : float, optional
        The time from the start of one window to that of the next, in s. By default each starts
        where the last ends.
    workers : int, optional
        How many processes share the windows. By default there is one for each core.

    Returns
    -------
    xarray.Dataset
        These variables, each with its `units`. Fields are NaN on land.

        - `J`: the objective.
        - `<name>`: each control as the model used it, and the relief, such as `depth`.
        - `dJ_d<name>`: the change in J for a unit rise in the control at one point. With `check`,
          it has the attributes `check_adjoint`, `check_finite_difference` and
          `check_relative_error`.
        - `dJ_d<name>_per_area` and, with levels, `dJ_d<name>_per_volume`: the gradient of a field
          over the size of each cell. These converge as the grid is refined.
        - `dJ_d<name>_by_time`: for a forcing, the gradient for a rise during one bin. The bins lie
          on `time`, in s, with `time_bounds`, and sum to the gradient for a steady rise.
        - `dJ_d<name>_by_time_density`: that gradient per unit cell size and per second.
        - `adjoint_<field>`: the derivative of J with respect to a field of the state, per unit
          area or volume, at each `lag` in days before the end of the run. A spectral model also
          has `adjoint_u` and `adjoint_v`, without their norms.
        - `adjoint_<field>_norm`: its root mean square, at about 40 values of `norm_lag`.
        - `eta_final`, `vorticity_final` or `surface_pressure_final`: that field at the end.

        With several windows, each of those is a mean over them, on the times of the first. J, the
        gradients and the adjoints then have a `<variable>_standard_error`, which takes the windows
        to be independent, and those that are one number have a `<variable>_by_window`.

        The attributes `title`, `model`, `controls`, `days` and `dt` describe the run. `parameters`
        and `settings` are JSON, `outlines` holds the edges of the objective's regions, and
        `undertow_format_version` is 1, or 2 if the run has a `start_date`. Under MPI, rank 0 gets
        the whole grid and the other ranks get their own tiles.

    Raises
    ------
    SimulationError
        If the run blows up, or a gradient is not finite.
    MemoryError
        If the gradient would not fit in memory.

    Warns
    -----
    UserWarning
        If a gradient is exactly zero, J is still drifting strongly, a map is dominated by
        grid-scale noise, the run has accelerated steps, or the adjoint grows exponentially. The
        attribute `warnings` keeps these messages as a JSON list. In the last case the attribute
        `adjoint_e_folding_days` gives the rate.

    See Also
    --------
    attribute : Predict the change in J for an anomaly, from this result.
    check : Check the gradient over a sweep of step sizes.
    """
    require_instance(experiment, Experiment, "experiment", "an `Experiment`")
    if not (isinstance(bins, Integral) and 0 < bins <= _MAX_BINS):
        raise ValueError(f"bins must be a whole number from 1 to {_MAX_BINS:,}, not {bins!r}")
    check_windows(windows := experiment.windows if windows is None else windows)
    run = experiment.simulation
    if not (spacing is None or (isinstance(spacing, Real) and run.dt <= spacing < math.inf)):
        raise ValueError(f"spacing must be at least the time step, {run.dt:g} s, not {spacing!r}")
    if not (workers is None or (isinstance(workers, Integral) and workers > 0)):
        raise ValueError(f"workers must be a whole number, 1 or more, not {workers!r}")
    kept = 2 * min(bins, run.steps_left)  # about how many states the result of one window holds
    experiment.check_gradient_memory(more_states=kept if windows == 1 else 4 * kept + windows)
    if windows == 1:
        return _one_window(experiment, bins, check, progress, settings)

    def analyse(window: Experiment, number: int) -> xr.Dataset:
        return _one_window(window, bins, check and not number, False, settings)

    spacing = spacing or run.stop_time - run.model.time
    return mean_over_windows(experiment, analyse, windows, spacing, workers, progress)


def _one_window(
    experiment: Experiment,
    bins: int,
    check: bool,
    progress: bool,
    settings: Mapping[str, Any] | None,
) -> xr.Dataset:
    """Take the gradient of one run, and label it."""
    controls, simulation = experiment.control_values(), experiment.spun_up()
    table = simulation.model.controls()
    final: dict[str, xr.DataArray] = {}
    probe = AdjointProbe(simulation, [name for name in controls if table[name].is_forcing], bins)
    drift = DriftProbe(experiment, simulation)

    @read_only
    def keep_final_field(model: Model) -> None:
        if model.time == simulation.stop_time:
            _, units, meaning, *_ = table[name := model.primary_field]
            field = ad.stop_gradient(model.state()[name])
            final[f"{name}_final"] = field.to_xarray(units=units, long_name=f"final {meaning}")

    def probed_objective(controls: dict[str, ControlValue]) -> Any:
        return experiment.evaluate(controls, probe, drift, bar.after_taped_step, keep_final_field)

    with Progress(simulation.steps_left, shown=progress and not experiment.ranks.rank) as bar:
        bar.begin("forward run")
        J, gradients = ad.value_and_grad(probed_objective)(controls)
        messages = check_gradients(gradients, experiment.ranks)
        result = _build_dataset(experiment, J, controls, gradients, probe).assign(final)
        result.attrs |= result_attributes(experiment, settings)
        for key, factors in unit_factors(result).items():
            result[key].attrs[UNIT_FACTORS] = factors
        result = gather(simulation.model.grid, result)
        findings = (
            drift.describe_drift(),
            experiment.ranks.run_on_root(lambda: describe_noise(result, simulation.model)),
            describe_adjoint_growth(result),
            _describe_acceleration(simulation),
        )
        for message in filter(None, findings):
            warnings.warn(message, stacklevel=3)
            messages.append(message)
        result.attrs["warnings"] = json.dumps(messages)
        if check:
            bar.begin("finite-difference check", runs=2 * len(controls))
        for name in controls if check else ():
            comparison = compare_slopes(
                perturb_control(experiment, controls, name, gradients[name], bar.after_step)
            )
            result[f"dJ_d{name}"].attrs.update(
                check_adjoint=comparison.adjoint,
                check_finite_difference=comparison.differences,
                check_relative_error=comparison.relative_error,
            )
    return with_cf_labels(result, simulation.model.epoch)


def _describe_acceleration(simulation: Simulation) -> str | None:
    """Return a warning if momentum takes a different step from the tracers and the clock."""
    if simulation.momentum_dt in (None, simulation.dt):
        return None
    return (
        f"this run steps momentum by {simulation.momentum_dt:g} s and tracers by "
        f"{simulation.dt:g} s. Such accelerated stepping distorts fast adjustment, so the lags and "
        "time bins of this result are not physical. For true lags, give `momentum_dt` only to the "
        "experiment's `SpinUp`"
    )


def _build_dataset(
    experiment: Experiment,
    J: float,
    controls: dict[str, ControlValue],
    gradients: dict[str, ControlValue],
    probe: AdjointProbe,
) -> xr.Dataset:
    import xarray as xr

    simulation, objective = experiment.spun_up(), experiment.objective
    model, units = simulation.model, objective.labels(simulation.model)[0]
    window = describe_window(objective, simulation.stop_time - model.time)
    when = {"comment": f"{window[0].upper()}{window[1:]}."} if window else {}
    variables = {
        "J": to_data_array("J", J, units=units, long_name=objective.title(model), **when),
        **relief_variables(model),
    }
    table = model.controls()
    for name, value in controls.items():
        (_, own_units, meaning, *_), fields = table[name], fields_in(value)
        where = (" at one point" if fields else "") + (" in one record" if fields[1:] else "")
        variables[name] = to_data_array(name, value, units=own_units, long_name=meaning)
        raw = variables[f"dJ_d{name}"] = to_data_array(
            name,
            gradients[name],
            units=divide_units(units, own_units),
            long_name=f"derivative of J with respect to {meaning}",
            comment=f"The change in J for a unit rise in {name}{where}.",
        )
        if fields:
            grid, location = fields[0].grid, fields[0].location
            by_area = [("area", "m2", grid.areas(location))] if grid.z_faces else []
            for measure, unit, sizes in (*by_area, cell_sizes(fields[0])):
                density = variables[f"dJ_d{name}_per_{measure}"] = raw / sizes
                density.attrs = {
                    "units": divide_units(units, own_units, unit),
                    "long_name": f"{raw.long_name}, per unit {measure}",
                }
    attributes = {"undertow_format_version": FORMAT_VERSION}
    return xr.Dataset(variables | probe.variables(units), attrs=attributes)
