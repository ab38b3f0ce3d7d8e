"""`Batch`, a list of operations that runs as one command list, and `Replay`, one run of it."""

from __future__ import annotations

import functools
import struct
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from undertow.kernels.arrays.array import Array
from undertow.kernels.backends.cpu.runtime.backend import HOST
from undertow.kernels.compiler.analysis.footprints import Footprint
from undertow.kernels.core.layout import Layout
from undertow.kernels.memory.backend import CommandList
from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.memory.transfer import addresses, all_in_backend, run_with_transfers
from undertow.kernels.runtime.plan import Plan
from undertow.kernels.runtime.recorder import Collective, Launch, Recorder, recorder_for
from undertow.kernels.runtime.timing import Profile, current_timer

from .liveness import Liveness
from .lowering import lower
from .operations import WORD, Exchange, Fill, Operation, Slot, byte_layout
from .passes import PASSES, PASSES_WITH_OVERLAP, are_passes_on, optimise
from .printer import print_operations, verify

#: A use of memory: its position among the buffers, a byte offset, a layout and the cells touched.
Use: TypeAlias = tuple[int, int, Layout, Footprint]


class Batch:
    """A sequence of one or more operations on one back end, which runs without Python in between.

    Each run supplies a buffer for each of the `outer` slots. Any other slot is one of the run's
    numbers, or a temporary that starts as zeros.

    Attributes
    ----------
    writes : list of int
        The positions of the outer slots that it writes.
    ranks : Ranks or None
        The ranks that it communicates with, if any.
    can_wait : bool
        Whether it may be queued and run later: it runs on the CPU, cannot fail, and does not
        communicate.
    """

    def __init__(self, operations: Sequence[Operation], outer: Sequence[Slot]) -> None:
        verify(operations, outer)
        self.operations, self.outer = operations, outer
        self.backend, self.arch = operations[0].plan.backend, operations[0].arch
        self.derived: dict[Any, Any] = {}  # a cache for other layers, such as its derivatives
        self.positions = {slot: n for n, slot in enumerate(outer)}
        written = {slot for operation in operations for slot in operation.written}
        self.writes = [n for n, slot in enumerate(outer) if slot in written]
        self.written_bytes = sum(slot.nbytes for slot in written)
        plans = [operation.plan for operation in operations]
        self.ranks = next((p.collective.ranks for p in plans if isinstance(p, Exchange)), None)
        self.can_wait = self.backend is HOST and not any(plan.has_effects for plan in plans)
        # A lone operation on outer slots needs no command list.
        is_direct = len(plans) == 1 and self.positions.keys() >= set(operations[0].slots)
        self._direct = [*map(self.positions.__getitem__, operations[0].slots)] if is_direct else []
        self._command_lists: dict[tuple[bool, bool], CommandList] = {}
        self._pack = struct.Struct(f"{len(outer)}q").pack

    @staticmethod
    def shared(operations: Sequence[Operation], outer: Sequence[Slot]) -> Batch:
        """Return a batch of these operations, which an earlier call may have planned already."""
        ids = {slot: n for n, slot in enumerate(outer)}
        numbered = [
            (op.plan, tuple([ids.setdefault(slot, len(ids)) for slot in op.slots]), *op[2:])
            for op in operations
        ]
        slots: list[Any] = [
            (s.nbytes, s.backend, s.number if n >= len(outer) else None) for s, n in ids.items()
        ]
        return _interned(tuple(numbered), tuple(slots), len(outer))

    def __str__(self) -> str:
        return print_operations(self.operations, self.outer)

    @cached_property
    def liveness(self) -> Liveness:
        """When the contents of each slot matter."""
        return Liveness(self.operations)

    @cached_property
    def dtypes(self) -> list[np.dtype[Any]]:
        """The type of the elements in each outer slot."""
        found = {
            slot: layout.dtype
            for plan, slots, *_ in self.operations
            for slot, layout in zip(slots, plan.layouts, strict=True)
        }
        return [found[slot] for slot in self.outer]

    @cached_property
    def uses(self) -> list[Use]:
        """The cells of the outer slots that the batch as a whole reads and overwrites."""
        if self._direct:
            plan, _, offsets, *_ = self.operations[0]
            return [*zip(self._direct, offsets, plan.layouts, plan.footprints, strict=True)]
        uses = []
        for n, slot in enumerate(self.outer):
            whole = ((layout := byte_layout(slot.nbytes)).limits,)
            is_read, is_replaced = slot in self.liveness.inputs, slot in self.liveness.replaced
            uses.append(
                (n, 0, layout, Footprint(whole if is_read else (), whole if is_replaced else ()))
            )
        return uses

    @cached_property
    def _written(self) -> list[tuple[int, int, int, bool]]:
        """Each written outer slot's position and range of bytes, and whether it is replaced."""
        ends: dict[Slot, list[int]] = {}
        replaced, may_have_stopped = set(self.liveness.replaced), False
        for operation in self.operations:
            for n in operation.plan.writes:
                ends.setdefault(operation.slots[n], []).extend(operation.span(n))
            # A failed run-time check stops the batch after the launch in which it happens.
            replaced.difference_update(operation.written if may_have_stopped else ())
            may_have_stopped |= operation.plan.has_effects
        slots = zip(self.writes, map(self.outer.__getitem__, self.writes), strict=True)
        return [(n, min(ends[slot]), max(ends[slot]), slot in replaced) for n, slot in slots]

    def command_list(self, may_overlap: bool, is_timed: bool) -> CommandList:
        """Return the command list that runs the batch, after the passes.

        The outer slots `may_overlap` if any is a NumPy or CuPy array, which rules out most passes.
        """
        if (found := self._command_lists.get((may_overlap, is_timed))) is not None:
            return found
        passes = PASSES_WITH_OVERLAP if may_overlap else PASSES
        verify(operations := optimise(self.operations, self.positions, passes), self.outer)
        commands = self.backend.command_list(self.arch.threads)

        def add_timer(operation: Operation) -> None:
            if is_timed:
                commands.call(lambda: cast(Profile, current_timer()).stop(operation.plan), ())

        lower(operations, self.outer, commands, add_timer)
        if are_passes_on() and not (may_overlap or is_timed):
            commands.fuse()
        return self._command_lists.setdefault((may_overlap, is_timed), commands)

    def run(self, sources: Sequence[Any], origins: Sequence[int], numbers: bytes) -> None:
        """Run the batch. Each outer slot starts at its origin, a byte offset, in its source."""
        plan, _, offsets, _, arch = first = self.operations[0]
        if (direct := self._direct) and not isinstance(plan, Fill):
            placed = [origins[n] + offset for n, offset in zip(direct, offsets, strict=True)]
            return plan.run(
                [sources[n] for n in direct], placed, first.packed_scalars(numbers), arch
            )
        if not all_in_backend(self.backend, sources):
            return run_with_transfers(
                self.backend, sources, self.writes, lambda s: self.run(s, origins, numbers)
            )
        timer = current_timer()
        may_overlap = True in [source.borrowed for source in sources]
        commands = self.command_list(may_overlap, timer is not None)
        # The first run compiles, so it may well be interrupted before it has replaced anything.
        will_finish = commands.has_run
        for n, start, stop, replaces in self._written:
            sources[n].before_write(origins[n] + start, origins[n] + stop, replaces and will_finish)
        if timer:
            timer.start(self.backend)
        commands.run(self._pack(*addresses(sources, origins)) + numbers)


@functools.lru_cache(maxsize=256)
def _interned(operations: tuple[Any, ...], slots: tuple[Any, ...], outer: int) -> Batch:
    made = [Slot(*fields) for fields in slots]
    return Batch(
        [Operation(plan, tuple([made[n] for n in ids]), *rest) for plan, ids, *rest in operations],
        made[:outer],
    )


class Replay(NamedTuple):
    """One run of a batch, whether or not it has run before: the batch, with a call's data.

    Each outer slot has one of the `buffers`, and starts at that buffer's byte offset in `origins`.
    `numbers` holds the scalars, packed in 64-bit words.
    """

    batch: Batch
    buffers: list[Buffer]
    origins: tuple[int, ...]
    numbers: bytes

    @staticmethod
    def of_launch(launch: Launch) -> Replay:
        """Return a launch as the run of a batch of one operation."""
        plan, buffers, offsets, scalars, arch = launch
        leaders = plan.leaders
        # Operands that overlap share a slot, so their distances are part of the batch.
        distances = leaders and tuple(
            [o - offsets[n] for o, n in zip(offsets, leaders, strict=True)]
        )
        if (found := plan.derived.get(key := (arch, distances))) is None:
            found = plan.derived[key] = _batch_of_one(launch)
        batch, starts = found
        origins = tuple([offsets[n] + start for n, start in starts])
        return Replay(batch, [buffers[n] for n, _ in starts], origins, scalars)

    @staticmethod
    def of_collective(collective: Collective, array: Array) -> Replay:
        """Return a collective operation as the run of a batch of one operation."""
        layout, buffer = array.layout, array.buffer
        slot = Slot(layout.stop - layout.start, buffer.backend)
        plan = Exchange(collective, layout, buffer.backend, array.arch)
        batch = Batch.shared([Operation(plan, (slot,), (-layout.start,), b"", array.arch)], [slot])
        return Replay(batch, [buffer], (array.offset + layout.start,), b"")

    @property
    def key(self) -> Hashable:
        """Something that is equal for runs that differ only in their numbers."""
        return self.batch, self.origins, *self.buffers

    def run(self) -> None:
        """Run the batch, without telling any recorder."""
        self.batch.run(self.buffers, self.origins, self.numbers)

    def submit(self) -> None:
        """Run the batch, or hand it to the current recorder."""
        if (recorder := recorder_for(self.buffers)) is None:
            self.run()
        else:
            recorder.replay(self)

    def hand_over_singly(self, recorder: Recorder) -> None:
        """Hand the operations one at a time to a recorder that must see each of them."""
        batch, buffers, origins, numbers = self
        held = dict(zip(batch.outer, buffers, strict=True))
        starts = dict(zip(batch.outer, origins, strict=True))
        for n, operation in enumerate(batch.operations):
            plan, slots, offsets, _, arch = operation
            held |= {slot: slot.new_buffer(numbers) for slot in set(slots).difference(held)}
            used = [held[slot] for slot in slots]
            placed = tuple([starts.get(s, 0) + o for s, o in zip(slots, offsets, strict=True)])
            if isinstance(plan, Exchange):
                recorder.communicate(plan.collective, Array(arch, used[0], placed[0], plan.layout))
            else:
                assert isinstance(plan, Plan)
                recorder.launch(Launch(plan, used, placed, operation.packed_scalars(numbers), arch))
            for slot in {slot for slot in slots if batch.liveness.last_use[slot] == n}:
                del held[slot]


def _batch_of_one(launch: Launch) -> tuple[Batch, list[tuple[int, int]]]:
    """Return a launch's batch and, for each slot, an operand and the slot's offset from it."""
    plan, _, offsets, scalars, arch = launch
    leaders = plan.leaders or range(len(offsets))
    whole = Operation(plan, (), offsets, range(len(scalars) // WORD), arch)
    spans = {n: whole.span(*(m for m, k in enumerate(leaders) if k == n)) for n in leaders}
    slots = {n: Slot(stop - start, plan.backend) for n, (start, stop) in spans.items()}
    operation = whole.moved([(slots[n], -spans[n][0]) for n in leaders])
    return Batch([operation], [*slots.values()]), [(n, spans[n][0] - offsets[n]) for n in slots]
