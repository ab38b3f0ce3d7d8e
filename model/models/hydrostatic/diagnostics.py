"""What an oceanographer reads from the hydrostatic model: densities, depths and overturning."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from undertow.kernels import Array, atomic_add, index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model.core.locations import CENTER, V_FACE, W_FACE
from undertow.model.core.types import Mask, Number
from undertow.model.fields.field import Field
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.models.streamfunction import TO_SVERDRUPS
from undertow.model.models.terms import Term, on_interfaces, sum_terms, tabulate
from undertow.model.operators import mean_y_f
from undertow.model.operators.transports import Flow, transport_y
from undertow.model.physics.seawater.buoyancy import Seawater, potential_density_anomaly

MIXED_LAYER_THRESHOLD = 0.03  # kg m-3 (de Boyer Montégut et al. 2004)


def density(grid: Grid, anomaly: object, seawater: Seawater) -> Field:
    """Return the reference density plus the operator `anomaly`, in kg m⁻³."""
    return Field(
        grid,
        CENTER,
        sum_terms(grid, [(anomaly, seawater), (seawater.reference_density,)], grid.halo),
    )


@kernel
def find_mixed_layer(depth: KernelArray, grid: LevelMetrics, seawater: Seawater) -> None:
    """Find where the potential density first exceeds the top level's by the threshold.

    The depth is interpolated between centres, so that it has a gradient. A column that is mixed
    throughout gives its whole depth.
    """
    j, i = index()
    above = potential_density_anomaly(0, j, i, grid, seawater)
    limit, is_found, found = above + MIXED_LAYER_THRESHOLD, False, grid.h_c[0, j, i]
    for k in range(1, len(grid.z_c)):
        here = potential_density_anomaly(k, j, i, grid, seawater)
        if not is_found:
            found += grid.h_c[k, j, i]
            if grid.h_c[k, j, i] > 0 and here > limit:
                crossing = -grid.z_c[k - 1] + grid.dz_f[k] * (limit - above) / (here - above)
                found, is_found = min(crossing, found), True
        above = here
    depth[j, i] = found


def mixed_layer_depth(grid: Grid, seawater: Seawater) -> Field:
    """Return the depth of the mixed layer, in m."""
    depth = grid.arch.zeros(grid.surface.shape, grid.dtype, grid.surface.halo)
    launch(grid.arch, grid, "xy", find_mixed_layer, depth, grid.metrics, seawater)
    return Field(grid.surface, CENTER, depth)


def eddy_streamfunction(grid: Grid, terms: Sequence[Term]) -> Array:
    """Return the sum of the closures' eddy streamfunctions on top faces, in m² s⁻¹."""
    return tabulate(grid, W_FACE, [(on_interfaces, tuple(terms))])


def _eddy_transport_above(
    k: int, j: int, i: int, grid: LevelMetrics, eddies: KernelArray
) -> Number:
    return mean_y_f(k, j, i, grid, eddies) * grid.dx_f[j] if grid.h_v[k, j, i] > 0 else 0


def residual_transport(
    k: int, j: int, i: int, grid: LevelMetrics, flow: Flow | None, eddies: KernelArray | None
) -> Number:
    """Return the northward transport through a southern face by the flow and the eddies."""
    transport = 0 if flow is None else transport_y(k, j, i, grid, flow)
    if eddies is not None:
        above, below = [_eddy_transport_above(n, j, i, grid, eddies) for n in (k, k + 1)]
        transport += below - above
    return transport


@lru_cache(maxsize=16)
def _sections(grid: Grid) -> tuple[Array, int]:
    """Number each row's stretches of sea from coast to coast, over the whole grid.

    Returns the number at each southern face of this tile, and how many there are.
    """
    wet: Mask = grid.whole.is_wet(V_FACE)
    begins = wet & ~np.pad(wet, [(0, 0), (1, 0)])[:, :-1]
    numbers = np.maximum(np.cumsum(begins).reshape(wet.shape) - 1, 0)
    for row in np.flatnonzero(wet[:, 0] & wet[:, -1] & grid.is_periodic(-1)):
        numbers[row, numbers[row] == numbers[row, -1]] = numbers[row, 0]
    return grid.arch.local.array(np.array(grid.tile.own(numbers))), max(int(begins.sum()), 1)


@kernel
def add_to_sections(sums: KernelArray, numbers: KernelArray, transports: KernelArray) -> None:
    """Add each face's transport to its level of its section."""
    k, j, i = index()
    atomic_add(sums, (k, numbers[j, i]), transports[k, j, i])


@kernel
def spread_from_the_surface(out: KernelArray, numbers: KernelArray, sums: KernelArray) -> None:
    """Give each top face the transport of its section above it, in Sv."""
    j, i = index()
    above = 0.0
    for k in range(out.shape[0]):
        out[k, j, i] = above * TO_SVERDRUPS
        above += sums[k, numbers[j, i]]


def overturning(grid: Grid, flow: Flow | None, eddies: Array | None) -> Field:
    """Return the northward transport above each point from coast to coast, in Sv."""
    numbers, count = _sections(grid)
    transports = sum_terms(grid, [(residual_transport, flow, eddies)])
    sums, out = (
        grid.arch.local.zeros((grid.shape[0], count)),
        grid.arch.zeros(grid.shape, grid.dtype, grid.halo),
    )
    launch(grid.arch, grid, "xyz", add_to_sections, sums, numbers, transports)
    launch(
        grid.arch, grid, "xy", spread_from_the_surface, out, numbers, grid.arch.sum_over_ranks(sums)
    )
    return Field(grid, ("face", *V_FACE), out)
