"""The reverse of a program's batch of launches, planned once and run from compiled code."""

from __future__ import annotations

import bisect
import struct
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from undertow.ad.transforms.derivative import Derivative
from undertow.kernels.extend import (
    HOST_POOL,
    TABLE,
    WORD,
    Batch,
    BufferId,
    CommandList,
    Footprint,
    Layout,
    Observer,
    Place,
    RegionAllocator,
    Slot,
    Source,
    Storage,
    addresses,
    all_in_backend,
    run_with_transfers,
)

from .entries import Shadows


class _Need(NamedTuple):
    """A slot's contents after `version` of the batch's writes to it."""

    slot: Slot
    version: int


class _Use(NamedTuple):
    """An adjoint's use of what it needs, through some of its launch's operands."""

    need: _Need
    members: list[int]
    is_written: bool
    start: int
    stop: int


class BatchDerivative(Observer):
    """The first or last contents of an outer slot are frozen. Other values that an adjoint reads
    go in one block of storage: made there if nothing will change them in place, else copied."""

    entries = 1  # the address of that block

    def __init__(self, batch: Batch, active: tuple[bool, ...]) -> None:
        self._batch = batch
        self._derivatives: list[Derivative | None] = []
        self._activated_by: dict[Slot, int] = {}
        self._writers: dict[Slot, list[int]] = {}
        live = {slot for slot, is_active in zip(batch.outer, active, strict=True) if is_active}
        for n, launch in enumerate(batch.launches):
            flags = tuple([slot in live for slot in launch.slots])
            derivative = Derivative.of(launch.plan, flags) if any(flags) else None
            self._derivatives.append(derivative)
            for slot in {launch.slots[m] for m in derivative.outputs} - live if derivative else ():
                live.add(slot)
                self._activated_by[slot] = n
            for slot in set(launch.written):
                self._writers.setdefault(slot, []).append(n)
        self.activated = [n for n, slot in enumerate(batch.outer) if slot in self._activated_by]
        self.outputs = [n for n in batch.writes if batch.outer[n] in live]
        self._plan_storage()

    @staticmethod
    def of(batch: Batch, active: tuple[bool, ...]) -> BatchDerivative | None:
        """None if the batch leaves nothing active written."""
        if active not in batch.derived:
            new = BatchDerivative(batch, active)
            batch.derived[active] = new if new.outputs else None
        derivative: BatchDerivative | None = batch.derived[active]
        return derivative

    def _uses(self, n: int) -> list[_Use]:
        launch, derivative, uses = self._batch.launches[n], self._derivatives[n], []
        for members, is_written in derivative.adjoint.needs if derivative else ():
            slot = launch.slots[members[0]]
            need = _Need(slot, bisect.bisect_left(self._writers.get(slot, []), n))
            uses.append(_Use(need, members, is_written, *launch.span(*members)))
        return uses

    def _plan_storage(self) -> None:
        outer = {slot: n for n, slot in enumerate(self._batch.outer)}
        spans: dict[_Need, list[int]] = {}
        for n in range(len(self._derivatives)):
            for use in self._uses(n):
                if use.need.slot.number is None:
                    spans.setdefault(use.need, []).extend((use.start, use.stop))
        self._block = RegionAllocator(len(outer))
        self._stored: dict[_Need, Place] = {}  # where the start of each slot would be
        self._made_in_block: dict[tuple[Slot, int], Place] = {}
        self._copies: dict[int, list[tuple[_Need, int, int]]] = {}
        self._stop = 0  # this many launches make everything that is needed
        first, last = {}, {}
        for need, ends in spans.items():
            (slot, version), start, stop = need, min(ends), max(ends)
            writers = self._writers.get(slot, [])
            if slot in outer and version == 0:
                first[need] = outer[slot], start, stop
            elif slot in outer and version == len(writers):
                last[need] = outer[slot], start, stop
                self._stop = max(self._stop, writers[-1] + 1)
            elif (beginning := self._beginning(need, slot in outer)) is not None:
                place = self._block.take(slot.nbytes)
                self._stored[need] = self._made_in_block[slot, beginning] = place
                self._stop = max(self._stop, writers[version - 1] + 1)
            else:
                self._stored[need] = self._block.take(stop - start).plus(-start)
                self._copies.setdefault(writers[version], []).append((need, start, stop))
                self._stop = max(self._stop, writers[version] + 1)
        self._frozen = [*first, *last]
        self._first, self._last = [*first.values()], [*last.values()]
        self.reads_in_reverse, self.runs_to_keep = bool(spans), bool(self._stop)

    def _beginning(self, need: _Need, is_outer: bool) -> int | None:
        """The launch that began these contents, if they end by being dropped or wholly replaced."""
        (slot, version), renewals = need, self._batch.renewals[need.slot]
        writers = self._writers[slot]
        if version == 0 or (version < len(writers) and writers[version] not in renewals):
            return None
        earlier = [n for n in renewals if n <= writers[version - 1]]
        return max(earlier, default=None if is_outer else self._batch.first_use[slot])

    def place(self, slot: Slot, launch: int) -> Place | None:
        return self._made_in_block.get((slot, launch))

    def before(self, launch: int, script: CommandList, places: dict[Slot, Place]) -> None:
        for need, start, stop in self._copies.get(launch, ()):
            script.copy(self._stored[need].plus(start), places[need.slot].plus(start), stop - start)

    @cached_property
    def _forward(self) -> CommandList:
        return self._batch.assemble(self)

    @cached_property
    def _forward_to_keep(self) -> CommandList:
        return self._batch.assemble(self, self._stop)

    def keep(self, sources: Sequence[Source], origins: Sequence[int]) -> list[Any]:
        """The block of storage, then what is frozen."""
        nbytes = self._block.nbytes
        block = self._batch.backend.allocate(nbytes) if nbytes else _NO_BLOCK
        return [block, *_frozen(self._first, sources, origins)]

    def run(
        self, entry: BatchEntry, sources: Sequence[Source], kept: list[Any], only_to_keep: bool
    ) -> None:
        batch, origins = self._batch, entry.offsets
        if not all_in_backend(batch.backend, sources):
            return run_with_transfers(
                batch.backend,
                sources,
                batch.writes,
                lambda s: self.run(entry, s, kept, only_to_keep),
            )
        script = self._forward_to_keep if only_to_keep else self._forward
        batch.before_writes(sources, origins, script.has_run and not only_to_keep)
        table = batch.pack(*addresses(sources, origins)) + _pack_word(kept[0].address)
        script.run(table + entry.numbers)
        if self._last:
            kept += _frozen(self._last, sources, origins)

    @cached_property
    def _backward(self) -> tuple[CommandList, list[int], list[int]]:
        """For a table of the outer slots' shadows, the block, what is frozen, and the numbers.

        Also the outer slots whose shadows it uses, and the one that each frozen part belongs to.
        """
        batch, script = self._batch, self._batch.backend.command_list(self._batch.threads)
        outer = {slot: n for n, slot in enumerate(batch.outer)}
        saved = {need: Place(len(outer) + 1 + n) for n, need in enumerate(self._frozen)}
        saved |= self._stored
        first_number = len(outer) + 1 + len(self._frozen)
        shadows: dict[Slot, Place] = {}

        for n, derivative in reversed([*enumerate(self._derivatives)]):
            launch = batch.launches[n]
            if derivative is None or not derivative.adjoint.operands:
                continue
            primal: dict[int, Place] = {}
            scratch = []
            for need, members, is_written, start, stop in self._uses(n):
                number = need.slot.number
                place = (
                    saved[need] if number is None else Place(TABLE, WORD * (first_number + number))
                )
                if is_written:
                    scratch.append(script.workspace.take(stop - start))
                    script.copy(scratch[-1], place.plus(start), stop - start)
                    place = scratch[-1].plus(-start)
                primal |= dict.fromkeys(members, place)
            for members in derivative.adjoint.scratch:
                start, stop = launch.span(*members)
                scratch.append(script.workspace.take(stop - start))
                primal |= dict.fromkeys(members, scratch[-1].plus(-start))
            places = []
            for m, is_shadow in derivative.adjoint.origins:
                slot = launch.slots[m]
                if is_shadow and slot not in shadows:
                    if slot in outer:
                        shadows[slot] = Place(outer[slot])
                    else:
                        shadows[slot] = script.workspace.take(slot.nbytes)
                        script.zero(shadows[slot], slot.nbytes)
                places.append((shadows[slot] if is_shadow else primal[m]).plus(launch.offsets[m]))
            derivative.adjoint.executable.add_to(
                script, places, launch.scalars, launch.arch.threads
            )
            for slot in dict.fromkeys(launch.slots):
                if slot not in outer and slot in shadows and self._activated_by[slot] == n:
                    scratch.append(shadows[slot])
            for place in scratch:
                script.workspace.release(place)
        used = [n for slot, n in outer.items() if slot in shadows]
        return script, used, [n for n, _, _ in self._first + self._last]

    def reverse(self, entry: BatchEntry, kept: list[Any], shadows: Shadows) -> None:
        tags, origins = entry.tags, entry.offsets
        if not shadows.keys().isdisjoint(map(tags.__getitem__, self.outputs)):
            script, used, owners = self._backward
            table, backend = [0] * len(tags), self._batch.backend
            if not all_in_backend(backend, kept[1:]):
                kept = [kept[0], *(frozen.on_backend(backend) for frozen in kept[1:])]
            for n in used:
                table[n] = shadows.on(backend, tags[n]).address + origins[n]
            table += addresses(kept, [0, *map(origins.__getitem__, owners)])
            script.run(struct.pack(f"{len(table)}q", *table) + entry.numbers)
        for n in self.activated:
            shadows.pop(tags[n], None)


_NO_BLOCK = Storage(HOST_POOL, 0)
_pack_word = struct.Struct("q").pack


def _frozen(
    parts: list[tuple[int, int, int]], sources: Sequence[Source], origins: Sequence[int]
) -> list[Any]:
    return [sources[n].freeze(origins[n] + start, origins[n] + stop) for n, start, stop in parts]


class BatchEntry(NamedTuple):
    batch: Batch
    tags: tuple[BufferId, ...]
    offsets: tuple[int, ...]
    numbers: bytes
    derivative: BatchDerivative | None

    @property
    def layouts(self) -> Sequence[Layout]:
        return self.batch.layouts

    @property
    def footprints(self) -> Sequence[Footprint]:
        return self.batch.footprints

    @property
    def writes(self) -> Sequence[int]:
        return self.batch.writes

    @property
    def reads_in_reverse(self) -> bool:
        return self.derivative is not None and self.derivative.reads_in_reverse

    @property
    def runs_to_keep(self) -> bool:
        return self.derivative is not None and self.derivative.runs_to_keep

    def keep(self, sources: Sequence[Source]) -> list[Any] | None:
        return self.derivative.keep(sources, self.offsets) if self.derivative else None

    def run(self, sources: Sequence[Source], kept: Any = None, only_to_keep: bool = False) -> None:
        if kept is None or self.derivative is None:
            self.batch.run(sources, self.offsets, self.numbers)
        else:
            self.derivative.run(self, sources, kept, only_to_keep)

    def reverse(self, kept: list[Any], shadows: Shadows) -> None:
        assert self.derivative is not None
        self.derivative.reverse(self, kept, shadows)
