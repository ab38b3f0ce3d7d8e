"""The cells that a launch depends on, and those that it is sure to overwrite."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from undertow.kernels.compiler.ir.nodes import Access, ArrayVar

from .indices import Affine, Indices, Interval

Box: TypeAlias = tuple[Interval, ...]


@dataclass
class Footprint:
    """Boxes that hold every cell whose first contents a launch may read, and boxes that it is
    sure to overwrite."""

    reads: tuple[Box, ...] = ()
    overwrites: tuple[Box, ...] = ()


def footprints(indices: Indices) -> dict[ArrayVar, Footprint]:
    """There are no races, so a work item that reads a stored cell is the one that stores it."""
    function = indices.function
    result = {array: Footprint() for array in function.arrays()}
    accesses = [access for access in function.accesses() if not indices.never_runs(access)]
    boxes = {access: _box(indices, access) for access in accesses}
    stores: dict[ArrayVar, list[Access]] = {array: [] for array in result}
    for access in accesses:
        if access.kind == "store" and _fills_its_box(indices, access):
            stores[access.array].append(access)
            result[access.array].overwrites += (boxes[access],)
    order = {access: n for n, access in enumerate(accesses)}
    for access in (access for access in accesses if access.kind != "store"):
        earlier = [
            boxes[store]
            for store in stores[access.array]
            if _comes_first(indices, store, access, order[store] < order[access])
        ]
        if not covers(tuple(earlier), (boxes[access],)):
            footprint = result[access.array]
            footprint.reads = tuple(dict.fromkeys((*footprint.reads, boxes[access])))
    return result


def _box(indices: Indices, access: Access) -> Box:
    limits = indices.geometry.layouts[access.array.slot].limits
    reach = zip(map(indices.interval, access.index), limits, strict=True)
    return tuple((max(low, first), min(high, last)) for (low, high), (first, last) in reach)


def _fills_its_box(indices: Indices, access: Access) -> bool:
    def is_dense(form: Affine) -> bool:
        return len(form.terms) <= 1 and all(abs(c) == 1 for c in form.terms.values())

    forms = list(map(indices.form, access.index))
    terms = [term for form in forms for term in form.terms]
    steppers = set() if indices.is_mapped else set(indices.function.items)
    for loop in indices.loops_around[access]:
        if abs(indices.form(loop.step).constant) == 1:
            steppers.add(loop.counter)
    is_plain = all(map(is_dense, forms)) and len(set(terms)) == len(terms)
    return is_plain and set(terms) <= steppers and indices.is_unconditional(access)


def _comes_first(indices: Indices, store: Access, read: Access, is_above: bool) -> bool:
    """Whether a cell that both touch is stored before it is read."""
    around, around_read = indices.loops_around[store], indices.loops_around[read]
    if not around or not around_read or around[0] is not around_read[0]:
        return is_above
    # A recurrence: the read trails the store by some iterations of the loop that they share.
    loop = around[0]
    for stored, wanted in zip(indices.cell(store), indices.cell(read), strict=True):
        if stored.terms == wanted.terms and stored.terms.keys() == {loop.counter}:
            direction = stored.terms[loop.counter] * indices.form(loop.step).constant
            return (stored.constant - wanted.constant) * direction > 0
    return False


@lru_cache(maxsize=1024)
def covers(boxes: tuple[Box, ...], wanted: tuple[Box, ...]) -> bool:
    left = [box for box in wanted if all(low <= high for low, high in box)]
    for box in boxes:
        left = [piece for part in left for piece in _outside(part, box)]
    return not left


def _outside(part: Box, box: Box) -> Iterator[Box]:
    """`part` less `box`, in pieces."""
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
