"""Bounds analysis proves that accesses stay inside their arrays, halos included."""

from __future__ import annotations

from undertow.kernels.compiler.ir.nodes import Access
from undertow.kernels.compiler.ir.values import TRUE
from undertow.kernels.core.errors import BoundsError

from .indices import Indices


def proved_in_bounds(indices: Indices) -> set[Access]:
    """Return the accesses that need no bounds check at run time.

    Raises `BoundsError` if an access is sure to go outside its array.
    """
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
            can_reject = indices.is_unconditional(access) and not indices.function.trusted
            if can_reject and indices.attains_bounds(indices.form(index)):
                raise _bounds_error(indices, access, axis)
        # A kernel without a static range is reused for other sizes, at which a guard may be all
        # that keeps the access in bounds.
        if inside and (indices.geometry.static or access.guard is TRUE or not access.index):
            proved.add(access)
    return proved


def _bounds_error(indices: Indices, access: Access, axis: int) -> BoundsError:
    layout = indices.geometry.layouts[access.array.slot]
    # Report the width that the whole stencil needs, not only this access.
    spans = [
        indices.interval(other.index[axis])
        for other in indices.function.accesses()
        if other.array == access.array
        and indices.is_unconditional(other)
        and not indices.never_runs(other)
        and indices.attains_bounds(indices.form(other.index[axis]))
    ]
    low, high = min(span[0] for span in spans), max(span[1] for span in spans)
    size, halo = layout.shape[axis], layout.halo[axis]
    return BoundsError(
        f"`{access.array.name}` is indexed from {low} to {high} on axis {axis}, where it has "
        f"{size} cells and a halo of {halo}; it needs a halo of {max(-low, high - size + 1)}, "
        "or a smaller range (a negative index is a halo cell, never a wrap-around)",
        access.location,
        indices.function.name,
    )
