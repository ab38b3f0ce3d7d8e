"""`gradcheck`: three tests of a gradient that do not rely on one another."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undertow.ad.api.functional import jvp, scalar_result, value_and_grad
from undertow.ad.rules.definitions import NoTangentRule
from undertow.ad.runtime.leaves import (
    as_array,
    float_leaves,
    inactive_copy,
    like,
    map_floats,
    private_copy,
    with_own_functions,
)
from undertow.kernels import Array
from undertow.kernels.extend import ArgumentError

_UNORDERED_ROUND_OFF = 1000  # in units of the last place
_STEPS = tuple(10.0**-n for n in range(2, 9))  # relative to the size of each cell
_LOWEST_ORDER = 1.8
_LOOSEST = 1e-3  # agreement that round-off can excuse; beyond it, nothing has been shown


@dataclass(frozen=True)
class DirectionalCheck:
    """The checks along one random direction in one array or number."""

    path: str
    derivative: float
    steps: tuple[float, ...]
    difference_errors: tuple[float, ...]  # of central differences, relative
    round_off: float  # of the longest difference, which is all that a tiny derivative can meet
    remainders: tuple[float, ...]  # |f(x + h v) - f(x) - h <gradient, v>|
    taylor_order: float | None  # None if every remainder is round-off, as for a linear function
    dot_product_error: float | None  # None if forward mode is not available
    tolerance: float

    @property
    def passed(self) -> bool:
        return bool(
            (
                np.fmin.reduce(self.difference_errors) <= self.tolerance
                or self.difference_errors[0] <= min(self.round_off, _LOOSEST)
            )
            and (self.taylor_order is None or self.taylor_order >= _LOWEST_ORDER)
            and (self.dot_product_error or 0) <= self.tolerance
        )

    def __str__(self) -> str:
        order, dot = self.taylor_order, self.dot_product_error
        rows = zip(self.steps, self.difference_errors, self.remainders, strict=True)
        lines = [
            f"{self.path}: {'passed' if self.passed else 'FAILED'}, directional "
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
    """Check the gradient of the scalar `f(*args)`, in each array and float of its arguments.

    Tests a sweep of central differences, the order of the Taylor remainder, and the identity
    between reverse and forward mode, along a seeded random direction.
    """
    argnums = [n for n, argument in enumerate(args) if float_leaves(argument, "")]
    if not argnums:
        raise ArgumentError("`gradcheck` needs an argument that holds floats")
    first, second = (_result(f, args) for _ in range(2))
    values = float(first), float(second)
    # A GPU makes atomic additions in any order.
    is_exact = first.buffer.backend.device is None or first.dtype.kind != "f"
    slack = 0 if is_exact else _UNORDERED_ROUND_OFF * float(np.finfo(first.dtype).eps)
    report = GradientCheck(values)
    if math.isclose(*values, rel_tol=slack) and math.isfinite(values[0]):
        gradients = value_and_grad(f, argnums)(*args)[1]
        random = np.random.default_rng(0)
        for n, gradient in zip(argnums, gradients, strict=True):
            for path, part in float_leaves(gradient, f"argument {n}"):
                report.checks.append(_Probe(f, args, n, path, random).check(values[0], part))
    return report


def _result(f: Callable[..., Any], args: Any) -> Array:
    """`f` of copies, which are `Array`s just as they are under `grad`."""
    copies = map_floats(
        lambda _, leaf: private_copy(as_array(leaf)), args, path="", rest=inactive_copy
    )
    copies = [with_own_functions(*pair, "an argument") for pair in zip(args, copies, strict=True)]
    return private_copy(scalar_result(f(*copies)))


def _cells(leaf: Any) -> NDArray[Any]:
    return as_array(leaf).untracked_view(halo=True)


class _Probe:
    """`f` along a random direction in one leaf of one argument."""

    def __init__(
        self, f: Callable[..., Any], args: Any, n: int, path: str, random: np.random.Generator
    ) -> None:
        self._f, self._args, self._n, self._path = f, args, n, path
        self._cells = _cells(dict(float_leaves(args[n], f"argument {n}"))[path])
        # Each cell moves in proportion to its size, and so stays inside the domain of f.
        sizes = np.abs(self._cells)
        usable = np.isfinite(sizes) & (sizes > 0)
        sizes = np.where(usable, sizes, sizes[usable].mean() if usable.any() else 1)
        noise = random.choice([-1, 1], sizes.shape) * random.uniform(0.5, 1, sizes.shape)
        self._direction = (noise * sizes).astype(sizes.dtype)

    def _argument_with(self, cells: Any, otherwise: Callable[[Any], Any], **options: Any) -> Any:
        def swap(path: str, leaf: Any) -> Any:
            if path != self._path:
                return otherwise(leaf)
            return like(leaf, as_array(leaf).blank().untracked_fill(cells, halo=True))

        return map_floats(swap, self._args[self._n], path=f"argument {self._n}", **options)

    def _moved(self, step: float) -> float:
        moved = self._argument_with(self._cells + step * self._direction, lambda leaf: leaf)
        moved = with_own_functions(self._args[self._n], moved, f"argument {self._n}")
        return float(_result(self._f, [*self._args[: self._n], moved, *self._args[self._n + 1 :]]))

    def _tangent(self) -> float | None:
        # Arguments without floats may be of any class, so they stay outside `jvp`.
        places = [n for n, argument in enumerate(self._args) if float_leaves(argument, "")]
        direction = self._argument_with(self._direction, lambda _: None, rest=lambda _: None)

        def of_floats(*floats: Any) -> Any:
            given = dict(enumerate(self._args)) | dict(zip(places, floats, strict=True))
            return scalar_result(self._f(*given.values()))

        tangents = [direction if n == self._n else None for n in places]
        try:
            return float(jvp(of_floats, [self._args[n] for n in places], tangents)[1])
        except NoTangentRule:
            return None

    def check(self, value: float, gradient: Any) -> DirectionalCheck:
        terms = self._direction.astype(float) * _cells(gradient)
        derivative, steps = float(terms.sum()), np.array(_STEPS)
        ups, downs = (np.array([self._moved(sign * h) for h in steps]) for sign in (1, -1))
        epsilon = max(np.finfo(_cells(x).dtype).eps for _, x in float_leaves(self._args, ""))
        # The size that the derivative would have if its terms did not happen to cancel.
        scale = max(abs(derivative), float(np.linalg.norm(terms)))
        scale = scale or abs(ups[0] - value) / steps[0] or 1.0
        remainders = np.abs(ups - value - steps * derivative)
        noise = 1e3 * float(epsilon) * max(abs(value), scale)
        orders = [math.log10(a / b) for a, b in itertools.pairwise(remainders) if a > noise < b]
        tangent = self._tangent()
        return DirectionalCheck(
            path=self._path,
            derivative=derivative,
            steps=_STEPS,
            difference_errors=tuple(np.abs((ups - downs) / (2 * steps) - derivative) / scale),
            round_off=float(4 * epsilon * abs(value) / steps[0] / scale),
            remainders=tuple(remainders),
            taylor_order=max(orders, default=None),
            dot_product_error=None if tangent is None else abs(tangent - derivative) / scale,
            tolerance=1e-6 if epsilon < 1e-10 else 1e-2,
        )
