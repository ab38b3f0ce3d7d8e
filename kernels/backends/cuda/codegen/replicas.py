"""Sums into a few cells are spread over copies of the array, which are then added up in stages."""

from __future__ import annotations

from typing import NamedTuple

from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.analysis.races import Sharing
from undertow.kernels.compiler.ir.nodes import ArrayVar

_ADDERS_PER_CELL = 32  # so few hardly ever meet
_MOST_REPLICAS = 1023  # odd, so that rows of any even length spread over them


class Replicas(NamedTuple):
    """With one copy, the array itself serves. A 0-d array has a copy for each thread."""

    copies: int
    cells: int
    by_row: bool  # a row adds to different cells, so it keeps to one copy and coalesces


def replicas_for(indices: Indices, sharing: Sharing) -> dict[ArrayVar, Replicas]:
    """For each array that work items may share, and do nothing but add to."""
    function, found = indices.function, {}
    accesses = function.accesses()
    for array in function.arrays():
        group = [access for access in accesses if access.array.memory == array.memory]
        is_a_sum = all(access.kind == "add" and access.array == array for access in group)
        if not is_a_sum or sharing.contended.isdisjoint(group):
            continue
        layout = indices.geometry.layouts[array.slot]
        cells = max(1, (layout.stop - layout.start) // array.dtype.itemsize)
        count = indices.geometry.range.count // (cells * _ADDERS_PER_CELL)
        by_row = not indices.is_mapped and len(function.items) > 1
        by_row &= all(any(function.items[-1] in f.terms for f in indices.cell(a)) for a in group)
        found[array] = Replicas(min(count | 1, _MOST_REPLICAS), cells, by_row)
    return found
