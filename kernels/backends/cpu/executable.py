"""A kernel for one geometry, ready to run on the CPU."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compiler.bounds import proved_in_bounds
from ...compiler.indices import Indices
from ...compiler.ir import Access, ArrayVar, Memory
from ...compiler.races import analyse_sharing
from ...errors import BoundsError, KernelError, RaceError
from ...memory import bytes_at
from ...ranges import CellMap
from ..lowering import BoundsCheck
from .compile import compiled
from .emit import NO_FAULT, OUT_OF_MEMORY, Emitter
from .threads import available_threads, run_in_parallel
from .tiling import choose_tiling

_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64)


class Executable:
    """Checks bounds and races when it is made, and compiles when it is first run."""

    def __init__(self, indices: Indices) -> None:
        self._function, self._geometry = indices.function, indices.geometry
        self.arrays = indices.function.arrays()
        proved, sharing = proved_in_bounds(indices), analyse_sharing(indices)
        self.tiling = choose_tiling(indices, sharing)
        self._emitted = Emitter(indices, proved, sharing, self.tiling).emit()
        self.source = self._emitted.source
        work = self._geometry.range
        self._map = [work.cells.ctypes.data] if isinstance(work, CellMap) else []
        count = len(self.arrays) + len(self._emitted.watched) + len(self._map)
        self._pack = struct.Struct(f"{count}q").pack
        self._constants = np.array(self._emitted.constants, np.int64).tobytes()

    @cached_property
    def _address(self) -> int:
        return int(compiled(self.source).address)

    @cached_property
    def _run_tile(self) -> Callable[[bytes, int], int]:
        return _PROTOTYPE(self._address)

    def run(self, addresses: list[int], scalars: bytes, threads: int | None) -> None:
        """`addresses` are those of index 0 in each of `arrays`; `scalars` is one word each."""
        if self._emitted.watched:
            fault = self._run_watched(addresses, scalars)
        elif self.tiling.private:
            fault = self._run_with_private_sums(addresses, scalars, threads)
        else:
            fault = self._run_tiles(addresses, scalars, threads)
        if fault != NO_FAULT:
            raise self._error(fault)

    def _run_tiles(self, addresses: list[int], scalars: bytes, threads: int | None) -> int:
        words = self._pack(*addresses, *self._map) + scalars + self._constants
        tiles, colours = self.tiling.count, self.tiling.colours
        if tiles == 1:
            return self._run_tile(words, 0)
        if (threads := threads or available_threads()) > 1:
            fault = run_in_parallel(self._address, words, tiles, colours, threads)
            if fault is not None:
                return fault
        return min(
            [self._run_tile(words, t) for c in range(colours) for t in range(c, tiles, colours)]
        )

    def _cells(self, array: ArrayVar, addresses: list[int]) -> NDArray[Any]:
        """All the memory that an array spans."""
        layout = self._geometry.layouts[array.slot]
        address = addresses[self.arrays.index(array)]
        return bytes_at(address + layout.start, layout.stop - layout.start).view(array.dtype)

    def _run_with_private_sums(
        self, addresses: list[int], scalars: bytes, threads: int | None
    ) -> int:
        redirected, sums = list(addresses), []
        for array in self.tiling.private:
            cells = self._cells(array, addresses)
            parts = np.zeros((self.tiling.count, cells.size), cells.dtype)
            start = self._geometry.layouts[array.slot].start
            redirected[self.arrays.index(array)] = parts.ctypes.data - start
            sums.append((cells, parts))
        fault = self._run_tiles(redirected, scalars, threads)
        with np.errstate(all="ignore"):
            for cells, parts in sums:
                total = parts.sum(axis=0, dtype=cells.dtype)
                np.add(cells, total, out=cells, where=total != 0)
        return fault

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
        fault = self._run_tiles(addresses + mark_addresses, scalars, 1)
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
