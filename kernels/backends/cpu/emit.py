"""IR -> the source of a numba function that runs one tile.

The function takes a table of 64-bit words: addresses, then scalars, then the constants of a
dynamic geometry, then the address of a cell map. It returns `NO_FAULT`, or a code for the first
check that failed.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from ...compiler.indices import Indices
from ...compiler.ir import Access, ArrayVar, Check, Loop, Pop, Push, Statement, nested, schedule
from ...compiler.races import Sharing
from ...compiler.values import INT_MAX, TRUE, Type, Value, as_value, cast, walk
from ..lowering import Lowering
from . import rows
from .syntax import TYPE_NAMES, expression, literal
from .tiling import Tiling, loop_sizes

NO_FAULT, OUT_OF_MEMORY = INT_MAX, -1
_USES = {"load": 1, "add": 2, "store": 3}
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


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines or ["pass"]]


class Emitter:
    def __init__(
        self, indices: Indices, proved: set[Access], sharing: Sharing, tiling: Tiling
    ) -> None:
        function = self._function = indices.function
        self._indices, self._proved, self._sharing, self._tiling = indices, proved, sharing, tiling
        self._watched = set() if function.trusted else sharing.unproved
        self._lowering = Lowering(indices, proved, self._watched)
        self._written = function.written_memory()
        self._faults = [
            s
            for s, _ in nested(self._lowering.body)
            if isinstance(s, Check) or (isinstance(s, Access) and s.array.memory in self._watched)
        ]
        self._uses_stack = any(isinstance(s, Push) for s in indices.loops_around)
        self._names: dict[Value, str] = {function.linear: "linear"}
        self._names |= {item: f"i{axis}" for axis, item in enumerate(function.items)}
        self._counters = (function.linear,) if indices.is_mapped else function.items
        self._fixed_along_row: set[Value] = set(self._counters[:-1])
        self._classified: set[Value] = set()
        self._row_lines: list[str] = []
        self._rows = rows.RowAdditions(self._counters[-1], self._name, self._is_fixed_along_row)

    def emit(self) -> Emitted:
        arrays = self._function.arrays()
        watched = [array for array in arrays if array.memory in self._watched]
        loops = self._item_loops(self._block(self._lowering.body, 0))
        pointers = [
            f"{_pointer(array)} = at_{_pointer(array)}({{}}{self._tile_offset(array)})"
            for array in arrays
        ]
        reads = [
            *pointers,
            *(f"marks_{_pointer(array)} = at_marks({{}})" for array in watched),
            *(f"{self._name(s)} = {_from_word(s.type)}" for s in self._function.scalars),
            *(f"{self._name(constant)} = {{}}" for constant in self._lowering.constants),
            *(["cells = at_cells({})"] if self._indices.is_mapped else []),
        ]
        unpack = [line.format(f"words[{n}]") for n, line in enumerate(reads)]
        body = [
            *unpack[len(arrays) :],
            *unpack[: len(arrays)],
            f"fault = int64({NO_FAULT})",
            *self._rows.setup,
            *(["stack, capacity, top = int64(0), int64(0), int64(0)"] if self._uses_stack else []),
            *loops,
            *(["release(stack)"] if self._uses_stack else []),
            "return fault",
        ]
        lines = [
            f"# {self._function.name!a}",
            _HEADER,
            *(f'at_{_pointer(a)} = pointer_to("{_storage(a)}", "{a.memory}")' for a in arrays),
            "",
            '@cfunc(int64(types.CPointer(int64), int64), error_model="numpy", cache=True)',
            "def run(words, tile):",
            *indented(body),
        ]
        constants = [constant.data for constant in self._lowering.constants]
        return Emitted("\n".join(lines) + "\n", watched, constants, self._faults)

    def _constant(self, key: object, number: int) -> str:
        return self._name(self._lowering.constant(key, number))

    def _tile_offset(self, array: ArrayVar) -> str:
        if not any(add.array == array for add in self._sharing.contended):
            return ""
        layout = self._indices.geometry.layouts[array.slot]
        apart = layout.stop - layout.start if array in self._tiling.private else 0
        return f" + tile * {self._constant(array, apart)}"

    def _item_loops(self, cell: list[str]) -> list[str]:
        work, mapped = self._indices.geometry.range, self._indices.is_mapped
        bounds, linear = [], "0"
        for axis, size in enumerate(loop_sizes(self._indices)):
            start = self._constant(("start", axis), 0 if mapped else work.ranges[axis].start)
            n = self._constant(("size", axis), size)
            cuts = self._constant(
                ("cuts", axis), self._tiling.count if axis == self._tiling.axis else 1
            )
            bounds += [
                f"start{axis} = {start} + {n} * (tile % {cuts}) // {cuts}",
                f"stop{axis} = {start} + {n} * (tile % {cuts} + 1) // {cuts}",
            ]
            linear = f"({linear}) * {n} + i{axis} - {start}"
        if mapped:
            cell = [*(f"i{a} = cells[linear * {work.ndim} + {a}]" for a in range(work.ndim)), *cell]
        elif self._faults or self._function.linear in self._function.values():
            cell = [f"linear = {linear}", *cell]

        *outer, (last, column) = enumerate(map(self._name, self._counters))
        lines = [f"for {column} in range(start{last}, stop{last}):", *indented(cell)]
        if self._rows.in_use:
            strip = [
                f"stop = min(first + {rows.STRIP}, stop{last})",
                *self._rows.strip_header(),
                f"for {column} in range(first, stop):",
                *indented(cell),
                *self._rows.after(),
            ]
            lines = [
                f"for first in range(start{last}, stop{last}, {rows.STRIP}):",
                *indented(strip),
            ]
        lines = [*self._row_lines, *lines]
        for axis, counter in reversed(outer):
            lines = [f"for {counter} in range(start{axis}, stop{axis}):", *indented(lines)]
        return [*bounds, *lines]

    def _name(self, value: Value) -> str:
        if value.is_constant:
            return literal(value)
        return self._names.setdefault(value, f"v{len(self._names)}")

    def _is_fixed_along_row(self, root: Value) -> bool:
        for value in walk([root], self._classified):
            fixed_args = value.args and self._fixed_along_row.issuperset(value.args)
            if fixed_args or value.op in ("const", "scalar", "geometry"):
                self._fixed_along_row.add(value)
        return root in self._fixed_along_row

    def _block(
        self, block: list[Statement], depth: int, results: list[Value] | None = None
    ) -> list[str]:
        lines: list[str] = []
        for step in schedule(block, depth, results or (), self._written):
            match step:
                case Value():
                    text = expression(step, [self._name(arg) for arg in step.args])
                    place = self._row_lines if self._is_fixed_along_row(step) else lines
                    place.append(f"{self._name(step)} = {text}")
                case Access():
                    lines += self._access(step, depth)
                case Check():
                    lines.append(self._fault_if(self._name(step.failed), step))
                case Loop():
                    lines += self._loop(step)
                case Push():
                    lines += self._push(step.value)
                case Pop():
                    word = _from_word(step.value.type).format("at_stack(stack)[top]")
                    lines += ["top -= 1", f"{self._name(step.value)} = {word}"]
        return lines

    def _fault_if(self, condition: str, source: Check | Access) -> str:
        code = f"linear * {len(self._faults)} + {self._faults.index(source)}"
        return f"fault = pick_min(fault, select({condition}, {code}, {NO_FAULT}))"

    def _access(self, access: Access, depth: int) -> list[str]:
        array, origin = access.array, self._lowering.origin[access]
        offset, value, guard = map(self._name, (*access.index, access.value, access.guard))
        cell, zero = f"{_pointer(array)}[{offset}]", literal(cast(as_value(0), array.type))
        if depth == 0 and origin in self._sharing.deferrable:
            term = value if access.guard is TRUE else f"select({guard}, {value}, {zero})"
            # Padding a row is harmless only where nothing but additions touches the array.
            group = [a for a in self._function.accesses() if a.array.memory == array.memory]
            safe = origin in self._proved and all(a.kind == "add" for a in group)
            return self._rows.add(array, _pointer(array), access.index[0], term, safe)

        if access.writes:
            lines = [f"{cell} {'+=' if access.kind == 'add' else '='} {value}"]
        else:
            widened = cell if array.type.is_float else f"{TYPE_NAMES[array.type]}({cell})"
            lines = [f"{value} = {widened}"]
        if array.memory in self._watched:
            test = f"collides(marks_{_pointer(array)}, {offset}, linear, {_USES[access.kind]})"
            lines.append(self._fault_if(test, access))
        if access.guard is TRUE:
            return lines
        return [*([] if access.writes else [f"{value} = {zero}"]), f"if {guard}:", *indented(lines)]

    def _loop(self, loop: Loop) -> list[str]:
        names = [self._name(carry.current) for carry in loop.carries]
        body = self._block(loop.body, loop.depth, loop.results())
        if loop.proceed is not TRUE:
            # After a fault the values are wrong, and the loop might never end.
            body.append(f"go_on = {self._name(loop.proceed)} & (fault == {NO_FAULT})")
        updates = list(zip(names, loop.carries, strict=True))
        body += [f"next_{name} = {self._name(carry.next)}" for name, carry in updates]
        body += [f"{name} = next_{name}" for name in names]
        if loop.proceed is not TRUE:
            body.append("if not go_on: break")
        bounds = ", ".join(map(self._name, (loop.start, loop.stop, loop.step)))
        lines = [f"for {self._name(loop.counter)} in range({bounds}):", *indented(body)]
        if loop.guard is not TRUE:
            lines = [f"if {self._name(loop.guard)}:", *indented(lines)]
        return [
            *(f"{name} = {self._name(carry.initial)}" for name, carry in updates),
            *lines,
            *(f"{self._name(carry.final)} = {name}" for name, carry in updates),
        ]

    def _push(self, value: Value) -> list[str]:
        name = self._name(value)
        word = f"to_bits(float64({name}))" if value.type.is_float else f"int64({name})"
        grow = [
            "capacity = 2 * capacity + 512",
            "grown = reallocate(stack, 8 * capacity)",
            "if grown == 0:",
            *indented(["release(stack)", f"return {OUT_OF_MEMORY}"]),
            "stack = grown",
        ]
        return [
            "if top == capacity:",
            *indented(grow),
            f"at_stack(stack)[top] = {word}",
            "top += 1",
        ]


def _pointer(array: ArrayVar) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", array.name).strip("_")
    return f"{'d' if array.is_shadow else 'a'}{array.slot}_{name}"


def _storage(array: ArrayVar) -> str:
    return "uint8" if array.type is Type.BOOL else array.dtype.name


def _from_word(type: Type) -> str:
    return f"{TYPE_NAMES[type]}({'from_bits({})' if type.is_float else '{}'})"
