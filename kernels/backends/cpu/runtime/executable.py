"""A kernel for one geometry, ready to run on the CPU."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from undertow.kernels.backends.common.checks import NO_FAULT, error_for, lay_out_marks, span_of
from undertow.kernels.backends.cpu.codegen.emit import Emitter
from undertow.kernels.backends.cpu.codegen.faults import OUT_OF_MEMORY
from undertow.kernels.backends.cpu.codegen.tiling import choose_tiling
from undertow.kernels.compiler.analysis.bounds import proved_in_bounds
from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.analysis.races import analyse_sharing
from undertow.kernels.compiler.passes.staging import Staging
from undertow.kernels.core.ranges import CellMap
from undertow.kernels.memory.places import Place
from undertow.kernels.memory.storage import bytes_at

from .command_list import Command, CommandList
from .compile import address_of, callable_at

_ONLY_TILE = ctypes.c_int64(0)


class Executable:
    def __init__(self, indices: Indices, staging: Staging | None = None) -> None:
        self._function, self._geometry = indices.function, indices.geometry
        self._indices = indices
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
        self.checks_races = bool(self._emitted.watched)
        self._pack = struct.Struct(f"{len(self.arrays) + len(self._emitted.watched)}q").pack
        self._constants = np.array([*self._emitted.constants, *cell_map], np.int64).tobytes()
        self._is_plain = self.tiling.count == 1 and not self.checks_races
        self._scripts: dict[int | None, CommandList] = {}

    @cached_property
    def _address(self) -> int:
        return address_of(self.source)

    @cached_property
    def _run_tile(self) -> Callable[..., int]:
        return callable_at(self._address)

    def run(self, addresses: Iterable[int], scalars: bytes, threads: int | None) -> None:
        if self._is_plain:
            fault = self._run_tile(self._pack(*addresses) + scalars + self._constants, _ONLY_TILE)
        elif self.checks_races:
            fault = self._run_watched([*addresses], scalars)
        else:
            script = self._scripts.get(threads) or self._new_script(threads)
            return script.run(self._pack(*addresses) + scalars)
        if fault != NO_FAULT:
            raise self._error(fault)

    def _new_script(self, threads: int | None) -> CommandList:
        script, words = CommandList(threads), len(self.arrays) + len(self._function.scalars)
        self.add_to(script, list(map(Place, range(words))), b"", threads)
        return self._scripts.setdefault(threads, script)

    def add_to(
        self, script: CommandList, places: Sequence[Place], scalars: bytes, threads: int | None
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
            script.workspace.release(parts)

    def _run_watched(self, addresses: list[int], scalars: bytes) -> int:
        """Run serially, marking who touches each cell, and undo the launch if there is a fault."""
        at, geometry = dict(zip(self.arrays, addresses, strict=True)), self._geometry
        nbytes, origins = lay_out_marks({a: at[a] for a in self._emitted.watched}, geometry)
        marks = np.zeros(nbytes // 8, np.int64)
        written = {access.array for access in self._function.accesses() if access.writes}
        spans = [bytes_at(*span_of(array, at[array], geometry)) for array in written]
        backups = [(cells, cells.copy()) for cells in spans]
        words = self._pack(*addresses, *(marks.ctypes.data + origin for origin in origins))
        fault = self._run_tile(words + scalars + self._constants, _ONLY_TILE)
        if fault != NO_FAULT:
            for cells, backup in backups:
                cells[:] = backup
        return fault

    def _error(self, fault: int) -> Exception:
        if fault == OUT_OF_MEMORY:
            name = self._function.name
            return MemoryError(f"kernel `{name}`: no memory is left for the values of its loops")
        return error_for(fault, self._emitted.faults, self._indices)
