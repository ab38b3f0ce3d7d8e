"""Boxes and points, as weights on the cells of a grid."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undertow.model.core.locations import Location
from undertow.model.core.types import Floats
from undertow.model.grids import Grid, SphericalGrid


def _period(grid: Grid, axis: int) -> float | None:
    """Of y (0) or x (1), if positions repeat along it."""
    if axis == 1 and isinstance(grid, SphericalGrid):
        return 360.0
    return float(np.ptp(grid.bounds[axis])) if grid.surface.is_periodic(axis) else None


def ends_of(grid: Grid, axis: int, given: Any) -> tuple[float, float]:
    """A range of y (0) or x (1). One that runs backwards crosses the seam, where there is one."""
    if given is None:
        return grid.bounds[axis]
    if np.shape(given) != (2,) or not np.isfinite(given).all():
        raise ValueError(f"{'yx'[axis]} must be a pair of edges or None, not {given!r}")
    low, high = map(float, given)
    if high < low and (period := _period(grid, axis)):
        return low, high + period
    return min(low, high), max(low, high)


def sizes_in_box(grid: Grid, location: Location, x: Any, y: Any, z: Any) -> Floats:
    """The area of sea around each point that is in a box, or with levels the volume."""
    shares = []
    for axis, given in enumerate((y, x)):
        (low, high), period = ends_of(grid, axis, given), _period(grid, axis)
        turns = (period or 0) * np.arange(-2, 3 if period else -1)[:, None]
        first, last = grid.extents(location, axis)
        inside = np.minimum(last + turns, high) - np.maximum(first + turns, low)
        shares.append(np.minimum(inside.clip(0).sum(axis=0) / (last - first), 1))
    sizes = np.outer(*shares) * grid.areas(location) * grid.is_wet(location)
    if grid.z_faces:
        if z is not None and np.shape(z) != (2,):
            raise ValueError(f"z must be a pair of heights or None, not {z!r}")
        bottom, top = (-np.inf, 0) if z is None else np.sort(z if min(z) < 0 else np.negative(z))
        h, above = grid.thicknesses(location), np.array(grid.z_faces[:-1])
        if grid.place(location)[0] == "face":
            above[1:] = grid.nodes()[0][:-1]
        above = above[:, None, None]
        sizes = sizes * (np.minimum(above, top) - np.maximum(above - h, bottom)).clip(0)
    if not grid.arch.ranks.any(sizes.any()):
        raise ValueError(f"the box x={x}, y={y}, z={z} holds no sea on {grid}")
    return np.asarray(sizes)


def are_on_the_grid(grid: Grid, x: Floats, y: Floats, z: Floats) -> NDArray[np.bool_]:
    """Whether each point lies within the grid's edges, be it on land or in the sea."""
    inside = np.abs(z) <= -grid.z_faces[-1] if grid.z_faces else np.ones(len(x), bool)
    for axis, given in enumerate((y, x)):
        (low, high), given = grid.bounds[axis], _wrapped(grid, axis, given)
        inside &= (low <= given) & (given <= high)
    return inside


def _wrapped(grid: Grid, axis: int, given: Floats) -> Floats:
    low, period = grid.bounds[axis][0], _period(grid, axis)
    return (given - low) % period + low if period else given


def around_points(
    grid: Grid, location: Location, x: Floats, y: Floats, z: Floats
) -> tuple[NDArray[np.int64], Floats]:
    """The cells that interpolate to each point, `(point, corner, axis)`, and their weights.

    Land is left out, as are the cells of other ranks. So the weights are all 0 for a point with no
    sea around it, or off the grid.
    """
    places, inside = [], are_on_the_grid(grid, x, y, z)
    if grid.z_faces:
        levels = -grid.nodes(location)[0]
        places.append(np.interp(np.abs(z), levels, np.arange(levels.size)))
    for axis, (given, nodes) in enumerate(
        zip((y, x), grid.whole.nodes(location[-2:]), strict=True)
    ):
        given = _wrapped(grid, axis, given)
        if grid.surface.is_periodic(axis):
            places.append((given - nodes[0]) / grid.spacing[axis])
        else:
            places.append(np.interp(given, nodes, np.arange(nodes.size)))
    below, beyond = np.divmod(np.nan_to_num(np.transpose(places))[:, None], 1)
    corners = np.array([*itertools.product((0, 1), repeat=len(places))])
    whole, first = (*grid.shape[:-2], *grid.tile.whole), (0, *(s.start for s in grid.tile.window))
    cells = (below.astype(np.int64) + corners) % whole - first[-len(whole) :]
    is_own = ((cells >= 0) & (cells < grid.shape)).all(axis=2)
    cells *= is_own[..., None]
    weights = np.where(corners, beyond, 1 - beyond).prod(axis=2) * inside[:, None] * is_own
    weights *= grid.is_wet(location)[tuple(np.moveaxis(cells, 2, 0))]
    total = grid.arch.ranks.sum(weights.sum(axis=1, keepdims=True))
    return cells, weights / np.where(total > 1e-9, total, np.inf)


def are_in_the_sea(grid: Grid, weights: Floats) -> NDArray[np.bool_]:
    """For the weights of `around_points`."""
    return np.asarray(grid.arch.ranks.sum(weights.any(axis=1)) > 0)
