"""Filling of the halo, the extra cells around a field that stencils read.

Along a periodic axis the halo is a copy of the opposite edge, and between tiles it is a copy of
the neighbour's edge. Beyond a wall it stays zero.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import compress

from undertow.kernels import Architecture, Array, KernelParameters, configure_kernel, index, kernel
from undertow.kernels.extend import KernelArray
from undertow.model.grids import HALO, Grid

from .exchange import exchange


@kernel
def wrap_x(*fields: KernelArray) -> None:
    """Fill the western and eastern halos of each field from the opposite edge."""
    (*row, i), n = index(), fields[0].shape[-1]
    for c in fields:
        c[*row, i - HALO] = c[*row, (i - HALO) % n]
        c[*row, n + i] = c[*row, i % n]


@kernel
def wrap_y(*fields: KernelArray) -> None:
    """Fill the southern and northern halos of each field from the opposite edge."""
    (*level, j, i), n = index(), fields[0].shape[-2]
    for c in fields:
        c[*level, j - HALO, i] = c[*level, (j - HALO) % n, i]
        c[*level, n + j, i] = c[*level, j % n, i]


@kernel
def clear(c: KernelArray) -> None:
    """Set the launched cells of `c` to zero."""
    c[index()] = 0


def clear_beyond_walls(grid: Grid, field: Array) -> None:
    """Set the halo of a field to zero along every bounded axis, including the vertical one."""
    with_halo = [range(-width, n + width) for n, width in zip(grid.shape, grid.halo, strict=True)]
    for axis, n in enumerate(grid.shape):
        sides = range(with_halo[axis].start, 0), range(n, with_halo[axis].stop)
        for side in () if grid.is_periodic(axis) else sides:
            ranges = [*with_halo[:axis], side, *with_halo[axis + 1 :]]
            clear(grid.arch)(field, ndrange=KernelParameters(*ranges))


@lru_cache(maxsize=64)
def _periodic_kernels(
    arch: Architecture, shape: tuple[int, ...], wrapped: tuple[bool, ...]
) -> list[Callable[..., None]]:
    """Return the configured kernels that fill halos along the `wrapped` axes, of y and x."""
    levels = [range(n) for n in shape[:-2]]
    # Each kernel also runs over the other axis's halo, which fills the corners.
    rows, columns = (range(-HALO, n + HALO) for n in shape[-2:])
    work = (
        (wrap_y, KernelParameters(*levels, range(HALO), columns)),
        (wrap_x, KernelParameters(*levels, rows, range(HALO))),
    )
    return [configure_kernel(arch, None, cells, k)[0] for k, cells in compress(work, wrapped)]


def fill_halos(grid: Grid, *fields: Array) -> None:
    """Fill the halos of fields in place, from neighbouring tiles and around periodic axes."""
    if fields and grid.arch.ranks.count > 1:
        exchange(grid, fields)
    wrapped = tuple(grid.whole.is_periodic(n) and grid.tile.counts[n] == 1 for n in range(2))
    for wrap in _periodic_kernels(grid.arch.local, grid.shape, wrapped) if fields else ():
        wrap(*fields)
