"""Consecutive launches of a program, over slots that each replay fills with buffers."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from undertow.kernels.arrays.architectures import Architecture
from undertow.kernels.backends.cpu.runtime.backend import HOST
from undertow.kernels.compiler.analysis.footprints import Footprint
from undertow.kernels.core.layout import Layout, layout_of
from undertow.kernels.memory.backend import Backend, CommandList
from undertow.kernels.memory.buffers import Buffer, Tag
from undertow.kernels.memory.coverage import Coverage
from undertow.kernels.memory.places import TABLE, WORKSPACE, Place
from undertow.kernels.memory.storage import bytes_at
from undertow.kernels.memory.transfer import addresses, are_in, visit
from undertow.kernels.runtime.plan import Launch, Plan
from undertow.kernels.runtime.recorder import recorder_for

WORD = 8  # the bytes that each of a call's numbers takes


@dataclass(eq=False)
class Slot:
    """Memory that a program uses: part of a buffer, or the `number`th number of a call."""

    nbytes: int
    backend: Backend = HOST  # where it was first met
    number: int | None = None

    def zeros(self) -> Buffer:
        return Buffer.new(self.nbytes, self.backend)

    def holding(self, numbers: bytes) -> Buffer:
        assert self.number is not None
        word = np.frombuffer(numbers, np.uint8, self.nbytes, WORD * self.number)
        buffer = Buffer.new(self.nbytes, HOST, zeroed=False)
        buffer.before_write(0, self.nbytes)
        bytes_at(buffer.address, self.nbytes)[:] = word
        return buffer


class SlotLaunch(NamedTuple):
    """A `Launch`, with offsets that count from the start of each slot."""

    plan: Plan
    slots: tuple[Slot, ...]
    offsets: tuple[int, ...]
    scalars: bytes
    arch: Architecture

    @property
    def written(self) -> list[Slot]:
        return [self.slots[n] for n in self.plan.writes]

    def span(self, *members: int) -> tuple[int, int]:
        return self.plan.span(members, self.offsets)


class Batch:
    """Each replay supplies the `outer` slots. Any others are numbers, or temporaries of zeros."""

    def __init__(self, launches: Sequence[SlotLaunch], outer: Sequence[Slot]) -> None:
        self.launches, self.outer = launches, outer
        self.backend, self.threads = launches[0].plan.backend, launches[0].arch.threads
        self.is_compiled = all(
            launch.plan.backend is self.backend and not launch.plan.executable.is_watched
            for launch in launches
        )
        self.pack = struct.Struct(f"{len(outer)}q").pack
        self.derived: dict[Any, Any] = {}  # for whatever others work out from this batch
        self.first_use = {
            s: n for n, launch in reversed([*enumerate(launches)]) for s in launch.slots
        }
        self._last_use = {slot: n for n, launch in enumerate(launches) for slot in launch.slots}

        tags = self._tags = {slot: Tag(slot.nbytes, HOST) for slot in self._last_use}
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
        # A fault stops the batch, but not the launch that it happens in.
        faulty = [n for n, launch in enumerate(launches) if launch.plan.executable.can_fault]
        unsure = (
            {s for launch in launches[faulty[0] + 1 :] for s in launch.written} if faulty else ()
        )
        self._written = [
            (n, min(spans[slot]), max(spans[slot]), slot in self._replaced and slot not in unsure)
            for n, slot in enumerate(outer)
            if slot in spans
        ]

    @cached_property
    def layouts(self) -> list[Layout]:
        """Each outer slot as an array of bytes."""
        return [layout_of(np.dtype(np.uint8), (slot.nbytes,), (0,)) for slot in self.outer]

    @cached_property
    def footprints(self) -> list[Footprint]:
        return [
            Footprint(
                (layout.limits,) * (slot in self._inputs),
                (layout.limits,) * (slot in self._replaced),
            )
            for slot, layout in zip(self.outer, self.layouts, strict=True)
        ]

    @cached_property
    def renewals(self) -> dict[Slot, list[int]]:
        """The launches that begin to replace all of a slot, whose contents are not read again."""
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

    def _uses(self, launch: SlotLaunch) -> list[tuple[Tag, int, Layout, Footprint]]:
        tags, plan = map(self._tags.__getitem__, launch.slots), launch.plan
        return list(zip(tags, launch.offsets, plan.layouts, plan.footprints, strict=True))

    def assemble(self, observer: Observer, stop: int | None = None) -> CommandList:
        """The first `stop` launches, for a table of the outer slots, the observer's entries, and
        the numbers."""
        script = self.backend.command_list(self.threads)
        homes = {slot: Place(n) for n, slot in enumerate(self.outer)}
        places: dict[Slot, Place] = {}
        for n, launch in enumerate(self.launches[:stop]):
            for slot in dict.fromkeys(launch.slots):
                is_temporary = slot not in homes and slot.number is None
                if is_temporary:
                    homes[slot] = script.workspace.take(slot.nbytes)
                elif slot.number is not None:
                    homes[slot] = Place(
                        TABLE, WORD * (len(self.outer) + observer.entries + slot.number)
                    )
                if slot not in places or n in self.renewals[slot]:
                    places[slot] = observer.place(slot, n) or homes[slot]
                if is_temporary and slot in self._inputs:
                    script.zero(places[slot], slot.nbytes)
            observer.before(n, script, places)
            operands = map(Place.plus, map(places.__getitem__, launch.slots), launch.offsets)
            launch.plan.executable.add_to(script, [*operands], launch.scalars, launch.arch.threads)
            for slot in dict.fromkeys(launch.slots):
                if self._last_use[slot] == n and homes[slot].entry == WORKSPACE:
                    script.workspace.give_back(homes[slot])
        return script

    @cached_property
    def _script(self) -> CommandList:
        return self.assemble(Observer())

    def before_writes(self, sources: Sequence[Any], origins: Sequence[int], is_sure: bool) -> None:
        """It `is_sure` to run to the end if all of it is wanted, and it has been compiled."""
        for n, start, stop, replaces in self._written:
            sources[n].before_write(origins[n] + start, origins[n] + stop, replaces and is_sure)

    def run(self, sources: Sequence[Any], origins: Sequence[int], numbers: bytes) -> None:
        """Each outer slot starts at its origin in its source, a `Buffer` if it is written."""
        if not are_in(self.backend, sources):
            return visit(
                self.backend, sources, self.writes, lambda s: self.run(s, origins, numbers)
            )
        self.before_writes(sources, origins, self._script.has_run)
        self._script.run(self.pack(*addresses(sources, origins)) + numbers)

    def one_by_one(
        self, buffers: Sequence[Buffer], origins: Sequence[int], numbers: bytes
    ) -> Iterator[Launch]:
        held = dict(zip(self.outer, buffers, strict=True))
        starts = dict(zip(self.outer, origins, strict=True))
        for n, (plan, slots, offsets, scalars, arch) in enumerate(self.launches):
            for slot in (slot for slot in slots if slot not in held):
                held[slot] = slot.zeros() if slot.number is None else slot.holding(numbers)
            placed = [starts.get(slot, 0) + o for slot, o in zip(slots, offsets, strict=True)]
            yield Launch(plan, [held[slot] for slot in slots], tuple(placed), scalars, arch)
            for slot in {slot for slot in slots if self._last_use[slot] == n}:
                del held[slot]


class Observer:
    """Lets something else save values as a batch runs. As it stands, it saves nothing."""

    entries = 0  # how many entries it adds to the table

    def place(self, slot: Slot, launch: int) -> Place | None:
        """Somewhere else for the contents that begin at this launch, if they must be kept."""
        return None

    def before(self, launch: int, script: CommandList, places: dict[Slot, Place]) -> None:
        """Add any commands that must precede a launch."""


class Replay(NamedTuple):
    """One run of a batch."""

    batch: Batch
    buffers: list[Buffer]
    origins: tuple[int, ...]
    numbers: bytes

    def launches(self) -> Iterator[Launch]:
        return self.batch.one_by_one(self.buffers, self.origins, self.numbers)

    def run(self) -> None:
        if self.batch.is_compiled:
            self.batch.run(self.buffers, self.origins, self.numbers)
        else:
            for launch in self.launches():
                launch.run()

    def submit(self) -> None:
        """Run it, or hand it to the recorder of this context."""
        if (recorder := recorder_for(self.buffers)) is None:
            self.run()
        else:
            recorder.replay(self)
