"""`gradcheck`: three tests of a gradient that do not rely on one another."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..kernels.errors import ArgumentError
from .functional import jvp, scalar_result, value_and_grad
from .leaves import as_array, float_leaves, like, map_floats, private_copy
from .rules import NoTangentRule

_STEPS = tuple(10.0**-n for n in range(2, 9))  # relative to the size of each array
_LOWEST_ORDER = 1.8


@dataclass(frozen=True)
class DirectionalCheck:
    """The checks along one random direction in one argument."""

    argument: int
    derivative: float
    steps: tuple[float, ...]
    difference_errors: tuple[float, ...]  # of central differences, relative
    remainders: tuple[float, ...]  # |f(x + h v) - f(x) - h <gradient, v>|
    taylor_order: float | None  # None if every remainder is round-off, as for a linear function
    dot_product_error: float | None  # None if forward mode is not available
    tolerance: float

    @property
    def passed(self) -> bool:
        return (
            any(error <= self.tolerance for error in self.difference_errors)
            and (self.taylor_order is None or self.taylor_order >= _LOWEST_ORDER)
            and (self.dot_product_error or 0) <= self.tolerance
        )

    def __str__(self) -> str:
        order, dot = self.taylor_order, self.dot_product_error
        rows = zip(self.steps, self.difference_errors, self.remainders, strict=True)
        lines = [
            f"argument {self.argument}: {'passed' if self.passed else 'FAILED'}, directional "
            f"derivative {self.derivative:.12g}",
            "  step     central-difference error   Taylor remainder",
            *(f"  {step:<8.0e} {error:<26.1e} {remainder:.1e}" for step, error, remainder in rows),
            f"  Taylor order: {'remainder is round-off' if order is None else f'{order:.2f}'}",
            f"  dot-product identity: {'a rule has no tangent' if dot is None else f'{dot:.1e}'}",
        ]
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class GradientCheck:
    """What `gradcheck` found. Print it, or test `passed`."""

    values: tuple[float, float]  # of two calls with the same arguments
    checks: list[DirectionalCheck] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return bool(self.checks) and all(check.passed for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        first, second = self.values
        if not self.checks:
            return (
                f"gradcheck FAILED: f gave {first!r}, then {second!r}; it must give the same "
                "finite value twice, so reset any state and seed any random numbers inside it"
            )
        heading = f"gradcheck {'passed' if self.passed else 'FAILED'}: f = {first:.12g}"
        return "\n".join([heading, *map(str, self.checks)])


def gradcheck(f: Callable[..., Any], *args: Any) -> GradientCheck:
    """Check the gradient of the scalar `f(*args)`, in each argument that holds floats.

    Tests a sweep of central differences, the order of the Taylor remainder, and the identity
    between reverse and forward mode, along a seeded random direction.
    """
    argnums = [n for n, argument in enumerate(args) if float_leaves(argument, "")]
    if not argnums:
        raise ArgumentError("`gradcheck` needs an argument that holds floats")
    values = _value(f, args), _value(f, args)
    report = GradientCheck(values)
    if values[0] == values[1] and math.isfinite(values[0]):
        gradients = value_and_grad(f, argnums)(*args)[1]
        random = np.random.default_rng(0)
        for n, gradient in zip(argnums, gradients, strict=True):
            report.checks.append(_check(f, args, n, values[0], gradient, random))
    return report


def _value(f: Callable[..., Any], args: Any) -> float:
    """`f` of copies, which are `Array`s just as they are under `grad`."""
    copies = map_floats(lambda _, leaf: private_copy(as_array(leaf)), args, path="")
    return float(scalar_result(f(*copies)))


def _cells(leaf: Any) -> NDArray[Any]:
    return as_array(leaf).cells(halo=True)


def _check(
    f: Callable[..., Any],
    args: Any,
    n: int,
    value: float,
    gradient: Any,
    random: np.random.Generator,
) -> DirectionalCheck:
    def random_like(_: str, leaf: Any) -> Any:
        cells = _cells(leaf)
        sizes = np.abs(cells[np.isfinite(cells) & (cells != 0)])
        signs = random.choice([-1, 1], cells.shape)
        return like(
            leaf,
            (
                signs * random.uniform(0.5, 1, cells.shape) * (sizes.mean() if sizes.size else 1)
            ).astype(cells.dtype),
        )

    def with_argument(argument: Any) -> list[Any]:
        return [*args[:n], argument, *args[n + 1 :]]

    def moved(step: float) -> float:
        def move(_: str, leaf: Any, towards: Any) -> Any:
            return like(leaf, _cells(leaf) + step * _cells(towards))

        return _value(f, with_argument(map_floats(move, args[n], direction, path="")))

    direction = map_floats(random_like, args[n], path="")
    terms: list[NDArray[Any]] = []
    map_floats(
        lambda _, v, g: terms.append(_cells(v).astype(float) * _cells(g)),
        direction,
        gradient,
        path="",
    )
    derivative = float(sum(term.sum() for term in terms))
    epsilon = max(float(np.finfo(_cells(leaf).dtype).eps) for _, leaf in float_leaves(args, ""))

    ups, downs = ([moved(sign * step) for step in _STEPS] for sign in (1, -1))
    # The size that the derivative would have if its terms did not happen to cancel.
    scale = max(abs(derivative), math.sqrt(sum((term**2).sum() for term in terms)))
    scale = scale or abs(ups[0] - value) / _STEPS[0] or 1.0
    errors = [
        abs((u - d) / (2 * h) - derivative) / scale
        for h, u, d in zip(_STEPS, ups, downs, strict=True)
    ]
    remainders = [abs(up - value - h * derivative) for h, up in zip(_STEPS, ups, strict=True)]
    noise = 1e3 * epsilon * max(abs(value), scale)
    orders = [
        math.log10(a / b) for a, b in itertools.pairwise(remainders) if a > noise and b > noise
    ]

    try:
        tangents = [direction if m == n else None for m in range(len(args))]
        dot_error = abs(float(_tangent(f, args, tangents)) - derivative) / scale
    except NoTangentRule:
        dot_error = None
    order = max(orders, default=None)
    tolerance = 1e-6 if epsilon < 1e-10 else 1e-2
    return DirectionalCheck(
        n, derivative, _STEPS, tuple(errors), tuple(remainders), order, dot_error, tolerance
    )


def _tangent(f: Callable[..., Any], args: Any, tangents: list[Any]) -> Any:
    """Arguments without floats may be of any class, so they stay outside `jvp`."""
    places = [n for n, argument in enumerate(args) if float_leaves(argument, "")]

    def of_floats(*floats: Any) -> Any:
        given = dict(zip(places, floats, strict=True))
        return scalar_result(f(*(given.get(n, argument) for n, argument in enumerate(args))))

    return jvp(of_floats, [args[n] for n in places], [tangents[n] for n in places])[1]
