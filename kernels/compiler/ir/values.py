"""Typed scalar expressions. Equal expressions are one object, which numbers values for free."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np


class Type(IntEnum):
    """Scalar types, in the order of promotion."""

    BOOL = 0
    INT = 1
    WEAK = 2  # a Python float: computed as float64, but it yields to an array's float32
    FLOAT32 = 3
    FLOAT64 = 4

    @property
    def is_float(self) -> bool:
        return self >= Type.WEAK

    @staticmethod
    def of(dtype: np.dtype[Any]) -> Type:
        if dtype.kind == "f":
            return Type.FLOAT32 if dtype.itemsize <= 4 else Type.FLOAT64
        return Type.BOOL if dtype.kind == "b" else Type.INT


NUMPY_TYPES: dict[Type, Any] = {
    Type.BOOL: np.bool_,
    Type.INT: np.int64,
    Type.WEAK: np.float64,
    Type.FLOAT32: np.float32,
    Type.FLOAT64: np.float64,
}
PYTHON_TYPES: dict[type, Type] = {bool: Type.BOOL, int: Type.INT, float: Type.WEAK}
INT_MIN, INT_MAX = -(2**63), 2**63 - 1


def _infix(op: str, *, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    return (lambda a, b: apply(op, b, a)) if swapped else (lambda a, b: apply(op, a, b))


class Value:
    """An operation on other values, or a leaf that a parameter or a statement defines.

    Operations cannot fail and belong to no block. `depth` counts the loops around the deepest
    leaf, which is where a back end computes the value.
    """

    __slots__ = ("__weakref__", "args", "data", "depth", "op", "type")

    def __init__(
        self, op: str, type: Type, args: tuple[Value, ...] = (), data: Any = None, depth: int = 0
    ) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.data = data
        self.depth = depth

    @property
    def is_constant(self) -> bool:
        return self.op == "const"

    __add__, __radd__ = _infix("add"), _infix("add", swapped=True)
    __sub__, __rsub__ = _infix("sub"), _infix("sub", swapped=True)
    __mul__, __rmul__ = _infix("mul"), _infix("mul", swapped=True)
    __truediv__, __rtruediv__ = _infix("div"), _infix("div", swapped=True)
    __lt__, __gt__ = _infix("lt"), _infix("lt", swapped=True)
    __le__, __ge__ = _infix("le"), _infix("le", swapped=True)
    __floordiv__, __and__, __or__ = _infix("floordiv"), _infix("and"), _infix("or")
    equals, differs = _infix("eq"), _infix("ne")

    def __neg__(self) -> Value:
        return apply("neg", self)

    def __invert__(self) -> Value:
        return apply("invert", self)

    def __repr__(self) -> str:
        return f"<{self.op}{'' if self.data is None else f' {self.data}'}: {self.type.name}>"


Operand: TypeAlias = Value | bool | int | float

_NUMPY_NAMES = {name: "arc" + name[1:] for name in "asin acos atan atan2 asinh acosh atanh".split()}
FLOAT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(np, _NUMPY_NAMES.get(name, name), None) or getattr(math, name)
    for name in """sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2
    sinh cosh tanh asinh acosh atanh erf erfc hypot copysign fmod floor ceil trunc rint""".split()
}
_COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "eq", "ne")}
_LOGIC: dict[str, Callable[..., Any]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "invert": operator.invert,
}
_ARITHMETIC = {
    name: getattr(operator, name)
    for name in ("add", "sub", "mul", "floordiv", "mod", "pow", "neg", "abs", "lshift", "rshift")
}
_FOLDERS: dict[str, Callable[..., Any]] = {
    **FLOAT_FUNCTIONS,
    **_COMPARISONS,
    **_LOGIC,
    **_ARITHMETIC,
    "div": operator.truediv,
    "min": min,
    "max": max,
}

_interned: weakref.WeakValueDictionary[Any, Value] = weakref.WeakValueDictionary()


def _node(op: str, type: Type, *args: Value) -> Value:
    fresh = Value(op, type, args, depth=max(arg.depth for arg in args))
    return _interned.setdefault((op, type, *map(id, args)), fresh)


def constant(number: Any, type: Type) -> Value:
    with np.errstate(all="ignore"):
        data = NUMPY_TYPES[type](number).item()
    return _interned.setdefault((type, repr(data)), Value("const", type, data=data))


TRUE, FALSE = constant(True, Type.BOOL), constant(False, Type.BOOL)


def as_value(operand: Operand) -> Value:
    if isinstance(operand, Value):
        return operand
    return constant(operand, next(t for cls, t in PYTHON_TYPES.items() if isinstance(operand, cls)))


def cast(operand: Operand, type: Type) -> Value:
    value = as_value(operand)
    if value.type is type:
        return value
    if type is Type.BOOL:
        return value.differs(0)
    if value.is_constant and (type.is_float or INT_MIN <= value.data <= INT_MAX):
        return constant(value.data, type)
    return _node("cast", type, value)


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    a, b = as_value(if_true), as_value(if_false)
    type = max(a.type, b.type)
    a, b = cast(a, type), cast(b, type)
    if condition.is_constant or a is b:
        return a if condition.data else b
    if type is Type.BOOL and (a.is_constant or b.is_constant):
        if b.is_constant:
            return ~condition | a if b.data else condition & a
        return condition | b if a.data else ~condition & b
    return _node("select", type, condition, a, b)


def apply(op: str, *operands: Operand) -> Value:
    """The operation `op`, with its operands promoted and its constants folded."""
    args = [as_value(operand) for operand in operands]
    type = max(arg.type for arg in args)
    if op in FLOAT_FUNCTIONS or op == "div":
        type = max(type, Type.WEAK)
    elif op not in _LOGIC:
        type = max(type, Type.INT)
    args = [cast(arg, type) for arg in args]
    result_type = Type.BOOL if op in _COMPARISONS else type
    if all(arg.is_constant for arg in args):
        with np.errstate(all="ignore"):
            folded = _FOLDERS[op](*(NUMPY_TYPES[type](arg.data) for arg in args))
        return constant(folded, result_type)
    return _simplified(op, type, args) or _node(op, result_type, *args)


def _simplified(op: str, type: Type, args: list[Value]) -> Value | None:
    """Identities that are exact, NaN and the sign of zero included."""
    a, b = args[0], args[-1]
    if op == "mul" and a.is_constant and a.data == 1:
        return b
    if op in ("mul", "div") and b.is_constant and b.data == 1:
        return a
    if op in ("neg", "invert") and a.op == op:
        return a.args[0]
    if type is Type.BOOL and op in ("and", "or"):
        neutral, absorbing = (TRUE, FALSE) if op == "and" else (FALSE, TRUE)
        if a is absorbing or b is absorbing or a is ~b:
            return absorbing
        return b if a is neutral or a is b else a if b is neutral else None
    if type is Type.INT and op in ("add", "sub"):
        return _with_offset_outermost(op, a, b)
    return None


def _with_offset_outermost(op: str, a: Value, b: Value) -> Value:
    """Write integer sums as `base + constant`, so that `(i + 1) - 1` is `i`."""
    (base, offset), (other, other_offset) = split_offset(a), split_offset(b)
    if other is not None:
        lone = other if op == "add" else -other
        base = lone if base is None else _node(op, Type.INT, base, other)
    total = apply(op, offset, other_offset)
    if base is None or total.data == 0:
        return base or total
    return _node("add", Type.INT, base, total)


def split_offset(value: Value) -> tuple[Value | None, int]:
    """An integer as (base, constant offset); the base of a constant is None."""
    if value.is_constant:
        return None, value.data
    if value.op == "add" and value.args[1].is_constant:
        return value.args[0], value.args[1].data
    return value, 0


def with_args(value: Value, args: Iterable[Value]) -> Value:
    """The same operation on other operands."""
    if value.op == "cast":
        return cast(next(iter(args)), value.type)
    return select(*args) if value.op == "select" else apply(value.op, *args)


def implies(premise: Value, conclusion: Value) -> bool:
    """Whether `conclusion` is plainly one of the conditions that make up `premise`."""
    if conclusion is TRUE or premise is conclusion:
        return True
    return premise.op == "and" and any(implies(part, conclusion) for part in premise.args)


def walk(
    roots: Iterable[Value],
    seen: set[Value] | None = None,
    inputs: Callable[[Value], Iterable[Value]] = operator.attrgetter("args"),
) -> Iterator[Value]:
    """Each value under `roots` that is not yet in `seen`, operands first, without recursion."""
    seen = set() if seen is None else seen
    stack: list[tuple[Value | None, Iterator[Value]]] = [(None, iter(roots))]
    while stack:
        parent, children = stack[-1]
        for child in children:
            if child not in seen:
                seen.add(child)
                stack.append((child, iter(inputs(child))))
                break
        else:
            stack.pop()
            if parent is not None:
                yield parent
