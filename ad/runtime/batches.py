"""The reverse of a program's batch of launches, which is planned once and runs without Python."""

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

from .shadows import Shadows


class _Need(NamedTuple):
    """A slot's contents after `version` of the batch's writes to it."""

    slot: Slot
    version: int


class _Use(NamedTuple):
    """One adjoint's read of a `_Need`, through the operands in `members`."""

    need: _Need
    members: list[int]
    is_written: bool
    start: int
    stop: int


class BatchDerivative(Observer):
    """The plan for saving a batch's residuals and running its adjoints.

    The initial or final contents of an outer slot are saved by freezing its buffer. Other values
    that an adjoint reads go in one block of storage. They are computed there if nothing will
    change them in place, and are otherwise copied there.
    """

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
            if derivative is not None:
                derivative.expect_reverse(launch.arch.threads)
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
        """Return the cached derivative, or None if the batch writes nothing active."""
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
        self.reads_in_reverse, self.must_run_to_save = bool(spans), bool(self._stop)

    def _beginning(self, need: _Need, is_outer: bool) -> int | None:
        """Return the launch that began these contents, if they are never changed in place."""
        (slot, version), full_overwrites = need, self._batch.full_overwrites[need.slot]
        writers = self._writers[slot]
        if version == 0 or (version < len(writers) and writers[version] not in full_overwrites):
            return None
        earlier = [n for n in full_overwrites if n <= writers[version - 1]]
        return max(earlier, default=None if is_outer else self._batch.first_use[slot])

    def place(self, slot: Slot, launch: int) -> Place | None:
        """Return the place in the block for a value that is computed there, or None."""
        return self._made_in_block.get((slot, launch))

    def before(self, launch: int, commands: CommandList, places: dict[Slot, Place]) -> None:
        """Add commands that copy to the block any values that a launch will overwrite."""
        for need, start, stop in self._copies.get(launch, ()):
            commands.copy(
                self._stored[need].plus(start), places[need.slot].plus(start), stop - start
            )

    @cached_property
    def _forward(self) -> CommandList:
        return self._batch.assemble(self)

    @cached_property
    def _forward_to_save(self) -> CommandList:
        return self._batch.assemble(self, self._stop)

    def save_residuals(self, sources: Sequence[Source], origins: Sequence[int]) -> list[Any]:
        """Return a new block of storage, followed by the frozen inputs."""
        nbytes = self._block.nbytes
        block = self._batch.backend.allocate(nbytes) if nbytes else _NO_BLOCK
        return [block, *_frozen(self._first, sources, origins)]

    def run(
        self, entry: BatchEntry, sources: Sequence[Source], residuals: list[Any], only_to_save: bool
    ) -> None:
        """Run the batch, filling the block, and add the frozen outputs to `residuals`."""
        batch, origins = self._batch, entry.offsets
        if not all_in_backend(batch.backend, sources):
            return run_with_transfers(
                batch.backend,
                sources,
                batch.writes,
                lambda s: self.run(entry, s, residuals, only_to_save),
            )
        commands = self._forward_to_save if only_to_save else self._forward
        batch.before_writes(sources, origins, commands.has_run and not only_to_save)
        table = batch.pack(*addresses(sources, origins)) + _pack_word(residuals[0].address)
        commands.run(table + entry.numbers)
        if self._last:
            residuals += _frozen(self._last, sources, origins)

    @cached_property
    def _backward(self) -> tuple[CommandList, list[int], list[int]]:
        """The commands of the reverse sweep, and two lists of outer slots.

        The commands take a table of the outer slots' shadows, the block, the frozen buffers and
        the numbers. The lists give the slots whose shadows are used, and each frozen buffer's slot.
        """
        batch, commands = self._batch, self._batch.backend.command_list(self._batch.threads)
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
                    scratch.append(commands.workspace.take(stop - start))
                    commands.copy(scratch[-1], place.plus(start), stop - start)
                    place = scratch[-1].plus(-start)
                primal |= dict.fromkeys(members, place)
            for members in derivative.adjoint.scratch:
                start, stop = launch.span(*members)
                scratch.append(commands.workspace.take(stop - start))
                primal |= dict.fromkeys(members, scratch[-1].plus(-start))
            places = []
            for m, is_shadow in derivative.adjoint.origins:
                slot = launch.slots[m]
                if is_shadow and slot not in shadows:
                    if slot in outer:
                        shadows[slot] = Place(outer[slot])
                    else:
                        shadows[slot] = commands.workspace.take(slot.nbytes)
                        commands.zero(shadows[slot], slot.nbytes)
                places.append((shadows[slot] if is_shadow else primal[m]).plus(launch.offsets[m]))
            derivative.adjoint.executable.add_to(
                commands, places, launch.scalars, launch.arch.threads
            )
            for slot in dict.fromkeys(launch.slots):
                if slot not in outer and slot in shadows and self._activated_by[slot] == n:
                    scratch.append(shadows[slot])
            for place in scratch:
                commands.workspace.release(place)
        used = [n for slot, n in outer.items() if slot in shadows]
        return commands, used, [n for n, _, _ in self._first + self._last]

    def reverse(self, entry: BatchEntry, residuals: list[Any], shadows: Shadows) -> None:
        """Run the adjoints of the batch, unless no output has a cotangent."""
        tags, origins = entry.tags, entry.offsets
        if not shadows.keys().isdisjoint(map(tags.__getitem__, self.outputs)):
            commands, used, owners = self._backward
            table, backend = [0] * len(tags), self._batch.backend
            if not all_in_backend(backend, residuals[1:]):
                residuals = [
                    residuals[0],
                    *(frozen.on_backend(backend) for frozen in residuals[1:]),
                ]
            for n in used:
                table[n] = shadows.on(backend, tags[n]).address + origins[n]
            table += addresses(residuals, [0, *map(origins.__getitem__, owners)])
            commands.run(struct.pack(f"{len(table)}q", *table) + entry.numbers)
        for n in self.activated:
            shadows.pop(tags[n], None)


_NO_BLOCK = Storage(HOST_POOL, 0)
_pack_word = struct.Struct("q").pack


def _frozen(
    parts: list[tuple[int, int, int]], sources: Sequence[Source], origins: Sequence[int]
) -> list[Any]:
    return [sources[n].freeze(origins[n] + start, origins[n] + stop) for n, start, stop in parts]


class BatchEntry(NamedTuple):
    """The `Entry` for one run of a program's batch."""

    batch: Batch
    tags: tuple[BufferId, ...]
    offsets: tuple[int, ...]
    numbers: bytes
    derivative: BatchDerivative | None

    @property
    def layouts(self) -> Sequence[Layout]:
        """The layout of each outer slot."""
        return self.batch.layouts

    @property
    def footprints(self) -> Sequence[Footprint]:
        """Whether the batch reads, and whether it overwrites, each outer slot."""
        return self.batch.footprints

    @property
    def writes(self) -> Sequence[int]:
        """The positions of the outer slots that the batch writes."""
        return self.batch.writes

    @property
    def reads_in_reverse(self) -> bool:
        """Whether any adjoint reads a primal array."""
        return self.derivative is not None and self.derivative.reads_in_reverse

    @property
    def must_run_to_save(self) -> bool:
        """Whether any residual is computed within the batch."""
        return self.derivative is not None and self.derivative.must_run_to_save

    def save_residuals(self, sources: Sequence[Source]) -> list[Any] | None:
        """Return the residuals that exist before the batch runs, or None if it is inactive."""
        return self.derivative.save_residuals(sources, self.offsets) if self.derivative else None

    def run(
        self, sources: Sequence[Source], residuals: Any = None, only_to_save: bool = False
    ) -> None:
        """Run the batch on `sources`, and complete `residuals` if they are given."""
        if residuals is None or self.derivative is None:
            self.batch.run(sources, self.offsets, self.numbers)
        else:
            self.derivative.run(self, sources, residuals, only_to_save)

    def reverse(self, residuals: list[Any], shadows: Shadows) -> None:
        """Run the adjoints of the batch."""
        assert self.derivative is not None
        self.derivative.reverse(self, residuals, shadows)
