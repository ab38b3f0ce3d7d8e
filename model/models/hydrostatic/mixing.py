"""Diffusion along levels and across them.

A conductance, in m s-1, is a coefficient over the distance between two levels. It lies on top
faces, and is 0 at the surface and the floor.
"""

from __future__ import annotations

import dataclasses
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from undertow.kernels import index, kernel
from undertow.model.core.parameters import NOT_NEGATIVE, constant, parameter
from undertow.model.fields.field import Field
from undertow.model.grids import W_FACE, Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import (
    Number,
    at,
    delta_x_c,
    delta_x_f,
    delta_y_c,
    delta_y_f,
    times,
    times_dx_f,
)

from .seawater import Water, stratification


@dataclass(frozen=True)
class Diffusivity:
    """Laplacian mixing of every tracer along the levels."""

    coefficient: Number = parameter(
        "m2 s-1", "horizontal diffusivity", NOT_NEGATIVE, name="horizontal_diffusivity"
    )


@dataclass(frozen=True, kw_only=True)
class VerticalMixing:
    """`diffusivity` is anything that `Field.set` takes, at top faces, and is stepped implicitly.

    So is `viscosity`, which is one number, unless `explicit_viscosity` is set.
    """

    viscosity: Number = parameter(
        "m2 s-1", "vertical viscosity", NOT_NEGATIVE, name="vertical_viscosity", default=0.0
    )
    diffusivity: Any = parameter("m2 s-1", "vertical diffusivity", NOT_NEGATIVE, default=0.0)
    explicit_viscosity: bool = constant(default=False)

    def on(self, grid: Grid) -> Self:
        return dataclasses.replace(self, diffusivity=Field(grid, W_FACE, self.diffusivity))


@dataclass(frozen=True)
class ConvectiveAdjustment:
    """More vertical diffusion where N² is negative.

    It comes on as a switch, or smoothly between 0 and `-ramp`, in s-2. A gradient sees no switch.
    """

    diffusivity: Number = parameter(
        "m2 s-1", "convective diffusivity", NOT_NEGATIVE, name="convective_diffusivity", default=1.0
    )
    _: KW_ONLY
    ramp: float | None = constant(default=None)

    def __post_init__(self) -> None:
        if self.ramp is not None and not self.ramp > 0:
            raise ValueError(f"ramp must be a positive N², or None for a switch, not {self.ramp}")

    def at(self, squared_frequency: Number) -> Number:
        if self.ramp is None:
            return self.diffusivity if squared_frequency < 0 else 0
        share = min(max(squared_frequency * (-1 / self.ramp), 0), 1)
        return self.diffusivity * share * share * (3 - 2 * share)


def convective_diffusivity(
    k: int, j: int, i: int, grid: LevelMetrics, convection: ConvectiveAdjustment, water: Water
) -> Number:
    return convection.at(stratification(k, j, i, grid, water))


def conductance(k: int, j: int, i: int, grid: LevelMetrics, rh: Any, *parts: Any) -> Number:
    """Each of `parts` is a coefficient, or an operator for one, and its arguments."""
    coefficient = sum(at(k, j, i, grid, *part) for part in parts)
    return coefficient * (1 / grid.dz_f[k]) if k > 0 and rh[k, j, i] > 0 else 0


def horizontal_diffusion(k: int, j: int, i: int, grid: LevelMetrics, c: Any) -> Number:
    """For a diffusivity of 1."""
    along_x = delta_x_c(k, j, i, grid, times, grid.h_u, delta_x_f, c)
    along_y = delta_y_c(k, j, i, grid, times_dx_f, times, grid.h_v, delta_y_f, c)
    inflow = along_x * (grid.dy / grid.dx_c[j]) + along_y * (1 / grid.dy)
    return inflow * grid.rh_c[k, j, i] * (1 / grid.area_c[j])


@kernel
def eliminate(pivots: Any, rh: Any, conductances: Any, dt: Number) -> None:
    """Factor a backward-Euler step of diffusion down a column."""
    j, i = index()
    ratio = 0.0
    for k in range(pivots.shape[0]):
        scale = dt * rh[k, j, i]
        above, below = scale * conductances[k, j, i], scale * conductances[k + 1, j, i]
        pivots[k, j, i] = pivot = 1 / (1 + below + above * (1 - ratio))
        ratio = below * pivot


@kernel
def substitute_down(work: Any, c: Any, pivots: Any, rh: Any, conductances: Any, dt: Number) -> None:
    """The unknown is the change, so that round-off cannot create or destroy a uniform part."""
    j, i = index()
    last = 0.0
    for k in range(c.shape[0]):
        inflow = conductances[k, j, i] * (c[k - 1, j, i] - c[k, j, i] + last)
        outflow = conductances[k + 1, j, i] * (c[k, j, i] - c[k + 1, j, i])
        work[k, j, i] = last = dt * rh[k, j, i] * (inflow - outflow) * pivots[k, j, i]


@kernel
def substitute_up(c: Any, work: Any, pivots: Any, rh: Any, conductances: Any, dt: Number) -> None:
    j, i = index()
    last = 0.0
    for k in range(c.shape[0] - 1, -1, -1):
        below = dt * rh[k, j, i] * conductances[k + 1, j, i]
        last = work[k, j, i] + below * pivots[k, j, i] * last
        c[k, j, i] += last
