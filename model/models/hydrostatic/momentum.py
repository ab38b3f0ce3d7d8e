"""The terms of the hydrostatic momentum equations, in flux form, for use inside kernels.

Each is evaluated at the u point or the v point `(k, j, i)`. `h` is the thickness of the water at a
point, and `rh` is its reciprocal, which is 0 on land.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from undertow.kernels.extend import KernelArray
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.models.terms import Term
from undertow.model.operators.horizontal import (
    at,
    delta_x_c,
    delta_x_f,
    delta_y_c,
    delta_y_f,
    mean_x_c,
    mean_x_f,
    mean_y_c,
    mean_y_f,
    times_dx_f,
)
from undertow.model.operators.transports import (
    Flow,
    transport_x,
    transport_y,
)
from undertow.model.operators.vertical import delta_z_c, mean_z_f
from undertow.model.physics.closures.viscosity import corner_mean
from undertow.model.physics.drag import BottomDrag


def _momentum_flux(
    k: int, j: int, i: int, grid: LevelMetrics, transport: Term, velocity: Term
) -> Number:
    """Return a transport times a velocity. Each is a tuple of an operator and its arguments."""
    return transport[0](k, j, i, grid, *transport[1:]) * velocity[0](k, j, i, grid, *velocity[1:])


def advection_u(k: int, j: int, i: int, grid: LevelMetrics, flow: Flow) -> Number:
    """Return the acceleration of u by centred advection, including the sphere's metric term."""
    u, here = flow.u, (k, j, i, grid)
    outflow = (
        delta_x_f(*here, _momentum_flux, (mean_x_c, transport_x, flow), (mean_x_c, u))
        + delta_y_c(*here, _momentum_flux, (mean_x_f, transport_y, flow), (mean_y_f, u))
        + delta_z_c(*here, _momentum_flux, (mean_x_f, flow.upward), (mean_z_f, u))
    )
    metric_term = grid.curvature_c[j] * u[k, j, i] * mean_x_f(*here, mean_y_c, flow.v)
    return metric_term - outflow * grid.rh_u[k, j, i] * (1 / grid.area_c[j])


def advection_v(k: int, j: int, i: int, grid: LevelMetrics, flow: Flow) -> Number:
    """Return the acceleration of v by centred advection, including the sphere's metric term."""
    v, here = flow.v, (k, j, i, grid)
    outflow = (
        delta_x_c(*here, _momentum_flux, (mean_y_f, transport_x, flow), (mean_x_f, v))
        + delta_y_f(*here, _momentum_flux, (mean_y_c, transport_y, flow), (mean_y_c, v))
        + delta_z_c(*here, _momentum_flux, (mean_y_f, flow.upward), (mean_z_f, v))
    )
    metric_term = grid.curvature_f[j] * mean_y_f(*here, mean_x_c, flow.u) ** 2
    return -metric_term - outflow * grid.rh_v[k, j, i] * (1 / grid.area_f[j])


def coriolis_u(
    k: int, j: int, i: int, grid: LevelMetrics, v: KernelArray, f: KernelArray
) -> Number:
    """Return the Coriolis acceleration of u, given `f` at the centre of each row.

    Each neighbouring v is weighted by the thickness that the two faces share, so that partial cells
    add no energy. Over a flat floor this is `f` times the four-point mean of v.
    """
    h, around = grid.h_u[k, j, i], [(k, j + dj, i - di) for dj in (0, 1) for di in (0, 1)]
    shared = sum(min(h, grid.h_v[face]) * v[face] for face in around)
    return (0.25 * f[j]) * shared * grid.rh_u[k, j, i]


def coriolis_v(
    k: int, j: int, i: int, grid: LevelMetrics, u: KernelArray, f: KernelArray
) -> Number:
    """Return the Coriolis acceleration of v, weighted as in `coriolis_u`."""
    h, around = grid.h_v[k, j, i], [(k, j - dj, i + di) for dj in (0, 1) for di in (0, 1)]
    shared = sum(min(h, grid.h_u[face]) * u[face] for face in around)
    return (-0.125 * (f[j - 1] + f[j])) * shared * grid.rh_v[k, j, i]


def pressure_u(k: int, j: int, i: int, grid: LevelMetrics, pressure: KernelArray) -> Number:
    """Return the acceleration of u by the gradient of `pressure`, which is over the density."""
    return delta_x_f(k, j, i, grid, pressure) * (-1 / grid.dx_c[j])


def pressure_v(k: int, j: int, i: int, grid: LevelMetrics, pressure: KernelArray) -> Number:
    """Return the acceleration of v by the gradient of `pressure`, which is over the density."""
    return delta_y_f(k, j, i, grid, pressure) * (-1 / grid.dy)


class Friction(NamedTuple):
    """The options of horizontal friction: the model's `walls`, and its `viscous_thickness`."""

    walls: str
    thickness: str


def _viscosities(
    k: int, j: int, i: int, grid: LevelMetrics, viscosity: KernelArray | None
) -> tuple[Number, Number]:
    """Return the viscosity at a cell's centre and at its south-west corner, or 1 for None."""
    if viscosity is None:
        return 1, 1
    return viscosity[k, j, i], corner_mean(k, j, i, grid, viscosity)


def _stress(
    k: int, j: int, i: int, grid: LevelMetrics, viscosity: KernelArray | None, *difference: Any
) -> Number:
    """Return the viscosity times the thickness times a difference of velocities, at a corner."""
    return (
        _viscosities(k, j, i, grid, viscosity)[1]
        * grid.h_z[k, j, i]
        * at(k, j, i, grid, *difference)
    )


def _exchange(
    h: Number, own: Number, h_other: Number, other: Number, h_between: Number, options: Friction
) -> Number:
    """Return the thickness times the difference between a velocity and the next one in line."""
    if options.thickness == "center":
        return h_between * (other - own)
    return min(h, h_other) * other - h * own


def laplacian_u(
    k: int,
    j: int,
    i: int,
    grid: LevelMetrics,
    u: KernelArray,
    options: Friction,
    viscosity: KernelArray | None = None,
) -> Number:
    """Return the horizontal Laplacian of u or, given a viscosity at centres, its viscous force.

    By default, neighbouring faces exchange momentum over the thickness that they share, which keeps
    thin faces stable. Over the rest of the thickness, u is taken as 0 one cell to the east or west.
    At a no-slip wall it is also 0 half a cell to the north or south.
    """
    h, own = grid.h_u[k, j, i], u[k, j, i]
    along = sum(
        _viscosities(k, j, between, grid, viscosity)[0]
        * _exchange(h, own, grid.h_u[k, j, n], u[k, j, n], grid.h_c[k, j, between], options)
        for n, between in ((i - 1, i - 1), (i + 1, i))
    )
    across = delta_y_c(k, j, i, grid, times_dx_f, _stress, viscosity, delta_y_f, u)
    if options.walls == "no-slip":
        closed = sum(
            _viscosities(k, side, i, grid, viscosity)[1]
            * (h - grid.h_z[k, side, i])
            * grid.dx_f[side]
            for side in (j, j + 1)
        )
        across -= 2 * closed * own
    inflow = along * (grid.dy / grid.dx_c[j]) + across * (1 / grid.dy)
    return inflow * grid.rh_u[k, j, i] * (1 / grid.area_c[j])


def laplacian_v(
    k: int,
    j: int,
    i: int,
    grid: LevelMetrics,
    v: KernelArray,
    options: Friction,
    viscosity: KernelArray | None = None,
) -> Number:
    """Return the horizontal Laplacian of v, or its viscous force, as `laplacian_u` does for u."""
    h, own = grid.h_v[k, j, i], v[k, j, i]
    along = sum(
        _viscosities(k, between, i, grid, viscosity)[0]
        * _exchange(h, own, grid.h_v[k, n, i], v[k, n, i], grid.h_c[k, between, i], options)
        * grid.dx_c[between]
        for n, between in ((j - 1, j - 1), (j + 1, j))
    )
    across = delta_x_c(k, j, i, grid, _stress, viscosity, delta_x_f, v)
    if options.walls == "no-slip":
        closed = sum(
            _viscosities(k, j, side, grid, viscosity)[1] * (h - grid.h_z[k, j, side])
            for side in (i, i + 1)
        )
        across -= 2 * closed * own
    inflow = along * (1 / grid.dy) + across * (grid.dy / grid.dx_f[j])
    return inflow * grid.rh_v[k, j, i] * (1 / grid.area_f[j])


def biharmonic_potential(
    k: int, j: int, i: int, grid: LevelMetrics, mean: Any, viscosity: Number, *laplacian: Any
) -> Number:
    """Return the field whose Laplacian is the biharmonic friction. `mean` places the viscosity."""
    return -mean(k, j, i, grid, viscosity) * at(k, j, i, grid, *laplacian)


def bottom_drag(
    k: int,
    j: int,
    i: int,
    grid: LevelMetrics,
    drag: BottomDrag,
    velocity: KernelArray,
    rh: KernelArray,
    *across: Any,
) -> Number:
    """Return the acceleration of u or v by drag, which is 0 above the lowest wet cell.

    `across` is an operator and its arguments, which give the other component at this point.
    """
    speed = drag.speed_scale(velocity[k, j, i], across[0](k, j, i, grid, *across[1:]))
    return -speed * velocity[k, j, i] * (rh[k, j, i] if rh[k + 1, j, i] == 0 else 0)
