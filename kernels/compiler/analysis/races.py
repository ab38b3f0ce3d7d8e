"""Proving that work items do not get in each other's way."""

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

    # Memory with no proof either way, which has to be checked as the launch runs.
    unproved: set[Memory] = field(default_factory=set)
    # Additions to cells that other work items may add to as well.
    contended: set[Access] = field(default_factory=set)
    # Those of them that nothing reads or stores, so that they can be made late.
    deferrable: set[Access] = field(default_factory=set)


def analyse_sharing(indices: Indices) -> Sharing:
    """Refuses a race that is sure to happen."""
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
                    raise _race(indices, a, b, group)
                sharing.unproved.add(memory)
        others = [access for access in group if access.kind != "add"]
        for add in sharing.contended.intersection(group):
            if memory not in sharing.unproved and all(_disjoint(indices, add, o) for o in others):
                sharing.deferrable.add(add)
    return sharing


def _comparable(indices: Indices, a: Access, b: Access) -> bool:
    """Whether two accesses touch one cell only if their indices are equal."""
    layout = indices.geometry.layouts[a.array.slot]
    return a.array == b.array and not layout.repeats_cells


def _disjoint(indices: Indices, a: Access, b: Access) -> bool:
    """Whether the two never touch one cell, from any work items."""
    if indices.never_runs(a) or indices.never_runs(b):
        return True
    if not _comparable(indices, a, b):
        return False
    for x, y in zip(indices.cell(a), indices.cell(b), strict=True):
        (x_low, x_high), (y_low, y_high) = indices.interval_of(x), indices.interval_of(y)
        if x_high < y_low or y_high < x_low:
            return True
        coefficients = [*x.terms.values(), *y.terms.values()]
        if coefficients and (x.constant - y.constant) % math.gcd(*coefficients):
            return True
    return False


def _same_item(indices: Indices, a: Access, b: Access, *, any_size: bool = False) -> bool:
    """Whether the two touch one cell only when one work item makes both."""
    function = indices.function
    pinned: set[Value] = set()
    if _comparable(indices, a, b):
        for x, y in zip(indices.cell(a), indices.cell(b), strict=True):
            if x == y:
                pinned |= _determined_by(indices, x)
    ranges = zip(function.items, indices.geometry.range.ranges, strict=True)
    varying = {item for item, values in ranges if any_size or len(values) > 1}
    return function.linear in pinned or varying <= pinned


def _determined_by(indices: Indices, form: Affine) -> set[Value]:
    """The terms that can be told from the form's value, as `j` and `i` can from `j * nx + i`."""
    terms = [(abs(c), term) for term, c in form.terms.items() if not indices.is_uniform(term)]
    reach = 0
    for coefficient, term in sorted(terms, key=lambda pair: pair[0]):
        if coefficient <= reach:
            return set()
        low, high = indices.interval(term)
        reach += coefficient * (high - low)
    return {term for _, term in terms}


def _sure_to_collide(indices: Indices, a: Access, b: Access) -> bool:
    """For accesses with no proof of safety: whether both are plain offsets that always run."""
    if indices.is_mapped or not _comparable(indices, a, b):
        return False
    items: list[Value] = []
    for x, y in zip(indices.cell(a), indices.cell(b), strict=True):
        if x.terms != y.terms or list(x.terms.values()) not in ([], [1]):
            return False
        items += x.terms
    distinct = len(set(items)) == len(items) and set(items) <= set(indices.function.items)
    return distinct and indices.is_unconditional(a) and indices.is_unconditional(b)


def _race(indices: Indices, a: Access, b: Access, group: list[Access]) -> RaceError:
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
