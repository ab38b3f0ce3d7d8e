"""Choosing the CUDA grid and block that cover a range.

The last axis of the range maps to x, so that the accesses of neighbouring threads coalesce.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple, TypeAlias

Triple: TypeAlias = tuple[int, int, int]  # x, y, z

DEFAULT_BLOCK_SIZE, MAX_BLOCK_SIZE = 256, 1024
_BLOCK_LIMITS, _GRID_LIMITS = (1024, 1024, 64), (2**31 - 1, 65535, 65535)


class LaunchShape(NamedTuple):
    """A CUDA launch configuration: the blocks in the grid, and the threads in each block."""

    grid: Triple
    block: Triple

    @property
    def threads(self) -> int:
        """The total number of threads."""
        return math.prod(self.grid) * math.prod(self.block)

    def covers(self, sizes: tuple[int, ...]) -> bool:
        """Return whether there is a thread for each work item in a range of these sizes."""
        return all(g * b >= n for g, b, n in zip(*self, _as_xyz(sizes), strict=True))


def _as_xyz(sizes: tuple[int, ...]) -> list[int]:
    """Return the sizes in the order x, y, z, with all but the last two axes merged into z."""
    *leading, y, x = 1, *sizes
    return [x, y, math.prod(leading)]


@lru_cache(maxsize=1024)
def launch_shape(
    sizes: tuple[int, ...], workgroup: tuple[int, ...] | None = None, max_threads: int | None = None
) -> LaunchShape:
    """Return the grid and block for a range of these sizes.

    `workgroup` is the block that the user asked for, which is cut down to CUDA's limits. The launch
    has at most `max_threads` threads, but never less than one block.
    """
    extents = _as_xyz(sizes)
    block = [1, 1, 1]
    wanted = _as_xyz(workgroup) if workgroup else _BLOCK_LIMITS
    for axis, extent in enumerate(extents):
        limit = (MAX_BLOCK_SIZE if workgroup else DEFAULT_BLOCK_SIZE) // math.prod(block)
        block[axis] = min(wanted[axis], _BLOCK_LIMITS[axis], limit, 1 << (extent - 1).bit_length())
    grid = [1, 1, 1]
    for axis, extent in enumerate(extents):
        threads = math.prod(block) * math.prod(grid)
        limit = extent if max_threads is None else max(1, max_threads // threads)
        grid[axis] = min(-(-extent // block[axis]), _GRID_LIMITS[axis], limit)
    return LaunchShape((grid[0], grid[1], grid[2]), (block[0], block[1], block[2]))
