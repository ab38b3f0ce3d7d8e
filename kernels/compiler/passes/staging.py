"""Splitting a stencil into stages, so that what neighbours share is computed once.

Composed operators work out each flux for both of the cells that it lies between. An early stage
stores such values in scratch arrays, for a block of cells at a time, and the last reads them.
Every value comes from the same operations as before, so no result changes.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from undertow.kernels.compiler.analysis.bounds import proved_in_bounds
from undertow.kernels.compiler.analysis.indices import Geometry, Indices
from undertow.kernels.compiler.analysis.shifts import Fields
from undertow.kernels.compiler.ir.nodes import Access, ArrayVar, Check, Function, Loop, Statement
from undertow.kernels.compiler.ir.values import FLOAT_FUNCTIONS, NUMPY_TYPES, TRUE, Value, walk
from undertow.kernels.core.layout import layout_of
from undertow.kernels.core.ranges import OffsetStaticSize

from .simplify import Substitution, remove_dead_code

# In units of an addition.
_COSTS = {**dict.fromkeys(FLOAT_FUNCTIONS, 10), "pow": 10, "div": 4, "sqrt": 4}
_LEAST_SAVING = 10  # what it costs to store a value and read it back
_LEAST_SHARE_SAVED = 0.2

# For an array's axis and a work item's, the least and the greatest offset that is accessed.
Hull: TypeAlias = dict[tuple[ArrayVar, int, Value], tuple[int, int]]


@dataclass(frozen=True)
class Stage:
    """Runs over a block of the range, and `extent` more items at the far end of each axis."""

    function: Function
    extent: tuple[int, ...]
    # Later stages read ahead in what an ordinary one stores. One that trails collects additions.
    trails: bool = False


class Staging:
    """The stages in order, or none if splitting would not pay."""

    def __init__(self, indices: Indices) -> None:
        self.scratch: dict[ArrayVar, tuple[int, ...]] = {}  # each with the extent that it needs
        self.stages: list[Stage] = []
        self._geometry = indices.geometry
        if indices.is_mapped or any(isinstance(s, Loop) for s in indices.function.body):
            return
        whole = Stage(indices.function, (0,) * len(indices.function.items))
        stages = self._split(whole)
        before, after = (sum(cost(s.function.values()) for s in x) for x in ([whole], stages))
        if len(stages) > 1 and after < (1 - _LEAST_SHARE_SAVED) * before:
            self.stages = stages

    def derived(self, function: Function, stages: list[Stage]) -> Staging:
        """Other stages on the same scratch arrays, that do what `function` does.

        They are dropped if they touch more than it does, which is all that has been checked.
        """
        other, arrays = copy.copy(self), set(function.arrays())
        hull = self.hull(Stage(function, (0,) * len(function.items)))
        touched = {a for stage in stages for a in stage.function.arrays() if not self.is_scratch(a)}
        is_safe = touched <= arrays and all(self.stays_within(stage, hull) for stage in stages)
        other.stages = stages if is_safe else []
        return other

    def indices(self, stage: Stage) -> Indices:
        """Here a scratch array spans the whole range."""
        work = self._geometry.range.ranges
        layouts = [
            layout_of(
                array.dtype,
                tuple(max(0, r.stop + e) for r, e in zip(work, extent, strict=True)),
                tuple(max(0, -r.start) for r in work),
            )
            for array, extent in self.scratch.items()
        ]
        ranges = [range(r.start, r.stop + e) for r, e in zip(work, stage.extent, strict=True)]
        box, layouts = OffsetStaticSize(*ranges), [*self._geometry.layouts, *layouts]
        return Indices(stage.function, Geometry(box, tuple(layouts), self._geometry.static))

    def hull(self, stage: Stage) -> Hull:
        indices, function = self.indices(stage), stage.function
        hull: Hull = {}
        for access in function.accesses():
            for axis, form in enumerate(map(indices.form, access.index)):
                for item, extent in zip(function.items, stage.extent, strict=True):
                    if form.terms == {item: 1} and not self.is_scratch(access.array):
                        low, high = hull.get(
                            key := (access.array, axis, item), (form.constant,) * 2
                        )
                        hull[key] = min(low, form.constant), max(high, form.constant + extent)
        return hull

    def is_scratch(self, array: ArrayVar) -> bool:
        return array.slot >= len(self._geometry.layouts)

    def stays_within(self, stage: Stage, outer: Hull) -> bool:
        return all(
            key in outer and outer[key][0] <= low and high <= outer[key][1]
            for key, (low, high) in self.hull(stage).items()
        )

    def _split(self, stage: Stage) -> list[Stage]:
        function, indices = stage.function, self.indices(stage)
        fields = Fields(indices, proved_in_bounds(indices))
        repeated = _worth_storing(function, fields)
        if not repeated:
            return [stage]
        new, shifter = Substitution(), _Shifter(function, fields)
        loads: list[Statement] = []
        early: list[Stage] = []
        # Proofs of bounds hold only for what the kernel touches, and a guarded access has none.
        hull = self.hull(replace(stage, function=replace(function, body=[*fields.loads.values()])))
        for values in repeated:
            offsets = np.array([[o or 0 for o in fields.offset(value)] for value in values])
            offsets -= offsets.min(axis=0)
            extent = tuple((offsets.max(axis=0) + stage.extent).tolist())
            array, location = self._new_scratch(values[0], extent), function.accesses()[0].location
            for value, offset in zip(values, offsets.tolist(), strict=True):
                index = tuple(item + o for item, o in zip(function.items, offset, strict=True))
                loaded = new[value] = Value("load", value.type)
                loads.append(Access("load", array, index, loaded, TRUE, location))
            stored = shifter.shifted(values[0], (-offsets[0]).tolist())
            store = Access("store", array, function.items, stored, TRUE, location)
            early = self._joined(early, Stage(shifter.function([store]), extent), shifter, hull)
        body = [*loads, *(_rewritten(statement, new) for statement in function.body)]
        last = Stage(remove_dead_code(replace(function, body=body)), stage.extent)
        return [*(piece for part in early for piece in self._split(part)), last]

    def _new_scratch(self, value: Value, extent: tuple[int, ...]) -> ArrayVar:
        slot, dtype = len(self._geometry.layouts) + len(self.scratch), NUMPY_TYPES[value.type]
        array = ArrayVar(slot, "scratch", np.dtype(dtype), value.type, len(extent), slot)
        self.scratch[array] = extent
        return array

    def _joined(
        self, stages: list[Stage], new: Stage, shifter: _Shifter, hull: Hull
    ) -> list[Stage]:
        """Stages share loads and values when joined, but then all run over the largest extent."""
        for n, old in enumerate(stages):
            stores = [a for stage in (old, new) for a in stage.function.accesses() if a.writes]
            both = Stage(shifter.function(stores), tuple(map(max, old.extent, new.extent)))
            costs = [cost(stage.function.values()) for stage in (old, new, both)]
            is_cheap = both.extent == old.extent == new.extent or costs[2] < 0.9 * sum(costs[:2])
            if is_cheap and self.stays_within(both, hull):
                self.scratch |= dict.fromkeys((store.array for store in stores), both.extent)
                return self._joined([*stages[:n], *stages[n + 1 :]], both, shifter, hull)
        return [*stages, new]


def cost(values: Iterable[Value]) -> int:
    return sum(_COSTS.get(v.op, 1) for v in values if v.args and v.type.is_float)


def _worth_storing(function: Function, fields: Fields) -> list[list[Value]]:
    """The instances of each of the largest fields that are needed at several offsets."""

    def varying_cost(roots: list[Value]) -> int:
        """What does not vary along a row is computed once a row anyway."""
        return cost(value for value in walk(roots) if fields.offset(value)[-1] is not None)

    roots = [value for statement in function.body for value in statement.inputs()]
    needed, stored = set(values := function.values()), set[Value]()
    chosen = []
    # A field's first instance follows those of its operands, so this meets users first.
    for field in reversed(dict.fromkeys(fields.of[v] for v in values if v in fields.of)):
        instances = [value for value in field.instances if value in needed]
        if len(set(map(fields.offset, instances))) < 2 or not instances[0].type.is_float:
            continue
        if varying_cost(instances) - varying_cost(instances[:1]) >= _LEAST_SAVING:
            chosen.append(instances)
            stored.update(instances)
            needed = set(walk(roots, None, lambda v: () if v in stored else v.args))
    return chosen


def _rewritten(statement: Statement, new: Substitution) -> Statement:
    if isinstance(statement, Check):
        return replace(statement, failed=new(statement.failed))
    assert isinstance(statement, Access)
    index, guard = tuple(map(new, statement.index)), new(statement.guard)
    return replace(statement, index=index, guard=guard, value=new(statement.value))


class _Shifter:
    """Rebuilds values of a function at other offsets, with one load for each cell."""

    def __init__(self, function: Function, fields: Fields) -> None:
        self._function, self._fields = function, fields
        self._loads: dict[tuple[ArrayVar, tuple[Value, ...]], Access] = {}

    def shifted(self, root: Value, shift: Sequence[int]) -> Value:
        new = Substitution()
        for item, by in zip(self._function.items, shift, strict=True):
            new[item] = item + by
        for value in filter(self._fields.loads.__contains__, walk([root])):
            load = self._fields.loads[value]
            index = tuple(map(new, load.index))
            moved = replace(load, index=index, guard=TRUE, value=Value("load", value.type))
            new[value] = self._loads.setdefault((load.array, index), moved).value
        return new(root)

    def function(self, stores: list[Access]) -> Function:
        return remove_dead_code(replace(self._function, body=[*self._loads.values(), *stores]))
