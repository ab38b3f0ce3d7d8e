"""What the constructors of grids share: checks, land, levels and metrics."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np

from undertow.kernels import Architecture, Array
from undertow.model.core.locations import CENTER
from undertow.model.core.memory import check_memory
from undertow.model.core.types import Floats, Mask
from undertow.model.regridding.interpolation import cell_means

from .base import Grid
from .levels import level_arrays, level_faces, thicknesses
from .metrics import LevelMetrics, Metrics
from .tiles import HALO, Tile

MOST_LEVELS = 10_000
_FIELDS_IN_A_MODEL = 30  # with its metrics and work arrays, roughly


class BuiltGrid(Grid):
    """A subclass gives the `_lengths`, and calls `_build` and then `_fill`."""

    def _build(
        self, arch: Architecture, shape: Any, bounds: Any, topology: Any, dtype: Any
    ) -> Tile:
        """Check it, and lay out the whole surface."""
        is_whole = np.shape(shape) in ((2,), (3,)) and np.asarray(shape).dtype.kind in "iu"
        if not (is_whole and min(shape) > 0):
            raise ValueError(
                f"shape must be positive integers, (ny, nx) or (nz, ny, nx), not {shape!r}"
            )
        if len(shape) == 3 and shape[0] > MOST_LEVELS:
            raise ValueError(f"a grid can have at most {MOST_LEVELS:,} levels, not {shape[0]:,}")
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

    def _set_metrics(self, wet: Mask) -> None:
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
