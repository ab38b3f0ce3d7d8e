"""The printer writes a function's IR as text that reads like Python.

Examples
--------
>>> from undertow.kernels import CPU, index, kernel
>>> from undertow.kernels.compiler.ir.printer import print_function
>>> @kernel
... def positive_difference(out, a):
...     i = index()
...     if a[i + 1] > a[i]:
...         out[i] = a[i + 1] - a[i]
>>> launch = positive_difference(CPU()).prepare(CPU().zeros(3), CPU().zeros(4), ndrange=3)
>>> print(print_function(launch.plan.function))
def positive_difference(i0):
    v0 = a0_a[i0 + 1]
    v1 = a0_a[i0]
    v2 = v1 < v0
    v3 = v0 - v1
    if v2: a1_out[i0] = v3
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from .nodes import Access, ArrayVar, Check, Function, Loop, Pop, Push, Statement, schedule
from .values import NUMPY_TYPES, TRUE, Type, Value, split_offset

_INFIX = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%", "pow": "**"},
    **{"lt": "<", "le": "<=", "eq": "==", "ne": "!="},
    **{"and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"},
}


def array_name(array: ArrayVar) -> str:
    """Return an identifier for an array: `a`, or `d` for a shadow, then its slot and its name."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", array.name).strip("_")
    return f"{'d' if array.is_shadow else 'a'}{array.slot}_{name}"


def print_function(function: Function) -> str:
    """Return the text of a function whose parameters are one work item's indices and scalars."""
    printer = _Printer(function)
    parameters = ", ".join(map(printer.name, (*function.items, *function.scalars)))
    header = f"def {re.sub(r'[^A-Za-z0-9_]', '_', function.name)}({parameters}):"
    return "\n".join([header, *_indented(printer.block(function.body, 0))])


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines or ["pass"]]


class _Printer:
    def __init__(self, function: Function) -> None:
        self._count = 0
        self._arrays = {array.slot: array_name(array) for array in function.arrays()[::-1]}
        self._names = {item: f"i{axis}" for axis, item in enumerate(function.items)}
        self._names |= {scalar: f"s{n}" for n, scalar in enumerate(function.scalars)}
        self._names[function.linear] = "linear_index()"

    def name(self, value: Value) -> str:
        if value.is_constant:
            return f"float32({value.data})" if value.type is Type.FLOAT32 else repr(value.data)
        if value.op == "extent":
            slot, axis = value.data
            return f"{self._arrays.get(slot, f'a{slot}')}.shape[{axis}]"
        if value not in self._names:
            self._names[value], self._count = f"v{self._count}", self._count + 1
        return self._names[value]

    def _operand(self, value: Value, parenthesised: bool = True) -> str:
        if not _is_offset(value):
            return self.name(value)
        base, offset = value.args
        text = f"{self.name(base)} {'-' if offset.data < 0 else '+'} {abs(offset.data)}"
        return f"({text})" if parenthesised else text

    def _expression(self, value: Value) -> str:
        args = [*map(self._operand, value.args)]
        if value.op in _INFIX:
            return f" {_INFIX[value.op]} ".join(args)
        if value.op == "select":
            return "{1} if {0} else {2}".format(*args)
        if value.op in ("neg", "invert"):
            return (
                "-" if value.op == "neg" else "not " if value.type is Type.BOOL else "~"
            ) + args[0]
        function = NUMPY_TYPES[value.type].__name__ if value.op == "cast" else value.op
        return f"{function}({', '.join(args)})"

    def _listed(self, values: Sequence[Value]) -> str:
        return ", ".join(self._operand(value, parenthesised=False) for value in values)

    def block(self, block: list[Statement], depth: int, results: Sequence[Value] = ()) -> list[str]:
        lines = []
        for step in schedule(block, depth, results):
            match step:
                case Value() if not _is_offset(step):
                    lines.append(f"{self.name(step)} = {self._expression(step)}")
                case Access():
                    lines.append(self._access(step))
                case Check():
                    lines.append(f"if {self.name(step.failed)}: fail({step.message!r})")
                case Push():
                    lines.append(f"push({self._listed([step.value])})")
                case Pop():
                    lines.append(f"{self.name(step.value)} = pop()")
                case Loop():
                    lines += self._loop(step)
        return lines

    def _access(self, access: Access) -> str:
        cell = f"{array_name(access.array)}[{self._listed(access.index) or '()'}]"
        if not access.writes:
            default = "" if access.guard is TRUE else f" if {self.name(access.guard)} else 0"
            return f"{self.name(access.value)} = {cell}{default}"
        line = f"{cell} {'+=' if access.kind == 'add' else '='} {self._listed([access.value])}"
        return line if access.guard is TRUE else f"if {self.name(access.guard)}: {line}"

    def _loop(self, loop: Loop) -> list[str]:
        carried = self._listed([carry.current for carry in loop.carries])
        self._names |= {carry.final: self.name(carry.current) for carry in loop.carries}
        bounds = self._listed([loop.start, loop.stop, loop.step])
        header = f"for {self.name(loop.counter)} in range({bounds}):"
        body = self.block(loop.body, loop.depth, loop.results())
        assigned, results = carried, self._listed([carry.next for carry in loop.carries])
        if loop.proceed is not TRUE:
            assigned = ", ".join(filter(None, [carried, "proceed"]))
            results = ", ".join(filter(None, [results, self.name(loop.proceed)]))
        body += [f"{assigned} = {results}"] if assigned else []
        body += ["if not proceed: break"] if loop.proceed is not TRUE else []
        lines = [header, *_indented(body)]
        if loop.guard is not TRUE:
            lines = [f"if {self.name(loop.guard)}:", *_indented(lines)]
        initial = self._listed([carry.initial for carry in loop.carries])
        return ([f"{carried} = {initial}"] if carried else []) + lines


def _is_offset(value: Value) -> bool:
    """Return whether a value is an integer plus a constant, which reads best where it is used."""
    return value.type is Type.INT and split_offset(value)[0] not in (value, None)
