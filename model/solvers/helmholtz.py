"""Solving `(area - stiffness * div(depth grad)) x = b` for the sea surface.

The iteration is Chebyshev's. Its length is known in advance, so it needs no sums over the grid and
no tests on the host. And it is a symmetric linear map whatever its length, so its adjoint is the
same solve, exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from undertow.ad import custom_rule
from undertow.kernels import Array, index, kernel, launch, program
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.types import Number
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics

MOST_SWEEPS = 100_000


def check_sweep_count(count: float) -> None:
    """Refuse a time step for which the sea surface needs too many iterations or substeps."""
    if count > MOST_SWEEPS:
        raise ValueError(
            f"the free surface would need {count:.3g} iterations or substeps for each step, and "
            f"the limit is {MOST_SWEEPS:,}; shorten dt"
        )


class Couplings(NamedTuple):
    """Between a cell and those to its west and south, for a stiffness of 1."""

    west: Array
    south: Array

    def pull(self, j: int, i: int, x: Any) -> Number:
        along_x = self.west[j, i] * x[j, i - 1] + self.west[j, i + 1] * x[j, i + 1]
        return along_x + self.south[j, i] * x[j - 1, i] + self.south[j + 1, i] * x[j + 1, i]

    def total(self, j: int, i: int) -> Number:
        return self.west[j, i] + self.west[j, i + 1] + self.south[j, i] + self.south[j + 1, i]


@kernel
def couple(couplings: Couplings, grid: LevelMetrics) -> None:
    j, i = index()
    # An axis with one cell couples it only to itself.
    along_y, along_x = [n > 1 for n in grid.wet.shape]
    couplings.west[j, i] = along_x * grid.depth_u[j, i] * (grid.dy / grid.dx_c[j])
    couplings.south[j, i] = along_y * grid.depth_v[j, i] * (grid.dx_f[j] / grid.dy)


@kernel
def begin(
    x: Any, first: Any, scale: Any, b: Any, couplings: Couplings, area: Any, stiffness: Number
) -> None:
    j, i = index()
    reciprocal = 1 / (area[j] + stiffness * couplings.total(j, i))
    x[j, i] = first[j, i] = b[j, i] * reciprocal
    scale[j, i] = stiffness * reciprocal


@kernel
def iterate(
    older: Any, x: Any, first: Any, scale: Any, couplings: Couplings, weight: float
) -> None:
    j, i = index()
    older[j, i] += weight * (first[j, i] + scale[j, i] * couplings.pull(j, i, x) - older[j, i])


@kernel
def find_spreading(out: Any, x: Any, couplings: Couplings) -> None:
    """The derivative of the left side with respect to the stiffness."""
    j, i = index()
    out[j, i] = couplings.total(j, i) * x[j, i] - couplings.pull(j, i, x)


def _weights(couplings: Couplings, grid: Grid, stiffness: float, tolerance: float) -> list[float]:
    """One for each iteration after the first."""
    ny, nx = grid.shape
    west, south = (part.to_numpy(halo=True)[1:, 1:] for part in couplings)
    total = west[:ny, :nx] + west[:ny, 1:] + south[:ny, :nx] + south[1:, :nx]
    ratio = grid.greatest(stiffness * total / grid.areas())
    if not ratio:
        return []
    check_sweep_count(math.acosh(1 / tolerance) * math.sqrt(ratio / 2))
    # Gershgorin's bound on the Jacobi iteration, rounded up so that it seldom varies with gravity.
    radius = 1 / (1 + 1.1 ** -math.ceil(math.log(ratio, 1.1)))
    weights = [2.0]
    for _ in range(math.ceil(math.acosh(1 / tolerance) / math.acosh(1 / radius)) - 1):
        weights.append(1 / (1 - radius**2 * weights[-1] / 4))
    return weights[1:]


def helmholtz_solver(grid: Grid, stiffest: float, tolerance: float) -> Callable[..., Any]:
    """A rule that gives x for `b` and a stiffness of at most `stiffest`."""
    arch, surface, area = grid.arch, grid.surface, grid.metrics.area_c

    def zeros(halo: Any = 0) -> Array:
        return arch.zeros(surface.shape, grid.dtype, halo)

    couplings = Couplings(zeros(1), zeros(1))
    launch(arch, None, tuple(n + 1 for n in surface.shape), couple, couplings, grid.metrics)
    weights = tuple(_weights(couplings, surface, stiffest, tolerance))

    @program
    def solve(b: Array, stiffness: Number) -> Array:
        x, older, first, scale = zeros(surface.halo), zeros(surface.halo), zeros(), zeros()
        launch(arch, surface, "xy", begin, x, first, scale, b, couplings, area, stiffness)
        for weight in weights:
            fill_halos(surface, x)
            launch(arch, surface, "xy", iterate, older, x, first, scale, couplings, weight)
            x, older = older, x
        return arch.array(x)

    @program
    def spreading(x: Array) -> Array:
        padded, out = arch.array(x, surface.halo), zeros()
        fill_halos(surface, padded)
        launch(arch, surface, "xy", find_spreading, out, padded, couplings)
        return out

    def reverse(args: Any, x: Array, dx: Array) -> tuple[Array, Array]:
        db = solve(dx, args[1])
        return db, -(
            db * spreading(x)
        ).local.sum()  # each tile has its part of a number's cotangent

    def tangent(args: Any, x: Array, dargs: Any) -> Any:
        return solve(dargs[0] - dargs[1] * spreading(x), args[1])

    def surface_solve(b: Array, stiffness: Number) -> Any:
        return solve(b, stiffness)

    # With nothing to iterate, as in one column, a rule would only break up the step's program.
    return custom_rule(surface_solve, reverse, tangent) if weights else solve
