"""Detection of the coordinates of an xarray variable, from their CF attributes or their names.

An `axis` is one of "lat", "lon", "y", "x", "z" and "time". Where a function takes `variables`,
these are all the variables of the file, among which it looks for coordinates. By default it looks
only among the coordinates of the data itself.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from undertow.kernels.extend import warn
from undertow.model.core.errors import InputFileError
from undertow.model.core.types import Floats, Mask

from . import units
from .times import holds_dates

if TYPE_CHECKING:
    import xarray as xr

_NAME_PATTERNS = {
    "lat": r"((nav|geo|grid)_?|[xytuv])?lat(itude)?s?(_?[a-z]?\d*|_.*)|gphi[tuvf]",
    "lon": r"((nav|geo|grid)_?|[xytuv])?lon(g|gitude)?s?(_?[a-z]?\d*|_.*)|glam[tuvf]",
    "y": r"y[cgthuq]?(_.*)?|northing",
    "x": r"x[cgthuq]?(_.*)?|easting",
    "z": r"z([tclw]|lev|ax.*|_.*)?|.*depth.*|height.*|o?lev(el)?s?|nav_lev|st_ocean"
    r"|pres(sure)?(_?level)?|plev\d*|isobaric.*",
    "time": r"t|.*time.*|months?|days?|years?|date",
}
_CF_KEYS = {
    "lat": ["latitude"],
    "lon": ["longitude"],
    "y": ["Y"],
    "x": ["X"],
    "z": ["vertical", "Z"],
    "time": ["time"],
}
_UNIT_PATTERNS = {
    "lat": r"deg(rees?)?[_ ]?n(orth)?",
    "lon": r"deg(rees?)?[_ ]?(e(ast)?|w(est)?)",
    "time": r".* since .*",
}


class Horizontal(NamedTuple):
    """The horizontal coordinates of a map, which are in degrees or in metres.

    `y` and `x` are either both 1-D, along `dims[0]` and `dims[1]`, or both 2-D on `dims`.
    """

    y: Floats
    x: Floats
    dims: tuple[Hashable, Hashable]
    is_spherical: bool
    is_guessed: bool = False  # True if the data does not say whether it is in degrees or metres


def _match_axis(axis: str, name: Hashable, attributes: Mapping[Any, Any]) -> tuple[bool, bool]:
    """Return whether the attributes match an axis, and whether the name does."""
    from cf_xarray.criteria import coordinate_criteria

    is_declared = any(
        str(attributes.get(key, "")).strip().lower() in map(str.lower, values)
        for cf_key in _CF_KEYS[axis]
        for key, values in coordinate_criteria[cf_key].items()
    ) or re.fullmatch(
        _UNIT_PATTERNS.get(axis, "(?!)"), str(attributes.get("units", "")).strip(), re.I
    )
    return bool(is_declared), bool(re.fullmatch(_NAME_PATTERNS[axis], str(name), re.I))


def is_position(name: Hashable, attributes: Mapping[Any, Any]) -> bool:
    """Return whether a variable is a latitude or a longitude, by its attributes or its name."""
    return any(any(_match_axis(axis, name, attributes)) for axis in ("lat", "lon"))


def _best_coordinate(
    axis: str, data: xr.DataArray, candidates: Mapping[Any, Any]
) -> xr.Variable | None:
    """Return the candidate that best matches an axis. A tie between different ones is an error."""
    listed = str(data.encoding.get("coordinates", data.attrs.get("coordinates", ""))).split()
    ranks = {
        name: (name in listed, *matches, name in data.dims, -variable.ndim)
        for name, variable in candidates.items()
        if any(matches := _match_axis(axis, name, variable.attrs))
    }
    best = [name for name in ranks if ranks[name] == max(ranks.values())]
    if not best:
        return None
    first: xr.Variable = candidates[best[0]]
    if not all(first.equals(candidates[name]) for name in best[1:]):
        raise InputFileError(
            f"cannot tell which of {', '.join(map(str, best))} is the {axis} of `{data.name}`; "
            "name the right one in its `coordinates` attribute"
        )
    return first


def _candidate_coordinates(
    data: xr.DataArray, variables: Mapping[Any, Any] | None
) -> dict[Any, Any]:
    """Return the variables that could be coordinates of `data`, whether or not it lists them."""
    return {
        name: variable
        for name, variable in (variables or data.coords.variables).items()
        if name != data.name
        and variable.ndim
        and set(variable.dims) <= set(data.dims)
        and (variable.dtype.kind in "fium" or holds_dates(variable))
    }


def horizontal(
    data: xr.DataArray, variables: Mapping[Any, Any] | None = None, spherical: bool | None = None
) -> Horizontal | None:
    """Return the horizontal coordinates of `data`, or None if it has none.

    If the data has `y` and `x` without units, `spherical` says whether they are degrees. If that
    is None too, their range decides. With `spherical=False`, `y` and `x` are preferred to latitude
    and longitude. 2-D coordinates that each vary along one dimension only are reduced to 1-D.
    """
    candidates = {
        name: variable
        for name, variable in _candidate_coordinates(data, variables).items()
        # `grid_latitude` and `grid_longitude` are angles about a rotated pole, so skip them.
        if not str(variable.attrs.get("standard_name")).startswith("grid_l")
    }
    lines = {name: variable for name, variable in candidates.items() if variable.ndim == 1}
    if spherical is False and (plane := _find_y_and_x(data, lines, spherical)):
        return plane
    lat, lon = (_best_coordinate(axis, data, candidates) for axis in ("lat", "lon"))
    if lat is None or lon is None:
        return _find_y_and_x(data, lines, spherical)
    dims = tuple(name for name in data.dims if name in lat.dims + lon.dims)[-2:]
    if len(dims) < 2:
        return None
    if lat.ndim == lon.ndim == 1:
        return Horizontal(_to_degrees(lat), _to_degrees(lon), (lat.dims[0], lon.dims[0]), True)
    sizes = {name: data.sizes[name] for name in dims}
    y, x = (
        _to_degrees(part.isel({n: 0 for n in part.dims if n not in dims}).set_dims(sizes))
        for part in (lat, lon)
    )
    is_blank = _is_blanked(y, x)
    y, x = np.where(is_blank, np.nan, y), np.where(is_blank, np.nan, x)
    if (y == y[:, :1]).all() and (x == x[:1]).all():
        return Horizontal(y[:, 0], x[0], (dims[0], dims[1]), True)
    if (y == y[:1]).all() and (x == x[:, :1]).all():
        return Horizontal(y[0], x[:, 0], (dims[1], dims[0]), True)
    return Horizontal(y, x, (dims[0], dims[1]), True)


def _is_blanked(lat: Floats, lon: Floats) -> Mask:
    """Find the land tiles that a model left out, and filled with one number such as 0 or -1."""
    is_blank, marker = np.zeros(lat.shape, bool), np.where(lat == lon, lat, np.nan)
    for blank, values in ((is_blank, marker), (is_blank.T, marker.T)):
        is_repeated = values[1:] == values[:-1]
        blank[1:] |= is_repeated
        blank[:-1] |= is_repeated
    return is_blank


def _to_degrees(angle: xr.Variable) -> Floats:
    """Return an angle in degrees north or east, with NaN for fill values."""
    angle_units, values = str(angle.attrs.get("units", "")).lower(), angle.to_numpy().astype(float)
    values = np.degrees(values) if angle_units.startswith("rad") else values
    values = np.where(np.abs(values) < 900, values, np.nan)  # fill values, where a model has land
    return -values if re.search(r"[_ s](w|west)$", angle_units) else values


def _find_y_and_x(
    data: xr.DataArray, lines: Mapping[Any, Any], spherical: bool | None
) -> Horizontal | None:
    """Return the 1-D `y` and `x` coordinates among `lines`, or None if there is no usable pair."""
    along_y, along_x = (_best_coordinate(axis, data, lines) for axis in "yx")
    if along_y is None or along_x is None or along_y.dims == along_x.dims:
        return None
    dims = along_y.dims[0], along_x.dims[0]
    y, x = (line.to_numpy().astype(float) for line in (along_y, along_x))
    y_units, x_units = (str(line.attrs.get("units", "")).lower() for line in (along_y, along_x))
    if y_units.startswith("deg") and x_units.startswith("deg"):
        return Horizontal(y, x, dims, True)
    y_scale, x_scale = (units.factor(text, "m") for text in (y_units, x_units))
    if y_scale and x_scale:
        return Horizontal(y * y_scale, x * x_scale, dims, False)
    if y_units or x_units:
        return None
    if spherical is None:
        spherical = bool(np.abs(y).max() <= 90 and np.abs(x).max() <= 720)
    return Horizontal(y, x, dims, spherical, is_guessed=True)


def along(
    axis: str, data: xr.DataArray, dimension: Hashable, variables: Mapping[Any, Any] | None = None
) -> xr.Variable | None:
    """Return the coordinate of a dimension if it matches `axis` ("z" or "time"), or else None."""
    lines = {
        n: v for n, v in _candidate_coordinates(data, variables).items() if v.dims == (dimension,)
    }
    ranks = {
        name: (holds_dates(line) or bool(line.attrs.get("units")), name == dimension, *matches)
        for name, line in lines.items()
        if any(matches := _match_axis(axis, name, line.attrs))
        or (axis == "time" and holds_dates(line))
    }
    return lines[max(ranks, key=ranks.__getitem__)] if ranks else None


def is_named(axis: str, dimension: Hashable) -> bool:
    """Return whether the name of a dimension is a common one for an axis."""
    return _match_axis(axis, dimension, {})[1]


def depths(
    data: xr.DataArray,
    dimension: Hashable,
    variables: Mapping[Any, Any] | None = None,
    latitude: float = 45.0,
) -> Floats | None:
    """Return a dimension's depths in metres, positive down, or None if it has none.

    A pressure in the sea is converted at `latitude`. Heights above the sea are negative.
    """
    if (line := along("z", data, dimension, variables)) is None or line.dtype.kind not in "fiu":
        return None
    values: Floats = line.to_numpy().astype(float)
    text = units.normalise(line.attrs.get("units", ""))
    if not text and re.match(r"z|depth|height", str(dimension), re.I):
        text = "m"
    if (scale := units.factor(text, "m")) is None:
        decibars = units.factor(text, "dbar")
        is_sea = decibars in (1, 10) or "sea_water" in str(line.attrs.get("standard_name"))
        return depth_at_pressure(values * decibars, latitude) if decibars and is_sea else None
    positive = str(line.attrs.get("positive", "")).strip().lower()
    is_depth = "depth" in f"{dimension} {line.attrs.get('standard_name')}".lower()
    if positive == "up" and not (is_depth and values.min() >= 0):
        return -values * scale
    if positive and values.any() and (positive == "up" or values.max() <= 0):
        warn(f"`{dimension}` is positive {positive}, but has the other sign; taking it as depths")
    return np.abs(values) * scale


def depth_at_pressure(decibars: Floats, latitude: Floats | float) -> Floats:
    """Convert sea pressure to depth in metres, by TEOS-10."""
    import gsw

    return np.asarray(0 - gsw.z_from_p(np.maximum(decibars, 0), latitude))


def ordered(
    nodes: Floats, period: float | None = None, start: float = 0.0
) -> tuple[Floats, np.typing.NDArray[np.intp]]:
    """Sort coordinates, drop missing and repeated ones, and return them with their old indices.

    With a `period`, they are first wrapped into the interval of that length from `start`.
    """
    (kept,) = np.nonzero(np.isfinite(nodes))
    tolerance = 0.01 * np.median(np.abs(np.diff(nodes[kept]))) if kept.size > 1 else 0
    if period:
        nodes = nodes - period * np.floor((nodes - start + tolerance) / period)
    kept = kept[np.argsort(nodes[kept], kind="stable")]
    # Where a column is repeated, keep the file's first copy, whose coordinate is more exact.
    (firsts,) = np.nonzero(np.diff(nodes[kept], prepend=-np.inf) > tolerance)
    kept = np.minimum.reduceat(kept, firsts)
    return nodes[kept], kept


def ordered_longitudes(nodes: Floats) -> tuple[Floats, np.typing.NDArray[np.intp]]:
    """Sort longitudes from 0 to 360, and return them with their old indices.

    A region that crosses Greenwich stays in one piece, with negative longitudes to the west.
    """
    nodes, order = ordered(nodes, 360)
    gaps = np.diff(nodes, prepend=nodes[-1] - 360)
    widest = int(gaps.argmax())
    if widest and gaps[widest] > 1.5 * np.delete(gaps, widest).max():
        return np.append(nodes[widest:] - 360, nodes[:widest]), np.roll(order, -widest)
    return nodes, order
