"""IR -> the source of a numba function that runs one tile.

The function takes a table of 64-bit words: addresses, then scalars, then the constants of a
dynamic geometry, then the address of a cell map. It returns `NO_FAULT`, or a code for the first
check that failed.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from undertow.kernels.backends.common.checks import NO_FAULT
from undertow.kernels.backends.common.lanes import Lanes, can_run_in_step
from undertow.kernels.backends.common.lowering import Constants, Lowering, ScratchLayout, loop_sizes
from undertow.kernels.backends.common.names import Names, pointer_name
from undertow.kernels.compiler.analysis.bounds import proved_in_bounds
from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.analysis.races import Sharing, analyse_sharing
from undertow.kernels.compiler.ir.nodes import Access, ArrayVar, Check
from undertow.kernels.compiler.ir.values import Type
from undertow.kernels.compiler.passes.staging import Staging

from . import rows
from .blocks import Blocks
from .body import Body
from .recomputed import Slabs
from .sweeps import Sweeps
from .syntax import from_word, indented, literal
from .tiling import Tiling

_HEADER = f"""\
import math
import numpy as np
from numba import boolean, cfunc, float32, float64, int64, types
from {__package__}.pipeline import Pipeline
from {__package__}.primitives import *

new_float64_row = stack_row("float64", {rows.STRIP})
new_float32_row = stack_row("float32", {rows.STRIP})
new_int64_row = stack_row("int64", {rows.STRIP})
at_marks = pointer_to("int64", "marks")
at_cells = pointer_to("int64", "cells")
at_bytes = pointer_to("uint8", None)
at_stack = pointer_to("int64", "stack")
"""


@dataclass
class Emitted:
    source: str
    watched: list[ArrayVar]  # their race marks follow the arrays in the table of words
    constants: list[int]
    faults: list[Check | Access]


class Emitter:
    def __init__(
        self,
        indices: Indices,
        proved: set[Access],
        sharing: Sharing,
        tiling: Tiling,
        staging: Staging,
    ) -> None:
        function = self._function = indices.function
        self._indices, self._sharing, self._tiling = indices, sharing, tiling
        self._watched = set() if function.trusted else sharing.unproved
        self._constants, self._rows = Constants(indices.geometry.static), rows.Rows()
        self._name = Names(literal, function)
        self._counters = [*map(self._name, Lanes(indices, False).counters)]
        self._blocks = Blocks(staging, indices.geometry) if staging.stages else None
        if self._blocks is None:
            slabs = Slabs(indices)
            self._last = self._body(indices, proved, sharing, slabs.layouts)
            ranges = {a: (f"start{a}", f"stop{a}") for a in range(len(self._counters))}
            self._loops = slabs.around(self._item_loops(self._last, ranges))
            return
        stages = []
        for stage in staging.stages:
            part = staging.indices(stage)
            self._last = self._body(
                part, proved_in_bounds(part), analyse_sharing(part), self._blocks.layouts
            )
            ranges = {a: (f"low{a}", f"high{a} + {stage.extent[a]}") for a in self._blocks.inner}
            stages.append(self._item_loops(self._last, ranges))
        self._loops = self._blocks.around(stages)

    def _body(
        self,
        indices: Indices,
        proved: set[Access],
        sharing: Sharing,
        scratch: Mapping[ArrayVar, ScratchLayout],
    ) -> Body:
        lanes = Lanes(indices, not sharing.unproved and can_run_in_step(indices))
        lowering = Lowering(indices, proved, self._watched, lanes, self._constants, scratch)
        return Body(lowering, sharing, Sweeps(lowering, self._rows, self._name, self._linear))

    def emit(self) -> Emitted:
        arrays, uses_stack = self._function.arrays(), self._last.uses_stack
        watched = [array for array in arrays if array.memory in self._watched]
        loops = [*self._tile_bounds(), *self._loops]
        pointers = [
            f"{pointer_name(array)} = at_{pointer_name(array)}({{}}{self._tile_offset(array)})"
            for array in arrays
        ]
        reads = [
            *pointers,
            *(f"marks_{pointer_name(array)} = at_marks({{}})" for array in watched),
            *(f"{self._name(s)} = {from_word(s.type)}" for s in self._function.scalars),
            *(f"{self._name(constant)} = {{}}" for constant in self._constants.parameters.values()),
            *(["cells = at_cells({})"] if self._indices.is_mapped else []),
        ]
        unpack = [line.format(f"words[{n}]") for n, line in enumerate(reads)]
        body = [
            *unpack[len(arrays) :],
            *unpack[: len(arrays)],
            f"fault = int64({NO_FAULT})",
            *self._rows.setup,
            *(["stack, capacity, top = int64(0), int64(0), int64(0)"] if uses_stack else []),
            *loops,
            *(["release(stack)"] if uses_stack else []),
            "return fault",
        ]
        scratch = self._blocks.arrays if self._blocks else []
        lines = [
            f"# {self._function.name!a}",
            _HEADER,
            *(
                f'at_{pointer_name(a)} = pointer_to("{_storage(a)}", "{a.memory}")'
                for a in [*arrays, *scratch]
            ),
            "",
            "@cfunc(int64(types.CPointer(int64), int64), "
            'error_model="numpy", pipeline_class=Pipeline)',
            "def run(words, tile):",
            *indented(body),
        ]
        constants = [constant.data for constant in self._constants.parameters.values()]
        return Emitted("\n".join(lines) + "\n", watched, constants, self._last.faults.sources)

    def _constant(self, key: object, number: int) -> str:
        return self._name(self._constants(key, number))

    def _tile_offset(self, array: ArrayVar) -> str:
        if not any(add.array == array for add in self._sharing.contended):
            return ""
        layout = self._indices.geometry.layouts[array.slot]
        apart = layout.stop - layout.start if array in self._tiling.private else 0
        return f" + tile * {self._constant(array, apart)}"

    def _axes(self) -> list[tuple[str, str]]:
        """The start and the size of each loop over work items."""
        work, mapped = self._indices.geometry.range, self._indices.is_mapped
        return [
            (
                self._constant(("start", axis), 0 if mapped else work.ranges[axis].start),
                self._constant(("size", axis), size),
            )
            for axis, size in enumerate(loop_sizes(self._indices))
        ]

    def _linear(self, column: str) -> str:
        counters, linear = [*self._counters[:-1], column], "0"
        for counter, (start, size) in zip(counters, self._axes(), strict=True):
            linear = f"({linear}) * {size} + {counter} - {start}"
        return linear

    def _tile_bounds(self) -> list[str]:
        bounds = []
        for axis, (start, size) in enumerate(self._axes()):
            cuts = self._constant(
                ("cuts", axis), self._tiling.count if axis == self._tiling.axis else 1
            )
            bounds += [
                f"start{axis} = {start} + {size} * (tile % {cuts}) // {cuts}",
                f"stop{axis} = {start} + {size} * (tile % {cuts} + 1) // {cuts}",
            ]
        return bounds

    def _item_loops(self, strip: Body, ranges: dict[int, tuple[str, str]]) -> list[str]:
        *outer, (_, (start, stop)) = ranges.items()
        if strip.needs_strips:
            lines = [
                f"for first in range({start}, {stop}, {rows.STRIP}):",
                *indented([f"stop = min(first + {rows.STRIP}, {stop})", *strip.lines]),
            ]
        else:
            lines = [f"first, stop = {start}, {stop}", *strip.lines]
        for axis, (start, stop) in reversed(outer):
            lines = [f"for {self._counters[axis]} in range({start}, {stop}):", *indented(lines)]
        return lines


def _storage(array: ArrayVar) -> str:
    return "uint8" if array.type is Type.BOOL else array.dtype.name
