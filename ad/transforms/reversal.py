"""Reverse mode for a batch: one batch that saves the residuals, and one that runs the adjoints."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

from undertow.kernels.extend import (
    Batch,
    Exchange,
    Operation,
    RegionAllocator,
    Slot,
    remove_dead_operations,
)

from .derivative import Derivative

#: The position of an outer slot, and a range of its bytes.
Part: TypeAlias = tuple[int, int, int]


class _Value(NamedTuple):
    """A slot's contents after `version` of the batch's writes to it."""

    slot: Slot
    version: int


class Reversal:
    """The plan for saving a batch's residuals, and for running its adjoints on them.

    The first or last contents of an outer slot are saved by freezing its buffer. Other values that
    an adjoint reads go in one block of memory. They are computed there if nothing will change them
    in place, and are otherwise copied there.

    Attributes
    ----------
    first, last : list of (int, int, int)
        The parts of outer slots to freeze before the batch runs, and after.
    block : Slot
        The block, which may have no bytes.
    """

    def __init__(self, batch: Batch, kernels: Sequence[Derivative | None]) -> None:
        self._batch, self._kernels, self._liveness = batch, kernels, batch.liveness
        ends: dict[_Value, list[int]] = {}
        for n, (operation, kernel) in enumerate(zip(batch.operations, kernels, strict=True)):
            if kernel and kernel.adjoint.operands:
                # It is compiled in the background, while the forward run goes on.
                kernel.adjoint.executable.compile_ahead(operation.arch.threads)
            for members, _ in kernel.adjoint.needs if kernel else ():
                if self._is_saved((value := self._value_at(n, members[0])).slot):
                    ends.setdefault(value, []).extend(operation.span(*members))
        self._stored: dict[_Value, int] = {}  # where in the block the start of its slot would be
        self._made_in_block: dict[tuple[Slot, int], int] = {}  # by the operation that begins it
        self._copied: dict[int, list[tuple[_Value, int, int]]] = {}  # by the next to overwrite it
        first, last, block = dict[_Value, Part](), dict[_Value, Part](), RegionAllocator(0)
        for value, offsets in ends.items():
            (slot, version), start, stop = value, min(offsets), max(offsets)
            writers = self._liveness.writers.get(slot, [])
            if slot in batch.positions and version in (0, len(writers)):
                (last if version else first)[value] = batch.positions[slot], start, stop
            elif (beginning := self._beginning(value)) is not None:
                offset = block.take(slot.nbytes).offset
                self._stored[value] = self._made_in_block[slot, beginning] = offset
            else:
                self._stored[value] = block.take(stop - start).offset - start
                self._copied.setdefault(writers[version], []).append((value, start, stop))
        self._frozen = [*first, *last]
        self.first: list[Part] = [*first.values()]
        self.last: list[Part] = [*last.values()]
        self.block = Slot(block.nbytes, batch.backend)

    def _is_saved(self, slot: Slot) -> bool:
        """Return False for a number or a temporary that stays zero, which the adjoints have too."""
        return slot in self._batch.positions or slot in self._liveness.writers

    def _value_at(self, n: int, operand: int) -> _Value:
        slot = self._batch.operations[n].slots[operand]
        return _Value(slot, bisect.bisect_left(self._liveness.writers.get(slot, []), n))

    def _beginning(self, value: _Value) -> int | None:
        """Return the operation that began these contents, if they are never changed in place."""
        (slot, version), liveness = value, self._liveness
        writers, overwrites = liveness.writers[slot], liveness.full_overwrites[slot]
        if version == 0 or (version < len(writers) and writers[version] not in overwrites):
            return None
        first_use = None if slot in self._batch.positions else liveness.first_use[slot]
        return max((n for n in overwrites if n <= writers[version - 1]), default=first_use)

    @cached_property
    def forward(self) -> Batch:
        """The batch's own work, which also fills the block. That is one more outer slot."""
        liveness, block = self._liveness, self.block
        places: dict[Slot, tuple[Slot, int]] = {}
        operations: list[Operation] = []
        for n, operation in enumerate(self._batch.operations):
            before = {slot: places[slot] for slot in operation.slots if slot in places}
            for slot in dict.fromkeys(operation.slots):
                if (is_new := slot not in places) or n in liveness.full_overwrites[slot]:
                    offset = self._made_in_block.get((slot, n))
                    places[slot] = (slot, 0) if offset is None else (block, offset)
                    if is_new and offset is not None and slot in liveness.inputs:
                        operations.append(operation.fill(slot.nbytes, places[slot]))
            for value, start, stop in self._copied.get(n, ()):
                source, offset = before.get(value.slot, places[value.slot])
                target = block, self._stored[value] + start
                operations.append(operation.fill(stop - start, target, (source, offset + start)))
            operations.append(operation.moved([places[slot] for slot in operation.slots]))
        return Batch(operations, [*self._batch.outer, block])

    @cached_property
    def forward_to_save(self) -> Batch:
        """As much of `forward` as the residuals need."""
        wanted = [self.block, *(self._batch.outer[n] for n, _, _ in self.last)]
        return Batch(remove_dead_operations(self.forward.operations, wanted), self.forward.outer)

    @cached_property
    def backward(self) -> tuple[Batch | None, list[int]]:
        """The adjoints, or None if there are none, and the outer slots whose shadows they use.

        The batch's outer slots are those shadows, the `first` and `last` parts, and the block.
        """
        frozen = {value: value.slot.like() for value in self._frozen}
        saved = {value: (slot, 0) for value, slot in frozen.items()}
        saved |= {value: (self.block, offset) for value, offset in self._stored.items()}
        shadows = {slot: slot.like() for slot in self._liveness.last_use}
        operations: list[Operation] = []
        for n, kernel in reversed([*enumerate(self._kernels)]):
            plan, slots, offsets, *_ = operation = self._batch.operations[n]
            if isinstance(plan, Exchange) and plan.is_float:  # it is its own transpose
                operations.append(operation._replace(slots=(shadows[slots[0]],)))
            if not (kernel and (adjoint := kernel.adjoint).operands):
                continue
            primal: dict[int, tuple[Slot, int]] = {}
            for members, is_written in adjoint.needs:
                place = saved.get(value := self._value_at(n, members[0]), (value.slot, 0))
                if is_written:
                    start, stop = operation.span(*members)
                    scratch, source = Slot(stop - start, plan.backend), (place[0], place[1] + start)
                    operations.append(operation.fill(stop - start, (scratch, 0), source))
                    place = scratch, -start
                primal |= dict.fromkeys(members, place)
            for members in adjoint.scratch:
                start, stop = operation.span(*members)
                primal |= dict.fromkeys(members, (Slot(stop - start, plan.backend), -start))
            origins = adjoint.origins
            unplaced = operation._replace(
                plan=adjoint, offsets=tuple(offsets[m] for m, _ in origins)
            )
            places = [
                (shadows[slots[m]], 0) if is_shadow else primal[m] for m, is_shadow in origins
            ]
            operations.append(unplaced.moved(places))
        touched = {slot for operation in operations for slot in operation.slots}
        used = [n for n, slot in enumerate(self._batch.outer) if shadows[slot] in touched]
        outer = [*(shadows[self._batch.outer[n]] for n in used), *frozen.values()]
        if self.block.nbytes:
            outer.append(self.block)
        return Batch(operations, outer) if operations else None, used
