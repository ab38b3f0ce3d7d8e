"""IR -> the source of a numba function that runs one tile.

The function takes a table of 64-bit words: addresses, then scalars, then the constants of a
dynamic geometry, then the address of a cell map. It returns `NO_FAULT`, or a code for the first
check that failed.
"""

from __future__ import annotations

from dataclasses import dataclass

from ...compiler.indices import Indices
from ...compiler.ir import Access, ArrayVar, Check
from ...compiler.races import Sharing
from ...compiler.values import Type
from ..lanes import Lanes, can_run_in_step
from ..lowering import Lowering
from . import rows
from .body import NO_FAULT, Body
from .syntax import Names, from_word, indented, pointer_name
from .tiling import Tiling, loop_sizes

_HEADER = f"""\
import math
import numpy as np
from numba import boolean, cfunc, float32, float64, int64, types
from {__package__}.primitives import *

new_float64_row = stack_row("float64", {rows.ROW_LENGTH})
new_float32_row = stack_row("float32", {rows.ROW_LENGTH})
new_int64_row = stack_row("int64", {rows.ROW_LENGTH})
at_marks = pointer_to("int64", "marks")
at_cells = pointer_to("int64", "cells")
at_stack = pointer_to("int64", "stack")
"""


@dataclass
class Emitted:
    source: str
    watched: list[ArrayVar]  # their race marks follow the arrays in the table of words
    constants: list[int]
    faults: list[Check | Access]  # a fault's code is `linear index * len(faults) + place`


class Emitter:
    def __init__(
        self, indices: Indices, proved: set[Access], sharing: Sharing, tiling: Tiling
    ) -> None:
        function = self._function = indices.function
        self._indices, self._sharing, self._tiling = indices, sharing, tiling
        self._watched = set() if function.trusted else sharing.unproved
        self._lanes = Lanes(indices, not sharing.unproved and can_run_in_step(indices))
        self._lowering = Lowering(indices, proved, self._watched, self._lanes)
        self._name = Names({item: f"i{axis}" for axis, item in enumerate(function.items)})
        self._name[function.linear] = "linear"

    def emit(self) -> Emitted:
        arrays = self._function.arrays()
        watched = [array for array in arrays if array.memory in self._watched]
        strip = Body(
            self._indices, self._lowering, self._sharing, self._watched, self._name, self._linear
        )
        loops = self._item_loops(strip)
        pointers = [
            f"{pointer_name(array)} = at_{pointer_name(array)}({{}}{self._tile_offset(array)})"
            for array in arrays
        ]
        reads = [
            *pointers,
            *(f"marks_{pointer_name(array)} = at_marks({{}})" for array in watched),
            *(f"{self._name(s)} = {from_word(s.type)}" for s in self._function.scalars),
            *(f"{self._name(constant)} = {{}}" for constant in self._lowering.constants),
            *(["cells = at_cells({})"] if self._indices.is_mapped else []),
        ]
        unpack = [line.format(f"words[{n}]") for n, line in enumerate(reads)]
        body = [
            *unpack[len(arrays) :],
            *unpack[: len(arrays)],
            f"fault = int64({NO_FAULT})",
            *strip.rows.setup,
            *(["stack, capacity, top = int64(0), int64(0), int64(0)"] if strip.uses_stack else []),
            *loops,
            *(["release(stack)"] if strip.uses_stack else []),
            "return fault",
        ]
        lines = [
            f"# {self._function.name!a}",
            _HEADER,
            *(f'at_{pointer_name(a)} = pointer_to("{_storage(a)}", "{a.memory}")' for a in arrays),
            "",
            '@cfunc(int64(types.CPointer(int64), int64), error_model="numpy", cache=True)',
            "def run(words, tile):",
            *indented(body),
        ]
        constants = [constant.data for constant in self._lowering.constants]
        return Emitted("\n".join(lines) + "\n", watched, constants, strip.faults)

    def _constant(self, key: object, number: int) -> str:
        return self._name(self._lowering.constant(key, number))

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
        counters, linear = [*map(self._name, self._lanes.counters[:-1]), column], "0"
        for counter, (start, size) in zip(counters, self._axes(), strict=True):
            linear = f"({linear}) * {size} + {counter} - {start}"
        return linear

    def _item_loops(self, strip: Body) -> list[str]:
        bounds = []
        for axis, (start, size) in enumerate(self._axes()):
            cuts = self._constant(
                ("cuts", axis), self._tiling.count if axis == self._tiling.axis else 1
            )
            bounds += [
                f"start{axis} = {start} + {size} * (tile % {cuts}) // {cuts}",
                f"stop{axis} = {start} + {size} * (tile % {cuts} + 1) // {cuts}",
            ]
        lines = strip.lines()
        *outer, (last, _) = enumerate(map(self._name, self._lanes.counters))
        if strip.needs_strips:
            lines = [
                f"for first in range(start{last}, stop{last}, {rows.STRIP}):",
                *indented([f"stop = min(first + {rows.STRIP}, stop{last})", rows.ORIGIN, *lines]),
            ]
        else:
            lines = [f"first, stop = start{last}, stop{last}", *lines]
        for axis, counter in reversed(outer):
            lines = [f"for {counter} in range(start{axis}, stop{axis}):", *indented(lines)]
        return [*bounds, *lines]


def _storage(array: ArrayVar) -> str:
    return "uint8" if array.type is Type.BOOL else array.dtype.name
