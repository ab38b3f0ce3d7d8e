"""NumPy's functions that make, rearrange and join arrays, as views and assignments."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.sharding import unsupported_error
from undertow.kernels.core.ranges import as_integers

from .operands import (
    along,
    as_arrays,
    axes_of,
    common_type,
    empty,
    expanded,
    on,
    require_whole,
    shared_architecture,
    supported,
)
from .table import NoKernel, implements, xp


def _of_metadata(function: Any, *args: Any, **options: Any) -> Any:
    """Call a function that looks only at shapes and dtypes."""
    blanks = (
        np.broadcast_to(a.dtype.type(0), a.shape) if isinstance(a, Array) else a for a in args
    )
    return function(*blanks, **options)


for _name in "shape ndim size result_type can_cast iscomplexobj isrealobj".split():
    implements(_name)(functools.partial(_of_metadata, getattr(np, _name)))


@implements("zeros_like", "empty_like")
def _zeros_like(a: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    arch, dtype = shared_architecture([a]), supported(a.dtype if dtype is None else dtype)
    shape = a.shape if shape is None else as_integers(shape, "a shape")
    return (arch if shape[-2:] == a.shape[-2:] else arch.local).zeros(shape, dtype)


@implements("full_like")
def _full_like(a: Array, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    filled = _zeros_like(a, dtype, shape=shape)
    filled[...] = fill_value
    return filled


@implements("ones_like")
def _ones_like(a: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    return _full_like(a, 1.0, dtype, shape=shape)


@implements("copy")
def _copy(a: Array) -> Array:
    return a.copy()


@implements("astype")
def _astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    return x.astype(supported(dtype), copy=copy)


@implements("reshape")
def _reshape(a: Array, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    if order not in ("C", "F"):
        raise NoKernel(f"with order={order!r}")
    result = a.reshape(shape, order=order)
    if copy is False and result.buffer is not a.buffer:
        raise ValueError("this shape needs a copy")
    return result.copy() if copy and result.buffer is a.buffer else result


@implements("ravel")
def _ravel(a: Array, order: str = "C") -> Array:
    return _reshape(a, -1, order)


def _view(function: Any, a: Any, *args: Any, **options: Any) -> Any:
    """Apply a NumPy function that returns a view, or a list of them."""
    if not isinstance(a, Array):
        raise NoKernel("of a NumPy array")

    def view_of(part: Any) -> Array:
        view: Array = a.view_of(part) if part.ndim or a.ndim else a[...]
        tiles = [(x.shape[-2:], x.layout.strides[-2:]) for x in (a, view)]
        if a.is_sharded and tiles[0] != tiles[1]:
            raise unsupported_error(f"`np.{function.__name__}` along y or x")
        return view

    parts = function(a.outline, *args, **options)
    return [*map(view_of, parts)] if isinstance(parts, list) else view_of(parts)


for _name in """
    transpose matrix_transpose swapaxes moveaxis squeeze expand_dims flip fliplr flipud rot90
    diagonal split array_split hsplit vsplit dsplit
""".split():
    implements(_name)(functools.partial(_view, getattr(np, _name)))
implements("linalg.matrix_transpose")(functools.partial(_view, np.matrix_transpose))


def _at_least(function: Any, *arrays: Any) -> Any:
    views = tuple(_view(function, array) for array in as_arrays(*arrays))
    return views[0] if len(views) == 1 else views


for _name in ("atleast_1d", "atleast_2d", "atleast_3d"):
    implements(_name)(functools.partial(_at_least, getattr(np, _name)))


@implements("unstack")
def _unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(xp.moveaxis(x, axis, 0))


@implements("broadcast_to")
def _broadcast_to(array: Array, shape: Any) -> Array:
    # A view would let several indices write to one cell, or to its derivative.
    return shared_architecture([array]).array(expanded(array, shape))


@implements("broadcast_arrays")
def _broadcast_arrays(*args: Any) -> tuple[Array, ...]:
    arrays = as_arrays(*args)
    arch, shape = shared_architecture(arrays), np.broadcast_shapes(*(a.shape for a in arrays))
    return tuple(arch.array(expanded(array, shape)) for array in arrays)


@implements("concatenate")
def _concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Array:
    parts = [part.ravel() if axis is None else part for part in as_arrays(*arrays)]
    # NumPy checks the shapes, on arrays that take no memory.
    shape = np.concatenate([np.empty(part.shape, "V0") for part in parts], axis or 0).shape
    axis, arch = normalize_axis_index(axis or 0, len(shape)), shared_architecture(parts)
    joined = arch.zeros(shape, common_type(parts) if dtype is None else supported(dtype))
    require_whole(joined, [axis], "a concatenation")
    ends = itertools.accumulate(part.shape[axis] for part in parts)
    for part, end in zip(parts, ends, strict=True):
        joined[along(axis, slice(end - part.shape[axis], end))] = part
    return joined


@implements("stack")
def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Array:
    parts = as_arrays(*arrays)
    if len({part.shape for part in parts}) > 1:
        raise ValueError("all the arrays in a stack must have the same shape")
    return _concatenate([xp.expand_dims(part, axis) for part in parts], axis, dtype=dtype)


@implements("hstack")
def _hstack(tup: Any, *, dtype: Any = None) -> Array:
    parts = [*map(xp.atleast_1d, as_arrays(*tup))]
    return _concatenate(parts, int(parts[0].ndim > 1), dtype=dtype)


@implements("vstack")
def _vstack(tup: Any, *, dtype: Any = None) -> Array:
    return _concatenate([*map(xp.atleast_2d, as_arrays(*tup))], dtype=dtype)


@implements("dstack")
def _dstack(tup: Any) -> Array:
    return _concatenate([*map(xp.atleast_3d, as_arrays(*tup))], 2)


@implements("column_stack")
def _column_stack(tup: Any) -> Array:
    return _concatenate([a if a.ndim > 1 else a.reshape(-1, 1) for a in as_arrays(*tup)], 1)


@implements("append")
def _append(arr: Any, values: Any, axis: int | None = None) -> Array:
    return _concatenate([arr, values], axis)


def _moves(shift: int, size: int) -> list[tuple[slice, slice]]:
    """Return the target and the source of each block that a roll along one axis moves."""
    if not size or not (by := shift % size):
        return [(slice(None), slice(None))]
    return [(slice(by, None), slice(size - by)), (slice(by), slice(size - by, None))]


@implements("roll")
def _roll(a: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return _roll(a.ravel(), shift, 0).reshape(a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    require_whole(a, axes, "a roll")
    shifts = [0] * a.ndim
    for by, n in np.broadcast(np.asarray(shift), axes):
        shifts[n] += int(by)
    moves = map(_moves, shifts, a.shape)
    rolled = _zeros_like(a)
    for block in itertools.product(*moves):
        rolled[tuple(to for to, _ in block)] = a[(*(source for _, source in block), ...)]
    return rolled


@implements("pad")
def _pad(
    array: Array, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0
) -> Array:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise NoKernel(f"with mode={mode!r}")
    if isinstance(pad_width, dict):
        by_axis = dict(zip(axes_of(array, tuple(pad_width)), pad_width.values(), strict=True))
        pad_width = [np.broadcast_to(by_axis.get(n, 0), 2) for n in range(array.ndim)]
    if (given := np.asarray(pad_width)).dtype.kind not in "iu" or (given < 0).any():
        raise ValueError(f"the widths of a padding must be whole numbers from 0, not {pad_width}")
    widths = np.broadcast_to(given, (array.ndim, 2)).tolist()
    axes = [axis for axis, pair in enumerate(widths) if any(pair)]
    require_whole(array, axes, "a padding")
    if mode == "constant":
        return _pad_with(array, widths, constant_values)
    for axis in axes:
        array = array[along(axis, np.pad(np.arange(array.shape[axis]), widths[axis], mode))]
    return array if axes else array[...].copy()


def _pad_with(array: Array, widths: Sequence[Sequence[int]], constants: Any) -> Array:
    values = expanded(as_arrays(array, constants)[1], (array.ndim, 2))
    inside = [
        slice(low, low + n) if low + high else slice(None)
        for (low, high), n in zip(widths, array.shape, strict=True)
    ]
    shape = [n + sum(pair) for n, pair in zip(array.shape, widths, strict=True)]
    padded = _zeros_like(array, shape=shape)
    padded[tuple(inside)] = array
    is_zero = type(constants) is int and not constants
    for axis, (low, high) in enumerate(() if is_zero else widths):
        for side, cells in enumerate([slice(low), slice(shape[axis] - high, None)]):
            if widths[axis][side]:
                padded[along(axis, cells)] = values[axis, side, ...]
    return padded


@implements("repeat")
def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Array:
    a = as_arrays(a, repeats)[0]
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    found: Array = a[along(axis, np.repeat(np.arange(a.shape[axis]), np.asarray(repeats)))]
    return found


@implements("tile")
def _tile(A: Any, reps: Any) -> Array:
    a, counts = as_arrays(A, reps)[0], as_integers(reps, "reps")
    a, counts = a[(None,) * (len(counts) - a.ndim) + (...,)], (1,) * (a.ndim - len(counts)) + counts
    require_whole(a, [axis for axis, count in enumerate(counts) if count != 1], "a tiling")
    arch, pairs = shared_architecture([a]), list(zip(counts, a.shape, strict=True))
    tiled = empty(arch.local, [n for pair in pairs for n in pair], a.dtype)
    tiled[...] = a.local[(None, slice(None)) * a.ndim + (...,)]
    return on(arch, tiled.reshape([count * n for count, n in pairs]))


def _triangle(is_lower: bool, m: Array, k: int = 0) -> Any:
    require_whole(m, axes_of(m, None), "a triangle")
    below = xp.tri(*m.shape[-2:], k=k if is_lower else k - 1, dtype=bool)
    return xp.where(below == is_lower, m, m.dtype.type(0))


implements("tril")(functools.partial(_triangle, True))
implements("triu")(functools.partial(_triangle, False))


@implements("diag")
def _diag(v: Array, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError("`diag` takes a vector or a matrix")
    if v.ndim == 2:
        return xp.diagonal(v, k)
    require_whole(v, [0], "a diagonal")
    matrix = _zeros_like(v, shape=(len(v) + abs(k),) * 2)
    xp.diagonal(matrix, k)[...] = v
    return matrix
