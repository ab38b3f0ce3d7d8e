"""The `Field` class: an array that knows its grid and its location in the cell."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from undertow.kernels import Array, index, kernel, launch
from undertow.kernels.extend import CuPyArray, KernelArray, borrow
from undertow.model.boundaries.halos import clear_beyond_walls, fill_halos
from undertow.model.core.locations import CENTER, Location
from undertow.model.core.types import FieldLike
from undertow.model.grids import Grid
from undertow.model.grids.metrics import Metrics
from undertow.model.operators.horizontal import at, is_wet
from undertow.model.regridding.interpolation import regrid

if TYPE_CHECKING:
    import xarray as xr


@kernel
def keep_the_sea(
    field: KernelArray, values: KernelArray, grid: Metrics, location: Location
) -> None:
    """Copy `values` into `field` at wet points, and write 0 at dry ones."""
    k, j, i = (0, *index())[-3:]
    value = at(k, j, i, grid, values)
    field[index()] = value if is_wet(k, j, i, grid, location) else 0


class Field(Array):
    """A field holds one value for each cell of a grid, at one location in the cell.

    It is an `Array`, so it can be passed to kernels, used in arithmetic and differentiated. It has
    the shape, precision and halo of its grid, and is indexed by `[j, i]` or `[k, j, i]`: level
    from the surface down, row from the south, and column from the west.

    Parameters
    ----------
    grid : Grid
        The grid. For a field without levels on a grid that has them, pass `grid.surface`.
    location : tuple of str, default CENTER
        Where the values lie in each cell: `CENTER`, `U_FACE` (west), `V_FACE` (south), `W_FACE`
        (top) or `CORNER` (south-west).
    values : float, array, callable or xarray.DataArray, optional
        The initial values, in any form that `set` takes. By default the field is zero.

    Attributes
    ----------
    grid : Grid
        The grid of the field.
    location : tuple of str
        "center" or "face" for each axis.

    Examples
    --------
    The first u face is the western wall, so its value is 0:

    >>> from undertow.kernels import CPU
    >>> from undertow.model import U_FACE, Field, RectilinearGrid
    >>> grid = RectilinearGrid(CPU(), (1, 4), x=(0, 4), y=(0, 1))
    >>> u = Field(grid, U_FACE, lambda x, y: 10 + x)
    >>> u.to_numpy()
    array([[ 0., 11., 12., 13.]])
    >>> u.to_xarray("u", units="m s-1").dims
    ('y', 'x_u')
    """

    def __init__(self, grid: Grid, location: Location = CENTER, values: FieldLike = None) -> None:
        zeros = grid.arch.zeros(grid.shape, grid.dtype, grid.halo)
        super().__init__(zeros.arch, zeros.buffer, zeros.offset, zeros.layout)
        self.grid = grid
        self.location = grid.place(location)
        if values is not None:
            self.set(values)

    def set(self, values: FieldLike) -> Self:
        """Overwrite the field, set it to 0 on land and walls, and fill its halo.

        If `values` is an `Array` that is being differentiated, the gradient flows through.

        Parameters
        ----------
        values : float, array, callable or xarray.DataArray
            The new values, in one of these forms:

            * A number.
            * A NumPy array, a CuPy array or an `Array` that broadcasts to `(ny, nx)` or
              `(nz, ny, nx)`. A vertical profile must have the shape `(nz, 1, 1)`.
            * A `Field` at the same location.
            * A function of `(x, y)`, or of `(x, y, z)` on a grid with levels. It is called once,
              with NumPy arrays of the coordinates of all the points. `x` and `y` are in m, or are
              longitude and latitude in degrees. `z` is the height in m, negative in the sea.
            * A `DataArray` with coordinates, which goes through `regrid`.

        Returns
        -------
        Field
            This field.

        Raises
        ------
        ValueError
            If the values do not fit the grid, or are a `Field` at another location.
        TypeError
            If the values are a `TimeSeries`.
        """
        grid, values = self.grid, self._as_array(values)
        launch(grid.arch, grid, grid.shape, keep_the_sea, self, values, grid.metrics, self.location)
        clear_beyond_walls(grid, self)
        fill_halos(grid, self)
        return self

    def _evaluate(self, function: Callable[..., Any]) -> Any:
        """Call a function of position on the coordinates of all the field's points."""
        coordinates = np.meshgrid(*self.grid.nodes(self.location), indexing="ij")[::-1]
        try:
            return function(*coordinates)
        except TypeError as error:
            names = ", ".join("xyz"[: len(coordinates)])
            raise TypeError(
                f"{error}. The function for this field is called as `f({names})`, with a NumPy "
                "array of each coordinate"
            ) from error

    def _as_array(self, values: FieldLike) -> Any:
        """Convert `values` to a scalar or a grid-shaped array that is safe to copy from."""
        grid = self.grid
        if isinstance(values, str | os.PathLike):
            raise ValueError(
                f"a field takes numbers, not {values!r}; read a file with `read_field` first"
            )
        if callable(values):
            values = self._evaluate(values)
        if hasattr(values, "dims"):  # a DataArray
            values = regrid(values, grid, self.location)
        if hasattr(values, "records"):  # a TimeSeries
            raise TypeError("this input cannot vary in time")
        if isinstance(values, Field) and values.location != self.location[-values.ndim :]:
            raise ValueError(f"a field at {self.location} cannot take one at {values.location}")
        if isinstance(values, CuPyArray):
            values = borrow(values)
        if not isinstance(values, Array):
            values = np.ma.filled(grid.tile.own(np.ma.asarray(values)).astype(grid.dtype), np.nan)
        elif not values.is_sharded and grid.tile.shape != grid.tile.whole:
            sizes = zip(values.shape[::-1], grid.tile.whole[::-1], strict=False)
            if any(n not in (1, whole) for n, whole in sizes):
                raise ValueError(
                    f"an Array that is not distributed must fit the whole grid, {grid.tile.whole}; "
                    "make one for the tile with `grid.arch`"
                )
            values = grid.tile.own(values)
        sizes = zip(values.shape[::-1], grid.shape[::-1], strict=False)
        # Reject a 1-D profile: if nz equalled nx, it would silently broadcast along x.
        is_profile = values.shape == grid.shape[:-2] and values.size > 1
        if is_profile or values.ndim > self.ndim or any(n not in (1, own) for n, own in sizes):
            hint = (
                "; a profile has the shape (nz, 1, 1), and a row (1, 1, nx)" if is_profile else ""
            )
            raise ValueError(
                f"values of shape {values.shape} do not fit a grid of {grid.shape}{hint}"
            )
        # Give the values a field's layout, so that one compiled kernel copies them all.
        if not isinstance(values, Array) and values.ndim:
            return grid.arch.array(np.broadcast_to(values, grid.shape), grid.halo)
        is_view_of_self = values is not self and getattr(values, "buffer", None) is self.buffer
        if is_view_of_self or values.shape != grid.shape:
            broadcast = grid.arch.zeros(grid.shape, grid.dtype, grid.halo)
            broadcast[...] = values
            return broadcast
        return values

    def to_xarray(self, name: str | None = None, **attributes: str) -> xr.DataArray:
        """Return a labelled copy of the field, with NaN on land and walls.

        Parameters
        ----------
        name : str, optional
            The name of the result.
        **attributes : str
            The attributes of the result, such as `units="m"`.

        Returns
        -------
        xarray.DataArray
            The values without their halo, on the dimensions `grid.dimensions(location)`, such as
            `("lat", "lon_u")`. On a distributed grid, they are those of this rank's tile.
        """
        import xarray as xr

        coordinates = self.grid.coordinates(self.location)
        values = np.where(self.grid.is_wet(self.location), self.to_numpy(), np.nan)
        return xr.DataArray(values, coordinates, tuple(coordinates), name, attributes)

    @classmethod
    def from_xarray(cls, data: xr.DataArray, grid: Grid, location: Location | None = None) -> Self:
        """Create a field from labelled data, regridding it if necessary.

        Parameters
        ----------
        data : xarray.DataArray
            The values, with coordinates that `regrid` recognises.
        grid : Grid
            The grid of the field.
        location : tuple of str, optional
            Where the field lies in each cell. By default it lies on faces along each axis whose
            dimension has the name that `to_xarray` gives to faces, such as `lon_u`, and at centres
            along the others.

        Returns
        -------
        Field
            A new field, which is 0 on land and walls.
        """
        faces = grid.dimensions(("face",) * len(grid.shape))
        named = tuple("face" if name in data.dims else "center" for name in faces)
        return cls(grid, location or named, data)
