"""The decomposition of a grid into tiles, one rectangle for each MPI rank."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undertow.kernels import Architecture

#: The width of a field's halo along y and x, in cells. Along z the width is 1.
HALO = 3


class TilingError(ValueError):
    """A grid is too small to divide among the ranks."""


class Tile:
    """A tile is the rectangle of a grid that belongs to this rank. With one rank, it is all of it.

    The arrays that its methods take have y and x as their last axes.

    Attributes
    ----------
    ranks : Ranks
        The ranks that share the grid.
    whole : tuple of int
        The `(ny, nx)` of the whole grid.
    counts : tuple of int
        The number of tiles along y and x.
    window : tuple of slice
        The rows and columns of the whole grid that this tile covers.
    shape : tuple of int
        The `(ny, nx)` of this tile.
    """

    def __init__(self, arch: Architecture, whole: tuple[int, ...], periodic: list[bool]) -> None:
        self.ranks, self.whole, self._periodic = arch.ranks, whole, periodic
        self.counts = _choose_partition(whole, arch.ranks.count, getattr(arch, "partition", None))
        slices = (
            [slice(n * size // count, (n + 1) * size // count) for n in range(count)]
            for size, count in zip(whole, self.counts, strict=True)
        )
        self._windows = [*itertools.product(*slices)]
        self.window = self._windows[arch.ranks.rank]
        self.shape = tuple(part.stop - part.start for part in self.window)

    def neighbours(self) -> dict[tuple[int, ...], int]:
        """Return the neighbouring rank in each direction `(dj, di)`, diagonals included.

        Only axes that are partitioned have neighbours, and there are none beyond a wall.
        """
        position, neighbours = divmod(self.ranks.rank, self.counts[1]), {}
        for direction in itertools.product(*((-1, 0, 1) if n > 1 else (0,) for n in self.counts)):
            j, i = target = np.where(
                self._periodic,
                np.add(position, direction) % self.counts,
                position + np.array(direction),
            )
            if any(direction) and (target >= 0).all() and (target < self.counts).all():
                neighbours[direction] = int(j * self.counts[1] + i)
        return neighbours

    def own(self, values: Any) -> Any:
        """Return this rank's part of a NumPy array or an `Array` that covers the whole grid.

        An axis whose length is not the grid's, such as one that broadcasts, is left as it is.
        """
        sizes = zip(values.shape[::-1], self.whole[::-1], self.window[::-1], strict=False)
        parts = [part if size == whole else slice(None) for size, whole, part in sizes]
        return values[(..., *parts[::-1])] if self.shape != self.whole and parts else values

    def local_with_halo(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return this rank's part of a 2-D map of the whole grid, with a halo (0 beyond walls)."""
        for axis, is_periodic in enumerate(self._periodic):
            widths = [(HALO * (axis == n),) * 2 for n in range(2)]
            values = np.pad(values, widths, "wrap" if is_periodic else "constant")
        return values[tuple(slice(part.start, part.stop + 2 * HALO) for part in self.window)]

    def local_ranges(self, rows: range, columns: range) -> tuple[range, ...]:
        """Clip rows and columns of the whole grid to this tile, and return them as its indices."""
        return tuple(
            range(
                max(wanted.start, part.start) - part.start, min(wanted.stop, part.stop) - part.start
            )
            for wanted, part in zip((rows, columns), self.window, strict=True)
        )

    def gathered(self, values: Any, axes: tuple[int, ...] = (0, 1), *, to_all: bool = True) -> Any:
        """Assemble the NumPy array for the whole grid from every rank's part.

        `axes` says which of y (0) and x (1) the last axes of `values` are. With `to_all=False`,
        only rank 0 gets the result, and the others get None.
        """
        if self.ranks.count == 1:
            return values
        if (
            parts := (self.ranks.allgather if to_all else self.ranks.gather_to_root)(values)
        ) is None:
            return None
        shape = *values.shape[: -len(axes)], *(self.whole[axis] for axis in axes)
        whole: Any = np.empty(shape, values.dtype)
        for window, part in zip(self._windows, parts, strict=True):
            whole[(..., *(window[axis] for axis in axes))] = part
        return whole


def _choose_partition(
    shape: tuple[int, ...], ranks: int, wanted: tuple[int, int] | None
) -> tuple[int, int]:
    """Return the numbers of tiles along y and x that give the shortest total boundary.

    A tie goes to the most rows of tiles, because their edges are contiguous in memory.
    """
    options = (
        [wanted] if wanted else [(n, ranks // n) for n in range(ranks, 0, -1) if not ranks % n]
    )
    ny, nx = shape
    if feasible := [
        (j, i) for j, i in options if j <= max(ny // HALO, 1) and i <= max(nx // HALO, 1)
    ]:
        return min(feasible, key=lambda cut: (cut[0] - 1) * nx + (cut[1] - 1) * ny)
    how = f"into {wanted[0]} x {wanted[1]} tiles" if wanted else f"among {ranks} ranks"
    raise TilingError(
        f"a grid of {ny} rows and {nx} columns cannot be distributed {how}: a tile needs {HALO} "
        "cells along each axis that is cut; use fewer ranks"
    )
