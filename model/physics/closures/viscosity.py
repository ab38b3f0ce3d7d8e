"""Horizontal viscosity, as the divergence of a stress weighted by the depth.

In this form it only ever removes energy, conserves angular momentum on the sphere, and does not
let a shelf hold back the deep sea beside it. Over a flat bottom on a plane it is the Laplacian.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import Number
from undertow.model.grids.metrics import Metrics
from undertow.model.operators.horizontal import (
    delta_x_c,
    delta_x_f,
    delta_y_c,
    delta_y_f,
    over_dx_c,
    over_dx_f,
    times_dx_c,
    times_dx_f,
)


@dataclass(frozen=True)
class Viscosity:
    """Laplacian friction."""

    coefficient: Number = parameter(
        "m2 s-1", "horizontal viscosity", NOT_NEGATIVE, name="viscosity"
    )


def tension(k: int, j: int, i: int, grid: Metrics, u: Any, v: Any, depth: Any) -> Number:
    """At centres: `depth * (du/dx - dv/dy)`."""
    dx, dy = grid.dx_c[j], grid.dy
    rate = delta_x_c(k, j, i, grid, u) * (1 / dx) - delta_y_c(k, j, i, grid, over_dx_f, v) * (
        dx / dy
    )
    return depth[j, i] * rate


def shear(k: int, j: int, i: int, grid: Metrics, u: Any, v: Any, depth: Any) -> Number:
    """At corners: `depth * (du/dy + dv/dx)`. That depth carries the condition at walls."""
    dx, dy = grid.dx_f[j], grid.dy
    rate = delta_y_f(k, j, i, grid, over_dx_c, u) * (dx / dy) + delta_x_f(k, j, i, grid, v) * (
        1 / dx
    )
    return depth[j, i] * rate


def stress_divergence_x(
    k: int, j: int, i: int, grid: Metrics, u: Any, v: Any, depths: Any
) -> Number:
    """At u points, for a viscosity of 1. `depths` are at centres and at corners."""
    along = delta_x_f(k, j, i, grid, tension, u, v, depths[0])
    across = delta_y_c(k, j, i, grid, times_dx_f, times_dx_f, shear, u, v, depths[1])
    return along * (1 / grid.dx_c[j]) + across * (1 / (grid.dx_c[j] ** 2 * grid.dy))


def stress_divergence_y(
    k: int, j: int, i: int, grid: Metrics, u: Any, v: Any, depths: Any
) -> Number:
    """At v points, likewise."""
    along = delta_y_f(k, j, i, grid, times_dx_c, times_dx_c, tension, u, v, depths[0])
    across = delta_x_c(k, j, i, grid, shear, u, v, depths[1])
    return across * (1 / grid.dx_f[j]) - along * (1 / (grid.dx_f[j] ** 2 * grid.dy))
