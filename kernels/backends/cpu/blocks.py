"""The blocks that a staged kernel works through, so that its scratch arrays stay in cache."""

from __future__ import annotations

import math

from ...compiler.indices import Geometry
from ...compiler.ir import ArrayVar
from ...compiler.staging import Staging
from .body import OUT_OF_MEMORY
from .syntax import indented, pointer_name

_LONGEST_ROW = 512
_ROWS = 16  # along an axis on which stages overlap
_MOST_CELLS = 8192
_ALIGNMENT = 8  # cells


class Blocks:
    """Within a tile, a block runs from `low` to `high` on each axis."""

    def __init__(self, staging: Staging, geometry: Geometry) -> None:
        self.arrays = sorted(
            {
                a
                for stage in staging.stages
                for a in stage.function.arrays()
                if staging.is_scratch(a)
            },
            key=lambda array: (array.is_shadow, array.slot),
        )
        self._shape = _block_shape(staging, geometry)
        self.strides: dict[int, tuple[int, ...]] = {}
        cells = {}
        for array, extent in staging.scratch.items():
            *outer, row = (n + more for n, more in zip(self._shape, extent, strict=True))
            padded = [*outer, -(-row // _ALIGNMENT) * _ALIGNMENT]
            self.strides[array.slot] = tuple(math.prod(padded[a + 1 :]) for a in range(len(padded)))
            cells[array.slot] = math.prod(padded)
        self._starts: dict[ArrayVar, int] = {}
        self._nbytes = 0
        for array in self.arrays:
            self._starts[array] = self._nbytes
            self._nbytes += cells[array.slot] * 8

    def around(self, stages: list[str]) -> list[str]:
        """The loops over the blocks of a tile, with their scratch memory."""
        lines = [*map(self._pointer, self.arrays), *stages]
        for axis, n in reversed([*enumerate(self._shape)]):
            lines = [
                f"for low{axis} in range(start{axis}, stop{axis}, {n}):",
                *indented([f"high{axis} = min(low{axis} + {n}, stop{axis})", *lines]),
            ]
        # A shadow starts as zeros, and the adjoint of each store to it leaves it so again.
        shadows = [start for array, start in self._starts.items() if array.is_shadow]
        zeroing = (
            f"for n in range({min(shadows, default=0)}, {self._nbytes}): at_bytes(scratch)[n] = 0"
        )
        return [
            f"allocated = reallocate(0, {self._nbytes + 64})",
            f"if allocated == 0: return {OUT_OF_MEMORY}",
            "scratch = (allocated + 63) // 64 * 64",
            *([zeroing] if shadows else []),
            *lines,
            "release(allocated)",
        ]

    def _pointer(self, array: ArrayVar) -> str:
        """It is offset so that the indices of the whole range serve."""
        first = " + ".join(f"low{a} * {s}" for a, s in enumerate(self.strides[array.slot]))
        address = f"scratch + {self._starts[array]} - ({first}) * {array.dtype.itemsize}"
        return f"{pointer_name(array)} = at_{pointer_name(array)}({address})"


def _block_shape(staging: Staging, geometry: Geometry) -> list[int]:
    *overlaps, _ = map(any, zip(*(stage.extent for stage in staging.stages), strict=True))
    shape = [*(_ROWS if overlap else 1 for overlap in overlaps), _LONGEST_ROW]
    if geometry.static:
        shape = [min(n, len(r)) for n, r in zip(shape, geometry.range.ranges, strict=True)]
    while math.prod(shape) > _MOST_CELLS:
        # Rows give way first, until they are too short to vectorise well.
        axis = len(shape) - 1 if shape[-1] > 128 else shape.index(max(shape[:-1]))
        shape[axis] = -(-shape[axis] // 2)
    return shape
