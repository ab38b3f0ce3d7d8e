"""Liveness analysis: when the contents of each slot matter, in a list of operations."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from undertow.kernels.compiler.analysis.footprints import Footprint
from undertow.kernels.core.layout import Layout
from undertow.kernels.memory.coverage import Coverage

from .operations import Operation, Slot


def _uses(operation: Operation) -> list[tuple[Slot, int, Layout, Footprint]]:
    plan = operation.plan
    return [*zip(operation.slots, operation.offsets, plan.layouts, plan.footprints, strict=True)]


class Liveness:
    """The uses of the slots by some operations, which are known by their positions.

    Attributes
    ----------
    first_use, last_use : dict of Slot to int
        The first and the last operation that uses each slot.
    writers : dict of Slot to list of int
        The operations that write each slot that any writes.
    inputs : set of Slot
        The slots whose first contents may be read.
    replaced : set of Slot
        The slots that are wholly overwritten before any of their first contents is read.
    """

    def __init__(self, operations: Sequence[Operation]) -> None:
        self._operations = operations
        self.first_use: dict[Slot, int] = {}
        self.last_use: dict[Slot, int] = {}
        self.writers: dict[Slot, list[int]] = {}
        coverage = Coverage[Slot]()
        for n, operation in enumerate(operations):
            for use in (uses := _uses(operation)):
                self.first_use.setdefault(use[0], n)
                self.last_use[use[0]] = n
                coverage.read(*use)
            for m in operation.plan.writes:
                coverage.write(*uses[m])
            for slot in set(operation.written):
                self.writers.setdefault(slot, []).append(n)
        self.inputs, self.replaced = coverage.inputs, coverage.replaced

    @cached_property
    def full_overwrites(self) -> dict[Slot, list[int]]:
        """For each slot, the operations at which its old contents die.

        From each such operation on, all of the slot is overwritten before any of it is read.
        """
        found: dict[Slot, list[int]] = {slot: [] for slot in self.last_use}
        begun: dict[Slot, tuple[int, Coverage[Slot]]] = {}
        for n, operation in enumerate(self._operations):
            for slot in operation.written:
                if slot not in begun:
                    begun[slot] = n, Coverage()
            for use in (uses := _uses(operation)):
                if use[0] in begun and begun[use[0]][1].read(*use):
                    del begun[use[0]]
            for use in map(uses.__getitem__, operation.plan.writes):
                if (slot := use[0]) in begun:
                    begun[slot][1].write(*use)
                    if begun[slot][1].replaced:
                        found[slot].append(begun.pop(slot)[0])
        return found

    @cached_property
    def cleared(self) -> set[Slot]:
        """The slots that are sure to hold only zeros after their last use."""
        zeroed: dict[Slot, Coverage[Slot]] = {}
        for operation in self._operations:
            written = [*map(_uses(operation).__getitem__, operation.plan.writes)]
            for use in (use for use in written if use[3].clears):
                zeroed.setdefault(use[0], Coverage()).write(*use)
            for use in (use for use in written if not use[3].clears):
                zeroed.pop(use[0], None)
        return {slot for slot, coverage in zeroed.items() if coverage.replaced}
