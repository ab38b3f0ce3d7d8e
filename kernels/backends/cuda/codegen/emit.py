"""IR -> one CUDA kernel.

Its words are the places of its arrays, of their race marks and of its stack; then its scalars;
then the constants of a dynamic geometry; and last, `Extras`.
"""

from __future__ import annotations

import math
import struct
from typing import NamedTuple

from undertow.kernels.backends.common.lanes import Lanes
from undertow.kernels.backends.common.lowering import Lowering, loop_sizes
from undertow.kernels.backends.common.names import Names, pointer_name
from undertow.kernels.compiler.analysis.bounds import proved_in_bounds
from undertow.kernels.compiler.analysis.races import analyse_sharing
from undertow.kernels.compiler.ir.nodes import ArrayVar, Loop, Push
from undertow.kernels.compiler.ir.values import TRUE, Value

from .body import Body, atomic_addition
from .parts import Part
from .replicas import replicas_for
from .shapes import LARGEST_BLOCK, USUAL_BLOCK, Shape, shape_for
from .syntax import TYPE_NAMES, braced, cell_type, from_word, literal

_MOST_THREADS_IN_A_SUM = 2**18  # each leaves a part to add up
_MOST_STACK_WORDS = 2**26  # with deep stacks, fewer threads share the range


class Extras(NamedTuple):
    """The last words, which are known only when there is a GPU to run on."""

    cell_map: int
    fault_record: int
    identity: int  # in that record
    stack_depth: int


class Kernel:
    def __init__(self, name: str, part: Part) -> None:
        indices, self._constants = part
        function = self._function = indices.function
        self.name, self.indices, self.sizes = name, indices, loop_sizes(indices)
        self.arrays = function.arrays()
        proved, sharing = proved_in_bounds(indices), analyse_sharing(indices)
        watched = set() if function.trusted else sharing.unproved
        self.watched = [array for array in self.arrays if array.memory in watched]
        self.replicas = replicas_for(indices, sharing)
        self.uses_stack = any(isinstance(s, Push) for s in indices.loops_around)

        self._name = Names(literal, function)
        # An adjoint may be queued before its launch is known to have passed its checks.
        lanes = Lanes(indices, False)
        lowering = Lowering(indices, proved, watched, lanes, self._constants, {}, trusts=False)
        self._body = Body(lowering, sharing, self.replicas, self._name)
        self.faults = self._body.faults
        self.source = self._source()
        numbers = [constant.data for constant in self._constants.parameters.values()]
        self.constants = struct.pack(f"{len(numbers)}q", *numbers)

    def shape(self, stack_depth: int) -> Shape:
        workgroup = self.indices.geometry.workgroup
        limits = [_MOST_THREADS_IN_A_SUM] * bool(self._body.totals)
        limits += [_MOST_STACK_WORDS // max(stack_depth, 1)] * self.uses_stack
        return shape_for(self.sizes, workgroup, min(limits, default=None))

    def _source(self) -> str:
        work = [*self._before(), *self._over_items(self._body.lines), *self._after()]
        count, unpacking = self._unpacking()
        is_large = math.prod(self.indices.geometry.workgroup or ()) > USUAL_BLOCK
        bounds = f"__launch_bounds__({LARGEST_BLOCK if is_large else USUAL_BLOCK})"
        header = f'extern "C" __global__ void {bounds} {self.name}(const Words<{count}> words)'
        return "\n".join([f"// {self._function.name!a}", *braced(header, unpacking + work), ""])

    def _unpacking(self) -> tuple[int, list[str]]:
        written = self._function.written_memory()
        pointers = [
            *(
                (f"{'' if a.memory in written else 'const '}{cell_type(a)}", pointer_name(a))
                for a in self.arrays
            ),
            *(("i64", f"marks_{pointer_name(array)}") for array in self.watched),
            *([("i64", "stack_words")] if self.uses_stack else []),
        ]
        lines = [
            f"{kind}* {name} = place<{kind}>(words.at[{2 * n}], words.at[{2 * n + 1}]);"
            for n, (kind, name) in enumerate(pointers)
        ]
        numbers = [*self._function.scalars, *self._constants.parameters.values()]
        for n, number in enumerate(numbers, 2 * len(pointers)):
            word = from_word(number.type, f"words.at[{n}]")
            lines.append(f"const {TYPE_NAMES[number.type]} {self._name(number)} = {word};")
        first = 2 * len(pointers) + len(numbers)
        lines += [f"const i64 {x} = words.at[{n}];" for n, x in enumerate(Extras._fields, first)]
        return first + len(Extras._fields), lines

    def _constant(self, key: object, number: int) -> str:
        return self._name(self._constants(key, number))

    def _before(self) -> list[str]:
        lines = ["i64 fault = NO_FAULT;"]
        if any(isinstance(s, Loop) and s.proceed is not TRUE for s in self.indices.loops_around):
            # On what an earlier fault has left, a loop might never end.
            lines.append("if (has_failed(fault_record, identity)) return;")
        if self.uses_stack:
            threads = "THREADS(x) * THREADS(y) * THREADS(z)"
            lines.append(f"Stack stack = {{stack_words, THREAD, {threads}, stack_depth, 0, 0}};")
        for array, replicas in self.replicas.items():
            if array.ndim:
                count = self._constant(("replicas", array), replicas.copies)
                cells = self._constant(("cells", array), replicas.cells)
                which = f"(unsigned){'ROW' if replicas.by_row else 'THREAD'} % (unsigned){count}"
                lines.append(f"{pointer_name(array)} += {which} * {cells};")
        totals = self._body.totals.items()
        return lines + [f"{TYPE_NAMES[array.type]} {total} = 0;" for (array, _), total in totals]

    def _after(self) -> list[str]:
        lines = [self._delivery(*cell, total) for cell, total in self._body.totals.items()]
        if self.uses_stack:
            lines.append("stack.finish();")
        if self.faults:
            lines.append("if (fault != NO_FAULT) report(fault_record, identity, fault);")
        return lines

    def _delivery(self, array: ArrayVar, offset: Value, total: str) -> str:
        if not array.ndim:
            return f"{pointer_name(array)}[THREAD] = {total};"
        cell = f"{pointer_name(array)}[{self._name(offset)}]"
        return f"if ({total} != 0) {atomic_addition(array, cell, total)}"

    def _over_items(self, body: list[str]) -> list[str]:
        sizes = [self._constant(("size", axis), size) for axis, size in enumerate(self.sizes)]
        extents = {"x": sizes[-1]}
        if sizes[1:]:
            extents["y"] = sizes[-2]
        if sizes[2:]:
            extents["z"] = " * ".join(sizes[:-2])
        linear = "0"
        for axis, extent in reversed(extents.items()):
            linear = axis if linear == "0" else f"({linear}) * {extent} + {axis}"
        items = zip(self._function.items, self._items(sizes), strict=True)
        lines = [
            f"const i64 linear = {linear};",
            *(f"const i64 {self._name(item)} = {text};" for item, text in items),
            *body,
        ]
        # A loop costs registers, so it is left out where it could never repeat.
        is_fixed = self.indices.geometry.static and not (self._body.totals or self.uses_stack)
        header = "AT_MOST_ONE" if is_fixed and self.shape(0).covers(self.sizes) else "FOR_EACH"
        for axis, extent in extents.items():
            lines = braced(f"{header}({axis}, {extent})", lines)
        return lines

    def _items(self, sizes: list[str]) -> list[str]:
        work = self.indices.geometry.range
        if self.indices.is_mapped:
            cells = "pointer<const i64>(cell_map)"
            return [f"{cells}[x * {work.ndim} + {axis}]" for axis in range(work.ndim)]
        leading = [
            " / ".join(["z", *sizes[axis + 1 : -2]]) + (f" % {sizes[axis]}" if axis else "")
            for axis in range(work.ndim - 2)
        ]
        return [
            f"{self._constant(('start', axis), work.ranges[axis].start)} + {position}"
            for axis, position in enumerate([*leading, "y", "x"][-work.ndim :])
        ]
