"""Replicating the target of a reduction, so that threads seldom add to the same cell at once.

When many work items add to a few cells, each thread adds to one of several copies of the array, and
other kernels then sum the copies. This is also known as privatisation.
"""

from __future__ import annotations

from typing import NamedTuple

from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.analysis.races import Sharing
from undertow.kernels.compiler.ir.nodes import ArrayVar

_ADDERS_PER_CELL = 32  # With so few work items for each cell of a copy, they seldom collide.
_MAX_REPLICAS = 1023  # The count is odd, so that rows of even length spread over all copies.


class Replicas(NamedTuple):
    """How one array is replicated.

    With one copy, the array itself is used. A 0-d array ignores `copies`, and has a copy for each
    thread.
    """

    copies: int
    cells: int  # the elements in each copy
    # Whether the threads of a row add to different cells. They then share a copy, so that their
    # accesses coalesce.
    by_row: bool


def replicas_for(indices: Indices, sharing: Sharing) -> dict[ArrayVar, Replicas]:
    """Return the `Replicas` of each array that work items share and only add to."""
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
        found[array] = Replicas(min(count | 1, _MAX_REPLICAS), cells, by_row)
    return found
