"""Volume transports and the continuity equation, on a C grid with levels."""

from __future__ import annotations

from typing import Any, NamedTuple

from undertow.kernels import atomic_add, index, kernel
from undertow.kernels.extend import KernelArray
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics

from .horizontal import FieldOrOperator, at, delta_x_c, delta_y_c


class Flow(NamedTuple):
    """A flow holds the eastward component `u` on u faces and the northward one `v` on v faces.

    `upward`, if it is given, is the volume transport through each top face, in m³ s⁻¹. The members
    are `Array` objects on the host, and `KernelArray` objects inside a kernel.
    """

    u: Any
    v: Any
    upward: Any = None


def transport_x(k: int, j: int, i: int, grid: LevelMetrics, flow: Flow) -> Number:
    """Return the eastward volume transport through a cell's western face, in m³ s⁻¹."""
    return flow.u[k, j, i] * grid.h_u[k, j, i] * grid.dy


def transport_y(k: int, j: int, i: int, grid: LevelMetrics, flow: Flow) -> Number:
    """Return the northward volume transport through a cell's southern face, in m³ s⁻¹."""
    return flow.v[k, j, i] * grid.h_v[k, j, i] * grid.dx_f[j]


@kernel
def integrate_continuity(upward: KernelArray, grid: LevelMetrics, flow: Flow) -> None:
    """Find the upward transport through each top face, in m³ s⁻¹, from `u` and `v` on their faces.

    It sums the horizontal convergence of each cell, from the sea floor up.
    """
    j, i = index()
    total = 0.0
    for k in range(upward.shape[0] - 1, -1, -1):
        outflow_x = delta_x_c(k, j, i, grid, transport_x, flow)
        outflow_y = delta_y_c(k, j, i, grid, transport_y, flow)
        total -= outflow_x + outflow_y
        upward[k, j, i] = total


@kernel
def integrate_over_depth(U: KernelArray, V: KernelArray, grid: LevelMetrics, flow: Flow) -> None:
    """Integrate the velocity over depth, into `U` on u faces and `V` on v faces, in m² s⁻¹."""
    j, i = index()
    eastward = northward = 0.0
    for k in range(flow.u.shape[0]):
        eastward += flow.u[k, j, i] * grid.h_u[k, j, i]
        northward += flow.v[k, j, i] * grid.h_v[k, j, i]
    U[j, i], V[j, i] = eastward, northward


@kernel
def sum_over_cells(total: KernelArray, grid: LevelMetrics, *f: FieldOrOperator) -> None:
    """Add the value of `f` at every launched point to the 0-D array `total`."""
    k, j, i = index()
    atomic_add(total, (), at(k, j, i, grid, *f))
