"""Buoyancy, and the stratification and hydrostatic pressure that follow from it."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from undertow.kernels import index, kernel
from undertow.kernels.extend import KernelArray
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators import is_interface, level_thickness

# The simpler equations of state measure from water with these values, in °C and g kg-1. They also
# stand in for a tracer that the model does not have.
REFERENCE_T, REFERENCE_S = 10.0, 35.0
DECIBARS_PER_PASCAL = 1e-4


class EquationOfState(Protocol):
    """An equation of state gives the density of seawater from its temperature and salinity."""

    def density_anomaly(
        self, T: Number, S: Number, z: Number, pressure: Number, reference_density: Number
    ) -> Number:
        """Return the density minus `reference_density`, at a height and a pressure in dbar."""


class Seawater(NamedTuple):
    """The inputs from which a kernel computes the density of seawater.

    `T` or `S` is None if the model lacks that tracer. `pressure` is the sea pressure at centres in
    dbar, or None for that of water of the reference density. `compared_at` says where two levels
    are brought to compare their densities: to the "face" between them, or to the level "below".
    """

    equation: EquationOfState
    T: KernelArray | None
    S: KernelArray | None
    gravity: Number
    reference_density: Number
    pressure: KernelArray | None = None
    compared_at: str = "face"

    def anomaly(self, cell: tuple[int, int, int], z: Number, pressure: Number) -> Number:
        """Return the density anomaly that the water in a cell would have at another place."""
        T = REFERENCE_T if self.T is None else self.T[cell]
        S = REFERENCE_S if self.S is None else self.S[cell]
        return self.equation.density_anomaly(T, S, z, pressure, self.reference_density)

    def centre(self, k: int, j: int, i: int, grid: LevelMetrics) -> tuple[Number, Number]:
        """Return the height and the pressure at a cell's centre."""
        z = grid.z_c[k]
        return z, self._at_rest(z) if self.pressure is None else self.pressure[k, j, i]

    def face(self, k: int, j: int, i: int, grid: LevelMetrics) -> tuple[Number, Number]:
        """Return the height and the pressure at which to compare a cell with the one above."""
        if self.compared_at == "below":
            return self.centre(k, j, i, grid)
        z = grid.z_f[k]
        if self.pressure is None:
            return z, self._at_rest(z)
        return z, self.pressure[k, j, i] + self._at_rest(z - grid.z_c[k])

    def _at_rest(self, z: Number) -> Number:
        return (-DECIBARS_PER_PASCAL * self.reference_density * self.gravity) * z


def density_anomaly(k: int, j: int, i: int, grid: LevelMetrics, seawater: Seawater) -> Number:
    """Return the in-situ density at a centre minus the reference density, in kg m⁻³."""
    return seawater.anomaly((k, j, i), *seawater.centre(k, j, i, grid))


def potential_density_anomaly(
    k: int, j: int, i: int, grid: LevelMetrics, seawater: Seawater
) -> Number:
    """Return the density anomaly that a cell's water would have at the surface, in kg m⁻³."""
    return seawater.anomaly((k, j, i), 0.0, 0.0)


@kernel
def compute_buoyancy(
    buoyancy: KernelArray, stratification: KernelArray, grid: LevelMetrics, seawater: Seawater
) -> None:
    """Compute the buoyancy at centres, and the squared buoyancy frequency N² on top faces.

    Both are 0 on land, and N² is 0 at the surface. Either array may be None.
    """
    k, j, i = index()
    scale = -seawater.gravity / seawater.reference_density
    if buoyancy is not None:
        here = scale * density_anomaly(k, j, i, grid, seawater)
        buoyancy[k, j, i] = here if grid.h_c[k, j, i] > 0 else 0
    if stratification is not None:
        place = seawater.face(k, j, i, grid)
        above, below = [seawater.anomaly((level, j, i), *place) for level in (k - 1, k)]
        squared_frequency = (above - below) * (scale / grid.dz_f[k])
        stratification[k, j, i] = squared_frequency if is_interface(k, j, i, grid) else 0


@kernel
def integrate_pressure(pressure: KernelArray, grid: LevelMetrics, buoyancy: KernelArray) -> None:
    """Integrate the buoyancy downwards to get the hydrostatic pressure anomaly over the density.

    The pressure in a partial cell is taken at the centre of the full level, so that a sloping floor
    adds no spurious force.
    """
    j, i = index()
    total = above = 0.0
    for k in range(pressure.shape[0]):
        total -= (above + buoyancy[k, j, i]) * (0.5 * grid.dz_f[k])
        pressure[k, j, i], above = total, buoyancy[k, j, i]


@kernel
def weigh_columns(
    pressure: KernelArray, grid: LevelMetrics, buoyancy: KernelArray, seawater: Seawater
) -> None:
    """Find the sea pressure at centres, in dbar, from the weight of the water above."""
    j, i = index()
    above = 0.0
    for k in range(pressure.shape[0]):
        weight = seawater.reference_density * (seawater.gravity - buoyancy[k, j, i])
        layer = DECIBARS_PER_PASCAL * weight * level_thickness(k, j, i, grid)
        pressure[k, j, i] = above + 0.5 * layer if grid.h_c[k, j, i] > 0 else 0
        above += layer
