"""A list of kernel calls, which replays as one CUDA graph."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from undertow.kernels.memory.places import WORKSPACE, Place, RegionAllocator
from undertow.kernels.memory.storage import Storage

from . import utility_kernels
from .driver import Launch
from .utility_kernels import Call

if TYPE_CHECKING:
    from .backend import GPU

# Work that needs the host as it goes. It is given a function from places to addresses.
HostStep: TypeAlias = Callable[[Callable[[Place], int]], None]
_HEADER = struct.Struct("2q")  # the entries `WORKSPACE` and `TABLE`, which come before entry 0


def _late(error_for: Callable[[int], Exception]) -> Callable[[int], Exception]:
    def with_a_note(fault: int) -> Exception:
        error = error_for(fault)
        error.add_note("This happened in an earlier call of a program, which the GPU ran later.")
        return error

    return with_a_note


class CommandList:
    def __init__(self, gpu: GPU) -> None:
        self.commands: list[Call | HostStep] = []
        self.errors: dict[int, Callable[[int], Exception]] = {}  # of the kernels that can fail
        self.held: list[object] = []  # memory that the commands name by its address
        self.workspace = RegionAllocator(WORKSPACE)
        self.has_run = False
        self._gpu = gpu
        self._table: Storage | None = None
        self._graph: Any = None

    def zero(self, target: Place, nbytes: int) -> None:
        self.commands.append(utility_kernels.copy(target, None, nbytes))

    def copy(self, target: Place, source: Place, nbytes: int) -> None:
        self.commands.append(utility_kernels.copy(target, source, nbytes))

    def run(self, table: bytes) -> None:
        gpu = self._gpu
        workspace = gpu.allocate(self.workspace.nbytes)
        with gpu.lock:
            self._table = self._table or gpu.allocate(_HEADER.size + len(table))
            first = self._table.address + _HEADER.size
            gpu.write(self._table.address, _HEADER.pack(workspace.address, first) + table)
            if self._graph is None and self._fits_in_a_graph():
                self._graph = gpu.driver.capture(
                    self._launches(self.commands, lambda p: (first + 8 * p.entry, p.offset))
                )
            if self._graph is None:
                self._run_each([*memoryview(table).cast("q"), workspace.address, first])
            else:
                gpu.faults.expect({key: _late(error) for key, error in self.errors.items()})
                gpu.driver.replay(self._graph)
        self.has_run = True

    def run_once(self, addresses: Sequence[int]) -> None:
        """Launch by launch, with these as the entries. No place may start from the table."""
        workspace = self._gpu.allocate(self.workspace.nbytes)
        with self._gpu.lock:
            self._run_each([*addresses, workspace.address, 0])

    def _fits_in_a_graph(self) -> bool:
        return bool(self.commands) and all(type(command) is Call for command in self.commands)

    def _run_each(self, entries: list[int]) -> None:
        def address_of(place: Place) -> int:
            return entries[place.entry] + place.offset

        for command in self.commands:
            if isinstance(command, Call):
                launches = self._launches([command], lambda place: (0, address_of(place)))
                self._gpu.faults.expect(self.errors)
                self._gpu.driver.launch(launches)
            else:
                command(address_of)

    def _launches(
        self, calls: Sequence[Any], as_words: Callable[[Place], tuple[int, int]]
    ) -> list[Launch]:
        launches = []
        for source, name, shape, places, literals in calls:
            words = struct.pack(f"{2 * len(places)}q", *itertools.chain(*map(as_words, places)))
            function = self._gpu.modules.function(source, name)
            launches.append(Launch(function, shape.grid, shape.block, words + literals))
        return launches
