"""The halo exchange between the tiles of a distributed grid.

The edges of all the fields are packed into one buffer, so each neighbour gets a single message.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from undertow.kernels import Array, index, kernel
from undertow.kernels.extend import Collective, KernelArray, Segment
from undertow.model.grids import HALO, Grid


@kernel
def pack(slabs: KernelArray, *strips: KernelArray) -> None:
    """Copy strip `n` into `slabs[n]`, which is part of the message buffer."""
    for n, strip in enumerate(strips):
        slabs[n, *index()] = strip[index()]


@kernel
def unpack(slabs: KernelArray, *strips: KernelArray) -> None:
    """Copy `slabs[n]`, which is part of the message buffer, into strip `n`."""
    for n, strip in enumerate(strips):
        strip[index()] = slabs[n, *index()]


def _edge_strip(field: Array, direction: Sequence[int], *, in_halo: bool) -> Array:
    """Return a view of the cells at one edge or corner of a field, or of the halo beyond it."""
    box = [slice(width, width + n) for n, width in zip(field.shape, field.halo, strict=True)]
    for axis, sign in zip((-2, -1), direction, strict=True):
        if sign:
            edge = box[axis].stop if sign > 0 else box[axis].start
            box[axis] = (
                slice(edge, edge + HALO) if (sign > 0) == in_halo else slice(edge - HALO, edge)
            )
    return field.local.with_halo()[tuple(box)]


def exchange(grid: Grid, fields: Sequence[Array]) -> None:
    """Fill the halos of fields from neighbouring tiles, along the axes that are partitioned."""
    neighbours = grid.tile.neighbours()
    # A neighbour packs in the order of its own directions, which are the opposite of ours.
    sent, received = (
        sorted(
            neighbours, key=lambda direction: (neighbours[direction], [sign * n for n in direction])
        )
        for sign in (1, -1)
    )
    sizes = {
        direction: len(fields) * _edge_strip(fields[0], direction, in_halo=False).size
        for direction in neighbours
    }
    message = grid.arch.local.zeros(sum(sizes.values()), fields[0].dtype)

    def copy_strips(copy_kernel: Callable[..., Any], directions: list[tuple[int, ...]]) -> None:
        stops = itertools.accumulate(sizes[direction] for direction in directions)
        for direction, stop in zip(directions, stops, strict=True):
            strips = [
                _edge_strip(field, direction, in_halo=copy_kernel is unpack) for field in fields
            ]
            slabs = message[stop - sizes[direction] : stop].reshape(len(fields), *strips[0].shape)
            copy_kernel(grid.arch)(slabs, *strips, ndrange=strips[0].shape)

    segments, start = [], 0
    for rank, directions in itertools.groupby(sent, neighbours.__getitem__):
        stop = start + sum(sizes[direction] for direction in directions)
        segments.append(Segment(rank, start, stop))
        start = stop
    copy_strips(pack, sent)
    Collective(grid.arch.ranks, tuple(segments)).submit(message)
    copy_strips(unpack, received)
