"""The gradient of an experiment's objective, as a labelled dataset."""

from __future__ import annotations

import functools
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import ad
from ..model import DAY, SimulationError, TimeSeries
from ..model.base import Model
from ..model.series import fields_in
from .differences import compare
from .experiment import Experiment
from .progress import Progress
from .units import quotient

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1


def sensitivity(
    experiment: Experiment, *, check: bool = False, progress: bool = False
) -> xr.Dataset:
    """J, each control, and `dJ_d<control>`, from one forward run and one reverse sweep.

    With `check`, each gradient is also compared with central differences, at two more runs each.
    """
    simulation, controls = experiment.simulation, experiment.control_values()
    final: list[xr.Dataset] = []

    def keep_final_state(model: Model) -> None:
        if model.time == simulation.stop_time:
            final.append(model.to_xarray())

    def objective_with(name: str, value: Any) -> float:
        return float(experiment.evaluate(controls | {name: value}, bar.after_step))

    with Progress(simulation.steps_left, shown=progress) as bar:
        bar.begin("forward run")
        evaluate = ad.value_and_grad(experiment.evaluate)
        J, gradients = evaluate(controls, bar.after_recorded_step, keep_final_state)
        if bad := [name for name, g in gradients.items() if not np.isfinite(np.asarray(g)).all()]:
            raise SimulationError(
                f"the gradient for {bad[0]} is NaN or infinite; try a shorter run"
            )
        result = _dataset(experiment, J, controls, gradients, final[0])
        if check:
            bar.begin("finite-difference check", runs=2 * len(controls))
        for name in controls if check else ():
            found = compare(
                name, controls[name], gradients[name], functools.partial(objective_with, name)
            )
            result[f"dJ_d{name}"].attrs.update(
                check_adjoint=found.adjoint,
                check_finite_difference=found.differences,
                check_relative_error=found.relative_error,
            )
    return result


def _dataset(
    experiment: Experiment,
    J: float,
    controls: dict[str, Any],
    gradients: dict[str, Any],
    final: xr.Dataset,
) -> xr.Dataset:
    import xarray as xr

    simulation, objective = experiment.simulation, experiment.objective
    grid, table = simulation.model.grid, simulation.model.parameters()

    def labelled(name: str, value: Any, **attributes: Any) -> xr.DataArray:
        if not fields_in(value):
            return xr.DataArray(value, attrs=attributes)
        data: xr.DataArray = value.to_xarray(**attributes)
        # Each series has its own times.
        return data.rename(time=f"{name}_time") if isinstance(value, TimeSeries) else data

    days = (simulation.stop_time - simulation.model.time) / DAY
    window = min(objective.window / DAY, days)
    mean = f"the mean over the last {window:g} of {days:g} days"
    variables = {
        "J": labelled(
            "J",
            J,
            units=objective.units,
            long_name=objective.name,
            comment=f"Positive {objective.direction}; {mean}.",
            section=objective.outline(grid),
        ),
        "depth": final.depth.drop_vars("time"),
        "eta_final": final.eta.drop_vars("time").assign_attrs(long_name="final sea-surface height"),
    }
    for name, value in controls.items():
        (_, units, meaning, _), fields = table[name], fields_in(value)
        where = (" at one point" if fields else "") + (" in one record" if fields[1:] else "")
        variables[name] = labelled(name, value, units=units, long_name=meaning)
        raw = variables[f"dJ_d{name}"] = labelled(
            name,
            gradients[name],
            units=quotient(objective.units, units),
            long_name=f"derivative of J with respect to {meaning}",
            comment=f"The change in J for a unit rise in {name}{where}.",
        )
        for field in fields[:1]:
            sizes = {("area", "m2"): grid.areas(field.location)}
            if field.ndim == 3:
                volumes = grid.volumes(field.location)
                sizes["volume", "m3"] = np.where(volumes, volumes, np.nan)
            for (measure, unit), size in sizes.items():
                density = variables[f"dJ_d{name}_per_{measure}"] = raw / size
                density.attrs = {
                    "units": quotient(objective.units, units, unit),
                    "long_name": f"{raw.long_name}, per unit {measure}",
                }
    attributes = {
        "Conventions": "CF-1.8",
        "title": experiment.title,
        "source": f"Undertow {version('undertow')}",
        "undertow_format_version": FORMAT_VERSION,
        "controls": " ".join(controls),
        "days": days,
        "dt": float(simulation.dt),
        **({"credit": experiment.credit} if experiment.credit else {}),
    }
    return xr.Dataset(variables, attrs=attributes)
