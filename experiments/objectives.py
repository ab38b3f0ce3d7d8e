"""Objectives: the one number, J, whose sensitivity is wanted."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from ..kernels import Array
from ..model import U_FACE, ShallowWaterModel
from ..model.grids import Grid, LatitudeLongitudeGrid


@dataclass(frozen=True)
class SectionTransport:
    """The eastward volume transport through the line of faces nearest `x`.

    `y` is the section's two ends, or one point from which it runs to the coast each way. J is the
    mean over the last `window` seconds of the run, or with a window of 0 the final value.
    """

    units: ClassVar[str] = "1e6 m3 s-1"

    x: float
    y: float | tuple[float, float]
    _: KW_ONLY
    window: float = 0.0
    name: str = "eastward transport"

    def faces(self, grid: Grid) -> tuple[range, int]:
        """The section's rows, and its column."""
        ys, xs = grid.nodes(U_FACE)
        distance = xs - self.x
        if isinstance(grid, LatitudeLongitudeGrid):
            distance = (distance + 180) % 360 - 180
        column = int(np.abs(distance).argmin())
        wet = grid.is_wet(U_FACE)[:, column] & (abs(distance[column]) <= grid.spacing[1])
        if np.ndim(self.y):
            rows = range(*np.searchsorted(ys, np.sort(self.y)))
        else:
            middle, coasts = np.abs(ys - self.y).argmin(), np.flatnonzero(~wet)
            south, north = coasts[coasts <= middle], coasts[coasts >= middle]
            rows = range(south.max(initial=-1) + 1, north.min(initial=len(ys)))
        if not wet[rows.start : rows.stop].any():
            y, x = grid.axis_names
            raise ValueError(
                f"the section at {x} {self.x}, {y} {self.y} crosses no sea on this grid"
            )
        return rows, column

    def outline(self, grid: Grid) -> list[float]:
        """The section on this grid, as `[x, southern end, northern end]`."""
        (rows, column), (ys, xs) = self.faces(grid), grid.nodes(U_FACE)
        half = grid.spacing[0] / 2
        return [xs[column], ys[rows[0]] - half, ys[rows[-1]] + half]


class TimeMean:
    """A callback that averages an objective over the end of a run, weighting steps by length."""

    def __init__(
        self, objective: SectionTransport, model: ShallowWaterModel, stop_time: float
    ) -> None:
        self._faces = objective.faces(model.grid)
        self._window = min(objective.window, stop_time - model.time)
        self._counted_to, self._stop = stop_time - self._window, stop_time
        self.value: Array = model.grid.arch.zeros(())

    def __call__(self, model: ShallowWaterModel) -> None:
        if self._window:
            weight = (model.time - self._counted_to) / self._window
        else:
            weight = float(model.time == self._stop)
        if weight > 0:
            self.value += model.eastward_transport(*self._faces) * (weight * 1e-6)
            self._counted_to = model.time
