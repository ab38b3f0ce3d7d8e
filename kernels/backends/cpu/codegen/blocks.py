"""The order in which a staged kernel works, so that its scratch arrays stay in cache.

A tile is cut into blocks across its inner axes. Along the outermost, the stages advance together,
a row or a plane at a time, so a scratch array holds only the last few of those.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from undertow.kernels.backends.common.lowering import ScratchLayout
from undertow.kernels.backends.common.names import pointer_name
from undertow.kernels.compiler.analysis.indices import Geometry
from undertow.kernels.compiler.ir.nodes import ArrayVar
from undertow.kernels.compiler.passes.staging import Stage, Staging

from .faults import OUT_OF_MEMORY
from .syntax import indented

_LONGEST_ROW = 1024
_ROWS = 32  # along an inner axis on which stages overlap
_MOST_CELLS = 2048
_ALIGNMENT = 8  # cells


class Blocks:
    """A block runs from `low` to `high` on each of the `inner` axes."""

    def __init__(self, staging: Staging, geometry: Geometry) -> None:
        self._stages, ndim = staging.stages, geometry.range.ndim
        self.inner = range(1, ndim) or range(1)
        self._shape = _block_shape(self._stages, geometry, self.inner)
        touched = {array for stage in self._stages for array in stage.function.arrays()}
        self.arrays = sorted(
            filter(staging.is_scratch, touched), key=lambda a: (a.is_shadow, a.slot)
        )
        self.layouts: dict[ArrayVar, ScratchLayout] = {}
        nbytes = {}
        for array, extent in staging.scratch.items():
            *outer, row = (self._shape[axis] + extent[axis] for axis in self.inner)
            ring = [1 << extent[0].bit_length()] if ndim > 1 else []
            padded = [*ring, *outer, -(-row // _ALIGNMENT) * _ALIGNMENT]
            strides = tuple(math.prod(padded[axis + 1 :]) for axis in range(ndim))
            layout = ScratchLayout(strides, ring[0] if ring else None)
            self.layouts[array] = self.layouts[array.shadow] = layout
            nbytes[array.slot] = math.prod(padded) * 8
        self._starts: dict[ArrayVar, int] = {}
        self._nbytes = 0
        for array in self.arrays:
            self._starts[array] = self._nbytes
            self._nbytes += nbytes[array.slot]

    def around(self, stages: Sequence[list[str]]) -> list[str]:
        """The lines for a tile, given those of each stage for the inner axes."""
        lines = [line for stage in stages for line in stage]
        if 0 not in self.inner:
            lines = self._advancing(stages)
        lines = [*map(self._pointer, self.arrays), *lines]
        for axis, n in reversed(self._shape.items()):
            lines = [
                f"for low{axis} in range(start{axis}, stop{axis}, {n}):",
                *indented([f"high{axis} = min(low{axis} + {n}, stop{axis})", *lines]),
            ]
        # A shadow starts as zeros, and the adjoint of each store to it leaves it so again.
        shadows = [start for array, start in self._starts.items() if array.is_shadow]
        return [
            f"allocated = reallocate(0, {self._nbytes + 64})",
            f"if allocated == 0: return {OUT_OF_MEMORY}",
            "scratch = (allocated + 63) // 64 * 64",
            *(
                f"for n in range({n}, {self._nbytes}): at_bytes(scratch)[n] = 0"
                for n in shadows[:1]
            ),
            *lines,
            "release(allocated)",
        ]

    def _advancing(self, stages: Sequence[list[str]]) -> list[str]:
        leads = [0 if stage.trails else stage.extent[0] for stage in self._stages]
        last = max(stage.extent[0] * stage.trails for stage in self._stages)
        lines = []
        for stage, lead, inside in zip(self._stages, leads, stages, strict=True):
            runs = f"if start0 <= i0 < stop0 + {stage.extent[0]}:"
            lines += [f"i0 = front + {lead}", runs, *indented(inside)]
        return [f"for front in range(start0 - {max(leads)}, stop0 + {last}):", *indented(lines)]

    def _pointer(self, array: ArrayVar) -> str:
        """It is offset so that the indices of the whole range serve."""
        strides = self.layouts[array].strides
        first = " + ".join(f"low{axis} * {strides[axis]}" for axis in self.inner)
        address = f"scratch + {self._starts[array]} - ({first}) * {array.dtype.itemsize}"
        return f"{pointer_name(array)} = at_{pointer_name(array)}({address})"


def _block_shape(stages: Sequence[Stage], geometry: Geometry, axes: range) -> dict[int, int]:
    *outer, last = axes
    shape = {axis: _ROWS if any(stage.extent[axis] for stage in stages) else 1 for axis in outer}
    shape[last] = _LONGEST_ROW
    if geometry.static:
        shape = {axis: min(n, len(geometry.range.ranges[axis])) for axis, n in shape.items()}
    while math.prod(shape.values()) > _MOST_CELLS:
        # Rows give way first, until they are too short to vectorise well.
        axis = last if shape[last] > 256 else max(outer, key=shape.__getitem__)
        shape[axis] = -(-shape[axis] // 2)
    return shape
