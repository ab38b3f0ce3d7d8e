"""The kinetic energy of a flow on a C grid."""

from __future__ import annotations

from typing import Any

from undertow.kernels import Array, index, kernel, launch
from undertow.model.operators.horizontal import kinetic_energy

from .field import Field


@kernel
def find_kinetic_energy(out: Any, grid: Any, u: Any, v: Any) -> None:
    k, j, i = (0, *index())[-3:]
    out[index()] = kinetic_energy(k, j, i, grid, u, v)


def compute_kinetic_energy(u: Field, v: Field) -> Array:
    """At centres, per unit mass."""
    grid = u.grid
    energy = grid.arch.zeros(grid.shape, grid.dtype)
    launch(grid.arch, None, grid.shape, find_kinetic_energy, energy, grid.metrics, u, v)
    return energy
