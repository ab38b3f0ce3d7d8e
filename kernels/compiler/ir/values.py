"""Values are the pure, typed scalar expressions of the IR.

A `Value` is a node in an expression graph: either an operation on other values, or a leaf. Values
have no side effects and cannot fail, so they belong to no block, and a back end computes each one
wherever it is first needed. Whatever has an effect or an order is a statement, in `nodes`.

The `op` of a leaf says where its number comes from:

- "const" is a constant, held in `data`.
- "item" is the work item's index on the axis `data`, and "linear" is its linear index.
- "scalar" is a number that is passed at launch.
- "extent" is an array's size on one axis, and its `data` is `(slot, axis)`.
- "load" is the result of an `Access` that reads an array.
- "counter", "carried" and "final" are defined by a `Loop`.

Derivative transforms and back ends add leaves of their own.

Build operations with Python's operators, `apply`, `select` and `cast`. These promote types, fold
constants, and apply only identities that are exact in floating point. They also intern their
results (hash consing), so equal expressions are the same object and common subexpressions are
shared without a pass. `==` compares identity; `a.equals(b)` builds a comparison.

Examples
--------
>>> from undertow.kernels.compiler.ir.values import Type, Value
>>> i, x = Value("item", Type.INT, data=0), Value("load", Type.FLOAT32)
>>> y = 0.5 * x
>>> y, y.args
(<mul: FLOAT32>, (<const 0.5: FLOAT32>, <load: FLOAT32>))
>>> 0.5 * x is y
True
>>> (i + 1) - 1 is i
True
"""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np


class Type(IntEnum):
    """The type of a scalar value. An operation promotes its operands to the greatest type."""

    BOOL = 0
    INT = 1
    WEAK = 2  # a Python float: it is float64, but becomes float32 when combined with a float32
    FLOAT32 = 3
    FLOAT64 = 4

    @property
    def is_float(self) -> bool:
        """Whether this is a floating-point type."""
        return self >= Type.WEAK

    @staticmethod
    def of(dtype: np.dtype[Any]) -> Type:
        """Return the type that an element of an array of this dtype has in a kernel."""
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
    """Make the method that builds the binary operation `op`."""
    return (lambda a, b: apply(op, b, a)) if swapped else (lambda a, b: apply(op, a, b))


class Value:
    """A node of the expression graph: an operation on other values, or a leaf.

    Call the constructor only to make a leaf, because it does not intern.

    Attributes
    ----------
    op : str
        The name of the operation, or the kind of leaf.
    type : Type
        The type of the result.
    args : tuple of Value
        The operands. A leaf has none.
    data : object
        What a leaf holds, such as the number of a constant.
    depth : int
        The number of loops around the deepest leaf that the value depends on. A back end computes
        the value at that depth, which hoists loop invariants.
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
        """Whether this is a compile-time constant, whose number is in `data`."""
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


#: A value, or a Python number that stands for a constant.
Operand: TypeAlias = Value | bool | int | float

_NUMPY_NAMES = {name: "arc" + name[1:] for name in "asin acos atan atan2 asinh acosh atanh".split()}
#: The maths primitives that return a float, each with the function that folds its constants.
FLOAT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(np, _NUMPY_NAMES.get(name, name), None) or getattr(math, name)
    for name in """sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2
    sinh cosh tanh asinh acosh atanh erf erfc hypot copysign fmod floor ceil trunc rint
    gamma lgamma""".split()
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
_CONSTANT_FOLDERS: dict[str, Callable[..., Any]] = {
    **FLOAT_FUNCTIONS,
    **_COMPARISONS,
    **_LOGIC,
    **_ARITHMETIC,
    "div": operator.truediv,
    "mul_zero": lambda a, b: a * b if a else 0,  # zero if `a` is, even if `b` is infinite or NaN
    "min": min,
    "max": max,
}

# Every constant and operation that is still in use, by its structure.
_interned: weakref.WeakValueDictionary[Hashable, Value] = weakref.WeakValueDictionary()


def _intern(op: str, type: Type, *args: Value) -> Value:
    """Return the one node for this operation on these operands."""
    key = op, type, *map(id, args)
    return _interned.get(key) or _interned.setdefault(
        key, Value(op, type, args, depth=max([arg.depth for arg in args]))
    )


def constant(number: float | np.generic, type: Type) -> Value:
    """Return the constant that holds `number` converted to `type`."""
    with np.errstate(all="ignore"):
        data = NUMPY_TYPES[type](number).item()
    # Unlike `==`, `repr` tells 0.0 from -0.0 and matches one NaN with another.
    return _interned.setdefault((type, repr(data)), Value("const", type, data=data))


TRUE, FALSE = constant(True, Type.BOOL), constant(False, Type.BOOL)


@functools.lru_cache(maxsize=4096)
def _integer(number: int) -> Value:
    """Return an integer constant quickly, since index arithmetic makes very many."""
    return constant(number, Type.INT)


def as_value(operand: Operand) -> Value:
    """Return a Python number as a constant, and a value unchanged."""
    if isinstance(operand, Value):
        return operand
    if operand.__class__ is int:
        return _integer(operand)
    type = next(t for cls, t in PYTHON_TYPES.items() if isinstance(operand, cls))
    return constant(operand, type)


def cast(operand: Operand, type: Type) -> Value:
    """Convert an operand to `type`. A conversion to `BOOL` is a comparison with zero."""
    value = as_value(operand)
    if value.type is type:
        return value
    if type is Type.BOOL:
        return value.differs(0)
    if value.is_constant and (type.is_float or INT_MIN <= value.data <= INT_MAX):
        return constant(value.data, type)
    return _intern("cast", type, value)


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """Build `if_true if condition else if_false`, with both sides promoted to one type."""
    a, b = as_value(if_true), as_value(if_false)
    type = max(a.type, b.type)
    a, b = cast(a, type), cast(b, type)
    if condition.is_constant or a is b:
        return a if condition.data else b
    if type is Type.BOOL and (a.is_constant or b.is_constant):
        if b.is_constant:
            return ~condition | a if b.data else condition & a
        return condition | b if a.data else ~condition & b
    return _intern("select", type, condition, a, b)


def apply(op: str, *operands: Operand) -> Value:
    """Build the operation `op`, with its operands promoted and its constants folded."""
    args = [as_value(operand) for operand in operands]
    type = max([arg.type for arg in args])
    if op in FLOAT_FUNCTIONS or op == "div":
        type = max(type, Type.WEAK)
    elif op not in _LOGIC:
        type = max(type, Type.INT)
    args = [arg if arg.type is type else cast(arg, type) for arg in args]
    result_type = Type.BOOL if op in _COMPARISONS else type
    if type is Type.INT and op in ("add", "sub"):
        return _normalise_sum(op, *args)
    if args[0].is_constant and all(arg.is_constant for arg in args):
        # Where a function of `math` raises an error, the C function gives infinity or NaN.
        with np.errstate(all="ignore"), contextlib.suppress(OverflowError, ValueError):
            folded = _CONSTANT_FOLDERS[op](*(NUMPY_TYPES[type](arg.data) for arg in args))
            return constant(folded, result_type)
    return _simplify(op, type, args) or _intern(op, result_type, *args)


def _simplify(op: str, type: Type, args: list[Value]) -> Value | None:
    """Apply an identity that is exact, even for NaN and signed zero, or return None."""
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
        if a is neutral or a is b:
            return b
        return a if b is neutral else None
    return None


def _normalise_sum(op: str, a: Value, b: Value) -> Value:
    """Write an integer sum or difference as `base + constant`, so that `(i + 1) - 1` is `i`."""
    (base, offset), (other, other_offset) = split_offset(a), split_offset(b)
    if other is not None:
        signed_other = other if op == "add" else -other
        base = signed_other if base is None else _intern(op, Type.INT, base, other)
    exact = offset + other_offset if op == "add" else offset - other_offset
    total = _integer((exact - INT_MIN) % 2**64 + INT_MIN)  # it wraps around, as at run time
    if base is None or total.data == 0:
        return base or total
    return _intern("add", Type.INT, base, total)


def split_offset(value: Value) -> tuple[Value | None, int]:
    """Split an integer into a base and a constant offset. The base of a constant is None."""
    if value.is_constant:
        return None, value.data
    if value.op == "add" and value.args[1].is_constant:
        return value.args[0], value.args[1].data
    return value, 0


def with_args(value: Value, args: Iterable[Value]) -> Value:
    """Build the same operation as `value` on other operands."""
    if value.op == "cast":
        return cast(next(iter(args)), value.type)
    return select(*args) if value.op == "select" else apply(value.op, *args)


def implies(premise: Value, conclusion: Value) -> bool:
    """Return whether `conclusion` is `TRUE`, is `premise`, or is one of the terms of its `and`.

    The test is only syntactic, so False means that the implication is not known.
    """
    if conclusion is TRUE or premise is conclusion:
        return True
    return premise.op == "and" and any(implies(part, conclusion) for part in premise.args)


def walk(
    roots: Iterable[Value],
    seen: set[Value] | None = None,
    inputs: Callable[[Value], Iterable[Value]] = operator.attrgetter("args"),
) -> Iterator[Value]:
    """Yield each value that `roots` depend on, and the roots, once and after its operands.

    Values in `seen` are skipped, and those that are visited are added to it. `inputs` gives the
    operands to follow. The walk uses no recursion, so an expression may be of any depth.
    """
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
