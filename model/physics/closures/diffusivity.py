"""Laplacian diffusion of tracers along levels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import (
    delta_x_c,
    delta_x_f,
    delta_y_c,
    delta_y_f,
    times,
    times_dx_f,
)


@dataclass(frozen=True)
class Diffusivity:
    """Laplacian mixing of every tracer along the levels."""

    coefficient: Number = parameter(
        "m2 s-1", "horizontal diffusivity", NOT_NEGATIVE, name="horizontal_diffusivity"
    )


def horizontal_diffusion(k: int, j: int, i: int, grid: LevelMetrics, c: Any) -> Number:
    """For a diffusivity of 1."""
    along_x = delta_x_c(k, j, i, grid, times, grid.h_u, delta_x_f, c)
    along_y = delta_y_c(k, j, i, grid, times_dx_f, times, grid.h_v, delta_y_f, c)
    inflow = along_x * (grid.dy / grid.dx_c[j]) + along_y * (1 / grid.dy)
    return inflow * grid.rh_c[k, j, i] * (1 / grid.area_c[j])
