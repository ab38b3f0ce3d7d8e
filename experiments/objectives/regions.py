"""Means and totals over a box, and values at a point."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from undertow.kernels import Array
from undertow.model import CENTER
from undertow.model.core.types import Floats
from undertow.model.grids import Grid
from undertow.model.models.base import Model

from .base import Box, Gauge, Objective
from .places import are_in_the_sea, around_points, ends_of, sizes_in_box


def _weighted_sum(grid: Grid, weights: Floats) -> Callable[[Array], Array]:
    """It reads only the cells around those that count."""
    counted = np.nonzero(weights)
    box = tuple(slice(int(n.min()), int(n.max()) + 1) if n.size else slice(0) for n in counted)
    cropped = grid.arch.local.array(weights[box])
    return lambda field: grid.arch.sum_over_ranks((field.local[box] * cropped).sum())


@dataclass(frozen=True, kw_only=True, eq=False)
class _InABox(Objective):
    """`x`, `y` and `z` are pairs of edges, or None for all. Cells count by their part in it."""

    x: tuple[float, float] | None = None
    y: tuple[float, float] | None = None
    z: tuple[float, float] | None = None

    def _sizes(self, grid: Grid, location: tuple[str, ...] = CENTER) -> Floats:
        return sizes_in_box(grid, location, self.x, self.y, self.z)

    def outlines(self, grid: Grid) -> list[Box]:
        box = [*ends_of(grid, 1, self.x), *ends_of(grid, 0, self.y)]
        return [] if self.x is None and self.y is None else [box]


@dataclass(frozen=True, eq=False)
class BoxMean(_InABox):
    """The mean of a field over the sea in a box, by area or by volume."""

    field: str

    def labels(self, model: Model) -> tuple[str, str]:
        _, units, meaning, *_ = model.outputs()[self.field]
        return units, f"mean {meaning}"

    def gauge(self, model: Model) -> Gauge:
        field = model.field(self.field)
        sizes = self._sizes(field.grid, field.location)
        mean = _weighted_sum(field.grid, sizes / field.arch.ranks.sum(sizes.sum()))
        return lambda model: mean(model.field(self.field))


@dataclass(frozen=True, eq=False)
class HeatContent(_InABox):
    """The heat in a box, counted from 0 °C."""

    def labels(self, model: Model) -> tuple[str, str]:
        return "J", "heat content"

    def gauge(self, model: Model) -> Gauge:
        total = _weighted_sum(model.grid, self._sizes(model.field("T").grid))
        return lambda model: total(model.tracers["T"]) * model.density * model.heat_capacity


@dataclass(frozen=True, kw_only=True, eq=False)
class Energy(_InABox):
    """The kinetic energy in a box, and with `potential` that of the sea surface's height too."""

    potential: bool = False

    def labels(self, model: Model) -> tuple[str, str]:
        return "J", "energy" if self.potential else "kinetic energy"

    def gauge(self, model: Model) -> Gauge:
        grid = model.grid
        total, over_area = (_weighted_sum(g, self._sizes(g)) for g in (grid, grid.surface))

        def energy(model: Any) -> Any:
            found = total(model.kinetic_energy())
            if self.potential:
                found += over_area(model.field("eta") ** 2) * (0.5 * model.gravity)
            return found * model.density

        return energy


@dataclass(frozen=True, eq=False)
class PointValue(Objective):
    """A field at one point, interpolated linearly from the sea around it."""

    field: str
    x: float
    y: float
    z: float = 0.0

    def labels(self, model: Model) -> tuple[str, str]:
        _, units, meaning, *_ = model.outputs()[self.field]
        return units, f"{meaning} at a point"

    def gauge(self, model: Model) -> Gauge:
        field, point = model.field(self.field), np.array([[self.x], [self.y], [self.z]], float)
        (cells,), (shares,) = around_points(field.grid, field.location, *point)
        if not are_in_the_sea(field.grid, shares[None]):
            raise ValueError(f"the point x={self.x}, y={self.y}, z={self.z} is not in the sea")
        weights = np.zeros(field.shape)
        np.add.at(weights, tuple(cells.T), shares)
        value = _weighted_sum(field.grid, weights)
        return lambda model: value(model.field(self.field))

    def outlines(self, grid: Grid) -> list[Box]:
        return [[self.x, self.x, self.y, self.y]]
