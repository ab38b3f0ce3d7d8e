"""The solver of the Helmholtz equation for the implicit free surface.

The equation is `(area - stiffness * div(depth grad)) x = b`, where the divergence is integrated
over each cell, and the stiffness is gravity times the square of the time step.

The method is Jacobi iteration with Chebyshev acceleration. The number of iterations is known in
advance, so it needs no global sums and no convergence tests on the host. The solve is then just
a list of launches, which runs and is differentiated with the rest of the step.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from undertow.kernels import Array, configure_kernel, index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.types import Number
from undertow.model.grids import HALO, Grid
from undertow.model.grids.metrics import LevelMetrics

MAX_ITERATIONS = 100_000
_LARGE_RATIO = 100  # below this, the iteration is too short to repay a search for a tighter bound


def check_sweep_count(count: float) -> None:
    """Raise `ValueError` if a step needs too many iterations or substeps for the free surface."""
    if count > MAX_ITERATIONS:
        raise ValueError(
            f"the free surface would need {count:.3g} iterations or substeps for each step, and "
            f"the limit is {MAX_ITERATIONS:,}; shorten dt"
        )


class Couplings(NamedTuple):
    """These are the matrix coefficients that link each cell to its western and southern neighbour.

    Each is the area of the water on the shared face over the distance between the two centres,
    which is the coefficient for a stiffness of 1.
    """

    west: Array
    south: Array

    def neighbour_sum(self, j: int, i: int, x: KernelArray) -> Number:
        """Return the sum of `x` over a cell's four neighbours, each weighted by its coupling."""
        along_x = self.west[j, i] * x[j, i - 1] + self.west[j, i + 1] * x[j, i + 1]
        return along_x + self.south[j, i] * x[j - 1, i] + self.south[j + 1, i] * x[j + 1, i]

    def diagonal(self, j: int, i: int) -> Number:
        """Return the sum of a cell's four couplings."""
        return self.west[j, i] + self.west[j, i + 1] + self.south[j, i] + self.south[j + 1, i]


@kernel
def compute_couplings(couplings: Couplings, grid: LevelMetrics) -> None:
    """Fill the couplings from the depth and the spacing of the grid."""
    j, i = index()
    # An axis with one cell couples it only to itself.
    along_y, along_x = [n > 1 for n in grid.wet.shape]
    couplings.west[j, i] = along_x * grid.depth_u[j, i] * (grid.dy / grid.dx_c[j])
    couplings.south[j, i] = along_y * grid.depth_v[j, i] * (grid.dx_f[j] / grid.dy)


@kernel
def start_iteration(
    x: KernelArray,
    first: KernelArray,
    scale: KernelArray,
    b: KernelArray,
    couplings: Couplings,
    area: KernelArray,
    stiffness: Number,
) -> None:
    """Set `x` and `first` to `b` over the diagonal, and `scale` to the stiffness over it."""
    j, i = index()
    reciprocal = 1 / (area[j] + stiffness * couplings.diagonal(j, i))
    x[j, i] = first[j, i] = b[j, i] * reciprocal
    scale[j, i] = stiffness * reciprocal


@kernel
def chebyshev_step(
    previous: KernelArray,
    x: KernelArray,
    first: KernelArray,
    scale: KernelArray,
    couplings: Couplings,
    weight: float,
) -> None:
    """Overwrite `previous`, the iterate before `x`, with the iterate after `x`."""
    j, i = index()
    previous[j, i] += weight * (
        first[j, i] + scale[j, i] * couplings.neighbour_sum(j, i, x) - previous[j, i]
    )


def _chebyshev_weights(ratio: float, tolerance: float) -> tuple[float, ...]:
    """Return the weight of each iteration after the first, for as many as `tolerance` needs.

    The spectral radius of the Jacobi iteration must be at most `ratio / (1 + ratio)`.
    """
    if not ratio:
        return ()
    # The bound is rounded up, so that it seldom varies with gravity.
    spectral_radius = 1 / (1 + 1.1 ** -math.ceil(math.log(ratio, 1.1)))
    weights = [2.0]
    for _ in range(math.ceil(math.acosh(1 / tolerance) / math.acosh(1 / spectral_radius)) - 1):
        weights.append(1 / (1 - spectral_radius**2 * weights[-1] / 4))
    return tuple(weights[1:])


def _iterate(
    surface: Grid,
    metrics: LevelMetrics,
    couplings: Couplings,
    weights: tuple[float, ...],
    b: Array,
    stiffness: Number,
) -> Array:
    """Return the solution after one iteration for each weight. Its halo is not up to date."""
    arch, area = surface.arch, metrics.area_c
    x, previous, first, scale = (
        arch.zeros(surface.shape, surface.dtype, halo) for halo in (surface.halo,) * 2 + (0, 0)
    )
    launch(arch, surface, "xy", start_iteration, x, first, scale, b, couplings, area, stiffness)
    step = configure_kernel(arch, surface, "xy", chebyshev_step)[0]
    for weight in weights:
        fill_halos(surface, x)
        step(previous, x, first, scale, couplings, weight)
        x, previous = previous, x
    return x


def _bound_ratio(grid: Grid, couplings: Couplings, stiffness: float, tolerance: float) -> float:
    """Return a `ratio` for `_chebyshev_weights`. The number of iterations grows as its root.

    Gershgorin's bound is set by the smallest, deepest cell, so it is loose on a sphere. Any
    positive `x` gives another (Collatz and Wielandt), which is tight for the slowest mode. Two
    rough steps of inverse iteration come close enough to that mode.
    """
    surface = grid.surface
    (ny, nx), area = surface.shape, surface.areas()
    west, south = (stiffness * part.to_numpy(halo=True)[1:, 1:].astype(float) for part in couplings)
    sides = west[:ny, :nx], west[:ny, 1:], south[:ny, :nx], south[1:, :nx]
    ratio = surface.greatest(sum(sides) / area)
    check_sweep_count(math.acosh(1 / tolerance) * math.sqrt(ratio / 2))
    if ratio < _LARGE_RATIO:
        return ratio
    diagonal, weights = area + sum(sides), _chebyshev_weights(ratio, 1e-3)
    mode = np.ones(surface.shape)
    for _ in range(2):
        b = grid.arch.zeros(surface.shape, grid.dtype)
        b[...] = (diagonal * mode / ratio).astype(grid.dtype)
        x = _iterate(surface, grid.metrics, couplings, weights, b, stiffness)
        mode = x.to_numpy()
    fill_halos(surface, x)
    padded = x.to_numpy(halo=True)
    coupled = sum(
        side * padded[HALO + j : HALO + j + ny, HALO + i : HALO + i + nx]
        for side, (j, i) in zip(sides, ((0, -1), (0, 1), (-1, 0), (1, 0)), strict=True)
    )
    radius = surface.greatest(np.where(mode > 0, coupled / (diagonal * mode), 1))
    # A small gain is passed over, which leaves an even grid with the plain bound.
    return radius / (1 - radius) if radius < ratio / (2 + ratio) else ratio


def helmholtz_solver(grid: Grid, max_stiffness: float, tolerance: float) -> Callable[..., Any]:
    """Return a function `solve(b, stiffness)` that gives `x`.

    `b` and `x` lie at the centres of the grid's surface. The number of iterations is chosen to
    reduce the error by the factor `tolerance` for any stiffness up to `max_stiffness`.
    """
    arch, surface, metrics = grid.arch, grid.surface, grid.metrics
    couplings = Couplings(*(arch.zeros(surface.shape, grid.dtype, 1) for _ in range(2)))
    launch(arch, None, tuple(n + 1 for n in surface.shape), compute_couplings, couplings, metrics)
    weights = _chebyshev_weights(_bound_ratio(grid, couplings, max_stiffness, tolerance), tolerance)

    def solve(b: Array, stiffness: Number) -> Array:
        return _iterate(surface, metrics, couplings, weights, b, stiffness)

    return solve
