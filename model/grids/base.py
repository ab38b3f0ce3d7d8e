"""Arakawa C grids, with land, and with levels if they have three axes.

Cell `(j, i)` has its tracer at the centre, `u` on its western face, `v` on its southern face and
vorticity at its south-west corner. On a bounded axis, face 0 is a wall, and the far wall is the
first halo cell. Level `k` is counted down from the surface, and has `w` on its top face.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from undertow.kernels import Architecture, Array, KernelParameters, launch
from undertow.model.core.locations import CENTER, Location
from undertow.model.core.types import Floats, Mask

from .tiles import HALO, Tile

_Z_ATTRIBUTES = {"units": "m", "long_name": "height above the resting surface", "positive": "up"}


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Grid:
    """What all grids share. Everything is in array order, `(y, x)` or `(z, y, x)`.

    `axis_names`, `bounds` and `spacing` are for y and x alone. On a `Distributed` architecture the
    last two are the `whole` grid's, and `shape` and every array are those of this rank's `tile`.
    """

    is_staggered: ClassVar[bool] = True
    is_spherical: ClassVar[bool] = False
    description: ClassVar[str]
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
    def surface(self) -> Grid:
        """The same grid without levels, for fields such as the sea-surface height."""
        return self._surface or self

    @property
    def whole(self) -> Grid:
        """The surface of all the ranks' tiles, on this rank's own architecture."""
        return self._whole or self.surface

    @property
    def halo(self) -> tuple[int, ...]:
        return (1, HALO, HALO)[-len(self.shape) :]

    @property
    def spacing(self) -> tuple[float, float]:
        """The usual size of a cell, in the units of the coordinates."""
        (south, north), (west, east) = self.bounds
        return (north - south) / self.tile.whole[0], (east - west) / self.tile.whole[1]

    def is_periodic(self, axis: int) -> bool:
        return ("bounded", *self.whole.topology)[-len(self.shape) :][axis] == "periodic"

    def greatest(self, values: Any, where: Any = True) -> float:
        """Among values for the cells of every rank; 0 if there are none."""
        return float(self.arch.ranks.max(np.max(values, where=where, initial=0)))

    def total(self, k: Any, cells: Sequence[range], *args: Any) -> Array:
        """What the kernel `k(total, metrics, *args)` adds up over some cells of the whole grid."""
        *levels, rows, columns = cells
        part, own = self.arch.zeros(()), KernelParameters(*levels, *self.tile.cells(rows, columns))
        launch(self.arch, None, own, k, part, self.metrics, *args)
        return self.arch.sum_over_ranks(part)

    def place(self, location: Location) -> Location:
        """A location with an entry for each axis."""
        if len(location) not in (2, len(self.shape)) or not set(location) <= {"center", "face"}:
            raise ValueError(f"location must be 'center' or 'face' for each axis, not {location!r}")
        return ("center", *location)[-len(self.shape) :]

    def edges(self, axis: int) -> Floats:
        """Those of the cells along y (0) or x (1)."""
        part = self.tile.window[axis]
        return self.bounds[axis][0] + self.spacing[axis] * np.arange(part.start, part.stop + 1.0)

    def extents(self, location: Location, axis: int) -> tuple[Floats, Floats]:
        """Where the cell around each point starts and ends, along y (0) or x (1)."""
        edges = self.edges(axis)
        shift = np.diff(edges) / 2 * (location[axis - 2] == "face")
        return edges[:-1] - shift, edges[1:] - shift

    def nodes(self, location: Location = CENTER) -> tuple[Floats, ...]:
        """The 1-D coordinates of the points at a location, for each axis."""
        axes = [np.array(self.z_faces), self.edges(0), self.edges(1)][-len(self.shape) :]
        return tuple(
            (edges[:-1] + edges[1:]) / 2 if place == "center" else edges[:-1]
            for edges, place in zip(axes, self.place(location), strict=True)
        )

    def dimensions(self, location: Location = CENTER) -> tuple[str, ...]:
        """The names of those coordinates in xarray, such as `("lat", "lon_u")`."""
        axes = zip(("z", *self.axis_names)[::-1], "uvw", self.place(location)[::-1], strict=False)
        return tuple(f"{name}_{part}" if at == "face" else name for name, part, at in axes)[::-1]

    def coordinates(self, location: Location = CENTER) -> dict[str, Any]:
        """Those coordinates for xarray, with the attributes of CF and COMODO."""
        count, found = len(self.shape), {}
        attributes, letters = (_Z_ATTRIBUTES, *self.axis_attributes)[-count:], "ZYX"[-count:]
        for axis, (name, nodes) in enumerate(
            zip(self.dimensions(location), self.nodes(location), strict=True)
        ):
            labels: dict[str, Any] = {**attributes[axis], "axis": letters[axis]}
            if self.place(location)[axis] == "face":
                labels["c_grid_axis_shift"] = -0.5
            found[name] = name, nodes, labels
        return found

    def is_wet(self, location: Location = CENTER) -> Mask:
        """Where every cell that touches a point is sea. A top face is as its cell is."""
        return self._least_around(location) > 0

    def whole_sea(self, location: Location = CENTER) -> Mask:
        """The same, for the tiles of all the ranks."""
        wet: Mask = self.tile.gathered(self.is_wet(location))
        return wet

    def _least_around(self, location: Location) -> Floats:
        cells = (self.metrics.h_c if self.z_faces else self.metrics.wet).to_numpy(halo=True)
        for axis in (-2, -1):
            if self.place(location)[axis] == "face":
                cells = np.minimum(cells, np.roll(cells, 1, axis))
        return np.array(cells[tuple(slice(width, -width) for width in self.halo)], float)

    def areas(self, location: Location = CENTER) -> Floats:
        """The horizontal area around each point, in m2, with the shape `(ny, nx)`."""
        by_row = self.metrics.area_c if location[-2] == "center" else self.metrics.area_f
        return np.broadcast_to(by_row.to_numpy()[:, None], self.shape[-2:]).astype(float)

    def wavenumbers_squared(self) -> Floats:
        """Of the shortest wave in each cell, as differences see it, with the shape `(ny, nx)`."""
        # An axis with one cell carries no waves.
        along_y, along_x = (4 * (n > 1) for n in self.shape[-2:])
        dx = self.metrics.dx_c.to_numpy().astype(float)[:, None]
        return np.broadcast_to(along_y / self.metrics.dy**2 + along_x / dx**2, self.shape[-2:])

    def thicknesses(self, location: Location = CENTER) -> Floats:
        """The height of water around each point, in m."""
        if not self.z_faces:
            raise ValueError("this grid has no levels; give it a shape of (nz, ny, nx)")
        h = self._least_around(location)
        if self.place(location)[0] == "face":
            h[1:] += h[:-1] * (h[1:] > 0)
            h /= 2
        return h

    def volumes(self, location: Location = CENTER) -> Floats:
        """The volume of water around each point, in m3."""
        return self.thicknesses(location) * self.areas(location)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # It never changes, and fields recognise their grid by identity.

    def __repr__(self) -> str:
        axes = ", ".join(
            f"{name}={ends}" for name, ends in zip(self.axis_names, self.bounds, strict=True)
        )
        z = f"z=({self.z_faces[-1]:g}, 0), " if self.z_faces else ""
        shape, topology = (*self.shape[:-2], *self.tile.whole), self.whole.topology
        return f"{type(self).__name__}(shape={shape}, {z}{axes}, topology={topology})"
