"""Derivatives across ranks.

A value that every rank holds has a cotangent in parts, one on each rank, which add up to the whole.
So a result is seeded on one rank, and the gradient by such an input is summed at the end.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from undertow.ad.rules.entries import OpaqueEntry, checksum
from undertow.kernels import Array
from undertow.kernels.extend import Collective, Ranks, Source

from .context import GradientError
from .entries import Shadows
from .leaves import shadow_of


class CollectiveEntry(OpaqueEntry):
    """It is replayed and reversed whether or not this rank has a use for it."""

    runs_to_keep = True

    def __init__(self, collective: Collective, array: Array, is_active: bool) -> None:
        super().__init__([array], [array])
        self._collective, self._is_active = collective, is_active
        self._hollow = array.with_buffer(array.buffer.placeholder(), array.offset)

    def run(self, sources: Sequence[Any], kept: Any = None, only_to_keep: bool = False) -> None:
        self._collective.run(self._hollow.with_buffer(sources[0], self._hollow.offset))

    def keep(self, sources: Sequence[Source]) -> list[Any] | None:
        return [] if self._is_active else None

    def reverse(self, kept: Any, shadows: Shadows) -> None:
        self._collective.run(shadow_of(self._hollow, shadows))


def require_replicated(ranks: Ranks, arrays: Sequence[tuple[str, Array]]) -> None:
    """Each that is not a share must be the same on every rank."""
    if ranks.count > 1:
        mine = [None if array.is_sharded else checksum(array) for _, array in arrays]
        for (path, _), *sums in zip(arrays, *ranks.allgather(mine), strict=True):
            if sums.count(sums[0]) < len(sums):
                raise GradientError(
                    f"{path} differs between ranks, so it has no one derivative; make a share of a "
                    "field with the grid's `arch`, and add parts with `sum` or `sum_over_ranks`"
                )


def add_up_parts(ranks: Ranks, inputs: Sequence[Array], shadows: Shadows) -> None:
    for array in inputs if ranks.count > 1 else ():
        if not array.is_sharded:
            shadow = shadow_of(array, shadows)
            shadow.untracked_fill(ranks.sum(shadow.untracked_view(halo=True)), halo=True)
