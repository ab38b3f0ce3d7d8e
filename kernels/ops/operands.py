"""Preparing the operands of an operation: conversion, allocation, and views with few axes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from undertow.kernels.arrays.architectures import borrow, choose_architecture
from undertow.kernels.arrays.array import Architecture, Array
from undertow.kernels.arrays.external import ExternalArray
from undertow.kernels.arrays.sharding import unsupported_error
from undertow.kernels.core import structs
from undertow.kernels.core.layout import SUPPORTED_DTYPES, layout_of

from .table import NoKernel


def arrays_among(values: Any) -> list[Array]:
    """Return the `Array` objects in nested lists and tuples."""
    return [leaf for leaf in structs.leaves(values) if isinstance(leaf, Array)]


def shared_architecture(arrays: Sequence[Array]) -> Architecture:
    """Return the architecture for an operation on these arrays, and for its result."""
    return choose_architecture(arrays, arrays[0].arch)


def as_arrays(*values: Any) -> list[Array]:
    """Convert values, of which at least one is or holds an `Array`, to `Array` objects."""
    arch = shared_architecture(arrays_among(values)).local
    return [_as_array(value, arch) for value in values]


def _as_array(value: Any, arch: Architecture) -> Array:
    if isinstance(value, Array):
        return value
    if type(value) in (int, float):
        return Array.scalar(arch, value)
    if isinstance(value, list | tuple) and arrays_among(value):
        stacked: Any = np.stack(value)
        return _as_array(stacked, arch)
    if isinstance(value, np.ma.MaskedArray):
        raise NoKernel("of a masked array")
    if not isinstance(value, ExternalArray):
        value = np.asarray(value)
    supported(value.dtype.newbyteorder("="))
    return on(arch, borrow(value)) if value.dtype.isnative else arch.array(value)


def supported(dtype: DTypeLike) -> np.dtype[Any]:
    """Return a dtype, after checking that an `Array` can have it."""
    if (found := np.dtype(dtype)) not in SUPPORTED_DTYPES:
        raise NoKernel(f"with the type {found}")
    return found


def as_type(array: Array, dtype: DTypeLike | None) -> Array:
    """Return the array, or a copy of it if another dtype is given."""
    return array if dtype is None or dtype == array.dtype else array.astype(supported(dtype))


def as_float(array: Array) -> Array:
    """Return an array of floats as it is, and any other as float64."""
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def common_type(arrays: Iterable[Array]) -> np.dtype[Any]:
    """Return the dtype that NumPy would give to a combination of these arrays."""
    return supported(np.result_type(*(array.dtype for array in arrays)))


def empty(
    arch: Architecture, shape: Sequence[int], dtype: DTypeLike, zeroed: bool = False
) -> Array:
    """Allocate an array with no halo. Unless it is `zeroed`, the caller must write every cell."""
    layout = layout_of(np.dtype(dtype), tuple(shape), (0,) * len(shape))
    return Array.allocate(arch, layout, zeroed=zeroed)


def on(arch: Architecture, array: Array) -> Array:
    """Return a view of an array that belongs to another architecture."""
    return Array(arch, array.buffer, array.offset, array.layout)


def strided(array: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """Return a view that starts at the array's first cell. The strides count elements."""
    layout = layout_of(array.dtype, tuple(shape), (0,) * len(shape), tuple(strides))
    return Array(array.arch.local, array.buffer, array.offset, layout)


def expanded(array: Array, shape: Sequence[int]) -> Array:
    """Return a view that is broadcast to a shape, for reading only."""
    return array.view_of(np.broadcast_to(array.outline, shape))


def to_front(array: Array, axes: Sequence[int]) -> Array:
    """Return a view of this rank's cells, in which these axes come first."""
    return array.local.transpose([*axes, *(a for a in range(array.ndim) if a not in axes)])


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """Return the key that applies an index to one axis, which must not be negative."""
    return (*[slice(None)] * axis, index)


def axes_of(array: Array, axis: Any) -> tuple[int, ...]:
    """Return NumPy's `axis` argument as axes that are not negative. None stands for all."""
    return tuple(range(array.ndim)) if axis is None else normalize_axis_tuple(axis, array.ndim)


def require_whole(array: Array, axes: Iterable[int], what: str) -> None:
    """Raise an error if any of these axes is divided among the ranks."""
    if array.is_sharded and any(axis >= array.ndim - 2 for axis in axes):
        raise unsupported_error(f"{what} along y or x")


def merged_axes(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[list[int]]:
    """Describe the same cells of several arrays with the fewest axes.

    Each axis is returned as its size followed by each array's stride. They are in the order of the
    first array's memory, so that the last is the one to vectorise.
    """
    axes = [list(axis) for axis in zip(shape, *strides, strict=True) if axis[0] != 1]
    merged: list[list[int]] = []
    for size, *steps in sorted(axes, key=lambda axis: -(abs(axis[1]) or math.inf)):
        if merged and merged[-1][1:] == [size * step for step in steps]:
            size *= merged.pop()[0]
        merged.append([size, *steps])
    return merged


def collapsed(arrays: Sequence[Array], ndim: int, fewest: int) -> list[Array]:
    """Merge the last `ndim` axes, which the arrays share, down to `fewest` if strides allow.

    A kernel is compiled for each number of axes, so this lets one compilation serve most shapes.
    """
    shape = arrays[0].shape[arrays[0].ndim - ndim :]
    axes = merged_axes(shape, [array.layout.strides[array.ndim - ndim :] for array in arrays])
    sizes, *strides = zip(*[[1] * (len(arrays) + 1)] * (fewest - len(axes)), *axes, strict=True)
    return [
        strided(a, a.shape[: a.ndim - ndim] + sizes, a.layout.strides[: a.ndim - ndim] + steps)
        for a, steps in zip(arrays, strides, strict=True)
    ]
