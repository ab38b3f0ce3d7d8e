"""The kinetic energy of a flow on a C grid."""

from __future__ import annotations

from undertow.kernels import Array, index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model.grids.metrics import Metrics
from undertow.model.operators.horizontal import kinetic_energy

from .field import Field


@kernel
def fill_kinetic_energy(out: KernelArray, grid: Metrics, u: KernelArray, v: KernelArray) -> None:
    """Write the kinetic energy per unit mass at each centre into `out`, which is 2-D or 3-D."""
    k, j, i = (0, *index())[-3:]
    out[index()] = kinetic_energy(k, j, i, grid, u, v)


def compute_kinetic_energy(u: Field, v: Field) -> Array:
    """Return the kinetic energy per unit mass at centres, in m² s⁻², from `u` and `v` on faces."""
    grid = u.grid
    energy = grid.arch.zeros(grid.shape, grid.dtype)
    launch(grid.arch, None, grid.shape, fill_kinetic_energy, energy, grid.metrics, u, v)
    return energy
