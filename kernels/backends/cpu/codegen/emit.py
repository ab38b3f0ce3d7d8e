"""The LLVM function that runs one tile of a kernel.

It is `i64 run(ptr words, i64 tile)`. The table of 64-bit words holds the addresses of the arrays,
those of their race marks, the scalars, the constants of a dynamic geometry and the address of a
cell map. A negative `tile` stands for a band of rows. It returns `NO_FAULT`, or a code for the
first check that failed.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from undertow.kernels.backends.common.checks import fault_sources
from undertow.kernels.backends.common.lanes import Lanes, can_run_in_step
from undertow.kernels.backends.common.lowering import Constants, Lowering, ScratchLayout, loop_sizes
from undertow.kernels.compiler.analysis.bounds import proved_in_bounds
from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.analysis.races import Sharing, analyse_sharing
from undertow.kernels.compiler.ir.nodes import Access, ArrayVar, Check
from undertow.kernels.compiler.ir.values import TRUE, Type, Value, apply, as_value, select
from undertow.kernels.compiler.passes.staging import Staging
from undertow.kernels.core.errors import Location

from .blocks import Blocks
from .body import Body, Span
from .evaluation import Evaluator, variable
from .faults import Faults
from .heap import Heap
from .llvm.builder import Builder, Operand, literal, load_text
from .loops.tiling import BAND_BITS, Tiling, has_bands
from .loops.widths import vector_width
from .prefetching import Prefetches
from .slabs import Slabs

HEADER = "define i64 @run(ptr %words, i64 %tile) nounwind"
_NOWHERE = Location("", 0, "")
_CELL_MAP = ArrayVar(-1, "cell map", np.dtype(np.int64), Type.INT, 1, -1)


@dataclass
class Emitted:
    """The LLVM IR of a kernel, and what a launch must know to call it."""

    llvm: str
    watched: list[ArrayVar]  # the arrays that have race marks
    constants: list[int]
    faults: list[Check | Access]


class Emitter:
    """The emitter of one kernel, for one geometry."""

    def __init__(
        self, indices: Indices, sharing: Sharing, tiling: Tiling, vector_bytes: int
    ) -> None:
        self._vector_bytes = vector_bytes
        self._indices, self._function = indices, indices.function
        self._sharing, self._tiling = sharing, tiling
        self._watched = set() if self._function.trusted else sharing.unproved
        self._constants = Constants(indices.geometry.static)
        self._builder, self._tile = Builder(), variable()
        self._evaluate = Evaluator(self._builder, Lanes(indices, False))
        self._counters = self._evaluate.lanes.counters
        self._faults = Faults(self._evaluate, self._function.linear)
        self._heap, self._prefetches = Heap(self._builder), Prefetches(indices)

    def emit(self, proved: set[Access], staging: Staging) -> Emitted:
        """Return the code, given the accesses that need no bounds check."""
        spans = self._tile_spans()
        if staging.stages:
            blocks = Blocks(staging, self._indices.geometry)
            bodies = [
                self._body(part, proved_in_bounds(part), analyse_sharing(part), blocks.layouts)
                for part in map(staging.indices, staging.stages)
            ]
            self._read_words()
            stages = [functools.partial(self._item_loops, body) for body in bodies]
            blocks.emit(self._evaluate, self._heap, spans, self._counters[0], stages)
        else:
            slabs = Slabs(self._indices)
            body = self._body(self._indices, proved, self._sharing, slabs.layouts)
            self._read_words()
            slabs.allocate(self._evaluate, self._heap)
            self._item_loops(body, dict(enumerate(spans)))
        self._heap.free_all()
        self._builder.do(f"ret {self._faults.least()}")
        constants = [constant.data for constant in self._constants.parameters.values()]
        faults = self._faults
        return Emitted(self._builder.module(HEADER), [*faults.marks], constants, faults.sources)

    def _body(
        self,
        indices: Indices,
        proved: set[Access],
        sharing: Sharing,
        scratch: Mapping[ArrayVar, ScratchLayout],
    ) -> Body:
        lanes = Lanes(indices, not sharing.unproved and can_run_in_step(indices))
        lowering = Lowering(indices, proved, self._watched, lanes, self._constants, scratch)
        self._faults.sources = fault_sources(lowering)  # only the last stage has any
        if not indices.is_mapped:
            lanes.define(self._function.linear, self._linear_index)
        width = vector_width(lowering, sharing, self._vector_bytes)
        return Body(
            self._evaluate, self._faults, self._heap, self._prefetches, lowering, sharing, width
        )

    @functools.cached_property
    def _axes(self) -> list[tuple[Value, Value]]:
        """The start and the size of each loop over work items."""
        work, constant = self._indices.geometry.range, self._constants
        return [
            (
                constant(
                    ("start", axis), 0 if self._indices.is_mapped else work.ranges[axis].start
                ),
                constant(("size", axis), size),
            )
            for axis, size in enumerate(loop_sizes(self._indices))
        ]

    @functools.cached_property
    def _linear_index(self) -> Value:
        linear = as_value(0)
        for counter, (start, size) in zip(self._counters, self._axes, strict=True):
            linear = linear * size - start + counter
        return linear

    def _tile_spans(self) -> list[Span]:
        """Return the range of the tile on each axis."""
        spans = []
        for axis, (start, size) in enumerate(self._axes):
            count = self._tiling.count if axis == self._tiling.axis else 1
            cuts = self._constants(("cuts", axis), count)
            tile = 0 if cuts is as_value(1) else apply("mod", self._tile, cuts)
            low, high = (start + size * n // cuts for n in (tile, tile + 1))
            if has_bands(self._indices) and axis < len(self._axes) - 1:
                band = -self._tile // 2**BAND_BITS, apply("mod", -self._tile, 2**BAND_BITS)
                first, stop = band if axis == len(self._axes) - 2 else (0, size)
                low = select(self._tile < 0, start + first, low)
                high = select(self._tile < 0, start + stop, high)
            lengths = {size.data // count, -(-size.data // count)} if size.is_constant else None
            spans.append(Span(low, high, lengths))
        return spans

    def _read_words(self) -> None:
        """Bind what the table of words holds. Lowering must have made all its constants."""
        b, evaluate, arrays = self._builder, self._evaluate, self._function.arrays()
        watched = [array for array in arrays if array.memory in self._watched]
        strides = {array: self._bytes_between_tiles(array) for array in arrays}
        places = itertools.count()

        def next_word(element: str) -> Operand:
            address = b.offset(Operand("%words", "ptr"), "i64", literal(next(places)))
            return b.pure(element, 1, load_text(address, element, 1))

        evaluate.bind(self._tile, Operand("%tile", "i64"))
        pointers = {array: next_word("ptr") for array in arrays}
        self._faults.marks = {array: next_word("ptr") for array in watched}
        for scalar in self._function.scalars:
            word = next_word("double" if scalar.type.is_float else "i64")
            if scalar.type is Type.BOOL:
                word = b.binary("icmp ne", word, literal(0))
            elif scalar.type is Type.FLOAT32:
                word = b.convert("fptrunc", word, "float")
            evaluate.bind(scalar, word)
        for constant in self._constants.parameters.values():
            evaluate.bind(constant, next_word("i64"))
        if self._indices.is_mapped:
            evaluate.pointers[_CELL_MAP] = next_word("ptr")
        for array, pointer in pointers.items():
            stride = strides[array]
            offset = literal(0) if stride is as_value(0) else evaluate(self._tile * stride)
            evaluate.pointers[array] = b.offset(pointer, "i8", offset)

    def _bytes_between_tiles(self, array: ArrayVar) -> Value:
        """Return the distance between the tiles' own copies of an array, or 0 if they share it."""
        if not any(add.array == array for add in self._sharing.contended):
            return as_value(0)
        layout = self._indices.geometry.layouts[array.slot]
        return self._constants(
            array, (layout.stop - layout.start) * (array in self._tiling.private)
        )

    def _item_loops(self, body: Body, spans: Mapping[int, Span]) -> None:
        """Add the loops over the work items in these ranges, by axis."""
        evaluate, function = self._evaluate, self._function
        evaluate.lanes, evaluate.floors = body.lowering.lanes, [self._builder.level]
        evaluate.pure_loads = dict(body.sweeps.pure_loads)
        if not self._indices.is_mapped:
            evaluate.definitions[function.linear] = self._linear_index
        else:
            for axis, item in enumerate(function.items):
                index = (function.linear * len(function.items) + axis,)
                evaluate.pure_loads[item] = Access("load", _CELL_MAP, index, item, TRUE, _NOWHERE)
        *outer, (_, row) = spans.items()
        with contextlib.ExitStack() as loops:
            for axis, span in outer:
                loops.enter_context(evaluate.loop(self._counters[axis], span.start, span.stop))
            body.emit_row(row)
