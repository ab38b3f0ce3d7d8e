"""A recorded step, and the private memory that it is replayed in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from undertow.ad.runtime.entries import Entry
from undertow.kernels.extend import Buffer, BufferId, FrozenBuffer, Source


class Arrival(NamedTuple):
    """Contents that no recorded launch made: data from the host, or None for zeros."""

    tag: BufferId
    contents: FrozenBuffer | None


class Step(NamedTuple):
    entries: tuple[Entry | Arrival, ...]
    inputs: frozenset[BufferId]
    replaced: frozenset[BufferId]


class Workspace:
    """Private memory for a replay, filled from a snapshot as buffers are written."""

    def __init__(self, snapshot: dict[BufferId, FrozenBuffer]) -> None:
        self._held: dict[BufferId, Source] = dict(snapshot)

    def freeze(self, tag: BufferId) -> FrozenBuffer:
        return self._readable(tag).freeze(0, tag.nbytes)

    def _readable(self, tag: BufferId) -> Source:
        return self._held.get(tag) or self._writable(tag)

    def _writable(self, tag: BufferId) -> Buffer:
        held = self._held.get(tag)
        if not isinstance(held, Buffer):
            fresh = (
                Buffer.copy_of(held, tag.nbytes, tag.threads) if held else Buffer.zeros_like(tag)
            )
            held = self._held[tag] = fresh
        return held

    def forget(self, tags: Sequence[BufferId]) -> None:
        for tag in tags:
            self._held.pop(tag, None)

    def replay(self, step: Step) -> None:
        for entry in step.entries:
            if isinstance(entry, Arrival):
                self._arrive(entry)
            else:
                entry.run(self._sources(entry))

    def keep(self, step: Step) -> list[tuple[Entry, Any]]:
        """What a step's reverse needs. The step is replayed only as far as that takes."""
        readers = [n for n, e in enumerate(step.entries) if getattr(e, "reads_in_reverse", False)]
        last, kept = max(readers, default=-1), []
        for n, entry in enumerate(step.entries):
            if isinstance(entry, Arrival):
                self._arrive(entry)
                continue
            runs = n < last or (n == last and entry.runs_to_keep)
            sources = self._sources(entry) if runs else _OnDemand(self._readable, entry.tags)
            if (values := entry.keep(sources)) is not None:
                kept.append((entry, values))
            if runs:
                entry.run(sources, values, only_to_keep=n == last)
        return kept

    def _arrive(self, arrival: Arrival) -> None:
        self.forget([arrival.tag])
        if arrival.contents is not None:
            self._held[arrival.tag] = arrival.contents

    def _sources(self, entry: Entry) -> list[Source]:
        for n in entry.writes:
            self._writable(entry.tags[n])
        return [*map(self._readable, entry.tags)]


class _OnDemand(Sequence[Source]):
    """An entry's sources, so that those that it would only write need not be made."""

    def __init__(self, find: Callable[[BufferId], Source], tags: Sequence[BufferId]) -> None:
        self._find, self._tags = find, tags

    def __len__(self) -> int:
        return len(self._tags)

    def __getitem__(self, n: Any) -> Any:
        return self._find(self._tags[n])
