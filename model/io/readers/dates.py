"""`parse_dates` reads a table's column of dates, in any of the common formats."""

from __future__ import annotations

import re
from datetime import date
from typing import TypeAlias

import numpy as np

from undertow.model.core.logs import log
from undertow.model.core.types import Floats

from .tables import Column

#: A date, with or without a time of day, in a form that `pandas.to_datetime` takes.
DateLike: TypeAlias = str | date | np.datetime64

_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b(.*)")
_SPREADSHEET_EPOCH = "1899-12-30"


def parse_dates(start: DateLike | None, column: Column, dayfirst: bool | None) -> Floats:
    """Return a column of dates as seconds since `start`, or else since the earliest of them.

    A date without a time zone is in UTC. An empty cell gives NaN.
    """
    import pandas as pd

    cells = _reorder_year_first(column, dayfirst)
    texts = pd.Series([_convert_serial_date(cell) or None for cell in cells], dtype=object)
    dates = pd.to_datetime(texts, format="mixed", utc=True, errors="coerce")
    # pandas gives a date without a year the year 1, and a time of day today's date.
    is_time_only = [bool(re.fullmatch(r"[\d:.]+:[\d:.]+( ?[ap]m)?", c, re.I)) for c in cells]
    is_wrong = (texts.notna() & dates.isna()) | (dates.dt.year == 1) | np.array(is_time_only)
    if is_wrong.any():
        raise column.cell_error(
            int(is_wrong.argmax()), "which is not a date; write it as 2024-01-31"
        )
    origin = dates.min() if start is None else pd.to_datetime(start, utc=True)
    if start is None:
        log.info("time 0 of %s is its earliest date, %s", column.path.name, origin)
    return np.asarray((dates - origin).dt.total_seconds(), float)


def _convert_serial_date(cell: str) -> str:
    """Turn a spreadsheet's five-digit count of days into a date, and leave other text alone."""
    import pandas as pd

    if not re.fullmatch(r"\d{5}([.,]\d+)?", cell):
        return cell
    days = pd.Timedelta(days=float(cell.replace(",", ".")))
    return str((pd.Timestamp(_SPREADSHEET_EPOCH) + days).round("s"))


def _reorder_year_first(column: Column, dayfirst: bool | None) -> list[str]:
    """Rewrite dates as year-month-day, with one order for the whole column, unlike pandas."""
    cells = list(column.cells)
    found = {row: m for row, cell in enumerate(cells) if (m := _YEAR_LAST.fullmatch(cell))}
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
    if stated := re.search(r"(d+\W?m+|m+\W?d+)\W?y", f"{column.heading} {column.units}", re.I):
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
