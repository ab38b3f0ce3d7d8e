"""The library lists the operators, builtins, and `math` and NumPy functions that kernels use.

Each has a rule that builds its IR. A new function that can be written with existing operations
needs only a row in `_RULE_TABLE`. A new floating-point primitive goes in `FLOAT_FUNCTIONS` in
`compiler/ir/values.py`, and its derivative in `ad/transforms/partials.py`. Each back end calls the
C function of the same name, unless its code generator lists another.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeAlias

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

from . import intrinsics, lists
from .builder import Builder
from .symbols import (
    ArrayRef,
    Choice,
    Helper,
    LocalList,
    Partial,
    Poison,
    Record,
    RuntimeRange,
    Snapshot,
    Symbol,
    TraceError,
    describe_symbol,
    is_number,
    unwrap_constant,
)

#: A function that traces a call. It takes the builder, `b`, and then the call's arguments.
Rule: TypeAlias = Callable[..., Symbol]

_MAX_EXPANDED_POWER = 16  # constant whole powers up to this one become multiplications
_CAN_OVERFLOW = (
    operator.add,
    operator.sub,
    operator.mul,
    operator.neg,
    operator.pow,
    operator.lshift,
)


def _primitive_rule(op: str) -> Rule:
    return lambda b, *args: apply(op, *args)


def _division_rule(op: str) -> Rule:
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
    if y.is_constant and y.data in range(-_MAX_EXPANDED_POWER, _MAX_EXPANDED_POWER + 1):
        product = _integer_power(x, abs(int(y.data)))
        return 1 / product if y.data < 0 else product
    if not x.type.is_float:
        b.check(y < 0, "an integer is raised to a negative power; make the base a float")
    return apply("pow", x, y)


def _integer_power(x: Value, n: int) -> Value:
    """Build `x ** n` by repeated squaring."""
    if n < 2:
        return x if n else cast(1, x.type)
    half = _integer_power(x, n // 2)
    return half * half * x if n % 2 else half * half


def _bitwise_rule(op: str) -> Rule:
    def operate(b: Builder, *args: Value) -> Value:
        if any(arg.type.is_float for arg in args):
            raise TraceError(
                "bitwise operators need integers or booleans; put each comparison in parentheses"
            )
        if op.endswith("shift"):
            b.check((args[1] < 0) | (args[1] > 63), "a shift must be by 0 to 63 bits")
        return apply(op, *args)

    return operate


def _logical_rule(op: str) -> Rule:
    return lambda b, *args: apply(op, *(cast(arg, Type.BOOL) for arg in args))


def _nan_propagating_rule(op: str) -> Rule:
    """Make the rule for NumPy's `maximum` or `minimum`, which return a NaN in either operand.

    The IR's "max" and "min" follow Python, and return a NaN only if it is the first operand.
    """
    return lambda b, x, y: select(y.differs(y), y, apply(op, x, y))


def _rounding_rule(op: str) -> Rule:
    return lambda b, x: b.truncate(apply(op, x) if x.type.is_float else x)


def _to_float(x: Value) -> Value:
    return cast(x, max(x.type, Type.WEAK))


# Each row gives the Python functions that mean the same, and their rule.
_RULE_TABLE: list[tuple[tuple[Any, ...], Rule]] = [
    ((operator.add, np.add), _primitive_rule("add")),
    ((operator.sub, np.subtract), _primitive_rule("sub")),
    ((operator.mul, np.multiply), _primitive_rule("mul")),
    ((operator.truediv, np.divide), _primitive_rule("div")),
    ((operator.floordiv, np.floor_divide), _division_rule("floordiv")),
    ((operator.mod, np.mod), _division_rule("mod")),
    ((divmod,), lambda b, x, y: (_division_rule("floordiv")(b, x, y), apply("mod", x, y))),
    ((operator.pow, pow, np.power), _power),
    ((math.pow, np.float_power), lambda b, x, y: _power(b, _to_float(x), y)),
    ((operator.neg, np.negative), _primitive_rule("neg")),
    ((operator.pos, np.positive), lambda b, x: x),
    ((abs, np.abs), _primitive_rule("abs")),
    ((math.fabs, np.fabs), lambda b, x: apply("abs", _to_float(x))),
    ((np.square,), lambda b, x: x * x),
    ((np.reciprocal,), lambda b, x: 1 / x),
    ((operator.lt, np.less), _primitive_rule("lt")),
    ((operator.le, np.less_equal), _primitive_rule("le")),
    ((operator.gt, np.greater), lambda b, x, y: x > y),
    ((operator.ge, np.greater_equal), lambda b, x, y: x >= y),
    ((operator.eq, np.equal), _primitive_rule("eq")),
    ((operator.ne, np.not_equal), _primitive_rule("ne")),
    ((operator.and_, np.bitwise_and), _bitwise_rule("and")),
    ((operator.or_, np.bitwise_or), _bitwise_rule("or")),
    ((operator.xor, np.bitwise_xor), _bitwise_rule("xor")),
    ((operator.invert, np.invert), _bitwise_rule("invert")),
    ((operator.lshift, np.left_shift), _bitwise_rule("lshift")),
    ((operator.rshift, np.right_shift), _bitwise_rule("rshift")),
    ((np.logical_and,), _logical_rule("and")),
    ((np.logical_or,), _logical_rule("or")),
    ((np.logical_xor,), _logical_rule("xor")),
    ((np.logical_not,), _logical_rule("invert")),
    ((np.maximum,), _nan_propagating_rule("max")),
    ((np.minimum,), _nan_propagating_rule("min")),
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
    ((math.floor,), _rounding_rule("floor")),
    ((math.ceil,), _rounding_rule("ceil")),
    ((round,), _rounding_rule("rint")),
    ((np.round,), lambda b, x: apply("rint", x)),
    ((int, math.trunc, np.int64, np.int32), lambda b, x: b.truncate(x)),
    ((float,), lambda b, x: _to_float(x)),
    ((bool, np.bool_), lambda b, x: cast(x, Type.BOOL)),
    ((np.float32,), lambda b, x: cast(x, Type.FLOAT32)),
    ((np.float64,), lambda b, x: cast(x, Type.FLOAT64)),
]
#: The rule for each function of numbers. Its arguments are converted to values first.
NUMERIC: dict[Any, Rule] = {
    **{
        f: _primitive_rule(op)
        for op, fold in FLOAT_FUNCTIONS.items()
        for f in (fold, getattr(math, op, fold))
    },
    **{function: rule for functions, rule in _RULE_TABLE for function in functions},
}


def call_numeric(b: Builder, function: Any, *args: Symbol) -> Symbol:
    """Trace a call of one of the functions in `NUMERIC`, and return its result."""
    # Fold with Python's integers, so that a constant beyond 64 bits is an error and does not wrap.
    is_integer_arithmetic = function in _CAN_OVERFLOW and all(isinstance(arg, int) for arg in args)
    if is_integer_arithmetic and (
        function not in (operator.pow, operator.lshift) or 0 <= args[1] <= 4096
    ):
        return function(*args)
    result = NUMERIC[function](b, *map(b.to_number, args))
    return unwrap_constant(result) if isinstance(result, Value) else result


def elements(symbol: Symbol) -> tuple[Symbol, ...]:
    """Return what iterating over a symbol yields. Its length must be known at compile time."""
    if isinstance(symbol, tuple | list):
        return tuple(lists.iterate(symbol))
    if isinstance(symbol, range | dict | str):
        return tuple(symbol)
    if isinstance(symbol, RuntimeRange):
        raise TraceError(
            "this range is known only at run time, so it needs a `for` statement, or a generator "
            "in `sum`, `min`, `max`, `any` or `all`"
        )
    hint = "; `index()` is a tuple only in 2-D and up" if is_number(symbol) else ""
    raise TraceError(f"{describe_symbol(symbol)} cannot be unpacked or iterated over{hint}")


def _min_max_rule(op: str) -> Rule:
    def extreme(b: Builder, first: Symbol, *others: Symbol, **keywords: Symbol) -> Symbol:
        if keywords and (others or set(keywords) != {"default"}):
            raise TypeError
        values = [b.to_number(x) for x in ((first, *others) if others else elements(first))]
        if not values:
            if not keywords:
                raise TraceError("this takes the least or greatest of no items")
            return keywords["default"]
        return unwrap_constant(apply(op, *values) if values[1:] else values[0])

    return extreme


def _reduction_rule(function: Callable[..., Any], default: int) -> Rule:
    def fold(b: Builder, terms: Symbol, start: Symbol = None) -> Symbol:
        operands = [*([] if start is None else [start]), *elements(terms)]
        if len(operands) < 2:
            operands.insert(0, default)
        return functools.reduce(functools.partial(call_numeric, b, function), operands)

    return fold


def _range(b: Builder, first: Symbol, *others: Symbol) -> Symbol:
    bounds = [b.to_index(bound, "a bound of `range`") for bound in (first, *others)]
    given = bounds if others else [as_value(0), *bounds]
    start, stop, step = [*given, as_value(1)][:3]
    if step.is_constant and not step.data:
        raise TraceError("the step of `range` is zero")
    if all(bound.is_constant for bound in bounds):
        return range(*(bound.data for bound in bounds))
    b.check(step.equals(0), "the step of `range` is zero")
    return RuntimeRange(start, stop, step)


def _reversed(b: Builder, symbol: Symbol) -> Symbol:
    if isinstance(symbol, LocalList):
        symbol.is_copied = True
    if not isinstance(symbol, RuntimeRange):
        return (symbol if isinstance(symbol, range) else elements(symbol))[::-1]
    start, stop, step = symbol.start, symbol.stop, symbol.step
    return RuntimeRange(last_in_range(start, stop, step), start - step, -step)


def last_in_range(start: Value, stop: Value, step: Value) -> Value:
    """Return the last member of a range, or a value that comes before `start` if it is empty."""
    if step.is_constant and abs(step.data) == 1:
        return stop - step
    return start + (stop - start - select(step > 0, 1, -1)) // step * step


def _length(b: Builder, symbol: Symbol) -> Symbol:
    return b.shape(symbol)[0] if isinstance(symbol, ArrayRef) else len(elements(symbol))


def _class_of(symbol: Symbol) -> type:
    """Return the class that `isinstance` sees for a symbol."""
    if isinstance(symbol, ArrayRef):
        if symbol.kind.ndim:
            raise TraceError(
                f"the class of `{symbol.name}` is not known in a kernel; test its `ndim`"
            )
        symbol = Value("load", Type.of(symbol.kind.dtype))
    if isinstance(symbol, Value):
        return float if symbol.type.is_float else bool if symbol.type is Type.BOOL else int
    if isinstance(symbol, Partial | Choice | RuntimeRange | Poison):
        raise TraceError("the class of this value is not known when the kernel is compiled")
    if isinstance(symbol, Record):
        return symbol.cls
    if isinstance(symbol, LocalList):
        return list
    return FunctionType if isinstance(symbol, Helper) else type(symbol)


def extend_list(b: Builder, target: list[Symbol], items: Symbol) -> None:
    """Trace `target.extend(items)`, or `target += items`."""
    lists.extend(b, target, items if isinstance(items, Snapshot) else elements(items))


def replace_fields(b: Builder, named_tuple: Symbol, /, **changes: Symbol) -> Symbol:
    """Trace a call of a named tuple's `_replace` method."""
    return named_tuple._replace(**changes)


#: The rule for each function that takes symbols of any kind, such as tuples and arrays.
STRUCTURAL_RULES: dict[Any, Rule] = {
    intrinsics.index: lambda b: b.items if len(b.items) > 1 else b.items[0],
    intrinsics.linear_index: lambda b: b.linear,
    intrinsics.atomic_add: lambda b, array, index, value: b.write("add", array, index, value),
    replace_fields: replace_fields,
    max: _min_max_rule("max"),
    min: _min_max_rule("min"),
    sum: _reduction_rule(operator.add, 0),
    math.prod: _reduction_rule(operator.mul, 1),
    any: _reduction_rule(np.logical_or, False),
    all: _reduction_rule(np.logical_and, True),
    range: _range,
    reversed: _reversed,
    len: _length,
    tuple: lambda b, items=(): elements(items),
    list: lambda b, items=(): lists.new_list(b, elements(items)),
    lists.append: lists.append,
    lists.extend: extend_list,
    zip: lambda b, *items, strict=False: Snapshot.of(
        zip(*map(elements, items), strict=strict), items
    ),
    enumerate: lambda b, items, start=0: Snapshot.of(enumerate(elements(items), start), [items]),
    type: lambda b, symbol: _class_of(symbol),
    isinstance: lambda b, symbol, classes: issubclass(_class_of(symbol), classes),
}
