"""Recognise a field's dimensions, select along them, and lay out and label their axes."""

from __future__ import annotations

import itertools
import math
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model import DAY
from undertow.model.core.types import Floats
from undertow.model.io.conventions import in_seconds

from .units import format_number, is_gradient

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axis import Axis

_KINDS = {"time": r"lag$|(.*_)?time$", "y": "lat|y", "x": "lon|x", "z": "z|depth|sigma|lev|pres"}


def kind_of(name: object) -> str | None:
    """Return "time", "z", "y" or "x" for the name of a coordinate. A lag counts as a time."""
    return next((kind for kind, pattern in _KINDS.items() if re.match(pattern, str(name))), None)


def dimension(field: xr.DataArray, kind: str) -> str | None:
    """Return the name of the field's dimension of this kind, if it has one."""
    return next((str(name) for name in field.dims if kind_of(name) == kind), None)


def arranged(field: xr.DataArray, kinds: str, wanted: str) -> xr.DataArray:
    """Return a field with just the dimensions in `kinds`, such as "z y x", in that order.

    A "*" stands for any one other dimension. Spare dimensions of length 1 are dropped. `wanted`
    describes the dimensions in an error.
    """
    if not hasattr(field, "dims") or hasattr(field, "data_vars"):
        raise TypeError(f"this needs one xarray DataArray, not a {type(field).__name__}")
    names = [dimension(field, kind) for kind in kinds.split()]
    others = sorted((str(d) for d in field.dims if d not in names), key=lambda d: -field.sizes[d])
    if "*" in kinds and others:
        names[kinds.split().index("*")] = others.pop(0)
    if None in names or any(field.sizes[name] > 1 for name in others):
        raise ValueError(
            f"this needs {wanted}, but the field has {field.dims}; select or sum the others"
        )
    if not field.size:
        raise ValueError(f"this needs some values, but the field has the sizes {dict(field.sizes)}")
    return field.squeeze(others).transpose(*names)


def has_maps(field: xr.DataArray) -> bool:
    """Return whether a field has more than one row and more than one column."""
    return all((name := dimension(field, kind)) and field.sizes[name] > 1 for kind in "yx")


def is_stretched(levels: xr.DataArray) -> bool:
    """Return whether the deep levels are so thick that a plain axis would hide the top ones."""
    sizes = np.diff(level_edges(levels))
    return is_depth(levels.name) and bool(sizes.max() > 8 * sizes[1:2].max(initial=0) > 0)


def is_depth(name: object) -> bool:
    """Return whether a vertical coordinate is a height or a depth in m, and not a pressure."""
    return str(name).startswith(("z", "depth"))


def cell_edges(nodes: Floats) -> Floats:
    """Return the midpoints between nodes, extended by half a cell at each end."""
    if len(nodes) == 1:
        return np.asarray(nodes[0] + np.array([-0.5, 0.5]))
    padded = np.pad(np.asarray(nodes, float), 1, "reflect", reflect_type="odd")
    return np.asarray((padded[:-1] + padded[1:]) / 2)


def level_edges(levels: xr.DataArray) -> Floats:
    """Return the faces of levels that are sorted from the top, as positive numbers."""
    nodes = np.abs(levels.to_numpy())
    faces = np.array([*itertools.accumulate(nodes, lambda top, mid: 2 * mid - top, initial=0.0)])
    sizes = np.diff(faces)
    # If these are not the centres of all the top levels, the sizes that result will alternate.
    if (sizes > 0).all() and (sizes[:-1] < 2 * sizes[1:]).all():
        return faces
    return np.asarray(cell_edges(nodes).clip(0))


def time_bounds(time: xr.DataArray, result: xr.Dataset | None) -> xr.DataArray | None:
    """Return the start and end in s of each of these times, if `result` has them."""
    if time.name != "time" or result is None or "time_bounds" not in result.variables:
        return None
    rows = result.get_index("time").get_indexer(time.to_numpy().ravel())
    if (rows < 0).any():
        return None
    seconds = in_seconds(result[["time_bounds"]])
    bounds: xr.DataArray = seconds.time_bounds[rows if time.ndim else rows[0]]
    return bounds.assign_attrs(seconds.time.attrs)


def lag_bounds(time: xr.DataArray, result: xr.Dataset | None) -> Floats | None:
    """Return the least and greatest lag in days of each of a gradient's time bins, if known."""
    if result is None or "lag" not in result.coords:
        return None
    bounds, last = time_bounds(time, result), time_bounds(result.get("time", time), result)
    if bounds is None or last is None:
        return None
    return np.asarray((float(last.max()) - bounds.to_numpy()[..., ::-1]) / DAY)


def select(
    field: xr.DataArray, result: xr.Dataset | None, *, lag: Any = None, depth: Any = None
) -> xr.DataArray:
    """Take the levels and the lags, or time bins, that hold the given depths and lags."""
    if depth is not None:
        if (name := dimension(field, "z")) is None or not is_depth(name):
            raise ValueError(f"a depth needs a field with levels, but this has {field.dims}")
        field = field.sortby(abs(field[name]))
        field = field.isel({name: _cells(level_edges(field[name]), np.abs(depth), "depth", "m")})
    if lag is None:
        return field
    if "lag" in field.dims:
        field = field.sortby("lag")
        edges = cell_edges(field.lag.to_numpy()).clip(0)
        return field.isel(lag=_cells(edges, lag, "lag", "days"))
    if "time" not in field.dims or not is_gradient(field):
        raise ValueError(f"a lag needs an adjoint field or time bins, but this has {field.dims}")
    field = field.sortby("time", ascending=False)
    if (bounds := lag_bounds(field.time, result)) is None:
        raise ValueError("give the `result` that the field came from, which has its time bins")
    return field.isel(time=_cells(np.append(bounds[:, 0], bounds[-1, 1]), lag, "lag", "days"))


def _cells(edges: Floats, values: Any, what: str, units: str) -> Any:
    """Return the index of the cell that holds each value."""
    if not np.all((edges[0] <= np.asarray(values)) & (np.asarray(values) <= edges[-1])):
        raise ValueError(
            f"the field's {what}s run from {edges[0]:g} to {edges[-1]:g} {units}, so it has "
            f"nothing at {values}"
        )
    return np.searchsorted(edges[1:-1], values)


def is_periodic(longitudes: Floats) -> bool:
    """Return whether evenly spaced longitudes go all the way round."""
    gaps = np.diff(np.sort(longitudes % 360), append=np.min(longitudes % 360) + 360)
    return len(gaps) > 2 and math.isclose(gaps.max(), gaps.min(), rel_tol=1e-3)


def unwrapped(longitudes: Floats) -> Floats:
    """Add turns to the longitudes of a region, so that they run on across any seam within it."""
    ordered = np.sort(longitudes)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    if gaps[-1] <= 0 or gaps.max() <= 1.001 * gaps[-1]:
        return longitudes
    return np.asarray(longitudes - 360 * (longitudes > ordered[gaps.argmax()]))


def format_position(name: str, value: float) -> str:
    """Format a position along a horizontal dimension, such as "26°N" or "x = 500 km"."""
    if not name.startswith(("lat", "lon")):
        return f"{name[0]} = {format_number(value / 1e3)} km"
    is_longitude = name.startswith("lon")
    value = round((value + 180) % 360 - 180 if is_longitude else value, 2)
    side = "" if abs(value) in (0, 180) else ("EW" if is_longitude else "NS")[bool(value < 0)]
    return f"{abs(value):g}°{side}"


def label_axis(axis: Axis, name: str) -> None:
    """Mark a horizontal dimension in degrees or kilometres."""
    from .ticks import FittedTicks

    axis.set_major_locator(FittedTicks(in_degrees=name.startswith(("lat", "lon"))))
    if name.startswith(("lat", "lon")):
        axis.set_major_formatter(lambda value, _: format_position(name, value))
    else:
        unit, metres = ("km", 1e3) if np.ptp(axis.get_view_interval()) >= 2e3 else ("m", 1)
        axis.set_label_text(f"{'Distance' if name == 'distance' else name[0]} ({unit})")
        axis.set_major_formatter(lambda value, _: format_number(value / metres, 6))
