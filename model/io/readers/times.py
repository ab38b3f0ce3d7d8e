"""`decode_time_axis` converts a NetCDF time axis to seconds, whatever its calendar."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.regridding import units

if TYPE_CHECKING:
    import xarray as xr

_DAY = units.DURATIONS["d"]
_MONTH = 30 * _DAY


def decode_time_axis(
    axis: xr.Variable, dimension: str, variables: Mapping[Any, Any], label: str
) -> tuple[Floats, dict[str, Any]] | None:
    """Return each record's time in seconds and the axis's attributes, or None for unknown units.

    Times count from the first record. A monthly climatology is instead placed at the middles of the
    months of a 360-day year, and gets a `period` attribute. Twelve monthly records are a
    climatology if their attributes say so, or if their year is 0, 1 or not given.
    """
    values = axis.to_numpy().astype(float)
    unit_text = str(axis.attrs.get("units", dimension))
    step, _, origin = (part.strip() for part in unit_text.lower().partition("since"))
    step, calendar = units.canonical(step), str(axis.attrs.get("calendar", "standard")).lower()
    if "%Y%m%d" in unit_text:
        values, step, origin = _days_from_digits(values), "d", "1970-01-01"
    elif "units" not in axis.attrs and np.array_equal(values - values[0], np.arange(12)):
        step = "month"
    if step not in units.DURATIONS:
        return None
    unit_seconds = units.DURATIONS[step]
    if calendar.startswith("360") and step in ("month", "yr"):
        unit_seconds *= 360 / 365.25
    seconds = values * unit_seconds

    if values.size == 12 and (np.abs(np.diff(np.sort(seconds)) / _MONTH - 1) < 0.1).all():
        # Some models stamp a month's mean with the end of that month.
        bounds = variables.get(axis.attrs.get("bounds"))
        middles = values if bounds is None else bounds.to_numpy().reshape(12, -1).mean(axis=1)
        year, first_month = _year_and_month(middles.min(), step, origin, calendar)
        is_declared = re.search("climatolog|modulo|cycle_length", str(axis.attrs), re.I)
        if is_declared or (year <= 1 and (origin or step != "s")):
            log.info("taking %s as a monthly climatology, in a year of 360 days", label)
            months = (first_month + seconds.argsort().argsort()) % 12
            return (months + 0.5) * _MONTH, {"units": "s", "period": 12 * _MONTH}
    log.info("time 0 of %s is its first record, at %.10g %s", label, values.min(), unit_text)
    return seconds - seconds.min(), {"units": "s"}


def _days_from_digits(values: Floats) -> Floats:
    """Convert numbers such as 20240131.5 to days since 1970."""
    import pandas as pd

    dates = pd.to_datetime([f"{int(n):08}" for n in values], format="%Y%m%d", errors="coerce")
    return np.asarray((dates - pd.Timestamp(0)) / pd.Timedelta(days=1) + values % 1)


def _year_and_month(value: float, step: str, origin: str, calendar: str) -> tuple[int, int]:
    """Return a time's year and month, with January as 0. The default origin is year 0."""
    import cftime

    date = re.match(r"(\d+)-(\d+)-(\d+)", origin)
    year, month, day = (int(part) for part in date.groups()) if date else (0, 1, 1)
    if step == "month" and not origin:
        return divmod(max(int(np.ceil(value)) - 1, 0), 12)
    if step in ("month", "yr"):
        months = int(value * (12 if step == "yr" else 1) + 0.01)
        return divmod(12 * year + max(month, 1) - 1 + months, 12)
    if year == 0 and calendar in ("standard", "gregorian", "julian"):
        calendar = "proleptic_gregorian"
    start, seconds = f"seconds since {year:04}-{month}-{day}", value * units.DURATIONS[step]
    with warnings.catch_warnings(action="ignore"):  # cftime warns that CF has no year 0
        try:
            found = cftime.num2date(seconds, start, calendar, has_year_zero=year == 0 or None)
        except ValueError:
            return divmod(12 * year + max(month, 1) - 1 + int(seconds / _MONTH), 12)
    return found.year, found.month - 1
