"""Alias analysis: finding which of a launch's arrays share memory."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.memory.storage import ArrayInterface
from undertow.kernels.memory.transfer import array_interface

from .array import Array

# For each array, two positions in the list: that of the first array with exactly the same cells,
# and that of the first array in its group of overlapping ones.
Aliasing: TypeAlias = tuple[tuple[int, int], ...]
_ANY_ADDRESS = 2**40


def extent(array: Array) -> tuple[int, int]:
    """Return the lowest address of an array and its halo, and the address just past them."""
    start, stop = array.span
    return array.buffer.address + start, array.buffer.address + stop


def overlap(a: Array, b: Array) -> bool:
    """Return whether two arrays have a cell in common. Interleaved views do not."""
    if not (a.buffer.tag is b.buffer.tag or a.buffer.borrowed or b.buffer.borrowed):
        return False
    at_a, at_b = _origins(a, b)
    if (
        at_a + a.layout.stop <= at_b + b.layout.start
        or at_b + b.layout.stop <= at_a + a.layout.start
    ):
        return False
    return a is b or np.shares_memory(_addresses_only(a, at_a), _addresses_only(b, at_b))


def _origins(a: Array, b: Array) -> tuple[int, int]:
    """Return comparable addresses of index 0. Asking for the real ones would run queued work."""
    if a.buffer.tag is b.buffer.tag:
        return _ANY_ADDRESS + a.offset, _ANY_ADDRESS + b.offset
    return a.buffer.address + a.offset, b.buffer.address + b.offset


def _addresses_only(array: Array, address: int) -> NDArray[Any]:
    """Return a NumPy array over the same addresses, for `np.shares_memory` alone.

    It must never be read, because the memory may be on a GPU. Comparing is safe, because no two
    back ends have an address in common.
    """
    return np.asarray(ArrayInterface(None, array_interface(address, array.layout, halo=True)))


def aliasing(arrays: Sequence[Array]) -> Aliasing | None:
    """Return how the arrays overlap each other, or None if no two do."""
    # Two of our own buffers never overlap, but borrowed ones may.
    if len({None if array.buffer.borrowed else array.buffer.tag for array in arrays}) == len(
        arrays
    ):
        return None
    same, group = list(range(len(arrays))), list(range(len(arrays)))
    for (m, a), (n, b) in itertools.combinations(enumerate(arrays), 2):
        if (a.buffer.tag is b.buffer.tag or a.buffer.borrowed) and overlap(a, b):
            joined = group[m], group[n]
            group = [min(joined) if g in joined else g for g in group]
            if operator.eq(*_origins(a, b)) and a.layout.same_cells(b.layout):
                same[n] = same[m]
    return None if len(set(group)) == len(group) else tuple(zip(same, group, strict=True))


def merge_overlapping_buffers(arrays: Sequence[Array], aliases: Aliasing) -> list[Array]:
    """Put borrowed arrays that overlap on one buffer, as the views of an `Array` already are."""
    result = list(arrays)
    for leader in {group for n, (_, group) in enumerate(aliases) if group != n}:
        if arrays[leader].buffer.borrowed:
            members = {n: arrays[n] for n, (_, group) in enumerate(aliases) if group == leader}
            if len({array.buffer for array in members.values()}) == 1:
                continue
            starts, stops = zip(*map(extent, members.values()), strict=True)
            nbytes, backend = max(stops) - min(starts), arrays[leader].buffer.backend
            buffer = Buffer.borrow(members, min(starts), nbytes, backend, writable=True)
            for n, array in members.items():
                offset = array.buffer.address + array.offset - buffer.address
                result[n] = Array(array.arch, buffer, offset, array.layout)
    return result
