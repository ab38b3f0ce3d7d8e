"""Restoring of a field towards a target: the shared tendency, and its use at the surface."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import at

from .base import ForcingContext, ForcingTerm


@dataclass(frozen=True)
class Restoring(ForcingTerm):
    _inputs = "target", "rate"

    target: Any
    rate: Any

    def tendency(
        self, k: int, j: int, i: int, grid: LevelMetrics, forced: ForcingContext
    ) -> Number:
        target, rate = at(k, j, i, grid, self.target), at(k, j, i, grid, self.rate)
        return rate * (target - forced.field[k, j, i])


@dataclass(frozen=True)
class SurfaceRestoring(Restoring):
    """Draws the top level towards a `target`, at a `rate` in s-1."""

    is_at_the_surface = True

    target: Any = parameter(
        "{units}", "target of {key} at the surface", name="{key}_surface_target", forcing=True
    )
    rate: Any = parameter(
        "s-1", "surface restoring of {key}", NOT_NEGATIVE, name="{key}_surface_rate", forcing=True
    )
