"""Equations of state, and the pressure and stratification that follow from them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from undertow.kernels import index, kernel
from undertow.model.core.parameters import parameter
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import Number

# A tracer that a model does not have keeps these values.
REFERENCE_T, REFERENCE_S = 10.0, 35.0


@dataclass(frozen=True)
class LinearEquationOfState:
    """Density falls with temperature and rises with salinity, at fixed rates."""

    thermal_expansion: Number = parameter("K-1", "thermal expansion coefficient", default=1.67e-4)
    haline_contraction: Number = parameter(
        "kg g-1", "haline contraction coefficient", default=7.8e-4
    )

    def lightness(self, warmer: Number, saltier: Number, z: Number, density: Number) -> Number:
        """The share by which water is lighter than that with the reference T and S at this `z`."""
        return self.thermal_expansion * warmer - self.haline_contraction * saltier


@dataclass(frozen=True)
class NonlinearEquationOfState:
    """The simplified equation of Roquet et al. (2015), with NEMO's coefficients.

    It has cabbeling and thermobaricity. T is potential or conservative temperature.
    """

    def lightness(self, warmer: Number, saltier: Number, z: Number, density: Number) -> Number:
        expansion = 0.1655 * (1 - 1.4970e-4 * z) + (0.1655 * 5.9520e-2 / 2) * warmer
        contraction = 0.76554 * (1 + 1.1090e-5 * z) - (0.76554 * 7.4914e-4 / 2) * saltier
        return ((expansion + 2.4341e-3 * saltier) * warmer - contraction * saltier) * (1 / density)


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
        return self.gravity * self.equation.lightness(warmer, saltier, z, self.density)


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
