"""`gather` joins the tiles that MPI ranks hold into one dataset for the whole grid."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from undertow.model.grids import Grid

if TYPE_CHECKING:
    import xarray as xr


def horizontal_axes(grid: Grid, dimensions: Iterable[Hashable]) -> dict[Hashable, int]:
    """Map each horizontal dimension among `dimensions` to its axis: 0 for y and 1 for x."""
    names = [grid.surface.dimensions((location, location)) for location in ("center", "face")]
    return {d: pair.index(d) for d in dimensions for pair in names if d in pair}


def gather(grid: Grid, dataset: xr.Dataset) -> xr.Dataset:
    """Join every rank's tile of a dataset into the global dataset, on rank 0.

    Every rank must call this, with the same variables. With one rank it returns `dataset` itself,
    so the same script runs with and without MPI.

    Parameters
    ----------
    grid : Grid
        The grid that the dataset is on, which says how it is divided among the ranks.
    dataset : xarray.Dataset
        This rank's tile, such as the result of `model.to_xarray()`. Horizontal dimensions must
        have the grid's names and come last. A variable without any is taken from rank 0.

    Returns
    -------
    xarray.Dataset
        On rank 0, the dataset for the whole grid. On the other ranks, `dataset` unchanged.

    Examples
    --------
    >>> import numpy as np
    >>> import xarray as xr
    >>> from undertow.kernels import CPU
    >>> from undertow.model import RectilinearGrid, gather
    >>> grid = RectilinearGrid(CPU(), (4, 5), x=(0, 1e6), y=(0, 1e6))
    >>> tile = xr.Dataset({"eta": (("y", "x"), np.zeros(grid.shape))})
    >>> gather(grid, tile).eta.shape
    (4, 5)
    """
    import xarray as xr

    if grid.arch.ranks.count == 1:
        return dataset
    variables = {}
    for name, variable in dataset.variables.items():
        values = variable.to_numpy()
        if axes := tuple(horizontal_axes(grid, variable.dims).values()):
            values = grid.tile.gathered(values, axes, to_all=False)
        variables[name] = variable.dims, values, variable.attrs
    if grid.arch.ranks.rank:
        return dataset
    return xr.Dataset(variables, attrs=dataset.attrs).set_coords([*dataset.coords])
