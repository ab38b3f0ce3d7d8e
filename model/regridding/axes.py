"""Finding a variable's coordinates, by their attributes or else their names."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from undertow.model.core.errors import InputFileError
from undertow.model.core.types import Floats

from . import units

if TYPE_CHECKING:
    import xarray as xr

_NAMES = {
    "lat": r"((nav|geo|grid)_?|[xytuv])?lat(itude)?s?(_?[a-z]?\d*|_.*)|gphi[tuvf]",
    "lon": r"((nav|geo|grid)_?|[xytuv])?lon(g|gitude)?s?(_?[a-z]?\d*|_.*)|glam[tuvf]",
    "y": r"y[cgthuq]?(_.*)?|northing",
    "x": r"x[cgthuq]?(_.*)?|easting",
    "z": r"z([tclw]|lev|ax.*|_.*)?|.*depth.*|height.*|o?lev(el)?s?|nav_lev|st_ocean|pres(sure)?",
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
_UNITS = {
    "lat": r"deg(rees?)?[_ ]?n(orth)?",
    "lon": r"deg(rees?)?[_ ]?(e(ast)?|w(est)?)",
    "time": r".* since .*",
}


class Horizontal(NamedTuple):
    """The coordinates of a map: both 1-D, or both 2-D on the same `dims`."""

    y: Floats
    x: Floats
    dims: tuple[Hashable, Hashable]
    is_spherical: bool
    is_guessed: bool = False  # whether they are degrees or metres


def _likeness(axis: str, name: Hashable, attributes: Mapping[Any, Any]) -> tuple[bool, bool]:
    """Whether the attributes, and the name, are those of an axis."""
    from cf_xarray.criteria import coordinate_criteria

    is_declared = any(
        str(attributes.get(key, "")).strip().lower() in map(str.lower, values)
        for cf_key in _CF_KEYS[axis]
        for key, values in coordinate_criteria[cf_key].items()
    ) or re.fullmatch(_UNITS.get(axis, "(?!)"), str(attributes.get("units", "")).strip(), re.I)
    return bool(is_declared), bool(re.fullmatch(_NAMES[axis], str(name), re.I))


def is_position(name: Hashable, attributes: Mapping[Any, Any]) -> bool:
    return any(any(_likeness(axis, name, attributes)) for axis in ("lat", "lon"))


def _best(axis: str, data: xr.DataArray, candidates: Mapping[Any, Any]) -> xr.Variable | None:
    listed = str(data.encoding.get("coordinates", data.attrs.get("coordinates", ""))).split()
    ranks = {
        name: (name in listed, *likeness, name in data.dims, -variable.ndim)
        for name, variable in candidates.items()
        if any(likeness := _likeness(axis, name, variable.attrs))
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


def _nearby(data: xr.DataArray, variables: Mapping[Any, Any] | None) -> dict[Any, Any]:
    """All that could be a coordinate of `data`, whether or not the file ties it to it."""
    return {
        name: variable
        for name, variable in (variables or data.coords.variables).items()
        if name != data.name
        and variable.ndim
        and set(variable.dims) <= set(data.dims)
        and variable.dtype.kind in "fiu"
    }


def horizontal(
    data: xr.DataArray, variables: Mapping[Any, Any] | None = None, spherical: bool | None = None
) -> Horizontal | None:
    """In degrees or in metres. Where the data does not say which, `spherical` or its range does."""
    candidates = {
        name: variable
        for name, variable in _nearby(data, variables).items()
        # These are angles about a rotated pole.
        if not str(variable.attrs.get("standard_name")).startswith("grid_l")
    }
    lines = {name: variable for name, variable in candidates.items() if variable.ndim == 1}
    if spherical is False and (plane := _on_a_plane(data, lines, spherical)):
        return plane
    lat, lon = (_best(axis, data, candidates) for axis in ("lat", "lon"))
    if lat is None or lon is None:
        return _on_a_plane(data, lines, spherical)
    dims = tuple(name for name in data.dims if name in lat.dims + lon.dims)[-2:]
    if len(dims) < 2:
        return None
    if lat.ndim == lon.ndim == 1:
        return Horizontal(_degrees(lat), _degrees(lon), (lat.dims[0], lon.dims[0]), True)
    sizes = {name: data.sizes[name] for name in dims}
    y, x = (
        _degrees(part.isel({n: 0 for n in part.dims if n not in dims}).set_dims(sizes))
        for part in (lat, lon)
    )
    if (y == y[:, :1]).all() and (x == x[:1]).all():
        return Horizontal(y[:, 0], x[0], (dims[0], dims[1]), True)
    if (y == y[:1]).all() and (x == x[:, :1]).all():
        return Horizontal(y[0], x[:, 0], (dims[1], dims[0]), True)
    return Horizontal(y, x, (dims[0], dims[1]), True)


def _degrees(angle: xr.Variable) -> Floats:
    spelling, values = str(angle.attrs.get("units", "")).lower(), angle.to_numpy().astype(float)
    values = np.degrees(values) if spelling.startswith("rad") else values
    values = np.where(np.abs(values) < 900, values, np.nan)  # fill values, where a model has land
    return -values if re.search(r"[_ s](w|west)$", spelling) else values


def _on_a_plane(
    data: xr.DataArray, lines: Mapping[Any, Any], spherical: bool | None
) -> Horizontal | None:
    along_y, along_x = (_best(axis, data, lines) for axis in "yx")
    if along_y is None or along_x is None or along_y.dims == along_x.dims:
        return None
    dims = along_y.dims[0], along_x.dims[0]
    y, x = (line.to_numpy().astype(float) for line in (along_y, along_x))
    y_units, x_units = (str(line.attrs.get("units", "")).lower() for line in (along_y, along_x))
    y_scale, x_scale = (units.LENGTHS.get(units.canonical(text)) for text in (y_units, x_units))
    if y_scale and x_scale:
        return Horizontal(y * y_scale, x * x_scale, dims, False)
    if y_units.startswith("deg") and x_units.startswith("deg"):
        return Horizontal(y, x, dims, True)
    if y_units or x_units:
        return None
    if spherical is None:
        spherical = bool(np.abs(y).max() <= 90 and np.abs(x).max() <= 720)
    return Horizontal(y, x, dims, spherical, is_guessed=True)


def along(
    axis: str, data: xr.DataArray, dimension: Hashable, variables: Mapping[Any, Any] | None = None
) -> xr.Variable | None:
    """The coordinate of a dimension, if that is the axis `z` or `time`."""
    lines = {n: v for n, v in _nearby(data, variables).items() if v.dims == (dimension,)}
    ranks = {
        name: (bool(line.attrs.get("units")), name == dimension, *likeness)
        for name, line in lines.items()
        if any(likeness := _likeness(axis, name, line.attrs))
    }
    return lines[max(ranks, key=ranks.__getitem__)] if ranks else None


def is_named(axis: str, dimension: Hashable) -> bool:
    return _likeness(axis, dimension, {})[1]


def depths(
    data: xr.DataArray, dimension: Hashable, variables: Mapping[Any, Any] | None = None
) -> Floats | None:
    """In metres below the surface, if the dimension has depths or heights."""
    if (line := along("z", data, dimension, variables)) is None:
        return None
    symbols = units.canonical(line.attrs.get("units", ""))
    if not symbols and re.match(r"z|depth|height", str(dimension), re.I):
        symbols = "m"
    if symbols not in units.DEPTHS:
        return None
    values: Floats = line.to_numpy().astype(float)
    return np.abs(values) * units.DEPTHS[symbols]


def ordered(
    nodes: Floats, period: float | None = None, start: float = 0.0
) -> tuple[Floats, np.typing.NDArray[np.intp]]:
    """Increasing nodes without repeats, within one `period` of `start`, and where each was."""
    (kept,) = np.nonzero(np.isfinite(nodes))
    tolerance = 0.01 * np.median(np.abs(np.diff(nodes[kept]))) if kept.size > 1 else 0
    if period:
        nodes = nodes - period * np.floor((nodes - start + tolerance) / period)
    kept = kept[np.argsort(nodes[kept], kind="stable")]
    # Of a repeated column, the file's first is the more exact.
    (firsts,) = np.nonzero(np.diff(nodes[kept], prepend=-np.inf) > tolerance)
    kept = np.minimum.reduceat(kept, firsts)
    return nodes[kept], kept


def ordered_longitudes(nodes: Floats) -> tuple[Floats, np.typing.NDArray[np.intp]]:
    """From 0 to 360, but a region across Greenwich stays in one piece, negative to the west."""
    nodes, order = ordered(nodes, 360)
    gaps = np.diff(nodes, prepend=nodes[-1] - 360)
    widest = int(gaps.argmax())
    if widest and gaps[widest] > 1.5 * np.delete(gaps, widest).max():
        return np.append(nodes[widest:] - 360, nodes[:widest]), np.roll(order, -widest)
    return nodes, order
