"""The vertical discretisation of the primitive equations, and their linear gravity waves.

The levels are evenly spaced in sigma and counted from the top. The gravity waves are those of an
isothermal atmosphere at rest, whose vertical modes are orthogonal.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from undertow.kernels import Array, index, kernel
from undertow.kernels.extend import KernelArray
from undertow.model.core.types import Number
from undertow.model.grids.gaussian import GaussianGrid


class Column(NamedTuple):
    """The constants of a column of air."""

    gas_constant: float
    kappa: float
    reference_temperature: float
    # Half the step in ln(sigma) to the level below, or the whole step to the ground.
    below: Array
    above: Array  # that of the level above, or 0 at the top
    modes: Array  # indexed by [mode, level]
    squared_speeds: Array  # of each mode's gravity waves


def build_column(grid: GaussianGrid, R: float, kappa: float, temperature: float) -> Column:
    """Return the constants for a gas, with gravity waves about a uniform temperature."""
    logs, count = np.log(grid.nodes()[0]), grid.shape[0]
    below = np.append(np.diff(logs) / 2, -logs[-1])
    above = np.append(0, below[:-1])
    # R times this gives the geopotential from the temperature, and its transpose gives -omega / p
    # from the divergence. That is why the discrete equations conserve energy.
    hydrostatic = np.diag(below) + np.triu(np.ones((count, 1)) * (below + above), 1)
    waves = R * temperature * (kappa * hydrostatic @ hydrostatic.T + 1 / count)
    squared_speeds, modes = np.linalg.eigh(waves)
    tables = below, above, modes.T, squared_speeds
    return Column(R, kappa, temperature, *(grid.arch.array(a.astype(grid.dtype)) for a in tables))


@kernel
def add_pressure_force(
    divergence: KernelArray,
    T: KernelArray,
    q: KernelArray,
    laplacian: KernelArray,
    air: Column,
    factor: Number,
) -> None:
    """Add `factor` times the linear pressure force of `T` and `q = ln(ps)`, all as spectra."""
    at, scale = index(), -factor * air.gas_constant * laplacian[index()[1:]]
    head, lower = air.reference_temperature * q[0, *at], 0.0
    for level in range(len(T) - 1, -1, -1):
        head += air.below[level] * (T[level, *at] + lower)
        lower = T[level, *at]
        divergence[level, *at] += scale * head


@kernel
def add_compression(
    T: KernelArray, q: KernelArray, divergence: KernelArray, air: Column, factor: Number
) -> None:
    """Add `factor` times the linear effect of the divergence on `T` and `q`, all as spectra."""
    at, scale, outflow = index(), factor * air.kappa * air.reference_temperature, 0.0
    for level in range(len(T)):
        higher, outflow = outflow, outflow + divergence[level, *at]
        T[level, *at] -= scale * (air.below[level] * outflow + air.above[level] * higher)
    q[0, *at] -= factor * outflow / len(T)


@kernel
def solve_for_modes(
    amplitudes: KernelArray,
    forced: KernelArray,
    laplacian: KernelArray,
    air: Column,
    implicit_dt: Number,
) -> None:
    """Project spectra on each vertical mode, and solve its Helmholtz equation."""
    (mode, k, m), total = index(), [0.0, 0.0]
    for level in range(len(forced)):
        for part in (0, 1):
            total[part] += air.modes[mode, level] * forced[level, part, k, m]
    response = 1 / (1 - implicit_dt * implicit_dt * air.squared_speeds[mode] * laplacian[k, m])
    amplitudes[mode, 0, k, m], amplitudes[mode, 1, k, m] = response * total[0], response * total[1]


@kernel
def sum_modes(out: KernelArray, amplitudes: KernelArray, air: Column) -> None:
    """Sum the vertical modes on each level."""
    (level, k, m), total = index(), [0.0, 0.0]
    for mode in range(len(out)):
        for part in (0, 1):
            total[part] += air.modes[mode, level] * amplitudes[mode, part, k, m]
    out[level, 0, k, m], out[level, 1, k, m] = total


@kernel
def integrate_geopotential(out: KernelArray, T: KernelArray, air: Column) -> None:
    """Write the geopotential above that of the ground, on the grid."""
    (j, i), total, lower = index(), 0.0, 0.0
    for k in range(len(T) - 1, -1, -1):
        total += air.below[k] * (T[k, j, i] + lower)
        out[k, j, i], lower = air.gas_constant * total, T[k, j, i]
