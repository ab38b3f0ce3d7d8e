"""Stencil adjoints without atomics: each cell works out what its neighbours would add to it.

That repeats some arithmetic, so it is done only where it costs less than the atomics would. The
gathering kernel comes first, while the cotangents that it reads have not been zeroed.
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

Shift: TypeAlias = tuple[int, ...]  # for each axis of the range

_LONGEST_REACH = 8
_COST_OF_AN_ATOMIC = 32  # in additions


def with_gathering(whole: Part) -> list[Part]:
    if (indices := _with_loads_first(whole.indices)) is None:
        return [whole]
    function, accesses = indices.function, indices.function.accesses()
    mixed = {access.array.memory for access in accesses if access.kind != "add"}
    sums: dict[Memory, list[Access]] = {}
    for add in (access for access in accesses if access.array.memory not in mixed):
        sums.setdefault(add.array.memory, []).append(add)
    contended = analyse_sharing(indices).contended
    candidates = [_shifts(adds, indices) for adds in sums.values() if contended.intersection(adds)]
    if not (stencils := [shifts for shifts in candidates if shifts]):
        return [whole]
    gathered = {add for shifts in stencils for add in shifts}
    # The other sums come along, which mostly leaves the second kernel nothing to compute.
    others = [add for adds in sums.values() for add in adds if add not in gathered]
    rest: list[Statement] = [access for access in accesses if access.array.memory in mixed]
    parts = [
        _Gathering(indices, stencils).part(others),
        Part.of(replace(function, body=rest), indices.geometry),
    ]
    extra = sum(cost(part.indices.function.values()) for part in parts) - cost(function.values())
    return parts if extra <= _COST_OF_AN_ATOMIC * len(gathered) else [whole]


def _with_loads_first(indices: Indices) -> Indices | None:
    """If it is an adjoint with no loops: the same, but with no load that depends on a write."""
    function, accesses = indices.function, indices.function.accesses()
    is_plain = accesses == function.body and function.linear not in function.values()
    if not (function.trusted and is_plain) or indices.is_mapped:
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
