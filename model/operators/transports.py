"""Volume transports, in m3 s-1, and what continuity makes of them."""

from __future__ import annotations

from typing import Any, NamedTuple

from undertow.kernels import atomic_add, index, kernel
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics

from .horizontal import at, delta_x_c, delta_y_c


class Flow(NamedTuple):
    u: Any
    v: Any
    upward: Any = None  # the transport through each top face


def transport_x(k: int, j: int, i: int, grid: LevelMetrics, flow: Flow) -> Number:
    return flow.u[k, j, i] * grid.h_u[k, j, i] * grid.dy


def transport_y(k: int, j: int, i: int, grid: LevelMetrics, flow: Flow) -> Number:
    return flow.v[k, j, i] * grid.h_v[k, j, i] * grid.dx_f[j]


def delta_z_c(k: int, j: int, i: int, grid: LevelMetrics, *f: Any) -> Number:
    """The value on a cell's top face less that on its bottom one."""
    return at(k, j, i, grid, *f) - at(k + 1, j, i, grid, *f)


def delta_z_f(k: int, j: int, i: int, grid: LevelMetrics, *f: Any) -> Number:
    """The value above a top face less that below it."""
    return at(k - 1, j, i, grid, *f) - at(k, j, i, grid, *f)


def mean_z_f(k: int, j: int, i: int, grid: LevelMetrics, c: Any) -> Number:
    """What flows through the resting surface has the top level's value."""
    return c[k, j, i] if k == 0 else 0.5 * (c[k - 1, j, i] + c[k, j, i])


@kernel
def integrate_continuity(upward: Any, grid: LevelMetrics, flow: Flow) -> None:
    j, i = index()
    total = 0.0
    for k in range(upward.shape[0] - 1, -1, -1):
        total -= delta_x_c(k, j, i, grid, transport_x, flow) + delta_y_c(
            k, j, i, grid, transport_y, flow
        )
        upward[k, j, i] = total


@kernel
def integrate_over_depth(U: Any, V: Any, grid: LevelMetrics, flow: Flow) -> None:
    j, i = index()
    eastward = northward = 0.0
    for k in range(flow.u.shape[0]):
        eastward += flow.u[k, j, i] * grid.h_u[k, j, i]
        northward += flow.v[k, j, i] * grid.h_v[k, j, i]
    U[j, i], V[j, i] = eastward, northward


@kernel
def sum_over_cells(total: Any, grid: LevelMetrics, *f: Any) -> None:
    k, j, i = index()
    atomic_add(total, (), at(k, j, i, grid, *f))
