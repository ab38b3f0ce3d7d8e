"""Say in words what a field is, and where and when it was selected."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from undertow.model.io.conventions import describe_time

from .dimensions import dimension, format_position, is_depth, kind_of, lag_bounds, time_bounds
from .units import format_number, format_quantity, is_gradient

if TYPE_CHECKING:
    import xarray as xr

_DASH = "\N{EN DASH}"
_LAG_ROUNDING = 0.02  # of a bin, whose edges fall on time steps and so are seldom round


def capitalised(text: str) -> str:
    """Return text with a capital first letter, and the rest as it is."""
    return text[:1].upper() + text[1:]


def name_of(field: xr.DataArray) -> str:
    """Return the field's `long_name`, or else its name."""
    return str(field.attrs.get("long_name", field.name or ""))


def with_units(name: str, units: str) -> str:
    """Return the label of an axis: a name, with any typeset units in brackets."""
    return capitalised(f"{name} ({units})" if units else name)


def _describe_lag(result: xr.Dataset | None, *lags: float) -> str:
    """Format a lag in days, or a range of them, with the digits that the result's bins call for."""
    known = [] if result is None else result.coords.get("lag", [])
    width = np.abs(np.diff(known)).min() if np.size(known) > 1 else 0

    def rounded(lag: float) -> str:
        tolerance = _LAG_ROUNDING * min(width, lag) or 1e-4 * lag
        close = (n for n in range(1, 6) if abs(float(f"{lag:.{n}g}") - lag) <= tolerance)
        return format_number(lag, next(close, 6))

    numbers = _DASH.join(map(rounded, lags))
    return f"lag {numbers} day{'s' if numbers != '1' else ''}"


def describe_coordinate(field: xr.DataArray, name: str, result: xr.Dataset | None) -> str:
    """Describe one selected value of a coordinate, or return "" if it is not a place or a time."""
    coordinate, kind = field[name], kind_of(name)
    if coordinate.dtype.kind == "U":
        return str(coordinate.item())
    if name == "lag":
        return _describe_lag(result, float(coordinate))
    if kind == "time":
        return _describe_record(field, coordinate, result)
    if kind in ("x", "y"):
        return f"at {format_position(name, float(coordinate))}"
    if kind is None:
        return ""
    value, units = float(coordinate), coordinate.attrs.get("units", "")
    if is_depth(name):
        return f"at {format_number(abs(value))} m depth" if value else "at the surface"
    if units in ("Pa", "hPa"):
        return f"at {format_number(value / (100 if units == 'Pa' else 1))} hPa"
    symbol = "\N{GREEK SMALL LETTER SIGMA}" if name.startswith("sigma") else name
    return f"at {symbol} = {format_number(value, 3)}"


def _describe_record(field: xr.DataArray, time: xr.DataArray, result: xr.Dataset | None) -> str:
    if is_gradient(field) and (lags := lag_bounds(time, result)) is not None:
        return _describe_lag(result, *lags)
    if (bounds := time_bounds(time, result)) is not None:
        start, end = (describe_time(each) for each in bounds)
        if start.startswith("day "):
            return f"mean over days {start[4:]}{_DASH}{end[4:]}"
        return f"mean from {start} to {end}"
    if "bounds" in time.attrs or "bounds" in time.encoding:
        return f"{'time bin' if is_gradient(field) else 'mean'} centred on {describe_time(time)}"
    return describe_time(time)


def title_of(field: xr.DataArray, result: xr.Dataset | None) -> str:
    """Return the field's name, followed by the place and time at which it was selected."""
    chosen = [str(name) for name, each in field.coords.items() if not each.ndim]
    if not (dimension(field, "x") or dimension(field, "y")):
        chosen = [name for name in chosen if name != "depth"]  # here, that of the sea floor
    chosen.sort(key=lambda name: kind_of(name) == "time")
    parts = [name_of(field), *(describe_coordinate(field, name, result) for name in chosen)]
    title = ", ".join(filter(None, parts))
    return capitalised(title.replace(f"{parts[0]}, at ", f"{parts[0]} at ", 1))


def describe_objective(result: xr.Dataset, *, on_map: bool = False) -> str:
    """Say what J is in a result of `sensitivity`, with its value and when it was measured."""
    mark = " (in black)" if on_map and np.size(result.attrs.get("outlines", [])) else ""
    J, run = result.J, f"{format_number(result.days)}-day run"
    window = J.attrs.get("comment", "").rstrip(".")
    window = re.sub(r"\blast 1 days\b", "last day", window[:1].lower() + window[1:])
    if "misfit" in J.long_name:
        when = f"in a {run}"
    elif J.attrs.get("comment") == f"Over the last {result.days:g} days.":
        when = f"mean over a {run}"
    else:
        when = f"mean {window} of a {run}" if window else f"at the end of a {run}"
    if windows := result.attrs.get("windows"):
        when += f", averaged over {windows} such runs"
    return f"J = {format_quantity(float(J), J.units)}: {J.long_name}{mark}, {when}"
