"""Emitting one CUDA kernel from IR: its parameters, its loops over work items and its reductions.

A kernel's only parameter is a struct of 64-bit words. They are, in order:

1. a `Place`, as two words, for each array, for each array's race marks, and for the stack;
2. the scalar arguments;
3. the sizes, strides and bounds, unless the geometry is static and they are compiled in;
4. the `RuntimeParameters`.

The macros and functions that the source uses are defined in `cuda/runtime/prelude.cuh`.
"""

from __future__ import annotations

import math
import struct
from typing import NamedTuple

from undertow.kernels.backends.common.lanes import Lanes
from undertow.kernels.backends.common.lowering import Lowering, loop_sizes
from undertow.kernels.compiler.analysis.bounds import proved_in_bounds
from undertow.kernels.compiler.analysis.races import analyse_sharing
from undertow.kernels.compiler.ir.nodes import ArrayVar, Loop, Push
from undertow.kernels.compiler.ir.printer import array_name
from undertow.kernels.compiler.ir.values import TRUE, Value

from .body import BodyEmitter, atomic_add_statement
from .fission import MAX_REGISTERS, register_pressure
from .names import Names
from .parts import Part
from .replicas import replicas_for
from .shapes import DEFAULT_BLOCK_SIZE, MAX_BLOCK_SIZE, LaunchShape, launch_shape
from .syntax import TYPE_NAMES, braced, cell_type, from_word, literal

_MAX_REDUCTION_THREADS = 2**18  # Each thread leaves a partial sum to be added up.
_MAX_STACK_WORDS = 2**26  # With deep stacks, fewer threads share the range.


class RuntimeParameters(NamedTuple):
    """A kernel's last parameters, which are known only when there is a GPU to run on."""

    cell_map: int  # the address of the list of active cells, or 0
    fault_record: int  # the address at which to report a fault
    kernel_id: int  # the number that identifies this launch's executable in the fault record
    stack_depth: int  # the words in each thread's stack


class CudaKernel:
    """The CUDA C for one part of a launch, with what the runtime needs to launch it.

    Attributes
    ----------
    name, source : str
        The name of the `__global__` function, and its definition.
    arrays : list of ArrayVar
        The arrays that it takes, in order.
    watched : list of ArrayVar
        Those that are checked for races at run time. Each needs memory for its race marks.
    replicas : dict
        The `Replicas` of each array that several work items add to.
    uses_stack : bool
        Whether it saves values on a stack, as the adjoint of a loop does.
    faults : list of Check or Access
        The statements that can fail at run time.
    constants : bytes
        The packed sizes, strides and bounds. It is empty for a static geometry.
    """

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
        lanes = Lanes(indices, False)
        # An adjoint may be queued before its primal launch is known to have passed its checks, so
        # even a trusted function has to guard its accesses.
        lowering = Lowering(indices, proved, watched, lanes, self._constants, {}, trusts=False)
        self._body = BodyEmitter(lowering, sharing, self.replicas, self._name)
        self.faults = self._body.faults
        # In a loop over items, the compiler keeps every address and parameter in a register. A
        # large kernel cannot spare those, so it leaves a partial sum for each item instead.
        self._sums_in_a_loop = (
            bool(self._body.totals) and register_pressure(function) <= MAX_REGISTERS // 3
        )
        self.source = self._source()
        numbers = [constant.data for constant in self._constants.parameters.values()]
        self.constants = struct.pack(f"{len(numbers)}q", *numbers)

    def shape(self, stack_depth: int) -> LaunchShape:
        """Return the grid and block to launch with, given the words in each thread's stack."""
        workgroup = self.indices.geometry.workgroup
        limits = [_MAX_REDUCTION_THREADS] * self._sums_in_a_loop
        limits += [_MAX_STACK_WORDS // max(stack_depth, 1)] * self.uses_stack
        return launch_shape(self.sizes, workgroup, min(limits, default=None))

    def _source(self) -> str:
        work = [*self._prologue(), *self._loop_over_items(self._body.lines), *self._epilogue()]
        count, unpacking = self._unpack_parameters()
        is_large = math.prod(self.indices.geometry.workgroup or ()) > DEFAULT_BLOCK_SIZE
        # Unless it is told that one block at a time will do, the compiler spills to fit in more.
        bounds = f"__launch_bounds__({MAX_BLOCK_SIZE if is_large else DEFAULT_BLOCK_SIZE}, 1)"
        header = f'extern "C" __global__ void {bounds} {self.name}(const Words<{count}> words)'
        return "\n".join([f"// {self._function.name!a}", *braced(header, unpacking + work), ""])

    def _unpack_parameters(self) -> tuple[int, list[str]]:
        """Return the number of parameter words, and the lines that read them into variables."""
        written = self._function.written_memory()
        pointers = [
            *(
                (f"{'' if a.memory in written else 'const '}{cell_type(a)}", array_name(a))
                for a in self.arrays
            ),
            *(("i64", f"marks_{array_name(array)}") for array in self.watched),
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
        lines += [
            f"const i64 {x} = words.at[{n}];"
            for n, x in enumerate(RuntimeParameters._fields, first)
        ]
        return first + len(RuntimeParameters._fields), lines

    def _constant(self, key: object, number: int) -> str:
        return self._name(self._constants(key, number))

    def _prologue(self) -> list[str]:
        """Return the lines that each thread runs before its first work item."""
        lines = ["i64 fault = NO_FAULT;"]
        if any(isinstance(s, Loop) and s.proceed is not TRUE for s in self.indices.loops_around):
            # A `while` loop might never end on the data that an earlier fault has left.
            lines.append("if (has_failed(fault_record, kernel_id)) return;")
        if self.uses_stack:
            threads = "THREADS(x) * THREADS(y) * THREADS(z)"
            lines.append(f"Stack stack = {{stack_words, THREAD, {threads}, stack_depth, 0, 0}};")
        for array, replicas in self.replicas.items():
            if array.ndim:
                count = self._constant(("replicas", array), replicas.copies)
                cells = self._constant(("cells", array), replicas.cells)
                which = f"(unsigned){'ROW' if replicas.by_row else 'THREAD'} % (unsigned){count}"
                lines.append(f"{array_name(array)} += {which} * {cells};")
        totals = self._body.totals.items()
        return lines + [f"{TYPE_NAMES[array.type]} {total} = 0;" for (array, _), total in totals]

    def _epilogue(self) -> list[str]:
        """Return the lines that each thread runs after its last work item."""
        lines = [self._flush_total(*cell, total) for cell, total in self._body.totals.items()]
        if self.uses_stack:
            lines.append("stack.finish();")
        if self.faults:
            lines.append("if (fault != NO_FAULT) report(fault_record, kernel_id, fault);")
        return lines

    def _flush_total(self, array: ArrayVar, offset: Value, total: str) -> str:
        """Return the statement that moves one of a thread's accumulators to memory."""
        if not array.ndim:
            return f"{array_name(array)}[THREAD] = {total};"
        cell = f"{array_name(array)}[{self._name(offset)}]"
        return f"if ({total} != 0) {atomic_add_statement(array, cell, total)}"

    def _loop_over_items(self, body: list[str]) -> list[str]:
        """Wrap the body in a grid-stride loop for each of x, y and z that the range needs."""
        sizes = [self._constant(("size", axis), size) for axis, size in enumerate(self.sizes)]
        extents = {"x": sizes[-1]}
        if sizes[1:]:
            extents["y"] = sizes[-2]
        if sizes[2:]:
            extents["z"] = " * ".join(sizes[:-2])
        linear = "0"
        for axis, extent in reversed(extents.items()):
            linear = axis if linear == "0" else f"({linear}) * {extent} + {axis}"
        items = zip(self._function.items, self._item_indices(sizes), strict=True)
        lines = [
            f"const i64 linear = {linear};",
            *(f"const i64 {self._name(item)} = {text};" for item, text in items),
            *body,
        ]
        # A loop costs registers, so it is left out where it could never repeat.
        repeats = self._sums_in_a_loop or self.uses_stack or not self.shape(0).covers(self.sizes)
        header = "FOR_EACH" if repeats else "AT_MOST_ONE"
        for axis, extent in extents.items():
            lines = braced(f"{header}({axis}, {extent})", lines)
        return lines

    def _item_indices(self, sizes: list[str]) -> list[str]:
        """Return an expression in x, y and z for the work item's index on each axis."""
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
