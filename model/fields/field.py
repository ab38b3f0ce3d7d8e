"""`Field`: an array that knows its grid and its place in the cell."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from undertow.kernels import Array, index, kernel, launch
from undertow.kernels.extend import CuPyArray
from undertow.model.boundaries.halos import clear_beyond_walls, fill_halos
from undertow.model.core.locations import CENTER, Location
from undertow.model.grids import Grid
from undertow.model.operators.horizontal import at, is_wet
from undertow.model.regridding.interpolation import regrid

if TYPE_CHECKING:
    import xarray as xr


@kernel
def keep_the_sea(field: Any, values: Any, grid: Any, location: Any) -> None:
    k, j, i = (0, *index())[-3:]
    value = at(k, j, i, grid, values)
    field[index()] = value if is_wet(k, j, i, grid, location) else 0


class Field(Array):
    """Values at one `location` of every cell: `CENTER`, `U_FACE`, `V_FACE`, `W_FACE` or `CORNER`.

    It is an `Array`, so it can be passed to kernels, used in arithmetic and differentiated.
    """

    def __init__(self, grid: Grid, location: Location = CENTER, values: Any = None) -> None:
        zeros = grid.arch.zeros(grid.shape, grid.dtype, grid.halo)
        super().__init__(zeros.arch, zeros.buffer, zeros.offset, zeros.layout)
        self.grid = grid
        self.location = grid.place(location)
        if values is not None:
            self.set(values)

    def set(self, values: Any) -> Self:
        """Take a number, an array, a function of `(x, y)` or `(x, y, z)`, or a `DataArray`.

        Land and walls become 0, and the halo is filled. An active value stays on the tape.
        """
        grid, values = self.grid, self._as_array(values)
        launch(grid.arch, grid, grid.shape, keep_the_sea, self, values, grid.metrics, self.location)
        clear_beyond_walls(grid, self)
        fill_halos(grid, self)
        return self

    def _as_array(self, values: Any) -> Any:
        """An array of the grid's shape that can be read while this is written."""
        grid = self.grid
        if callable(values):
            values = values(*np.meshgrid(*grid.nodes(self.location), indexing="ij")[::-1])
        if hasattr(values, "dims"):
            values = regrid(values, grid, self.location)
        if hasattr(values, "records"):
            raise TypeError("this input cannot vary in time")
        if isinstance(values, Field) and values.location != self.location[-values.ndim :]:
            raise ValueError(f"a field at {self.location} cannot take one at {values.location}")
        if isinstance(values, CuPyArray):
            values = Array.borrow(values)
        if not isinstance(values, Array):
            values = np.ma.filled(grid.tile.own(np.ma.asarray(values)).astype(grid.dtype), np.nan)
        elif not values.is_share and grid.tile.shape != grid.tile.whole:
            sizes = zip(values.shape[::-1], grid.tile.whole[::-1], strict=False)
            if any(n not in (1, whole) for n, whole in sizes):
                raise ValueError(
                    f"an Array that is not distributed must fit the whole grid, {grid.tile.whole}; "
                    "make one for the tile with `grid.arch`"
                )
            values = grid.tile.own(values)
        sizes = zip(values.shape[::-1], grid.shape[::-1], strict=False)
        # With as many levels as columns, a profile would pass for a row.
        is_profile = values.shape == grid.shape[:-2] and values.size > 1
        if is_profile or values.ndim > self.ndim or any(n not in (1, own) for n, own in sizes):
            hint = "; a profile has the shape (nz, 1, 1), and a row (1, 1, nx)" * is_profile
            raise ValueError(
                f"values of shape {values.shape} do not fit a grid of {grid.shape}{hint}"
            )
        # Laid out as a field is, values share the compiled kernel that copies one.
        if not isinstance(values, Array) and values.ndim:
            return grid.arch.array(np.broadcast_to(values, grid.shape), grid.halo)
        is_a_view = values is not self and getattr(values, "buffer", None) is self.buffer
        if is_a_view or values.shape != grid.shape:
            spread = grid.arch.zeros(grid.shape, grid.dtype, grid.halo)
            spread[...] = values
            return spread
        return values

    def to_xarray(self, name: str | None = None, **attributes: str) -> xr.DataArray:
        """A labelled copy of this rank's tile, missing over land and on walls."""
        import xarray as xr

        coordinates = self.grid.coordinates(self.location)
        values = np.where(self.grid.is_wet(self.location), self.to_numpy(), np.nan)
        return xr.DataArray(values, coordinates, tuple(coordinates), name, attributes)

    @classmethod
    def from_xarray(cls, data: xr.DataArray, grid: Grid, location: Location | None = None) -> Self:
        """The field for labelled data. By default, its dimensions' names give the location."""
        faces = grid.dimensions(("face",) * len(grid.shape))
        named = tuple("face" if name in data.dims else "center" for name in faces)
        return cls(grid, location or named, data)
