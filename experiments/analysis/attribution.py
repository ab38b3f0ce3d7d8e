"""Predicting a change in J from its gradients, and saying where and when it comes from."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.kernels.extend import warn
from undertow.model import DAY, TimeSeries, time_series
from undertow.model.core.types import Floats

if TYPE_CHECKING:
    import xarray as xr

_SAMPLES_IN_A_BIN = 16
_NEGLIGIBLE = 0.01  # the size of an anomaly on one clock, over its size on the other
_VANISHING = 1e-9  # the same, below which there is no doubt which clock is meant


def attribute(
    result: xr.Dataset, *, time_origin: str | None = None, **anomalies: Any
) -> xr.Dataset:
    """The first-order change in J for anomalies in the controls of a `sensitivity` result.

    Parameters
    ----------
    result : Dataset
        From `sensitivity`.
    time_origin : {"model", "run"}, optional
        Whether the anomalies' times, in seconds, are on the model's clock or count from the start
        of the run. The two differ for a run that starts from a restart. By default it is the
        model's clock, as for a forcing, unless the anomaly falls in the run only when counted from
        its start. A warning says which was taken wherever there is doubt.
    **anomalies
        By control: a number, an array, a `DataArray` on the control's coordinates, or a function of
        those, x first. That of a forcing may also vary in time, as a `TimeSeries`, by a dimension
        `time`, or by a last argument.

    Returns
    -------
    Dataset
        The change `dJ`, and each control's share: `dJ_<name>`, `dJ_<name>_by_place` and
        `dJ_<name>_by_time`.
    """
    import xarray as xr

    if time_origin not in (None, "model", "run"):
        raise ValueError(f'time_origin must be "model" or "run", not {time_origin!r}')
    known = result.attrs["controls"].split()
    if not anomalies or not set(anomalies) <= set(known):
        raise ValueError(f"give an anomaly for some of the controls, {', '.join(known)}")
    parts: dict[str, xr.DataArray] = {}
    for name, anomaly in anomalies.items():
        gradient = result[f"dJ_d{name}"]
        if f"{name}_time" not in getattr(anomaly, "dims", ()):  # unless it is by record
            gradient = result.get(f"dJ_d{name}_by_time", gradient)
        space = [str(axis) for axis in gradient.dims if axis != "time"]
        values = _on_coordinates(name, anomaly, gradient, result, time_origin)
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
    name: str, anomaly: Any, gradient: xr.DataArray, result: xr.Dataset, origin: str | None
) -> xr.DataArray:
    """One that varies in time is averaged over each bin."""
    place = gradient.isel(time=0, drop=True, missing_dims="ignore")
    if callable(anomaly):
        arguments = inspect.signature(anomaly).parameters.values()
        is_timed = sum(argument.default is argument.empty for argument in arguments) > place.ndim
    else:
        is_timed = isinstance(anomaly, TimeSeries) or "time" in getattr(anomaly, "dims", ())
    if not is_timed:
        return place.copy(data=_at_points(name, anomaly, place))
    if "time" not in gradient.dims:
        raise ValueError(f"{name} is not a forcing, so its anomaly cannot depend on time")
    if origin != "run" and np.array_equal(getattr(anomaly, "time", ()), gradient.time):
        by_bin = anomaly.drop_vars("time").transpose("time", ...)
        return gradient.copy(data=[_at_points(name, values, place) for values in by_bin])

    bounds = result.time_bounds.to_numpy()
    if callable(anomaly):
        values = _of_a_function(name, lambda t: _at_points(name, anomaly, place, t), bounds, origin)
    else:
        values = _of_records(name, anomaly, place, bounds, origin)
    return gradient.copy(data=values)


def _at_points(name: str, values: Any, place: xr.DataArray, *time: float) -> Floats:
    import xarray as xr

    if callable(values):
        nodes = np.meshgrid(*(place[axis].to_numpy() for axis in place.dims), indexing="ij")
        values = values(*nodes[::-1], *time)
    if isinstance(values, xr.DataArray):
        try:
            values = xr.align(values, place, join="exact")[0].broadcast_like(place)
            values = values.transpose(*place.dims)
        except ValueError:
            axes = ", ".join(map(str, place.dims))
            raise ValueError(
                f"the anomaly in {name} must be on the coordinates {axes} of the result; put it "
                "there with `Field(grid, location, data).to_xarray()`"
            ) from None
    return np.broadcast_to(values, place.shape)


def _bin_means(at: Callable[[float], Floats], bounds: Floats) -> Floats:
    middles = (np.arange(_SAMPLES_IN_A_BIN) + 0.5) / _SAMPLES_IN_A_BIN
    bins = [start + middles * (stop - start) for start, stop in bounds]
    return np.array([np.mean([at(time) for time in times], axis=0) for times in bins])


def _of_a_function(
    name: str, at: Callable[[float], Floats], bounds: Floats, origin: str | None
) -> Floats:
    start = bounds.min()
    by_model = _bin_means(at, bounds - start * (origin == "run"))
    if origin or not start:
        return by_model
    try:
        by_run = _bin_means(at, bounds - start)
    except (ValueError, LookupError):  # it is not defined at those times
        return by_model
    model, run = (np.abs(np.nan_to_num(values)).max() for values in (by_model, by_run))
    if run > _VANISHING * model and not np.allclose(by_model, by_run, atol=0, equal_nan=True):
        _report_origin(name, start, origin := "run" if model < _NEGLIGIBLE * run else "model")
    return by_run if origin == "run" else by_model


def _of_records(
    name: str, anomaly: Any, place: xr.DataArray, bounds: Floats, origin: str | None
) -> Floats:
    is_a_series = isinstance(anomaly, TimeSeries)
    if not is_a_series and anomaly.time.dtype.kind not in "fiu":
        raise ValueError(f"the times of the anomaly in {name} must be in seconds")
    series, start = anomaly if is_a_series else time_series(anomaly.sortby("time")), bounds.min()
    if not (origin or series.period) and series.times[0] < start and start:
        _report_origin(name, start, origin := "run" if series.times[-1] <= start else "model")
    bounds = bounds - start * (origin == "run")
    if not (is_a_series or series.period):
        _require_whole_run(name, np.array(series.times), bounds)
    series = series.with_records([_at_points(name, record, place) for record in series.records])

    def at(time: float) -> Floats:
        before, after, weight = series.around(time)
        return np.asarray(before + weight * (after - before))

    return _bin_means(at, bounds)


def _report_origin(name: str, start: float, origin: str) -> None:
    taken = "count from there" if origin == "run" else "be on the model's clock"
    warn(
        f"the run starts at day {start / DAY:g}, and the times of the anomaly in {name} are taken "
        f'to {taken}; say which is meant with time_origin="run" or "model"'
    )


def _require_whole_run(name: str, times: Any, bounds: Any) -> None:
    """Its first and last values hold for as long again as the gaps between its times."""
    slack = np.abs(np.diff(times)).max(initial=0)
    if times.min() - slack > bounds.min() or times.max() + slack < bounds.max():
        raise ValueError(
            f"the anomaly in {name} spans {times.min():g} to {times.max():g} s, and the run "
            f"{bounds.min():g} to {bounds.max():g} s; give it zeros for the rest"
        )
