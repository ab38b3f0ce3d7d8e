"""The order in which a staged kernel works, so that its scratch arrays stay in cache.

A tile is cut into blocks across its inner axes. Along the outermost, the stages advance together,
a row or a plane at a time, so a scratch array holds only the last few of those.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from undertow.kernels.backends.common.lowering import ScratchLayout
from undertow.kernels.compiler.analysis.indices import Geometry
from undertow.kernels.compiler.ir.nodes import ArrayVar
from undertow.kernels.compiler.ir.values import Value, apply
from undertow.kernels.compiler.passes.staging import Stage, Staging

from .body import Span, piece_lengths
from .evaluation import Evaluator, variable
from .heap import Heap
from .llvm.builder import literal

#: A function that adds the loops of one stage, given its range on each inner axis.
StageEmitter: TypeAlias = Callable[[Mapping[int, Span]], None]

_LONGEST_ROW = 1024
_ROWS = 32  # along an inner axis on which stages overlap
_MOST_CELLS = 2048
_ALIGNMENT = 8  # cells


class Blocks:
    """The blocks of a staged kernel, and the `layouts` of its scratch arrays."""

    def __init__(self, staging: Staging, geometry: Geometry) -> None:
        self._stages, ndim = staging.stages, geometry.range.ndim
        self.inner = range(1, ndim) or range(1)
        self._shape = _block_shape(self._stages, geometry, self.inner)
        touched = {array for stage in self._stages for array in stage.function.arrays()}
        arrays = sorted(filter(staging.is_scratch, touched), key=lambda a: (a.is_shadow, a.slot))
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
        for array in arrays:
            self._starts[array] = self._nbytes
            self._nbytes += nbytes[array.slot]

    def emit(
        self,
        evaluate: Evaluator,
        heap: Heap,
        tile: Sequence[Span],
        outermost: Value,
        stages: Sequence[StageEmitter],
    ) -> None:
        """Add the code for a tile. `outermost` is the work item's index on axis 0."""
        b, scratch = evaluate.builder, heap.allocate(self._nbytes)
        # A shadow starts as zeros, and the adjoint of each store to it leaves it so again.
        if shadows := [start for array, start in self._starts.items() if array.is_shadow]:
            address, nbytes = (
                b.offset(scratch, "i8", literal(shadows[0])),
                self._nbytes - shadows[0],
            )
            b.effect(
                "ptr", 1, b.call_text("ptr", "memset", address, literal(0, "i32"), literal(nbytes))
            )
        with contextlib.ExitStack() as loops:
            block: dict[int, Span] = {}
            for axis, n in self._shape.items():
                low, (start, stop, lengths) = variable(), tile[axis]
                loops.enter_context(evaluate.loop(low, start, stop, n))
                block[axis] = Span(low, apply("min", low + n, stop), piece_lengths(lengths, n))
            for array, place in self._starts.items():
                # The pointer is offset so that the indices of the whole range serve.
                strides = self.layouts[array].strides
                first = sum(block[axis].start * strides[axis] for axis in self.inner)
                offset = evaluate(place - first * array.dtype.itemsize)
                evaluate.pointers[array] = b.offset(scratch, "i8", offset)
            if 0 in self.inner:
                for stage, emit in zip(self._stages, stages, strict=True):
                    emit(_extended(block, stage))
            else:
                self._advance(evaluate, tile[0], outermost, block, stages)

    def _advance(
        self,
        evaluate: Evaluator,
        span: Span,
        item: Value,
        block: Mapping[int, Span],
        stages: Sequence[StageEmitter],
    ) -> None:
        """Add the loop along axis 0, in which each stage runs as far ahead as later ones read."""
        leads = [0 if stage.trails else stage.extent[0] for stage in self._stages]
        last, front = max(stage.extent[0] * stage.trails for stage in self._stages), variable()
        with evaluate.loop(front, span.start - max(leads), span.stop + last):
            for stage, lead, emit in zip(self._stages, leads, stages, strict=True):
                runs = (span.start <= front + lead) & (front + lead < span.stop + stage.extent[0])
                with evaluate.builder.when(evaluate(runs)):
                    evaluate.bind(item, evaluate(front + lead))
                    emit(_extended(block, stage))


def _extended(block: Mapping[int, Span], stage: Stage) -> dict[int, Span]:
    """Return the range on each inner axis over which a stage runs for a block."""
    return {
        axis: Span(start, stop + more, lengths and {n + more for n in lengths})
        for axis, (start, stop, lengths) in block.items()
        for more in [stage.extent[axis]]
    }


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
