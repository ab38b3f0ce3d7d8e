"""The layout of an array in memory: everything about it except its address and its contents."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from .errors import ArgumentError

SUPPORTED_DTYPES = frozenset(
    map(np.dtype, "float32 float64 bool int8 int16 int32 int64 uint8 uint16 uint32".split())
)


@dataclass(frozen=True, eq=False)
class ArrayKind:
    """The properties of an array on which the meaning of a kernel depends.

    A `weak` array stands for a Python number: as in JAX and NumPy 2, it takes on the precision of
    the other operand.
    """

    dtype: np.dtype[Any]
    ndim: int
    weak: bool


_kind = cache(ArrayKind)


class Layout:
    """The dtype, shape, halo and strides of an array. The strides count elements, not bytes.

    Make one with `layout_of`, which caches them so that they can be compared by identity.
    """

    def __init__(
        self,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        halo: tuple[int, ...],
        strides: tuple[int, ...],
        weak: bool,
    ) -> None:
        if dtype not in SUPPORTED_DTYPES:
            raise ArgumentError(
                f"arrays of {dtype} are not supported; use float64, float32, int64 or bool"
            )
        self.dtype, self.shape, self.halo, self.strides = dtype, shape, halo, strides
        self.kind = _kind(dtype, len(shape), weak)
        self.padded_shape = tuple(n + 2 * h for n, h in zip(shape, halo, strict=True))
        # The lowest and the highest valid index on each axis.
        self.limits = tuple((-h, n + h - 1) for n, h in zip(shape, halo, strict=True))
        ends = [(lo * s, hi * s) for (lo, hi), s in zip(self.limits, strides, strict=True)]
        first, last = sum(map(min, ends)), sum(map(max, ends))
        # The bytes that the array and its halo span, counted from the cell at index 0.
        self.start = first * dtype.itemsize if all(self.padded_shape) else 0
        self.stop = (last + 1) * dtype.itemsize if all(self.padded_shape) else 0
        self.byte_strides = tuple(stride * dtype.itemsize for stride in strides)
        # The bytes from the first corner of the halo to index 0.
        self.corner = sum(h * stride for h, stride in zip(halo, self.byte_strides, strict=True))
        self.overlaps_itself = _may_overlap_itself(self.padded_shape, strides)
        self.repeats_cells = self.overlaps_itself or 0 in strides

    @property
    def packed(self) -> Layout:
        """The contiguous layout with the same dtype, shape and halo."""
        return layout_of(self.dtype, self.shape, self.halo, weak=self.kind.weak)

    def same_cells(self, other: Layout) -> bool:
        """Return whether every index means the same cell in both, given the same address."""
        return (self.kind, self.limits, self.strides) == (other.kind, other.limits, other.strides)


def _may_overlap_itself(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Return whether two indices may share a cell, as in a sliding window, broadcasts aside."""
    extent = 0
    for stride, n in sorted((abs(s), n) for s, n in zip(strides, shape, strict=True) if s):
        if n > 1 and stride <= extent:
            return True
        extent += stride * (n - 1)
    return False


@lru_cache(maxsize=4096)
def layout_of(
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    halo: tuple[int, ...],
    strides: tuple[int, ...] | None = None,
    weak: bool = False,
) -> Layout:
    """Return the layout with these properties. Without `strides` it is contiguous."""
    padded = [n + 2 * h for n, h in zip(shape, halo, strict=True)]
    given = strides or tuple(max(1, math.prod(padded[axis + 1 :])) for axis in range(len(shape)))
    # The stride of a single cell is arbitrary, and must not look like a broadcast.
    normalised = tuple(s if n > 1 else 1 for s, n in zip(given, padded, strict=True))
    if normalised != strides:
        return layout_of(dtype, shape, halo, normalised, weak)
    return Layout(dtype, shape, halo, normalised, weak)
