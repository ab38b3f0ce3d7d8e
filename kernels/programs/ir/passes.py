"""The passes over a list of operations, and the one list that puts them in order.

Each takes the operations and the slots whose final contents matter, and returns operations that
leave exactly the same bits in those. Setting `UNDERTOW_NO_PASSES` turns them all off. After them,
`lowering` lets temporaries share memory, and zeroes only those that need it, and the back end
fuses neighbouring launches.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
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


PASSES: list[Pass] = [remove_dead_operations]


def are_passes_on() -> bool:
    """Return whether to run the passes and to fuse."""
    return not os.environ.get("UNDERTOW_NO_PASSES")


def optimise(
    operations: Sequence[Operation], results: Collection[Slot], passes: Sequence[Pass] = PASSES
) -> Sequence[Operation]:
    """Return the operations after some passes, by default all."""
    for run_pass in passes if are_passes_on() else ():
        operations = run_pass(operations, results)
    return operations
