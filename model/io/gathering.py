"""Labelled results, from the ranks' tiles."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from undertow.model.grids import Grid

if TYPE_CHECKING:
    import xarray as xr


def horizontal_axes(grid: Grid, dimensions: Iterable[Hashable]) -> dict[Hashable, int]:
    """Those of the dimensions that run along y (0) or x (1)."""
    names = [grid.surface.dimensions((place, place)) for place in ("center", "face")]
    return {d: pair.index(d) for d in dimensions for pair in names if d in pair}


def gather(grid: Grid, dataset: xr.Dataset) -> xr.Dataset:
    """On rank 0, the dataset for the whole grid. The other ranks keep their tiles."""
    import xarray as xr

    if grid.arch.ranks.count == 1:
        return dataset
    whole = {}
    for name, variable in dataset.variables.items():
        values = variable.to_numpy()
        if axes := tuple(horizontal_axes(grid, variable.dims).values()):
            values = grid.tile.gathered(values, axes, to_all=False)
        whole[name] = variable.dims, values, variable.attrs
    if grid.arch.ranks.rank:
        return dataset
    return xr.Dataset(whole, attrs=dataset.attrs).set_coords([*dataset.coords])
