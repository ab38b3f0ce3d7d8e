"""Reverse mode across MPI ranks.

A value that is replicated on every rank has a partial cotangent on each, and these add up to the
whole. So a result is seeded on one rank only, and the gradient with respect to a replicated input
is summed over the ranks at the end.
"""

from __future__ import annotations

from collections.abc import Sequence

from undertow.kernels import Array
from undertow.kernels.extend import Ranks

from .context import GradientError
from .shadows import Shadows, shadow_of
from .trees import checksum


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
