"""Reverse mode across MPI ranks.

A value that is replicated on every rank has a partial cotangent on each, and these add up to the
whole. So a result is seeded on one rank only, and the gradient with respect to a replicated input
is summed over the ranks at the end.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from undertow.kernels import Array
from undertow.kernels.extend import Collective, Ranks, Source

from .context import GradientError
from .entries import OpaqueEntry, Residuals
from .shadows import Shadows, shadow_of
from .trees import checksum


class CollectiveEntry(OpaqueEntry):
    """The `Entry` for a halo exchange or a sum over ranks.

    It is replayed and reversed even if this rank does not need it, because the others wait for it.
    """

    must_run_to_save = True

    def __init__(self, collective: Collective, array: Array, is_active: bool) -> None:
        super().__init__([array], [array])
        self._collective, self._is_active = collective, is_active
        self._placeholder = array.with_buffer(array.buffer.placeholder(), array.offset)

    def run(
        self, sources: Sequence[Any], residuals: Residuals = None, only_to_save: bool = False
    ) -> None:
        """Run the operation on `sources`."""
        self._collective.run(self._placeholder.with_buffer(sources[0], self._placeholder.offset))

    def save_residuals(self, sources: Sequence[Source]) -> list[Any] | None:
        """Return no values, as the operation is linear, or None if it is inactive."""
        return [] if self._is_active else None

    def reverse(self, residuals: Residuals, shadows: Shadows) -> None:
        """Run the operation on the shadow, because it is its own transpose."""
        self._collective.run(shadow_of(self._placeholder, shadows))


def require_replicated(ranks: Ranks, arrays: Sequence[tuple[str, Array]]) -> None:
    """Raise an error unless each named array is either sharded or the same on every rank."""
    if ranks.count > 1:
        mine = [None if array.is_sharded else checksum(array) for _, array in arrays]
        for (path, _), *sums in zip(arrays, *ranks.allgather(mine), strict=True):
            if sums.count(sums[0]) < len(sums):
                raise GradientError(
                    f"{path} differs between ranks, so it has no one derivative; make a share of a "
                    "field with the grid's `arch`, and add parts with `sum` or `sum_over_ranks`"
                )


def sum_partial_gradients(ranks: Ranks, inputs: Sequence[Array], shadows: Shadows) -> None:
    """Sum the shadow of each replicated input over the ranks."""
    for array in inputs if ranks.count > 1 else ():
        if not array.is_sharded:
            shadow = shadow_of(array, shadows)
            shadow.untracked_fill(ranks.sum(shadow.untracked_view(halo=True)), halo=True)
