"""The entries of the tape: their protocol, and the entry for a kernel launch.

An entry refers to buffers by tag, so that it keeps no memory alive. The forward values that its
reverse needs, which JAX calls residuals, are stored separately. A checkpointed loop can therefore
keep the entries alone, and run them again on other memory to get the residuals.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol, TypeAlias

from undertow.ad.transforms.derivative import Derivative
from undertow.kernels import Architecture, Array
from undertow.kernels.extend import BufferId, Footprint, FrozenBuffer, Layout, Plan, Source

from .shadows import Shadows
from .watchers import LaunchSite

#: The forward values that an entry saves for its reverse. Each kind of entry has its own format.
Residuals: TypeAlias = Any


class Entry(Protocol):
    """A recorded operation, which can be run again and reversed."""

    @property
    def tags(self) -> tuple[BufferId, ...]:
        """The identity of each operand's buffer."""

    @property
    def offsets(self) -> tuple[int, ...]:
        """The byte offset of each operand in its buffer."""

    @property
    def layouts(self) -> Sequence[Layout]:
        """The layout of each operand."""

    @property
    def footprints(self) -> Sequence[Footprint]:
        """The cells of each operand that it reads and overwrites."""

    @property
    def writes(self) -> Sequence[int]:
        """The positions of the operands that it writes."""

    @property
    def reads_in_reverse(self) -> bool:
        """Whether `reverse` depends on the contents of any operand."""

    @property
    def must_run_to_save(self) -> bool:
        """Whether `run` must be called even if only the residuals are wanted."""

    def save_residuals(self, sources: Sequence[Source]) -> Residuals:
        """Return what `reverse` will need, or None if there is no reverse. Call before `run`."""

    def run(
        self, sources: Sequence[Source], residuals: Residuals = None, only_to_save: bool = False
    ) -> None:
        """Run the operation on `sources`, and add to `residuals` any that it computes.

        With `only_to_save`, it may stop as soon as the residuals are complete.
        """

    def reverse(self, residuals: Residuals, shadows: Shadows) -> None:
        """Propagate the cotangents of the outputs to the shadows of the inputs."""


class LaunchEntry(NamedTuple):
    """The `Entry` for one kernel launch.

    It has the fields of a `Launch`, with tags in place of buffers, and what the reverse needs.
    """

    plan: Plan
    tags: tuple[BufferId, ...]
    offsets: tuple[int, ...]
    scalars: bytes
    arch: Architecture
    derivative: Derivative | None
    activated: tuple[
        BufferId, ...
    ]  # inactive before this launch, so its reverse drops their shadows
    site: LaunchSite | None  # set only under a watcher, such as `debug_nans`

    @property
    def layouts(self) -> Sequence[Layout]:
        """The layout of each operand."""
        return self.plan.layouts

    @property
    def footprints(self) -> Sequence[Footprint]:
        """The cells of each operand that it reads and overwrites."""
        return self.plan.footprints

    @property
    def writes(self) -> Sequence[int]:
        """The positions of the operands that it writes."""
        return self.plan.writes

    @property
    def must_run_to_save(self) -> bool:
        """False, because an adjoint kernel reads only the inputs of its launch."""
        return False

    @property
    def reads_in_reverse(self) -> bool:
        """Whether the adjoint kernel reads any primal array."""
        return self.derivative is not None and bool(self.derivative.adjoint.needs)

    def run(
        self, sources: Sequence[Source], residuals: Residuals = None, only_to_save: bool = False
    ) -> None:
        """Run the kernel on `sources`."""
        self.plan.run(sources, self.offsets, self.scalars, self.arch)

    def save_residuals(self, sources: Sequence[Source]) -> list[FrozenBuffer] | None:
        """Freeze the parts of the inputs that the adjoint kernel reads."""
        if self.derivative is None:
            return None
        needs = self.derivative.adjoint.needs
        return [
            sources[members[0]].freeze(*self.plan.span(members, self.offsets))
            for members, _ in needs
        ]

    def reverse(self, residuals: list[FrozenBuffer], shadows: Shadows) -> None:
        """Run the adjoint kernel, unless no output has a cotangent."""
        assert self.derivative is not None
        adjoint, tags = self.derivative.adjoint, self.tags
        if adjoint.operands and any(tags[n] in shadows for n in self.derivative.outputs):
            primal: dict[int, FrozenBuffer] = {}
            backend, threads = adjoint.backend, self.arch.threads
            for (members, is_written), frozen in zip(adjoint.needs, residuals, strict=True):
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

    def _watching(self, shadows: Shadows) -> AbstractContextManager[None]:
        assert self.site is not None and self.derivative is not None
        outputs = {
            f"the gradient of `{self.plan.operands[n].name}`": Array(
                self.arch, shadows[self.tags[n]], self.offsets[n], self.layouts[n]
            )
            for n in self.derivative.active
        }
        return self.site.watching("backward", outputs)


class OpaqueEntry:
    """A base for entries that read some arrays whole and overwrite others whole."""

    reads_in_reverse, must_run_to_save = True, False

    def __init__(self, read: list[Array], written: list[Array]) -> None:
        arrays = read + written
        self.tags = tuple(array.buffer.tag for array in arrays)
        self.offsets = tuple(array.offset for array in arrays)
        self.layouts = [array.layout for array in arrays]
        self.writes = range(len(read), len(arrays))
        self.footprints = [Footprint(reads=(array.layout.limits,)) for array in read]
        self.footprints += [Footprint(overwrites=(array.layout.limits,)) for array in written]

    def run(
        self, sources: Sequence[Source], residuals: Residuals = None, only_to_save: bool = False
    ) -> None:
        """Do nothing, unless a subclass overrides this."""

    def save_residuals(self, sources: Sequence[Source]) -> list[FrozenBuffer] | None:
        """Return None, which means that there is nothing to reverse."""
        return None

    def reverse(self, residuals: list[FrozenBuffer], shadows: Shadows) -> None:
        """Do nothing, unless a subclass overrides this."""
