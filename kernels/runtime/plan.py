"""`Plan`: a kernel that is specialised for one range, one set of layouts and one back end."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from undertow.kernels.arrays.array import Architecture
from undertow.kernels.compiler.analysis.footprints import Footprint, footprints
from undertow.kernels.compiler.analysis.indices import Geometry, Indices
from undertow.kernels.compiler.ir.nodes import Function
from undertow.kernels.compiler.passes.staging import Staging
from undertow.kernels.memory.backend import Backend
from undertow.kernels.memory.buffers import BufferId
from undertow.kernels.memory.coverage import Coverage
from undertow.kernels.memory.transfer import addresses, all_in_backend, run_with_transfers

from .timing import current_timer


class Plan:
    """A kernel's IR with its geometry, checked and ready to run.

    `operands` are the arrays that it uses, in the order in which a launch passes them, and `writes`
    are the positions of those that it writes.
    """

    def __init__(
        self,
        function: Function,
        geometry: Geometry,
        backend: Backend,
        staging: Staging | None = None,
    ) -> None:
        self.function, self.geometry, self.backend = function, geometry, backend
        self._indices = Indices(function, geometry)
        self.executable = backend.executable(self._indices, staging)
        self.operands = self.executable.arrays
        self.layouts = [geometry.layouts[array.slot] for array in self.operands]
        written = {access.array for access in function.accesses() if access.writes}
        self.writes = tuple(n for n, array in enumerate(self.operands) if array in written)
        self.name, self.location = function.name, function.location
        self.has_effects = self.executable.can_fault or self.executable.checks_races
        self.add_to = self.executable.add_to
        memories = [array.memory for array in self.operands]
        # For each operand, the first one that it may overlap. It is empty if no two overlap.
        has_overlap = len(set(memories)) < len(memories)
        self.leaders = tuple(map(memories.index, memories)) if has_overlap else ()
        self._has_run = False  # the first run compiles, so it may well be interrupted
        self.preparations = 0  # the number of launches that did not take a fast path
        self.derived: dict[Any, Any] = {}  # a cache for other layers, such as its derivatives

    @cached_property
    def footprints(self) -> list[Footprint]:
        """The cells that the kernel reads and overwrites in each operand."""
        by_array = footprints(self._indices)
        return [by_array[array] for array in self.operands]

    @cached_property
    def _written(self) -> list[tuple[int, int, int, bool]]:
        """Each written operand's position and range of bytes, and whether all are replaced."""
        written = []
        for n in self.writes:
            layout, coverage = self.layouts[n], Coverage[BufferId]()
            span = BufferId(layout.stop - layout.start, self.backend)  # just this operand's bytes
            use = span, -layout.start, layout
            coverage.read(*use, self.footprints[n])
            coverage.write(*use, self.footprints[n])
            is_alone = sum(a.memory == self.operands[n].memory for a in self.operands) == 1
            replaces = span in coverage.replaced and is_alone and not self.executable.checks_races
            written.append((n, layout.start, layout.stop, replaces))
        return written

    def run(
        self, sources: Sequence[Any], offsets: Sequence[int], scalars: bytes, arch: Architecture
    ) -> None:
        """Run the kernel on memory, without telling any recorder.

        Index 0 of each operand lies at its offset in its source. The source of a written operand is
        a `Buffer`, and any other may be a snapshot.
        """
        if not all_in_backend(self.backend, sources):
            return run_with_transfers(
                self.backend, sources, self.writes, lambda s: self.run(s, offsets, scalars, arch)
            )
        for n, start, stop, replaces in self._written:
            sources[n].before_write(
                offsets[n] + start, offsets[n] + stop, replaces and self._has_run
            )
        if timer := current_timer():
            timer.start(self.backend)
        self.executable.run(addresses(sources, offsets), scalars, arch.threads)
        if timer:
            timer.stop(self)
        self._has_run = True
