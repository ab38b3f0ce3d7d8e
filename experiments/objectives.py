"""Objectives: the one number, J, whose sensitivity is wanted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..kernels import Array
from ..model import U_FACE, V_FACE
from ..model.base import Model
from ..model.grids import Grid, LatitudeLongitudeGrid


def _east_of(grid: Grid, xs: NDArray[Any], x: float) -> Any:
    return (xs - x + 180) % 360 - 180 if isinstance(grid, LatitudeLongitudeGrid) else xs - x


def _between_coasts(wet: NDArray[Any], middle: int) -> range:
    coasts = np.flatnonzero(~wet)
    before, after = coasts[coasts <= middle], coasts[coasts >= middle]
    return range(before.max(initial=-1) + 1, after.min(initial=len(wet)))


def _no_sea(grid: Grid, x: Any, y: Any) -> ValueError:
    y_name, x_name = grid.axis_names
    return ValueError(f"the section at {x_name} {x}, {y_name} {y} crosses no sea on this grid")


@dataclass(frozen=True)
class SectionTransport:
    """The eastward volume transport through the line of faces nearest `x`.

    `y` is the section's two ends, or one point from which it runs to the coast each way. J is the
    mean over the last `window` seconds of the run, or with a window of 0 the final value.
    """

    units: ClassVar[str] = "1e6 m3 s-1"
    direction: ClassVar[str] = "eastward"

    x: float
    y: float | tuple[float, float]
    _: KW_ONLY
    window: float = 0.0
    name: str = "eastward transport"

    def faces(self, grid: Grid) -> tuple[range, int]:
        """The section's rows, and its column."""
        ys, xs = grid.surface.nodes(U_FACE)
        distance = np.abs(_east_of(grid, xs, self.x))
        column = int(distance.argmin())
        wet = grid.surface.is_wet(U_FACE)[:, column] & (distance[column] <= grid.spacing[1])
        if np.ndim(self.y):
            rows = range(*np.searchsorted(ys, np.sort(self.y)))
        else:
            rows = _between_coasts(wet, int(np.abs(ys - self.y).argmin()))
        if not wet[rows.start : rows.stop].any():
            raise _no_sea(grid, self.x, self.y)
        return rows, column

    def gauge(self, grid: Grid) -> Callable[[Any], Array]:
        """A function from a model to the present value, in SI units."""
        faces = self.faces(grid)
        return lambda model: model.eastward_transport(*faces)

    def outline(self, grid: Grid) -> list[float]:
        """The section on this grid, as `[west, east, south, north]`."""
        (rows, column), (ys, xs) = self.faces(grid), grid.surface.nodes(U_FACE)
        half = grid.spacing[0] / 2
        return [xs[column], xs[column], ys[rows[0]] - half, ys[rows[-1]] + half]


@dataclass(frozen=True)
class Overturning:
    """The northward volume transport through the faces nearest `y`, above those nearest `depth`.

    The section runs from `x` to the coast each way. `window` is as in `SectionTransport`.
    """

    units: ClassVar[str] = "1e6 m3 s-1"
    direction: ClassVar[str] = "northward"

    x: float
    y: float
    _: KW_ONLY
    depth: float = 1000.0
    window: float = 0.0
    name: str = "overturning"

    def faces(self, grid: Grid) -> tuple[range, int, range]:
        """The section's levels, its row, and its columns, which may run on past a periodic seam."""
        if not grid.z_faces:
            raise ValueError("an overturning needs a grid with levels")
        (ys, xs), n = grid.surface.nodes(V_FACE), grid.shape[-1]
        north, east = np.abs(ys - self.y), np.abs(_east_of(grid, xs, self.x))
        row, middle = int(north.argmin()), int(east.argmin())
        wet = grid.surface.is_wet(V_FACE)[row]
        if not wet[middle] or north[row] > grid.spacing[0] or east[middle] > grid.spacing[1]:
            raise _no_sea(grid, self.x, self.y)
        seam = int(wet.argmin()) if grid.is_periodic(-1) else 0  # put it on land, if there is any
        columns = _between_coasts(np.roll(wet, -seam), (middle - seam) % n)
        first = (columns.start + seam) % n
        levels = range(1 + int(np.abs(np.add(grid.z_faces[1:], self.depth)).argmin()))
        return levels, row, range(first, first + len(columns))

    def gauge(self, grid: Grid) -> Callable[[Any], Array]:
        (levels, row, columns), n = self.faces(grid), grid.shape[-1]
        near, wrapped = range(columns.start, min(columns.stop, n)), range(columns.stop - n)

        def transport(model: Any) -> Array:
            total: Array = model.northward_transport(levels, row, near)
            return total + model.northward_transport(levels, row, wrapped) if wrapped else total

        return transport

    def outline(self, grid: Grid) -> list[float]:
        (_, row, columns), y = self.faces(grid), grid.surface.nodes(V_FACE)[0]
        west, east = (
            grid.bounds[1][0] + i * grid.spacing[1] for i in (columns.start, columns.stop)
        )
        return [west, east, y[row], y[row]]


Objective: TypeAlias = SectionTransport | Overturning


class TimeMean:
    """A callback that averages an objective over the end of a run, weighting steps by length."""

    def __init__(self, objective: Objective, model: Model, stop_time: float) -> None:
        self._gauge = objective.gauge(model.grid)
        self._window = min(objective.window, stop_time - model.time)
        self._counted_to, self._stop = stop_time - self._window, stop_time
        self.value: Array = model.grid.arch.zeros(())

    def __call__(self, model: Model) -> None:
        if self._window:
            weight = (model.time - self._counted_to) / self._window
        else:
            weight = float(model.time == self._stop)
        if weight > 0:
            self.value += self._gauge(model) * (weight * 1e-6)
            self._counted_to = model.time
