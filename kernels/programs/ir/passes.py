"""The passes over a list of operations, and the one list that puts them in order.

Each takes the operations and the slots whose final contents matter, and returns operations that
leave exactly the same bits in those. Setting `UNDERTOW_NO_PASSES` turns them all off. After them,
`lowering` lets temporaries share memory, and zeroes only those that need it, and the back end
fuses neighbouring launches.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import TypeAlias

from .operations import Operation, Slot

Pass: TypeAlias = Callable[[Sequence[Operation], Collection[Slot]], Sequence[Operation]]


def remove_dead_operations(
    operations: Sequence[Operation], results: Collection[Slot]
) -> list[Operation]:
    """Remove each operation whose writes nothing reads, unless it can fail or communicates."""
    live, kept = set(results), []
    for operation in reversed(operations):
        plan = operation.plan
        if plan.has_effects or not live.isdisjoint(operation.written):
            kept.append(operation)
            live.update(s for s, f in zip(operation.slots, plan.footprints, strict=True) if f.reads)
    return kept[::-1]


def reuse_repeated_results(
    operations: Sequence[Operation], results: Collection[Slot]
) -> list[Operation]:
    """Read an earlier temporary in place of a later one that is sure to hold the same bits.

    This is value numbering. It leaves the later one's writers dead. So in merged steps, what does
    not change from one step to the next is computed only in the first.
    """
    last_write = {slot: n for n, operation in enumerate(operations) for slot in operation.written}
    first_to_do: dict[Hashable, int] = {}  # the first operation that does each piece of work
    contents: dict[Slot, Hashable] = {}  # such an operation, and which of its operands this is
    holders: dict[Hashable, Slot] = {}  # the first temporary that ends with those contents
    renamed: dict[Slot, Slot] = {}

    def value_of(slot: Slot) -> Hashable:
        is_given = slot in results or slot.number is not None
        return contents.get(slot) or (slot if is_given else ("zeros", slot.nbytes))

    rewritten = []
    for n, operation in enumerate(operations):
        plan, slots, offsets, scalars, _ = operation
        if not renamed.keys().isdisjoint(slots):
            operation = operation._replace(slots=(slots := tuple(map(renamed.get, slots, slots))))
        rewritten.append(operation)
        work = plan, offsets, scalars, *map(value_of, slots), *map(slots.index, slots)
        first = n if plan.has_effects else first_to_do.setdefault(work, n)
        for slot in operation.written:
            contents[slot] = first, slots.index(slot)
            if last_write[slot] == n and slot not in results:
                renamed[slot] = holders.setdefault(contents[slot], slot)
    return rewritten


PASSES: list[Pass] = [reuse_repeated_results, remove_dead_operations]
#: Those that are still right if a write to one slot may change another.
PASSES_WITH_OVERLAP: list[Pass] = [remove_dead_operations]


def are_passes_on() -> bool:
    """Return whether to run the passes and to fuse."""
    return not os.environ.get("UNDERTOW_NO_PASSES")


def optimise(
    operations: Sequence[Operation], results: Collection[Slot], passes: Sequence[Pass]
) -> Sequence[Operation]:
    """Return the operations after some passes, unless the passes are turned off."""
    for run_pass in passes if are_passes_on() else ():
        operations = run_pass(operations, results)
    return operations
