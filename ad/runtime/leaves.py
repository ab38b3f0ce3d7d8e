"""Converting and copying leaves: the numbers and arrays within a nested argument."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from undertow.kernels import CPU, Array
from undertow.kernels.extend import Buffer, CuPyArray, ExternalArray, borrow, gpu, recording

#: A number or an array within an argument.
Leaf: TypeAlias = Array | ExternalArray | float | np.number[Any]


def is_float(leaf: object) -> bool:
    """Return whether a leaf is a float or an array of floats."""
    if isinstance(leaf, Array | ExternalArray):
        return bool(leaf.dtype.kind == "f")
    return isinstance(leaf, float | np.floating)


def is_array(leaf: object) -> bool:
    """Return whether a leaf is an `Array`, a NumPy array or a CuPy array."""
    return isinstance(leaf, Array | ExternalArray)


def as_array(leaf: Leaf) -> Array:
    """Return a leaf as an `Array`, which shares the leaf's memory if it can."""
    if isinstance(leaf, Array):
        return leaf
    if isinstance(leaf, ExternalArray):
        return borrow(leaf) if leaf.dtype.isnative else CPU().array(leaf)
    return Array.scalar(CPU(), leaf)


def private_copy(array: Array) -> Array:
    """Return a copy of an array and its halo, without telling any recorder."""
    layout, (start, stop) = array.layout, array.span
    if layout is not layout.packed:
        return array.blank().untracked_fill(array, halo=True)
    copy = Buffer.copy_of(array.buffer, stop - start, array.arch.threads, start)
    return array.with_buffer(copy, -layout.start)


def inactive_copy(leaf: Any) -> Any:
    """Return an unrecorded copy of a leaf that is an array. Return any other leaf as it is."""
    if isinstance(leaf, Array):
        return private_copy(leaf)
    return leaf.copy() if isinstance(leaf, ExternalArray) else leaf


def copy_like(leaf: Any, cells: Array) -> Leaf:
    """Return a copy of `cells` of the same kind as `leaf`: `Array`, NumPy, CuPy or number."""
    if isinstance(leaf, Array):
        return private_copy(cells)
    if isinstance(leaf, CuPyArray):
        copy = as_array(leaf).blank().untracked_fill(cells)
        with recording(None):
            exported: CuPyArray = gpu(copy.buffer.backend.device).driver.as_cupy(copy)
        return exported
    values = cells.untracked_view()
    return np.array(values) if isinstance(leaf, np.ndarray) else type(leaf)(values)
