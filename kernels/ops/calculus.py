"""NumPy's differences, integrals and interpolation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from undertow.kernels.arrays.array import Array
from undertow.kernels.compiler.frontend.intrinsics import index
from undertow.kernels.runtime.kernel import kernel

from .elementwise import apply
from .operands import (
    along,
    as_arrays,
    as_float,
    as_type,
    axes_of,
    empty,
    expanded,
    require_whole,
    shared_architecture,
)
from .table import NoKernel, implements, xp


def _part(array: Array, axis: int, start: int | None, stop: int | None) -> Any:
    return array[along(axis, slice(start, stop))]


def _along_axis(vector: Array, axis: int, ndim: int) -> Array:
    """Return a view of a vector that broadcasts along one of `ndim` axes."""
    return vector.reshape([-1 if n == axis else 1 for n in range(ndim)])


@implements("diff")
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"the order of a difference must not be negative, but it is {n}")
    parts = as_arrays(*(part for part in (prepend, a, append) if part is not None))
    a = parts[prepend is not None]
    axis = normalize_axis_index(axis, a.ndim)
    if n and len(parts) > 1:
        edge = [1 if place == axis else size for place, size in enumerate(a.shape)]
        a = xp.concatenate([part if part.ndim else expanded(part, edge) for part in parts], axis)
    subtract = np.not_equal if a.dtype.kind == "b" else np.subtract
    for _ in range(n):
        a = subtract(_part(a, axis, 1, None), _part(a, axis, None, -1))
    return a


def _slope(low: Any, high: Any, distance: Any) -> Any:
    return (high - low) / distance


def _middle_slope(a: Any, b: Any, c: Any, h: Any, k: Any) -> Any:
    """Return the slope at `b` of the parabola through three values that are `h` and `k` apart."""
    if h == k and not math.isfinite(b):  # on an even grid, the middle value takes no part
        return _slope(a, c, h + k)
    return (k * _slope(a, b, h) + h * _slope(b, c, k)) / (h + k)


def _end_slope(a: Any, b: Any, c: Any, h: Any, k: Any) -> Any:
    """Return the slope at `a` of the same parabola."""
    return _slope(a, b, h) - h * (_slope(b, c, k) - _slope(a, b, h)) / (h + k)


def _derivative(f: Array, spacing: Array, axis: int, edge_order: int) -> Array:
    size = f.shape[axis]
    require_whole(f, [axis], "a derivative")
    if size <= edge_order:
        raise ValueError(f"a derivative needs at least {edge_order + 1} points along its axis")
    if spacing.shape not in ((), (size,)):
        raise ValueError(f"a spacing must be a number or {size} coordinates, not {spacing.shape}")
    steps = _along_axis(_diff(spacing), axis, f.ndim) if spacing.ndim else spacing
    out = xp.zeros_like(f)

    def fill(function: Any, target: int, count: int, values: list[int], gaps: list[Any]) -> None:
        operands = [_part(f, axis, start, start + count) for start in values]
        apply(function, _part(out, axis, target, target + count), operands + gaps)

    def gap(start: int, count: int = 1) -> Any:
        return _part(steps, axis, start, start + count) if spacing.ndim else spacing

    inner, last = size - 2, size - 1
    if spacing.ndim:
        fill(_middle_slope, 1, inner, [0, 1, 2], [gap(0, inner), gap(1, inner)])
    else:
        fill(_slope, 1, inner, [0, 2], [2 * spacing])
    if edge_order == 1:
        fill(_slope, 0, 1, [0, 1], [gap(0)])
        fill(_slope, last, 1, [inner, last], [gap(inner)])
    else:
        fill(_end_slope, 0, 1, [0, 1, 2], [gap(0), gap(1)])
        fill(_end_slope, last, 1, [last, inner, inner - 1], [-gap(inner), -gap(inner - 1)])
    return out  # type: ignore[no-any-return]


@implements("gradient")
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f, *spacings = map(as_float, as_arrays(f, *(varargs or [1.0])))
    axes = axes_of(f, axis)
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"give one spacing, or one for each of the {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"`edge_order` must be 1 or 2, not {edge_order}")
    slopes = tuple(_derivative(f, h, n, edge_order) for h, n in zip(spacings, axes, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


@implements("trapezoid")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y, given = as_arrays(y, dx if x is None else x)
    n = normalize_axis_index(axis, y.ndim)
    if x is not None:
        given = _along_axis(_diff(given), n, y.ndim) if given.ndim == 1 else _diff(given, 1, axis)
    return xp.sum(given * (_part(y, n, 1, None) + _part(y, n, None, -1)) / 2, axis)


@kernel
def bisect(precedes: Any, out: Any, table: Any, values: Any) -> None:
    """Count the entries of a sorted table that precede each value."""
    value, low, high = values[index()], 0, table.shape[0]
    while low < high:
        middle = (low + high) // 2
        if precedes(table[middle], value):
            low = middle + 1
        else:
            high = middle
    out[index()] = low


# NaN sorts last, as in NumPy.
_PRECEDES = {
    "left": lambda entry, value: entry < value or (value != value and entry == entry),
    "right": lambda entry, value: entry <= value or value != value,
}


@implements("searchsorted")
def _searchsorted(a: Any, v: Any, side: str = "left") -> Array:
    table, values = as_arrays(a, v)
    if table.ndim != 1 or side not in _PRECEDES:
        raise ValueError("`searchsorted` takes a vector, and the side 'left' or 'right'")
    require_whole(table, [0], "a search")
    out = empty(shared_architecture([table, values]), values.shape, np.int64)
    flat = out.local.ravel()
    bisect(out.arch)(_PRECEDES[side], flat, table, values.local.ravel(), ndrange=out.size)
    return out


def _on_segment(x: Any, x0: Any, x1: Any, f0: Any, f1: Any, left: Any, right: Any) -> Any:
    """Interpolate on the segment that holds `x`, or on the one at the nearer end."""
    slope = (f1 - f0) / (x1 - x0)
    if x < x0 or x > x1:
        return left if x < x0 else right
    if not math.isfinite(slope) and (x in (x0, x1) or f0 == f1):
        return f1 if x == x1 else f0
    return f1 + slope * (x - x1) if x == x1 or math.isinf(f0) else f0 + slope * (x - x0)


@implements("interp")
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Array:
    x, nodes, values = (as_type(a, np.float64) for a in as_arrays(x, xp, fp))
    if nodes.ndim != 1 or nodes.shape != values.shape or not nodes.size:
        raise ValueError("`xp` and `fp` must be vectors of the same length, which is not 0")
    if period is not None:
        if isinstance(xp, Array) or not period:
            raise NoKernel("with a period of 0, or a period and an `Array` for `xp`")
        period, left, right = abs(period), None, None
        order = np.argsort(wrapped := np.asarray(xp, float) % period)
        order, turns = (
            np.pad(order, 1, "wrap"),
            np.pad(np.zeros(order.size), 1, constant_values=(-1, 1)),
        )
        x, nodes, values = as_arrays(x % period, wrapped[order] + period * turns, values[order])
    last = nodes.size - 1
    high: Any = np.minimum(np.maximum(_searchsorted(nodes, x, "right"), 1), last)
    low: Any = np.maximum(high - 1, 0)
    ends = [values[0] if left is None else left, values[last] if right is None else right]
    flat = [i.local for i in (low, high)]
    operands = [x, *(np.take(table, i) for table in (nodes, values) for i in flat), *ends]
    return apply(_on_segment, empty(high.arch, x.shape, np.float64), operands)
