"""Stencil adjoints without atomics: each cell works out what its neighbours would add to it.

That repeats some arithmetic, so it is done only where it costs less than the atomics would. The
gathering kernel comes first, while the cotangents that it reads have not been zeroed.
"""

from __future__ import annotations

import functools
import operator
from dataclasses import replace
from typing import TypeAlias

from ...compiler.indices import Indices
from ...compiler.ir import Access, Memory, Statement
from ...compiler.passes import Substitution, may_be_same_cell
from ...compiler.races import analyse_sharing
from ...compiler.staging import cost
from ...compiler.values import TRUE, Value, select, split_offset, walk
from ...ranges import OffsetStaticSize
from ..lowering import Constants
from .parts import Part

Shift: TypeAlias = tuple[int, ...]  # for each axis of the range

_LONGEST_REACH = 8
_COST_OF_AN_ATOMIC = 32  # in additions


def with_gathering(whole: Part) -> list[Part]:
    indices = whole.indices
    function, accesses = indices.function, indices.function.accesses()
    is_plain = accesses == function.body and function.linear not in function.values()
    if not (function.trusted and is_plain) or indices.is_mapped:
        return [whole]
    contended, sums = analyse_sharing(indices).contended, _movable_sums(accesses)
    stencils = [
        shifts
        for adds in sums
        if contended.intersection(adds) and (shifts := _shifts(adds, indices))
    ]
    if not stencils:
        return [whole]
    gathered = {add for shifts in stencils for add in shifts}
    # The other sums come along, which mostly leaves the second kernel nothing to compute.
    moved = [add for adds in sums for add in adds]
    first = _Gathering(indices, stencils).part([add for add in moved if add not in gathered])
    rest: list[Statement] = [access for access in accesses if access not in moved]
    parts = [first, Part.of(replace(function, body=rest), indices.geometry)]
    extra = sum(cost(part.indices.function.values()) for part in parts) - cost(function.values())
    return parts if extra <= _COST_OF_AN_ATOMIC * len(gathered) else [whole]


def _movable_sums(accesses: list[Access]) -> list[list[Access]]:
    """The accesses to each memory that is only added to, with terms that depend on no write."""
    writes: list[Access] = []
    late: set[Value] = set()
    groups: dict[Memory, list[Access]] = {}
    for access in accesses:
        groups.setdefault(access.array.memory, []).append(access)
        cell = access.array, access.index
        if access.writes:
            writes.append(access)
        elif any(may_be_same_cell(cell, (w.array, w.index)) for w in writes) or (
            not late.isdisjoint(walk(access.inputs()))
        ):
            late.add(access.value)
    return [
        group
        for group in groups.values()
        if all(access.kind == "add" for access in group)
        and late.isdisjoint(walk(value for access in group for value in access.inputs()))
    ]


def _shifts(adds: list[Access], indices: Indices) -> dict[Access, Shift] | None:
    """If these are one stencil: how far each one's cell is from that of the most central."""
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
    if len(along) < len(items) or any(max(s) - min(s) > _LONGEST_REACH for s in along.values()):
        return None
    return dict(zip(adds, zip(*map(along.get, items), strict=True), strict=True))


class _Gathering:
    """Its range is the original's, widened to every cell that a stencil reaches."""

    def __init__(self, indices: Indices, stencils: list[dict[Access, Shift]]) -> None:
        self._function, self._geometry, self._stencils = (
            indices.function,
            indices.geometry,
            stencils,
        )
        shifts = [shift for stencil in stencils for shift in stencil.values()]
        self._reach = [(min(axis), max(axis)) for axis in zip(*shifts, strict=True)]
        self._constants = Constants(indices.geometry.static)
        self._body: list[Statement] = []
        self._loads: dict[object, Value] = {}
        self._neighbour = functools.cache(self._new_neighbour)

    def part(self, others: list[Access]) -> Part:
        adds = [*map(self._gathered, self._stencils)]
        adds += [self._made_by(add, (0,) * len(self._reach)) for add in others]
        spans = zip(self._geometry.range.ranges, self._reach, strict=True)
        box = OffsetStaticSize(*(range(r.start + low, r.stop + high) for r, (low, high) in spans))
        function = replace(self._function, body=[*self._body, *adds])
        return Part.of(function, replace(self._geometry, range=box), self._constants)

    def _gathered(self, stencil: dict[Access, Shift]) -> Access:
        adds = [self._made_by(add, shift) for add, shift in stencil.items()]
        total = functools.reduce(operator.add, [select(a.guard, a.value, 0) for a in adds])
        guard = functools.reduce(operator.or_, dict.fromkeys(add.guard for add in adds))
        return replace(adds[0], value=total, guard=guard)

    def _made_by(self, add: Access, shift: Shift) -> Access:
        """What the work item at `-shift` would do, if there is one."""
        new, exists = self._neighbour(shift)
        index = tuple(map(new, add.index))
        return replace(add, index=index, value=new(add.value), guard=exists & new(add.guard))

    def _new_neighbour(self, shift: Shift) -> tuple[Substitution, Value]:
        new, exists = Substitution(), TRUE
        for axis, (item, by) in enumerate(zip(self._function.items, shift, strict=True)):
            new[item] = item - by
            (low, high), span = self._reach[axis], self._geometry.range.ranges[axis]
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
