"""Reduce a field down to what one figure can show, and say so in its name."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .captions import name_of
from .dimensions import dimension, is_depth

if TYPE_CHECKING:
    import xarray as xr


def qualified(field: xr.DataArray, words: str) -> xr.DataArray:
    """Return the field with some words after its `long_name`."""
    return field.assign_attrs(long_name=f"{name_of(field)}, {words}")


def zonal_mean(field: xr.DataArray) -> xr.DataArray:
    """Return the mean along x, unless the field has only one row or one column."""
    x, y = dimension(field, "x"), dimension(field, "y")
    if x is None or y is None or 1 in (field.sizes[x], field.sizes[y]):
        return field
    return qualified(field.mean(x, keep_attrs=True), "zonal mean")


def is_steady(field: xr.DataArray) -> bool:
    """Return whether a field is the same in all its records, to round-off, or has none."""
    if (time := dimension(field, "time")) is None:
        return True
    return not (field.max(time) - field.min(time) > 1e-9 * abs(field).max()).any()


def over_time(field: xr.DataArray) -> xr.DataArray:
    """Return the mean over a control's records, if it has any."""
    if (time := dimension(field, "time")) is None:
        return field
    mean = field.mean(time, keep_attrs=True)
    return mean if is_steady(field) else qualified(mean, f"mean of {field.sizes[time]} records")


def one_level(field: xr.DataArray) -> xr.DataArray:
    """Return the level of a field that is nearest to the sea's surface or to the ground."""
    if (name := dimension(field, "z")) is None:
        return field
    values = abs(field[name].to_numpy())
    if is_depth(name):  # next to nothing crosses the top face, so take the one below it
        values = np.where(values > 0, values, np.inf)
    return field.isel({name: values.argmin() if is_depth(name) else values.argmax()})
