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
    (j, i), n = index(), fields[0].shape[1]
    for c in fields:
        c[j, i - HALO] = c[j, (i - HALO) % n]
        c[j, n + i] = c[j, i % n]


@kernel
def wrap_y(*fields: Any) -> None:
    (j, i), n = index(), fields[0].shape[0]
    for c in fields:
        c[j - HALO, i] = c[(j - HALO) % n, i]
        c[n + j, i] = c[j % n, i]


@kernel
def clear(c: Any) -> None:
    c[index()] = 0


def clear_beyond_walls(grid: Grid, field: Any) -> None:
    for axis, n in enumerate(grid.shape):
        for side in () if grid.is_periodic(axis) else (range(-HALO, 0), range(n, n + HALO)):
            ranges = [
                side if a == axis else range(-HALO, m + HALO) for a, m in enumerate(grid.shape)
            ]
            clear(grid.arch)(field, ndrange=KernelParameters(*ranges))


@lru_cache(maxsize=64)
def _loops(
    arch: Architecture, shape: tuple[int, int], topology: tuple[str, str]
) -> list[Callable[..., None]]:
    # Rows go second and take the filled columns with them, which fills the corners.
    work = (
        (wrap_x, KernelParameters(range(shape[0]), range(HALO))),
        (wrap_y, KernelParameters(range(HALO), range(-HALO, shape[1] + HALO))),
    )
    pairs = zip(work, topology[::-1], strict=True)
    return [configure_kernel(arch, None, cells, k)[0] for (k, cells), t in pairs if t == "periodic"]


def fill_halos(grid: Grid, *fields: Any) -> None:
    for loop in _loops(grid.arch, grid.shape, grid.topology):
        loop(*fields)
