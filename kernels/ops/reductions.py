"""Sums and comparisons of whole arrays, as launches."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from undertow.kernels.arrays.architectures import architecture_of, choose_architecture
from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.sharding import unsupported_error
from undertow.kernels.compiler.frontend.intrinsics import atomic_add, index
from undertow.kernels.core.layout import layout_of
from undertow.kernels.core.types import Axes
from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.runtime.kernel import kernel

from .elementwise import broadcast, own_cell, own_value


@kernel
def add_up(total: Any, terms: Any) -> None:
    """Add each term to its cell of `total`, which is broadcast along the summed axes."""
    atomic_add(total, own_cell(total), own_value(terms))


@kernel
def count_differences(count: Any, a: Any, b: Any) -> None:
    """Count the cells in which two arrays differ."""
    atomic_add(count, (), a[index()] != b[index()])


def sum_array(terms: Array, axis: Axes, keepdims: bool) -> Array:
    """Return the sum of an array's interior over some axes, as `np.sum` would."""
    axes = range(terms.ndim) if axis is None else normalize_axis_tuple(axis, terms.ndim)
    if terms.is_sharded:
        return _distributed_total(terms, tuple(axes), keepdims)
    kept = tuple(1 if a in axes else n for a, n in enumerate(terms.shape))
    shape = kept if keepdims else tuple(n for a, n in enumerate(kept) if a not in axes)
    # Float32 sums are made in float64: a long sum would otherwise stop growing.
    arch = choose_architecture([terms], terms.arch)
    result = arch.zeros(shape, np.float64 if terms.dtype.kind == "f" else np.int64)
    target = broadcast(result.reshape(kept), terms.shape) if result.ndim else result
    add_up(arch)(target, terms, ndrange=terms.shape or 1)
    return result.astype(terms.dtype) if terms.dtype == np.float32 else result


def _distributed_total(terms: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    across = sum(axis >= terms.ndim - 2 for axis in axes)
    if across == 1:
        raise unsupported_error("a sum along only one of y and x")
    part = sum_array(terms.local, axes, keepdims)
    if across:
        return terms.arch.sum_over_ranks(part)
    return Array(terms.arch, part.buffer, part.offset, part.layout)


def have_same_bytes(a: Buffer, b: Buffer) -> bool:
    """Return whether two buffers of the same size and back end have the same contents."""
    arch, layout = architecture_of(a.backend), layout_of(np.dtype(np.uint8), (a.tag.nbytes,), (0,))
    x, y = (Array(arch, buffer, 0, layout) for buffer in (a, b))
    if a.backend.device is None:
        return np.array_equal(x.untracked_view(), y.untracked_view())
    count = arch.zeros((), np.int64)
    if launch := count_differences(arch).prepare(count, x, y, ndrange=layout.shape):
        launch.run()
    return not count.untracked_view()
