"""A recorded step, and the private memory that it is replayed in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from undertow.ad.runtime.entries import Entry, Residuals
from undertow.kernels.extend import Buffer, BufferId, FrozenBuffer, Source


class ExternalWrite(NamedTuple):
    """Contents of a buffer that no recorded launch wrote: host data, or None for zeros."""

    tag: BufferId
    contents: FrozenBuffer | None


class Step(NamedTuple):
    """The entries of one step, with the buffers that it reads and those it wholly overwrites."""

    entries: tuple[Entry | ExternalWrite, ...]
    inputs: frozenset[BufferId]
    replaced: frozenset[BufferId]


class Workspace:
    """Private memory for a replay. A buffer is copied from the snapshot when first written."""

    def __init__(self, snapshot: dict[BufferId, FrozenBuffer]) -> None:
        self._buffers: dict[BufferId, Source] = dict(snapshot)

    def freeze(self, tag: BufferId) -> FrozenBuffer:
        """Return a snapshot of a buffer's current contents."""
        return self._readable(tag).freeze(0, tag.nbytes)

    def _readable(self, tag: BufferId) -> Source:
        return self._buffers.get(tag) or self._writable(tag)

    def _writable(self, tag: BufferId) -> Buffer:
        held = self._buffers.get(tag)
        if not isinstance(held, Buffer):
            fresh = (
                Buffer.copy_of(held, tag.nbytes, tag.threads) if held else Buffer.zeros_like(tag)
            )
            held = self._buffers[tag] = fresh
        return held

    def forget(self, tags: Sequence[BufferId]) -> None:
        """Free buffers whose contents will not be read again."""
        for tag in tags:
            self._buffers.pop(tag, None)

    def replay(self, step: Step) -> None:
        """Run every entry of a step."""
        for entry in step.entries:
            if isinstance(entry, ExternalWrite):
                self._apply_external_write(entry)
            else:
                entry.run(self._sources(entry))

    def save_residuals(self, step: Step) -> list[tuple[Entry, Residuals]]:
        """Return a step's entries with their residuals, replaying only as far as that needs."""
        readers = [n for n, e in enumerate(step.entries) if getattr(e, "reads_in_reverse", False)]
        last, residuals = max(readers, default=-1), []
        for n, entry in enumerate(step.entries):
            if isinstance(entry, ExternalWrite):
                self._apply_external_write(entry)
                continue
            runs = n < last or (n == last and entry.must_run_to_save)
            sources = self._sources(entry) if runs else _LazySources(self._readable, entry.tags)
            if (values := entry.save_residuals(sources)) is not None:
                residuals.append((entry, values))
            if runs:
                entry.run(sources, values, only_to_save=n == last)
        return residuals

    def _apply_external_write(self, write: ExternalWrite) -> None:
        self.forget([write.tag])
        if write.contents is not None:
            self._buffers[write.tag] = write.contents

    def _sources(self, entry: Entry) -> list[Source]:
        for n in entry.writes:
            self._writable(entry.tags[n])
        return [*map(self._readable, entry.tags)]


class _LazySources(Sequence[Source]):
    """An entry's sources, looked up on demand so that unused outputs are never allocated."""

    def __init__(self, find: Callable[[BufferId], Source], tags: Sequence[BufferId]) -> None:
        self._find, self._tags = find, tags

    def __len__(self) -> int:
        return len(self._tags)

    def __getitem__(self, n: Any) -> Any:
        return self._find(self._tags[n])
