"""The advective tendency of a tracer in flux form, for any advection scheme."""

from __future__ import annotations

from undertow.kernels.extend import KernelArray
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import delta_x_c, delta_y_c
from undertow.model.operators.transports import Flow, transport_x, transport_y
from undertow.model.operators.vertical import delta_z_c

from .stencils import AdvectionScheme


def _flux_x(
    k: int, j: int, i: int, grid: LevelMetrics, scheme: AdvectionScheme, flow: Flow, c: KernelArray
) -> Number:
    transport = transport_x(k, j, i, grid, flow)
    return scheme.flux(transport, lambda n: c[k, j, i + n], lambda n: grid.h_u[k, j, i + n] > 0)


def _flux_y(
    k: int, j: int, i: int, grid: LevelMetrics, scheme: AdvectionScheme, flow: Flow, c: KernelArray
) -> Number:
    transport = transport_y(k, j, i, grid, flow)
    return scheme.flux(transport, lambda n: c[k, j + n, i], lambda n: grid.h_v[k, j + n, i] > 0)


def _flux_z(
    k: int, j: int, i: int, grid: LevelMetrics, scheme: AdvectionScheme, flow: Flow, c: KernelArray
) -> Number:
    """Return the upward flux. Flow through the resting surface carries the top level's value."""

    def cell(n: int) -> tuple[int, int, int]:
        # Clamp the level, because the halo is only one level deep. Its faces are closed.
        return (k + n if n in (-1, 0) else min(max(k + n, -1), c.shape[0])), j, i

    def is_open(n: int) -> Number:
        return k + n > 0 and grid.h_c[cell(n)] > 0

    # Levels are counted downwards, so the scheme is given the downward transport.
    upward = flow.upward[k, j, i]
    return upward * c[k, j, i] if k == 0 else -scheme.flux(-upward, lambda n: c[cell(n)], is_open)


def advection(
    k: int, j: int, i: int, grid: LevelMetrics, scheme: AdvectionScheme, flow: Flow, c: KernelArray
) -> Number:
    """Return the advective tendency of the tracer `c`: minus its flux divergence."""
    outflow = (
        delta_x_c(k, j, i, grid, _flux_x, scheme, flow, c)
        + delta_y_c(k, j, i, grid, _flux_y, scheme, flow, c)
        + delta_z_c(k, j, i, grid, _flux_z, scheme, flow, c)
    )
    return outflow * grid.rh_c[k, j, i] * (-1 / grid.area_c[j])
