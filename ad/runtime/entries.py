"""What the tape records. An entry names its buffers by tag, so that it keeps no memory alive."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, Protocol

from undertow.ad.transforms.derivative import Derivative
from undertow.kernels import Architecture, Array
from undertow.kernels.extend import (
    Backend,
    Buffer,
    BufferId,
    Footprint,
    FrozenBuffer,
    Layout,
    Plan,
    Source,
)

from .nans import Site


class Shadows(dict[BufferId, Buffer]):
    """A derivative for each buffer, laid out like it. A missing one stands for zeros."""

    def __missing__(self, tag: BufferId) -> Buffer:
        return self.on(tag.backend, tag)

    def on(self, backend: Backend, tag: BufferId) -> Buffer:
        """For an adjoint to write, which it does unannounced."""
        if (shadow := self.get(tag)) is None:
            shadow = self[tag] = Buffer.new(tag.nbytes, backend, tag.threads)
            shadow.is_unwritten = False
        elif shadow.backend is not backend:
            shadow.move_to(backend)
        return shadow


class Entry(Protocol):
    """An operation on some operands, each an offset and a layout in a tagged buffer."""

    @property
    def tags(self) -> tuple[BufferId, ...]: ...
    @property
    def offsets(self) -> tuple[int, ...]: ...
    @property
    def layouts(self) -> Sequence[Layout]: ...
    @property
    def footprints(self) -> Sequence[Footprint]: ...
    @property
    def writes(self) -> Sequence[int]: ...

    @property
    def reads_in_reverse(self) -> bool:
        """Whether `reverse` depends on any contents of the operands."""

    @property
    def runs_to_keep(self) -> bool:
        """Whether some of those contents exist only once it has begun to run."""

    def keep(self, sources: Sequence[Source]) -> Any:
        """Before it runs: what `reverse` will need, or None if there is nothing to reverse."""

    def run(self, sources: Sequence[Source], kept: Any = None, only_to_keep: bool = False) -> None:
        """Do it on this memory, completing what was `kept`; if `only_to_keep`, only that."""

    def reverse(self, kept: Any, shadows: Shadows) -> None: ...


class LaunchEntry(NamedTuple):
    plan: Plan
    tags: tuple[BufferId, ...]
    offsets: tuple[int, ...]
    scalars: bytes
    arch: Architecture
    derivative: Derivative | None
    activated: tuple[BufferId, ...]  # before this launch these were inactive, and have no shadow
    site: Site | None  # only while looking for NaNs

    @property
    def layouts(self) -> Sequence[Layout]:
        return self.plan.layouts

    @property
    def footprints(self) -> Sequence[Footprint]:
        return self.plan.footprints

    @property
    def writes(self) -> Sequence[int]:
        return self.plan.writes

    @property
    def runs_to_keep(self) -> bool:
        return False

    @property
    def reads_in_reverse(self) -> bool:
        return self.derivative is not None and bool(self.derivative.adjoint.needs)

    def run(self, sources: Sequence[Source], kept: Any = None, only_to_keep: bool = False) -> None:
        self.plan.run(sources, self.offsets, self.scalars, self.arch)

    def keep(self, sources: Sequence[Source]) -> list[FrozenBuffer] | None:
        if self.derivative is None:
            return None
        needs = self.derivative.adjoint.needs
        return [
            sources[members[0]].freeze(*self.plan.span(members, self.offsets))
            for members, _ in needs
        ]

    def reverse(self, kept: list[FrozenBuffer], shadows: Shadows) -> None:
        assert self.derivative is not None
        adjoint, tags = self.derivative.adjoint, self.tags
        if adjoint.operands and any(tags[n] in shadows for n in self.derivative.outputs):
            primal: dict[int, FrozenBuffer] = {}
            backend, threads = adjoint.backend, self.arch.threads
            for (members, is_written), frozen in zip(adjoint.needs, kept, strict=True):
                primal |= dict.fromkeys(
                    members,
                    frozen.scratch_copy(backend, threads)
                    if is_written
                    else frozen.on_backend(backend),
                )
            for members in adjoint.scratch:
                primal |= dict.fromkeys(
                    members, FrozenBuffer.blank(*self.plan.span(members, self.offsets), backend)
                )
            addresses = [
                (shadows.on(backend, tags[n]) if is_shadow else primal[n]).address + self.offsets[n]
                for n, is_shadow in adjoint.origins
            ]
            with self._watching(shadows) if self.site else nullcontext():
                adjoint.executable.run(addresses, self.scalars, self.arch.threads)
        for tag in self.activated:
            shadows.pop(tag, None)

    def _watching(self, shadows: Shadows) -> Any:
        assert self.site is not None and self.derivative is not None
        outputs = {
            f"the gradient of `{self.plan.operands[n].name}`": Array(
                self.arch, shadows[self.tags[n]], self.offsets[n], self.layouts[n]
            )
            for n in self.derivative.active
        }
        return self.site.watching("backward", outputs)
