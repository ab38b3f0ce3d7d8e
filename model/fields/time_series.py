"""Inputs that vary in time."""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from undertow.kernels import index, kernel, launch
from undertow.model.core.locations import Location
from undertow.model.core.parameters import constant
from undertow.model.grids import Grid

from .field import Field

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """`records` at increasing `times`, in seconds, and linear between them.

    Each record is anything that `Field.set` takes. With a `period` the series repeats; without
    one, it keeps its first and last values beyond its ends.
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

    def around(self, time: float) -> tuple[Any, Any, float]:
        """The records before and after a time, and the weight of the second."""
        times, records = self.times, self.records
        if self.period is not None:
            time = times[0] + (time - times[0]) % self.period
            times, records = (*times, times[0] + self.period), (*records, records[0])
        n = min(max(bisect.bisect(times, time), 1), len(times) - 1)
        weight = (time - times[n - 1]) / (times[n] - times[n - 1])
        return records[n - 1], records[n], min(max(weight, 0.0), 1.0)

    def with_records(self, records: Any) -> Self:
        return dataclasses.replace(self, records=records)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.typing.NDArray[Any]:
        return np.array([np.asarray(record) for record in self.records], dtype)

    def to_xarray(self, name: str | None = None, **attributes: str) -> xr.DataArray:
        """For the series of `Field`s that a model holds. Its first dimension is `time`."""
        import xarray as xr

        times = xr.DataArray(list(self.times), dims="time", attrs={"units": "s"})
        times.attrs |= {"period": self.period} if self.period else {}
        maps: list[xr.DataArray] = [record.to_xarray(name, **attributes) for record in self.records]
        return xr.concat(maps, times)


def fields_in(value: Any) -> Sequence[Field]:
    """Those of a model's parameter: none, one, or one for each time."""
    if isinstance(value, TimeSeries):
        return tuple(value.records)
    return [value] if isinstance(value, Field) else []


def on_grid(grid: Grid, location: Location, value: Any) -> Field | TimeSeries:
    if clocks := [name for name in getattr(value, "dims", ()) if name.endswith("time")]:
        value = time_series(value.rename({clocks[0]: "time"}))
    if isinstance(value, TimeSeries):
        return value.with_records([Field(grid, location, record) for record in value.records])
    return Field(grid, location, value)


@kernel
def blend(now: Any, before: Any, after: Any, weight: float) -> None:
    now[index()] = before[index()] + weight * (after[index()] - before[index()])


class TimeInterpolator:
    """Fields that hold the values of some series at the time of a step."""

    def __init__(self) -> None:
        self._series: list[TimeSeries] = []
        self._fields: list[Field] = []

    def field(self, value: Any) -> Any:
        """Such a field for a series. Anything else is steady, and stands for itself."""
        if not isinstance(value, TimeSeries):
            return value
        self._series.append(value)
        self._fields.append(Field(value.records[0].grid, value.records[0].location))
        return self._fields[-1]

    def of(self, part: Any) -> Any:
        """A dataclass, with such a field in place of each of its series."""
        return dataclasses.replace(part, **{k: self.field(v) for k, v in vars(part).items()})

    def at(self, time: float) -> list[tuple[Any, ...]]:
        """The argument of `interpolate_in_time`, which can be passed into a program."""
        pairs = zip(self._fields, self._series, strict=True)
        return [(now, *series.around(time)) for now, series in pairs]


def interpolate_in_time(present: list[tuple[Any, ...]]) -> None:
    for now, *records in present:
        launch(now.arch, None, now.shape, blend, now, *records)


def time_series(data: xr.DataArray) -> TimeSeries:
    """The records of data that has `time` in seconds. A climatology repeats."""
    if "time" not in data.dims or "time" not in data.coords:
        lacking = "no times in known units" if "time" in data.dims else "only one record"
        raise ValueError(f"`{data.name}` has {lacking}, so it makes no series")
    records = [data.isel(time=n, drop=True) for n in range(data.sizes["time"])]
    return TimeSeries(data["time"].to_numpy(), records, data["time"].attrs.get("period"))
