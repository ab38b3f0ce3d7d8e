"""Lowering operations to a command list, with temporaries laid out in its workspace."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from undertow.kernels.memory.backend import CommandList
from undertow.kernels.memory.places import TABLE, Place
from undertow.kernels.runtime.plan import Plan

from .liveness import Liveness
from .operations import WORD, Operation, Slot


def lower(
    operations: Sequence[Operation],
    outer: Sequence[Slot],
    commands: CommandList,
    after_each: Callable[[Operation], None],
) -> None:
    """Add the operations to a command list, and call `after_each` when each has been added.

    The list runs with a table of the addresses of the outer slots, followed by the call's numbers.
    A temporary takes the memory that was freed last, which is the most likely to be in cache. But
    one that must start as zeros prefers that of a shadow which an adjoint has left clear.
    """
    for plan, *_, arch in operations:
        if isinstance(plan, Plan):
            plan.executable.compile_ahead(arch.threads)
    liveness, places = Liveness(operations), {slot: Place(n) for n, slot in enumerate(outer)}
    temporaries: set[Slot] = set()
    clear: defaultdict[int, list[Place]] = defaultdict(list)  # free regions of zeros, by size
    for n, operation in enumerate(operations):
        plan, slots, offsets, scalars, arch = operation
        for slot in (slot for slot in slots if slot not in places):
            if slot.number is not None:
                places[slot] = Place(TABLE, WORD * (len(outer) + slot.number))
                continue
            temporaries.add(slot)
            if slot in liveness.inputs and clear[slot.nbytes]:
                places[slot] = clear[slot.nbytes].pop()
                continue
            places[slot] = commands.workspace.take(slot.nbytes)
            if slot in liveness.inputs:
                commands.zero(places[slot], slot.nbytes)
                after_each(operation.fill(slot.nbytes, (slot, 0)))
        operands = [*map(Place.plus, map(places.__getitem__, slots), offsets)]
        if isinstance(scalars, range):
            operands, scalars = operands + [Place(len(outer) + m) for m in scalars], b""
        plan.add_to(commands, operands, scalars, arch.threads)
        after_each(operation)
        for slot in dict.fromkeys(slots):
            if slot in temporaries and liveness.last_use[slot] == n:
                if slot in liveness.cleared:
                    clear[slot.nbytes].append(places[slot])
                else:
                    commands.workspace.release(places[slot])
