"""The columns of a table of observations, as places, times, values and errors."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.io.files import Source
from undertow.model.regridding import units

from .dates import seconds_from
from .gaps import without_markers
from .quantities import QUANTITIES, Quantity, converted, factor
from .tables import Column

_HEADINGS = {
    "lon": r"lon|long|lng|longitude",
    "lat": r"lat|latitude",
    "x": r"x|easting",
    "y": r"y|northing",
    "z": r"z|depth|height",
    "pressure": r"pres|pressure",
    "date": r"date|date ?time|timestamp",
    "time": r"time",
    "year": r"year|yr",
    "month": r"month",
    "day": r"days?",
    "hour": r"hours?",
    "minute": r"minutes?",
    "second": r"seconds?",
    "error": r"(.* )?(err|error|std|stdev|std dev|sd|uncertainty|standard deviation)( .*)?|sigma",
    "label": r"(.* )?(id|station|cast|cruise|platform|name|no|number|index|flag|qc)",
}
_MINUTES_AND_SECONDS = r"(?:(\d+(?:[.,]\d+)?)['\u2032]\s*(?:(\d+(?:[.,]\d+)?)\")?)?"


def role_of(column: Column) -> str | None:
    return next((r for r, names in _HEADINGS.items() if re.fullmatch(names, column.name)), None)


class ColumnsByRole:
    def __init__(self, columns: list[Column], value: Column, decimal: str | None) -> None:
        self.value, self.decimal, self.file = value, decimal, value.path.name
        self.roles: dict[str | None, list[Column]] = {}
        for column in columns:
            self.roles.setdefault(role_of(column), []).append(column)
        numeric = [column for column in (*columns, value) if column.is_numeric]
        self.marks = {mark for column in numeric for mark in column.decimal_marks()}
        self.others = self.roles.get(None, [])

    def find(self, *roles: str) -> Column | None:
        found = next((self.roles[role] for role in roles if role in self.roles), [])
        if len(found) > 1:
            headings = " and ".join(f"`{column.heading}`" for column in found)
            raise InputFileError(f"{self.file} has both {headings}; rename or remove one")
        return found[0] if found else None

    def numbers(self, column: Column, is_small: bool = False) -> Floats:
        """In a column that `is_small`, 1,234 cannot be above a thousand."""
        if decimal := self.decimal or min(column.decimal_marks(), default=None):
            return column.numbers(decimal)
        marked = [row for row, cell in enumerate(column.cells) if re.search("[.,]", cell)]
        if not marked:
            return column.numbers(".")
        mark = "," if "," in column.cells[marked[0]] else "."
        # Beside whole numbers, a spreadsheet would have written the decimal 1,200 as 1,2.
        looks_grouped = any(cell.isdigit() for cell in column.cells) and any(
            column.cells[row].endswith("0") for row in marked
        )
        is_usual = self.marks == {mark} or (mark == "." and not self.marks)
        if is_small or (is_usual and not looks_grouped):
            return column.numbers(mark)
        if len(self.marks) == 1 and not is_usual and column is not self.value:
            return column.numbers(*self.marks)
        raise column.refusal(
            marked[0], f"where {mark!r} could mark decimals or thousands. Pass decimal='.' or ','"
        )

    def positions(self) -> tuple[Floats, Floats]:
        lon, lat = self.find("lon"), self.find("lat")
        if lon and lat:
            return self._angles(lon, "ew", 720), self._angles(lat, "ns", 90)
        x, y = self.find("x"), self.find("y")
        if not (x and y):
            raise InputFileError(f"`{self.value.heading}` in {self.file} is a position")
        scales = (units.LENGTHS.get(units.canonical(column.units), 1.0) for column in (x, y))
        return self.numbers(x) * next(scales), self.numbers(y) * next(scales)

    def _angles(self, column: Column, letters: str, limit: float) -> Floats:
        """From the likes of -40.5, 40.5W and 40°30'W."""
        degrees, extra, sign = [], np.zeros(len(column.cells)), np.ones(len(column.cells))
        pattern = rf"(.*?)\s*(?:°\s*{_MINUTES_AND_SECONDS})?\s*([{letters}])?"
        for row, cell in enumerate(column.cells):
            parts = re.fullmatch(pattern, cell, re.I | re.S)
            assert parts is not None
            minutes, seconds = (
                float((part or "0").replace(",", ".")) for part in parts.group(2, 3)
            )
            degrees.append(parts[1])
            extra[row] = minutes / 60 + seconds / 3600
            stated = parts[4] or re.sub(r"deg(rees?)?|[\W_]", "", column.units.lower())[:1]
            sign[row] = -1 if stated.lower() == letters[1] else 1
        whole = self.numbers(Column(column.path, column.heading, column.lines, degrees), True)
        whole = without_markers(whole, self.file) if np.any(np.abs(whole) > limit) else whole
        if (beyond := np.abs(whole) > limit).any():
            raise column.refusal(int(beyond.argmax()), f"which is beyond {limit} degrees")
        return sign * (whole + np.copysign(extra, whole))

    def heights(self) -> Floats | float:
        if (column := self.find("z", "pressure")) is None or not any(column.cells):
            return 0.0
        depths = self.numbers(column)
        if (depths > 0).any():  # so -999 cannot be a height
            depths[np.isin(depths, (-99, -999, -9999, -99999))] = np.nan
        symbols = units.canonical(column.units) or "m"
        if symbols not in units.DEPTHS:
            raise InputFileError(f"`{column.heading}` in {self.file} is not in metres or decibars")
        return 0 - np.abs(depths) * units.DEPTHS[symbols]

    def measurements(self, kind: Quantity | None, source: Source) -> tuple[Floats, Floats | float]:
        value, label = self.value, f"`{self.value.heading}` in {self.file}"
        is_small = kind in (QUANTITIES["temperature"], QUANTITIES["salinity"])
        values = without_markers(self.numbers(value, is_small), label)
        if np.isnan(values).all():
            raise InputFileError(f"{label} holds only missing values")
        if kind is not None:
            # The units may come with a direction, as in "W/m2, upward".
            spelling = re.sub(r"[,;]? *(positive )?\b(up|down)\w*$", "", value.units)
            attributes = {"units": spelling, "long_name": value.heading}
            values = converted(values, kind, value.name, attributes, source)
        if (error := self._error_column()) is None:
            return values, np.nan
        errors = without_markers(self.numbers(error, is_small), label)
        if (negative := errors < 0).any():
            raise error.refusal(int(negative.argmax()), "but an error cannot be negative")
        if kind is not None and (error.units or spelling):
            errors *= factor(kind, error.units or spelling, f"`{error.heading}` in {self.file}")
        return values, errors

    def _error_column(self) -> Column | None:
        """The value's own, or else one that names no other column."""
        errors = self.roles.get("error", [])
        names = [column.name for column in self.others]
        own = [c for c in errors if f" {self.value.name} " in f" {c.name} "]
        general = [c for c in errors if not any(f" {name} " in f" {c.name} " for name in names)]
        self.roles["error"] = own or general
        return self.find("error")

    def times(self, start: Any, dayfirst: bool | None) -> Floats | float:
        date, time = self.find("date"), self.find("time")
        year, month, day = map(self.find, ("year", "month", "day"))
        if year and month and day and not date:
            date = _joined([year, month, day], "{}-{:0>2}-{:0>2}")
            if (hour := self.find("hour")) and not time:
                minute = self.find("minute")
                time = _joined([hour, minute], "{}:{:0>2}") if minute else _joined([hour], "{}:00")
        if date and time and not time.is_numeric:
            date = _joined([date, time], "{} {}")
        if date is None and (time := time or self.find("day", "hour", "minute", "second")):
            if time.is_numeric and not re.fullmatch(r"(\d\d?\.){2}\d+", max(time.cells)):
                return self._elapsed(time, start)
            date = time
        if date is None and (year or month):
            raise InputFileError(f"{self.file} needs a year, a month and a day to make dates")
        return (
            np.nan if date is None or not any(date.cells) else seconds_from(start, date, dayfirst)
        )

    def _elapsed(self, column: Column, start: Any) -> Floats:
        import pandas as pd

        step, _, origin = column.units.lower().partition(" since ")
        step = units.canonical(step or (column.name if column.name != "time" else ""))
        if not step:
            log.info("`%s` in %s has no units: taking them as seconds", column.heading, self.file)
        elif step not in units.DURATIONS:
            raise InputFileError(f"`{column.heading}` in {self.file} is in no known unit of time")
        seconds = self.numbers(column) * units.DURATIONS[step or "s"]
        if origin and start is None:
            return np.asarray(seconds - np.nanmin(seconds))
        if origin:
            seconds += (
                pd.to_datetime(origin, utc=True) - pd.to_datetime(start, utc=True)
            ).total_seconds()
        return seconds


def _joined(columns: list[Column], form: str) -> Column:
    """One column of several. A row is missing if its first part is."""
    first, rows = columns[0], zip(*(column.cells for column in columns), strict=True)
    cells = [form.format(*row).strip() if row[0] else "" for row in rows]
    joined = Column(first.path, first.heading, first.lines, cells)
    joined.units = first.units
    return joined
