"""Predict a change in J from its gradients, and split it by place and time."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from undertow.kernels.extend import warn
from undertow.model import DAY, TimeSeries, time_series
from undertow.model.core.dates import Epoch
from undertow.model.core.errors import require_instance
from undertow.model.core.types import Floats
from undertow.model.io.conventions import in_seconds

if TYPE_CHECKING:
    import xarray as xr

#: A number, an array, a `DataArray`, a `TimeSeries`, or a function of position and perhaps time.
Anomaly: TypeAlias = Any

_SAMPLES_PER_BIN = 16
# Without a `time_origin`, a function is evaluated on both the model's clock and the run's.
_NEGLIGIBLE = 0.01  # use the run's clock if the model's gives less than this fraction of its size
_VANISHING = 1e-9  # give no warning if the run's clock gives less than this fraction of the model's


def attribute(
    result: xr.Dataset, *, time_origin: str | None = None, **anomalies: Anomaly
) -> xr.Dataset:
    """Predict the first-order change in J for anomalies in the controls, with no new run.

    Parameters
    ----------
    result : xarray.Dataset
        A result of `sensitivity`.
    time_origin : {"model", "run"}, optional
        Whether the anomalies' times, in s, are on the model's clock or count from the start of the
        run. The two differ for a run that starts from a restart. By default it is the model's
        clock, as for a forcing, unless the anomaly falls in the run only when counted from its
        start. A warning says which was taken wherever there is doubt.
    **anomalies : float, array, DataArray, TimeSeries or callable
        The change in each named control, in that control's units. It is a number, an array, a
        `DataArray` on the control's coordinates, or a function of those coordinates, x first.
        A forcing's anomaly may also vary in time: as a `TimeSeries`, as a `DataArray` whose `time`
        covers the run or has a `period`, or as a function with one more argument that has no
        default. It is then averaged over each of the result's time bins.

    Returns
    -------
    xarray.Dataset
        These variables, all in the units of J:

        - `dJ`: the total change.
        - `dJ_<name>`: the part that is due to one control.
        - `dJ_<name>_by_place`: for a field, that part at each point.
        - `dJ_<name>_by_time`: for a forcing, that part in each time bin.

    Raises
    ------
    ValueError
        If no anomaly is given, or if one names no control of the result, is on other coordinates,
        is missing in the sea, does not cover the run, or varies in time but is not of a forcing.
    """
    import xarray as xr

    require_instance(result, xr.Dataset, "result", "the Dataset that `sensitivity` returns")
    if time_origin not in (None, "model", "run"):
        raise ValueError(f'time_origin must be "model" or "run", not {time_origin!r}')
    result, known = in_seconds(result), result.attrs["controls"].split()
    if not anomalies or not set(anomalies) <= set(known):
        raise ValueError(f"give an anomaly for some of the controls, {', '.join(known)}")
    parts: dict[str, xr.DataArray] = {}
    for name, anomaly in anomalies.items():
        gradient = result[f"dJ_d{name}"]
        if f"{name}_time" not in getattr(anomaly, "dims", ()):  # else it has a value per record
            gradient = result.get(f"dJ_d{name}_by_time", gradient)
        space = [str(axis) for axis in gradient.dims if axis != "time"]
        values = _align_anomaly(name, anomaly, gradient, result, time_origin)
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


def _align_anomaly(
    name: str, anomaly: Anomaly, gradient: xr.DataArray, result: xr.Dataset, origin: str | None
) -> xr.DataArray:
    """Return an anomaly on the gradient's coordinates, averaged over any time bins."""
    template = gradient.isel(time=0, drop=True, missing_dims="ignore")
    if callable(anomaly):
        arguments = inspect.signature(anomaly).parameters.values()
        is_timed = sum(argument.default is argument.empty for argument in arguments) > template.ndim
    else:
        is_timed = isinstance(anomaly, TimeSeries) or "time" in getattr(anomaly, "dims", ())
    if not is_timed:
        return template.copy(data=_evaluate_at_points(name, anomaly, template))
    if "time" not in gradient.dims:
        raise ValueError(f"{name} is not a forcing, so its anomaly cannot depend on time")
    if origin != "run" and np.array_equal(getattr(anomaly, "time", ()), gradient.time):
        by_bin = anomaly.drop_vars("time").transpose("time", ...)
        return gradient.copy(
            data=[_evaluate_at_points(name, values, template) for values in by_bin]
        )

    bounds = result.time_bounds.to_numpy()
    if callable(anomaly):
        values = _bin_function(
            name, lambda t: _evaluate_at_points(name, anomaly, template, t), bounds, origin
        )
    else:
        epoch = Epoch.from_attributes(result.attrs)
        values = _bin_records(name, anomaly, template, bounds, origin, epoch)
    return gradient.copy(data=values)


def _evaluate_at_points(name: str, values: Anomaly, template: xr.DataArray, *time: float) -> Floats:
    """Return an anomaly at one time as an array on the spatial coordinates of `template`."""
    import xarray as xr

    if callable(values):
        nodes = np.meshgrid(*(template[axis].to_numpy() for axis in template.dims), indexing="ij")
        values = values(*nodes[::-1], *time)
    if isinstance(values, xr.DataArray):
        try:
            values = xr.align(values, template, join="exact")[0].broadcast_like(template)
            values = values.transpose(*template.dims)
        except ValueError:
            axes = ", ".join(map(str, template.dims))
            raise ValueError(
                f"the anomaly in {name} must be on the coordinates {axes} of the result; put it "
                "there with `Field(grid, location, data).to_xarray()`"
            ) from None
    return np.broadcast_to(values, template.shape)


def _bin_means(value_at: Callable[[float], Floats], bounds: Floats) -> Floats:
    """Average a function of time over each bin, by the midpoint rule."""
    middles = (np.arange(_SAMPLES_PER_BIN) + 0.5) / _SAMPLES_PER_BIN
    bins = [start + middles * (stop - start) for start, stop in bounds]
    return np.array([np.mean([value_at(time) for time in times], axis=0) for times in bins])


def _bin_function(
    name: str, value_at: Callable[[float], Floats], bounds: Floats, origin: str | None
) -> Floats:
    """Average a function over each bin, choosing its clock if `origin` is None."""
    start = bounds.min()
    on_model_clock = _bin_means(value_at, bounds - start * (origin == "run"))
    if origin or not start:
        return on_model_clock
    try:
        on_run_clock = _bin_means(value_at, bounds - start)
    except (ValueError, LookupError):  # it is not defined at those times
        return on_model_clock
    model, run = (np.abs(np.nan_to_num(values)).max() for values in (on_model_clock, on_run_clock))
    if run > _VANISHING * model and not np.allclose(
        on_model_clock, on_run_clock, atol=0, equal_nan=True
    ):
        origin = "run" if model < _NEGLIGIBLE * run else "model"
        _warn_of_origin(name, start, origin)
    return on_run_clock if origin == "run" else on_model_clock


def _bin_records(
    name: str,
    anomaly: Anomaly,
    template: xr.DataArray,
    bounds: Floats,
    origin: str | None,
    epoch: Epoch | None,
) -> Floats:
    """Average a series over each bin, choosing its clock if `origin` is None."""
    is_a_series = isinstance(anomaly, TimeSeries)
    if not (is_a_series or epoch) and anomaly.time.dtype.kind not in "fiu":
        raise ValueError(f"the times of the anomaly in {name} must be in seconds")
    series, start = anomaly if is_a_series else time_series(anomaly.sortby("time")), bounds.min()
    if epoch and series.epoch:
        series, origin = series._on_clock(epoch, f"the anomaly in {name}"), "model"
    if not (origin or series.period) and series.times[0] < start and start:
        origin = "run" if series.times[-1] <= start else "model"
        _warn_of_origin(name, start, origin)
    bounds = bounds - start * (origin == "run")
    if not (is_a_series or series.period):
        _check_covers_run(name, np.array(series.times), bounds)
    series = series.with_records(
        [_evaluate_at_points(name, record, template) for record in series.records]
    )

    def value_at(time: float) -> Floats:
        before, after, weight = series.around(time)
        return np.asarray(before + weight * (after - before))

    return _bin_means(value_at, bounds)


def _warn_of_origin(name: str, start: float, origin: str) -> None:
    taken = "count from there" if origin == "run" else "be on the model's clock"
    warn(
        f"the run starts at day {start / DAY:g}, and the times of the anomaly in {name} are taken "
        f'to {taken}; say which is meant with time_origin="run" or "model"'
    )


def _check_covers_run(name: str, times: Floats, bounds: Floats) -> None:
    """Raise if the records stop short of either end of the run by more than their longest gap."""
    slack = np.abs(np.diff(times)).max(initial=0)
    if times.min() - slack > bounds.min() or times.max() + slack < bounds.max():
        raise ValueError(
            f"the anomaly in {name} spans {times.min():g} to {times.max():g} s, and the run "
            f"{bounds.min():g} to {bounds.max():g} s; give it zeros for the rest"
        )
