"""Prescribed fluxes through the sea surface, which enter the top level."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from undertow.model.core.parameters import parameter
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics

from .base import ForcingContext, ForcingTerm


@dataclass(frozen=True)
class SurfaceFlux(ForcingTerm):
    """An upward flux through the surface, in the field's units times m s-1."""

    is_at_the_surface = True
    _inputs = ("flux",)

    flux: Any = parameter("{units} m s-1", "upward flux of {key}", name="{key}_flux", forcing=True)

    def tendency(
        self, k: int, j: int, i: int, grid: LevelMetrics, forced: ForcingContext
    ) -> Number:
        return -self.flux[j, i] * forced.rh[k, j, i]


def surface_input(
    k: int, j: int, i: int, grid: LevelMetrics, rh: Any, flux: Any, *divisors: Number
) -> Number:
    """A flux enters the top level."""
    return flux[j, i] * rh[k, j, i] * (1 / math.prod(divisors))
