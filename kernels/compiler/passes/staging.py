"""Staging splits a stencil into stages, so that what neighbouring cells share is computed once.

A kernel that is composed of operators computes each flux twice, once for each of the cells that it
lies between. After staging, an early stage stores such values in scratch arrays, for a block of
cells at a time, and the last stage reads them. Every value comes from the same operations as in the
original kernel, so no result changes.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from undertow.kernels.compiler.analysis.bounds import proved_in_bounds
from undertow.kernels.compiler.analysis.indices import Geometry, Indices
from undertow.kernels.compiler.analysis.shifts import StencilExpressions
from undertow.kernels.compiler.ir.nodes import Access, ArrayVar, Check, Function, Loop, Statement
from undertow.kernels.compiler.ir.values import FLOAT_FUNCTIONS, NUMPY_TYPES, TRUE, Value, walk
from undertow.kernels.compiler.ir.verifier import verified
from undertow.kernels.core.layout import layout_of
from undertow.kernels.core.ranges import OffsetStaticSize

from .simplify import Substitution, remove_dead_code

# The cost of an operation, in units of one addition.
_COSTS = {**dict.fromkeys(FLOAT_FUNCTIONS, 10), "pow": 10, "div": 4, "sqrt": 4}
_MIN_SAVING = 7  # what it costs to store a value and read it back
_MIN_FRACTION_SAVED = 0.2  # the fraction of a kernel's arithmetic that staging must save

#: The least and the greatest offset from a work item's index at which an array is accessed. The
#: key is the array, its axis, and the leaf for that index.
OffsetBounds: TypeAlias = dict[tuple[ArrayVar, int, Value], tuple[int, int]]


@dataclass(frozen=True)
class Stage:
    """One function of a staged kernel.

    It runs over a block of the range, extended by `extent` items at the upper end of each axis.
    """

    function: Function
    extent: tuple[int, ...]
    # An ordinary stage runs ahead of the later ones, which read what it stores. A trailing stage,
    # in an adjoint, runs behind the earlier ones, because it collects what they add.
    trails: bool = False


class Staging:
    """The stages of a kernel, and the scratch arrays that connect them.

    `stages` is in the order of execution. It is empty if splitting would save too little, if the
    kernel has a loop, or if the range is a list of cells.
    """

    def __init__(self, indices: Indices) -> None:
        self.scratch: dict[ArrayVar, tuple[int, ...]] = {}  # the extent of each scratch array
        self.stages: list[Stage] = []
        self._geometry = indices.geometry
        if indices.is_mapped or any(isinstance(s, Loop) for s in indices.function.body):
            return
        whole = Stage(indices.function, (0,) * len(indices.function.items))
        stages = self._split(whole)
        if len(stages) > 1:
            before, *after = (_cost_along_a_row(stage.function) for stage in (whole, *stages))
            if sum(after) < (1 - _MIN_FRACTION_SAVED) * before:
                self.stages = _verified(stages)

    def derived(self, function: Function, stages: list[Stage]) -> Staging:
        """Return a staging of `function`, such as an adjoint, on the same scratch arrays.

        It has the given `stages`, or none if they access cells that `function` does not, because
        only the accesses of `function` have been checked.
        """
        other, arrays = copy.copy(self), set(function.arrays())
        bounds = self._offset_bounds(Stage(function, (0,) * len(function.items)))
        touched = {a for stage in stages for a in stage.function.arrays() if not self.is_scratch(a)}
        is_safe = touched <= arrays and all(self._stays_within(stage, bounds) for stage in stages)
        other.stages = _verified(stages) if is_safe else []
        return other

    def indices(self, stage: Stage) -> Indices:
        """Return the index analysis of a stage, as if each scratch array spanned the range."""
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

    def _offset_bounds(self, stage: Stage) -> OffsetBounds:
        """Return the offsets at which a stage accesses the arguments, including its extent."""
        indices, function = self.indices(stage), stage.function
        bounds: OffsetBounds = {}
        for access in function.accesses():
            for axis, form in enumerate(map(indices.form, access.index)):
                for item, extent in zip(function.items, stage.extent, strict=True):
                    if form.terms == {item: 1} and not self.is_scratch(access.array):
                        key = access.array, axis, item
                        low, high = bounds.get(key, (form.constant, form.constant))
                        bounds[key] = min(low, form.constant), max(high, form.constant + extent)
        return bounds

    def is_scratch(self, array: ArrayVar) -> bool:
        """Return whether an array is a scratch array, and not an argument of the launch."""
        return array.slot >= len(self._geometry.layouts)

    def _stays_within(self, stage: Stage, outer: OffsetBounds) -> bool:
        return all(
            key in outer and outer[key][0] <= low and high <= outer[key][1]
            for key, (low, high) in self._offset_bounds(stage).items()
        )

    def _split(self, stage: Stage) -> list[Stage]:
        """Move repeated expressions into earlier stages, and split those stages in turn."""
        function, indices = stage.function, self.indices(stage)
        expressions = StencilExpressions(indices, proved_in_bounds(indices))
        repeated = _worth_storing(function, expressions)
        if not repeated:
            return [stage]
        substitute, shifter = Substitution(), _Shifter(function, expressions)
        loads: list[Statement] = []
        early: list[Stage] = []
        # A fused stage must stay within the loads that are proved to be in bounds. Other accesses,
        # such as guarded ones with no proof, do not show that a cell exists.
        bounds = self._offset_bounds(
            replace(stage, function=replace(function, body=[*expressions.loads.values()]))
        )
        for values in repeated:
            offsets = np.array([[o or 0 for o in expressions.offset(value)] for value in values])
            offsets -= offsets.min(axis=0)
            extent = tuple((offsets.max(axis=0) + stage.extent).tolist())
            array, location = self._new_scratch(values[0], extent), function.accesses()[0].location
            for value, offset in zip(values, offsets.tolist(), strict=True):
                index = tuple(item + o for item, o in zip(function.items, offset, strict=True))
                loaded = substitute[value] = Value("load", value.type)
                loads.append(Access("load", array, index, loaded, TRUE, location))
            stored = shifter.shift(values[0], (-offsets[0]).tolist())
            store = Access("store", array, function.items, stored, TRUE, location)
            early = self._fuse(early, Stage(shifter.function([store]), extent), shifter, bounds)
        body = [*loads, *(_rewrite_statement(statement, substitute) for statement in function.body)]
        last = Stage(remove_dead_code(replace(function, body=body)), stage.extent)
        return [*(piece for part in early for piece in self._split(part)), last]

    def _new_scratch(self, value: Value, extent: tuple[int, ...]) -> ArrayVar:
        slot, dtype = len(self._geometry.layouts) + len(self.scratch), NUMPY_TYPES[value.type]
        array = ArrayVar(slot, "scratch", np.dtype(dtype), value.type, len(extent), slot)
        self.scratch[array] = extent
        return array

    def _fuse(
        self, stages: list[Stage], new: Stage, shifter: _Shifter, bounds: OffsetBounds
    ) -> list[Stage]:
        """Add `new` to `stages`, fusing it with any of them where that is cheaper.

        Fused stages share their loads and values, but run over the largest of their extents.
        """
        for n, old in enumerate(stages):
            stores = [a for stage in (old, new) for a in stage.function.accesses() if a.writes]
            both = Stage(shifter.function(stores), tuple(map(max, old.extent, new.extent)))
            costs = [cost(stage.function.values()) for stage in (old, new, both)]
            is_cheap = both.extent == old.extent == new.extent or costs[2] < 0.9 * sum(costs[:2])
            if is_cheap and self._stays_within(both, bounds):
                self.scratch |= dict.fromkeys((store.array for store in stores), both.extent)
                return self._fuse([*stages[:n], *stages[n + 1 :]], both, shifter, bounds)
        return [*stages, new]


def _verified(stages: list[Stage]) -> list[Stage]:
    return [replace(stage, function=verified(stage.function, "staging")) for stage in stages]


def cost(values: Iterable[Value]) -> int:
    """Estimate the floating-point work of computing these values, in units of one addition."""
    return sum(_COSTS.get(v.op, 1) for v in values if v.args and v.type.is_float)


def _cost_along_a_row(function: Function) -> int:
    """Return the cost of what varies along the last axis, since the rest is computed once a row."""
    loads = {access.value: access.index for access in function.accesses() if not access.writes}
    varying = {function.items[-1], function.linear}
    for value in (values := function.values()):
        if not varying.isdisjoint(loads.get(value, value.args)):
            varying.add(value)
    return cost(filter(varying.__contains__, values))


def _worth_storing(function: Function, expressions: StencilExpressions) -> list[list[Value]]:
    """Return the instances of each of the largest expressions that are worth computing once."""

    def varying_cost(roots: list[Value]) -> int:
        """Count only what varies along the last axis, since the rest is computed once a row."""
        return cost(value for value in walk(roots) if expressions.offset(value)[-1] is not None)

    roots = [value for statement in function.body for value in statement.inputs()]
    values = function.values()
    needed, stored = set(values), set[Value]()
    chosen = []
    # An expression first appears after its operands, so the reverse order visits its users first.
    in_order = dict.fromkeys(
        expressions.expression_of[value] for value in values if value in expressions.expression_of
    )
    for expression in reversed(in_order):
        instances = [value for value in expression.instances if value in needed]
        if len(set(map(expressions.offset, instances))) < 2 or not instances[0].type.is_float:
            continue
        if varying_cost(instances) - varying_cost(instances[:1]) >= _MIN_SAVING:
            chosen.append(instances)
            stored.update(instances)
            needed = set(walk(roots, None, lambda v: () if v in stored else v.args))
    return chosen


def _rewrite_statement(statement: Statement, substitute: Substitution) -> Statement:
    if isinstance(statement, Check):
        return replace(statement, failed=substitute(statement.failed))
    assert isinstance(statement, Access)
    index, guard = tuple(map(substitute, statement.index)), substitute(statement.guard)
    return replace(statement, index=index, guard=guard, value=substitute(statement.value))


class _Shifter:
    """A shifter rebuilds a function's values at other offsets, with one load for each cell."""

    def __init__(self, function: Function, expressions: StencilExpressions) -> None:
        self._function, self._expressions = function, expressions
        self._loads: dict[tuple[ArrayVar, tuple[Value, ...]], Access] = {}

    def shift(self, root: Value, offsets: Sequence[int]) -> Value:
        """Return `root` as the work item that is `offsets` away would compute it."""
        substitute = Substitution()
        for item, distance in zip(self._function.items, offsets, strict=True):
            substitute[item] = item + distance
        for value in filter(self._expressions.loads.__contains__, walk([root])):
            load = self._expressions.loads[value]
            index = tuple(map(substitute, load.index))
            moved = replace(load, index=index, guard=TRUE, value=Value("load", value.type))
            substitute[value] = self._loads.setdefault((load.array, index), moved).value
        return substitute(root)

    def function(self, stores: list[Access]) -> Function:
        """Return a function that makes these stores, after the loads that they need."""
        return remove_dead_code(replace(self._function, body=[*self._loads.values(), *stores]))
