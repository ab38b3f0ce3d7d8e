"""The rectilinear grid, for idealised basins and channels on a plane."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from undertow.kernels import Architecture
from undertow.model.core.types import FieldLike, Floats

from .building import BuiltGrid


class RectilinearGrid(BuiltGrid):
    """A rectilinear grid is an Arakawa C grid of equal rectangles on a plane.

    Choose it for idealised basins, channels and single columns. `u` lies on the western face of a
    cell, `v` on its southern face and `w` on its top face. Indices increase to the east and to the
    north, and levels are counted down from the surface.

    Parameters
    ----------
    arch : Architecture
        Where fields are stored and computed, such as `CPU()`.
    shape : tuple of int
        The number of cells: `(ny, nx)`, or `(nz, ny, nx)` for a grid with levels.
    x : tuple of float
        The western and eastern edges of the domain, in m.
    y : tuple of float
        The southern and northern edges of the domain, in m.
    topology : tuple of str, default ("bounded", "bounded")
        "periodic" or "bounded" for `(y, x)`. A bounded axis has a wall at each end.
    land : array_like, callable or xarray.DataArray, optional
        True on land: an array of shape `(ny, nx)`, or a function of `(x, y)` at the centres. A
        `DataArray` is averaged over each cell, which is land if at least half of it is. By default
        there is no land.
    z : array_like, optional
        The heights of the levels in m: `(-depth, 0)` for even levels, or all `nz + 1` faces in
        either order, with 0 at the surface. It is required if and only if the grid has levels.
    depth : float, array_like, callable or xarray.DataArray, optional
        The depth of the sea floor in m, positive down, for a grid with levels. It is a number, an
        array of shape `(ny, nx)`, a function of `(x, y)`, or a `DataArray`, which is averaged over
        each cell. Zero, negative and missing values are land. By default the floor is flat, at
        the bottom of the last level.
    thinnest : float or array_like, default 0.2
        The least thickness of a partial cell at the sea floor, as a fraction of its level, like
        MITgcm's `hFacMin`. Give one fraction in (0, 1], or one for each level from the surface
        down. A thinner cell is rounded to this fraction or to nothing.
    dtype : numpy.float64 or numpy.float32, default numpy.float64
        The precision of fields.

    Raises
    ------
    ValueError
        If an argument is invalid, if every cell is land, or if there are over 10,000 levels.
    MemoryError
        If a model on this grid would not fit in memory.

    See Also
    --------
    LatitudeLongitudeGrid : The same kind of grid on a sphere.

    Examples
    --------
    A channel that is periodic along x:

    >>> from undertow.kernels import CPU
    >>> from undertow.model import RectilinearGrid
    >>> grid = RectilinearGrid(
    ...     CPU(), (2, 4), x=(0, 4e3), y=(0, 2e3), topology=("bounded", "periodic")
    ... )
    >>> y, x = grid.nodes()
    >>> x.tolist()
    [500.0, 1500.0, 2500.0, 3500.0]

    Two levels of 100 m, with a partial cell above a floor at 150 m:

    >>> grid = RectilinearGrid(CPU(), (2, 1, 1), x=(0, 1e3), y=(0, 1e3), z=(-200, 0), depth=150)
    >>> grid.thicknesses()[:, 0, 0].tolist()
    [100.0, 50.0]
    """

    description = "a RectilinearGrid"
    axis_names = "y", "x"
    axis_attributes = {"units": "m"}, {"units": "m"}

    def __init__(
        self,
        arch: Architecture,
        shape: tuple[int, ...],
        *,
        x: tuple[float, float],
        y: tuple[float, float],
        topology: tuple[str, ...] = ("bounded", "bounded"),
        land: ArrayLike | Callable[..., ArrayLike] | None = None,
        z: ArrayLike | None = None,
        depth: FieldLike = None,
        thinnest: ArrayLike = 0.2,
        dtype: DTypeLike = np.float64,
    ) -> None:
        tile = self._init_surface(arch, shape, (y, x), topology, dtype)
        self._init_land_and_levels(arch, tile, shape, land, z, depth, thinnest)

    def _cell_sizes(self, y: Floats) -> tuple[Floats, float, Floats]:
        dy, dx = self.spacing
        return np.full_like(y, dx), dy, np.full_like(y, dx * dy)
