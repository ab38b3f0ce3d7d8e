"""The steps that the constructors of grids share: checks, land, levels and metrics.

A grid is a frozen dataclass, so these steps set its attributes through `vars(self)`.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from undertow.kernels import Architecture, Array
from undertow.model.core.errors import require_instance
from undertow.model.core.locations import CENTER
from undertow.model.core.memory import check_memory
from undertow.model.core.types import FieldLike, Floats, Mask
from undertow.model.regridding.interpolation import cell_means

from .base import Grid
from .levels import level_arrays, level_faces, partial_cell_thicknesses
from .metrics import LevelMetrics, Metrics
from .tiles import HALO, Tile

MAX_LEVELS = 10_000
_FIELDS_PER_MODEL = 30  # a rough count that includes metrics and work arrays


class BuiltGrid(Grid):
    """The base class of the concrete grids adds the steps of construction to `Grid`.

    A subclass defines `_cell_sizes`. Its constructor calls `_init_surface`, and then
    `_init_land_and_levels`.
    """

    def _init_surface(
        self,
        arch: Architecture,
        shape: tuple[int, ...],
        bounds: Sequence[tuple[float, float]],
        topology: tuple[str, ...],
        dtype: DTypeLike,
    ) -> Tile:
        """Check the arguments, set up the whole surface grid, and return this rank's tile."""
        require_instance(arch, Architecture, "arch", "an architecture, such as `CPU()`")
        is_integer_shape = np.shape(shape) in ((2,), (3,)) and np.asarray(shape).dtype.kind in "iu"
        if not (is_integer_shape and min(shape) > 0):
            raise ValueError(
                f"shape must be positive integers, (ny, nx) or (nz, ny, nx), not {shape!r}"
            )
        if len(shape) == 3 and shape[0] > MAX_LEVELS:
            raise ValueError(f"a grid can have at most {MAX_LEVELS:,} levels, not {shape[0]:,}")
        for name, ends in zip(self.axis_names, bounds, strict=True):
            if np.shape(ends) != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
                raise ValueError(f"{name} must be a pair of increasing edges, not {ends!r}")
        has_valid_axes = len(topology) == 2 or (
            len(topology) == len(shape) and topology[0] == "bounded"
        )
        if not has_valid_axes or not set(topology) <= {"periodic", "bounded"}:
            raise ValueError(
                f"topology must be 'periodic' or 'bounded' for y and x, not {topology!r}"
            )
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float64 or float32, not {dtype!r}")
        size, topology = tuple(map(int, shape[-2:])), tuple(topology[-2:])
        tile = Tile(arch, size, [kind == "periodic" for kind in topology])
        levels_with_halo = int(shape[0]) + 2 if len(shape) == 3 else 1
        cells = math.prod(n + 2 * HALO for n in tile.shape) * levels_with_halo
        nbytes = cells * np.dtype(dtype).itemsize * _FIELDS_PER_MODEL
        check_memory(arch, nbytes, f"a model on a grid of shape {tuple(shape)}", "use fewer cells")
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

    def _init_land_and_levels(
        self,
        arch: Architecture,
        tile: Tile,
        shape: tuple[int, ...],
        land: FieldLike,
        z: ArrayLike | None,
        depth: FieldLike,
        thinnest: ArrayLike,
    ) -> None:
        """Find the land of the whole surface, then keep this rank's tile and add its levels."""
        wet, faces = self._evaluate_map("land", False if land is None else land) < 0.5, None
        if len(shape) == 3:
            faces = level_faces(z, shape[0])
            floor = (
                np.nan_to_num(self._evaluate_map("depth", -faces[-1] if depth is None else depth))
                * wet
            )
            wet = partial_cell_thicknesses(faces, floor, thinnest, levels=1)[0] > 0
        elif z is not None or depth is not None:
            raise ValueError("`z` and `depth` are for a shape of (nz, ny, nx)")
        self._set_metrics(wet)
        if arch is not arch.local:
            # A launch reads the topology to see whether index 0 is a wall. That is only so in
            # the first tile along an axis, so the other tiles count as periodic.
            sides = zip(self.topology, tile.window, strict=True)
            topology = tuple("periodic" if part.start else kind for kind, part in sides)
            whole = copy.copy(self)
            vars(self).update(arch=arch, tile=tile, shape=tile.shape, topology=topology)
            vars(self).update(_whole=whole)
            self._set_metrics(wet)
        if faces is not None:
            self._add_levels(
                faces, partial_cell_thicknesses(faces, tile.local_with_halo(floor), thinnest)
            )

    def _add_levels(self, faces: Floats, h: Floats) -> None:
        """Turn a surface grid into one with levels, given cell thicknesses with their halo."""
        vars(self).update(
            _surface=copy.copy(self),
            shape=(len(h), *self.shape),
            topology=("bounded", *self.topology),
            z_faces=tuple(faces.tolist()),
        )
        arrays = level_arrays(faces, np.pad(h, [(1, 1), (0, 0), (0, 0)]))
        level_metrics: dict[str, Any] = {
            n: self._to_array(a, 1 if a.ndim == 1 else self.halo[-a.ndim :])
            for n, a in arrays.items()
        }
        vars(self).update(metrics=LevelMetrics(**vars(self.metrics), **level_metrics))

    def _evaluate_map(self, name: str, values: FieldLike) -> Floats:
        """Return the `land` or `depth` argument as an array over the whole surface."""
        if hasattr(values, "dims"):
            self._set_metrics(np.ones(self.shape, bool))
            values = cell_means(values.astype(float).fillna(name == "land").clip(min=0), self)
        if callable(values):
            values = values(*np.meshgrid(*self.nodes(CENTER)[::-1]))
        if np.shape(values) not in ((), self.shape):
            raise ValueError(
                f"{name} must have the grid's shape {self.shape}, not {np.shape(values)}"
            )
        return np.broadcast_to(np.ma.filled(np.ma.asarray(values, float), np.nan), self.shape)

    def _to_array(self, padded: Floats, halo: int | tuple[int, ...]) -> Array:
        """Copy values that include their halo into an `Array` on the grid's architecture."""
        interior = np.subtract(padded.shape, np.multiply(2, halo)).tolist()
        return self.arch.zeros(interior, self.dtype, halo).untracked_fill(padded, halo=True)

    def _cell_sizes(self, y: Floats) -> tuple[Floats, float, Floats]:
        """Return `dx` and `dy` in m, and the area in m², of cells that are centred on `y`."""
        raise NotImplementedError

    def _curvature(self, y: Floats) -> Floats:
        """Return the curvature of the line of constant `y`, in m⁻¹."""
        return np.zeros_like(y)

    def _set_metrics(self, wet: Mask) -> None:
        """Compute the horizontal metrics of this tile, given the wet mask of the whole surface."""
        if not wet.any():
            raise ValueError("every cell of the grid is land; a depth is positive in the sea")
        arrays = {"wet": self.tile.local_with_halo(wet.astype(float))}
        for axis, name in enumerate("yx"):
            n, step, part = self.tile.whole[axis], self.spacing[axis], self.tile.window[axis]
            cells = np.arange(part.start - HALO, part.stop + HALO)
            faces = self.bounds[axis][0] + step * (cells % n if self.is_periodic(axis) else cells)
            arrays |= {f"{name}_f": faces, f"{name}_c": faces + step / 2}
        for suffix in "cf":
            y = arrays[f"y_{suffix}"]
            arrays[f"dx_{suffix}"], dy, arrays[f"area_{suffix}"] = self._cell_sizes(y)
            arrays[f"curvature_{suffix}"] = self._curvature(y)
        metrics = Metrics(dy=dy, **{name: self._to_array(a, HALO) for name, a in arrays.items()})
        vars(self).update(metrics=metrics)
