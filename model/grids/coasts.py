"""Tools that clean up a land mask: closing a strait, and removing lakes and cut-off seas."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from undertow.model.core.types import Mask

from .base import Grid


def barrier(grid: Grid, points: Sequence[tuple[float, float]]) -> Mask:
    """Return the mask of the cells along a line, to close a strait or an isthmus.

    If these cells are made land, no water can cross the line. Use this where a coarse grid would
    otherwise join two seas, as at Panama.

    Parameters
    ----------
    grid : Grid
        The grid whose cells to mark. Its land and levels are ignored.
    points : sequence of tuple of float
        Two or more vertices of the line: `(x, y)` in m, or `(longitude, latitude)` in degrees.
        The line wraps around a periodic x axis. Any other part outside the grid is ignored.

    Returns
    -------
    numpy.ndarray of bool
        True along the line, of shape `(ny, nx)`. It covers the whole grid, even if that is
        distributed.

    Examples
    --------
    >>> from undertow.kernels import CPU
    >>> from undertow.model import RectilinearGrid, barrier
    >>> grid = RectilinearGrid(CPU(), (2, 4), x=(0, 4), y=(0, 2))
    >>> barrier(grid, [(1.5, 0), (1.5, 2)]).astype(int)
    array([[0, 1, 0, 0],
           [0, 1, 0, 0]])
    """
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
    """Return the largest connected body of water in a mask, without lakes and cut-off seas.

    Two cells are connected if they share a face, including one across a periodic boundary. The
    largest body is the one with the most cells.

    Parameters
    ----------
    grid : Grid
        The grid, which says which axes are periodic. Its own land is ignored.
    wet : numpy.ndarray of bool
        True in the sea, with the shape `(ny, nx)` of the whole grid.

    Returns
    -------
    numpy.ndarray of bool
        True in the largest body of water, with the shape of `wet`.

    Examples
    --------
    >>> import numpy as np
    >>> from undertow.kernels import CPU
    >>> from undertow.model import RectilinearGrid, connected_ocean
    >>> grid = RectilinearGrid(CPU(), (1, 4), x=(0, 4), y=(0, 1))
    >>> connected_ocean(grid, np.array([[True, False, True, True]]))
    array([[False, False,  True,  True]])
    """
    grid = grid.whole
    from scipy import sparse

    cell_ids = np.arange(wet.size).reshape(wet.shape)
    links = []
    for axis in range(2):
        is_open = wet & np.roll(wet, 1, axis)
        np.moveaxis(is_open, axis, 0)[0] &= grid.is_periodic(axis)
        links.append([cell_ids[is_open], np.roll(cell_ids, 1, axis)[is_open]])
    ends = np.concatenate(links, axis=1)
    graph = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(wet.size, wet.size))
    basins = sparse.csgraph.connected_components(graph, directed=False)[1].reshape(wet.shape)
    ocean: Mask = wet & (basins == np.bincount(basins[wet], minlength=1).argmax())
    return ocean
