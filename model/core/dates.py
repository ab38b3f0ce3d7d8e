"""An `Epoch` ties a clock in seconds to the dates of a calendar. cftime does the arithmetic."""

from __future__ import annotations

import datetime
import re
import warnings
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from .constants import DAY
from .types import Floats

#: A date: text such as "2024-01-31 12:00", or a date of Python, NumPy, pandas or cftime.
DateLike: TypeAlias = Any

_REAL_CALENDARS = "standard", "proleptic_gregorian", "julian"
_CALENDARS = {name: name for name in (*_REAL_CALENDARS, "noleap", "all_leap", "360_day")}
_CALENDARS |= {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
# ISO 8601, with the short fields that CF allows. cftime's own parser ignores what it cannot read.
_DATE = re.compile(
    r"(\d{1,4})(?:-(\d\d?)(?:-(\d\d?))?)?(?:[ T_]+(\d\d?)(?::(\d\d?)(?::(\d\d?(?:\.\d*)?))?)?)?"
    r" *(?:Z|UTC|GMT)? *(?:([-+]|(?<= ))(\d\d?):?(\d\d)?)?",
    re.I,
)


def is_date(value: object) -> bool:
    """Return whether a value is meant as a date, and not as a number of seconds."""
    return isinstance(value, str | datetime.date | np.datetime64) or hasattr(value, "calendar")


class Epoch(NamedTuple):
    """The date in UTC at which a clock reads 0, as ISO text, and the name of its CF calendar."""

    date: str
    calendar: str = "standard"

    @classmethod
    def parse(cls, date: DateLike, calendar: str | None = None) -> Self:
        """Check and normalise a date. The calendar is by default its own, or the standard one."""
        import cftime

        name = str(calendar or getattr(date, "calendar", "") or "standard").strip().lower()
        if name not in _CALENDARS:
            raise ValueError(f"calendar must be one of {', '.join(_CALENDARS)}, not {calendar!r}")
        text = str(date).strip()
        if not (is_date(date) and (parts := _DATE.fullmatch(text))):
            raise ValueError(f"{date!r} is not a date; write it as 2024-01-31 or 2024-01-31 12:00")
        year, month, day, hour, minute = (int(n or 0) for n in parts.groups()[:5])
        zone = (60 * int(parts[8] or 0) + int(parts[9] or 0)) * (-1 if parts[7] == "-" else 1)
        name = _CALENDARS[name]
        if year == 0 and name in _REAL_CALENDARS:  # climatologies use it, and only this one has it
            name = "proleptic_gregorian"
        month, day = month if parts[2] else 1, day if parts[3] else 1
        try:
            found = cftime.datetime(year, month, day, hour, minute, calendar=name)
        except ValueError:
            raise ValueError(f"the {name} calendar has no date {text}") from None
        found += datetime.timedelta(minutes=-zone, seconds=float(parts[6] or 0))
        return cls(found.isoformat(" "), name)

    def date_at(self, seconds: float) -> Any:
        """Return the `cftime.datetime` at which the clock reads `seconds`."""
        import cftime

        with warnings.catch_warnings(action="ignore"):  # cftime warns that CF has no year 0
            start = cftime.num2date(0, self.units, self.calendar, has_year_zero=self._has_year_zero)
            return start + datetime.timedelta(seconds=round(float(seconds), 3))

    @property
    def _has_year_zero(self) -> bool:
        return self.calendar not in ("standard", "julian")

    @property
    def units(self) -> str:
        """The CF units of times on this clock."""
        return f"seconds since {self.date}"

    @property
    def attributes(self) -> dict[str, str]:
        """The attributes that record this epoch, on a file or beside times in plain seconds."""
        return {"start_date": self.date, "calendar": self.calendar}

    @classmethod
    def from_attributes(cls, attributes: Any) -> Self | None:
        """Return the epoch that `attributes` recorded, or None if there is none."""
        date = attributes.get("start_date")
        return cls.parse(date, attributes.get("calendar")) if date else None

    def shifted(self, seconds: float) -> Epoch:
        """Return the epoch that is `seconds` later."""
        return Epoch(self.date_at(seconds).isoformat(" "), self.calendar)

    def seconds_at(self, date: DateLike) -> float:
        """Return what the clock reads at a date of its own calendar."""
        return float(self.convert(0.0, Epoch.parse(date, self.calendar)))

    def convert(self, seconds: Any, source: Epoch) -> Floats:
        """Convert times on the clock of `source` to times on this one.

        An idealised calendar is matched with another by year, month and day. A time whose day this
        calendar lacks, such as 29 February, becomes NaN.
        """
        import cftime

        own, other = self.date_at(0), source.date_at(0)
        seconds = np.asarray(seconds, float) + _time_of_day(other)
        if self.calendar == source.calendar or {self.calendar, source.calendar} <= {
            *_REAL_CALENDARS
        }:
            whole_days = other.toordinal() - own.toordinal()
            return np.asarray(seconds + (whole_days * DAY - _time_of_day(own)))

        def day_number(day: float) -> float:
            try:
                date = source.date_at(day * DAY)
                same = cftime.datetime(date.year, date.month, date.day, calendar=self.calendar)
            except ValueError:
                return np.nan
            return float(same.toordinal() - own.toordinal())

        days, inverse = np.unique(seconds // DAY, return_inverse=True)
        numbers = np.array([*map(day_number, days)])[inverse].reshape(seconds.shape)
        return np.asarray(numbers * DAY + seconds % DAY - _time_of_day(own))

    def describe(self, *times: float) -> str:
        """Return a time, or the two ends of a range, as dates, for a message."""
        dates = (self.shifted(time).date[:19].removesuffix(":00") for time in times)
        return " to ".join(date.removesuffix(" 00:00") for date in dates)

    def months_at(self, seconds: float) -> float:
        """Return how many months of its year have passed at a time, from 0 up to 12."""
        date = self.date_at(seconds)
        return float(date.month - 1 + (date.day - 1 + _time_of_day(date) / DAY) / date.daysinmonth)


def _time_of_day(date: Any) -> float:
    return float(3600 * date.hour + 60 * date.minute + date.second + 1e-6 * date.microsecond)
