"""A kernel for one geometry, ready to run on a GPU."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from undertow.kernels.backends.common.checks import error_for, lay_out_marks, span_of
from undertow.kernels.backends.cuda.codegen.emit import Extras, Kernel
from undertow.kernels.backends.cuda.codegen.gather import with_gathering
from undertow.kernels.backends.cuda.codegen.precision import Narrowing
from undertow.kernels.backends.cuda.codegen.stacks import stack_depth
from undertow.kernels.compiler.analysis.bounds import proved_in_bounds
from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.analysis.races import analyse_sharing
from undertow.kernels.compiler.ir.nodes import ArrayVar
from undertow.kernels.core.ranges import CellMap
from undertow.kernels.memory.places import Place
from undertow.kernels.memory.storage import Storage

from . import utility_kernels
from .command_list import CommandList

if TYPE_CHECKING:
    from .backend import GPU

_FIRST_DEPTH_TO_TRY = 64
_pack_extras = struct.Struct(f"{len(Extras._fields)}q").pack


class Executable:
    staging = None  # recomputing is cheaper here than another pass over memory

    def __init__(self, gpu: GPU, indices: Indices) -> None:
        self._gpu, self._indices, self._geometry = gpu, indices, indices.geometry
        self.arrays = indices.function.arrays()
        proved_in_bounds(indices), analyse_sharing(indices)  # each may refuse the launch
        narrowing = Narrowing(indices)
        parts = [*narrowing.before, *with_gathering(narrowing.main), *narrowing.after]
        self.kernels = [Kernel(f"part{n}", part) for n, part in enumerate(parts)]
        self.source = "\n".join(kernel.source for kernel in self.kernels)
        self._scratch = narrowing.scratch
        # Only one part can have checks or loops.
        self._main = self.kernels[len(narrowing.before)]
        self.can_fault, self.checks_races = bool(self._main.faults), bool(self._main.watched)
        depth = stack_depth(self._main.indices)
        self._is_on_trial = self.checks_races or depth is None
        self._depth = _FIRST_DEPTH_TO_TRY if depth is None else depth

    def run(self, addresses: Iterable[int], scalars: bytes, threads: int | None) -> None:
        if self._is_on_trial:
            return self._run_on_trial([*addresses], scalars)
        script = self._gpu.command_list()
        self.add_to(script, [*map(Place, range(len(self.arrays)))], scalars, threads)
        script.run_once([*addresses])
        if self.can_fault:
            self._gpu.raise_pending_errors()

    def add_to(
        self, script: CommandList, places: Sequence[Place], scalars: bytes, threads: int | None
    ) -> None:
        if self._is_on_trial:
            script.commands.append(lambda at: self._run_on_trial([*map(at, places)], scalars))
        elif self._main.uses_stack:
            stack = script.workspace.take(self._stack_bytes())
            self._add_kernels(script, places, [stack], scalars)
            script.workspace.release(stack)
        else:
            self._add_kernels(script, places, [], scalars)

    def _run_on_trial(self, addresses: list[int], scalars: bytes) -> None:
        """Undo the launch if it has a race. If its stack was too small, undo it and try again."""
        gpu, at = self._gpu, dict(zip(self.arrays, addresses, strict=True))
        written = {access.array for access in self._indices.function.accesses() if access.writes}
        spans = [span_of(array, at[array], self._geometry) for array in written]
        with gpu.lock:
            gpu.raise_pending_errors()
            backups = [gpu.allocate(nbytes) for _, nbytes in spans]
            for (start, nbytes), backup in zip(spans, backups, strict=True):
                gpu.copy(backup.address, start, nbytes)
            has_passed = False
            while not has_passed:
                try:
                    has_passed = self._passes(at, scalars)
                finally:
                    for (start, nbytes), backup in zip(spans, backups, strict=True):
                        gpu.copy(start, backup.address, 0 if has_passed else nbytes)

    def _passes(self, addresses: dict[ArrayVar, int], scalars: bytes) -> bool:
        gpu, main, script = self._gpu, self._main, self._gpu.command_list()
        nbytes, origins = lay_out_marks({a: addresses[a] for a in main.watched}, self._geometry)
        room = gpu.allocate(self._stack_bytes() if main.uses_stack else nbytes, zeroed=True)
        *places, start = map(Place, range(len(addresses) + 1))
        own = [start] if main.uses_stack else [*map(start.plus, origins)]
        self._add_kernels(script, places, own, scalars)
        script.run_once([*addresses.values(), room.address])
        gpu.raise_pending_errors()
        needed = gpu.read_word(room.address) if main.uses_stack else 0
        self._depth = max(self._depth, needed + needed // 2)
        return not needed

    def _stack_bytes(self) -> int:
        return 8 * (1 + self._depth * self._main.shape(self._depth).threads)

    @cached_property
    def _cell_map(self) -> Storage | None:
        if not isinstance(work := self._geometry.range, CellMap):
            return None
        cells = self._gpu.allocate(work.cells.nbytes)
        self._gpu.upload(cells.address, work.cells.ctypes.data, cells.nbytes)
        return cells

    def _error(self, fault: int) -> Exception:
        return error_for(fault, self._main.faults, self._indices)

    def _add_kernels(
        self, script: CommandList, places: Sequence[Place], own: list[Place], scalars: bytes
    ) -> None:
        """`own` are the places of the main kernel's marks, or of its stack."""
        at = dict(zip(self.arrays, places, strict=True))
        if self._scratch:
            scratch = script.workspace.take(8 * len(self._scratch))
            script.zero(scratch, 8 * len(self._scratch))
            at |= {array: scratch.plus(8 * n) for n, array in enumerate(self._scratch)}
        script.held.append(self)
        if self.can_fault:
            script.errors[id(self)] = self._error
        cell_map = self._cell_map.address if self._cell_map else 0
        extras = Extras(cell_map, self._gpu.faults.record.address, id(self), self._depth)
        for kernel in self.kernels:
            literals = scalars + kernel.constants + _pack_extras(*extras)
            if kernel.indices.function.body:
                self._add_kernel(script, kernel, at, own if kernel is self._main else [], literals)
        if self._scratch:
            script.workspace.release(scratch)

    def _add_kernel(
        self,
        script: CommandList,
        kernel: Kernel,
        at: dict[ArrayVar, Place],
        own: list[Place],
        literals: bytes,
    ) -> None:
        shape, places, sums, taken = (
            kernel.shape(self._depth),
            dict(at),
            list[utility_kernels.Call](),
            [],
        )
        for array, replicas in kernel.replicas.items():
            count = replicas.copies if array.ndim else shape.threads
            if count == 1 and array.ndim:
                continue
            start = kernel.indices.geometry.layouts[array.slot].start
            nbytes = count * replicas.cells * array.dtype.itemsize
            taken.append(parts := script.workspace.take(nbytes))
            if array.ndim:
                script.zero(parts, nbytes)
            places[array] = parts.plus(-start)
            sums += utility_kernels.add_up(
                at[array].plus(start), parts, array.dtype, replicas.cells, count
            )
        operands = [*map(places.__getitem__, kernel.arrays), *own]
        script.commands += [
            utility_kernels.Call(self.source, kernel.name, shape, operands, literals),
            *sums,
        ]
        for parts in taken:
            script.workspace.release(parts)
