"""A kernel for one geometry, ready to run on the CPU."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compiler.bounds import proved_in_bounds
from ...compiler.indices import Indices
from ...compiler.ir import Access, ArrayVar, Memory
from ...compiler.races import analyse_sharing
from ...compiler.staging import Staging
from ...errors import BoundsError, KernelError, RaceError
from ...memory import bytes_at
from ...ranges import CellMap
from ..lowering import BoundsCheck
from .compile import callable_at, compiled
from .emit import Emitter
from .faults import NO_FAULT, OUT_OF_MEMORY
from .script import Command, Place, Script
from .tiling import choose_tiling

_ONLY_TILE = ctypes.c_int64(0)


class Executable:
    """Checks bounds and races when it is made, and compiles when it is first run."""

    def __init__(self, indices: Indices, staging: Staging | None = None) -> None:
        self._function, self._geometry = indices.function, indices.geometry
        self.arrays = indices.function.arrays()
        proved, sharing = proved_in_bounds(indices), analyse_sharing(indices)
        self.staging = staging or Staging(indices)
        if sharing.unproved:
            self.staging = self.staging.derived(indices.function, [])
        self.tiling = choose_tiling(indices, sharing, self.staging)
        self._emitted = Emitter(indices, proved, sharing, self.tiling, self.staging).emit()
        self.source = self._emitted.source
        work = self._geometry.range
        cell_map = [work.cells.ctypes.data] if isinstance(work, CellMap) else []
        self.can_fault = bool(self._emitted.faults)
        self.is_watched = bool(self._emitted.watched)  # then it cannot be part of a script
        self._pack = struct.Struct(f"{len(self.arrays) + len(self._emitted.watched)}q").pack
        self._constants = np.array([*self._emitted.constants, *cell_map], np.int64).tobytes()
        self._is_plain = self.tiling.count == 1 and not self.is_watched
        self._scripts: dict[int | None, Script] = {}

    @cached_property
    def _address(self) -> int:
        return int(compiled(self.source).address)

    @cached_property
    def _run_tile(self) -> Callable[..., int]:
        return callable_at(self._address)

    def run(self, addresses: Iterable[int], scalars: bytes, threads: int | None) -> None:
        """`addresses` are those of index 0 in each of `arrays`; `scalars` is one word each."""
        if self._is_plain:
            fault = self._run_tile(self._pack(*addresses) + scalars + self._constants, _ONLY_TILE)
        elif self.is_watched:
            fault = self._run_watched([*addresses], scalars)
        else:
            script = self._scripts.get(threads) or self._new_script(threads)
            return script.run(self._pack(*addresses) + scalars)
        if fault != NO_FAULT:
            raise self._error(fault)

    def _new_script(self, threads: int | None) -> Script:
        script, words = Script(threads), len(self.arrays) + len(self._function.scalars)
        self.add_to(script, list(map(Place, range(words))), b"", threads)
        return self._scripts.setdefault(threads, script)

    def add_to(
        self, script: Script, places: Sequence[Place], scalars: bytes, threads: int | None
    ) -> None:
        """As `run`, but as commands. Scalars may follow the arrays among the places instead."""
        tiles, places, sums = self.tiling.count, list(places), []
        for array in self.tiling.private:
            layout, n = self._geometry.layouts[array.slot], self.arrays.index(array)
            nbytes = layout.stop - layout.start
            parts = script.workspace.take(tiles * nbytes)
            script.zero(parts, tiles * nbytes)
            sums.append((places[n].plus(layout.start), parts, array.dtype, nbytes))
            places[n] = parts.plus(-layout.start)
        literals, colours = scalars + self._constants, self.tiling.colours
        script.commands.append(
            Command(self._address, places, literals, tiles, colours, threads, self._error)
        )
        for target, parts, dtype, nbytes in sums:
            script.add_up(target, parts, dtype.name, nbytes // dtype.itemsize, tiles)
            script.workspace.give_back(parts)

    def _cells(self, array: ArrayVar, addresses: list[int]) -> NDArray[Any]:
        """All the memory that an array spans."""
        layout = self._geometry.layouts[array.slot]
        address = addresses[self.arrays.index(array)]
        return bytes_at(address + layout.start, layout.stop - layout.start).view(array.dtype)

    def _run_watched(self, addresses: list[int], scalars: bytes) -> int:
        """Run serially, marking who touches each cell, and undo the launch if there is a fault."""
        watched = self._emitted.watched
        marks: dict[Memory, NDArray[np.int64]] = {}
        mark_addresses = []
        for array in watched:
            spans = [self._cells(a, addresses) for a in watched if a.memory == array.memory]
            low = min(span.ctypes.data for span in spans)
            high = max(span.ctypes.data + span.nbytes for span in spans)
            size = array.dtype.itemsize
            table = marks.setdefault(array.memory, np.zeros((high - low) // size + 1, np.int64))
            place = (addresses[self.arrays.index(array)] - low) // size
            mark_addresses.append(table.ctypes.data + 8 * place)
        written = {access.array for access in self._function.accesses() if access.writes}
        backups = [(cells := self._cells(array, addresses), cells.copy()) for array in written]
        words = self._pack(*addresses, *mark_addresses) + scalars + self._constants
        fault = self._run_tile(words, _ONLY_TILE)
        if fault != NO_FAULT:
            for cells, backup in backups:
                cells[:] = backup
        return fault

    def _error(self, fault: int) -> Exception:
        name = self._function.name
        if fault == OUT_OF_MEMORY:
            return MemoryError(f"kernel `{name}`: no memory is left for the values of its loops")
        linear, place = divmod(fault, len(self._emitted.faults))
        source, cell = self._emitted.faults[place], self._geometry.range.cell(linear)
        where = f"at work item {cell if cell[1:] else cell[0]}"
        if isinstance(source, Access):
            cause = (
                f"{where}, a cell of `{source.array.name}` is one that another work item touches "
                "too, and one of them writes it; give each its own cell, write to a second "
                "array, or sum with `atomic_add`"
            )
            return RaceError(cause, source.location, name)
        error = BoundsError if isinstance(source, BoundsCheck) else KernelError
        return error(f"{where}, {source.message}", source.location, name)
