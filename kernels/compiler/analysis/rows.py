"""Row analysis finds the arrays in which a work item touches only its own row.

A row is one index along the last axis but one of the range, which is `j` in `(k, j, i)`. If that
holds for every array that a kernel writes, its rows can run in any order and give the same bits.
"""

from __future__ import annotations

from typing import NamedTuple

from undertow.kernels.compiler.ir.nodes import ArrayVar

from .indices import Indices


class OwnRow(NamedTuple):
    """The work items of row `j` touch only cells whose index on `axis` is `j + shift`."""

    axis: int
    shift: int


def own_rows(indices: Indices) -> dict[ArrayVar, OwnRow | None]:
    """Return where each array has a work item's row, or None if it may touch other rows too."""
    row, found = {indices.function.items[-2]: 1}, dict[ArrayVar, set[OwnRow]]()
    for access in indices.function.accesses():
        cell = enumerate(indices.cell(access))
        places = {OwnRow(axis, form.constant) for axis, form in cell if form.terms == row}
        found[access.array] = found.get(access.array, places) & places
    layouts = indices.geometry.layouts
    return {
        array: None if layouts[array.slot].repeats_cells else max(places, default=None)
        for array, places in found.items()
    }
