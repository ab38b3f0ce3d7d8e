"""Filling the halos of periodic axes. Beyond a wall a halo stays zero, like the flow through it."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ..kernels import KernelParameters, configure_kernel, index, kernel
from ..kernels.architectures import Architecture
from .grids import HALO, Grid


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
    arch: Architecture, shape: tuple[int, ...], topology: tuple[str, ...]
) -> list[Callable[..., None]]:
    # Rows go second and take the filled columns with them, which fills the corners.
    *levels, rows, _ = map(range, shape)
    work = (
        (wrap_x, KernelParameters(*levels, rows, range(HALO))),
        (wrap_y, KernelParameters(*levels, range(HALO), range(-HALO, shape[-1] + HALO))),
    )
    pairs = zip(work, topology[::-1], strict=False)
    return [configure_kernel(arch, None, cells, k)[0] for (k, cells), t in pairs if t == "periodic"]


def fill_halos(grid: Grid, *fields: Any) -> None:
    for loop in _loops(grid.arch, grid.shape, grid.topology) if fields else ():
        loop(*fields)
