"""Moving float64 arithmetic out of float32 kernels, because most GPUs are many times slower at it.

A Python float is float64 until it is combined with a float32. In `c[i] * (a * b)`, for example,
every thread would compute `a * b` in float64. Instead, a prologue kernel of one thread computes it
and stores it as float32. Likewise in an adjoint, the main kernel sums float32 terms, and an
epilogue kernel of one thread turns those sums into the float64 gradients of `a` and `b`.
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

#: A sum of products. Each key is a Python float that is the same for all work items, and it is
#: multiplied by the float32 value that it maps to.
Terms: TypeAlias = dict[Value, Value]


class PrecisionSplit:
    """A launch that is split into a float32 `main` part, with a float64 `prologue` and `epilogue`.

    The parts pass numbers to each other in the 0-d `scratch` arrays. The prologue and the epilogue
    are lists of at most one part. Both are empty unless the kernel mixes Python floats with float32
    values and has no other float64.
    """

    def __init__(self, indices: Indices) -> None:
        self._function, self._geometry = indices.function, indices.geometry
        self.scratch: list[ArrayVar] = []
        self.prologue: list[Part] = []
        self.epilogue: list[Part] = []
        types = {value.type for value in self._function.values()}
        if {Type.WEAK, Type.FLOAT32} <= types and Type.FLOAT64 not in types:
            self._location = self._function.accesses()[0].location
            self._scalar_loads: list[Access] = []
            self._hoist_scalar_loads()
            self._narrow_casts()
            gradients = self._sink_gradients()
            numbers = self._hoist_numbers()
            self.prologue = self._single_item_part(numbers)
            self.epilogue = self._single_item_part(gradients)
        self.main = Part.of(self._function, self._with_scratch(self._geometry))

    def _rewrite(self, new: Substitution, replacements: dict[Access, list[Access]]) -> None:
        body = rewritten(self._function.body, new, replacements)
        self._function = replace(self._function, body=body)

    def _hoist_scalar_loads(self) -> None:
        """Load each 0-d array that nothing writes only once, at the start."""
        written, new = self._function.written_memory(), Substitution()
        loads = [
            a for a in self._function.accesses() if not a.index and a.array.memory not in written
        ]
        first = {load.array: self._load(load.array) for load in loads}
        for load in loads:
            new[load.value] = first[load.array].value
        self._rewrite(new, {load: [] for load in loads})
        self._scalar_loads = [*first.values()]
        self._function.body[:0] = self._scalar_loads

    def _is_uniform(self, root: Value) -> bool:
        """Return whether a value is the same for every work item."""
        loaded = {load.value for load in self._scalar_loads}
        leaves = (value for value in walk([root]) if not value.args)
        return all(leaf.op in ("const", "scalar", "extent") or leaf in loaded for leaf in leaves)

    def _narrow_casts(self) -> None:
        """Turn a cast of a `select` between Python floats into a `select` between float32 casts."""

        def narrow(value: Value) -> Value:
            if value.op == "select":
                return select(value.args[0], *map(narrow, value.args[1:]))
            return cast(value.args[0] if value.op == "cast" else value, Type.FLOAT32)

        new = Substitution()
        for value in self._function.values():
            if (value.op, value.type) == ("cast", Type.FLOAT32) and value.args[0].type is Type.WEAK:
                new[value] = narrow(new(value.args[0]))
        self._rewrite(new, {})

    def _sink_gradients(self) -> list[Access]:
        """Sum the gradients of Python floats in float32, and return the epilogue's statements."""
        accesses = self._function.accesses()
        mixed = {access.array.memory for access in accesses if access.kind != "add"}
        terms_of = _LinearDecomposition(self._is_uniform).terms_of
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

        epilogue = []
        for (array, factor), total in totals.items():
            load = self._load(total)
            gradient = factor * cast(load.value, Type.WEAK)
            add = Access("add", array, (), gradient, load.value.differs(0), self._location)
            epilogue += [load, add]
        return epilogue

    def _hoist_numbers(self) -> list[Access]:
        """Load uniform results of float64 work from scratch, and return the prologue's stores."""
        new, stores, loads = Substitution(), {}, []
        for value in self._function.values():
            has_float64_operand = any(arg.type is Type.WEAK for arg in value.args)
            if has_float64_operand and value.type is not Type.WEAK and self._is_uniform(value):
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

    def _single_item_part(self, statements: list[Access]) -> list[Part]:
        """Return a part in which one work item runs these statements, unless there are none."""
        body: list[Statement] = [*self._scalar_loads, *statements]
        function = replace(self._function, name=f"numbers of {self._function.name}", body=body)
        is_static = self._geometry.static or not function.extents()
        one = OffsetStaticSize((1,) * len(function.items))
        geometry = self._with_scratch(Geometry(one, self._geometry.layouts, is_static))
        return [Part.of(function, geometry)] if statements else []


class _LinearDecomposition:
    """Its `terms_of` writes a Python float as `Terms`, or returns None if that is not possible."""

    def __init__(self, is_uniform: Callable[[Value], bool]) -> None:
        self._is_uniform = is_uniform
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
                return self._sum(
                    (a, _identity), (b, _identity if value.op == "add" else operator.neg)
                )
            case "mul", (a, b) if self._is_uniform(a) or self._is_uniform(b):
                factor, other = (a, b) if self._is_uniform(a) else (b, a)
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


def _identity(term: Value) -> Value:
    return term


def _without_tests_for_zero(condition: Value, product: Value) -> Value:
    """Drop the tests `factor != 0` from the condition that guards a product.

    They stop a zero from being multiplied by an infinity. They can go because the rewritten
    products and totals make that test themselves.
    """
    if condition.op == "and":
        first, second = (_without_tests_for_zero(part, product) for part in condition.args)
        return first & second
    if condition.op != "ne" or not (condition.args[1].is_constant and condition.args[1].data == 0):
        return condition
    factors = walk([product], inputs=lambda v: v.args if v.op in ("mul", "neg") else ())
    return TRUE if condition.args[0] in factors else condition
