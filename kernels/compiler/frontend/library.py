"""The operators, builtins and `math` and NumPy functions that a kernel may use."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from undertow.kernels.compiler.ir.values import (
    FLOAT_FUNCTIONS,
    Type,
    Value,
    apply,
    as_value,
    cast,
    select,
)

from . import intrinsics
from .builder import Builder
from .symbols import (
    ArrayRef,
    Bound,
    Choice,
    Helper,
    Range,
    Record,
    Refusal,
    Unusable,
    describe,
    is_number,
    plain,
)

Numeric = Callable[..., Any]  # takes a Builder, then Values
_LARGEST_EXPANDED_POWER = 16
_UNBOUNDED = (operator.add, operator.sub, operator.mul, operator.neg, operator.pow, operator.lshift)


def _direct(op: str) -> Numeric:
    return lambda b, *args: apply(op, *args)


def _dividing(op: str) -> Numeric:
    def divide(b: Builder, x: Value, y: Value) -> Value:
        if not (x.type.is_float or y.type.is_float):
            b.check(y.equals(0), "integer division by zero")
        return apply(op, x, y)

    return divide


def _power(b: Builder, x: Value, y: Value) -> Value:
    x = cast(x, max(x.type, y.type, Type.INT))
    if y.is_constant and y.data < 0:
        x = cast(x, max(x.type, Type.WEAK))
    if x.is_constant and y.is_constant:
        return apply("pow", x, y)
    if y.is_constant and y.data == 0.5:
        return apply("sqrt", x)
    if y.is_constant and y.data in range(-_LARGEST_EXPANDED_POWER, _LARGEST_EXPANDED_POWER + 1):
        product = _whole_power(x, abs(int(y.data)))
        return 1 / product if y.data < 0 else product
    if not x.type.is_float:
        b.check(y < 0, "an integer to a negative power; make the base a float")
    return apply("pow", x, y)


def _whole_power(x: Value, n: int) -> Value:
    if n < 2:
        return x if n else cast(1, x.type)
    half = _whole_power(x, n // 2)
    return half * half * x if n % 2 else half * half


def _bitwise(op: str) -> Numeric:
    def operate(b: Builder, *args: Value) -> Value:
        if any(arg.type.is_float for arg in args):
            raise Refusal("bitwise operators need integers or booleans; bracket each comparison")
        if op.endswith("shift"):
            b.check((args[1] < 0) | (args[1] > 63), "a shift must be by 0 to 63 bits")
        return apply(op, *args)

    return operate


def _logical(op: str) -> Numeric:
    return lambda b, *args: apply(op, *(cast(arg, Type.BOOL) for arg in args))


def _keeping_nan(op: str) -> Numeric:
    """NumPy's `maximum` passes on a NaN in either place; Python's `max` only in the first."""
    return lambda b, x, y: select(y.differs(y), y, apply(op, x, y))


def _rounding(op: str) -> Numeric:
    return lambda b, x: b.to_integer(apply(op, x) if x.type.is_float else x)


def _float(x: Value) -> Value:
    return cast(x, max(x.type, Type.WEAK))


_GROUPS: list[tuple[tuple[Any, ...], Numeric]] = [
    ((operator.add, np.add), _direct("add")),
    ((operator.sub, np.subtract), _direct("sub")),
    ((operator.mul, np.multiply), _direct("mul")),
    ((operator.truediv, np.divide), _direct("div")),
    ((operator.floordiv, np.floor_divide), _dividing("floordiv")),
    ((operator.mod, np.mod), _dividing("mod")),
    ((divmod,), lambda b, x, y: (_dividing("floordiv")(b, x, y), apply("mod", x, y))),
    ((operator.pow, pow, np.power), _power),
    ((math.pow, np.float_power), lambda b, x, y: _power(b, _float(x), y)),
    ((operator.neg, np.negative), _direct("neg")),
    ((operator.pos, np.positive), lambda b, x: x),
    ((abs, np.abs), _direct("abs")),
    ((math.fabs, np.fabs), lambda b, x: apply("abs", _float(x))),
    ((np.square,), lambda b, x: x * x),
    ((np.reciprocal,), lambda b, x: 1 / x),
    ((operator.lt, np.less), _direct("lt")),
    ((operator.le, np.less_equal), _direct("le")),
    ((operator.gt, np.greater), lambda b, x, y: x > y),
    ((operator.ge, np.greater_equal), lambda b, x, y: x >= y),
    ((operator.eq, np.equal), _direct("eq")),
    ((operator.ne, np.not_equal), _direct("ne")),
    ((operator.and_, np.bitwise_and), _bitwise("and")),
    ((operator.or_, np.bitwise_or), _bitwise("or")),
    ((operator.xor, np.bitwise_xor), _bitwise("xor")),
    ((operator.invert, np.invert), _bitwise("invert")),
    ((operator.lshift, np.left_shift), _bitwise("lshift")),
    ((operator.rshift, np.right_shift), _bitwise("rshift")),
    ((np.logical_and,), _logical("and")),
    ((np.logical_or,), _logical("or")),
    ((np.logical_xor,), _logical("xor")),
    ((np.logical_not,), _logical("invert")),
    ((np.maximum,), _keeping_nan("max")),
    ((np.minimum,), _keeping_nan("min")),
    ((np.fmax,), lambda b, x, y: select(x.differs(x), y, apply("max", x, y))),
    ((np.fmin,), lambda b, x, y: select(x.differs(x), y, apply("min", x, y))),
    ((np.clip,), lambda b, x, low, high: apply("min", apply("max", x, low), high)),
    ((np.where,), lambda b, condition, x, y: select(cast(condition, Type.BOOL), x, y)),
    ((np.sign,), lambda b, x: select(x.differs(x), x, (x > 0) - (x < 0))),
    ((math.isnan, np.isnan), lambda b, x: x.differs(x)),
    ((math.isinf, np.isinf), lambda b, x: apply("abs", x).equals(math.inf)),
    ((math.isfinite, np.isfinite), lambda b, x: apply("abs", x) < math.inf),
    ((math.radians, np.radians, np.deg2rad), lambda b, x: x * (math.pi / 180)),
    ((math.degrees, np.degrees, np.rad2deg), lambda b, x: x * (180 / math.pi)),
    (
        (math.log,),
        lambda b, x, *base: functools.reduce(
            operator.truediv, [apply("log", v) for v in (x, *base)]
        ),
    ),
    (
        (math.hypot,),
        lambda b, x, y, *more: functools.reduce(functools.partial(apply, "hypot"), (x, y, *more)),
    ),
    ((math.floor,), _rounding("floor")),
    ((math.ceil,), _rounding("ceil")),
    ((round,), _rounding("rint")),
    ((np.round,), lambda b, x: apply("rint", x)),
    ((int, math.trunc, np.int64, np.int32), lambda b, x: b.to_integer(x)),
    ((float,), lambda b, x: _float(x)),
    ((bool, np.bool_), lambda b, x: cast(x, Type.BOOL)),
    ((np.float32,), lambda b, x: cast(x, Type.FLOAT32)),
    ((np.float64,), lambda b, x: cast(x, Type.FLOAT64)),
]
NUMERIC: dict[Any, Numeric] = {
    **{
        f: _direct(op)
        for op, fold in FLOAT_FUNCTIONS.items()
        for f in (fold, getattr(math, op, fold))
    },
    **{function: rule for functions, rule in _GROUPS for function in functions},
}


def call_numeric(b: Builder, function: Any, *args: Any) -> Any:
    # Python's own integers, so that a constant too large for 64 bits is refused, not wrapped.
    whole = function in _UNBOUNDED and all(isinstance(arg, int) for arg in args)
    if whole and (function not in (operator.pow, operator.lshift) or 0 <= args[1] <= 4096):
        return function(*args)
    result = NUMERIC[function](b, *map(b.number, args))
    return plain(result) if isinstance(result, Value) else result


def members(symbol: Any) -> tuple[Any, ...]:
    """What iterating over a symbol yields, which must be known when the kernel is compiled."""
    if isinstance(symbol, tuple | list | range | dict | str):
        return tuple(symbol)
    if isinstance(symbol, Range):
        raise Refusal("this range is known only at run time, so it needs a `for` statement")
    hint = "; `index()` is a tuple only in 2-D and up" if is_number(symbol) else ""
    raise Refusal(f"{describe(symbol)} cannot be unpacked or iterated over{hint}")


def _extreme(op: str) -> Callable[..., Any]:
    def extreme(b: Builder, first: Any, *others: Any) -> Any:
        values = [b.number(x) for x in ((first, *others) if others else members(first))]
        return plain(apply(op, *values) if values[1:] else values[0])

    return extreme


def _folding(function: Any, default: Any) -> Callable[..., Any]:
    def fold(b: Builder, terms: Any, start: Any = None) -> Any:
        operands = [*([] if start is None else [start]), *members(terms)]
        if len(operands) < 2:
            operands.insert(0, default)
        return functools.reduce(functools.partial(call_numeric, b, function), operands)

    return fold


def _range(b: Builder, first: Any, *others: Any) -> Any:
    bounds = [b.integer(bound, "a bound of `range`") for bound in (first, *others)]
    start, stop, step = [*([] if others else [as_value(0)]), *bounds, as_value(1)][:3]
    if step.is_constant and not step.data:
        raise Refusal("the step of `range` is zero")
    if all(bound.is_constant for bound in bounds):
        return range(*(bound.data for bound in bounds))
    b.check(step.equals(0), "the step of `range` is zero")
    return Range(start, stop, step)


def _reversed(b: Builder, symbol: Any) -> Any:
    if not isinstance(symbol, Range):
        return (symbol if isinstance(symbol, range) else members(symbol))[::-1]
    start, stop, step = symbol.start, symbol.stop, symbol.step
    return Range(last_in_range(start, stop, step), start - step, -step)


def last_in_range(start: Value, stop: Value, step: Value) -> Value:
    """The last member of a range; for an empty one, a value that comes before `start`."""
    if step.is_constant and abs(step.data) == 1:
        return stop - step
    return start + (stop - start - select(step > 0, 1, -1)) // step * step


def _length(b: Builder, symbol: Any) -> Any:
    return b.shape(symbol)[0] if isinstance(symbol, ArrayRef) else len(members(symbol))


def _class_of(symbol: Any) -> type:
    if isinstance(symbol, ArrayRef):
        if symbol.kind.ndim:
            raise Refusal(f"the class of `{symbol.name}` is not known in a kernel; test its `ndim`")
        symbol = Value("load", Type.of(symbol.kind.dtype))
    if isinstance(symbol, Value):
        return float if symbol.type.is_float else bool if symbol.type is Type.BOOL else int
    if isinstance(symbol, Bound | Choice | Range | Unusable):
        raise Refusal("the class of this value is not known when the kernel is compiled")
    return (
        symbol.cls
        if isinstance(symbol, Record)
        else FunctionType
        if isinstance(symbol, Helper)
        else type(symbol)
    )


def replace_fields(b: Builder, named_tuple: Any, /, **changes: Any) -> Any:
    return named_tuple._replace(**changes)


# These take a Builder, then symbols.
STRUCTURAL: dict[Any, Callable[..., Any]] = {
    intrinsics.index: lambda b: b.items if len(b.items) > 1 else b.items[0],
    intrinsics.linear_index: lambda b: b.linear,
    intrinsics.atomic_add: lambda b, array, index, value: b.write("add", array, index, value),
    replace_fields: replace_fields,
    max: _extreme("max"),
    min: _extreme("min"),
    sum: _folding(operator.add, 0),
    math.prod: _folding(operator.mul, 1),
    any: _folding(np.logical_or, False),
    all: _folding(np.logical_and, True),
    range: _range,
    reversed: _reversed,
    len: _length,
    tuple: lambda b, items=(): members(items),
    list: lambda b, items=(): list(members(items)),
    zip: lambda b, *items, strict=False: tuple(zip(*map(members, items), strict=strict)),
    enumerate: lambda b, items, start=0: tuple(enumerate(members(items), start)),
    isinstance: lambda b, symbol, classes: issubclass(_class_of(symbol), classes),
}
