"""Batches: consecutive launches of a program that replay as one command list.

A batch refers to memory by `Slot`, and each replay fills the slots with that call's buffers.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from undertow.kernels.arrays.array import Architecture
from undertow.kernels.backends.cpu.runtime.backend import HOST
from undertow.kernels.compiler.analysis.footprints import Footprint
from undertow.kernels.core.layout import Layout, layout_of
from undertow.kernels.memory.backend import Backend, CommandList
from undertow.kernels.memory.buffers import Buffer, BufferId
from undertow.kernels.memory.coverage import Coverage
from undertow.kernels.memory.places import TABLE, WORKSPACE, Place
from undertow.kernels.memory.storage import bytes_at
from undertow.kernels.memory.transfer import addresses, all_in_backend, run_with_transfers
from undertow.kernels.runtime.plan import Plan
from undertow.kernels.runtime.recorder import Launch, recorder_for

WORD = 8  # the bytes that each of a call's numbers takes


@dataclass(eq=False)
class Slot:
    """A variable for memory that a program uses.

    It stands for part of a buffer or, if `number` is set, for that one of the call's numeric
    arguments.
    """

    nbytes: int
    backend: Backend = HOST  # where its buffer was when the program was recorded
    number: int | None = None

    def zeros(self) -> Buffer:
        """Return a new buffer of zeros for this slot."""
        return Buffer.new(self.nbytes, self.backend)

    def number_buffer(self, numbers: bytes) -> Buffer:
        """Return a new buffer with this slot's number, taken from a call's packed numbers."""
        assert self.number is not None
        word = np.frombuffer(numbers, np.uint8, self.nbytes, WORD * self.number)
        buffer = Buffer.new(self.nbytes, HOST, zeroed=False)
        buffer.before_write(0, self.nbytes)
        bytes_at(buffer.address, self.nbytes)[:] = word
        return buffer


class SlotLaunch(NamedTuple):
    """A recorded `Launch`, which has slots in place of buffers and offsets within those."""

    plan: Plan
    slots: tuple[Slot, ...]
    offsets: tuple[int, ...]
    scalars: bytes
    arch: Architecture

    @property
    def written(self) -> list[Slot]:
        """The slots that the launch writes."""
        return [self.slots[n] for n in self.plan.writes]

    def span(self, *members: int) -> tuple[int, int]:
        """Return the range of bytes that some operands cover in the slot that they share."""
        return self.plan.span(members, self.offsets)


class Batch:
    """A sequence of launches that runs without Python in between.

    Each replay supplies buffers for the `outer` slots. Any other slot is a number, or a temporary
    that starts as zeros.
    """

    def __init__(self, launches: Sequence[SlotLaunch], outer: Sequence[Slot]) -> None:
        self.launches, self.outer = launches, outer
        self.backend, self.threads = launches[0].plan.backend, launches[0].arch.threads
        self.is_compiled = all(
            launch.plan.backend is self.backend and not launch.plan.executable.checks_races
            for launch in launches
        )
        self.pack = struct.Struct(f"{len(outer)}q").pack
        self.derived: dict[Any, Any] = {}  # a cache for other layers, such as its derivatives
        self.first_use = {
            s: n for n, launch in reversed([*enumerate(launches)]) for s in launch.slots
        }
        self._last_use = {slot: n for n, launch in enumerate(launches) for slot in launch.slots}

        tags = self._tags = {slot: BufferId(slot.nbytes, HOST) for slot in self._last_use}
        coverage = Coverage()
        spans: dict[Slot, list[int]] = {}
        for launch in launches:
            plan, slots, uses = launch.plan, launch.slots, self._uses(launch)
            for use in uses:
                coverage.read(*use)
            for n in plan.writes:
                coverage.write(*uses[n])
                spans.setdefault(slots[n], []).extend(launch.span(n))
        self._inputs = {slot for slot, tag in tags.items() if tag in coverage.inputs}
        self._replaced = {slot for slot, tag in tags.items() if tag in coverage.replaced}
        self.writes = [n for n, slot in enumerate(outer) if slot in spans]
        # A failed run-time check stops the batch after the launch in which it happens.
        faulty = [n for n, launch in enumerate(launches) if launch.plan.executable.can_fault]
        may_be_unwritten = (
            {s for launch in launches[faulty[0] + 1 :] for s in launch.written} if faulty else ()
        )
        self._written = [
            (
                n,
                min(spans[slot]),
                max(spans[slot]),
                slot in self._replaced and slot not in may_be_unwritten,
            )
            for n, slot in enumerate(outer)
            if slot in spans
        ]

    @cached_property
    def layouts(self) -> list[Layout]:
        """The layout of each outer slot, seen as an array of bytes."""
        return [layout_of(np.dtype(np.uint8), (slot.nbytes,), (0,)) for slot in self.outer]

    @cached_property
    def footprints(self) -> list[Footprint]:
        """Whether the batch as a whole reads, and whether it replaces, each outer slot."""
        return [
            Footprint(
                (layout.limits,) * (slot in self._inputs),
                (layout.limits,) * (slot in self._replaced),
            )
            for slot, layout in zip(self.outer, self.layouts, strict=True)
        ]

    @cached_property
    def full_overwrites(self) -> dict[Slot, list[int]]:
        """For each slot, the launches at which its old contents die.

        From each such launch on, all of the slot is overwritten before any of it is read.
        """
        found: dict[Slot, list[int]] = {slot: [] for slot in self._tags}
        begun: dict[Slot, tuple[int, Coverage]] = {}
        for n, launch in enumerate(self.launches):
            uses = self._uses(launch)
            for slot in launch.written:
                begun.setdefault(slot, (n, Coverage()))
            for slot, use in zip(launch.slots, uses, strict=True):
                if slot in begun and begun[slot][1].read(*use):
                    del begun[slot]
            for m in launch.plan.writes:
                if (slot := launch.slots[m]) in begun:
                    begun[slot][1].write(*uses[m])
                    if begun[slot][1].replaced:
                        found[slot].append(begun.pop(slot)[0])
        return found

    def _uses(self, launch: SlotLaunch) -> list[tuple[BufferId, int, Layout, Footprint]]:
        tags, plan = map(self._tags.__getitem__, launch.slots), launch.plan
        return list(zip(tags, launch.offsets, plan.layouts, plan.footprints, strict=True))

    def assemble(self, observer: Observer, stop: int | None = None) -> CommandList:
        """Build the command list for the first `stop` launches.

        The table that it runs with holds the addresses of the outer slots, then the observer's
        entries, and then the call's numbers.
        """
        commands = self.backend.command_list(self.threads)
        default_places = {slot: Place(n) for n, slot in enumerate(self.outer)}
        places: dict[Slot, Place] = {}
        for n, launch in enumerate(self.launches[:stop]):
            for slot in dict.fromkeys(launch.slots):
                is_temporary = slot not in default_places and slot.number is None
                if is_temporary:
                    default_places[slot] = commands.workspace.take(slot.nbytes)
                elif slot.number is not None:
                    default_places[slot] = Place(
                        TABLE, WORD * (len(self.outer) + observer.entries + slot.number)
                    )
                if slot not in places or n in self.full_overwrites[slot]:
                    places[slot] = observer.place(slot, n) or default_places[slot]
                if is_temporary and slot in self._inputs:
                    commands.zero(places[slot], slot.nbytes)
            observer.before(n, commands, places)
            operands = map(Place.plus, map(places.__getitem__, launch.slots), launch.offsets)
            launch.plan.executable.add_to(
                commands, [*operands], launch.scalars, launch.arch.threads
            )
            for slot in dict.fromkeys(launch.slots):
                if self._last_use[slot] == n and default_places[slot].entry == WORKSPACE:
                    commands.workspace.release(default_places[slot])
        return commands

    @cached_property
    def _commands(self) -> CommandList:
        return self.assemble(Observer())

    def before_writes(
        self, sources: Sequence[Any], origins: Sequence[int], will_finish: bool
    ) -> None:
        """Call `before_write` on each buffer that the batch writes.

        `will_finish` says that the batch is sure to run to its end: all of it is wanted, and its
        code has already been compiled.
        """
        for n, start, stop, replaces in self._written:
            sources[n].before_write(origins[n] + start, origins[n] + stop, replaces and will_finish)

    def run(self, sources: Sequence[Any], origins: Sequence[int], numbers: bytes) -> None:
        """Run the batch. Each outer slot starts at its origin, a byte offset, in its source."""
        if not all_in_backend(self.backend, sources):
            return run_with_transfers(
                self.backend, sources, self.writes, lambda s: self.run(s, origins, numbers)
            )
        self.before_writes(sources, origins, self._commands.has_run)
        self._commands.run(self.pack(*addresses(sources, origins)) + numbers)

    def as_launches(
        self, buffers: Sequence[Buffer], origins: Sequence[int], numbers: bytes
    ) -> Iterator[Launch]:
        """Yield the batch as ordinary launches, for a recorder that must see each one."""
        held = dict(zip(self.outer, buffers, strict=True))
        starts = dict(zip(self.outer, origins, strict=True))
        for n, (plan, slots, offsets, scalars, arch) in enumerate(self.launches):
            for slot in (slot for slot in slots if slot not in held):
                held[slot] = slot.zeros() if slot.number is None else slot.number_buffer(numbers)
            placed = [starts.get(slot, 0) + o for slot, o in zip(slots, offsets, strict=True)]
            yield Launch(plan, [held[slot] for slot in slots], tuple(placed), scalars, arch)
            for slot in {slot for slot in slots if self._last_use[slot] == n}:
                del held[slot]


class Observer:
    """A hook by which `ad` saves values while a batch runs. This base class saves nothing."""

    entries = 0  # how many entries it adds to the table

    def place(self, slot: Slot, launch: int) -> Place | None:
        """Return other memory for the contents that a slot gets at this launch, to keep them."""
        return None

    def before(self, launch: int, commands: CommandList, places: dict[Slot, Place]) -> None:
        """Add any commands that must precede a launch."""


class Replay(NamedTuple):
    """One run of a batch: the batch, with the buffers and numbers of a call."""

    batch: Batch
    buffers: list[Buffer]
    origins: tuple[int, ...]
    numbers: bytes

    def launches(self) -> Iterator[Launch]:
        """Return the launches of this run, one at a time."""
        return self.batch.as_launches(self.buffers, self.origins, self.numbers)

    def run(self) -> None:
        """Run the batch, without telling any recorder."""
        if self.batch.is_compiled:
            self.batch.run(self.buffers, self.origins, self.numbers)
        else:
            for launch in self.launches():
                launch.run()

    def submit(self) -> None:
        """Run the batch, or hand it to the current recorder."""
        if (recorder := recorder_for(self.buffers)) is None:
            self.run()
        else:
            recorder.replay(self)
