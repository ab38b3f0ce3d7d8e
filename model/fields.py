"""`Field`: an array that knows its grid and its place in the cell."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..kernels import Array, index, kernel, launch
from .grids import CENTER, HALO, Grid
from .halos import clear_beyond_walls, fill_halos
from .operators import at, is_wet
from .regridding import interpolated

if TYPE_CHECKING:
    import xarray as xr


@kernel
def keep_the_sea(field: Any, values: Any, grid: Any, location: Any) -> None:
    j, i = index()
    value = at(0, j, i, grid, values)
    field[j, i] = value if is_wet(0, j, i, grid, location) else 0


class Field(Array):
    """Values at one `location` of every cell: `CENTER`, `U_FACE`, `V_FACE` or `CORNER`.

    It is an `Array`, so it can be passed to kernels, used in arithmetic and differentiated.
    """

    def __init__(self, grid: Grid, location: tuple[str, str] = CENTER, values: Any = None) -> None:
        if len(location) != 2 or not set(location) <= {"center", "face"}:
            raise ValueError(f"location must be 'center' or 'face' for y and x, not {location!r}")
        zeros = grid.arch.zeros(grid.shape, grid.dtype, HALO)
        super().__init__(zeros.arch, zeros.buffer, zeros.offset, zeros.layout)
        self.grid = grid
        self.location = (location[0], location[1])
        if values is not None:
            self.set(values)

    def set(self, values: Any) -> Self:
        """Take a number, an array, a function of `(x, y)` or a `DataArray`, which is interpolated.

        Land and walls become 0, and the halo is filled. An active value stays on the tape.
        """
        grid, values = self.grid, self._as_array(values)
        launch(grid.arch, grid, "xy", keep_the_sea, self, values, grid.metrics, self.location)
        clear_beyond_walls(grid, self)
        fill_halos(grid, self)
        return self

    def _as_array(self, values: Any) -> Any:
        """One number, or an array of the grid's shape that can be read while this is written."""
        grid = self.grid
        if callable(values):
            values = values(*np.meshgrid(*grid.nodes(self.location)[::-1]))
        if hasattr(values, "dims"):
            values = interpolated(values, grid, self.location)
        if isinstance(values, Field) and values.location != self.location:
            raise ValueError(f"a field at {self.location} cannot take one at {values.location}")
        if not isinstance(values, Array):
            values = np.ma.filled(np.ma.asarray(values, grid.dtype), np.nan)
        sizes = zip(values.shape[::-1], grid.shape[::-1], strict=False)
        if values.ndim > 2 or any(size not in (1, wanted) for size, wanted in sizes):
            raise ValueError(f"values of shape {values.shape} do not fit a grid of {grid.shape}")
        is_a_view = values is not self and getattr(values, "buffer", None) is self.buffer
        if is_a_view or values.shape not in ((), grid.shape):
            return grid.arch.zeros(grid.shape, grid.dtype) + values
        return values

    def fill_halos(self) -> None:
        fill_halos(self.grid, self)

    def to_xarray(self, name: str | None = None, **attributes: str) -> xr.DataArray:
        """A labelled copy on the field's own coordinates, missing over land and on walls."""
        import xarray as xr

        grid, dimensions = self.grid, self.grid.dimensions(self.location)
        coordinates = {}
        for axis, nodes in enumerate(grid.nodes(self.location)):
            labels: dict[str, Any] = {**grid.axis_attributes[axis], "axis": "YX"[axis]}
            if self.location[axis] == "face":
                labels["c_grid_axis_shift"] = -0.5
            coordinates[dimensions[axis]] = (dimensions[axis], nodes, labels)
        values = np.where(grid.is_wet(self.location), self.to_numpy(), np.nan)
        return xr.DataArray(values, coordinates, dimensions, name, attributes)

    @classmethod
    def from_xarray(
        cls, data: xr.DataArray, grid: Grid, location: tuple[str, str] | None = None
    ) -> Self:
        """The field for labelled data. By default, its dimensions' names give the location."""
        faces = grid.dimensions(("face", "face"))
        y, x = ("face" if name in data.dims else "center" for name in faces)
        return cls(grid, location or (y, x), data)
