"""Making a land mask fit to run on."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from undertow.model.core.types import Mask

from .base import Grid


def barrier(grid: Grid, points: Sequence[tuple[float, float]]) -> Mask:
    """The cells along a line through `(x, y)` points. As land, they let no water across it."""
    grid = grid.whole
    (south, _), (west, _) = grid.bounds
    cells = np.zeros(grid.shape, bool)
    in_cells = (np.array(points)[:, ::-1] - (south, west)) / grid.spacing
    for start, end in itertools.pairwise(in_cells):
        samples = np.linspace(start, end, 2 + int(4 * np.abs(end - start).max()))
        j, i = np.floor(samples).astype(int).T
        i = i % grid.shape[1] if grid.is_periodic(1) else i
        inside = (j >= 0) & (j < grid.shape[0]) & (i >= 0) & (i < grid.shape[1])
        cells[j[inside], i[inside]] = True
    return cells


def connected_ocean(grid: Grid, wet: Mask) -> Mask:
    """The largest body of water whose cells share faces, across periodic edges too."""
    grid = grid.whole
    from scipy import sparse

    number = np.arange(wet.size).reshape(wet.shape)
    links = []
    for axis in range(2):
        is_open = wet & np.roll(wet, 1, axis)
        np.moveaxis(is_open, axis, 0)[0] &= grid.is_periodic(axis)
        links.append([number[is_open], np.roll(number, 1, axis)[is_open]])
    ends = np.concatenate(links, axis=1)
    graph = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(wet.size, wet.size))
    bodies = sparse.csgraph.connected_components(graph, directed=False)[1].reshape(wet.shape)
    ocean: Mask = wet & (bodies == np.bincount(bodies[wet], minlength=1).argmax())
    return ocean
