"""`ObservationTable` interprets the columns of a table as positions, times, values and errors.

A column's role, such as "lon" or "error", is found by matching its heading.
"""

from __future__ import annotations

import re

import numpy as np

from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.io.files import Source
from undertow.model.regridding import units

from .dates import DateLike, parse_dates
from .missing_values import mask_fill_values
from .quantities import QUANTITIES, Quantity, to_model_units, unit_factor
from .tables import Column

_ROLE_PATTERNS = {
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


def column_role(column: Column) -> str | None:
    """Return the first role whose pattern matches the column's name, or None."""
    return next(
        (r for r, names in _ROLE_PATTERNS.items() if re.fullmatch(names, column.name)), None
    )


class ObservationTable:
    """The columns of a table of observations, grouped by role, with methods that parse them.

    `value` is the column of observed values, and `columns` are all the others. `decimal` is the
    decimal mark, if the user gave one.
    """

    def __init__(self, columns: list[Column], value: Column, decimal: str | None) -> None:
        self.value, self.decimal, self.file = value, decimal, value.path.name
        self.roles: dict[str | None, list[Column]] = {}
        for column in columns:
            self.roles.setdefault(column_role(column), []).append(column)
        numeric = [column for column in (*columns, value) if column.is_numeric]
        self.marks = {mark for column in numeric for mark in column.decimal_marks()}
        self.others = self.roles.get(None, [])

    def find(self, *roles: str) -> Column | None:
        """Return the column with the first of `roles` that is present. Duplicates are an error."""
        found = next((self.roles[role] for role in roles if role in self.roles), [])
        if len(found) > 1:
            headings = " and ".join(f"`{column.heading}`" for column in found)
            raise InputFileError(f"{self.file} has both {headings}; rename or remove one")
        return found[0] if found else None

    def numbers(self, column: Column, is_small: bool = False) -> Floats:
        """Parse a column as numbers, inferring its decimal mark from the table if need be.

        `is_small` says that the values are below a thousand, so that 1,234 must be a decimal.
        """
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
        matches_other_columns = self.marks == {mark} or (mark == "." and not self.marks)
        if is_small or (matches_other_columns and not looks_grouped):
            return column.numbers(mark)
        if len(self.marks) == 1 and not matches_other_columns and column is not self.value:
            return column.numbers(*self.marks)
        raise column.cell_error(
            marked[0], f"where {mark!r} could mark decimals or thousands. Pass decimal='.' or ','"
        )

    def positions(self) -> tuple[Floats, Floats]:
        """Return the longitudes and latitudes in degrees, or else x and y in metres."""
        lon, lat = self.find("lon"), self.find("lat")
        if lon and lat:
            return self._parse_angles(lon, "ew", 720), self._parse_angles(lat, "ns", 90)
        x, y = self.find("x"), self.find("y")
        if not (x and y):
            raise InputFileError(
                f"`{self.value.heading}` in {self.file} is a position, so it cannot hold the values"
            )
        scales = (units.LENGTHS.get(units.canonical(column.units), 1.0) for column in (x, y))
        return self.numbers(x) * next(scales), self.numbers(y) * next(scales)

    def _parse_angles(self, column: Column, hemispheres: str, limit: float) -> Floats:
        """Parse angles such as -40.5, 40.5W and 40°30'W. The second hemisphere is negative."""
        degrees, fraction, sign = [], np.zeros(len(column.cells)), np.ones(len(column.cells))
        pattern = rf"(.*?)\s*(?:°\s*{_MINUTES_AND_SECONDS})?\s*([{hemispheres}])?"
        for row, cell in enumerate(column.cells):
            parts = re.fullmatch(pattern, cell, re.I | re.S)
            assert parts is not None
            minutes, seconds = (
                float((part or "0").replace(",", ".")) for part in parts.group(2, 3)
            )
            degrees.append(parts[1])
            fraction[row] = minutes / 60 + seconds / 3600
            stated = parts[4] or re.sub(r"deg(rees?)?|[\W_]", "", column.units.lower())[:1]
            sign[row] = -1 if stated.lower() == hemispheres[1] else 1
        leading_degrees = self.numbers(
            Column(column.path, column.heading, column.lines, degrees), True
        )
        leading_degrees = (
            mask_fill_values(leading_degrees, self.file)
            if np.any(np.abs(leading_degrees) > limit)
            else leading_degrees
        )
        if (beyond := np.abs(leading_degrees) > limit).any():
            raise column.cell_error(int(beyond.argmax()), f"which is beyond {limit} degrees")
        return sign * (leading_degrees + np.copysign(fraction, leading_degrees))

    def heights(self) -> Floats | float:
        """Return negative heights in metres from a depth or pressure column, or 0 without one."""
        if (column := self.find("z", "pressure")) is None or not any(column.cells):
            return 0.0
        depths = self.numbers(column)
        if (depths > 0).any():  # depths are positive here, so -999 is a fill value
            depths[np.isin(depths, (-99, -999, -9999, -99999))] = np.nan
        symbols = units.canonical(column.units) or "m"
        if symbols not in units.DEPTHS:
            raise InputFileError(f"`{column.heading}` in {self.file} is not in metres or decibars")
        return 0 - np.abs(depths) * units.DEPTHS[symbols]

    def measurements(
        self, quantity: Quantity | None, source: Source
    ) -> tuple[Floats, Floats | float]:
        """Return the values and their errors, in the model's units if a quantity is given."""
        value, label = self.value, f"`{self.value.heading}` in {self.file}"
        is_small = quantity in (QUANTITIES["temperature"], QUANTITIES["salinity"])
        values = mask_fill_values(self.numbers(value, is_small), label)
        if np.isnan(values).all():
            raise InputFileError(f"{label} holds only missing values")
        if quantity is not None:
            # The units may come with a direction, as in "W/m2, upward".
            unit_text = re.sub(r"[,;]? *(positive )?\b(up|down)\w*$", "", value.units)
            attributes = {"units": unit_text, "long_name": value.heading}
            values = to_model_units(values, quantity, value.name, attributes, source)
        if (error := self._error_column()) is None:
            return values, np.nan
        errors = mask_fill_values(self.numbers(error, is_small), label)
        if (negative := errors < 0).any():
            raise error.cell_error(int(negative.argmax()), "but an error cannot be negative")
        if quantity is not None and (error.units or unit_text):
            errors *= unit_factor(
                quantity, error.units or unit_text, f"`{error.heading}` in {self.file}"
            )
        return values, errors

    def _error_column(self) -> Column | None:
        """Return the error column that names the value, or else one that names no other column."""
        errors = self.roles.get("error", [])
        names = [column.name for column in self.others]
        own = [c for c in errors if f" {self.value.name} " in f" {c.name} "]
        general = [c for c in errors if not any(f" {name} " in f" {c.name} " for name in names)]
        self.roles["error"] = own or general
        return self.find("error")

    def times(self, start: DateLike | None, dayfirst: bool | None) -> Floats | float:
        """Return the times in seconds, from dates or from elapsed times, or NaN without either."""
        date, time = self.find("date"), self.find("time")
        year, month, day = map(self.find, ("year", "month", "day"))
        if year and month and day and not date:
            date = _join_columns([year, month, day], "{}-{:0>2}-{:0>2}")
            if (hour := self.find("hour")) and not time:
                minute = self.find("minute")
                time = (
                    _join_columns([hour, minute], "{}:{:0>2}")
                    if minute
                    else _join_columns([hour], "{}:00")
                )
        if date and time and not time.is_numeric:
            date = _join_columns([date, time], "{} {}")
        if date is None and (time := time or self.find("day", "hour", "minute", "second")):
            if time.is_numeric and not re.fullmatch(r"(\d\d?\.){2}\d+", max(time.cells)):
                return self._elapsed_seconds(time, start)
            date = time
        if date is None and (year or month):
            raise InputFileError(f"{self.file} needs a year, a month and a day to make dates")
        return np.nan if date is None or not any(date.cells) else parse_dates(start, date, dayfirst)

    def _elapsed_seconds(self, column: Column, start: DateLike | None) -> Floats:
        """Convert numeric times, in units such as "hours" or "days since 2024-01-01"."""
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


def _join_columns(columns: list[Column], template: str) -> Column:
    """Format several columns into one. A row is missing if its first part is."""
    first, rows = columns[0], zip(*(column.cells for column in columns), strict=True)
    cells = [template.format(*row).strip() if row[0] else "" for row in rows]
    joined = Column(first.path, first.heading, first.lines, cells)
    joined.units = first.units
    return joined
