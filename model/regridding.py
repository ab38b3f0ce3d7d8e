"""Labelled data onto a grid: linear interpolation, and averaging over cells."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from .grids import CENTER, Grid, LatitudeLongitudeGrid, Location
from .levels import Floats

if TYPE_CHECKING:
    import xarray as xr

# For each axis: units that identify it, the names it goes by, and the units that those may have.
_SIGNS = {
    "lat": (r"degrees?[_ ]?n(orth)?", r"lat.*|y(_.*)?", r"(deg(rees?)?)?"),
    "lon": (r"degrees?[_ ]?e(ast)?", r"lon.*|x(_.*)?", r"(deg(rees?)?)?"),
    "y": (r"(?!)", r"y(_.*)?", r"(m|met(er|re)s?)?"),
    "x": (r"(?!)", r"x(_.*)?", r"(m|met(er|re)s?)?"),
}


def horizontal_dimensions(
    data: xr.DataArray, axis_names: tuple[str, str] = ("lat", "lon")
) -> list[str]:
    """The dimensions for y and x, found by their units or else their names; fewer if unclear."""
    units = {str(n): str(data[n].attrs.get("units", "")) for n in data.dims if n in data.coords}

    def candidates(axis: str) -> list[str]:
        sure_units, names, possible_units = _SIGNS[axis]
        sure = [n for n in units if re.fullmatch(sure_units, units[n], re.I)]
        named = [n for n in units if re.fullmatch(names, n, re.I)]
        return sure or [n for n in named if re.fullmatch(possible_units, units[n], re.I)]

    return [found[0] for found in map(candidates, axis_names) if len(found) == 1]


class _Source:
    """Data in `(y, x)` order with increasing coordinates, and the weights that regrid it."""

    def __init__(self, data: xr.DataArray, grid: Grid) -> None:
        self.grid, self.name = grid, f"`{data.name}`" if data.name else "the data"
        dimensions = horizontal_dimensions(data, grid.axis_names)
        others = [name for name in data.dims if name not in dimensions]
        if len(dimensions) != 2 or any(data.sizes[name] > 1 for name in others):
            raise ValueError(
                f"{self.name} must have two dimensions with coordinates, "
                f"{' and '.join(grid.axis_names)}, but it has {data.dims}"
            )
        values = data.squeeze(others).transpose(*dimensions).to_numpy().astype(float)
        self.nodes: list[Floats] = []
        for axis, name in enumerate(dimensions):
            nodes, order = self._ordered(data[name].to_numpy().astype(float), axis)
            self.nodes.append(nodes)
            values = values.take(order, axis)
        self.values = values

    def _ordered(self, nodes: Floats, axis: int) -> tuple[Floats, np.typing.NDArray[np.intp]]:
        """Increasing nodes without repeats; on a cyclic axis, repeated to each side of the grid."""
        (low, high), order = self.grid.bounds[axis], np.arange(nodes.size)
        tolerance = 0.01 * np.median(np.abs(np.diff(nodes))) if nodes.size > 1 else 0
        is_longitude = axis == 1 and isinstance(self.grid, LatitudeLongitudeGrid)
        if is_longitude or self.grid.is_periodic(axis):
            period = 360 if is_longitude else high - low
            nodes = (nodes - low + tolerance) % period + low - tolerance
            nodes, order = (
                np.concatenate([nodes - period, nodes, nodes + period]),
                np.tile(order, 3),
            )
        rank = np.argsort(nodes, kind="stable")
        rank = rank[np.diff(nodes[rank], prepend=-np.inf) > tolerance]
        return nodes[rank], order[rank]

    def edges(self, axis: int) -> tuple[Floats, Floats]:
        """Each node's cell reaches halfway to its neighbours, but not across a hole in the data."""
        nodes = self.nodes[axis]
        gaps = np.diff(nodes) if nodes.size > 1 else np.array([self.grid.spacing[axis]])
        before, after = (
            np.append(gaps[0], gaps)[: nodes.size],
            np.append(gaps, gaps[-1])[: nodes.size],
        )
        longest = 3 * np.minimum(before, after)
        before, after = (np.where(side > longest, longest / 3, side) for side in (before, after))
        return nodes - before / 2, nodes + after / 2

    def linear_weights(self, axis: int, targets: Floats) -> Floats:
        nodes, (starts, stops) = self.nodes[axis], self.edges(axis)
        slack = 0.01 * (stops - starts)
        covered = (starts - slack <= targets[:, None]) & (targets[:, None] <= stops + slack)
        place = np.interp(targets, nodes, np.arange(nodes.size))
        place = np.where(np.abs(place - np.round(place)) < 1e-9, np.round(place), place)
        weights = np.maximum(0, 1 - np.abs(place[:, None] - np.arange(nodes.size)))
        return np.where(covered.any(axis=1, keepdims=True), weights, 0)

    def overlap_weights(self, axis: int) -> Floats:
        centres, half = self.grid.nodes(CENTER)[axis][:, None], self.grid.spacing[axis] / 2
        starts, stops = self.edges(axis)
        overlap = np.minimum(stops, centres + half) - np.maximum(starts, centres - half)
        return np.where(overlap > 1e-6 * half, overlap, 0)

    def regridded(
        self, rows: Floats, columns: Floats, needed: np.typing.NDArray[np.bool_]
    ) -> Floats:
        """Missing values are left out of each weighted mean; with none left, the result is NaN."""
        for axis, weights in enumerate((rows, columns)):
            if (lacking := needed.any(axis=1 - axis) & ~weights.any(axis=1)).any():
                where = self.grid.nodes(CENTER)[axis][lacking]
                raise ValueError(
                    f"{self.name} does not cover the grid: it has nothing at "
                    f"{self.grid.axis_names[axis]} {where[0]:g}, nor on {where.size - 1} more lines"
                )
        known = np.isfinite(self.values)
        total, weight = (
            rows @ part @ columns.T for part in (np.where(known, self.values, 0), known)
        )
        return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0)


def interpolated(data: xr.DataArray, grid: Grid, location: Location = CENTER) -> Floats:
    """`data` at a location's points, linearly, and across the seam of a cyclic axis."""
    if grid.z_faces:
        return _on_levels(data, grid, location)
    source = _Source(data, grid)
    rows, columns = (source.linear_weights(*pair) for pair in enumerate(grid.nodes(location)))
    return source.regridded(rows, columns, grid.is_wet(location))


def _on_levels(data: xr.DataArray, grid: Grid, location: Location) -> Floats:
    """Above and below its data, a column keeps the nearest value that it has."""
    horizontal = horizontal_dimensions(data, grid.axis_names)
    others = [name for name in data.dims if name not in horizontal and data.sizes[name] > 1]
    if not others:
        return interpolated(data, grid.surface, location[-2:])
    vertical = data.coords.get(others[0])
    if others[1:] or vertical is None or not _is_in_metres(vertical):
        raise ValueError(
            f"{f'`{data.name}`' if data.name else 'the data'} must have one dimension of height or "
            f"depth in metres, besides {' and '.join(grid.axis_names)}, but it has {data.dims}"
        )
    depths = np.abs(vertical.to_numpy().astype(float))
    layers = [data.isel({vertical.name: n}, drop=True) for n in np.argsort(depths)]
    maps = np.array(
        [interpolated(a, grid.surface, location[-2:]) if a.ndim else [[a.item()]] for a in layers]
    )
    for order in (range(1, len(maps)), range(len(maps) - 2, -1, -1)):
        for n in order:
            maps[n] = np.where(np.isnan(maps[n]), maps[n - order.step], maps[n])
    place = np.interp(-grid.nodes(location)[0], np.sort(depths), np.arange(len(maps)))
    weights = np.maximum(0, 1 - np.abs(place[:, None] - np.arange(len(maps))))
    return np.tensordot(weights, maps, 1)


def _is_in_metres(coordinate: xr.DataArray) -> bool:
    if units := coordinate.attrs.get("units"):
        return bool(re.fullmatch(_SIGNS["x"][2], str(units), re.I))
    return bool(re.fullmatch(r"z(_.*)?|depth.*|height.*", str(coordinate.name), re.I))


def cell_means(data: xr.DataArray, grid: Grid) -> Floats:
    """`data` averaged over each cell; along an axis where it is coarser, interpolated."""
    source = _Source(data, grid := grid.surface)
    rows, columns = (
        source.overlap_weights(axis)
        if np.median(np.subtract(*source.edges(axis)[::-1])) < 1.001 * grid.spacing[axis]
        else source.linear_weights(axis, grid.nodes(CENTER)[axis])
        for axis in range(2)
    )
    if isinstance(grid, LatitudeLongitudeGrid):
        rows = rows * np.cos(np.radians(source.nodes[0]))
    return source.regridded(rows, columns, grid.is_wet(CENTER))
