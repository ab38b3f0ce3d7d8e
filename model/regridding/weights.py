"""The weights that take a map to a grid's points: means where it is finer, else linear."""

from __future__ import annotations

from typing import Any

import numpy as np

from undertow.model.core.locations import Location
from undertow.model.core.types import Floats, Mask

from .axes import Horizontal, ordered
from .target import TargetGrid

_MOST_SAMPLES = 1_000_000


def linear_weights(nodes: Floats, targets: Floats) -> Floats:
    """A row for each target. One that is on a node takes exactly that node."""
    places = np.interp(targets, nodes, np.arange(nodes.size))
    places = np.where(np.abs(places - np.round(places)) < 1e-9, np.round(places), places)
    weights: Floats = np.maximum(0, 1 - np.abs(places[:, None] - np.arange(nodes.size)))
    return weights


def on_unit_sphere(lat: Floats, lon: Floats) -> Floats:
    lat, lon = np.broadcast_arrays(np.radians(lat), np.radians(lon))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


class RectilinearWeights:
    """For data with 1-D coordinates, an axis at a time."""

    def __init__(self, place: Horizontal, grid: TargetGrid, location: Location) -> None:
        (self.rows, finer_y), (self.columns, finer_x) = (
            _along_axis(place, grid, location, axis) for axis in range(2)
        )
        self.covered: Mask = np.outer(self.rows.any(axis=1), self.columns.any(axis=1))
        self.is_mean: Mask = np.outer(finer_y, finer_x)

    def __call__(self, values: Floats) -> Floats:
        return self.rows @ values @ self.columns.T


def _along_axis(
    place: Horizontal, grid: TargetGrid, location: Location, axis: int
) -> tuple[Floats, Mask]:
    """A row of weights for each target, empty beyond the data, and which rows are means."""
    from scipy import sparse

    given, (low, high) = (place.y, place.x)[axis], grid.bounds[axis]
    targets, step = grid.nodes(location)[axis][:, None], grid.spacing[axis]
    period = 360.0 if axis == 1 and place.is_spherical else None
    if period is None and grid.is_periodic(axis) and np.ptp(given) <= (high - low) * (1 + 1e-9):
        period = high - low
    nodes, order = ordered(given, period, low)
    if period:
        nodes, order = np.concatenate([nodes - period, nodes, nodes + period]), np.tile(order, 3)
    starts, stops = _edges(nodes, step)

    slack = 0.01 * (stops - starts)
    is_inside = (starts - slack <= targets) & (targets <= stops + slack)
    linear = linear_weights(nodes, targets[:, 0])
    # Beside a hole in the data, such as the rest of the globe, nothing comes from its far side.
    piece = np.cumsum(np.append(0, starts[1:] - stops[:-1] > slack[1:]))
    linear *= piece == piece[is_inside.argmax(axis=1), None]
    linear *= is_inside.any(axis=1, keepdims=True)

    first, last = grid.extents(location, axis)
    overlap = np.minimum(stops, last[:, None]) - np.maximum(starts, first[:, None])
    overlap[overlap < 1e-6 * step] = 0
    is_finer = overlap @ (stops - starts) < 0.999 * step * overlap.sum(axis=1)
    if given.size == targets.size:  # uneven rows, such as a Gaussian grid's own, stay as they are
        is_finer &= np.abs(np.sort(given) - targets[:, 0]).max() > 1e-3 * step
    if axis == 0 and place.is_spherical:
        overlap *= np.cos(np.radians(nodes))
    weights = np.where(is_finer[:, None], overlap, linear)
    in_file = (np.ones(order.size), (np.arange(order.size), order))
    return weights @ sparse.csr_array(in_file, shape=(order.size, given.size)), is_finer


def _edges(nodes: Floats, default_width: float) -> tuple[Floats, Floats]:
    """Each node's cell reaches halfway to its neighbours, but not across a hole in the data."""
    gaps = np.diff(nodes) if nodes.size > 1 else np.array([default_width])
    before, after = np.append(gaps[0], gaps)[: nodes.size], np.append(gaps, gaps[-1])[: nodes.size]
    longest = 3 * np.minimum(before, after)
    before, after = (np.where(side > longest, longest / 3, side) for side in (before, after))
    return nodes - before / 2, nodes + after / 2


class CurvilinearWeights:
    """For 2-D latitude and longitude: bilinear samples, as many to a cell as the data has."""

    def __init__(self, place: Horizontal, grid: TargetGrid, location: Location) -> None:
        from scipy import sparse

        mesh, self.shape = _Mesh(on_unit_sphere(place.y, place.x)), grid.shape
        (lat, lon), size = grid.nodes(location), grid.shape[0] * grid.shape[1]
        most = max(1, int(np.sqrt(_MOST_SAMPLES / size)))
        counts = np.clip(np.ceil(np.radians(grid.spacing) / mesh.spacing - 0.25), 1, most)
        lat, lon = (
            nodes[:, None] + step * ((np.arange(count) + 0.5) / count - 0.5)
            for nodes, step, count in zip((lat, lon), grid.spacing, counts, strict=True)
        )
        samples = on_unit_sphere(lat[:, None, :, None], lon[None, :, None, :]).reshape(-1, 3)
        inside, corners, shares = mesh.around(samples)
        shares *= np.hypot(samples[inside, 0], samples[inside, 1])  # the cosine of latitude
        cells = np.tile(inside // int(counts.prod()), 4)
        self.matrix: Any = sparse.csr_array(
            (shares.ravel(), (cells, corners.ravel())), shape=(size, place.y.size)
        )
        self.covered: Mask = self(np.ones(place.y.shape)) > 0
        self.is_mean: Mask = np.full(self.shape, counts.min() > 1)

    def __call__(self, values: Floats) -> Floats:
        return np.asarray(self.matrix @ values.ravel()).reshape(self.shape)


class _Mesh:
    """Points on the unit sphere, in rows and columns."""

    def __init__(self, points: Floats) -> None:
        from scipy.spatial import KDTree

        self.shape = points.shape[:2]
        tangents = np.stack([_shorter_difference(points, axis) for axis in range(2)], axis=2)
        self.points, self.tangents = points.reshape(-1, 3), tangents.reshape(-1, 2, 3)
        lengths = np.linalg.norm(self.tangents, axis=-1)
        (self.usable,) = np.nonzero(lengths.min(axis=1) > 0)
        self.spacing = float(np.median(lengths[self.usable]))
        self.reach = 2 * lengths[self.usable].max()
        self.tree = KDTree(self.points[self.usable], balanced_tree=False)

    def around(self, targets: Floats) -> tuple[Any, Any, Floats]:
        """The indices of the targets on the mesh, and four points and their weights for each."""
        distance, nearest = self.tree.query(targets, distance_upper_bound=self.reach)
        (inside,) = np.nonzero(np.isfinite(distance))
        nearest = self.usable[nearest[inside]]
        tangents = self.tangents[nearest]
        gram = tangents @ tangents.transpose(0, 2, 1) * (1 + 1e-9 * np.eye(2))
        along = tangents @ (targets[inside] - self.points[nearest])[..., None]
        steps = np.linalg.solve(gram, along)[..., 0].T
        last = np.array(self.shape)[:, None] - 1
        places = np.array(np.unravel_index(nearest, self.shape)) + steps
        # An edge cell reaches half a step out, and a little more where a seam is skewed.
        is_near = ((places > -0.75) & (places < last + 0.75) & (np.abs(steps) < 2)).all(axis=0)
        places = np.clip(places[:, is_near], 0, last)
        j, i = first = np.minimum(places.astype(int), last - 1)
        y, x = places - first
        corners = (
            j * self.shape[1] + i + np.array([0, 1, self.shape[1], self.shape[1] + 1])[:, None]
        )
        shares = np.array([(1 - y) * (1 - x), (1 - y) * x, y * (1 - x), y * x])
        return inside[is_near], corners, shares


def _shorter_difference(points: Floats, axis: int) -> Floats:
    """The shorter of the steps to either neighbour, since one may be a jump or be missing."""
    steps = np.diff(points, axis=axis, prepend=np.nan, append=np.nan)
    steps[~steps.any(axis=-1)] = np.nan
    before, after = np.delete(steps, -1, axis), np.delete(steps, 0, axis)
    lengths = [np.nan_to_num(np.linalg.norm(s, axis=-1), nan=np.inf) for s in (before, after)]
    return np.where((lengths[0] < lengths[1])[..., None], before, after)
