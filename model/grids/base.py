"""Arakawa C grids, with land, and with levels if they have three axes.

Cell `(j, i)` has its tracer at the centre, `u` on its western face, `v` on its southern face and
vorticity at its south-west corner. On a bounded axis, face 0 is a wall, and the far wall is the
first halo cell. Level `k` is counted down from the surface, and has `w` on its top face.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...kernels import Array, KernelParameters, launch
from ...kernels.architectures import Architecture
from ..levels import Floats, level_arrays, level_faces, thicknesses
from ..metrics import LevelMetrics, Metrics
from ..room import require_room
from .tiles import HALO, Tile

# Where a field lives in a cell, in array order. With levels, (y, x) stands for their centres.
Location: TypeAlias = tuple[str, ...]
CENTER, U_FACE = ("center", "center"), ("center", "face")
V_FACE, CORNER = ("face", "center"), ("face", "face")
W_FACE = ("face", "center", "center")
_FIELDS_IN_A_MODEL = 30  # with its metrics and work arrays, roughly
_Z_ATTRIBUTES = {"units": "m", "long_name": "height above the resting surface", "positive": "up"}


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Grid:
    """What all grids share. Everything is in array order, `(y, x)` or `(z, y, x)`.

    `axis_names`, `bounds` and `spacing` are for y and x alone. On a `Distributed` architecture the
    last two are the `whole` grid's, and `shape` and every array are those of this rank's `tile`.
    """

    is_staggered: ClassVar[bool] = True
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

    def _build(
        self, arch: Architecture, shape: Any, bounds: Any, topology: Any, dtype: Any
    ) -> Tile:
        """Check it, and lay out the whole surface."""
        is_whole = np.shape(shape) in ((2,), (3,)) and np.asarray(shape).dtype.kind in "iu"
        if not (is_whole and min(shape) > 0):
            raise ValueError(
                f"shape must be positive integers, (ny, nx) or (nz, ny, nx), not {shape!r}"
            )
        for name, ends in zip(self.axis_names, bounds, strict=True):
            if np.shape(ends) != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
                raise ValueError(f"{name} must be a pair of increasing edges, not {ends!r}")
        is_horizontal = len(topology) == 2 or (
            len(topology) == len(shape) and topology[0] == "bounded"
        )
        if not is_horizontal or not set(topology) <= {"periodic", "bounded"}:
            raise ValueError(
                f"topology must be 'periodic' or 'bounded' for y and x, not {topology!r}"
            )
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float64 or float32, not {dtype!r}")
        size, topology = tuple(map(int, shape[-2:])), tuple(topology[-2:])
        tile = Tile(arch, size, [kind == "periodic" for kind in topology])
        cells = math.prod(n + 2 * HALO for n in tile.shape) * (
            int(shape[0]) + 2 if shape[2:] else 1
        )
        nbytes = cells * np.dtype(dtype).itemsize * _FIELDS_IN_A_MODEL
        require_room(arch, nbytes, f"a model on a grid of shape {tuple(shape)}", "use fewer cells")
        vars(self).update(
            arch=arch.local,
            shape=size,
            bounds=tuple((float(low), float(high)) for low, high in bounds),
            topology=topology,
            dtype=np.dtype(dtype),
            z_faces=(),
            tile=Tile(arch.local, size, [kind == "periodic" for kind in topology]),
            _surface=None,
            _whole=None,
        )
        return tile

    def _fill(
        self,
        arch: Architecture,
        tile: Tile,
        shape: Any,
        land: Any,
        z: Any,
        depth: Any,
        thinnest: Any,
    ) -> None:
        """Put water in the whole surface, and then keep this rank's tile and add its levels."""
        wet, faces = self._map("land", False if land is None else land) < 0.5, None
        if len(shape) == 3:
            faces = level_faces(z, shape[0])
            floor = np.nan_to_num(self._map("depth", -faces[-1] if depth is None else depth)) * wet
            wet = thicknesses(faces, floor, thinnest, levels=1)[0] > 0
        elif z is not None or depth is not None:
            raise ValueError("`z` and `depth` are for a shape of (nz, ny, nx)")
        self._set_metrics(wet)
        if arch is not arch.local:
            # Only the first tile has a wall at its index 0, which is what a launch asks.
            sides = zip(self.topology, tile.window, strict=True)
            topology = tuple("periodic" if part.start else kind for kind, part in sides)
            whole = copy.copy(self)
            vars(self).update(arch=arch, tile=tile, shape=tile.shape, topology=topology)
            vars(self).update(_whole=whole)
            self._set_metrics(wet)
        if faces is not None:
            self._add_levels(faces, thicknesses(faces, tile.padded(floor), thinnest))

    def _add_levels(self, faces: Floats, h: Floats) -> None:
        vars(self).update(
            _surface=copy.copy(self),
            shape=(len(h), *self.shape),
            topology=("bounded", *self.topology),
            z_faces=tuple(faces.tolist()),
        )
        arrays = level_arrays(faces, np.pad(h, [(1, 1), (0, 0), (0, 0)]))
        own: dict[str, Any] = {
            n: self._array(a, 1 if a.ndim == 1 else self.halo[-a.ndim :]) for n, a in arrays.items()
        }
        vars(self).update(metrics=LevelMetrics(**vars(self.metrics), **own))

    def _map(self, name: str, values: Any) -> Floats:
        if hasattr(values, "dims"):
            from ..regridding import cell_means

            self._set_metrics(np.ones(self.shape, bool))
            values = cell_means(values.astype(float).fillna(name == "land").clip(min=0), self)
        if callable(values):
            values = values(*np.meshgrid(*self.nodes(CENTER)[::-1]))
        if np.shape(values) not in ((), self.shape):
            raise ValueError(
                f"{name} must have the grid's shape {self.shape}, not {np.shape(values)}"
            )
        return np.broadcast_to(np.ma.filled(np.ma.asarray(values, float), np.nan), self.shape)

    def _array(self, padded: Floats, halo: Any) -> Array:
        interior = np.subtract(padded.shape, np.multiply(2, halo))
        return self.arch.zeros(interior, self.dtype, halo).untracked_fill(padded, halo=True)

    def _lengths(self, y: Floats) -> tuple[Floats, float, Floats]:
        """`dx`, `dy` and the area of cells that are centred on `y`."""
        raise NotImplementedError

    def _curvature(self, y: Floats) -> Floats:
        return np.zeros_like(y)

    def _set_metrics(self, wet: NDArray[np.bool_]) -> None:
        if not wet.any():
            raise ValueError("every cell of the grid is land; a depth is positive in the sea")
        arrays = {"wet": self.tile.padded(wet.astype(float))}
        for axis, name in enumerate("yx"):
            n, step, part = self.tile.whole[axis], self.spacing[axis], self.tile.window[axis]
            cells = np.arange(part.start - HALO, part.stop + HALO)
            faces = self.bounds[axis][0] + step * (cells % n if self.is_periodic(axis) else cells)
            arrays |= {f"{name}_f": faces, f"{name}_c": faces + step / 2}
        for place in "cf":
            y = arrays[f"y_{place}"]
            arrays[f"dx_{place}"], dy, arrays[f"area_{place}"] = self._lengths(y)
            arrays[f"curvature_{place}"] = self._curvature(y)
        metrics = Metrics(dy=dy, **{name: self._array(a, HALO) for name, a in arrays.items()})
        vars(self).update(metrics=metrics)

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

    def is_wet(self, location: Location = CENTER) -> NDArray[np.bool_]:
        """Where every cell that touches a point is sea. A top face is as its cell is."""
        return self._least_around(location) > 0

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
