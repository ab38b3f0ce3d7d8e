"""Emitting the statements of a kernel as the CUDA C for one work item."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from undertow.kernels.backends.common.checks import USES, fault_sources
from undertow.kernels.backends.common.lowering import Lowering
from undertow.kernels.compiler.analysis.races import Sharing
from undertow.kernels.compiler.ir.nodes import (
    Access,
    ArrayVar,
    Check,
    Loop,
    Pop,
    Push,
    Statement,
    nested,
    schedule,
)
from undertow.kernels.compiler.ir.printer import array_name
from undertow.kernels.compiler.ir.values import TRUE, Value

from .names import Names
from .syntax import TYPE_NAMES, braced, cell_type, expression


class BodyEmitter:
    """The CUDA C for the statements of one work item.

    Attributes
    ----------
    lines : list of str
        The source.
    faults : list of Check or Access
        The statements that can fail at run time. A fault's code holds a position in this list.
    totals : dict
        The thread's local accumulators. An addition to a constant cell of a `replicated` array goes
        to the variable that is named here for that array and offset, and not to memory.
    """

    def __init__(
        self, lowering: Lowering, sharing: Sharing, replicated: Collection[ArrayVar], name: Names
    ) -> None:
        self._lowering, self._sharing, self._replicated = lowering, sharing, replicated
        self._name = name
        self._written = lowering.indices.function.written_memory()
        self.faults = fault_sources(lowering)
        self.totals: dict[tuple[ArrayVar, Value], str] = {}
        self.lines = self._block(lowering.body, 0)

    def _block(
        self, block: list[Statement], depth: int, results: Sequence[Value] = ()
    ) -> list[str]:
        lines: list[str] = []
        for step in schedule(block, depth, results, self._written):
            match step:
                case Value():
                    text = expression(step, [*map(self._name, step.args)])
                    lines.append(self._define(step, text))
                case Access():
                    lines += self._access(step)
                case Check():
                    lines.append(self._fault_if(self._name(step.failed), step))
                case Loop():
                    lines += self._loop(step)
                case Push(value):
                    lines.append(f"stack.push<{TYPE_NAMES[value.type]}>({self._name(value)});")
                case Pop(value):
                    lines.append(self._define(value, f"stack.pop<{TYPE_NAMES[value.type]}>()"))
        return lines

    def _define(self, value: Value, text: str) -> str:
        return f"const {TYPE_NAMES[value.type]} {self._name(value)} = {text};"

    def _fault_if(self, condition: str, source: Check | Access) -> str:
        """Return a statement that keeps the least fault code that this thread has met."""
        code = f"linear * {len(self.faults)} + {self.faults.index(source)}"
        return f"if ({condition}) fault = pick_min(fault, {code});"

    def _access(self, access: Access) -> list[str]:
        array, offset, guard = access.array, self._name(access.index[0]), self._name(access.guard)
        if access.writes:
            line = self._write(access)
            lines = [line if access.guard is TRUE else f"if ({guard}) {line}"]
        else:
            cell = f"{array_name(array)}[{offset}]"
            cell = cell if array.memory in self._written else f"__ldg(&{cell})"
            lines = [
                self._define(
                    access.value, cell if access.guard is TRUE else f"{guard} ? {cell} : 0"
                )
            ]
        if array.memory in self._lowering.watched:
            test = f"collides(marks_{array_name(array)} + {offset}, linear, {USES[access.kind]})"
            lines.append(self._fault_if(f"{guard} && {test}", access))
        return lines

    def _write(self, access: Access) -> str:
        array, (offset,), value = access.array, access.index, self._name(access.value)
        cell = f"{array_name(array)}[{self._name(offset)}]"
        if access.kind == "store":
            return f"{cell} = {value};"
        if array in self._replicated and offset.is_constant:
            cell = self.totals.setdefault((array, offset), f"total{len(self.totals)}")
        elif array in self._replicated or self._lowering.origin[access] in self._sharing.contended:
            return atomic_add_statement(array, cell, value)
        return f"{cell} += {value};" if array.type.is_float else f"{cell} = add({cell}, {value});"

    def _loop(self, loop: Loop) -> list[str]:
        name, carries = self._name, loop.carries
        body = self._block(loop.body, loop.depth, loop.results())
        if loop.proceed is not TRUE:
            # After a fault the values are wrong, and the loop might never end.
            body.append(f"const bool go_on = {name(loop.proceed)} && fault == NO_FAULT;")
        for carry in carries:
            kind = TYPE_NAMES[carry.current.type]
            body.append(f"const {kind} next_{name(carry.current)} = {name(carry.next)};")
        body += [f"{name(carry.current)} = next_{name(carry.current)};" for carry in carries]
        if loop.proceed is not TRUE:
            body.append("if (!go_on) break;")

        guards = [] if loop.guard is TRUE else [name(loop.guard)]
        if any(isinstance(s, Pop) for s, _ in nested(loop.body)):
            # After an overflow, the trip count that is popped could be any number.
            guards.append("!stack.overflowed()")
        counter, start, stop, step = map(name, (loop.counter, loop.start, loop.stop, loop.step))
        if loop.step.is_constant and abs(loop.step.data) == 1:
            order = "<" if loop.step.data > 0 else ">"
            header = f"for (i64 {counter} = {start}; {counter} {order} {stop}; {counter} += {step})"
        else:  # Count the iterations, because a large step could make the counter overflow.
            count = f"trips({start}, {stop}, {step})"
            header = f"for (u64 n = 0, count = {count}; n < count; ++n)"
            body.insert(0, self._define(loop.counter, f"add({start}, mul(n, {step}))"))
        return [
            *(
                f"{TYPE_NAMES[c.current.type]} {name(c.current)} = {name(c.initial)};"
                for c in carries
            ),
            *braced(f"if ({' && '.join(guards)}) {header}" if guards else header, body),
            *(self._define(carry.final, name(carry.current)) for carry in carries),
        ]


def atomic_add_statement(array: ArrayVar, cell: str, term: str) -> str:
    """Return the statement that atomically adds `term` to `cell`, an element of `array`."""
    function = "atomic_add" if array.dtype.itemsize >= 4 else "atomic_add_narrow"
    return f"{function}(&{cell}, ({cell_type(array)}){term});"
