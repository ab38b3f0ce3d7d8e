"""Predicting a change in J from its gradients, and saying where and when it comes from."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

_SAMPLES_IN_A_BIN = 16


def attribute(result: xr.Dataset, **anomalies: Any) -> xr.Dataset:
    """The first-order change in J, `dJ`, for anomalies in controls of a `sensitivity` result.

    An anomaly is a number, an array, a `DataArray` on the control's coordinates, or a function of
    those, x first. That of a forcing may depend on time too: by a dimension `time` in seconds, or a
    last argument. Each control's share is `dJ_<name>`, `dJ_<name>_by_place` and
    `dJ_<name>_by_time`.
    """
    import xarray as xr

    known = result.attrs["controls"].split()
    if not anomalies or not set(anomalies) <= set(known):
        raise ValueError(f"give an anomaly for some of the controls, {', '.join(known)}")
    parts: dict[str, xr.DataArray] = {}
    for name, anomaly in anomalies.items():
        gradient = result[f"dJ_d{name}"]
        if f"{name}_time" not in getattr(anomaly, "dims", ()):  # unless it is by record
            gradient = result.get(f"dJ_d{name}_by_time", gradient)
        space = [str(axis) for axis in gradient.dims if axis != "time"]
        values = _on_coordinates(name, anomaly, gradient, space, result)
        if (values.isnull() & gradient.notnull()).any():
            raise ValueError(f"the anomaly in {name} is missing at points in the sea")
        effect = gradient * values
        parts[f"dJ_{name}"] = effect.sum()
        if "time" in effect.dims:
            parts[f"dJ_{name}_by_time"] = effect.sum(space)
            effect = effect.sum("time", min_count=1)
        if space:
            parts[f"dJ_{name}_by_place"] = effect
    parts["dJ"] = xr.DataArray(sum(float(parts[f"dJ_{name}"]) for name in anomalies))
    for part in parts.values():
        part.attrs = {"units": result.J.units, "long_name": f"change in the {result.J.long_name}"}
    return xr.Dataset(parts)


def _on_coordinates(
    name: str, anomaly: Any, gradient: xr.DataArray, space: list[str], result: xr.Dataset
) -> xr.DataArray:
    """One that varies in time is averaged over each bin."""
    import xarray as xr

    if callable(anomaly):
        arguments = inspect.signature(anomaly).parameters.values()
        is_timed = sum(argument.default is argument.empty for argument in arguments) > len(space)
    else:
        is_timed = "time" in getattr(anomaly, "dims", ())
    if is_timed and "time" not in gradient.dims:
        raise ValueError(f"{name} is not a forcing, so its anomaly cannot depend on time")
    nodes = np.meshgrid(*(gradient[axis].to_numpy() for axis in space), indexing="ij")[::-1]
    place = gradient.isel(time=0, drop=True, missing_dims="ignore")

    def at(*time: float) -> Any:
        values = anomaly(*nodes, *time) if callable(anomaly) else anomaly
        if isinstance(values, xr.DataArray):
            if time:
                first, last = float(values.time.min()), float(values.time.max())
                values = values.interp(time=np.clip(time[0], first, last)).drop_vars("time")
            try:
                values = xr.align(values, place, join="exact")[0].broadcast_like(place)
                values = values.transpose(*space)
            except ValueError:
                raise ValueError(
                    f"the anomaly in {name} must be on the coordinates {', '.join(space)} of the "
                    "result; put it there with `Field(grid, location, data).to_xarray()`"
                ) from None
        return np.broadcast_to(values, place.shape)

    if not is_timed:
        return place.copy(data=at())
    if not callable(anomaly) and np.array_equal(anomaly.time, gradient.time):
        return gradient.copy(data=[at(time) for time in gradient.time.to_numpy()])
    if not callable(anomaly):
        _require_whole_run(name, anomaly.time.to_numpy(), result.time_bounds.to_numpy())
    middles = (np.arange(_SAMPLES_IN_A_BIN) + 0.5) / _SAMPLES_IN_A_BIN
    bins = [start + middles * (stop - start) for start, stop in result.time_bounds.to_numpy()]
    return gradient.copy(data=[np.mean([at(time) for time in times], axis=0) for times in bins])


def _require_whole_run(name: str, times: Any, bounds: Any) -> None:
    """Its first and last values hold for as long again as the gaps between its times."""
    if times.dtype.kind not in "fiu":
        raise ValueError(f"the times of the anomaly in {name} must be the model's, in seconds")
    slack = np.abs(np.diff(times)).max(initial=0)
    if times.min() - slack > bounds.min() or times.max() + slack < bounds.max():
        raise ValueError(
            f"the anomaly in {name} spans {times.min():g} to {times.max():g} s, and the run "
            f"{bounds.min():g} to {bounds.max():g} s; give it zeros for the rest"
        )
