"""Which of a launch's arrays are the same memory."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.memory.storage import Window
from undertow.kernels.memory.transfer import array_interface

from .array import Array

# For each array: the first that is the very same cells, and the first of its overlapping group.
Aliasing: TypeAlias = tuple[tuple[int, int], ...]


def extent(array: Array) -> tuple[int, int]:
    """The addresses that an array and its halo lie between."""
    start, stop = array.span
    return array.buffer.address + start, array.buffer.address + stop


def overlap(a: Array, b: Array) -> bool:
    """Whether the two have a cell in common. Interleaved views do not."""
    (a_start, a_stop), (b_start, b_stop) = extent(a), extent(b)
    if a_stop <= b_start or b_stop <= a_start:
        return False
    return a is b or np.shares_memory(_addresses_only(a), _addresses_only(b))


def _addresses_only(array: Array) -> NDArray[Any]:
    """Never to be read, for it may be on a GPU. No two back ends have an address in common."""
    address = array.buffer.address + array.offset
    return np.asarray(Window(None, array_interface(address, array.layout, halo=True)))


def aliasing(arrays: Sequence[Array]) -> Aliasing | None:
    """None if no two overlap."""
    # Buffers of our own overlap nothing else; borrowed ones may overlap each other.
    if len({None if array.buffer.borrowed else array.buffer.tag for array in arrays}) == len(
        arrays
    ):
        return None
    same, group = list(range(len(arrays))), list(range(len(arrays)))
    for (m, a), (n, b) in itertools.combinations(enumerate(arrays), 2):
        if (a.buffer.tag is b.buffer.tag or a.buffer.borrowed) and overlap(a, b):
            joined = group[m], group[n]
            group = [min(joined) if g in joined else g for g in group]
            if extent(a) == extent(b) and a.layout.same_cells(b.layout):
                same[n] = same[m]
    return None if len(set(group)) == len(group) else tuple(zip(same, group, strict=True))


def on_shared_buffers(arrays: Sequence[Array], aliases: Aliasing) -> list[Array]:
    """Put bare arrays that overlap on one buffer, as views of an `Array` already are."""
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
