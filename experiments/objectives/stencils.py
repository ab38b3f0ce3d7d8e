"""Turn boxes and points into weights on the cells of a grid."""

from __future__ import annotations

import inspect
import itertools
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from undertow.model import Field
from undertow.model.core.locations import CENTER, Location
from undertow.model.core.types import FieldLike, Floats, Mask
from undertow.model.grids import Grid, SphericalGrid

#: The two edges of a box along one axis, or None for the whole axis.
Edges: TypeAlias = tuple[float, float] | None


def _period(grid: Grid, axis: int) -> float | None:
    """Return the period of y (axis 0) or x (axis 1), or None if positions do not repeat."""
    if axis == 1 and isinstance(grid, SphericalGrid):
        return 360.0
    return float(np.ptp(grid.bounds[axis])) if grid.surface.is_periodic(axis) else None


def axis_limits(grid: Grid, axis: int, given: Edges) -> tuple[float, float]:
    """Return the low and high edges of a range of y (axis 0) or x (axis 1).

    On a periodic axis, a range that runs backwards crosses the seam.
    """
    if given is None:
        return grid.bounds[axis]
    if np.shape(given) != (2,) or not np.isfinite(given).all():
        raise ValueError(f"{'yx'[axis]} must be a pair of edges or None, not {given!r}")
    low, high = map(float, given)
    if high < low and (period := _period(grid, axis)):
        return low, high + period
    return min(low, high), max(low, high)


def sizes_in_box(grid: Grid, location: Location, x: Edges, y: Edges, z: Edges) -> Floats:
    """Return the sea area of each cell that lies in a box, or its volume on a grid with levels."""
    fractions = []
    for axis, given in enumerate((y, x)):
        (low, high), period = axis_limits(grid, axis, given), _period(grid, axis)
        # On a periodic axis, also overlap the box with each cell's nearby periodic images.
        shifts = (period or 0) * np.arange(-2, 3 if period else -1)[:, None]
        first, last = grid.extents(location, axis)
        parts, (start, stop) = [(first, last)], grid.bounds[axis]
        if grid.surface.is_periodic(axis) and not np.isclose(stop - start, period or 0):
            # In a re-entrant sector, what lies before the seam is also at the far end.
            parts.append((first + (stop - start), np.full_like(last, stop)))
        inside = sum(
            (np.minimum(b + shifts, high) - np.maximum(a + shifts, low)).clip(0).sum(axis=0)
            for a, b in parts
        )
        fractions.append(np.minimum(inside / (last - first), 1))
    sizes = np.outer(*fractions) * grid.areas(location) * grid.is_wet(location)
    if grid.z_faces:
        sizes = sizes * thicknesses_between(grid, location, z)
    if not grid.arch.ranks.any(sizes.any()):
        medium = "sea" if grid.is_staggered else "air"
        raise ValueError(f"the box x={x}, y={y}, z={z} holds no {medium} on {grid}{z_hint(grid)}")
    return np.asarray(sizes)


def z_hint(grid: Grid) -> str:
    """Return a reminder of what `z` is, if it is not a height."""
    if (name := grid.vertical.name) == "z":
        return ""
    return f"; z is the {name}, from {grid.z_faces[0]:g} to {grid.z_faces[-1]:g}"


def thicknesses_between(grid: Grid, location: Location, z: Edges) -> Floats:
    """Return the thickness of each cell that lies between two heights, or two positive depths."""
    if z is not None and np.shape(z) != (2,):
        raise ValueError(f"z must be a pair of heights or None, not {z!r}")
    bottom, top = (-np.inf, 0) if z is None else np.sort(z if min(z) < 0 else np.negative(z))
    h, above = grid.thicknesses(location), -np.abs(grid.z_faces[:-1])
    if grid.place(location)[0] == "face":
        above[1:] = -np.abs(grid.nodes()[0][:-1])
    above = above[:, None, None]
    return np.asarray((np.minimum(above, top) - np.maximum(above - h, bottom)).clip(0))


def mask_weights(grid: Grid, location: Location, mask: FieldLike) -> Floats:
    """Return a mask of the cells as weights at a location. A face takes the mean of its cells."""
    if callable(mask):
        arguments = inspect.signature(mask).parameters.values()
        is_a_map = sum(argument.default is argument.empty for argument in arguments) == 2
    else:
        is_a_map = np.ndim(mask) == 2
    own = grid.surface if is_a_map else grid
    try:
        # A missing value is outside the region, and must not be filled from its neighbours.
        field = Field(own, CENTER, mask.fillna(0).astype(float) if hasattr(mask, "dims") else mask)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the mask does not fit the field: {error}") from None
    weights = np.nan_to_num(field.to_numpy(halo=True).astype(float))
    if grid.arch.ranks.any(weights.min() < -1e-6 or weights.max() > 1 + 1e-6):
        raise ValueError("a mask must lie from 0 to 1; to choose one region, use `mask == number`")
    for axis, place in enumerate(own.place(location[-field.ndim :])):
        if place == "face":
            weights = (weights + np.roll(weights, 1, axis)) / 2
    return np.asarray(weights[tuple(slice(width, -width) for width in own.halo)])


def is_on_grid(grid: Grid, x: Floats, y: Floats, z: Floats) -> Mask:
    """Return whether each point lies within the grid's edges, on land or in the sea."""
    faces = np.abs(grid.z_faces)
    inside = (
        (faces[0] <= np.abs(z)) & (np.abs(z) <= faces[-1]) if faces.size else np.ones(len(x), bool)
    )
    for axis, given in enumerate((y, x)):
        (low, high), given = grid.bounds[axis], wrap(grid, axis, given)
        inside &= (low <= given) & (given <= high)
    return inside


def wrap(grid: Grid, axis: int, given: Floats) -> Floats:
    """Return positions along y (axis 0) or x (axis 1), moved by whole periods onto the grid."""
    low, period = grid.bounds[axis][0], _period(grid, axis)
    return (given - low) % period + low if period else given


def interpolation_weights(
    grid: Grid, location: Location, x: Floats, y: Floats, z: Floats
) -> tuple[NDArray[np.int64], Floats]:
    """Return the cells that interpolate linearly to each point, and their weights.

    The cells have shape `(point, corner, axis)`, and the weights `(point, corner)`. Land and the
    cells of other ranks have a weight of 0. So all the weights are 0 for a point that is off the
    grid or has no sea around it.
    """
    # Find each point's position along each axis, as a fractional index into the whole grid.
    positions, inside = [], is_on_grid(grid, x, y, z)
    if grid.z_faces:
        levels = np.abs(grid.nodes(location)[0])
        positions.append(np.interp(np.abs(z), levels, np.arange(levels.size)))
    for axis, (given, nodes) in enumerate(
        zip((y, x), grid.whole.nodes(location[-2:]), strict=True)
    ):
        given = wrap(grid, axis, given)
        if grid.surface.is_periodic(axis):
            positions.append((given - nodes[0]) / grid.spacing[axis])
        else:
            positions.append(np.interp(given, nodes, np.arange(nodes.size)))
    below, fraction = np.divmod(np.nan_to_num(np.transpose(positions))[:, None], 1)
    corners = np.array([*itertools.product((0, 1), repeat=len(positions))])
    whole, first = (*grid.shape[:-2], *grid.tile.whole), (0, *(s.start for s in grid.tile.window))
    cells = (below.astype(np.int64) + corners) % whole - first[-len(whole) :]
    is_local = ((cells >= 0) & (cells < grid.shape)).all(axis=2)
    cells *= is_local[..., None]
    weights = np.where(corners, fraction, 1 - fraction).prod(axis=2) * inside[:, None] * is_local
    weights *= grid.is_wet(location)[tuple(np.moveaxis(cells, 2, 0))]
    total = grid.arch.ranks.sum(weights.sum(axis=1, keepdims=True))
    return cells, weights / np.where(total > 1e-9, total, np.inf)


def is_in_sea(grid: Grid, weights: Floats) -> Mask:
    """Return whether each point has sea around it on any rank, given its interpolation weights."""
    return np.asarray(grid.arch.ranks.sum(weights.any(axis=1)) > 0)
