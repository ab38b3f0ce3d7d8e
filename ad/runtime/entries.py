"""The entries of the tape: their protocol, and the entry for a batch of launches.

An entry refers to buffers by tag, so that it keeps no memory alive. The forward values that its
reverse needs, which JAX calls residuals, are stored separately. A checkpointed loop can therefore
keep the entries alone, and run them again on other memory to get the residuals.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple, Protocol, TypeAlias

from undertow.ad.transforms.batches import BatchDerivative
from undertow.ad.transforms.reversal import Part
from undertow.kernels import Array
from undertow.kernels.extend import Batch, Buffer, BufferId, Footprint, Source, Use

from .shadows import Shadows
from .watchers import LaunchSite, watching_shadows

#: The forward values that an entry saves for its reverse.
Residuals: TypeAlias = list[Source]


class Entry(Protocol):
    """A recorded operation, which can be run again and reversed."""

    @property
    def tags(self) -> tuple[BufferId, ...]:
        """The identity of each of its buffers."""

    @property
    def origins(self) -> tuple[int, ...]:
        """The byte offset in each buffer from which `uses` count."""

    @property
    def uses(self) -> Sequence[Use]:
        """The cells of its buffers that it reads and overwrites."""

    @property
    def writes(self) -> Sequence[int]:
        """The positions of the buffers that it writes."""

    @property
    def reads_in_reverse(self) -> bool:
        """Whether `reverse` depends on the contents of any buffer."""

    @property
    def must_run_to_save(self) -> bool:
        """Whether `run` must be called even if only the residuals are wanted."""

    def save_residuals(self, sources: Sequence[Source]) -> Residuals | None:
        """Return what `reverse` will need, or None if there is no reverse. Call before `run`."""

    def run(
        self,
        sources: Sequence[Source],
        residuals: Residuals | None = None,
        only_to_save: bool = False,
    ) -> None:
        """Run the operation on `sources`, and add to `residuals` any that it computes.

        With `only_to_save`, it may leave out whatever the residuals do not need.
        """

    def reverse(self, residuals: Residuals, shadows: Shadows) -> None:
        """Propagate the cotangents of the outputs to the shadows of the inputs."""


class BatchEntry(NamedTuple):
    """The `Entry` for one run of a batch: a launch, a program, or several steps of a loop.

    A batch that communicates is always run and reversed, because the other ranks wait for it.
    """

    batch: Batch
    tags: tuple[BufferId, ...]
    origins: tuple[int, ...]
    numbers: bytes
    derivative: BatchDerivative | None
    site: LaunchSite | None = None  # set only under a watcher, such as `debug_nans`

    @property
    def uses(self) -> Sequence[Use]:
        """The cells of its buffers that it reads and overwrites."""
        return self.batch.uses

    @property
    def writes(self) -> Sequence[int]:
        """The positions of the buffers that it writes."""
        return self.batch.writes

    @property
    def block_bytes(self) -> int:
        """The size of the block that holds the residuals computed within the batch."""
        return self.derivative.reversal.block.nbytes if self.derivative else 0

    @property
    def reads_in_reverse(self) -> bool:
        """Whether any adjoint reads a primal array."""
        return self.must_run_to_save or bool(self.derivative and self.derivative.reversal.first)

    @property
    def must_run_to_save(self) -> bool:
        """Whether any residual is computed within the batch."""
        is_last_needed = self.derivative and self.derivative.reversal.last
        return bool(self.batch.ranks or self.block_bytes or is_last_needed)

    def _frozen(self, parts: list[Part], sources: Sequence[Source]) -> Residuals:
        origins = self.origins
        return [
            sources[n].freeze(origins[n] + start, origins[n] + stop) for n, start, stop in parts
        ]

    def save_residuals(self, sources: Sequence[Source]) -> Residuals | None:
        """Return the residuals that exist before the batch runs, or None if it is inactive."""
        return self._frozen(self.derivative.reversal.first, sources) if self.derivative else None

    def run(
        self,
        sources: Sequence[Source],
        residuals: Residuals | None = None,
        only_to_save: bool = False,
    ) -> None:
        """Run the batch on `sources`, and complete `residuals` if they are given."""
        if residuals is None or self.derivative is None:
            return self.batch.run(sources, self.origins, self.numbers)
        reversal = self.derivative.reversal
        if nbytes := reversal.block.nbytes:
            block = Buffer.new(nbytes, self.batch.backend, zeroed=False)
            batch = reversal.forward_to_save if only_to_save else reversal.forward
            batch.run([*sources, block], (*self.origins, 0), self.numbers)
            residuals += [*self._frozen(reversal.last, sources), block]
        else:
            self.batch.run(sources, self.origins, self.numbers)
            residuals += self._frozen(reversal.last, sources)

    def reverse(self, residuals: Residuals, shadows: Shadows) -> None:
        """Run the adjoints, unless no output has a cotangent."""
        assert self.derivative is not None
        derivative, tags, origins = self.derivative, self.tags, self.origins
        if self.batch.ranks or not shadows.keys().isdisjoint([tags[n] for n in derivative.outputs]):
            backward, used = (reversal := derivative.reversal).backward
            owners = [*used, *(n for n, _, _ in reversal.first + reversal.last)]
            starts = [origins[n] for n in owners] + ([0] if reversal.block.nbytes else [])
            sources = [*(shadows[tags[n]] for n in used), *residuals]
            watch = self.site and watching_shadows(self.site, "backward", self, derivative, shadows)
            with watch or nullcontext():
                if backward:
                    backward.run(sources, starts, self.numbers)
        # These were inactive before the batch ran, so their cotangents go no further back.
        for n in derivative.activated:
            shadows.pop(tags[n], None)


class OpaqueEntry:
    """A base for entries that read some arrays whole and overwrite others whole."""

    reads_in_reverse, must_run_to_save = True, False

    def __init__(self, read: list[Array], written: list[Array]) -> None:
        arrays = read + written
        self.tags = tuple(array.buffer.tag for array in arrays)
        self.origins = tuple(array.offset for array in arrays)
        self.writes = range(len(read), len(arrays))
        footprints = [Footprint(reads=(array.layout.limits,)) for array in read]
        footprints += [Footprint(overwrites=(array.layout.limits,)) for array in written]
        self.uses = [(n, 0, arrays[n].layout, cells) for n, cells in enumerate(footprints)]

    def run(
        self,
        sources: Sequence[Source],
        residuals: Residuals | None = None,
        only_to_save: bool = False,
    ) -> None:
        """Do nothing, unless a subclass overrides this."""

    def save_residuals(self, sources: Sequence[Source]) -> Residuals | None:
        """Return None, which means that there is nothing to reverse."""
        return None

    def reverse(self, residuals: Residuals, shadows: Shadows) -> None:
        """Do nothing, unless a subclass overrides this."""
