"""A kernel for one geometry, ready to run on the CPU."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from undertow.kernels.backends.common.checks import NO_FAULT, error_for, lay_out_marks, span_of
from undertow.kernels.backends.cpu.codegen.emit import Emitter
from undertow.kernels.backends.cpu.codegen.evaluation import cell_element
from undertow.kernels.backends.cpu.codegen.faults import OUT_OF_MEMORY
from undertow.kernels.backends.cpu.codegen.loops.tiling import (
    BAND_BITS,
    choose_tiling,
    has_bands,
    operations,
)
from undertow.kernels.compiler.analysis.bounds import proved_in_bounds
from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.analysis.races import analyse_sharing
from undertow.kernels.compiler.analysis.rows import OwnRow, own_rows
from undertow.kernels.compiler.ir.printer import print_function
from undertow.kernels.compiler.passes.staging import Staging
from undertow.kernels.core.layout import Layout
from undertow.kernels.core.ranges import CellMap
from undertow.kernels.memory.places import Place, numbers
from undertow.kernels.memory.storage import bytes_at

from .command_list import CommandList
from .commands import Command, Rows, Use
from .loader import callable_at, compile_ahead, is_runtime_compiling, kernel_address
from .machine_code import host

_ONLY_TILE = ctypes.c_int64(0)


class Executable:
    """A kernel's LLVM IR and its tiles. It is compiled when it is first needed."""

    def __init__(self, indices: Indices, staging: Staging | None = None) -> None:
        self._function, self._geometry = indices.function, indices.geometry
        self._indices = indices
        self.arrays = indices.function.arrays()
        proved, sharing = proved_in_bounds(indices), analyse_sharing(indices)
        self.staging = staging or Staging(indices)
        if sharing.unproved:
            self.staging = self.staging.derived(indices.function, [])
        self.tiling = choose_tiling(indices, sharing, self.staging)
        emitter = Emitter(indices, sharing, self.tiling, host().register_bytes)
        self._emitted = emitter.emit(proved, self.staging)
        self._may_race = bool(sharing.unproved)
        self.llvm = self._emitted.llvm
        work = self._geometry.range
        cell_map = [work.cells.ctypes.data] if isinstance(work, CellMap) else []
        self.can_fault = bool(self._emitted.faults)
        self.checks_races = bool(self._emitted.watched)
        self._pack = struct.Struct(f"{len(self.arrays) + len(self._emitted.watched)}q").pack
        self._constants = np.array([*self._emitted.constants, *cell_map], np.int64).tobytes()
        self._is_plain = self.tiling.count == 1 and not self.checks_races
        self._command_lists: dict[int | None, CommandList] = {}

    @property
    def source(self) -> str:
        """The IR of one work item as text that reads like Python, a function for each stage."""
        functions = [stage.function for stage in self.staging.stages] or [self._function]
        return "\n\n".join(map(print_function, functions)) + "\n"

    def compile_ahead(self, threads: int | None) -> None:
        """Start compiling in the background, if `threads` leaves a core to spare."""
        compile_ahead(self.llvm, threads)

    @cached_property
    def _address(self) -> int:
        return kernel_address(self.llvm)

    @cached_property
    def _run_tile(self) -> Callable[..., int]:
        return callable_at(self._address)

    def run(self, addresses: Iterable[int], scalars: bytes, threads: int | None) -> None:
        """Launch the kernel, given the address of index 0 in each array and a word per scalar."""
        if self._is_plain:
            fault = self._run_tile(self._pack(*addresses) + scalars + self._constants, _ONLY_TILE)
        elif self.checks_races:
            fault = self._run_with_race_check([*addresses], scalars)
        elif commands := self._command_lists.get(threads):
            return commands.run(self._pack(*addresses) + scalars)
        elif self._address and is_runtime_compiling() and not self.tiling.private:
            fault = self._run_tiles_from_python(self._pack(*addresses) + scalars + self._constants)
        else:
            return self._new_command_list(threads).run(self._pack(*addresses) + scalars)
        if fault != NO_FAULT:
            raise self._error(fault)

    def _run_tiles_from_python(self, words: bytes) -> int:
        """Run the tiles in the order of one thread, which saves waiting for the thread pool."""
        tiles = sorted(range(self.tiling.count), key=lambda tile: tile % self.tiling.colours)
        return min([self._run_tile(words, ctypes.c_int64(tile)) for tile in tiles])

    def _new_command_list(self, threads: int | None) -> CommandList:
        commands, words = CommandList(threads), len(self.arrays) + len(self._function.scalars)
        self.add_to(commands, list(map(Place, range(words))), b"", threads)
        commands.fuse()  # so that each thread has the same rows as in other launches
        return self._command_lists.setdefault(threads, commands)

    def add_to(
        self, commands: CommandList, places: Sequence[Place], scalars: bytes, threads: int | None
    ) -> None:
        """Add the launch to a command list. The scalars may follow the arrays among the places."""
        tiles, places, sums = self.tiling.count, list(places), []
        for array in self.tiling.private:
            layout, n = self._geometry.layouts[array.slot], self.arrays.index(array)
            nbytes = layout.stop - layout.start
            parts = commands.workspace.take(tiles * nbytes)
            commands.zero(parts, tiles * nbytes)
            sums.append((places[n].plus(layout.start), parts, array, nbytes))
            places[n] = parts.plus(-layout.start)
        words = [*places, *numbers(*memoryview(scalars + self._constants).cast("q"))]
        command = Command(self._address, words, tiles, self.tiling.colours, threads, self._error)
        if self._runs_on_bands:
            uses = [Use(place, *use) for place, use in zip(places, self._uses, strict=False)]
            rows = Rows(self._geometry.range.ranges[-2], uses, self._operations)
            command = command._replace(rows=rows)
        commands.commands.append(command)
        for target, parts, array, nbytes in sums:
            commands.add_up(
                target, parts, cell_element(array), nbytes // array.dtype.itemsize, tiles
            )
            commands.workspace.release(parts)

    @cached_property
    def _runs_on_bands(self) -> bool:
        """Whether it gives the same bits when it runs on any bands of its rows."""
        indices, tiling, work = self._indices, self.tiling, self._geometry.range
        is_unsafe = self.can_fault or self._may_race or tiling.private
        is_aliased = len({array.memory for array in self.arrays}) < len(self.arrays)
        if is_unsafe or is_aliased or not has_bands(indices):
            return False
        # Colours, and stages that overlap at a cut, fix an order of additions that bands lack.
        cut_axes = {work.ndim - 2, tiling.axis if tiling.count > 1 else work.ndim - 2}
        is_ordered = tiling.colours > 1 or any(
            stage.extent[axis] for stage in self.staging.stages for axis in cut_axes
        )
        return not (is_ordered or work.ndim - 1 in cut_axes or len(work.ranges[-2]) >= 2**BAND_BITS)

    @cached_property
    def _uses(self) -> list[tuple[Layout, OwnRow | None, bool]]:
        """Each array's layout, where it has a work item's row, and whether it is written."""
        rows, layouts = own_rows(self._indices), self._geometry.layouts
        written = {access.array for access in self._function.accesses() if access.writes}
        return [(layouts[array.slot], rows[array], array in written) for array in self.arrays]

    @cached_property
    def _operations(self) -> int:
        return operations(self._indices)

    def _run_with_race_check(self, addresses: list[int], scalars: bytes) -> int:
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
