"""The base class of all grids, which describes the points, areas and land of an Arakawa C grid.

Cell `(j, i)` has its tracer at the centre, `u` on its western face, `v` on its southern face and
vorticity at its south-west corner. On a bounded axis, face 0 is a wall, and the far wall is the
face of the first halo cell. A grid with three axes has levels. Level `k` is counted down from the
surface, and has `w` on its top face.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from undertow.kernels import Architecture, Array, KernelParameters, launch
from undertow.kernels.extend import ArrayTree, Kernel
from undertow.model.core.locations import CENTER, Location
from undertow.model.core.types import Floats, Mask

from .levels import HEIGHT, VerticalAxis
from .tiles import HALO, Tile


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Grid:
    """A grid describes the cells on which fields lie. It is immutable.

    Construct a `RectilinearGrid`, a `LatitudeLongitudeGrid` or a `GaussianGrid`. Axes are always
    in array order, `(y, x)` or `(z, y, x)`. On a `Distributed` architecture, `shape` and every
    array describe this rank's tile, while `bounds` and `spacing` describe the whole grid.

    Attributes
    ----------
    arch : Architecture
        Where the fields of the grid are stored and computed.
    shape : tuple of int
        The number of cells, `(ny, nx)` or `(nz, ny, nx)`.
    bounds : tuple
        The outer edges, `((south, north), (west, east))`, in metres or degrees.
    topology : tuple of str
        "periodic" or "bounded" for each axis.
    dtype : numpy.dtype
        The precision of fields.
    metrics : Metrics or LevelMetrics
        The lengths, areas and land mask, in the form that kernels take.
    z_faces : tuple of float
        The heights in m of the `nz + 1` faces of the levels, from 0 at the surface down. It is
        empty if the grid has no levels.
    tile : Tile
        This rank's rectangle of the grid.
    axis_names : tuple of str
        The names of the horizontal axes: `("y", "x")` or `("lat", "lon")`.
    """

    is_staggered: ClassVar[bool] = True
    is_spherical: ClassVar[bool] = False
    description: ClassVar[str]  # how error messages refer to this kind of grid
    axis_names: ClassVar[tuple[str, str]]
    axis_attributes: ClassVar[tuple[dict[str, str], dict[str, str]]]

    arch: Architecture
    shape: tuple[int, ...]
    bounds: tuple[tuple[float, float], tuple[float, float]]
    topology: tuple[str, ...]
    dtype: np.dtype[Any]
    metrics: Any  # `Metrics`, or with levels `LevelMetrics`
    z_faces: tuple[float, ...]  # from the surface down
    tile: Tile
    _surface: Grid | None
    _whole: Grid | None

    @property
    def vertical(self) -> VerticalAxis:
        """The `name` and the CF `attributes` of the vertical coordinate."""
        return HEIGHT

    @property
    def surface(self) -> Grid:
        """The same grid without levels, for fields such as the sea-surface height.

        A grid that has no levels is its own surface.
        """
        return self._surface or self

    @property
    def whole(self) -> Grid:
        """The undistributed surface grid that covers the tiles of all ranks.

        It is on this rank's local architecture. If the grid is not distributed, it is `surface`.
        """
        return self._whole or self.surface

    @property
    def halo(self) -> tuple[int, ...]:
        """The number of halo cells on each side of a field: 3 along y and x, and 1 along z."""
        return (1, HALO, HALO)[-len(self.shape) :]

    @property
    def spacing(self) -> tuple[float, float]:
        """The mean size of a cell, `(dy, dx)`, in the units of the coordinates."""
        (south, north), (west, east) = self.bounds
        return (north - south) / self.tile.whole[0], (east - west) / self.tile.whole[1]

    def is_periodic(self, axis: int) -> bool:
        """Return whether an axis of the whole grid wraps around.

        Parameters
        ----------
        axis : int
            An index into `shape`. On any grid, -1 is x and -2 is y.

        Returns
        -------
        bool
            True if the axis is periodic, and False if it is bounded.
        """
        return ("bounded", *self.whole.topology)[-len(self.shape) :][axis] == "periodic"

    def greatest(self, values: ArrayLike, where: Mask | bool = True) -> float:
        """Return the maximum of some values over all ranks. Every rank must call this.

        Parameters
        ----------
        values : array_like
            This rank's values, on the host.
        where : numpy.ndarray of bool, default True
            Which of the values to include.

        Returns
        -------
        float
            The largest value, or 0 if none is positive.
        """
        return float(self.arch.ranks.max(np.max(values, where=where, initial=0)))

    def total(self, k: Kernel, cells: Sequence[range], *args: ArrayTree) -> Array:
        """Sum over a box of cells with a kernel, across all ranks. Every rank must call this.

        Parameters
        ----------
        k : kernel
            A kernel `k(total, metrics, *args)` that adds each cell's term to the 0-D `total`.
        cells : sequence of range
            The indices along each axis, counted in the whole grid.
        *args
            The remaining arguments of the kernel.

        Returns
        -------
        Array
            The sum, as a differentiable 0-D array.
        """
        *levels, rows, columns = cells
        local_sum = self.arch.zeros(())
        local_cells = KernelParameters(*levels, *self.tile.local_ranges(rows, columns))
        launch(self.arch, None, local_cells, k, local_sum, self.metrics, *args)
        return self.arch.sum_over_ranks(local_sum)

    def place(self, location: Location) -> Location:
        """Check a location, and return it with one entry for each axis of this grid.

        Parameters
        ----------
        location : tuple of str
            "center" or "face" for `(y, x)`, or for each axis of the grid.

        Returns
        -------
        tuple of str
            The location. On a grid with levels, a pair gains "center" as its first entry.

        Raises
        ------
        ValueError
            If the location has other entries, or does not fit the axes of the grid.
        """
        if len(location) not in (2, len(self.shape)) or not set(location) <= {"center", "face"}:
            raise ValueError(f"location must be 'center' or 'face' for each axis, not {location!r}")
        return ("center", *location)[-len(self.shape) :]

    def edges(self, axis: int) -> Floats:
        """Return the coordinates of the cell edges along a horizontal axis.

        Parameters
        ----------
        axis : int
            0 for y or 1 for x, whether or not the grid has levels.

        Returns
        -------
        numpy.ndarray
            The increasing edges, in metres or degrees. There is one more than there are cells.
        """
        part = self.tile.window[axis]
        return self.bounds[axis][0] + self.spacing[axis] * np.arange(part.start, part.stop + 1.0)

    def extents(self, location: Location, axis: int) -> tuple[Floats, Floats]:
        """Return where the cell around each point starts and ends along a horizontal axis.

        Parameters
        ----------
        location : tuple of str
            The points, such as `CENTER` or `U_FACE`.
        axis : int
            0 for y or 1 for x, whether or not the grid has levels.

        Returns
        -------
        starts, ends : numpy.ndarray
            The 1-D coordinates of the two sides, in metres or degrees.
        """
        edges = self.edges(axis)
        shift = np.diff(edges) / 2 * (location[axis - 2] == "face")
        return edges[:-1] - shift, edges[1:] - shift

    def nodes(self, location: Location = CENTER) -> tuple[Floats, ...]:
        """Return the coordinates of the points at a location.

        Parameters
        ----------
        location : tuple of str, default CENTER
            `CENTER`, `U_FACE`, `V_FACE`, `W_FACE` or `CORNER`.

        Returns
        -------
        tuple of numpy.ndarray
            One 1-D array for each axis, `(y, x)` or `(z, y, x)`. `y` and `x` are in metres on a
            plane and in degrees on a sphere. `z` is the height in m, negative below the surface.
        """
        axes = [np.array(self.z_faces), self.edges(0), self.edges(1)][-len(self.shape) :]
        return tuple(
            (edges[:-1] + edges[1:]) / 2 if place == "center" else edges[:-1]
            for edges, place in zip(axes, self.place(location), strict=True)
        )

    def dimensions(self, location: Location = CENTER) -> tuple[str, ...]:
        """Return the names of the xarray dimensions of a field at a location.

        Parameters
        ----------
        location : tuple of str, default CENTER
            `CENTER`, `U_FACE`, `V_FACE`, `W_FACE` or `CORNER`.

        Returns
        -------
        tuple of str
            One name for each axis, such as `("lat", "lon_u")`. An axis whose points lie on faces
            has the suffix `_u` for x, `_v` for y or `_w` for z.
        """
        axes = zip(
            (self.vertical.name, *self.axis_names)[::-1],
            "uvw",
            self.place(location)[::-1],
            strict=False,
        )
        return tuple(f"{name}_{part}" if at == "face" else name for name, part, at in axes)[::-1]

    def coordinates(self, location: Location = CENTER) -> dict[str, Any]:
        """Return the xarray coordinates of a field at a location.

        Parameters
        ----------
        location : tuple of str, default CENTER
            `CENTER`, `U_FACE`, `V_FACE`, `W_FACE` or `CORNER`.

        Returns
        -------
        dict
            For each dimension in array order, its `(name, values, attributes)`. The attributes
            follow the CF and COMODO conventions.
        """
        count, coordinates = len(self.shape), {}
        attributes, letters = (
            (self.vertical.attributes, *self.axis_attributes)[-count:],
            "ZYX"[-count:],
        )
        for axis, (name, nodes) in enumerate(
            zip(self.dimensions(location), self.nodes(location), strict=True)
        ):
            labels: dict[str, Any] = {**attributes[axis], "axis": letters[axis]}
            if self.place(location)[axis] == "face":
                labels["c_grid_axis_shift"] = -0.5
            coordinates[name] = name, nodes, labels
        return coordinates

    def is_wet(self, location: Location = CENTER) -> Mask:
        """Return the mask of the points at a location that lie in the sea.

        A point is wet if every cell that touches it is sea, so faces on coasts and walls are dry.
        A top face is wet if the cell below it is.

        Parameters
        ----------
        location : tuple of str, default CENTER
            `CENTER`, `U_FACE`, `V_FACE`, `W_FACE` or `CORNER`.

        Returns
        -------
        numpy.ndarray of bool
            The mask, with the shape of the grid.
        """
        return self._min_of_adjacent_cells(location) > 0

    def whole_sea(self, location: Location = CENTER) -> Mask:
        """Return the `is_wet` mask of all the tiles together. Every rank must call this.

        Parameters
        ----------
        location : tuple of str, default CENTER
            `CENTER`, `U_FACE`, `V_FACE`, `W_FACE` or `CORNER`.

        Returns
        -------
        numpy.ndarray of bool
            The mask, with the shape that the grid has when it is not distributed.
        """
        wet: Mask = self.tile.gathered(self.is_wet(location))
        return wet

    def _min_of_adjacent_cells(self, location: Location) -> Floats:
        """Return the least thickness, or without levels the least mask, of the adjacent cells."""
        cells = (self.metrics.h_c if self.z_faces else self.metrics.wet).to_numpy(halo=True)
        for axis in (-2, -1):
            if self.place(location)[axis] == "face":
                cells = np.minimum(cells, np.roll(cells, 1, axis))
        return np.array(cells[tuple(slice(width, -width) for width in self.halo)], float)

    def areas(self, location: Location = CENTER) -> Floats:
        """Return the horizontal area of the cell around each point, on land too.

        Parameters
        ----------
        location : tuple of str, default CENTER
            `CENTER`, `U_FACE`, `V_FACE`, `W_FACE` or `CORNER`.

        Returns
        -------
        numpy.ndarray
            The areas in m², of shape `(ny, nx)`.
        """
        by_row = self.metrics.area_c if location[-2] == "center" else self.metrics.area_f
        return np.broadcast_to(by_row.to_numpy()[:, None], self.shape[-2:]).astype(float)

    def wavenumbers_squared(self) -> Floats:
        """Return the squared wavenumber of the shortest wave in each cell, for stability limits.

        Returns
        -------
        numpy.ndarray
            `4 / dx**2 + 4 / dy**2` in m⁻², of shape `(ny, nx)`. This is the wavenumber as centred
            differences see it. An axis that has one cell contributes nothing.
        """
        # An axis with one cell carries no waves.
        along_y, along_x = (4 * (n > 1) for n in self.shape[-2:])
        dx = self.metrics.dx_c.to_numpy().astype(float)[:, None]
        return np.broadcast_to(along_y / self.metrics.dy**2 + along_x / dx**2, self.shape[-2:])

    def thicknesses(self, location: Location = CENTER) -> Floats:
        """Return the thickness of the water around each point, allowing for partial cells.

        A side face or a corner has the least thickness of the cells that touch it. A top face has
        half of the cell above it and half of the cell below.

        Parameters
        ----------
        location : tuple of str, default CENTER
            `CENTER`, `U_FACE`, `V_FACE`, `W_FACE` or `CORNER`.

        Returns
        -------
        numpy.ndarray
            The thicknesses in m, of shape `(nz, ny, nx)`. They are 0 at dry points.

        Raises
        ------
        ValueError
            If the grid has no levels.
        """
        if not self.z_faces:
            raise ValueError("this grid has no levels; give it a shape of (nz, ny, nx)")
        h = self._min_of_adjacent_cells(location)
        if self.place(location)[0] == "face":
            h[1:] += h[:-1] * (h[1:] > 0)
            h /= 2
        return h

    def volumes(self, location: Location = CENTER) -> Floats:
        """Return the volume of the water around each point, allowing for partial cells.

        Parameters
        ----------
        location : tuple of str, default CENTER
            `CENTER`, `U_FACE`, `V_FACE`, `W_FACE` or `CORNER`.

        Returns
        -------
        numpy.ndarray
            The volumes in m³, of shape `(nz, ny, nx)`. They are 0 at dry points.

        Raises
        ------
        ValueError
            If the grid has no levels.
        """
        return self.thicknesses(location) * self.areas(location)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self  # A grid never changes, and fields recognise their grid by identity.

    def __repr__(self) -> str:
        axes = ", ".join(
            f"{name}={ends}" for name, ends in zip(self.axis_names, self.bounds, strict=True)
        )
        z = f"z=({self.z_faces[-1]:g}, 0), " if self.z_faces else ""
        shape, topology = (*self.shape[:-2], *self.tile.whole), self.whole.topology
        return f"{type(self).__name__}(shape={shape}, {z}{axes}, topology={topology})"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """Show a longer summary in a notebook. It describes this rank's tile."""
        sides = np.sqrt(np.broadcast_to(self.areas(), self.shape[-2:])) / 1e3
        is_sea, unit = self.is_wet(), "degrees" if self.is_spherical else "m"
        spacing = zip(self.axis_names, self.spacing, strict=True)
        rows = {
            "spacing": ", ".join(f"{step:.4g} {unit} in {name}" for name, step in spacing),
            "cell size": f"{sides.min():.4g} to {sides.max():.4g} km, as the root of the area",
            "open cells": f"{is_sea.sum():,} of {is_sea.size:,}",
            "storage": f"{self.dtype} on {self.arch}",
        }
        if self.z_faces:
            thin, thick = np.sort(np.abs(np.diff(self.z_faces)))[[0, -1]]
            rows["levels"] = f"{self.shape[0]}, from {thin:.4g} to {thick:.4g} m thick"
        printer.text("\n".join([repr(self), *(f"  {k:<12}{text}" for k, text in rows.items())]))
