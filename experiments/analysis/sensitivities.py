"""The gradient of an experiment's objective, as a labelled dataset."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

from undertow import ad
from undertow.experiments.core.progress import Progress
from undertow.experiments.core.units import quotient
from undertow.experiments.experiment import Experiment, check_gradients
from undertow.experiments.results.labels import relief_variables, result_attributes, to_data_array
from undertow.model import DAY, gather
from undertow.model.fields.time_series import fields_in
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only

from .differences import along, compare
from .probes import Probe, sizes_around, warn_of_exponential_growth

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
_MOST_BINS = 10**6


def sensitivity(
    experiment: Experiment,
    *,
    bins: int = 10,
    check: bool = False,
    progress: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """J, each control, `dJ_d<control>` and the adjoint, from one forward run and one reverse sweep.

    The run is cut into `bins`, for the forcing's gradients and the lags of the adjoint state. With
    `check`, each gradient is also compared with central differences, at 2 to 8 more runs each.
    On several ranks, the first is given the whole and the rest their tiles.
    """
    if not (isinstance(bins, Integral) and 0 < bins <= _MOST_BINS):
        raise ValueError(f"bins must be a whole number from 1 to {_MOST_BINS:,}, not {bins!r}")
    simulation, controls = experiment.simulation, experiment.control_values()
    experiment.check_gradient_memory(more_states=2 * min(bins, simulation.steps_left))
    table, final = simulation.model.parameters(), dict[str, "xr.DataArray"]()
    probe = Probe(simulation, [name for name in controls if table[name].is_forcing], bins)

    @read_only
    def keep_final_field(model: Model) -> None:
        if model.time == simulation.stop_time:
            _, units, meaning, *_ = table[name := model.primary_field]
            field = ad.stop_gradient(model.state()[name])
            final[f"{name}_final"] = field.to_xarray(units=units, long_name=f"final {meaning}")

    def probed(controls: dict[str, Any], anchor: Any) -> Any:
        probe.anchor = anchor
        return experiment.evaluate(controls, probe, bar.after_recorded_step, keep_final_field)

    with Progress(simulation.steps_left, shown=progress and not experiment.ranks.rank) as bar:
        bar.begin("forward run")
        J, (gradients, _) = ad.value_and_grad(probed, (0, 1))(controls, 0.0)
        check_gradients(gradients, experiment.ranks)
        result = _dataset(experiment, J, controls, gradients, probe).assign(final)
        result.attrs |= result_attributes(experiment, settings)
        warn_of_exponential_growth(result)
        if check:
            bar.begin("finite-difference check", runs=2 * len(controls))
        for name in controls if check else ():
            found = compare(along(experiment, controls, name, gradients[name], bar.after_step))
            result[f"dJ_d{name}"].attrs.update(
                check_adjoint=found.adjoint,
                check_finite_difference=found.differences,
                check_relative_error=found.relative_error,
            )
    return gather(simulation.model.grid, result)


def _dataset(
    experiment: Experiment,
    J: float,
    controls: dict[str, Any],
    gradients: dict[str, Any],
    probe: Probe,
) -> xr.Dataset:
    import xarray as xr

    simulation, objective = experiment.simulation, experiment.objective
    model, units = simulation.model, objective.labels(simulation.model)[0]
    window = min(max(t.window for _, t in objective.terms), simulation.stop_time - model.time) / DAY
    when = {"comment": f"Over the last {window:g} days."} if window else {}
    variables = {
        "J": to_data_array("J", J, units=units, long_name=objective.title(model), **when),
        **relief_variables(model),
    }
    for name, value in controls.items():
        (_, own, meaning, *_), fields = model.parameters()[name], fields_in(value)
        where = (" at one point" if fields else "") + (" in one record" if fields[1:] else "")
        variables[name] = to_data_array(name, value, units=own, long_name=meaning)
        raw = variables[f"dJ_d{name}"] = to_data_array(
            name,
            gradients[name],
            units=quotient(units, own),
            long_name=f"derivative of J with respect to {meaning}",
            comment=f"The change in J for a unit rise in {name}{where}.",
        )
        if fields:
            grid, location = fields[0].grid, fields[0].location
            by_area = [("area", "m2", grid.areas(location))] if grid.z_faces else []
            for measure, unit, sizes in (*by_area, sizes_around(fields[0])):
                density = variables[f"dJ_d{name}_per_{measure}"] = raw / sizes
                density.attrs = {
                    "units": quotient(units, own, unit),
                    "long_name": f"{raw.long_name}, per unit {measure}",
                }
    attributes = {"undertow_format_version": FORMAT_VERSION}
    return xr.Dataset(variables | probe.variables(units), attrs=attributes)
