"""NumPy's reductions, statistics, norms and running totals, built on the folds."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from undertow.kernels.arrays.array import Array
from undertow.kernels.core.types import Axes

from .folds import accumulate, reduce
from .operands import (
    as_arrays,
    as_float,
    as_type,
    axes_of,
    expanded,
    on,
    require_whole,
    shared_architecture,
)
from .table import NoKernel, implements, xp


def _result_type(ufunc: np.ufunc, terms: Array) -> np.dtype[Any]:
    is_widened = ufunc in (np.add, np.multiply) and terms.dtype.kind != "f"
    return np.dtype(np.int64) if is_widened else terms.dtype


def _with_axes(result: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    return result.view_of(np.expand_dims(result.outline, axes)) if keepdims else result


def reduction(
    ufunc: np.ufunc,
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Reduce an array with `np.add`, `np.multiply` or one of the four maxima and minima."""
    a = as_type(as_arrays(a, where)[0] if where is not True else a, dtype)
    axes, dtype = axes_of(a, axis), _result_type(ufunc, a) if dtype is None else dtype
    if initial is not None and not isinstance(initial, Array):
        initial = np.dtype(dtype).type(initial)
    if where is not True:
        if initial is None and ufunc.identity is None:
            raise ValueError("a maximum or minimum with `where` needs `initial`")
        neutral = initial if ufunc.identity is None else a.dtype.type(ufunc.identity)
        a = xp.where(_like(a, where), a, neutral)
    if initial is not None and not a.size:
        return as_type(reduction(np.add, a, axes, keepdims=keepdims) + initial, dtype)
    result = _with_axes(reduce(ufunc, a, axes), axes, keepdims)
    return as_type(result if initial is None else ufunc(result, initial), dtype)


def plain_sum(a: Array, axis: Axes, keepdims: bool) -> Array:
    """Implement `Array.sum` with no options, which is common enough to skip NumPy's dispatch."""
    total = reduction(np.add, a, axis, keepdims=keepdims)
    total._is_scalar = not total.ndim
    return total


def _like(a: Array, values: Any) -> Array:
    """Broadcast a mask or weights to the shape of `a`, and distribute them as it is."""
    pair = as_arrays(a, values)
    return on(shared_architecture(pair), expanded(pair[1], a.shape))


def _extreme(
    ufunc: np.ufunc,
    a: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    return reduction(ufunc, a, axis, keepdims=keepdims, initial=initial, where=where)


def _skipping_nan(function: Any) -> Any:
    """Return the form of a reduction that leaves out NaN."""

    @functools.wraps(function)
    def skipping(a: Any, *args: Any, where: Any = True, **options: Any) -> Any:
        present = a == a
        return function(a, *args, where=present if where is True else present & where, **options)

    return skipping


_TOTALS: dict[str, np.ufunc] = {"sum": np.add, "prod": np.multiply}
for _name, _ufunc in _TOTALS.items():
    implements(_name)(functools.partial(reduction, _ufunc))
    implements(f"nan{_name}")(_skipping_nan(functools.partial(reduction, _ufunc)))
implements("max", "amax")(functools.partial(_extreme, np.maximum))
implements("min", "amin")(functools.partial(_extreme, np.minimum))
implements("nanmax")(functools.partial(_extreme, np.fmax))
implements("nanmin")(functools.partial(_extreme, np.fmin))


@implements("ptp")
def _range(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return xp.max(a, axis, keepdims=keepdims) - xp.min(a, axis, keepdims=keepdims)


@implements("count_nonzero")
def _count_nonzero(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return reduction(np.add, as_type(a, bool), axis, keepdims=keepdims)


@implements("any")
def _any(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return _count_nonzero(a, axis, keepdims=keepdims) > 0


@implements("all")
def _all(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return _count_nonzero(a == 0, axis, keepdims=keepdims) == 0


def _first_extreme(
    ufunc: np.ufunc, a: Any, axis: int | None = None, *, keepdims: bool = False
) -> Any:
    axes = axes_of(a, axis)
    require_whole(a, axes, "the position of an extreme")
    sizes = [n if place in axes else 1 for place, n in enumerate(a.shape)]
    positions = np.arange(count := math.prod(sizes)).reshape(sizes)
    is_extreme = (a == reduction(ufunc, a, axes, keepdims=True)) | (a != a)
    return xp.min(xp.where(is_extreme, positions, count), axes, keepdims=keepdims)


implements("argmax")(functools.partial(_first_extreme, np.maximum))
implements("argmin")(functools.partial(_first_extreme, np.minimum))


def _count(a: Array, axes: tuple[int, ...], keepdims: bool, where: Any, dtype: Any) -> Any:
    """Return the number of terms in each result of a reduction."""
    if where is not True:
        return _count_nonzero(_like(a, where), axes, keepdims=keepdims).astype(dtype)
    count = math.prod(a.shape[axis] for axis in axes)
    return int(a.arch.ranks.sum(count)) if a.is_sharded and a.ndim - 1 in axes else count


@implements("mean")
def _mean(
    a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    total = as_float(reduction(np.add, a, axis, dtype, keepdims=keepdims, where=where))
    return as_type(total / _count(a, axes_of(a, axis), keepdims, where, total.dtype), dtype)


@implements("var")
def _variance(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    correction: float | None = None,
) -> Any:
    if correction is not None and ddof:
        raise ValueError("give either `ddof` or `correction`, not both")
    a = as_float(as_type(a, dtype))
    deviations = a - _mean(a, axis, keepdims=True, where=where)
    total = reduction(np.add, deviations**2, axis, keepdims=keepdims, where=where)
    freedom = _count(a, axes_of(a, axis), keepdims, where, a.dtype) - float(correction or ddof)
    return total / (xp.maximum(freedom, 0) if isinstance(freedom, Array) else max(freedom, 0))


@implements("nanvar")
@functools.wraps(_variance)
def _nan_variance(a: Any, axis: Axes = None, dtype: Any = None, **options: Any) -> Any:
    present = (a == a) & options.pop("where", True)
    variance = _variance(a, axis, dtype, where=present, **options)
    # With too few values, `np.var` may give infinity, but `np.nanvar` gives NaN.
    count = _count_nonzero(present, axis, keepdims=options.get("keepdims", False))
    return xp.where(count > (options.get("correction") or options.get("ddof", 0)), variance, np.nan)


def _root_of(variance: Any) -> Any:
    return functools.wraps(variance)(lambda *args, **options: np.sqrt(variance(*args, **options)))


implements("nanmean")(_skipping_nan(_mean))
implements("std")(_root_of(_variance))
implements("nanstd")(_root_of(_nan_variance))


@implements("average")
def _average(
    a: Any,
    axis: Axes = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a, weights = as_arrays(a, a.dtype.type(1) if (is_plain := weights is None) else weights)
    axes = axes_of(a, axis)
    if weights.shape != a.shape and not is_plain:
        if axis is None:
            raise TypeError("`axis` is needed when the weights have another shape than the array")
        if weights.shape != tuple(a.shape[n] for n in axes):
            raise ValueError(f"weights of shape {weights.shape} do not fit those axes of {a.shape}")
        others = [n for n in range(a.ndim) if n not in axes]
        weights = weights.view_of(
            np.expand_dims(weights.outline.transpose(np.argsort(axes)), others)
        )
    dtype = np.result_type(a.dtype, weights.dtype, np.float32 if a.dtype.kind == "f" else float)
    weights = _like(a, as_type(weights, dtype))
    total = reduction(np.add, weights, axes, keepdims=keepdims)
    average = reduction(np.add, a * weights, axes, keepdims=keepdims) / total
    return (average, total) if returned else average


@implements("linalg.vector_norm")
def _vector_norm(x: Any, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x, options = as_float(x), {"axis": axis, "keepdims": keepdims}
    if isinstance(ord, str):
        raise ValueError(f"{ord!r} is not the order of a vector norm")
    if ord in (2, None):
        return np.sqrt(xp.sum(x**2, **options))
    if ord == 0:
        return xp.count_nonzero(x, **options).astype(x.dtype)
    if math.isinf(ord):
        return (
            xp.max(abs(x), initial=None if x.size else 0, **options)
            if ord > 0
            else xp.min(abs(x), **options)
        )
    return xp.sum(abs(x) ** float(ord), **options) ** (1 / float(ord))


@implements("linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Any:
    axes = axes_of(x, axis)
    if (axis is None and ord is None) or len(axes) == 1:
        return _vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("a norm is taken over one axis or two")
    if ord in (None, "fro", "f"):
        return _vector_norm(x, axis=axes, keepdims=keepdims)
    if ord not in (1, -1, np.inf, -np.inf):
        raise NoKernel(f"of a matrix with ord={ord!r}")
    sums = _vector_norm(x, axis=axes[abs(ord) != 1], keepdims=True, ord=1)
    return (xp.max if ord > 0 else xp.min)(sums, axes, keepdims=keepdims)


@implements("linalg.matrix_norm")
def _matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return _norm(x, ord, (-2, -1), keepdims)


def running(ufunc: np.ufunc, a: Any, axis: int | None = None, dtype: Any = None) -> Array:
    """Return the running results of a ufunc along an axis, or along the flattened array."""
    a = as_type(a.ravel() if axis is None or not a.ndim else a, dtype)
    totals = accumulate(ufunc, a, normalize_axis_index(axis or 0, a.ndim))
    return as_type(totals, _result_type(ufunc, a) if dtype is None else dtype)


def _running_past_nan(ufunc: np.ufunc, a: Any, axis: int | None = None, dtype: Any = None) -> Array:
    return running(ufunc, xp.where(a == a, a, a.dtype.type(ufunc.identity)), axis, dtype)


def _cumulative(
    ufunc: np.ufunc,
    x: Any,
    *,
    axis: int | None = None,
    dtype: Any = None,
    include_initial: bool = False,
) -> Any:
    if axis is None and x.ndim > 1:
        raise ValueError("`axis` is needed for an array with more than one")
    totals = running(ufunc, x, axis, dtype)
    if not include_initial:
        return totals
    axis = normalize_axis_index(axis or 0, totals.ndim)
    widths = [(int(n == axis), 0) for n in range(totals.ndim)]
    return xp.pad(totals, widths, constant_values=ufunc.identity)


for _name, _ufunc in _TOTALS.items():
    implements(f"cum{_name}")(functools.partial(running, _ufunc))
    implements(f"nancum{_name}")(functools.partial(_running_past_nan, _ufunc))
    implements(f"cumulative_{_name}")(functools.partial(_cumulative, _ufunc))
