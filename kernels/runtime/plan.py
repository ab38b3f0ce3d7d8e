"""A kernel specialised for one kind of launch, and a launch of it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from undertow.kernels.arrays.architectures import Architecture
from undertow.kernels.arrays.array import Array
from undertow.kernels.compiler.analysis.footprints import Footprint, footprints
from undertow.kernels.compiler.analysis.indices import Geometry, Indices
from undertow.kernels.compiler.ir.nodes import Function
from undertow.kernels.compiler.passes.staging import Staging
from undertow.kernels.memory.backend import Backend
from undertow.kernels.memory.buffers import Buffer, Tag
from undertow.kernels.memory.coverage import Coverage
from undertow.kernels.memory.transfer import addresses, are_in, visit

from .recorder import recorder_for


class Plan:
    """IR and its geometry, checked and ready to run. A launch passes its `operands`, in order."""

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
        self._has_run = False  # until then it has to compile, and may well be interrupted
        self.preparations = 0  # how often a launch has come to it the long way
        self.derived: dict[Any, Any] = {}  # for whatever others work out from this plan

    @cached_property
    def footprints(self) -> list[Footprint]:
        by_array = footprints(self._indices)
        return [by_array[array] for array in self.operands]

    def span(self, members: Sequence[int], offsets: Sequence[int]) -> tuple[int, int]:
        """The bytes that some operands lie between, in the buffer that they share."""
        return (
            min([offsets[n] + self.layouts[n].start for n in members]),
            max([offsets[n] + self.layouts[n].stop for n in members]),
        )

    @cached_property
    def _written(self) -> list[tuple[int, int, int, bool]]:
        """Each written operand, its span, and whether the launch replaces every byte of that."""
        written = []
        for n in self.writes:
            layout, coverage = self.layouts[n], Coverage()
            use = (span := Tag(layout.stop - layout.start, self.backend)), -layout.start, layout
            coverage.read(*use, self.footprints[n])
            coverage.write(*use, self.footprints[n])
            is_alone = sum(a.memory == self.operands[n].memory for a in self.operands) == 1
            replaces = span in coverage.replaced and is_alone and not self.executable.is_watched
            written.append((n, layout.start, layout.stop, replaces))
        return written

    def run(
        self, sources: Sequence[Any], offsets: Sequence[int], scalars: bytes, arch: Architecture
    ) -> None:
        """Each operand's index 0 lies at its offset in its source, a `Buffer` if it is written."""
        if not are_in(self.backend, sources):
            return visit(
                self.backend, sources, self.writes, lambda s: self.run(s, offsets, scalars, arch)
            )
        for n, start, stop, replaces in self._written:
            sources[n].before_write(
                offsets[n] + start, offsets[n] + stop, replaces and self._has_run
            )
        self.executable.run(addresses(sources, offsets), scalars, arch.threads)
        self._has_run = True


class Launch(NamedTuple):
    plan: Plan
    buffers: list[Buffer]
    offsets: tuple[int, ...]
    scalars: bytes
    arch: Architecture

    def operand(self, n: int) -> Array:
        return Array(self.arch, self.buffers[n], self.offsets[n], self.plan.layouts[n])

    def run(self) -> None:
        self.plan.run(self.buffers, self.offsets, self.scalars, self.arch)

    def submit(self) -> None:
        """Run it, or hand it to the recorder of this context."""
        plan, buffers, offsets, scalars, arch = self
        if (recorder := recorder_for(buffers)) is None:
            plan.run(buffers, offsets, scalars, arch)
        else:
            recorder.launch(self)
