"""Operations on an array that every rank takes part in. A recorder sees each one."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from undertow.kernels.core.ranks import Ranks, Segment
from undertow.kernels.memory.transfer import editing, view

from .recorder import recorder_for

if TYPE_CHECKING:
    from undertow.kernels.arrays.array import Array


class Collective(NamedTuple):
    """In place, on a contiguous array: a swap of `segments`, or without any a sum over the ranks.

    Each is linear, and is its own transpose.
    """

    ranks: Ranks
    segments: tuple[Segment, ...] | None = None

    def submit(self, array: Array) -> None:
        recorder = recorder_for([array.buffer])
        self.run(array) if recorder is None else recorder.communicate(self, array)

    def run(self, array: Array) -> None:
        with editing(array.buffer, *array.span) as on_host:
            cells = view(on_host, array.offset, array.layout, halo=False)
            if self.segments is None:
                self.ranks.add(cells)
            else:
                self.ranks.swap(cells, self.segments)
