"""The operations that a batch is made of: launches, copies, zeroing and exchanges between ranks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from undertow.kernels.arrays.array import Architecture, Array
from undertow.kernels.backends.cpu.runtime.backend import HOST
from undertow.kernels.compiler.analysis.footprints import Footprint
from undertow.kernels.core.layout import Layout, layout_of
from undertow.kernels.memory.backend import Backend, CommandList
from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.memory.places import Place
from undertow.kernels.memory.storage import bytes_at
from undertow.kernels.runtime.plan import Plan
from undertow.kernels.runtime.recorder import Collective

WORD = 8  # the bytes that each of a call's numbers takes


@dataclass(eq=False)
class Slot:
    """A variable for memory that a program uses.

    It stands for part of a buffer or, if `number` is set, for that one of the call's numbers.
    """

    nbytes: int
    backend: Backend = HOST  # where its buffer was when the program was recorded
    number: int | None = None

    def like(self) -> Slot:
        """Return a new slot for memory of the same size."""
        return Slot(self.nbytes, self.backend)

    def new_buffer(self, numbers: bytes = b"") -> Buffer:
        """Return a buffer of zeros, or one with this slot's number from a call's packed numbers."""
        buffer = Buffer.new(self.nbytes, self.backend if self.number is None else HOST)
        if self.number is not None:
            buffer.before_write(0, self.nbytes)
            word = np.frombuffer(numbers, np.uint8, self.nbytes, WORD * self.number)
            bytes_at(buffer.address, self.nbytes)[:] = word
        return buffer


def byte_layout(nbytes: int) -> Layout:
    """Return the layout of some memory, seen as an array of bytes."""
    return layout_of(np.dtype(np.uint8), (nbytes,), (0,))


class Fill:
    """The plan of an operation that sets bytes to zero or, if it `copies`, to those of a source."""

    writes, has_effects = (0,), False

    def __init__(self, nbytes: int, backend: Backend, *, copies: bool) -> None:
        self.name, self.backend, self._nbytes = "copy" if copies else "zero", backend, nbytes
        self.layouts = [layout := byte_layout(nbytes)] * (1 + copies)
        self.footprints = [Footprint((), (layout.limits,)), *[Footprint((layout.limits,))] * copies]

    def add_to(self, commands: CommandList, places: Sequence[Place], *_: object) -> None:
        """Add the operation to a command list."""
        if len(places) == 1:
            commands.zero(places[0], self._nbytes)
        else:
            commands.copy(places[0], places[1], self._nbytes)


@dataclass(frozen=True)
class Exchange:
    """The plan of a collective operation on one array. Other ranks wait for it to run."""

    collective: Collective
    layout: Layout
    backend: Backend
    arch: Architecture

    name, writes, has_effects = "exchange", (0,), True

    @property
    def is_float(self) -> bool:
        """Whether the array holds floats."""
        return self.layout.dtype.kind == "f"

    @property
    def layouts(self) -> list[Layout]:
        """The layout of the array, in a list."""
        return [self.layout]

    @property
    def footprints(self) -> list[Footprint]:
        """The footprint of an update of the whole array, in a list."""
        return [Footprint((self.layout.limits,))]

    def run(self, sources: Sequence[Any], offsets: Sequence[int], *_: object) -> None:
        """Run the operation on a buffer."""
        self.collective.run(Array(self.arch, sources[0], offsets[0], self.layout))

    def add_to(self, commands: CommandList, places: Sequence[Place], *_: object) -> None:
        """Add the operation to a command list, which returns to Python to run it."""
        start, stop = self.layout.start, self.layout.stop

        def run(address: int) -> None:
            memory = Buffer.borrow(None, address + start, stop - start, self.backend, writable=True)
            self.run([memory], [-start])

        commands.call(run, places)


#: What an operation does, apart from the memory that it does it on.
AnyPlan: TypeAlias = Plan | Fill | Exchange


class Operation(NamedTuple):
    """A plan on slots. It is a `Launch` with a slot in place of each buffer.

    `scalars` holds the kernel's packed scalars, or the range of the call's numbers that they are.
    """

    plan: AnyPlan
    slots: tuple[Slot, ...]
    offsets: tuple[int, ...]
    scalars: bytes | range
    arch: Architecture

    @property
    def written(self) -> list[Slot]:
        """The slots that the operation writes."""
        return [self.slots[n] for n in self.plan.writes]

    def span(self, *members: int) -> tuple[int, int]:
        """Return the range of bytes that some operands cover in the slot that they share."""
        layouts, offsets = self.plan.layouts, self.offsets
        return (
            min([offsets[n] + layouts[n].start for n in members]),
            max([offsets[n] + layouts[n].stop for n in members]),
        )

    def packed_scalars(self, numbers: bytes) -> bytes:
        """Return the kernel's scalars, given the packed numbers of a call."""
        if isinstance(scalars := self.scalars, range):
            return numbers[WORD * scalars.start : WORD * scalars.stop]
        return scalars

    def moved(self, places: Sequence[tuple[Slot, int]]) -> Operation:
        """Return the operation on other memory: for each operand, a slot and a shift in bytes."""
        offsets = [offset + by for offset, (_, by) in zip(self.offsets, places, strict=True)]
        return self._replace(slots=tuple([slot for slot, _ in places]), offsets=tuple(offsets))

    def fill(self, nbytes: int, *places: tuple[Slot, int]) -> Operation:
        """Return an operation beside this one that zeroes a target, or copies a source to it."""
        plan = Fill(nbytes, self.plan.backend, copies=len(places) == 2)
        slots, offsets = zip(*places, strict=True)
        return Operation(plan, slots, offsets, b"", self.arch)
