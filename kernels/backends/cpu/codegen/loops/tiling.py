"""Cutting a range into tiles that threads can run side by side.

The cut depends on the kernel and its geometry, never on the number of threads, and every sum is
made in an order that the cut fixes. So results are bit-identical for any number of threads.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from undertow.kernels.backends.common.lowering import loop_sizes
from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.analysis.races import Sharing
from undertow.kernels.compiler.ir.nodes import Access, ArrayVar
from undertow.kernels.compiler.ir.values import Value, walk
from undertow.kernels.compiler.passes.staging import Staging

_OPERATIONS_PER_TILE = 500_000  # some ten microseconds, several times the cost of handing one over
_FEWEST_TILES = 2  # on less work, moving the data between cores costs what threads would gain
_OPERATIONS_PER_ARRAY = 8  # the time that one cell takes to come from memory
MOST_TILES = 64
_SHORTEST_ROW = 256
_THINNEST_STAGED_TILE = 16  # early stages repeat their work at the edge of each
_TYPICAL_TRIPS = 16
#: A kernel runs on the rows `low:high`, counted from its first, if it is given the tile
#: `-((low << BAND_BITS) + high)`.
BAND_BITS = 31
_FEWEST_ROWS = 8


@dataclass(frozen=True)
class Tiling:
    """`count` slabs across `axis`. With two colours, the even ones run before the odd ones."""

    axis: int = 0
    count: int = 1
    colours: int = 1
    private: tuple[ArrayVar, ...] = ()  # each tile adds into its own copy of these


def choose_tiling(indices: Indices, sharing: Sharing, staging: Staging) -> Tiling:
    """Return the tiles of a launch. A small one, or one that may have a race, is a single tile."""
    wanted = min(MOST_TILES, operations(indices) // _OPERATIONS_PER_TILE)
    if wanted < _FEWEST_TILES or sharing.unproved:
        return Tiling()
    options = [
        _across(axis, wanted, indices, sharing, staging) for axis in range(len(loop_sizes(indices)))
    ]
    enough = min(4, max(option.count // option.colours for option in options))
    good = [option for option in options if option.count // option.colours >= enough]
    # Cutting between rows, as fusion does, leaves each thread the cells that it had before. Of the
    # other axes, the outermost keeps rows long.
    return min(good, key=lambda option: option.axis != len(options) - 2)


def has_bands(indices: Indices) -> bool:
    """Return whether a kernel's code can run on a band of rows as well as on a tile."""
    work, is_static = indices.geometry.range, indices.geometry.static
    if indices.is_mapped or work.ndim < 2:
        return False
    return not is_static or len(work.ranges[-2]) >= _FEWEST_ROWS


def operations(indices: Indices) -> int:
    """Estimate the work of a launch."""
    seen: set[Value] = set()
    per_item, arrays = 0, set[ArrayVar]()
    for statement, loops in indices.loops_around.items():
        if isinstance(statement, Access):
            repeats = 1
            for known in map(indices.constant_range, loops):
                repeats *= _TYPICAL_TRIPS if known is None else len(known)
            moving = 1 if statement.array in arrays else _OPERATIONS_PER_ARRAY
            arrays.add(statement.array)
            computing = sum(1 for value in walk([statement.value], seen) if value.args)
            per_item += repeats * (moving + computing)
    return per_item * indices.geometry.range.count


def _across(axis: int, wanted: int, indices: Indices, sharing: Sharing, staging: Staging) -> Tiling:
    sizes = loop_sizes(indices)
    thickness = _SHORTEST_ROW if axis == len(sizes) - 1 else 1
    if 0 < axis < len(sizes) - 1:  # a tile is then many pieces of memory, which must not be short
        thickness = -(-_SHORTEST_ROW // math.prod(sizes[axis + 1 :]))
    if any(stage.extent[axis] for stage in staging.stages):
        thickness = max(thickness, _THINNEST_STAGED_TILE)
    colours, private = 1, []
    for memory in sorted({add.array.memory for add in sharing.contended}):
        group = [a for a in indices.function.accesses() if a.array.memory == memory]
        if len({access.array for access in group}) > 1:
            return Tiling()
        reach = _reach(axis, [access for access in group if access.kind == "add"], indices)
        if reach is not None:
            thickness, colours = max(thickness, reach), 2 if reach else colours
        elif all(access.kind == "add" for access in group):
            layout = indices.geometry.layouts[group[0].array.slot]
            cells = (layout.stop - layout.start) // layout.dtype.itemsize
            wanted = min(wanted, max(indices.geometry.range.count, MOST_TILES) // max(cells, 1))
            private.append(group[0].array)
        else:
            return Tiling()
    most = min(wanted * colours, sizes[axis] // thickness, wanted if private else MOST_TILES)
    count = 1 << max(most.bit_length() - 1, 0)
    return Tiling(axis, count, colours, tuple(private)) if count > colours else Tiling()


def _reach(axis: int, adds: list[Access], indices: Indices) -> int | None:
    """How far apart along `axis` two items can be and still add to one cell, if that is known."""
    if indices.is_mapped or indices.geometry.layouts[adds[0].array.slot].overlaps_itself:
        return None
    along = {indices.function.items[axis]: 1}
    for forms in zip(*map(indices.cell, adds), strict=True):
        if all(form.terms == along for form in forms):
            offsets: list[int] = [form.constant for form in forms]
            return max(offsets) - min(offsets)
    return None
