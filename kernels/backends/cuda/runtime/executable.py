"""Running one launch on a GPU, as the CUDA kernels that are generated for it."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from functools import cached_property

from undertow.kernels.backends.common.checks import error_for, lay_out_marks, span_of
from undertow.kernels.backends.cuda.codegen.emit import CudaKernel, RuntimeParameters
from undertow.kernels.backends.cuda.codegen.fission import split_to_fit_registers
from undertow.kernels.backends.cuda.codegen.gather import scatter_to_gather
from undertow.kernels.backends.cuda.codegen.precision import PrecisionSplit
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
from .device import Device
from .utility_kernels import KernelCall

_INITIAL_STACK_DEPTH = 64
_pack_runtime_parameters = struct.Struct(f"{len(RuntimeParameters._fields)}q").pack


class Executable:
    """A kernel that is specialised for one range and one set of array layouts, on one GPU.

    Most launches are simply queued. Two kinds run speculatively: one that is checked for races as
    it runs, and an adjoint whose stack depth is not known. The host then backs up the arrays that
    the launch writes, waits for it, and restores them if it fails.
    """

    staging = None  # On a GPU, recomputing is cheaper than another pass over memory.

    def __init__(self, device: Device, indices: Indices) -> None:
        self._device, self._indices, self._geometry = device, indices, indices.geometry
        self.arrays = indices.function.arrays()
        # These raise if the launch is sure to go out of bounds or to race.
        proved_in_bounds(indices)
        analyse_sharing(indices)
        split = PrecisionSplit(indices)
        pieces = [p for part in scatter_to_gather(split.main) for p in split_to_fit_registers(part)]
        parts = [*split.prologue, *pieces, *split.epilogue]
        self.kernels = [CudaKernel(f"part{n}", part) for n, part in enumerate(parts)]
        self.source = "\n".join(kernel.source for kernel in self.kernels)
        self._scratch = split.scratch
        # Only the main part can have checks or loops.
        self._main = self.kernels[len(split.prologue)]
        self.can_fault, self.checks_races = bool(self._main.faults), bool(self._main.watched)
        depth = stack_depth(self._main.indices)
        self._is_speculative = self.checks_races or depth is None
        self._depth = _INITIAL_STACK_DEPTH if depth is None else depth

    def compile_ahead(self, threads: int | None) -> None:
        """Do nothing, since NVRTC compiles each kernel when it is first run."""

    def run(self, addresses: Iterable[int], scalars: bytes, threads: int | None) -> None:
        """Launch the kernel, given the address of index 0 in each array and a word per scalar."""
        if self._is_speculative:
            return self._run_speculatively([*addresses], scalars)
        commands = CommandList(self._device)
        self.add_to(commands, [*map(Place, range(len(self.arrays)))], scalars, threads)
        commands.run_once([*addresses])
        if self.can_fault:
            self._device.raise_pending_errors()

    def add_to(
        self, commands: CommandList, places: Sequence[Place], scalars: bytes, threads: int | None
    ) -> None:
        """Add the launch to a command list."""
        if count := len(places) - len(self.arrays):  # a graph cannot take scalars from the table
            pack = struct.Struct(f"{count}q").pack
            commands.call(lambda *w: self.run(w[:-count], pack(*w[-count:]), threads), places)
        elif self._is_speculative:
            commands.add(lambda at: self._run_speculatively([*map(at, places)], scalars))
        elif self._main.uses_stack:
            stack = commands.workspace.take(self._stack_bytes())
            self._add_kernels(commands, places, [stack], scalars)
            commands.workspace.release(stack)
        else:
            self._add_kernels(commands, places, [], scalars)

    def _run_speculatively(self, addresses: list[int], scalars: bytes) -> None:
        """Undo the launch if it has a race. If its stack was too small, undo it and try again."""
        device, at = self._device, dict(zip(self.arrays, addresses, strict=True))
        written = {access.array for access in self._indices.function.accesses() if access.writes}
        spans = [span_of(array, at[array], self._geometry) for array in written]
        with device.lock:
            device.raise_pending_errors()
            backups = [device.allocate(nbytes) for _, nbytes in spans]
            for (start, nbytes), backup in zip(spans, backups, strict=True):
                device.copy(backup.address, start, nbytes)
            succeeded = False
            while not succeeded:
                try:
                    succeeded = self._attempt(at, scalars)
                finally:
                    for (start, nbytes), backup in zip(spans, backups, strict=True):
                        device.copy(start, backup.address, 0 if succeeded else nbytes)

    def _attempt(self, addresses: dict[ArrayVar, int], scalars: bytes) -> bool:
        """Run once and wait. If the stack was too small, deepen it and return False."""
        device, main, commands = self._device, self._main, CommandList(self._device)
        nbytes, origins = lay_out_marks({a: addresses[a] for a in main.watched}, self._geometry)
        memory = device.allocate(self._stack_bytes() if main.uses_stack else nbytes, zeroed=True)
        *places, start = map(Place, range(len(addresses) + 1))
        extra_places = [start] if main.uses_stack else [*map(start.plus, origins)]
        self._add_kernels(commands, places, extra_places, scalars)
        commands.run_once([*addresses.values(), memory.address])
        device.raise_pending_errors()
        needed = device.read_word(memory.address) if main.uses_stack else 0
        self._depth = max(self._depth, needed + needed // 2)
        return not needed

    def _stack_bytes(self) -> int:
        # The first word is where an overflow reports the depth that it needed.
        return 8 * (1 + self._depth * self._main.shape(self._depth).threads)

    @cached_property
    def _cell_map(self) -> Storage | None:
        """The list of active cells in GPU memory, or None if the range is a box."""
        if not isinstance(work := self._geometry.range, CellMap):
            return None
        cells = self._device.allocate(work.cells.nbytes)
        self._device.upload(cells.address, work.cells.ctypes.data, cells.nbytes)
        return cells

    def _error(self, fault: int) -> Exception:
        return error_for(fault, self._main.faults, self._indices)

    def _add_kernels(
        self,
        commands: CommandList,
        places: Sequence[Place],
        extra_places: list[Place],
        scalars: bytes,
    ) -> None:
        """Add every part. `extra_places` locates the main kernel's race marks, or its stack."""
        at = dict(zip(self.arrays, places, strict=True))
        if self._scratch:
            scratch = commands.workspace.take(8 * len(self._scratch))
            commands.zero(scratch, 8 * len(self._scratch))
            at |= {array: scratch.plus(8 * n) for n, array in enumerate(self._scratch)}
        commands.keep_alive.append(self)
        if self.can_fault:
            commands.errors[id(self)] = self._error
        cell_map = self._cell_map.address if self._cell_map else 0
        parameters = RuntimeParameters(cell_map, self._device.faults.address, id(self), self._depth)
        for kernel in self.kernels:
            literals = scalars + kernel.constants + _pack_runtime_parameters(*parameters)
            if kernel.indices.function.body:
                self._add_kernel(
                    commands, kernel, at, extra_places if kernel is self._main else [], literals
                )
        if self._scratch:
            commands.workspace.release(scratch)

    def _add_kernel(
        self,
        commands: CommandList,
        kernel: CudaKernel,
        at: dict[ArrayVar, Place],
        extra_places: list[Place],
        literals: bytes,
    ) -> None:
        """Add one part, followed by the kernels that sum the replicas of its arrays."""
        shape, places = kernel.shape(self._depth), dict(at)
        sums: list[KernelCall] = []
        taken: list[Place] = []
        for array, replicas in kernel.replicas.items():
            count = replicas.copies if array.ndim else shape.threads
            if count == 1 and array.ndim:
                continue
            start = kernel.indices.geometry.layouts[array.slot].start
            nbytes = count * replicas.cells * array.dtype.itemsize
            taken.append(copies := commands.workspace.take(nbytes))
            if array.ndim:
                commands.zero(copies, nbytes)
            places[array] = copies.plus(-start)
            sums += utility_kernels.sum_arrays(
                at[array].plus(start), copies, array.dtype, replicas.cells, count
            )
        operands = [*map(places.__getitem__, kernel.arrays), *extra_places]
        commands.add(KernelCall(self.source, kernel.name, shape, operands, literals), *sums)
        for copies in taken:
            commands.workspace.release(copies)
