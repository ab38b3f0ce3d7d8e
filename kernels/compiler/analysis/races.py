"""Race analysis proves that the result of a launch does not depend on the order of work items.

A race is two accesses to one cell by different work items, where at least one writes and they are
not both atomic additions. Each pair of accesses is proved safe, rejected, or left to a check at run
time.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field

from undertow.kernels.compiler.ir.nodes import Access, Memory
from undertow.kernels.compiler.ir.values import Value, walk
from undertow.kernels.core.errors import RaceError

from .indices import Affine, Indices


@dataclass
class Sharing:
    """How the work items of a launch share the memory that it writes."""

    # Memory that is neither proved safe nor sure to have a race, so it is checked at run time.
    unproved: set[Memory] = field(default_factory=set)
    # Additions to cells that other work items may add to as well.
    contended: set[Access] = field(default_factory=set)
    # Contended additions to cells that nothing loads or stores, so that they can be delayed.
    deferrable: set[Access] = field(default_factory=set)


def analyse_sharing(indices: Indices) -> Sharing:
    """Find how the work items share the memory that they write.

    Raises `RaceError` if a race is sure to happen.
    """
    sharing = Sharing()
    accesses = indices.function.accesses()
    for memory in sorted(indices.function.written_memory()):
        group = [access for access in accesses if access.array.memory == memory]
        for a, b in itertools.combinations_with_replacement(group, 2):
            if not (a.writes or b.writes):
                continue
            if a.kind == b.kind == "add":
                if not _same_item(indices, a, b, any_size=not indices.geometry.static):
                    sharing.contended |= {a, b}
            elif not (_same_item(indices, a, b) or _disjoint(indices, a, b)):
                if not indices.function.trusted and _sure_to_collide(indices, a, b):
                    raise _race_error(indices, a, b, group)
                sharing.unproved.add(memory)
        others = [access for access in group if access.kind != "add"]
        for add in sharing.contended.intersection(group):
            if memory not in sharing.unproved and all(_disjoint(indices, add, o) for o in others):
                sharing.deferrable.add(add)
    return sharing


def _comparable(indices: Indices, a: Access, b: Access) -> bool:
    """Return whether two accesses can touch the same cell only if their indices are equal."""
    layout = indices.geometry.layouts[a.array.slot]
    return a.array == b.array and not layout.repeats_cells


def _disjoint(indices: Indices, a: Access, b: Access) -> bool:
    """Return whether two accesses never touch the same cell, whichever work items make them."""
    if indices.never_runs(a) or indices.never_runs(b):
        return True
    if not _comparable(indices, a, b):
        return False
    for x, y in zip(indices.cell(a), indices.cell(b), strict=True):
        (x_low, x_high), (y_low, y_high) = indices.form_interval(x), indices.form_interval(y)
        if x_high < y_low or y_high < x_low:
            return True
        coefficients = [*x.terms.values(), *y.terms.values()]
        # The GCD test: the indices can be equal only if the GCD divides the constants' difference.
        if coefficients and (x.constant - y.constant) % math.gcd(*coefficients):
            return True
    return False


def _same_item(indices: Indices, a: Access, b: Access, *, any_size: bool = False) -> bool:
    """Return whether two accesses touch the same cell only if one work item makes both.

    With `any_size`, the proof may not rely on an axis of the range having only one item.
    """
    function = indices.function
    determined: set[Value] = set()
    if _comparable(indices, a, b):
        for x, y in zip(indices.cell(a), indices.cell(b), strict=True):
            if x == y:
                determined |= _determined_terms(indices, x)
    ranges = zip(function.items, indices.geometry.range.ranges, strict=True)
    varying = {item for item, values in ranges if any_size or len(values) > 1}
    return function.linear in determined or varying <= determined


def _determined_terms(indices: Indices, form: Affine) -> set[Value]:
    """Return the terms that a form's value determines, as `j * nx + i` determines `j` and `i`."""
    terms = [(abs(c), term) for term, c in form.terms.items() if not indices.is_uniform(term)]
    span = 0
    for coefficient, term in sorted(terms, key=lambda pair: pair[0]):
        if coefficient <= span:
            return set()
        low, high = indices.interval(term)
        span += coefficient * (high - low)
    return {term for _, term in terms}


def _sure_to_collide(indices: Indices, a: Access, b: Access) -> bool:
    """Return whether two accesses with no proof of safety are sure to race.

    They are if both always run, and they differ only by constant offsets from the work item.
    """
    if indices.is_mapped or not _comparable(indices, a, b):
        return False
    items: list[Value] = []
    for x, y in zip(indices.cell(a), indices.cell(b), strict=True):
        if x.terms != y.terms or list(x.terms.values()) not in ([], [1]):
            return False
        items += x.terms
    distinct = len(set(items)) == len(items) and set(items) <= set(indices.function.items)
    return distinct and indices.is_unconditional(a) and indices.is_unconditional(b)


def _race_error(indices: Indices, a: Access, b: Access, group: list[Access]) -> RaceError:
    write = b if b.writes else a
    name = write.array.name
    stores = [access for access in (a, b) if access.kind == "store"]
    if a.index == b.index and stores:
        loads = {other.value for other in group if not other.writes and other.index == a.index}
        cause = f"several work items store to one cell of `{name}`; "
        if loads.intersection(walk([stores[-1].value])):
            cause += f"to sum into it, use `atomic_add({name}, index, value)`"
        else:
            cause += "give each its own cell, or sum with `atomic_add`"
    elif a.writes and b.writes:
        cause = f"different work items write to one cell of `{name}`; give each its own cell"
    else:
        cause = (
            f"one work item reads a cell of `{name}` that another writes, so the result would "
            "depend on their order; write to a second array"
        )
    return RaceError(cause, write.location, indices.function.name)
