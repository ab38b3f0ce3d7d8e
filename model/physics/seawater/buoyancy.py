"""Buoyancy, and the stratification and hydrostatic pressure that follow from it."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from undertow.kernels import index, kernel
from undertow.kernels.extend import KernelArray
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics

# Buoyancy is measured from water with these values, in °C and g kg-1. They also stand in for a
# tracer that the model does not have.
REFERENCE_T, REFERENCE_S = 10.0, 35.0


class EquationOfState(Protocol):
    """An equation of state gives the buoyancy of seawater from its temperature and salinity."""

    def buoyancy_over_gravity(
        self, T_anomaly: Number, S_anomaly: Number, z: Number, density: Number
    ) -> Number:
        """Return minus the density anomaly over the reference `density`, at the height `z`."""


class SeawaterBuoyancy(NamedTuple):
    """The inputs from which a kernel computes the buoyancy of seawater.

    `T` or `S` is None if the model lacks that tracer. `density` is the reference density.
    """

    equation: EquationOfState
    T: KernelArray | None
    S: KernelArray | None
    gravity: Number
    density: Number

    def buoyancy(self, cell: tuple[int, int, int] | slice, z: Number) -> Number:
        """Return the buoyancy in m s⁻² that the water in a cell would have at the height `z`."""
        T_anomaly = 0 if self.T is None else self.T[cell] - REFERENCE_T
        S_anomaly = 0 if self.S is None else self.S[cell] - REFERENCE_S
        return self.gravity * self.equation.buoyancy_over_gravity(
            T_anomaly, S_anomaly, z, self.density
        )


def stratification(
    k: int, j: int, i: int, grid: LevelMetrics, seawater: SeawaterBuoyancy
) -> Number:
    """Return the squared buoyancy frequency N², in s⁻², on a top face between two wet cells."""
    above, below = [seawater.buoyancy((level, j, i), grid.z_f[k]) for level in (k - 1, k)]
    return (above - below) * (1 / grid.dz_f[k])


@kernel
def integrate_pressure(
    pressure: KernelArray, grid: LevelMetrics, seawater: SeawaterBuoyancy
) -> None:
    """Integrate the buoyancy downwards to get the hydrostatic pressure anomaly over the density.

    The pressure in a partial cell is taken at the centre of the full level, so that a sloping floor
    adds no spurious force.
    """
    j, i = index()
    total = above = 0.0
    for k in range(pressure.shape[0]):
        here = seawater.buoyancy((k, j, i), grid.z_c[k])
        total -= (above + here) * (0.5 * grid.dz_f[k])
        pressure[k, j, i], above = total, here
