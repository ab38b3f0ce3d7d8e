"""`Recording`: a captured call of a program, arranged for replay."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

from undertow.kernels.arrays.array import Array
from undertow.kernels.runtime.patterns import Pattern, list_source
from undertow.kernels.runtime.plan import Plan

from .capture import Capture, ProgramError
from .guards import Guards
from .ir.batch import Replay
from .ir.operations import Operation, Slot
from .ir.passes import optimise, remove_dead_operations
from .signature import Signature, merge_borrowed_buffers, sharing
from .stages import BatchStage, Frame, RuleStage, slots_in


class Recording:
    """The stages of one captured call, with the conditions under which they may be replayed."""

    def __init__(
        self,
        signature: Signature,
        guards: Guards,
        capture: Capture,
        arrays: list[Array],
        result: Any,
    ) -> None:
        self.signature, self.guards = signature, guards
        self._captured, self._made, self._result = capture.captured, capture.made, result
        self._given, self._events = capture.given, capture.events
        self._sharing = sharing(arrays, self._captured)
        self._was_disjoint = self._are_disjoint(arrays)
        self._held = {slot: buffer for buffer, slot in self._captured.items()}
        self._calls_rules = capture.calls_rules
        written = {s for e in self._events for s in getattr(e, "written", e.slots)}
        self._written = [n for slot, n, _ in self._given if slot in written]
        # Memory that is both an argument and captured has to be one slot.
        self._moved = {
            slot: (self._captured[arrays[n].buffer], arrays[n].offset + start)
            for slot, n, start in self._given
            if arrays[n].buffer in self._captured
        }

    def _are_disjoint(self, arrays: list[Array]) -> bool:
        """Return whether each array has a writable buffer to itself, which is the common case."""
        buffers = {b for array in arrays if not (b := array.buffer).borrowed and b.writable}
        return len(buffers) == len(arrays) and buffers.isdisjoint(self._captured)

    def match_memory(self, arrays: list[Array]) -> list[Array] | None:
        """Return the arrays to replay on, or None if they overlap differently than they did."""
        if self._was_disjoint and self._are_disjoint(arrays):
            return arrays
        arrays = merge_borrowed_buffers(arrays)
        if sharing(arrays, self._captured) != self._sharing:
            return None
        # The function may read on the host what it has just written through an argument.
        written = (a for a in arrays if any(a.buffer is arrays[n].buffer for n in self._written))
        return None if any(map(self.guards.overlaps_guarded_array, written)) else arrays

    @cached_property
    def fast_path(self) -> Callable[..., Replay | None] | None:
        """A generated function from arguments to a `Replay`, or None unless there is one batch.

        The function returns None for arguments that do not fit.
        """
        stages = [stage for stage, _ in self._stages]
        if len(stages) != 1 or not isinstance(stage := stages[0], BatchStage):
            return None
        if self._result is not None or any(each.borrowed for each in self._sharing):
            return None
        if any(slot in self._made or slot.number is not None for slot in stage.slots):
            return None
        pattern = self.signature.continued()
        buffers = [pattern.let(f"{name}.buffer") for name in pattern.arrays]
        self._require_sharing(pattern, buffers)
        pattern.require(f"{pattern.constant(self.guards.are_unchanged)}()")
        placed = {slot: (pattern.constant(buffer), "0") for slot, buffer in self._held.items()}
        for slot, n, start in self._given:
            placed[slot] = buffers[n], f"{pattern.arrays[n]}.offset + {start}"
        fields = (
            pattern.constant(stage.batch),
            list_source(placed[slot][0] for slot in stage.slots),
            f"({''.join(f'{placed[slot][1]}, ' for slot in stage.slots)})",
            f"{pattern.constant(pattern.pack)}({', '.join(pattern.numbers)})",
        )
        return pattern.function("args, keywords", pattern.named_tuple(Replay, fields))

    def _require_sharing(self, pattern: Pattern, buffers: list[str]) -> None:
        """Add the tests that the arguments' `buffers` are shared just as they were."""
        captured, others = {buffer.tag.serial: buffer for buffer in self._captured}, []
        for n, (leader, distance, _, writable, place) in enumerate(self._sharing):
            name, offset = buffers[n], f"{pattern.arrays[n]}.offset"
            pattern.require(f"{name}.writable is {writable} and not {name}.borrowed")
            if place:
                buffer = pattern.constant(captured[place[0]])
                pattern.require(f"{name} is {buffer} and {offset} == {place[1]}")
            elif leader != n:
                start = f"{pattern.arrays[leader]}.offset"
                pattern.require(f"{name} is {buffers[leader]} and {offset} - {start} == {distance}")
            else:
                others.append(name)
        if others:
            distinct = pattern.let(f"{{{', '.join(others)}}}")
            pattern.require(f"len({distinct}) == {len(others)}")
            pattern.require(f"{pattern.constant(frozenset(self._captured))}.isdisjoint({distinct})")

    def replay(self, arrays: list[Array], numbers: bytes) -> Any:
        """Run every stage on the arrays and packed numbers of a call, and return its result."""
        frame = Frame(self._held)
        frame.made, frame.numbers, frame.origins = self._made, numbers, {}
        for slot, n, start in self._given:
            frame[slot], frame.origins[slot] = arrays[n].buffer, arrays[n].offset + start
        for stage, finished in self._stages:
            stage.run(frame)
            for slot in finished:
                frame.pop(slot, None)
        if self._calls_rules and not self.guards.are_unchanged():
            raise ProgramError(
                f"a rule has changed `{next(self.guards.changes()).label}` during a replay of a "
                "program that reads it; have the rule return the value"
            )
        return None if self._result is None else frame.fill_template(self._result)

    @cached_property
    def _stages(self) -> list[tuple[BatchStage | RuleStage, list[Slot]]]:
        """Each stage, with the slots that the call allocates and can free after that stage."""
        groups: list[Any] = []
        for kind, events in itertools.groupby(self._events, _kind_of_stage):
            run = list(events)
            groups += [[*map(self._merge_slots, run)]] if kind else run
        used = [
            dict.fromkeys(s for event in (g if isinstance(g, list) else [g]) for s in event.slots)
            for g in groups
        ]
        returned = slots_in(self._result)
        users = Counter(itertools.chain(returned, *used))
        last = {slot: n for n, slots in enumerate([*used, returned]) for slot in slots}
        temporary = {s for s, first in self._made.items() if first is None and users[s] == 1}

        stages: list[tuple[BatchStage | RuleStage, list[Slot]]] = []
        for n, (stage, slots) in enumerate(zip(groups, used, strict=True)):
            if isinstance(stage, list):
                outer = [s for s in slots if s.number is None and s not in temporary]
                # What is removed here, before any derivative is taken, has no adjoint either.
                if not (operations := optimise(stage, outer, [remove_dead_operations])):
                    continue
                kept = dict.fromkeys(s for operation in operations for s in operation.slots)
                outer = [*kept] if _runs_alone(stage[0]) else [s for s in outer if s in kept]
                stage = BatchStage(operations, outer)
            stages.append((stage, [s for s in stage.slots if s in self._made and last[s] == n]))
        return stages

    def _merge_slots(self, operation: Any) -> Any:
        """Redirect an operation from an argument's slot to a captured one for the same memory."""
        return operation.moved([self._moved.get(slot, (slot, 0)) for slot in operation.slots])


def _runs_alone(operation: Operation) -> bool:
    """Return whether a launch is checked for races as it runs, so no command list can hold it."""
    return isinstance(operation.plan, Plan) and operation.plan.executable.checks_races


def _kind_of_stage(event: Operation | RuleStage) -> object:
    """Return something that is equal for operations that can share a batch, or None for a rule."""
    if isinstance(event, RuleStage):
        return None
    return object() if _runs_alone(event) else event.plan.backend
