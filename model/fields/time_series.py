"""Inputs that vary in time, and their linear interpolation to the time of a step."""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from undertow.kernels import KernelParameters, index, kernel, launch
from undertow.kernels.extend import KernelArray, structs, warn
from undertow.model.core.dates import Epoch
from undertow.model.core.locations import Location
from undertow.model.core.parameters import constant
from undertow.model.core.types import FieldLike
from undertow.model.grids import Grid
from undertow.model.regridding.times import TimeAxis, decode_dates, decode_time_axis, holds_dates

from .field import Field

if TYPE_CHECKING:
    import xarray as xr

#: A field to write, the records before and after the time, and the weight of the later record.
Interpolation: TypeAlias = tuple[Field, Field, Field, float]


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """A time series is an input that varies linearly in time between its records.

    Pass one to a model in place of a steady forcing, such as a wind stress. The model turns each
    record into a `Field`, and the gradient with respect to the series is a series of fields too.

    Parameters
    ----------
    times : sequence of float
        Two or more strictly increasing times, in seconds on the model's clock. They may instead be
        dates, which become seconds from the first.
    records : sequence
        One record for each time. Each is anything that `Field.set` takes, in the units of the
        input that the series stands for.
    period : float, optional
        The time in seconds after which the series repeats. It must exceed the span of `times`,
        and the series runs linearly from its last record back to its first. By default the series
        does not repeat, and keeps its first and last values beyond its ends.
    epoch : optional
        The date of time 0, which `time_series` sets for data with dates. A simulation with a
        `start_date` then moves the series to its own clock.
    margin : float, default 0
        For how many seconds beyond its ends a dated series still holds, as a series of means does.

    Raises
    ------
    ValueError
        If the times do not increase, if their number is not that of the records, or if the period
        is too short.

    See Also
    --------
    time_series : Build a series from a `DataArray` that has a time dimension.

    Examples
    --------
    A stress that rises from 0 to 0.1 N m⁻² in ten days, and then stays there:

    >>> from undertow.model import DAY, TimeSeries, WindStress
    >>> ramp = TimeSeries([0, 10 * DAY], [0.0, 0.1])
    >>> ramp.times
    (0.0, 864000.0)
    >>> wind = WindStress(taux=ramp)
    """

    times: Any = constant(labels=True)
    records: Any = dataclasses.field(default=())
    period: float | None = constant(labels=True, default=None)
    epoch: Epoch | None = constant(labels=True, default=None)
    margin: float = constant(labels=True, default=0.0)

    def __post_init__(self) -> None:
        times = np.asarray(self.times)
        if times.ndim == 1 and (dated := decode_dates(times)):
            times, vars(self)["epoch"] = dated.from_first()[:2]
        is_seconds = times.ndim == 1 and times.dtype.kind in "fiu" and np.isfinite(times).all()
        if not (is_seconds and times.size > 1 and (np.diff(times.astype(float)) > 0).all()):
            raise ValueError(f"times must be two or more increasing seconds, not {self.times!r}")
        if len(self.records) != times.size:
            raise ValueError(f"there are {times.size} times, but {len(self.records)} records")
        if self.period is not None and not np.ptp(times) < self.period < np.inf:
            raise ValueError(f"the period, {self.period} s, must be longer than the times span")
        vars(self).update(times=tuple(map(float, times)), records=tuple(self.records))

    def around(self, time: float) -> tuple[FieldLike, FieldLike, float]:
        """Return the two records between which a time lies, and the weight of the later one.

        Parameters
        ----------
        time : float
            The time in seconds.

        Returns
        -------
        before, after : object
            The two records. Beyond the ends of a series with no period, they are the nearest two.
        weight : float
            From 0 to 1. The value at that time is `before + weight * (after - before)`.
        """
        times, records, period = self.times, self.records, self.period
        if period is not None:
            time = times[0] + (time - times[0]) % period
        n = min(max(bisect.bisect(times, time), 1), len(times) - 1)
        start, end = times[n - 1], times[n]
        if period is not None and time >= times[-1]:  # the series runs back to its first record
            n, start, end = 0, end, times[0] + period
        weight = (time - start) / (end - start)
        return records[n - 1], records[n], min(max(weight, 0.0), 1.0)

    def with_records(self, records: Sequence[FieldLike]) -> Self:
        """Return a series that has the same times and period, and other records.

        Parameters
        ----------
        records : sequence
            One record for each time. Each is anything that `Field.set` takes.

        Returns
        -------
        TimeSeries
            The new series.
        """
        return dataclasses.replace(self, records=records)

    @property
    def _axis(self) -> TimeAxis:
        return TimeAxis(np.array(self.times), self.epoch, self.period, self.margin)

    def _on_clock(self, epoch: Epoch, name: str) -> Self:
        """Return the series with its dates as times since `epoch`. An undated one is unchanged."""
        if self.epoch in (None, epoch):
            return self
        axis = self._axis.on_clock(epoch)
        (kept,) = np.nonzero(np.isfinite(axis.seconds))
        if lost := len(self.times) - kept.size:
            warn(
                f"{lost} records of {name} are left out, because the {epoch.calendar} calendar "
                "lacks their dates"
            )
        records = [self.records[n] for n in kept]
        return type(self)(axis.seconds[kept], records, axis.period, epoch, self.margin)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.typing.NDArray[Any]:
        return np.array([np.asarray(record) for record in self.records], dtype)

    def to_xarray(self, name: str | None = None, **attributes: str) -> xr.DataArray:
        """Return a labelled copy of the records, with NaN on land and walls.

        Every record must be a `Field`, as it is in a series that a model or a gradient holds.

        Parameters
        ----------
        name : str, optional
            The name of the result.
        **attributes : str
            The attributes of the result, such as `units="N m-2"`.

        Returns
        -------
        xarray.DataArray
            The records along a first dimension `time`, in seconds. If the series repeats, `time`
            has a `period` attribute, and if it has dates, a `start_date` and a `calendar`.
        """
        import xarray as xr

        times = xr.DataArray(list(self.times), dims="time", attrs=self._axis.attributes)
        first: xr.DataArray = (field := self.records[0]).to_xarray(name, **attributes)
        values = np.where(field.grid.is_wet(field.location), np.asarray(self), np.nan)
        return first.expand_dims(time=len(times)).copy(data=values).assign_coords(time=times)


def fields_in(value: object) -> Sequence[Field]:
    """Return the fields in a parameter's value: the records of a series, one field, or none."""
    if isinstance(value, TimeSeries):
        return tuple(value.records)
    return [value] if isinstance(value, Field) else []


def time_dimension(data: Any) -> str | None:
    """Return the name of a `DataArray`'s dimension of time, or None for anything without one."""
    for name in getattr(data, "dims", ()):
        is_dated = holds_dates(data[name]) or " since " in str(data[name].attrs.get("units"))
        if name.endswith("time") or (is_dated and data.sizes[name] > 1):
            return str(name)
    return None


def record_times(data: xr.DataArray) -> TimeAxis:
    """Decode the coordinate `time` of some data. Numbers without units are seconds."""
    axis = data["time"].variable.copy()
    axis.attrs = {"units": "s"} | axis.attrs
    if (times := decode_time_axis(axis, "time", {}, f"`{data.name}`")) is None:
        raise ValueError(
            f"the times of `{data.name}` are in {axis.attrs['units']}, not a unit of time"
        )
    return times


def on_grid(grid: Grid, location: Location, value: FieldLike) -> Field | TimeSeries:
    """Convert an input to a `Field`, or to a `TimeSeries` of fields if it varies in time.

    A `DataArray` varies in time if it has a dimension of dates, or whose name ends in "time".
    """
    if dimension := time_dimension(value):
        value = time_series(value.rename({dimension: "time"}))
    if isinstance(value, TimeSeries):
        return value.with_records([Field(grid, location, record) for record in value.records])
    return Field(grid, location, value)


@kernel
def interpolate_records(
    current: KernelArray, before: KernelArray, after: KernelArray, weight: float
) -> None:
    """Interpolate linearly from `before` (a weight of 0) to `after` (1), into `current`."""
    current[index()] = before[index()] + weight * (after[index()] - before[index()])


class TimeInterpolator:
    """An interpolator keeps one field for each time series, to hold its value during a step.

    A model's kernels read these fields in place of the series. Each step updates them with
    `interpolate_in_time(interpolator.at(time))`.
    """

    def __init__(self) -> None:
        self._series: list[TimeSeries] = []
        self._fields: list[Field] = []

    def field(self, value: Any) -> Any:
        """Return a new field that follows a `TimeSeries`, or a steady value unchanged."""
        if not isinstance(value, TimeSeries):
            return value
        self._series.append(value)
        self._fields.append(Field(value.records[0].grid, value.records[0].location))
        return self._fields[-1]

    def of(self, part: Any) -> Any:
        """Return a copy of a component, with each series replaced by a field that follows it."""
        return structs.mapped(self.field, part, lambda leaf: isinstance(leaf, TimeSeries))

    def at(self, time: float) -> list[Interpolation]:
        """Return the argument of `interpolate_in_time` for a time. A program can take it too."""
        pairs = zip(self._fields, self._series, strict=True)
        return [(current, *series.around(time)) for current, series in pairs]


def interpolate_in_time(updates: list[Interpolation]) -> None:
    """Update each field of a `TimeInterpolator` from the two records around the current time."""
    for current, *records in updates:
        # The records' halos are filled, and a closure may read the forcing beside a point.
        halo = 0, *current.grid.halo[-2:]
        cells = (
            range(-h, n + h) for n, h in zip(current.shape, halo[-current.ndim :], strict=True)
        )
        launch(current.arch, None, KernelParameters(*cells), interpolate_records, current, *records)


def time_series(data: xr.DataArray) -> TimeSeries:
    """Build a `TimeSeries` from labelled data that has a time dimension.

    A model does this itself when it is given such data as a forcing.

    Parameters
    ----------
    data : xarray.DataArray
        Data with a dimension and coordinate `time`, as `read_field` returns it. The times are
        dates, or numbers in their `units`, by default seconds. Dates count from the first. If
        `time` has a `period` attribute in seconds, as a climatology's does, the series repeats.

    Returns
    -------
    TimeSeries
        A series whose records are the slices of `data` at each time.

    Raises
    ------
    ValueError
        If the data has no `time` coordinate, or that does not hold two or more increasing times.

    Examples
    --------
    >>> import numpy as np
    >>> import xarray as xr
    >>> from undertow.model import DAY, time_series
    >>> data = xr.DataArray(np.zeros((2, 1, 1)), {"time": [0, DAY], "lat": [0], "lon": [0]})
    >>> series = time_series(data)
    >>> series.times, series.records[0].dims
    ((0.0, 86400.0), ('lat', 'lon'))
    """
    if "time" not in data.dims or "time" not in data.coords:
        problem = "no times in known units" if "time" in data.dims else "only one record"
        raise ValueError(f"`{data.name}` has {problem}, so it cannot be a time series")
    records = [data.isel(time=n, drop=True) for n in range(data.sizes["time"])]
    times = record_times(data)
    return TimeSeries(times.seconds, records, times.period, times.epoch, times.margin)
