"""Build the variables and attributes that all result datasets share."""

from __future__ import annotations

import json
from collections.abc import Mapping
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.experiments.core.controls import ControlValue, is_number
from undertow.experiments.experiment import Experiment
from undertow.model import DAY, TimeSeries
from undertow.model.fields.time_series import fields_in
from undertow.model.models.base import Model

if TYPE_CHECKING:
    import xarray as xr

#: The attribute of a gradient that keeps its units uncancelled, as in "m / N m-2 / m2".
UNIT_FACTORS = "unit_factors"


def to_data_array(name: str, value: ControlValue, **attributes: Any) -> xr.DataArray:
    """Convert a number, an array, a field or a series.

    An array gets the axes `<name>_axis_0` and so on, and a series the time axis `<name>_time`.
    """
    import xarray as xr

    if not fields_in(value):
        values = np.array(value, float)
        axes = {f"{name}_axis_{n}": np.arange(k, dtype="i4") for n, k in enumerate(values.shape)}
        return xr.DataArray(values, axes, tuple(axes), attrs=attributes)
    data: xr.DataArray = value.to_xarray(**attributes)
    return data.rename(time=f"{name}_time") if isinstance(value, TimeSeries) else data


def relief_variables(model: Model) -> dict[str, xr.DataArray]:
    """Return the model's depth or orography, as dataset variables by name."""
    return {
        name: to_data_array(name, value, units=units, long_name=meaning)
        for name, (value, units, meaning, *_) in model.relief().items()
    }


def result_attributes(experiment: Experiment, settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the global attributes that record which experiment and settings gave a result."""
    simulation, model = (start := experiment.spun_up()), start.model
    numbers = {n: float(p.value) for n, p in model.parameters().items() if is_number(p.value)}
    boxes = np.ravel(experiment.objective.outlines(model.grid)).astype(float)
    return {
        "title": experiment.title,
        "source": f"Undertow {version('undertow')}",
        "model": f"{type(model).__name__} on {model.grid}",
        "parameters": json.dumps(numbers),
        "settings": json.dumps(settings or {}, default=str),
        "controls": " ".join(experiment.control_names),
        "days": (simulation.stop_time - model.time) / DAY,
        "dt": float(simulation.dt),
        **({"momentum_dt": float(simulation.momentum_dt)} if simulation.momentum_dt else {}),
        **experiment._start.attributes(),
        **({"outlines": boxes} if boxes.size else {}),
        **({"credit": experiment.credit} if experiment.credit else {}),
    }


def unit_factors(result: xr.Dataset) -> dict[str, str]:
    """Return, for each gradient in a result, the units of J and those that it is divided by."""
    if "J" not in result or "lag" not in result.coords:
        return {}
    divisors = {}
    for name in (name for name in result.attrs.get("controls", "").split() if name in result):
        own, cell = result[name].attrs.get("units", "1"), _cell_units(result[name])
        kinds = {"": [], "_per_area": ["m2"], "_per_volume": cell, "_by_time": []}
        for suffix, measures in (kinds | {"_by_time_density": [*cell, "s"]}).items():
            divisors[f"dJ_d{name}{suffix}"] = [own, *measures]
    for key, adjoint in result.items():
        if "state_units" in adjoint.attrs:
            divisors[str(key)] = [adjoint.state_units, *_cell_units(adjoint)]
    top = result.J.attrs.get("units", "1")
    return {key: " / ".join([top, *units]) for key, units in divisors.items() if key in result}


def _cell_units(field: xr.DataArray) -> list[str]:
    """Return the units of the size of a cell. On sigma levels, its thickness is a pure number."""
    if "sigma" in field.dims:
        return ["m2", "1"]
    return ["m3" if {"z", "z_w"} & {*field.dims} else "m2"]
