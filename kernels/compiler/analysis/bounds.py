"""Proving that accesses stay inside their arrays."""

from __future__ import annotations

from undertow.kernels.compiler.ir.nodes import Access
from undertow.kernels.compiler.ir.values import TRUE
from undertow.kernels.core.errors import BoundsError

from .indices import Indices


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
            is_sure = indices.is_unconditional(access) and not indices.function.trusted
            if is_sure and indices.reaches_its_ends(indices.form(index)):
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
