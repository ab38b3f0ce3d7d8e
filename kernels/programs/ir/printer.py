"""Printing and verifying a list of operations."""

from __future__ import annotations

import os
from collections.abc import Sequence

from .operations import Operation, Slot


def print_operations(operations: Sequence[Operation], outer: Sequence[Slot]) -> str:
    """Return a line for each operation: the slots that it writes, its name, and those it reads.

    Outer slots are called `a0`, `a1` and so on, temporaries `t0`, and the call's numbers `n0`.
    """
    names = {slot: f"a{n}" for n, slot in enumerate(outer)}
    used = dict.fromkeys(slot for operation in operations for slot in operation.slots)
    temporaries = [slot for slot in used if slot not in names and slot.number is None]
    names |= {slot: f"t{n}" for n, slot in enumerate(temporaries)}

    def listed(slots: Sequence[Slot]) -> str:
        return ", ".join(names.get(slot, f"n{slot.number}") for slot in dict.fromkeys(slots))

    lines = []
    for operation in operations:
        pairs = zip(operation.slots, operation.plan.footprints, strict=True)
        read = [slot for slot, footprint in pairs if footprint.reads]
        lines.append(f"{listed(operation.written)} = {operation.plan.name}({listed(read)})")
    return "\n".join(lines)


def verify(operations: Sequence[Operation], outer: Sequence[Slot]) -> None:
    """Raise `AssertionError` if the operations are malformed, when `UNDERTOW_VERIFY` is set."""
    for n, operation in enumerate(operations if os.environ.get("UNDERTOW_VERIFY") else ()):
        spans = map(operation.span, range(len(operation.plan.layouts)))
        problems = {
            "is on another back end": operation.plan.backend is not operations[0].plan.backend,
            "writes to a number": any(slot.number is not None for slot in operation.written),
            "reaches outside a slot": any(
                start < stop and not 0 <= start < stop <= slot.nbytes
                for (start, stop), slot in zip(spans, operation.slots, strict=True)
            ),
        }
        for problem in filter(problems.get, problems):
            raise AssertionError(f"operation {n} {problem}:\n{print_operations(operations, outer)}")
