"""Slabs: small blocks of memory that stand in for the work arrays of an adjoint."""

from __future__ import annotations

from undertow.kernels.backends.common.lowering import ScratchLayout
from undertow.kernels.compiler.analysis.footprints import footprints
from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.ir.nodes import ArrayVar

from .evaluation import Evaluator
from .heap import Heap
from .llvm.builder import literal


class Slabs:
    """Stand-ins for arrays that an adjoint stores to only to read back, such as a solver's work.

    Each work item reads back only its own cells, so every row of a tile can reuse one slab of
    memory, which stays in cache. `layouts` has an entry for each array that a slab replaces.
    """

    def __init__(self, indices: Indices) -> None:
        self.layouts: dict[ArrayVar, ScratchLayout] = {}
        self._origins: dict[ArrayVar, int] = {}  # the byte at which index 0 lies
        self._nbytes = 0
        function = indices.function
        if not (function.trusted and indices.geometry.static) or indices.is_mapped:
            return
        arrays = function.arrays()
        for array, footprint in footprints(indices).items():
            is_alone = sum(other.memory == array.memory for other in arrays) == 1
            if is_alone and not (array.is_shadow or footprint.reads):
                self._add(array, indices)

    def _add(self, array: ArrayVar, indices: Indices) -> None:
        layout, rows = indices.geometry.layouts[array.slot], indices.function.items[:-1]
        cells = [indices.cell(a) for a in indices.function.accesses() if a.array == array]
        strides, size, origin = list[int](), 1, 0
        for axis in reversed(range(array.ndim)):
            form = cells[0][axis]
            follows_rows = bool(form.terms) and set(form.terms) <= set(rows)
            is_dropped = follows_rows and all(cell[axis] == form for cell in cells)
            strides.insert(0, 0 if is_dropped else size)
            origin += strides[0] * layout.halo[axis]
            size *= 1 if is_dropped else layout.padded_shape[axis]
        if 0 in strides and not layout.repeats_cells:
            self.layouts[array] = ScratchLayout(tuple(strides), None)
            self._origins[array] = self._nbytes + origin * array.dtype.itemsize
            self._nbytes += size * 8

    def allocate(self, evaluate: Evaluator, heap: Heap) -> None:
        """Allocate the slabs, and use them in place of the arrays that the launch passes."""
        if self.layouts:
            slabs = heap.allocate(self._nbytes)
            for array, origin in self._origins.items():
                evaluate.pointers[array] = evaluate.builder.offset(slabs, "i8", literal(origin))
