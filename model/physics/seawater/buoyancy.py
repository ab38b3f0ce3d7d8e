"""Buoyancy, and the stratification and hydrostatic pressure that follow from it."""

from __future__ import annotations

from typing import Any, NamedTuple

from undertow.kernels import index, kernel
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics

# A tracer that a model does not have keeps these values.
REFERENCE_T, REFERENCE_S = 10.0, 35.0


class Water(NamedTuple):
    """`T` or `S` may be None."""

    equation: Any
    T: Any
    S: Any
    gravity: Number
    density: Number

    def buoyancy(self, cell: Any, z: Number) -> Number:
        """Of the water in a cell, if it were at the height `z`."""
        warmer = 0 if self.T is None else self.T[cell] - REFERENCE_T
        saltier = 0 if self.S is None else self.S[cell] - REFERENCE_S
        return self.gravity * self.equation.buoyancy_over_gravity(warmer, saltier, z, self.density)


def stratification(k: int, j: int, i: int, grid: LevelMetrics, water: Water) -> Number:
    """N² at a top face, between two cells of sea."""
    above, below = [water.buoyancy((level, j, i), grid.z_f[k]) for level in (k - 1, k)]
    return (above - below) * (1 / grid.dz_f[k])


@kernel
def integrate_pressure(pressure: Any, grid: LevelMetrics, water: Water) -> None:
    """Over the density. A partial cell takes its level's height, so a slope adds no force."""
    j, i = index()
    total = above = 0.0
    for k in range(pressure.shape[0]):
        here = water.buoyancy((k, j, i), grid.z_c[k])
        total -= (above + here) * (0.5 * grid.dz_f[k])
        pressure[k, j, i], above = total, here
