"""Filling halos from around a periodic axis, or from another tile. Beyond a wall they stay zero."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import compress
from typing import Any

from undertow.kernels import Architecture, KernelParameters, configure_kernel, index, kernel
from undertow.model.grids import HALO, Grid

from .exchange import exchange


@kernel
def wrap_x(*fields: Any) -> None:
    (*row, i), n = index(), fields[0].shape[-1]
    for c in fields:
        c[*row, i - HALO] = c[*row, (i - HALO) % n]
        c[*row, n + i] = c[*row, i % n]


@kernel
def wrap_y(*fields: Any) -> None:
    (*level, j, i), n = index(), fields[0].shape[-2]
    for c in fields:
        c[*level, j - HALO, i] = c[*level, (j - HALO) % n, i]
        c[*level, n + j, i] = c[*level, j % n, i]


@kernel
def clear(c: Any) -> None:
    c[index()] = 0


def clear_beyond_walls(grid: Grid, field: Any) -> None:
    whole = [range(-width, n + width) for n, width in zip(grid.shape, grid.halo, strict=True)]
    for axis, n in enumerate(grid.shape):
        sides = range(whole[axis].start, 0), range(n, whole[axis].stop)
        for side in () if grid.is_periodic(axis) else sides:
            ranges = [*whole[:axis], side, *whole[axis + 1 :]]
            clear(grid.arch)(field, ndrange=KernelParameters(*ranges))


@lru_cache(maxsize=64)
def _loops(
    arch: Architecture, shape: tuple[int, ...], wrapped: tuple[bool, ...]
) -> list[Callable[..., None]]:
    # Each takes the other axis's halo with it, which fills the corners.
    levels, (rows, columns) = (
        [*map(range, shape[:-2])],
        (range(-HALO, n + HALO) for n in shape[-2:]),
    )
    work = (
        (wrap_y, KernelParameters(*levels, range(HALO), columns)),
        (wrap_x, KernelParameters(*levels, rows, range(HALO))),
    )
    return [configure_kernel(arch, None, cells, k)[0] for k, cells in compress(work, wrapped)]


def fill_halos(grid: Grid, *fields: Any) -> None:
    if fields and grid.arch.ranks.count > 1:
        exchange(grid, fields)
    wrapped = tuple(grid.whole.is_periodic(n) and grid.tile.counts[n] == 1 for n in range(2))
    for loop in _loops(grid.arch.local, grid.shape, wrapped) if fields else ():
        loop(*fields)
