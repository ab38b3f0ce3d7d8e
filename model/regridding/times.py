"""Times in any units and calendar are decoded to seconds, with the date at which those are 0."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from undertow.kernels.extend import warn
from undertow.model.core.constants import DAY
from undertow.model.core.dates import Epoch
from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats

if TYPE_CHECKING:
    import xarray as xr

UNIX_EPOCH = Epoch("1970-01-01 00:00:00", "proleptic_gregorian")
_MONTH, _YEAR = 365.25 / 12 * DAY, 365.25 * DAY
# Months and years depend on the calendar, so UDUNITS cannot give these.
_STEPS = {
    r"ns|nanoseconds?": 1e-9,
    r"us|microseconds?": 1e-6,
    r"ms|msecs?|milliseconds?": 1e-3,
    r"s|secs?|seconds?": 1.0,
    r"mins?|minutes?": 60.0,
    r"h|hrs?|hours?": 3600.0,
    r"d|days?": DAY,
    r"weeks?": 7 * DAY,
    r"mon?|months?": _MONTH,
    r"a|yrs?|years?": _YEAR,
}
_YEAR_LENGTHS = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}


class TimeAxis(NamedTuple):
    """Times in seconds, and what is known of them.

    `epoch` is the date of time 0, and `period` the seconds after which the records repeat. If the
    records are means, `margin` is how far the first and last reach beyond their times.
    """

    seconds: Floats
    epoch: Epoch | None = None
    period: float | None = None
    margin: float = 0.0

    @property
    def attributes(self) -> dict[str, Any]:
        """The attributes of a coordinate that holds `seconds`, which `decode_times` reads back."""
        known = {"units": "s", "period": self.period, "margin": self.margin}
        dated = self.epoch.attributes if self.epoch else {}
        return {name: value for name, value in known.items() if value} | dated

    def from_first(self) -> TimeAxis:
        """Return the same times, counted from the earliest. A cycle keeps its phase."""
        if self.period or np.isnan(self.seconds).all():
            return self
        first = np.nanmin(self.seconds)
        epoch = self.epoch and self.epoch.shifted(first)
        return self._replace(seconds=self.seconds - first, epoch=epoch)

    def on_clock(self, epoch: Epoch) -> TimeAxis:
        """Return the same dates as times since `epoch`, with NaN where its calendar lacks one.

        A yearly cycle is stretched month by month to the mean year of that calendar.
        """
        if self.epoch is None or self.epoch == epoch:
            return self
        if not (self.period and _is_a_year(self.period)):
            return self._replace(seconds=epoch.convert(self.seconds, self.epoch), epoch=epoch)
        year = _YEAR_LENGTHS.get(epoch.calendar, 365.2425) * DAY
        old, new, months = _month_starts(self.period), _month_starts(year), np.arange(13)
        phase = np.interp(self.epoch.months_at(0), months, old)
        years, within = np.divmod(self.seconds + phase, self.period)
        start = np.interp(epoch.months_at(0), months, new)
        return TimeAxis(years * year + np.interp(within, old, new) - start, epoch, year)


def _is_a_year(seconds: float) -> bool:
    return 360 * DAY <= seconds <= 366 * DAY


def _month_starts(year: float) -> Floats:
    """Return when each month of a year of this many seconds starts, and when the last ends."""
    days = [31, year / DAY - 337, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
    return np.asarray(np.cumsum([0, *([30] * 12 if year < 365 * DAY else days)]) * DAY)


def step_length(text: str) -> float | None:
    """Return the seconds in a unit of time, or None if the text is not one."""
    return next((n for names, n in _STEPS.items() if re.fullmatch(names, text.strip(), re.I)), None)


def holds_dates(values: Any) -> bool:
    """Return whether an array holds dates of NumPy, Python, pandas or cftime."""
    if values.dtype.kind != "O" or not values.size:
        return bool(values.dtype.kind == "M")
    return hasattr(np.asarray(values).flat[0], "timetuple")


def decode_times(values: Any, attributes: Mapping[Any, Any], label: str) -> TimeAxis | None:
    """Decode dates, durations or numbers with units. Return None if the units are unknown."""
    values = np.asarray(values)
    if values.dtype.kind == "m":
        return TimeAxis(values / np.timedelta64(1, "s"))
    if dated := decode_dates(values):
        return dated
    text, values = str(attributes.get("units", "")), values.astype(float)
    if "%Y%m%d" in text:
        import pandas as pd

        days = pd.to_datetime([f"{n:08.0f}" for n in values.ravel() // 1], format="%Y%m%d")
        return TimeAxis(_unix_seconds(days).reshape(values.shape) + values % 1 * DAY, UNIX_EPOCH)
    step, *origin = re.split(r"[ _]+(?:since|after|from)[ _]+", text, maxsplit=1, flags=re.I)
    if (length := step_length(step)) is None:
        return None
    calendar = attributes.get("calendar", attributes.get("calendar_type"))
    period, margin = attributes.get("period"), attributes.get("margin", 0.0)
    if not origin:
        if str(calendar).startswith("360") and length >= _MONTH:
            length *= 360 / 365.25
        return TimeAxis(values * length, Epoch.from_attributes(attributes), period, margin)
    if (epoch := _parse_origin(origin[0], calendar, label)) is None:
        return TimeAxis(values * length)
    if length >= _MONTH:
        return TimeAxis(_add_months(values * round(length / _MONTH), epoch), epoch)
    return TimeAxis(values * length, epoch, period, margin)


def decode_dates(values: Any) -> TimeAxis | None:
    """Decode an array of dates, which may be ISO text. Return None if it holds something else."""
    if values.size and isinstance(first := values.flat[0], str):
        epoch = Epoch.parse(first)
        seconds = np.reshape([epoch.seconds_at(text) for text in values.flat], values.shape)
        return TimeAxis(seconds, epoch)
    if not holds_dates(values):
        return None
    if hasattr(first := values.flat[0], "calendar"):
        import cftime

        epoch = Epoch.parse(first)
        return TimeAxis(np.asarray(cftime.date2num(values, epoch.units), float), epoch)
    return TimeAxis(_unix_seconds(values.ravel()).reshape(values.shape), UNIX_EPOCH)


def _unix_seconds(values: Any) -> Floats:
    import pandas as pd

    dates = pd.to_datetime(values, utc=True).tz_localize(None).to_numpy("datetime64[us]")
    return np.asarray((dates - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def _parse_origin(text: str, calendar: object, label: str) -> Epoch | None:
    """Return the date in units such as "days since 1950-01-01", or None if it is no date."""
    import pandas as pd

    names = {"360": "360_day", "365": "noleap", "no_leap": "noleap", "365_days": "noleap"}
    name = names.get(str(calendar).lower(), str(calendar or "standard"))
    try:
        if re.match(r"\d\d?[- ][a-z]{3}|\d{8}\b|\d{4}/", text, re.I):
            text = str(pd.Timestamp(text))
        return Epoch.parse(text.replace("-00-00", "-01-01"), name)
    except ValueError as error:
        if re.search(r"\d", text):
            warn(f"the times of {label} are left without dates, because {error}")
        return None


def _add_months(counts: Floats, epoch: Epoch) -> Floats:
    """Return the seconds from `epoch` to each count of calendar months after it."""
    start = epoch.date_at(0)

    def month_start(count: float) -> float:
        years, month = divmod(start.month - 1 + int(count), 12)
        date = start.replace(year=start.year + years, month=month + 1, day=1)
        return float((date - start.replace(day=1)).total_seconds())

    whole = np.floor(counts[np.isfinite(counts)])
    nodes = np.union1d(whole, whole + 1)
    return np.asarray(np.interp(counts, nodes, [*map(month_start, nodes)]))


def decode_time_axis(
    axis: xr.Variable, dimension: str, variables: Mapping[Any, Any], label: str
) -> TimeAxis | None:
    """Decode the times of a variable's records, or return None if their units are unknown.

    A record with bounds lies at their middle. A climatology is placed in a year of 360 days, and a
    cycle of a stated length keeps its times. Dates count from the first record.
    """
    attributes, values = {"units": dimension} | axis.encoding | axis.attrs, axis.to_numpy()
    is_months = values.dtype.kind in "fiu" and np.array_equal(values - values[0], np.arange(12))
    if is_months and "units" not in axis.attrs:
        attributes["units"] = "month"
    if (times := decode_times(values, attributes, label)) is None or times.period:
        return times
    if not np.isfinite(times.seconds).all():
        raise InputFileError(f"some records of {label} have no time")
    if "start_date" in attributes and attributes["units"] == "s":  # It has been decoded before.
        return times
    edges = _decode_bounds(times, attributes, variables, label)
    if edges is not None and "climatology" not in attributes:
        times = times._replace(
            seconds=edges.mean(axis=1), margin=float(np.ptp(edges, axis=1).max() / 2)
        )

    step = step_length(str(attributes["units"]).split(" ")[0]) or 1.0
    if isinstance(length := attributes.get("cycle_length"), int | float | np.number):
        return _as_cycle(times, float(length) * step, label)
    is_monthly = (
        values.size == 12 and (np.abs(np.diff(np.sort(times.seconds)) / _MONTH - 1) < 0.1).all()
    )
    span = np.ptp(times.seconds)
    words = str(axis.attrs if is_monthly else [*axis.attrs])
    is_declared = span < _YEAR and re.search("climatolog|climo_|modulo", words, re.I)
    year = times.epoch.date_at(times.seconds.min()).year if times.epoch else None
    if times.epoch is None:
        is_climatology = is_monthly and (is_declared or (step > 1 and times.seconds[0] < 2 * _YEAR))
    else:
        is_climatology = is_declared or (span < _YEAR and year == 0) or (is_monthly and year == 1)
    if not (is_climatology or (times.epoch and "climatology" in attributes)):
        return times.from_first() if times.epoch else times

    log.info("taking %s as a climatology, in a year of 360 days", label)
    if times.epoch is None:
        first = times.seconds.min() / _MONTH
        first = max(np.ceil(first - 0.02) - 1, 0) if step == _MONTH else np.floor(first)
        months = first + times.seconds.argsort().argsort() + 0.5
    elif edges is not None:
        # The bounds of a climatology run from its first year to its last.
        start, end = np.vectorize(times.epoch.months_at)(edges).T
        months = start + (end - start) % 12 / 2
    else:
        months = np.vectorize(times.epoch.months_at)(times.seconds)
    if is_monthly:
        months = np.floor(months[times.seconds.argmin()]) + times.seconds.argsort().argsort() + 0.5
    return TimeAxis(months % 12 * 30 * DAY, Epoch("0001-01-01 00:00:00", "360_day"), 360 * DAY)


def _decode_bounds(
    times: TimeAxis, attributes: Mapping[Any, Any], variables: Mapping[Any, Any], label: str
) -> Floats | None:
    """Return the start and end of each record on the clock of `times`, if the file has them."""
    bounds = variables.get(attributes.get("climatology", attributes.get("bounds")))
    if bounds is None or bounds.shape != (times.seconds.size, 2):
        return None
    if (found := decode_times(bounds.to_numpy(), attributes, label)) is None:
        return None
    edges = np.sort((found.on_clock(times.epoch) if times.epoch else found).seconds)
    is_near = np.abs(times.seconds - edges.mean(axis=1)) <= np.ptp(edges, axis=1) + 1
    if np.isfinite(edges).all() and (is_near.all() or "climatology" in attributes):
        return edges
    warn(f"the time bounds of {label} do not hold its times, and are ignored")
    return None


def _as_cycle(times: TimeAxis, period: float, label: str) -> TimeAxis:
    """Return times that repeat. A yearly cycle without dates starts on the first of January."""
    if not (period > 0 and np.ptp(times.seconds) <= period):
        raise InputFileError(f"the times of {label} span more than its cycle_length")
    log.info("%s repeats every %g days", label, period / DAY)
    new_year = Epoch("0001-01-01 00:00:00", "360_day") if _is_a_year(period) else None
    return TimeAxis(times.seconds % period, times.epoch or new_year, period)
