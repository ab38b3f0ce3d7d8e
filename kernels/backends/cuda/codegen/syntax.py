"""IR values as CUDA C expressions."""

from __future__ import annotations

import functools
import math
import struct

from undertow.kernels.compiler.ir.nodes import ArrayVar
from undertow.kernels.compiler.ir.values import FLOAT_FUNCTIONS, INT_MIN, Type, Value

TYPE_NAMES = {
    Type.BOOL: "bool",
    Type.INT: "i64",
    Type.WEAK: "double",
    Type.FLOAT32: "float",
    Type.FLOAT64: "double",
}
_CELL_TYPES = {
    "float64": "double",
    "float32": "float",
    "bool": "unsigned char",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "i64",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
}
_TEMPLATES = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "floordiv": "floor_div({}, {})",
    "mod": "floor_mod({}, {})",
    "neg": "-{}",
    "lt": "{} < {}",
    "le": "{} <= {}",
    "eq": "{} == {}",
    "ne": "{} != {}",
    "and": "{} & {}",
    "or": "{} | {}",
    "xor": "{} ^ {}",
    "invert": "!{}",
    "select": "{} ? {} : {}",
}
_FOR_INTEGERS = {
    "add": "add({}, {})",
    "sub": "sub({}, {})",
    "mul": "mul({}, {})",
    "neg": "neg({})",
    "abs": "magnitude({})",
    "pow": "power({}, {})",
    "invert": "~{}",
    "lshift": "(u64){} << ({} & 63)",
    "rshift": "{} >> ({} & 63)",
}
_LIBRARY = {**{name: name for name in FLOAT_FUNCTIONS}, "abs": "fabs", "pow": "pow"}


def cell_type(array: ArrayVar) -> str:
    return _CELL_TYPES[array.dtype.name]


def literal(value: Value) -> str:
    number = value.data
    if value.type is Type.BOOL:
        return str(number).lower()
    if value.type is Type.INT:
        return f"({INT_MIN + 1}LL - 1)" if number == INT_MIN else f"{number}LL"
    is_single = value.type is Type.FLOAT32
    if math.isfinite(number):
        return f"{number!r}{'f' * is_single}"
    if is_single:
        return f"__int_as_float({struct.unpack('i', struct.pack('f', number))[0]})"
    return f"__longlong_as_double({struct.unpack('q', struct.pack('d', number))[0]}LL)"


def expression(value: Value, args: list[str]) -> str:
    op = value.op
    if op == "cast":
        truncates = value.type is Type.INT and value.args[0].type.is_float
        return f"to_integer({args[0]})" if truncates else f"({TYPE_NAMES[value.type]}){args[0]}"
    if op in ("min", "max"):
        return functools.reduce(lambda best, arg: f"pick_{op}({best}, {arg})", args)
    if value.type is Type.INT and op in _FOR_INTEGERS:
        return _FOR_INTEGERS[op].format(*args)
    if op in _LIBRARY:
        return f"{_LIBRARY[op]}{'f' * (value.type is Type.FLOAT32)}({', '.join(args)})"
    return _TEMPLATES[op].format(*args)


def from_word(type: Type, word: str) -> str:
    return f"__longlong_as_double({word})" if type.is_float else word


def braced(header: str, lines: list[str]) -> list[str]:
    return [f"{header} {{", *(f"    {line}" for line in lines), "}"]
