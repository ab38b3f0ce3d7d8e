"""The columns that say when an observation was made: dates, their parts, or elapsed times."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np

from undertow.kernels.extend import warn
from undertow.model.core.constants import DAY
from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.regridding.times import (
    UNIX_EPOCH,
    TimeAxis,
    decode_times,
    holds_dates,
    step_length,
)

from .columns import Column
from .roles import TIME_ROLES, Table

_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b(.*)")
_TIME_OF_DAY = r"\d\d?(:\d\d){1,2}([.,]\d+)?|\d\d?(?= ?[ap]m)"
_ZONE = r"(?i):\d\d(\.\d*)? ?([ap]m ?)?(z|utc|gmt|[-+]\d\d?(:?\d\d)?)$"
_SPREADSHEET_EPOCH = -25569 * DAY  # 1899-12-30
_CLOCK_PARTS = {"hour": 3600.0, "minute": 60.0, "second": 1.0}


def read_times(table: Table, dayfirst: bool | None) -> TimeAxis | None:
    """Return each row's time, with an epoch if the table has dates, or None if it has no times."""
    if table.chosen.get("time", "") is None and "date" not in table.chosen:
        return None
    found = {r: c for r in TIME_ROLES if (c := table.find(r)) and c.sample}
    if {"date", "time"} & table.chosen.keys() and "time" not in table.chosen:
        found.pop("time", None)

    def take(role: str) -> Column:
        table.used[column := found[role]] = role
        table.flagged = table.flagged | table.is_bad(column)
        return column

    if "time" in found and _has_dates(found["time"]):
        times = _read_column(table, take("time"), dayfirst)
    elif "date" in found:
        times = _read_column(table, take("date"), dayfirst)
    elif "year" in found and ({"month", "day"} <= found.keys() or "day_of_year" in found):
        parts = (
            ("year", "month", "day")
            if {"month", "day"} <= found.keys()
            else ("year", "day_of_year")
        )
        times = TimeAxis(_join_date(table, *map(take, parts)), UNIX_EPOCH)
    elif found.keys() & {"year", "month", "day_of_year"} and "time" not in found:
        raise InputFileError(
            f"{table.path.name} needs a year, a month and a day to make dates. To read it without "
            "times, pass columns={'time': None}"
        )
    else:
        role = next((role for role in ("time", "day", *_CLOCK_PARTS) if role in found), None)
        return _read_column(table, take(role), dayfirst) if role else None

    for role in found.keys() & {"date", "year", "month", "day", "day_of_year"}:
        if found[role] not in table.used:
            table.assign(found[role], "unused")  # It says no more than the date does.
    seconds = times.seconds
    if not np.nan_to_num(seconds % DAY).any():
        if "time" in found and found["time"] not in table.used:
            seconds = seconds + _time_of_day(table, take("time"))
        elif "hour" in found:
            seconds = seconds + _time_of_day(table, take("hour"), is_hours=True)
            for role in found.keys() & {"minute", "second"}:
                seconds = seconds + table.numbers(take(role), True) * _CLOCK_PARTS[role]
    return times._replace(
        seconds=seconds - _zone_offset([c for c in found.values() if c in table.used])
    )


def _has_dates(column: Column) -> bool:
    """Return whether a column of times has whole dates, and not times of day or durations."""
    if " since " in column.units.lower() or column.name == "juld":
        return True
    if not column.is_text:
        return holds_dates(column.data)
    is_number = column.is_numeric and not _YEAR_LAST.fullmatch(column.sample[0])
    return not (is_number or re.match(_TIME_OF_DAY, column.sample[0], re.I))


def _read_column(table: Table, column: Column, dayfirst: bool | None) -> TimeAxis:
    """Read the dates or the elapsed times in one column."""
    role, text = table.role(column), column.units
    if not column.is_text and not column.is_numeric:
        times = decode_times(column.data, {}, column.label)
        assert times is not None
        return times
    is_count = column.is_numeric and not _YEAR_LAST.fullmatch(column.sample[0])
    if not is_count or (role == "date" and " since " not in text.lower()) or "yy" in text.lower():
        return TimeAxis(_parse_dates(column, dayfirst), UNIX_EPOCH)
    values = table.numbers(column)
    if not text and column.name == "juld":
        text = "days since 1950-01-01"  # as Argo defines it
    elif not text and role == "time":
        log.info("%s has no units: taking them as seconds", column.label)
        might_be_dates = (
            np.nanmin(values) > 1e7 or 1900 < np.nanmin(values) <= np.nanmax(values) < 2100
        )
        if might_be_dates and "start_date" not in column.attributes:
            warn(
                f"{column.label} is taken as seconds on the model's clock. If it holds dates, pass "
                f"columns={{'date': {column.heading!r}}}, or give units, as `s since 1970-01-01`"
            )
    attributes = column.attributes | {"units": text or ("s" if role == "time" else role)}
    if (times := decode_times(values, attributes, column.label)) is None:
        raise InputFileError(
            f"{column.label} is in no known unit of time; give one such as `hours` or `days since "
            f"2024-01-01`, or pass columns={{'date': {column.heading!r}}} for dates like 20240131"
        )
    return times


def _join_date(table: Table, year: Column, *parts: Column) -> Floats:
    """Return the seconds since 1970 for a year and its month and day, or its day of the year."""
    years, *rest = (table.numbers(column, column is not year) for column in (year, *parts))
    years = np.where(years < 100, years + np.where(years > 68, 1900, 2000), years)
    months, days = rest if len(rest) == 2 else (np.ones_like(years), rest[0])
    count = 12 * (years - 1970) + months - 1
    first, after = (
        np.nan_to_num(count + n).astype("datetime64[M]").astype("datetime64[D]").astype(float)
        for n in (0, 1 if len(rest) == 2 else 12)
    )
    is_wrong = (
        (months < 1) | (months > 12) | (count % 1 > 0) | (days < 1) | (days >= after - first + 1)
    )
    if (is_wrong := is_wrong & np.isfinite(count)).any():
        raise parts[-1].cell_error(int(is_wrong.argmax()), "which makes no date with its year")
    return np.where(np.isnan(count), np.nan, first + days - 1) * DAY


def _time_of_day(table: Table, column: Column, is_hours: bool = False) -> Floats:
    """Return the seconds after midnight, from 06:30, 0630, 063000, 6.5 hours or a part of a day."""
    if not column.is_numeric:
        dates = [f"1970-01-01 {cell}" if cell else "" for cell in column.cells]
        return _parse_dates(column.with_cells(dates), False, column)
    values, stated = table.numbers(column), f"{column.heading} {column.units}".lower()
    is_whole, largest = not np.nan_to_num(values % 1).any(), np.nanmax(values)
    width = max(map(len, column.sample))
    if step := step_length(column.units):
        seconds = values * step
    elif "hhmm" in stated or (is_whole and (width > 2 or not largest)):
        digits = values if "mmss" in stated or width > 4 else 100 * values
        is_valid = (digits % 100 < 60) & (digits % 10000 < 6000)
        seconds = digits // 10000 * 3600 + digits % 10000 // 100 * 60 + digits % 100
        seconds = np.where(is_valid | np.isnan(values), seconds, np.inf)
    elif is_hours:
        seconds = values * 3600
    elif largest < 1:  # as a spreadsheet stores it
        seconds = np.round(values * DAY, 3)
    else:
        raise column.cell_error(
            int(np.nanargmax(values)),
            "which is no clear time of day; head the column `time (hours)` or `time (hhmm)`",
        )
    if (is_wrong := (seconds < 0) | (seconds > DAY)).any():
        raise column.cell_error(int(is_wrong.argmax()), "which is not a time of day")
    return np.asarray(seconds)


def _zone_offset(columns: list[Column]) -> float:
    """Return how far ahead of UTC the headings say that the times are, in seconds."""
    if any(" since " in c.units.lower() or re.search(_ZONE, c.sample[0]) for c in columns):
        return 0.0
    for column in columns:
        words = f"{column.heading} {column.units}".replace("_", " ").replace("\u2212", "-")
        if zone := re.search(r"(?i)(?:utc|gmt|[(\[]) ?([-+]) ?(\d\d?(?:\.\d+)?):?(\d\d)?", words):
            return float(f"{zone[1]}1") * (3600 * float(zone[2]) + 60 * int(zone[3] or 0))
        if re.search(
            r"(?i:local)|\b(?!GMT)([A-Z]{1,3}[SDE]T|LT|[A-Z][a-z]+/[A-Z]\w+(?<!Time))\b", words
        ):
            raise InputFileError(
                f"{column.label} is in a time zone whose offset is not given; head the column as "
                "`time (UTC+10)`, or convert it with pandas and pass the DataFrame"
            )
    return 0.0


def _parse_dates(column: Column, dayfirst: bool | None, original: Column | None = None) -> Floats:
    """Return dates as seconds since 1970, or NaN if missing. An error quotes `original`."""
    import pandas as pd

    if not column.is_text:
        column = column.with_cells([cell.removesuffix(".0") for cell in column.cells])
    is_year_last = re.search(rf"(?m)^{_YEAR_LAST.pattern}$", column.text)
    cells = _reorder_year_first(column, dayfirst) if is_year_last else column.cells
    codes, distinct = pd.factorize(np.array(cells, object))
    seconds, texts = np.full(len(distinct), np.nan), pd.Series(distinct, dtype=object)
    if re.search("UTC|GMT", column.text):  # pandas reads UTC+10 as ten hours behind
        texts = texts.str.replace(r"(UTC|GMT) ?(?=[-+])", "", regex=True)
    if re.search(r"(?m)^\d{5}([.,]\d+)?$", column.text):  # a spreadsheet's count of days
        is_count = texts.str.fullmatch(r"\d{5}([.,]\d+)?").to_numpy(bool)
        days = texts[is_count].str.replace(",", ".").to_numpy(float)
        seconds[is_count] = np.round(days * DAY) + _SPREADSHEET_EPOCH
    # pandas would give a time of day today's date, and a bare year its first day.
    is_date = ~texts.str.fullmatch(r"(?i)[\d:.]+:[\d:.]+( ?[ap]m)?|\d{0,7}").to_numpy(bool)
    # One format for all is fast, and each date on its own is slow.
    for form in ("ISO8601", None, "mixed"):
        if (left := is_date & np.isnan(seconds)).any():
            seconds[left] = _to_seconds(texts[left], form)
    if (is_wrong := (np.isnan(seconds) & (distinct != ""))[codes]).any():
        problem = (
            "a time of day; write it as 06:30" if original else "a date; write it as 2024-01-31"
        )
        raise (original or column).cell_error(int(is_wrong.argmax()), f"which is not {problem}")
    return np.asarray(seconds[codes])


def _to_seconds(texts: Any, form: str | None) -> Floats:
    import pandas as pd

    with warnings.catch_warnings(action="ignore"):  # that no one format fits
        dates = pd.to_datetime(texts, format=form, utc=True, errors="coerce")
    times = decode_times(dates.dt.tz_convert(None).to_numpy(), {}, "")
    assert times is not None
    return np.where(dates.dt.year == 1, np.nan, times.seconds)  # It had no year.


def _reorder_year_first(column: Column, dayfirst: bool | None) -> list[str]:
    """Rewrite dates as year-month-day, with one order for the whole column, unlike pandas."""
    cells = column.cells
    found = {row: m for row, cell in enumerate(cells) if (m := _YEAR_LAST.fullmatch(cell))}
    if re.search(r"\byy\W?mm\W?dd", f"{column.heading} {column.units}", re.I):
        for row, parts in found.items():
            cells[row] = f"{19 if int(parts[1]) > 68 else 20}{cells[row]}"
        return cells
    if dayfirst is None and found:
        dayfirst = _is_day_first(column, found)
        log.info("reading the dates of %s %s first", column.path.name, ("month", "day")[dayfirst])
    for row, parts in found.items():
        first, _, second, year, rest = parts.groups()
        day, month = (first, second) if dayfirst else (second, first)
        if int(month) > 12:
            raise column.cell_error(
                row, f"but the {'day' if dayfirst else 'month'} must come first"
            )
        century = "" if len(year) == 4 else "19" if int(year) > 68 else "20"
        cells[row] = f"{century}{year}-{month:0>2}-{day:0>2}{rest}"
    return cells


def _is_day_first(column: Column, found: dict[int, re.Match[str]]) -> bool:
    """Infer the order from the heading, then from a number above 12, and then from dots."""
    if stated := re.search(
        r"((d+|day)\W?(m+|mon)|(m+|mon)\W?(d+|day))\W?y", f"{column.heading} {column.units}", re.I
    ):
        return stated[0][0] in "dD"
    for parts in found.values():
        if max(int(parts[1]), int(parts[3])) > 12:
            return int(parts[1]) > 12
    for row, parts in found.items():
        if int(parts[1]) != int(parts[3]) and parts[2] != ".":  # dots go with the day first
            raise column.cell_error(
                row,
                "which could have the day or the month first. Pass dayfirst=True or False, head "
                "the column `date (dd/mm/yyyy)` or `date (mm/dd/yyyy)`, or write 2024-01-31",
            )
    return True
