"""Proving that accesses stay inside their arrays, and finding the cells that they touch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from ..errors import BoundsError
from .indices import Affine, Indices, Interval
from .ir import Access, ArrayVar
from .values import TRUE

Box: TypeAlias = tuple[Interval, ...]


def proved_in_bounds(indices: Indices) -> set[Access]:
    """The accesses that need no run-time check. Refuses one that is sure to go outside."""
    proved = set()
    for access in indices.function.accesses():
        if indices.never_runs(access):
            proved.add(access)
            continue
        limits = indices.geometry.layouts[access.array.slot].limits
        inside = True
        for axis, (index, (first, last)) in enumerate(zip(access.index, limits, strict=True)):
            low, high = indices.interval(index)
            if first <= low and high <= last:
                continue
            inside = False
            if indices.is_unconditional(access) and indices.reaches_its_ends(indices.form(index)):
                raise _out_of_bounds(indices, access, axis)
        # A guard may be there for some sizes only, and a dynamic kernel has to serve them all.
        if inside and (indices.geometry.static or access.guard is TRUE or not access.index):
            proved.add(access)
    return proved


def _out_of_bounds(indices: Indices, access: Access, axis: int) -> BoundsError:
    layout = indices.geometry.layouts[access.array.slot]
    # Report the width that the whole stencil needs, not only this arm of it.
    reaches = [
        indices.interval(other.index[axis])
        for other in indices.function.accesses()
        if other.array == access.array
        and indices.is_unconditional(other)
        and not indices.never_runs(other)
        and indices.reaches_its_ends(indices.form(other.index[axis]))
    ]
    low, high = min(reach[0] for reach in reaches), max(reach[1] for reach in reaches)
    size, halo = layout.shape[axis], layout.halo[axis]
    return BoundsError(
        f"`{access.array.name}` is indexed from {low} to {high} on axis {axis}, where it has "
        f"{size} cells and a halo of {halo}; it needs a halo of {max(-low, high - size + 1)}, "
        "or a smaller range (a negative index is a halo cell, never a wrap-around)",
        access.location,
        indices.function.name,
    )


@dataclass
class Footprint:
    """Boxes that hold every cell a launch may read, and boxes that it is sure to overwrite."""

    reads: tuple[Box, ...] = ()
    overwrites: tuple[Box, ...] = ()


def footprints(indices: Indices) -> dict[ArrayVar, Footprint]:
    """The footprint on each array."""
    result: dict[ArrayVar, Footprint] = {}
    for access in indices.function.accesses():
        footprint = result.setdefault(access.array, Footprint())
        if indices.never_runs(access):
            continue
        limits = indices.geometry.layouts[access.array.slot].limits
        reach = zip(map(indices.interval, access.index), limits, strict=True)
        box = tuple((max(low, first), min(high, last)) for (low, high), (first, last) in reach)
        if access.kind != "store":
            footprint.reads = tuple(dict.fromkeys((*footprint.reads, box)))
        elif indices.is_unconditional(access) and _fills_its_box(indices, access):
            footprint.overwrites += (box,)
    return result


def _fills_its_box(indices: Indices, access: Access) -> bool:
    def is_dense(form: Affine) -> bool:
        return len(form.terms) <= 1 and all(abs(c) == 1 for c in form.terms.values())

    forms = list(map(indices.form, access.index))
    terms = [term for form in forms for term in form.terms]
    steppers = set() if indices.is_mapped else set(indices.function.items)
    for loop in indices.loops_around[access]:
        if abs(indices.form(loop.step).constant) == 1:
            steppers.add(loop.counter)
    return all(map(is_dense, forms)) and len(set(terms)) == len(terms) and set(terms) <= steppers
