"""Writing IR values as CUDA C expressions.

A maths primitive in `FLOAT_FUNCTIONS` is emitted as the CUDA function of the same name. Helpers
such as `floor_div` are defined in `cuda/runtime/prelude.cuh`.
"""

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
    "mul_zero": "{0} != 0 ? {0} * {1} : 0",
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
_INTEGER_TEMPLATES = {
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
_MATH_FUNCTIONS = {
    **{name: name for name in FLOAT_FUNCTIONS},
    "abs": "fabs",
    "gamma": "tgamma",
    "pow": "pow",
}


def cell_type(array: ArrayVar) -> str:
    """Return the C type of an array's elements."""
    return _CELL_TYPES[array.dtype.name]


def literal(value: Value) -> str:
    """Return a constant as C source that has exactly the same bits."""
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
    """Return the C expression for an operation, given the source of its operands."""
    op = value.op
    if op == "cast":
        truncates = value.type is Type.INT and value.args[0].type.is_float
        return f"to_integer({args[0]})" if truncates else f"({TYPE_NAMES[value.type]}){args[0]}"
    if op in ("min", "max"):
        return functools.reduce(lambda best, arg: f"pick_{op}({best}, {arg})", args)
    if value.type is Type.INT and op in _INTEGER_TEMPLATES:
        return _INTEGER_TEMPLATES[op].format(*args)
    if op in _MATH_FUNCTIONS:
        return f"{_MATH_FUNCTIONS[op]}{'f' * (value.type is Type.FLOAT32)}({', '.join(args)})"
    return _TEMPLATES[op].format(*args)


def from_word(type: Type, word: str) -> str:
    """Return the expression that reads a 64-bit parameter word as a number of this type."""
    return f"__longlong_as_double({word})" if type.is_float else word


def braced(header: str, lines: list[str]) -> list[str]:
    """Return the lines as an indented block in braces, after a header such as `if (x)`."""
    return [f"{header} {{", *(f"    {line}" for line in lines), "}"]
