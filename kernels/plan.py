"""A kernel specialised for one kind of launch, and a launch of it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from .architectures import CPU
from .array import Array
from .backends.cpu.executable import Executable
from .compiler.bounds import Footprint, footprints
from .compiler.indices import Geometry, Indices
from .compiler.ir import Function
from .memory import Buffer


class Plan:
    """IR and its geometry, checked and ready to run. A launch passes its `operands`, in order."""

    def __init__(self, function: Function, geometry: Geometry) -> None:
        self.function, self.geometry = function, geometry
        self._indices = Indices(function, geometry)
        self.executable = Executable(self._indices)
        self.operands = self.executable.arrays
        self.layouts = [geometry.layouts[array.slot] for array in self.operands]
        written = {access.array for access in function.accesses() if access.writes}
        self.writes = tuple(n for n, array in enumerate(self.operands) if array in written)
        self.derived: dict[Any, Any] = {}  # for whatever others work out from this plan

    @cached_property
    def footprints(self) -> list[Footprint]:
        by_slot = footprints(self._indices)
        return [by_slot[array.slot] for array in self.operands]

    def run(
        self, sources: Sequence[Any], offsets: Sequence[int], scalars: bytes, arch: CPU
    ) -> None:
        """Each operand's index 0 lies at its offset in its source, a `Buffer` if it is written."""
        for n in self.writes:
            layout, offset = self.layouts[n], offsets[n]
            sources[n].before_write(offset + layout.start, offset + layout.stop)
        addresses = [source.address + o for source, o in zip(sources, offsets, strict=True)]
        self.executable.run(addresses, scalars, arch.threads)


class Launch(NamedTuple):
    plan: Plan
    buffers: list[Buffer]
    offsets: tuple[int, ...]
    scalars: bytes
    arch: CPU

    def operand(self, n: int) -> Array:
        return Array(self.arch, self.buffers[n], self.offsets[n], self.plan.layouts[n])

    def run(self) -> None:
        self.plan.run(self.buffers, self.offsets, self.scalars, self.arch)
