"""Weights that map source data to the points of a grid.

They average where the source is finer than the grid, and interpolate linearly elsewhere. Both
classes are called with a 2-D map and return its weighted sums, which the caller must normalise.
Their `covered` mask marks the points that the source reaches, and `is_mean` those that average it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from undertow.model.core.locations import Location
from undertow.model.core.types import Floats, Mask

from .axes import Horizontal, ordered
from .target import TargetGrid

_MAX_SAMPLES = 1_000_000


def linear_weights(nodes: Floats, targets: Floats) -> Floats:
    """Return the matrix of linear interpolation from increasing `nodes` to `targets`.

    It has a row for each target. A target on a node takes exactly that node's value, and one
    beyond the ends takes the nearest.
    """
    positions = np.interp(targets, nodes, np.arange(nodes.size))
    positions = np.where(
        np.abs(positions - np.round(positions)) < 1e-9, np.round(positions), positions
    )
    weights: Floats = np.maximum(0, 1 - np.abs(positions[:, None] - np.arange(nodes.size)))
    return weights


def on_unit_sphere(lat: Floats, lon: Floats) -> Floats:
    """Convert degrees to Cartesian points on the unit sphere, along a new last axis of length 3."""
    lat, lon = np.broadcast_arrays(np.radians(lat), np.radians(lon))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


class RectilinearWeights:
    """These weights regrid data that has 1-D coordinates, one axis at a time."""

    def __init__(self, source: Horizontal, grid: TargetGrid, location: Location) -> None:
        (self.rows, finer_y), (self.columns, finer_x) = (
            _axis_weights(source, grid, location, axis) for axis in range(2)
        )
        self.covered: Mask = np.outer(self.rows.any(axis=1), self.columns.any(axis=1))
        self.is_mean: Mask = np.outer(finer_y, finer_x)

    def __call__(self, values: Floats) -> Floats:
        """Return the weighted sum of a source map at each point of the grid."""
        return self.rows @ values @ self.columns.T


def _axis_weights(
    source: Horizontal, grid: TargetGrid, location: Location, axis: int
) -> tuple[Floats, Mask]:
    """Return the weights along one axis, and a mask of the targets that average the source.

    The weights have a row for each target, which is zero if the target lies beyond the data.
    """
    from scipy import sparse

    coordinates, (low, high) = (source.y, source.x)[axis], grid.bounds[axis]
    targets, step = grid.nodes(location)[axis][:, None], grid.spacing[axis]
    period = 360.0 if axis == 1 and source.is_spherical else None
    if (
        period is None
        and grid.is_periodic(axis)
        and np.ptp(coordinates) <= (high - low) * (1 + 1e-9)
    ):
        period = high - low
    nodes, order = ordered(coordinates, period, low)
    if period:
        nodes, order = np.concatenate([nodes - period, nodes, nodes + period]), np.tile(order, 3)
    starts, stops = _cell_edges(nodes, step)

    tolerance = 0.01 * (stops - starts)
    is_inside = (starts - tolerance <= targets) & (targets <= stops + tolerance)
    linear = linear_weights(nodes, targets[:, 0])
    # Do not interpolate across a hole in the data, such as the rest of the globe around a region.
    segment = np.cumsum(np.append(0, starts[1:] - stops[:-1] > tolerance[1:]))
    linear *= segment == segment[is_inside.argmax(axis=1), None]
    linear *= is_inside.any(axis=1, keepdims=True)

    first, last = grid.extents(location, axis)
    overlap = np.minimum(stops, last[:, None]) - np.maximum(starts, first[:, None])
    overlap[overlap < 1e-6 * step] = 0
    is_finer = overlap @ (stops - starts) < 0.999 * step * overlap.sum(axis=1)
    if (
        coordinates.size == targets.size
    ):  # uneven rows, such as a Gaussian grid's own, stay as they are
        is_finer &= np.abs(np.sort(coordinates) - targets[:, 0]).max() > 1e-3 * step
    if axis == 0 and source.is_spherical:
        overlap *= np.cos(np.radians(nodes))
    weights = np.where(is_finer[:, None], overlap, linear)
    to_source_order = (np.ones(order.size), (np.arange(order.size), order))
    return weights @ sparse.csr_array(
        to_source_order, shape=(order.size, coordinates.size)
    ), is_finer


def _cell_edges(nodes: Floats, default_width: float) -> tuple[Floats, Floats]:
    """Return the edges of each node's cell: halfway to its neighbours, but not across a hole."""
    gaps = np.diff(nodes) if nodes.size > 1 else np.array([default_width])
    before, after = np.append(gaps[0], gaps)[: nodes.size], np.append(gaps, gaps[-1])[: nodes.size]
    longest = 3 * np.minimum(before, after)
    before, after = (np.where(side > longest, longest / 3, side) for side in (before, after))
    return nodes - before / 2, nodes + after / 2


class CurvilinearWeights:
    """These weights regrid data that has 2-D latitudes and longitudes.

    Each cell of the grid averages bilinear samples, which are about as dense as the source points.
    """

    def __init__(self, source: Horizontal, grid: TargetGrid, location: Location) -> None:
        from scipy import sparse

        mesh, self.shape = _Mesh(on_unit_sphere(source.y, source.x)), grid.shape
        (lat, lon), size = grid.nodes(location), grid.shape[0] * grid.shape[1]
        max_count = max(1, int(np.sqrt(_MAX_SAMPLES / size)))
        counts = np.clip(np.ceil(np.radians(grid.spacing) / mesh.spacing - 0.25), 1, max_count)
        lat, lon = (
            nodes[:, None] + step * ((np.arange(count) + 0.5) / count - 0.5)
            for nodes, step, count in zip((lat, lon), grid.spacing, counts, strict=True)
        )
        samples = on_unit_sphere(lat[:, None, :, None], lon[None, :, None, :]).reshape(-1, 3)
        inside, corners, weights = mesh.bilinear_stencils(samples)
        weights *= np.hypot(samples[inside, 0], samples[inside, 1])  # the cosine of latitude
        cells = np.tile(inside // int(counts.prod()), 4)
        self.matrix = sparse.csr_array(
            (weights.ravel(), (cells, corners.ravel())), shape=(size, source.y.size)
        )
        self.covered: Mask = self(np.ones(source.y.shape)) > 0
        self.is_mean: Mask = np.full(self.shape, counts.min() > 1)

    def __call__(self, values: Floats) -> Floats:
        """Return the weighted sum of a source map at each point of the grid."""
        return np.asarray(self.matrix @ values.ravel()).reshape(self.shape)


class _Mesh:
    """A mesh holds rows and columns of points on the unit sphere, and locates others among them."""

    def __init__(self, points: Floats) -> None:
        from scipy.spatial import KDTree

        self.shape = points.shape[:2]
        tangents = np.stack([shorter_difference(points, axis) for axis in range(2)], axis=2)
        self.points, self.tangents = points.reshape(-1, 3), tangents.reshape(-1, 2, 3)
        lengths = np.linalg.norm(self.tangents, axis=-1)
        (self.usable,) = np.nonzero(lengths.min(axis=1) > 0)
        self.spacing = float(np.median(lengths[self.usable]))
        self.search_radius = 2 * lengths[self.usable].max()
        self.tree = KDTree(self.points[self.usable], balanced_tree=False)

    def bilinear_stencils(
        self, targets: Floats
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
        """Return the indices of the targets in the mesh, with four corners and weights each."""
        distance, nearest = self.tree.query(targets, distance_upper_bound=self.search_radius)
        (inside,) = np.nonzero(np.isfinite(distance))
        nearest = self.usable[nearest[inside]]
        # Solve by least squares for the offset from the nearest point, in rows and columns.
        tangents = self.tangents[nearest]
        gram = tangents @ tangents.transpose(0, 2, 1) * (1 + 1e-9 * np.eye(2))
        along = tangents @ (targets[inside] - self.points[nearest])[..., None]
        steps = np.linalg.solve(gram, along)[..., 0].T
        last = np.array(self.shape)[:, None] - 1
        positions = np.array(np.unravel_index(nearest, self.shape)) + steps
        # An edge cell reaches half a step out, and a little more where a seam is skewed.
        is_near = ((positions > -0.75) & (positions < last + 0.75) & (np.abs(steps) < 2)).all(
            axis=0
        )
        positions = np.clip(positions[:, is_near], 0, last)
        j, i = first = np.minimum(positions.astype(int), last - 1)
        y, x = positions - first
        corners = (
            j * self.shape[1] + i + np.array([0, 1, self.shape[1], self.shape[1] + 1])[:, None]
        )
        weights = np.array([(1 - y) * (1 - x), (1 - y) * x, y * (1 - x), y * x])
        return inside[is_near], corners, weights


def shorter_difference(points: Floats, axis: int) -> Floats:
    """Return the shorter step to either neighbour, since one may cross a seam or be missing."""
    steps = np.diff(points, axis=axis, prepend=np.nan, append=np.nan)
    steps[~steps.any(axis=-1)] = np.nan
    before, after = np.delete(steps, -1, axis), np.delete(steps, 0, axis)
    lengths = [np.nan_to_num(np.linalg.norm(s, axis=-1), nan=np.inf) for s in (before, after)]
    return np.where((lengths[0] < lengths[1])[..., None], before, after)
