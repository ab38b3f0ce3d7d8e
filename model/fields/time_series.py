"""Inputs that vary in time, and their linear interpolation to the time of a step."""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from undertow.kernels import index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model.core.locations import Location
from undertow.model.core.parameters import constant
from undertow.model.core.types import FieldLike
from undertow.model.grids import Grid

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
        Two or more strictly increasing times, in seconds on the model's clock.
    records : sequence
        One record for each time. Each is anything that `Field.set` takes, in the units of the
        input that the series stands for.
    period : float, optional
        The time in seconds after which the series repeats. It must exceed the span of `times`,
        and the series runs linearly from its last record back to its first. By default the series
        does not repeat, and keeps its first and last values beyond its ends.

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

    def __post_init__(self) -> None:
        times = np.asarray(self.times)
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
        times, records = self.times, self.records
        if self.period is not None:
            time = times[0] + (time - times[0]) % self.period
            times, records = (*times, times[0] + self.period), (*records, records[0])
        n = min(max(bisect.bisect(times, time), 1), len(times) - 1)
        weight = (time - times[n - 1]) / (times[n] - times[n - 1])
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
            has a `period` attribute.
        """
        import xarray as xr

        times = xr.DataArray(list(self.times), dims="time", attrs={"units": "s"})
        times.attrs |= {"period": self.period} if self.period else {}
        maps: list[xr.DataArray] = [record.to_xarray(name, **attributes) for record in self.records]
        return xr.concat(maps, times)


def fields_in(value: object) -> Sequence[Field]:
    """Return the fields in a parameter's value: the records of a series, one field, or none."""
    if isinstance(value, TimeSeries):
        return tuple(value.records)
    return [value] if isinstance(value, Field) else []


def on_grid(grid: Grid, location: Location, value: FieldLike) -> Field | TimeSeries:
    """Convert an input to a `Field`, or to a `TimeSeries` of fields if it varies in time.

    A `DataArray` varies in time if it has a dimension whose name ends in "time".
    """
    if time_dims := [name for name in getattr(value, "dims", ()) if name.endswith("time")]:
        value = time_series(value.rename({time_dims[0]: "time"}))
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
        """Return a copy of a dataclass, with each series replaced by a field that follows it."""
        return dataclasses.replace(part, **{k: self.field(v) for k, v in vars(part).items()})

    def at(self, time: float) -> list[Interpolation]:
        """Return the argument of `interpolate_in_time` for a time. A program can take it too."""
        pairs = zip(self._fields, self._series, strict=True)
        return [(current, *series.around(time)) for current, series in pairs]


def interpolate_in_time(updates: list[Interpolation]) -> None:
    """Update each field of a `TimeInterpolator` from the two records around the current time."""
    for current, *records in updates:
        launch(current.arch, None, current.shape, interpolate_records, current, *records)


def time_series(data: xr.DataArray) -> TimeSeries:
    """Build a `TimeSeries` from labelled data that has a time dimension.

    A model does this itself when it is given such data as a forcing.

    Parameters
    ----------
    data : xarray.DataArray
        Data with a dimension and coordinate `time`, in seconds, as `read_field` returns it. If
        `time` has a `period` attribute in seconds, as a climatology's does, the series repeats.

    Returns
    -------
    TimeSeries
        A series whose records are the slices of `data` at each time.

    Raises
    ------
    ValueError
        If the data has no `time` coordinate, or that does not hold two or more increasing numbers.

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
    return TimeSeries(data["time"].to_numpy(), records, data["time"].attrs.get("period"))
