"""`gradcheck`, which tests a gradient in three independent ways."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undertow.ad.api.functional import jvp, scalar_result, value_and_grad
from undertow.ad.rules.calls import NoTangentRule
from undertow.ad.runtime.leaves import Leaf, as_array, copy_like, inactive_copy, private_copy
from undertow.ad.runtime.trees import float_leaves, map_floats, to_none, with_rebound_functions
from undertow.kernels import Array
from undertow.kernels.extend import ArgumentError, ArrayTree

_UNORDERED_ROUND_OFF = 1000  # in units of the last place
_STEPS = tuple(10.0**-n for n in range(2, 9))  # relative to the size of each cell
_LOWEST_ORDER = 1.8
_LOOSEST = 1e-3  # the largest relative error that may be put down to round-off


@dataclass(frozen=True)
class DirectionalCheck:
    """The results of the checks along one random direction `v`, in one array or number.

    Attributes
    ----------
    path : str
        The leaf that was perturbed, such as "argument 0.drag".
    derivative : float
        The directional derivative `<gradient, v>`, from reverse mode.
    steps : tuple of float
        The step sizes `h`, relative to the size of each cell.
    difference_errors : tuple of float
        The relative error of the central difference at each step size.
    round_off : float
        The relative round-off error to expect in the central difference with the largest step.
    remainders : tuple of float
        The Taylor remainder `|f(x + h v) - f(x) - h <gradient, v>|` at each step size.
    taylor_order : float or None
        The best order at which the remainders shrink, which is 2 or more for a correct gradient.
        None if they are all round-off, as for a linear function.
    dot_product_error : float or None
        The relative difference between forward and reverse mode. None if a rule has no tangent.
    tolerance : float
        The largest relative error that passes.
    """

    path: str
    derivative: float
    steps: tuple[float, ...]
    difference_errors: tuple[float, ...]
    round_off: float
    remainders: tuple[float, ...]
    taylor_order: float | None
    dot_product_error: float | None
    tolerance: float

    @property
    def passed(self) -> bool:
        """Whether the central differences, the Taylor order and forward mode all agree."""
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
    """The report of `gradcheck`. It prints as a table, and is true if every check passed.

    Attributes
    ----------
    values : tuple of float
        The results of two calls of the function with the same arguments.
    checks : list of DirectionalCheck
        One for each float leaf of the arguments. It is empty if `values` differ or are not finite.
    """

    values: tuple[float, float]
    checks: list[DirectionalCheck] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Whether the function is repeatable and every check passed."""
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


def gradcheck(f: Callable[..., Any], *args: ArrayTree) -> GradientCheck:
    """Check the gradient of a scalar function against finite differences and forward mode.

    Each array and float in the arguments is perturbed in turn, along a random direction with a
    fixed seed. Central differences and forward mode must match the gradient to a relative 1e-6, or
    1e-2 if any argument is float32, and the Taylor remainder must shrink at second order. This
    takes about 15 calls of `f` for each array or float.

    Parameters
    ----------
    f : callable
        A function that returns a scalar, and the same one each time for the same arguments.
    *args
        The arguments at which to check. All that hold floats are differentiated.

    Returns
    -------
    GradientCheck
        A report, which prints as a table. Its `passed` is True if every check passed.

    Raises
    ------
    KernelError
        If no argument holds floats, or `f` cannot be differentiated.

    Examples
    --------
    >>> import numpy as np
    >>> from undertow import ad
    >>> ad.gradcheck(lambda x: (x * x).sum(), np.array([1.0, 2.0])).passed
    True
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
                report.checks.append(
                    _DirectionalProbe(f, args, n, path, random).check(values[0], part)
                )
    return report


def _result(f: Callable[..., Any], args: Sequence[ArrayTree]) -> Array:
    """Call `f` on copies of the arguments, with floats as `Array` objects as under `grad`."""
    copies = map_floats(
        lambda _, leaf: private_copy(as_array(leaf)), args, path="", rest=inactive_copy
    )
    copies = [
        with_rebound_functions(*pair, "an argument") for pair in zip(args, copies, strict=True)
    ]
    return private_copy(scalar_result(f(*copies)))


def _cells(leaf: Leaf) -> NDArray[Any]:
    return as_array(leaf).untracked_view(halo=True)


class _DirectionalProbe:
    """The function `f`, restricted to a random direction in one leaf of one argument."""

    def __init__(
        self,
        f: Callable[..., Any],
        args: Sequence[ArrayTree],
        n: int,
        path: str,
        random: np.random.Generator,
    ) -> None:
        self._f, self._args, self._n, self._path = f, args, n, path
        self._cells = _cells(dict(float_leaves(args[n], f"argument {n}"))[path])
        # Each cell moves in proportion to its size, and so stays inside the domain of f.
        sizes = np.abs(self._cells)
        usable = np.isfinite(sizes) & (sizes > 0)
        sizes = np.where(usable, sizes, sizes[usable].mean() if usable.any() else 1)
        noise = random.choice([-1, 1], sizes.shape) * random.uniform(0.5, 1, sizes.shape)
        self._direction = (noise * sizes).astype(sizes.dtype)

    def _argument_with(
        self, cells: NDArray[Any], otherwise: Callable[[Any], Any], **options: Any
    ) -> ArrayTree:
        def swap(path: str, leaf: Leaf) -> Any:
            if path != self._path:
                return otherwise(leaf)
            return copy_like(leaf, as_array(leaf).blank().untracked_fill(cells, halo=True))

        return map_floats(swap, self._args[self._n], path=f"argument {self._n}", **options)

    def _value_at(self, step: float) -> float:
        moved = self._argument_with(self._cells + step * self._direction, lambda leaf: leaf)
        moved = with_rebound_functions(self._args[self._n], moved, f"argument {self._n}")
        return float(_result(self._f, [*self._args[: self._n], moved, *self._args[self._n + 1 :]]))

    def _tangent(self) -> float | None:
        # Arguments without floats may be of any class, so they stay outside `jvp`.
        places = [n for n, argument in enumerate(self._args) if float_leaves(argument, "")]
        direction = self._argument_with(self._direction, to_none, rest=to_none)

        def of_floats(*floats: Any) -> Any:
            given = dict(enumerate(self._args)) | dict(zip(places, floats, strict=True))
            return scalar_result(self._f(*given.values()))

        tangents = [direction if n == self._n else None for n in places]
        try:
            return float(jvp(of_floats, [self._args[n] for n in places], tangents)[1])
        except NoTangentRule:
            return None

    def check(self, value: float, gradient: Leaf) -> DirectionalCheck:
        """Compare `gradient` with differences and forward mode. `value` is `f` unperturbed."""
        terms = self._direction.astype(float) * _cells(gradient)
        derivative, steps = float(terms.sum()), np.array(_STEPS)
        ups, downs = (np.array([self._value_at(sign * h) for h in steps]) for sign in (1, -1))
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
