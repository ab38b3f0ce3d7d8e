"""Volume transports through sections."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undertow.experiments.core.units import SVERDRUP
from undertow.model import U_FACE, V_FACE
from undertow.model.grids import Grid, SphericalGrid
from undertow.model.models.base import Model

from .base import Box, Gauge, Objective

_PER_SVERDRUP = 1e-6


def _east_of(grid: Grid, xs: NDArray[Any], x: float) -> Any:
    return (xs - x + 180) % 360 - 180 if isinstance(grid, SphericalGrid) else xs - x


def _between_coasts(wet: NDArray[Any], middle: int) -> range:
    coasts = np.flatnonzero(~wet)
    before, after = coasts[coasts <= middle], coasts[coasts >= middle]
    return range(before.max(initial=-1) + 1, after.min(initial=len(wet)))


def _no_sea(grid: Grid, x: Any, y: Any) -> ValueError:
    y_name, x_name = grid.axis_names
    return ValueError(f"the section at {x_name} {x}, {y_name} {y} crosses no sea on this grid")


@dataclass(frozen=True, eq=False)
class SectionTransport(Objective):
    """The eastward volume transport through the line of faces nearest `x`.

    `y` is the section's two ends, or one point from which it runs to the coast each way.
    """

    x: float
    y: float | tuple[float, float]

    def labels(self, model: Model) -> tuple[str, str]:
        return SVERDRUP, "eastward transport"

    def faces(self, grid: Grid) -> tuple[range, int]:
        """The section's rows, and its column."""
        if np.ndim(self.x) or np.shape(self.y) not in ((), (2,)):
            raise ValueError("a section runs north at one `x`, from one `y` or between two")
        ys, xs = grid.whole.nodes(U_FACE)
        distance = np.abs(_east_of(grid, xs, self.x))
        column = int(distance.argmin())
        wet = grid.whole.is_wet(U_FACE)[:, column] & (distance[column] <= grid.spacing[1])
        if np.ndim(self.y):
            rows = range(*np.searchsorted(ys, np.sort(self.y)))
        elif np.abs(ys - self.y).min() > grid.spacing[0]:
            rows = range(0)
        else:
            rows = _between_coasts(wet, int(np.abs(ys - self.y).argmin()))
        if not wet[rows.start : rows.stop].any():
            raise _no_sea(grid, self.x, self.y)
        return rows, column

    def gauge(self, model: Model) -> Gauge:
        faces = self.faces(model.grid)
        return lambda model: model.eastward_transport(*faces) * _PER_SVERDRUP

    def outlines(self, grid: Grid) -> list[Box]:
        (rows, column), (ys, xs) = self.faces(grid), grid.whole.nodes(U_FACE)
        half = grid.spacing[0] / 2
        return [[xs[column], xs[column], ys[rows[0]] - half, ys[rows[-1]] + half]]


@dataclass(frozen=True, eq=False)
class Overturning(Objective):
    """The northward volume transport through the faces nearest `y`, above those nearest `depth`.

    The section runs from `x` to the coast each way.
    """

    x: float
    y: float
    _: KW_ONLY
    depth: float = 1000.0

    def labels(self, model: Model) -> tuple[str, str]:
        return SVERDRUP, "northward overturning"

    def faces(self, grid: Grid) -> tuple[range, int, range]:
        """The section's levels, its row, and its columns, which may run on past a periodic seam."""
        if not grid.z_faces:
            raise ValueError("an overturning needs a grid with levels")
        if np.ndim(self.x) or np.ndim(self.y):
            raise ValueError("an overturning takes one point, and runs from it to each coast")
        (ys, xs), n = grid.whole.nodes(V_FACE), grid.whole.shape[-1]
        north, east = np.abs(ys - self.y), np.abs(_east_of(grid, xs, self.x))
        row, middle = int(north.argmin()), int(east.argmin())
        wet = grid.whole.is_wet(V_FACE)[row]
        if not wet[middle] or north[row] > grid.spacing[0] or east[middle] > grid.spacing[1]:
            raise _no_sea(grid, self.x, self.y)
        seam = int(wet.argmin()) if grid.is_periodic(-1) else 0  # put it on land, if there is any
        columns = _between_coasts(np.roll(wet, -seam), (middle - seam) % n)
        first = (columns.start + seam) % n
        levels = range(1 + int(np.abs(np.add(grid.z_faces[1:], abs(self.depth))).argmin()))
        return levels, row, range(first, first + len(columns))

    def gauge(self, model: Model) -> Gauge:
        (levels, row, columns), n = self.faces(model.grid), model.grid.whole.shape[-1]
        near, wrapped = range(columns.start, min(columns.stop, n)), range(columns.stop - n)

        def transport(model: Any) -> Any:
            total = model.northward_transport(levels, row, near)
            if wrapped:
                total += model.northward_transport(levels, row, wrapped)
            return total * _PER_SVERDRUP

        return transport

    def outlines(self, grid: Grid) -> list[Box]:
        (_, row, columns), y = self.faces(grid), grid.whole.nodes(V_FACE)[0]
        west, east = (
            grid.bounds[1][0] + i * grid.spacing[1] for i in (columns.start, columns.stop)
        )
        return [[west, east, y[row], y[row]]]
