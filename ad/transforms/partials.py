"""The partial derivatives of every primitive, stated once for both modes."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from undertow.kernels.extend import TRUE, Operand, Value, apply, as_value, cast, select


class Where(NamedTuple):
    """A partial derivative that applies only where `condition` holds.

    Elsewhere the term is exactly zero, even if the tangent or cotangent is infinite.
    """

    condition: Value
    partial: Operand = 1


def _extreme(y: Value, *args: Value) -> list[Where]:
    """Return the partials of `min` or `max`. Ties split evenly, and a NaN result reaches all."""
    wins = [arg.equals(y) | y.differs(y) for arg in args]
    if len(args) == 2:
        share = select(args[0].equals(args[1]), 0.5, 1.0)
    else:
        share = 1 / cast(functools.reduce(operator.add, wins), y.type)
    return [Where(condition, share) for condition in wins]


def _power(y: Value, a: Value, b: Value) -> list[Where]:
    by_base = Where(b.differs(0), b * apply("pow", a, b - 1))
    return [by_base, Where(a.differs(0), y * apply("log", a))]


def _digamma(x: Value) -> Value:
    """Build the derivative of `lgamma` from other primitives, so that it has a derivative too."""
    is_reflected = x < 0
    z = select(is_reflected, 1 - x, x)
    # The asymptotic series is accurate to rounding from 10 up, which a recurrence reaches.
    steps = functools.reduce(operator.add, [1 / (z + n) for n in reversed(range(10))])
    inverse_square = 1 / ((z + 10) * (z + 10))
    series = cast(0, x.type)
    for coefficient in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) * inverse_square
    digamma = apply("log", z + 10) - 0.5 / (z + 10) - series - steps
    cotangent = 1 / apply("tan", math.pi * (x - apply("rint", x)))
    return select(is_reflected, digamma - math.pi * cotangent, digamma)


def _gaussian(x: Value) -> Value:
    return 2 / math.sqrt(math.pi) * apply("exp", -x * x)


# For each primitive, a function of the result `y` and the operands, which returns the partial
# derivative with respect to each operand. A new primitive needs one line here.
PARTIALS: dict[str, Callable[..., Sequence[Operand | Where]]] = {
    "add": lambda y, a, b: (1, 1),
    "sub": lambda y, a, b: (1, -1),
    "mul": lambda y, a, b: (b, a),
    "mul_zero": lambda y, a, b: (b, Where(a.differs(0), a)),
    "div": lambda y, a, b: (1 / b, -y * (1 / b)),
    "mod": lambda y, a, b: (1, -(a // b)),
    "fmod": lambda y, a, b: (1, apply("rint", (y - a) / b)),
    "pow": _power,
    "min": _extreme,
    "max": _extreme,
    "select": lambda y, condition, a, b: (0, Where(condition), Where(~condition)),
    "cast": lambda y, x: [1],
    "neg": lambda y, x: [-1],
    "abs": lambda y, x: [Where(x.differs(0), apply("copysign", 1, x))],
    "copysign": lambda y, a, b: (Where(a.differs(0), select(y.equals(a), 1.0, -1.0)), 0),
    "sqrt": lambda y, x: [Where(x.differs(0), 0.5 / y)],
    "cbrt": lambda y, x: [1 / (3 * y * y)],
    "hypot": lambda y, a, b: (Where(y.differs(0), a / y), Where(y.differs(0), b / y)),
    "exp": lambda y, x: [y],
    "exp2": lambda y, x: [y * math.log(2)],
    "expm1": lambda y, x: [apply("exp", x)],
    "log": lambda y, x: [1 / x],
    "log2": lambda y, x: [1 / (x * math.log(2))],
    "log10": lambda y, x: [1 / (x * math.log(10))],
    "log1p": lambda y, x: [1 / (1 + x)],
    "sin": lambda y, x: [apply("cos", x)],
    "cos": lambda y, x: [-apply("sin", x)],
    "tan": lambda y, x: [1 + y * y],
    "asin": lambda y, x: [1 / apply("sqrt", (1 - x) * (1 + x))],
    "acos": lambda y, x: [-1 / apply("sqrt", (1 - x) * (1 + x))],
    "atan": lambda y, x: [1 / (1 + x * x)],
    "atan2": lambda y, a, b: (b / (a * a + b * b), -a / (a * a + b * b)),
    "sinh": lambda y, x: [apply("cosh", x)],
    "cosh": lambda y, x: [apply("sinh", x)],
    "tanh": lambda y, x: [1 - y * y],
    "asinh": lambda y, x: [1 / apply("hypot", x, 1)],
    "acosh": lambda y, x: [1 / apply("sqrt", (x - 1) * (x + 1))],
    "atanh": lambda y, x: [1 / ((1 - x) * (1 + x))],
    "erf": lambda y, x: [_gaussian(x)],
    "erfc": lambda y, x: [-_gaussian(x)],
    "gamma": lambda y, x: [y * _digamma(x)],
    "lgamma": lambda y, x: [_digamma(x)],
}
# These primitives have the derivative zero, so their results are never active.
PIECEWISE_CONSTANT = frozenset({"floor", "ceil", "trunc", "rint", "floordiv"})


def linear_maps(
    value: Value, *, is_differentiable: bool = False
) -> Iterator[tuple[Value, Callable[[Value], Value]]]:
    """Yield each float operand of `value`, with a function that multiplies by its partial.

    A zero derivative contributes exactly zero, even against an infinite or NaN partial. A `select`
    does that most cheaply, but its own derivative is wrong at zero. So products that must be
    differentiable use the primitive `mul_zero`.
    """
    for operand, rule in zip(value.args, PARTIALS[value.op](value, *value.args), strict=True):
        if operand.type.is_float and not (isinstance(rule, int) and rule == 0):
            where = rule if isinstance(rule, Where) else Where(TRUE, rule)
            yield operand, functools.partial(_scaled, where, is_differentiable)


def _scaled(rule: Where, is_differentiable: bool, derivative: Value) -> Value:
    partial, condition = as_value(rule.partial), rule.condition
    product = -derivative if partial.is_constant and partial.data == -1 else derivative * partial
    if _is_finite(partial):
        return select(condition, product, 0)
    if is_differentiable:
        return select(condition, apply("mul_zero", derivative, partial), 0)
    return select(condition & _unscaled(derivative).differs(0), product, 0)


def _unscaled(value: Value) -> Value:
    """Strip the sign and constant factors of a value, so that more terms share a zero test."""
    while value.op in ("neg", "mul"):
        factor = value.args[-1]
        if value.op == "mul" and not (factor.is_constant and 0 < abs(factor.data) < math.inf):
            break
        value = value.args[0]
    return value


def _is_finite(value: Value) -> bool:
    if value.op == "select":
        return all(map(_is_finite, value.args[1:]))
    if value.op == "cast" and not value.args[0].type.is_float:
        return True
    return value.is_constant and math.isfinite(value.data)
