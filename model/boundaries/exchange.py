"""Filling halos from other ranks' tiles, with one message to each neighbour for all the fields."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from undertow.kernels import Array, index, kernel
from undertow.kernels.extend import Collective, Segment
from undertow.model.grids import HALO, Grid


@kernel
def pack(slabs: Any, *strips: Any) -> None:
    for n, strip in enumerate(strips):
        slabs[n, *index()] = strip[index()]


@kernel
def unpack(slabs: Any, *strips: Any) -> None:
    for n, strip in enumerate(strips):
        strip[index()] = slabs[n, *index()]


def _strip(field: Array, way: Sequence[int], *, beyond: bool) -> Array:
    """The cells at one edge or corner, or those of the halo beyond it."""
    box = [slice(width, width + n) for n, width in zip(field.shape, field.halo, strict=True)]
    for axis, sign in zip((-2, -1), way, strict=True):
        if sign:
            edge = box[axis].stop if sign > 0 else box[axis].start
            box[axis] = (
                slice(edge, edge + HALO) if (sign > 0) == beyond else slice(edge - HALO, edge)
            )
    return field.local.with_halo()[tuple(box)]


def exchange(grid: Grid, fields: Sequence[Array]) -> None:
    """Along the axes that are cut."""
    neighbours = grid.tile.neighbours()
    # A neighbour packs in the order of its own directions, which are the opposite of ours.
    sent, received = (
        sorted(neighbours, key=lambda way: (neighbours[way], [sign * n for n in way]))
        for sign in (1, -1)
    )
    sizes = {way: len(fields) * _strip(fields[0], way, beyond=False).size for way in neighbours}
    message = grid.arch.local.zeros(sum(sizes.values()), fields[0].dtype)

    def move(k: Any, ways: list[tuple[int, ...]]) -> None:
        for way, stop in zip(ways, itertools.accumulate(map(sizes.__getitem__, ways)), strict=True):
            strips = [_strip(field, way, beyond=k is unpack) for field in fields]
            slabs = message[stop - sizes[way] : stop].reshape(len(fields), *strips[0].shape)
            k(grid.arch)(slabs, *strips, ndrange=strips[0].shape)

    segments, start = [], 0
    for rank, ways in itertools.groupby(sent, neighbours.__getitem__):
        segments.append(Segment(rank, start, start := start + sum(map(sizes.__getitem__, ways))))
    move(pack, sent)
    Collective(grid.arch.ranks, tuple(segments)).submit(message)
    move(unpack, received)
