"""The blocks and the grid that cover a range. The last axis is x, so that accesses coalesce."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple, TypeAlias

Triple: TypeAlias = tuple[int, int, int]  # x, y, z

USUAL_BLOCK, LARGEST_BLOCK = 256, 1024
_BLOCK_LIMITS, _GRID_LIMITS = (1024, 1024, 64), (2**31 - 1, 65535, 65535)


class Shape(NamedTuple):
    grid: Triple
    block: Triple

    @property
    def threads(self) -> int:
        return math.prod(self.grid) * math.prod(self.block)

    def covers(self, sizes: tuple[int, ...]) -> bool:
        """Whether there is a thread for each work item."""
        return all(g * b >= n for g, b, n in zip(*self, _folded(sizes), strict=True))


def _folded(sizes: tuple[int, ...]) -> list[int]:
    """In the order x, y, z. All but the last two axes go on z."""
    *leading, y, x = 1, *sizes
    return [x, y, math.prod(leading)]


@lru_cache(maxsize=1024)
def shape_for(
    sizes: tuple[int, ...], workgroup: tuple[int, ...] | None = None, most: int | None = None
) -> Shape:
    """It has at `most` that many threads, or one block. A `workgroup` is cut down until it fits."""
    extents = _folded(sizes)
    block = [1, 1, 1]
    wanted = _folded(workgroup) if workgroup else _BLOCK_LIMITS
    for axis, extent in enumerate(extents):
        room = (LARGEST_BLOCK if workgroup else USUAL_BLOCK) // math.prod(block)
        block[axis] = min(wanted[axis], _BLOCK_LIMITS[axis], room, 1 << (extent - 1).bit_length())
    grid = [1, 1, 1]
    for axis, extent in enumerate(extents):
        room = extent if most is None else max(1, most // (math.prod(block) * math.prod(grid)))
        grid[axis] = min(-(-extent // block[axis]), _GRID_LIMITS[axis], room)
    return Shape((grid[0], grid[1], grid[2]), (block[0], block[1], block[2]))
