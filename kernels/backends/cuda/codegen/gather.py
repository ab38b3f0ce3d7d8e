"""Turning the scatter in a stencil's adjoint into a gather, which needs no atomic additions.

The adjoint of a stencil adds to the neighbours of each cell, so its work items collide. In the
gather form, each cell computes what its neighbours would have added to it. That repeats some
arithmetic, so it is done only where it costs less than the atomics would.
"""

from __future__ import annotations

import functools
import operator
from dataclasses import replace
from typing import TypeAlias

from undertow.kernels.backends.common.lowering import Constants
from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.analysis.races import analyse_sharing
from undertow.kernels.compiler.ir.nodes import Access, Memory, Statement
from undertow.kernels.compiler.ir.values import TRUE, Value, select, split_offset
from undertow.kernels.compiler.passes.simplify import Substitution, may_be_same_cell
from undertow.kernels.compiler.passes.staging import cost
from undertow.kernels.core.ranges import OffsetStaticSize

from .parts import Part

#: A distance in cells along each axis of the range.
Shift: TypeAlias = tuple[int, ...]

_MAX_STENCIL_WIDTH = 8  # the cells between a stencil's two ends, on any axis
_ATOMIC_COST = 32  # in units of one addition


def scatter_to_gather(whole: Part) -> list[Part]:
    """Split a part into a gather kernel and the rest, or return it alone if that would not pay.

    The gather kernel comes first, because the other one zeroes the cotangents that it reads.
    """
    if not whole.indices.function.trusted or (indices := with_loads_first(whole.indices)) is None:
        return [whole]
    function, accesses = indices.function, indices.function.accesses()
    # Only memory that is added to, and never loaded or stored, can be gathered.
    mixed = {access.array.memory for access in accesses if access.kind != "add"}
    sums: dict[Memory, list[Access]] = {}
    for add in (access for access in accesses if access.array.memory not in mixed):
        sums.setdefault(add.array.memory, []).append(add)
    contended = analyse_sharing(indices).contended
    candidates = [_shifts(adds, indices) for adds in sums.values() if contended.intersection(adds)]
    if not (stencils := [shifts for shifts in candidates if shifts]):
        return [whole]
    gathered = {add for shifts in stencils for add in shifts}
    # The other sums move to the gather kernel too, so the second kernel has little to compute.
    others = [add for adds in sums.values() for add in adds if add not in gathered]
    rest: list[Statement] = [access for access in accesses if access.array.memory in mixed]
    parts = [
        _GatherBuilder(indices, stencils).part(others),
        Part.of(replace(function, body=rest), indices.geometry),
    ]
    extra = sum(cost(part.indices.function.values()) for part in parts) - cost(function.values())
    return parts if extra <= _ATOMIC_COST * len(gathered) else [whole]


def with_loads_first(indices: Indices) -> Indices | None:
    """Move all loads before all writes. Return None unless the kernel allows this."""
    function, accesses = indices.function, indices.function.accesses()
    is_plain = accesses == function.body and function.linear not in function.values()
    if not is_plain or indices.is_mapped:
        return None
    new, loads, writes = Substitution(), list[Access](), list[Access]()
    for old in accesses:
        access = replace(old, index=tuple(map(new, old.index)), guard=new(old.guard))
        if access.writes:
            writes.append(replace(access, value=new(old.value)))
            continue
        cell, value = (access.array, access.index), Value("load", old.value.type)
        loads.append(replace(access, value=value))
        for write in (w for w in writes if may_be_same_cell(cell, (w.array, w.index))):
            if (write.array, write.index) != cell or not value.type.is_float:
                return None
            written = write.value if write.kind == "store" else value + write.value
            value = select(write.guard, written, value)
        new[old.value] = value
    return Indices(replace(function, body=[*loads, *writes]), indices.geometry)


def _shifts(adds: list[Access], indices: Indices) -> dict[Access, Shift] | None:
    """Return each addition's shift from the central one, or None if they are not one stencil."""
    items, array = indices.function.items, adds[0].array
    if indices.geometry.layouts[array.slot].repeats_cells or any(a.array != array for a in adds):
        return None
    along: dict[Value, list[int]] = {}
    for index in zip(*(add.index for add in adds), strict=True):
        (base, *others), offsets = zip(*map(split_offset, index), strict=True)
        if base in items and base not in along and all(other is base for other in others):
            centre = min(offsets, key=abs)
            along[base] = [offset - centre for offset in offsets]
        elif len(set(index)) > 1 or not indices.is_uniform(index[0]):
            return None
    if len(along) < len(items) or any(max(s) - min(s) > _MAX_STENCIL_WIDTH for s in along.values()):
        return None
    return dict(zip(adds, zip(*map(along.get, items), strict=True), strict=True))


class _GatherBuilder:
    """A builder of the gather kernel, whose range is widened to every cell that is added to."""

    def __init__(self, indices: Indices, stencils: list[dict[Access, Shift]]) -> None:
        self._function, self._geometry = indices.function, indices.geometry
        self._stencils = stencils
        shifts = [shift for stencil in stencils for shift in stencil.values()]
        self._shift_bounds = [(min(axis), max(axis)) for axis in zip(*shifts, strict=True)]
        self._constants = Constants(indices.geometry.static)
        self._body: list[Statement] = []
        self._loads: dict[object, Value] = {}
        self._neighbour = functools.cache(self._new_neighbour)

    def part(self, others: list[Access]) -> Part:
        """Return the gather kernel. It also makes the `others` additions, without shifting them."""
        adds = [*map(self._gather, self._stencils)]
        adds += [self._shifted(add, (0,) * len(self._shift_bounds)) for add in others]
        spans = zip(self._geometry.range.ranges, self._shift_bounds, strict=True)
        box = OffsetStaticSize(*(range(r.start + low, r.stop + high) for r, (low, high) in spans))
        function = replace(self._function, body=[*self._body, *adds])
        return Part.of(function, replace(self._geometry, range=box), self._constants)

    def _gather(self, stencil: dict[Access, Shift]) -> Access:
        """Return one addition of all that the stencil adds to this work item's cell."""
        adds = [self._shifted(add, shift) for add, shift in stencil.items()]
        total = functools.reduce(operator.add, [select(a.guard, a.value, 0) for a in adds])
        guard = functools.reduce(operator.or_, dict.fromkeys(add.guard for add in adds))
        return replace(adds[0], value=total, guard=guard)

    def _shifted(self, add: Access, shift: Shift) -> Access:
        """Return the addition as the work item at `-shift` would make it, if that item exists."""
        new, exists = self._neighbour(shift)
        index = tuple(map(new, add.index))
        return replace(add, index=index, value=new(add.value), guard=exists & new(add.guard))

    def _new_neighbour(self, shift: Shift) -> tuple[Substitution, Value]:
        """Return the values of the work item at `-shift`, and the test that it is in the range."""
        new, exists = Substitution(), TRUE
        for axis, (item, by) in enumerate(zip(self._function.items, shift, strict=True)):
            new[item] = item - by
            (low, high), span = self._shift_bounds[axis], self._geometry.range.ranges[axis]
            if by > low:
                exists &= item - by >= self._constants(("first item", axis), span.start)
            if by < high:
                exists &= item - by < self._constants(("past the items", axis), span.stop)
        for load in (access for access in self._function.accesses() if not access.writes):
            index, guard = tuple(map(new, load.index)), new(load.guard)
            if (key := (load.array, index, guard)) not in self._loads:
                value = self._loads[key] = Value("load", load.value.type)
                self._body.append(replace(load, index=index, guard=guard, value=value))
            new[load.value] = self._loads[key]
        return new, exists
