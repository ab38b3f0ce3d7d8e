"""Keeping float64 out of float32 kernels, because most GPUs are many times slower at it.

Python floats are float64 until they meet an array. So one thread works out beforehand what they
come to, and afterwards turns float32 sums into their gradients.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from undertow.kernels.compiler.analysis.indices import Geometry, Indices
from undertow.kernels.compiler.ir.nodes import Access, ArrayVar, Statement
from undertow.kernels.compiler.ir.values import NUMPY_TYPES, TRUE, Type, Value, cast, select, walk
from undertow.kernels.compiler.passes.simplify import Substitution, remove_dead_code, rewritten
from undertow.kernels.core.layout import layout_of
from undertow.kernels.core.ranges import OffsetStaticSize

from .parts import Part

# A sum of products: for each Python float that all work items share, its float32 factor.
Terms: TypeAlias = dict[Value, Value]


class Narrowing:
    """The parts `before` and `after` the `main` one pass it numbers in the `scratch` arrays."""

    def __init__(self, indices: Indices) -> None:
        self._function, self._geometry = indices.function, indices.geometry
        self.scratch: list[ArrayVar] = []
        self.before: list[Part] = []
        self.after: list[Part] = []
        types = {value.type for value in self._function.values()}
        if {Type.WEAK, Type.FLOAT32} <= types and Type.FLOAT64 not in types:
            self._location = self._function.accesses()[0].location
            self._shared: list[Access] = []
            self._share_loads()
            self._narrow_casts()
            gradients = self._postpone_gradients()
            numbers = self._hoist_numbers()
            self.before, self.after = self._alone(numbers), self._alone(gradients)
        self.main = Part.of(self._function, self._with_scratch(self._geometry))

    def _rewrite(self, new: Substitution, replacements: dict[Access, list[Access]]) -> None:
        body = rewritten(self._function.body, new, replacements)
        self._function = replace(self._function, body=body)

    def _share_loads(self) -> None:
        """A 0-d array that nothing writes is loaded once, at the start."""
        written, new = self._function.written_memory(), Substitution()
        loads = [
            a for a in self._function.accesses() if not a.index and a.array.memory not in written
        ]
        first = {load.array: self._load(load.array) for load in loads}
        for load in loads:
            new[load.value] = first[load.array].value
        self._rewrite(new, {load: [] for load in loads})
        self._shared = [*first.values()]
        self._function.body[:0] = self._shared

    def _is_shared(self, root: Value) -> bool:
        loaded = {load.value for load in self._shared}
        leaves = (value for value in walk([root]) if not value.args)
        return all(leaf.op in ("const", "scalar", "extent") or leaf in loaded for leaf in leaves)

    def _narrow_casts(self) -> None:
        """A choice between Python floats becomes a choice between float32 numbers."""

        def narrow(value: Value) -> Value:
            if value.op == "select":
                return select(value.args[0], *map(narrow, value.args[1:]))
            return cast(value.args[0] if value.op == "cast" else value, Type.FLOAT32)

        new = Substitution()
        for value in self._function.values():
            if (value.op, value.type) == ("cast", Type.FLOAT32) and value.args[0].type is Type.WEAK:
                new[value] = narrow(new(value.args[0]))
        self._rewrite(new, {})

    def _postpone_gradients(self) -> list[Access]:
        accesses = self._function.accesses()
        mixed = {access.array.memory for access in accesses if access.kind != "add"}
        terms_of = _Linear(self._is_shared).terms_of
        totals: dict[tuple[ArrayVar, Value], ArrayVar] = {}
        replacements: dict[Access, list[Access]] = {}
        for add in accesses:
            is_a_gradient = add.kind == "add" and add.array.is_shadow and not add.index
            if is_a_gradient and add.array.memory not in mixed and add.value.type is Type.WEAK:
                if (terms := terms_of(add.value)) is None:
                    continue
                replacements[add] = []
                for factor, term in terms.items():
                    if (key := (add.array, factor)) not in totals:
                        totals[key] = self._new_scratch("total", Type.FLOAT32)
                    replacements[add].append(replace(add, array=totals[key], value=term))
        self._rewrite(Substitution(), replacements)

        finishing = []
        for (array, factor), total in totals.items():
            load = self._load(total)
            gradient = factor * cast(load.value, Type.WEAK)
            add = Access("add", array, (), gradient, load.value.differs(0), self._location)
            finishing += [load, add]
        return finishing

    def _hoist_numbers(self) -> list[Access]:
        new, stores, loads = Substitution(), {}, []
        for value in self._function.values():
            leaves_float64 = value.type is not Type.WEAK and Type.WEAK in [
                a.type for a in value.args
            ]
            if leaves_float64 and self._is_shared(value):
                array = self._new_scratch("number", value.type)
                stores[array] = Access("store", array, (), value, TRUE, self._location)
                loads.append(self._load(array))
                new[value] = loads[-1].value
        self._rewrite(new, {})
        self._function = remove_dead_code(replace(self._function, body=loads + self._function.body))
        return [stores[array] for array in self._function.arrays() if array in stores]

    def _load(self, array: ArrayVar) -> Access:
        return Access("load", array, (), Value("load", array.type), TRUE, self._location)

    def _new_scratch(self, name: str, type: Type) -> ArrayVar:
        slot = len(self._geometry.layouts) + len(self.scratch)
        self.scratch.append(ArrayVar(slot, name, np.dtype(NUMPY_TYPES[type]), type, 0, slot))
        return self.scratch[-1]

    def _with_scratch(self, geometry: Geometry) -> Geometry:
        layouts = [layout_of(array.dtype, (), ()) for array in self.scratch]
        return replace(geometry, layouts=(*geometry.layouts, *layouts))

    def _alone(self, statements: list[Access]) -> list[Part]:
        """A part of one work item, if there is anything for it to do."""
        body: list[Statement] = [*self._shared, *statements]
        function = replace(self._function, name=f"numbers of {self._function.name}", body=body)
        is_static = self._geometry.static or not function.extents()
        one = OffsetStaticSize((1,) * len(function.items))
        geometry = self._with_scratch(Geometry(one, self._geometry.layouts, is_static))
        return [Part.of(function, geometry)] if statements else []


class _Linear:
    """Writes a Python float as `Terms`, or gives None if it is not linear in float32 values."""

    def __init__(self, is_shared: Callable[[Value], bool]) -> None:
        self._is_shared = is_shared
        self.terms_of = functools.cache(self._terms_of)

    def _terms_of(self, value: Value) -> Terms | None:
        match value.op, value.args:
            case "const", () if value.data == 0:
                return {}
            case "cast", (narrow,) if narrow.type is Type.FLOAT32:
                return {cast(1, Type.WEAK): narrow}
            case "neg", (a,):
                return self._sum((a, operator.neg))
            case "add" | "sub", (a, b):
                return self._sum((a, _same), (b, _same if value.op == "add" else operator.neg))
            case "mul", (a, b) if self._is_shared(a) or self._is_shared(b):
                factor, other = (a, b) if self._is_shared(a) else (b, a)
                terms = self.terms_of(other)
                return terms and {
                    select(old.differs(0), old * factor, 0): term for old, term in terms.items()
                }
            case "select", (condition, a, b):
                if b.is_constant:
                    condition = _without_tests_for_zero(condition, a)
                return self._sum(
                    (a, lambda term: select(condition, term, 0)),
                    (b, lambda term: select(condition, 0, term)),
                )
        return None

    def _sum(self, *parts: tuple[Value, Callable[[Value], Value]]) -> Terms | None:
        total: Terms = {}
        for value, change in parts:
            if (terms := self.terms_of(value)) is None:
                return None
            for factor, term in terms.items():
                total[factor] = total[factor] + change(term) if factor in total else change(term)
        return total


def _same(term: Value) -> Value:
    return term


def _without_tests_for_zero(condition: Value, product: Value) -> Value:
    """Those keep a zero from an infinite factor, which each product and total then does."""
    if condition.op == "and":
        first, second = (_without_tests_for_zero(part, product) for part in condition.args)
        return first & second
    if condition.op != "ne" or not (condition.args[1].is_constant and condition.args[1].data == 0):
        return condition
    factors = walk([product], inputs=lambda v: v.args if v.op in ("mul", "neg") else ())
    return TRUE if condition.args[0] in factors else condition
