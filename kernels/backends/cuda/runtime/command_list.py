"""Command lists for a GPU, which replay a sequence of kernels as a CUDA graph."""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias, cast

from undertow.kernels.memory.places import WORKSPACE, Place, RegionAllocator
from undertow.kernels.memory.storage import Storage

from . import utility_kernels
from .device import Device
from .driver import Graph, Launch
from .faults import ErrorFactory
from .utility_kernels import KernelCall

#: A command that runs Python on the host. It is given a function from places to addresses.
HostStep: TypeAlias = Callable[[Callable[[Place], int]], None]
_HEADER = struct.Struct("2q")  # the entries `WORKSPACE` and `TABLE`, which come before entry 0


def _with_delay_note(error_for: ErrorFactory) -> ErrorFactory:
    """Wrap an error factory, so that its errors say that they are raised late."""

    def with_a_note(fault: int) -> Exception:
        error = error_for(fault)
        error.add_note("This happened in an earlier call of a program, which the GPU ran later.")
        return error

    return with_a_note


def _address_of(entries: list[int], place: Place) -> int:
    """Resolve a place. `entries` is the table, followed by those for `WORKSPACE` and `TABLE`."""
    return entries[place.entry] + place.offset


class CommandList:
    """A sequence of kernel calls, whose memory is named by `Place`.

    The parameters of a CUDA graph are fixed when it is captured. So its kernels look up their
    addresses in a table on the GPU, which each run overwrites first. A `HostStep`, such as an
    exchange of halos, cannot be part of a graph, so it ends one and the next kernel starts another.
    """

    def __init__(self, device: Device) -> None:
        self._commands: list[KernelCall | HostStep] = []
        self.errors: dict[int, ErrorFactory] = {}  # by id, for the kernels that can fail
        self.keep_alive: list[object] = []  # the owners of memory that commands point to
        self.workspace = RegionAllocator(WORKSPACE)
        self.has_run = False
        self._device = device
        self._table: Storage | None = None
        self._stages: list[Graph | HostStep] | None = None

    def add(self, *commands: KernelCall | HostStep) -> None:
        """Add commands to the end of the list."""
        self._commands += commands

    def zero(self, target: Place, nbytes: int) -> None:
        """Add a command that fills memory with zeros."""
        self.add(utility_kernels.copy(target, None, nbytes))

    def copy(self, target: Place, source: Place, nbytes: int) -> None:
        """Add a command that copies memory."""
        self.add(utility_kernels.copy(target, source, nbytes))

    def call(self, function: Callable[..., object], places: Sequence[Place]) -> None:
        """Add a command that calls a function on the host, with some addresses."""

        def step(address_of: Callable[[Place], int]) -> None:
            function(*map(address_of, places))

        self.add(step)

    def fuse(self) -> None:
        """Do nothing, since a graph already starts each kernel without a gap."""

    def run(self, table: bytes) -> None:
        """Queue the commands. `table` holds the addresses and numbers, as 64-bit words."""
        device = self._device
        workspace = device.allocate(self.workspace.nbytes)
        with device.lock:
            self._table = self._table or device.allocate(_HEADER.size + len(table))
            first = self._table.address + _HEADER.size
            device.write(self._table.address, _HEADER.pack(workspace.address, first) + table)
            if self._stages is None:
                self._stages = [*self._captured(first)]
            for stage in self._stages:
                if callable(stage):
                    entries = [*memoryview(table).cast("q"), workspace.address, first]
                    stage(functools.partial(_address_of, entries))
                else:
                    device.faults.expect({k: _with_delay_note(e) for k, e in self.errors.items()})
                    device.driver.replay(stage)
        self.has_run = True

    def run_once(self, addresses: Sequence[int]) -> None:
        """Queue the commands, which must all be kernels, without building a graph.

        `addresses` are the entries of the table. The table is not copied to the GPU, so no place
        may point into it.
        """
        workspace = self._device.allocate(self.workspace.nbytes)
        entries = [*addresses, workspace.address, 0]
        calls = cast(list[KernelCall], self._commands)
        launches = self._launches(calls, lambda place: (0, _address_of(entries, place)))
        with self._device.lock:
            self._device.faults.expect(self.errors)
            self._device.driver.launch(launches)

    def _captured(self, table: int) -> Iterator[Graph | HostStep]:
        """Yield a graph for each run of kernels, and the host's steps between them."""
        for is_host, commands in itertools.groupby(self._commands, callable):
            if is_host:
                yield from commands
            else:
                calls = cast(list[KernelCall], [*commands])
                launches = self._launches(calls, lambda p: (table + 8 * p.entry, p.offset))
                yield self._device.driver.capture(launches)

    def _launches(
        self, calls: Sequence[KernelCall], as_words: Callable[[Place], tuple[int, int]]
    ) -> list[Launch]:
        """Turn calls into launches. `as_words` gives the two parameter words for each place."""
        launches = []
        for source, name, shape, places, literals in calls:
            words = struct.pack(f"{2 * len(places)}q", *itertools.chain(*map(as_words, places)))
            function = self._device.modules.function(source, name)
            launches.append(Launch(function, shape.grid, shape.block, words + literals))
        return launches
