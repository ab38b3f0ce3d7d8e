"""IR values as numba expressions."""

from __future__ import annotations

import functools
import math

from undertow.kernels.compiler.ir.values import FLOAT_FUNCTIONS, INT_MIN, Type, Value

TYPE_NAMES = {
    Type.BOOL: "boolean",
    Type.INT: "int64",
    Type.WEAK: "float64",
    Type.FLOAT32: "float32",
    Type.FLOAT64: "float64",
}
_FROM_NUMPY = ("cbrt", "exp2", "log2", "fmod", "floor", "ceil", "trunc", "rint")
_TEMPLATES = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "floordiv": "{} // {}",
    "mod": "{} % {}",
    "pow": "({}) ** {}",
    "neg": "-{}",
    "abs": "abs({})",
    "lt": "{} < {}",
    "le": "{} <= {}",
    "eq": "{} == {}",
    "ne": "{} != {}",
    "and": "{} & {}",
    "or": "{} | {}",
    "xor": "{} ^ {}",
    "invert": "~{}",
    "lshift": "{} << ({} & 63)",
    "rshift": "{} >> ({} & 63)",
    "select": "select({}, {}, {})",
}


def literal(value: Value) -> str:
    number = value.data
    if value.type is Type.INT and number == INT_MIN:
        return f"({INT_MIN + 1} - 1)"
    text = repr(number) if math.isfinite(number) else repr(number).replace("inf", "math.inf")
    text = text.replace("nan", "math.nan")
    # A bare literal would promote float32 arithmetic to float64.
    return f"float32({text})" if value.type is Type.FLOAT32 else text


def expression(value: Value, args: list[str]) -> str:
    op = value.op
    if op == "cast":
        truncates = value.type is Type.INT and value.args[0].type.is_float
        return f"{'truncate' if truncates else TYPE_NAMES[value.type]}({args[0]})"
    if op in ("min", "max"):
        return functools.reduce(lambda best, arg: f"pick_{op}({best}, {arg})", args)
    if op == "pow" and value.type is Type.INT:
        return f"({args[0]}) ** max({args[1]}, 0)"
    if op in FLOAT_FUNCTIONS:
        return f"{'np' if op in _FROM_NUMPY else 'math'}.{op}({', '.join(args)})"
    return _TEMPLATES[op].format(*args)


def from_word(type: Type) -> str:
    """A template that reads a value of this type from a 64-bit word."""
    return f"{TYPE_NAMES[type]}({'from_bits({})' if type.is_float else '{}'})"


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines or ["pass"]]
