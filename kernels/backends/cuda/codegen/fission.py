"""Splitting a kernel that needs more registers than a thread has, which is called fission.

A thread has at most 255 registers, and spills any further values to slow memory. An adjoint needs
many, because it keeps the primal's intermediate values until the last of its additions has used
them, and a tangent kernel keeps them from its result to that result's tangent. So the writes are
reordered, and if that is not enough, shared out among several kernels. Each of those recomputes the
values that it needs.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from undertow.kernels.compiler.analysis.bounds import proved_in_bounds
from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.analysis.races import analyse_sharing
from undertow.kernels.compiler.ir.nodes import Access, ArrayVar, Function, Statement, schedule
from undertow.kernels.compiler.ir.values import Type, Value, walk

from .gather import with_loads_first
from .parts import Part

# The limit on the estimate. NVRTC needs up to 50 more, for indices, division and maths functions.
MAX_REGISTERS = 205
_LOADS_PER_REGISTER = 6  # NVRTC starts some loads early, to hide their latency
_REGISTERS = {Type.FLOAT64: 2, Type.WEAK: 2, Type.FLOAT32: 1, Type.BOOL: 1}


def register_pressure(function: Function) -> int:
    """Estimate the most 32-bit registers that are in use at once, integers and loops aside."""
    steps = schedule(function.body, 0, (), function.written_memory())
    live: set[Value] = set()
    addresses: set[ArrayVar] = set()
    now = most = 0
    for step in reversed(steps):
        defined = step.value if isinstance(step, Access) and not step.writes else step
        if isinstance(defined, Value) and defined in live:
            now -= _REGISTERS.get(defined.type, 0)
        if isinstance(step, Access):
            addresses.add(step.array)
        for value in step.args if isinstance(step, Value) else step.inputs():
            if value not in live and (value.args or value.op == "load"):
                live.add(value)
                now += _REGISTERS.get(value.type, 0)
        most = max(most, now)
    loads = sum(isinstance(step, Access) and not step.writes for step in steps)
    return most + 2 * len(addresses) + loads // _LOADS_PER_REGISTER


def split_to_fit_registers(whole: Part) -> list[Part]:
    """Return parts that each fit in the registers, as far as that can be arranged.

    The writes to memory that is also read come in the last part, so all the parts read the same.
    """
    if register_pressure(whole.indices.function) <= MAX_REGISTERS:
        return [whole]
    if _can_fault(whole.indices) or (indices := with_loads_first(whole.indices)) is None:
        return [whole]
    function, accesses = indices.function, indices.function.accesses()
    loads = [access for access in accesses if not access.writes]
    uses = Counter(access.array.memory for access in accesses)
    # The order of the accesses to this memory matters.
    mixed = {a.array.memory for a in accesses if a.kind != "add" and uses[a.array.memory] > 1}
    rest = [access for access in accesses if access.writes and access.array.memory in mixed]

    def with_writes(writes: list[Access]) -> Function:
        body: list[Statement] = [*loads, *writes]
        return replace(function, body=body)

    def fits(writes: list[Access]) -> bool:
        return register_pressure(with_writes(writes)) <= MAX_REGISTERS

    def in_terms(add: Access) -> list[Access]:
        """Turn the addition of a sum that is too large into an addition for each term."""
        if add.kind != "add" or add.value.op != "add" or fits([add]):
            return [add]
        return [piece for term in add.value.args for piece in in_terms(replace(add, value=term))]

    def grouped(adds: list[Access]) -> list[list[Access]]:
        groups: list[list[Access]] = [[]]
        for writes in [*([add] for add in adds), rest]:
            if groups[-1] and writes and not fits(groups[-1] + writes):
                groups.append([])
            groups[-1] += writes
        return groups

    free = [access for access in accesses if access.writes and access.array.memory not in mixed]
    adds = [piece for write in free for piece in in_terms(write)]
    groups = min(grouped(adds), grouped(_by_shared_values(adds)), key=len)
    return [Part.of(with_writes(group), indices.geometry, whole.constants) for group in groups]


def _can_fault(indices: Indices) -> bool:
    """Return whether a kernel checks bounds or races as it runs, which only one part may do."""
    if indices.function.trusted:
        return False
    is_in_bounds = proved_in_bounds(indices).issuperset(indices.function.accesses())
    return not is_in_bounds or bool(analyse_sharing(indices).unproved)


def _by_shared_values(adds: list[Access]) -> list[Access]:
    """Order additions so that each needs as few new values as it can."""
    needs = {add: set(walk(add.inputs())) for add in adds}
    order = []
    while needs:
        order.append(best := min(needs, key=lambda add: len(needs[add])))
        known = needs.pop(best)
        for values in needs.values():
            values -= known
    return order
