"""A rank's rectangle of a grid, and moving values between it and the whole."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undertow.kernels import Architecture

HALO = 3  # along y and x; there is one cell above and below the levels


class Tile:
    """With one rank it is the whole. Arrays have y and x last."""

    def __init__(self, arch: Architecture, whole: tuple[int, ...], periodic: list[bool]) -> None:
        self.ranks, self.whole, self._periodic = arch.ranks, whole, periodic
        self.counts = _partition(whole, arch.ranks.count, getattr(arch, "partition", None))
        cuts = (
            [slice(n * size // count, (n + 1) * size // count) for n in range(count)]
            for size, count in zip(whole, self.counts, strict=True)
        )
        self._windows = [*itertools.product(*cuts)]
        self.window = self._windows[arch.ranks.rank]
        self.shape = tuple(part.stop - part.start for part in self.window)

    def neighbours(self) -> dict[tuple[int, ...], int]:
        """The rank in each direction along the axes that are cut, corners included."""
        place, found = divmod(self.ranks.rank, self.counts[1]), {}
        for way in itertools.product(*((-1, 0, 1) if n > 1 else (0,) for n in self.counts)):
            j, i = there = np.where(
                self._periodic, np.add(place, way) % self.counts, place + np.array(way)
            )
            if any(way) and (there >= 0).all() and (there < self.counts).all():
                found[way] = int(j * self.counts[1] + i)
        return found

    def own(self, values: Any) -> Any:
        """This rank's part of values for the whole. An axis of another length is left alone."""
        sizes = zip(values.shape[::-1], self.whole[::-1], self.window[::-1], strict=False)
        parts = [part if size == whole else slice(None) for size, whole, part in sizes]
        return values[(..., *parts[::-1])] if self.shape != self.whole and parts else values

    def padded(self, values: NDArray[Any]) -> NDArray[Any]:
        """The same for one map, with the halo. Beyond a wall it is zero."""
        for axis, is_periodic in enumerate(self._periodic):
            widths = [(HALO * (axis == n),) * 2 for n in range(2)]
            values = np.pad(values, widths, "wrap" if is_periodic else "constant")
        return values[tuple(slice(part.start, part.stop + 2 * HALO) for part in self.window)]

    def cells(self, rows: range, columns: range) -> tuple[range, ...]:
        """Those of these that are this rank's, counted from its first."""
        return tuple(
            range(
                max(wanted.start, part.start) - part.start, min(wanted.stop, part.stop) - part.start
            )
            for wanted, part in zip((rows, columns), self.window, strict=True)
        )

    def gathered(self, values: Any, axes: tuple[int, ...] = (0, 1), *, to_all: bool = True) -> Any:
        """The whole, from every rank's part. Unless it goes `to_all`, the others get None."""
        if self.ranks.count == 1:
            return values
        if (parts := (self.ranks.of_each if to_all else self.ranks.to_first)(values)) is None:
            return None
        shape = *values.shape[: -len(axes)], *(self.whole[axis] for axis in axes)
        whole: Any = np.empty(shape, values.dtype)
        for window, part in zip(self._windows, parts, strict=True):
            whole[(..., *(window[axis] for axis in axes))] = part
        return whole


def _partition(shape: tuple[int, ...], ranks: int, wanted: Any) -> tuple[int, int]:
    """Among equals, the one with the most rows of tiles, whose edges are contiguous."""
    options = (
        [wanted] if wanted else [(n, ranks // n) for n in range(ranks, 0, -1) if not ranks % n]
    )
    ny, nx = shape
    if fitting := [
        (j, i) for j, i in options if j <= max(ny // HALO, 1) and i <= max(nx // HALO, 1)
    ]:
        return min(fitting, key=lambda cut: (cut[0] - 1) * nx + (cut[1] - 1) * ny)
    how = f"into {wanted[0]} x {wanted[1]} tiles" if wanted else f"among {ranks} ranks"
    raise ValueError(
        f"a grid of {ny} rows and {nx} columns cannot be distributed {how}: a tile needs {HALO} "
        "cells along each axis that is cut; use fewer ranks"
    )
