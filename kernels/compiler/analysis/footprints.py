"""Footprint analysis finds the cells that a launch reads, and those that it overwrites.

The runtime and the tape use them to avoid saving or copying contents that are not needed.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import TypeAlias

from undertow.kernels.compiler.ir.nodes import Access, ArrayVar
from undertow.kernels.compiler.ir.values import cast

from .indices import Affine, Indices, Interval

#: A rectangular set of cells, as an interval of indices on each axis.
Box: TypeAlias = tuple[Interval, ...]


@dataclass
class Footprint:
    """The parts of one array that a launch reads and overwrites.

    `reads` is an upper bound: it contains every cell whose contents from before the launch may be
    read. `overwrites` is a lower bound: each of its cells is sure to be stored to. `clears` is
    true for a shadow to which the launch writes nothing but zeros, as the adjoint of a store does.
    """

    reads: tuple[Box, ...] = ()
    overwrites: tuple[Box, ...] = ()
    clears: bool = False


def footprints(indices: Indices) -> dict[ArrayVar, Footprint]:
    """Return the footprint of each array that the function accesses.

    An addition counts as a read, and a read of what the launch has already stored does not. The
    kernel has no races, so the work item that reads a stored cell is the one that stores it.
    """
    function = indices.function
    result = {array: Footprint() for array in function.arrays()}
    accesses = [access for access in function.accesses() if not indices.never_runs(access)]
    boxes = {access: _bounding_box(indices, access) for access in accesses}
    stores: dict[ArrayVar, list[Access]] = {array: [] for array in result}
    for access in accesses:
        if access.kind == "store" and _fills_its_box(indices, access):
            stores[access.array].append(access)
            result[access.array].overwrites += (boxes[access],)
    dirtied = {a.array for a in accesses if a.writes and not _stores_zero(a)}
    for array, footprint in result.items():
        footprint.overwrites = _joined(footprint.overwrites)
        footprint.clears = array.is_shadow and array not in dirtied
    order = {access: n for n, access in enumerate(accesses)}
    for access in (access for access in accesses if access.kind != "store"):
        earlier = [
            boxes[store]
            for store in stores[access.array]
            if _stored_before_read(indices, store, access, order[store] < order[access])
        ]
        if not covers(tuple(earlier), (boxes[access],)):
            footprint = result[access.array]
            footprint.reads = tuple(dict.fromkeys((*footprint.reads, boxes[access])))
    return result


def _stores_zero(access: Access) -> bool:
    return access.kind == "store" and access.value is cast(0, access.value.type)


def _joined(boxes: tuple[Box, ...]) -> tuple[Box, ...]:
    """Join boxes that lie end to end, such as those of the stores in an unrolled loop."""
    for axis in reversed(range(len(boxes[0]) if boxes else 0)):
        lines: dict[Box, list[Interval]] = {}
        for box in sorted(boxes, key=itemgetter(axis)):
            line, (low, high) = lines.setdefault(box[:axis] + box[axis + 1 :], []), box[axis]
            if line and low <= line[-1][1] + 1:
                line[-1] = line[-1][0], max(high, line[-1][1])
            else:
                line.append((low, high))
        boxes = tuple((*at[:axis], part, *at[axis:]) for at, line in lines.items() for part in line)
    return boxes


def _bounding_box(indices: Indices, access: Access) -> Box:
    """Return a box that contains every cell of the array that an access may touch."""
    limits = indices.geometry.layouts[access.array.slot].limits
    axes = zip(map(indices.interval, access.index), limits, strict=True)
    return tuple((max(low, first), min(high, last)) for (low, high), (first, last) in axes)


def _fills_its_box(indices: Indices, access: Access) -> bool:
    """Return whether an access is sure to touch every cell of its bounding box."""

    def is_dense(form: Affine) -> bool:
        return len(form.terms) <= 1 and all(abs(c) == 1 for c in form.terms.values())

    forms = list(map(indices.form, access.index))
    terms = [term for form in forms for term in form.terms]
    unit_stride_terms = set() if indices.is_mapped else set(indices.function.items)
    for loop in indices.loops_around[access]:
        if abs(indices.form(loop.step).constant) == 1:
            unit_stride_terms.add(loop.counter)
    is_dense_box = all(map(is_dense, forms)) and len(set(terms)) == len(terms)
    return is_dense_box and set(terms) <= unit_stride_terms and indices.is_unconditional(access)


def _stored_before_read(
    indices: Indices, store: Access, read: Access, store_is_earlier: bool
) -> bool:
    """Return whether each cell that both accesses touch is stored before it is read."""
    store_loops, read_loops = indices.loops_around[store], indices.loops_around[read]
    if not store_loops or not read_loops or store_loops[0] is not read_loops[0]:
        return store_is_earlier
    # In a recurrence, the read lags the store by some iterations of the loop that they share.
    loop = store_loops[0]
    for stored, wanted in zip(indices.cell(store), indices.cell(read), strict=True):
        if stored.terms == wanted.terms and stored.terms.keys() == {loop.counter}:
            direction = stored.terms[loop.counter] * indices.form(loop.step).constant
            return (stored.constant - wanted.constant) * direction > 0
    return False


@lru_cache(maxsize=1024)
def covers(boxes: tuple[Box, ...], wanted: tuple[Box, ...]) -> bool:
    """Return whether every cell of the `wanted` boxes is in one of `boxes`."""
    uncovered = [box for box in wanted if all(low <= high for low, high in box)]
    for box in boxes:
        uncovered = [piece for part in uncovered for piece in _subtract_box(part, box)]
    return not uncovered


def _subtract_box(part: Box, box: Box) -> Iterator[Box]:
    """Yield disjoint boxes that make up the cells of `part` that are outside `box`."""
    for axis, (first, last) in enumerate(box):
        low, high = part[axis]
        if last < low or high < first:
            yield part
            return
        before, after = part[:axis], part[axis + 1 :]
        if low < first:
            yield (*before, (low, first - 1), *after)
        if last < high:
            yield (*before, (last + 1, high), *after)
        part = (*before, (max(low, first), min(high, last)), *after)
