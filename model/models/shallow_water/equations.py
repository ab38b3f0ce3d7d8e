"""The shallow-water equations in vector-invariant form, and their forward-backward step.

    d(eta)/dt = -div(h u)
    du/dt = -(f + curl u) k x u - grad(g eta + K) + (tau/rho - r u + div(nu H strain)) / h

The vorticity term is Sadourny's, which conserves energy over any bathymetry.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from undertow.kernels import atomic_add, index, kernel
from undertow.model.core.locations import U_FACE, V_FACE
from undertow.model.core.types import Number
from undertow.model.grids.metrics import Metrics
from undertow.model.operators.horizontal import (
    delta_x_c,
    delta_x_f,
    delta_y_c,
    delta_y_f,
    is_wet,
    kinetic_energy,
    mean_x_c,
    mean_x_f,
    mean_xy_f,
    mean_y_c,
    mean_y_f,
    vorticity,
)
from undertow.model.physics.closures.viscosity import stress_divergence_x, stress_divergence_y


class Sea(NamedTuple):
    """The state, and all that a step needs to know of the model."""

    u: Any
    v: Any
    eta: Any
    depth: Any
    equations: str  # "linear" or "nonlinear": a string, so that it is compiled in
    gravity: Number = None
    density: Number = None
    taux: Any = None
    tauy: Any = None
    drag: Any = None
    viscosity: Number = None
    # These are at corners, and `prepare_corners` fills them.
    coriolis: Any = None
    wet_share: Any = None  # of the four cells around
    slip: Any = None  # how much of the shear across a corner counts
    viscous_depth: Any = None


@kernel
def prepare_corners(grid: Metrics, s: Sea, rotation: Any, walls: str) -> None:
    j, i = index()
    share = mean_xy_f(0, j, i, grid, grid.wet)
    # At a straight no-slip wall the flow stops half a cell away, so the shear is doubled.
    at_wall = 0 if walls == "free-slip" else 2 if share == 0.5 else 1
    slip = 1 if share == 1 else at_wall
    s.wet_share[j, i], s.slip[j, i] = share, slip
    # A harmonic mean keeps the stress on a shallow face in proportion to its own depth.
    s.viscous_depth[j, i] = slip * share / mean_xy_f(0, j, i, grid, _shallowness, s) if share else 0
    s.coriolis[j, i] = 0 if rotation is None else rotation.at(grid.y_f[j])


def _shallowness(k: int, j: int, i: int, grid: Metrics, s: Sea) -> Number:
    return 1 / s.depth[j, i] if grid.wet[j, i] else 0


def thickness(k: int, j: int, i: int, grid: Metrics, s: Sea) -> Number:
    """Zero on land."""
    return s.depth[j, i] if s.equations == "linear" else s.depth[j, i] + s.eta[j, i]


def transport_x(k: int, j: int, i: int, grid: Metrics, s: Sea) -> Number:
    """The volume flux through a western face, in m3 s-1."""
    return mean_x_f(k, j, i, grid, thickness, s) * s.u[j, i] * grid.dy


def transport_y(k: int, j: int, i: int, grid: Metrics, s: Sea) -> Number:
    return mean_y_f(k, j, i, grid, thickness, s) * s.v[j, i] * grid.dx_f[j]


def potential_vorticity(k: int, j: int, i: int, grid: Metrics, s: Sea) -> Number:
    """At corners of which some part is sea."""
    absolute_vorticity = s.coriolis[j, i]
    if s.equations == "nonlinear":
        absolute_vorticity += s.slip[j, i] * vorticity(k, j, i, grid, s.u, s.v)
    return absolute_vorticity * s.wet_share[j, i] / mean_xy_f(k, j, i, grid, thickness, s)


def bernoulli(k: int, j: int, i: int, grid: Metrics, s: Sea) -> Number:
    pressure = s.gravity * s.eta[j, i]
    return (
        pressure if s.equations == "linear" else pressure + kinetic_energy(k, j, i, grid, s.u, s.v)
    )


def _vorticity_flux_y(k: int, j: int, i: int, grid: Metrics, s: Sea) -> Number:
    return potential_vorticity(k, j, i, grid, s) * mean_x_f(k, j, i, grid, transport_y, s)


def _vorticity_flux_x(k: int, j: int, i: int, grid: Metrics, s: Sea) -> Number:
    return potential_vorticity(k, j, i, grid, s) * mean_y_f(k, j, i, grid, transport_x, s)


def _advanced(
    s: Sea,
    dt: Number,
    velocity: Number,
    cross: Number,
    h: Number,
    acceleration: Number,
    stress: Number,
) -> Number:
    """Drag is implicit, so that it is stable however shallow the water."""
    momentum = h * (velocity + dt * acceleration) + dt * stress
    return momentum / (h if s.drag is None else h + dt * s.drag.speed_scale(velocity, cross))


@kernel
def step_eta(new: Any, grid: Metrics, s: Sea, dt: Number) -> None:
    k, (j, i) = 0, index()
    outflow = delta_x_c(k, j, i, grid, transport_x, s) + delta_y_c(k, j, i, grid, transport_y, s)
    new[j, i] = s.eta[j, i] - outflow * (dt / grid.area_c[j])


@kernel
def step_u(new: Any, grid: Metrics, s: Sea, dt: Number) -> None:
    k, (j, i) = 0, index()
    work = mean_y_c(k, j, i, grid, _vorticity_flux_y, s) - delta_x_f(k, j, i, grid, bernoulli, s)
    stress = 0 if s.taux is None else s.taux[j, i] * (1 / s.density)
    if s.viscosity is not None:
        stress += s.viscosity * stress_divergence_x(
            k, j, i, grid, s.u, s.v, (s.depth, s.viscous_depth)
        )
    h, v = mean_x_f(k, j, i, grid, thickness, s), mean_x_f(k, j, i, grid, mean_y_c, s.v)
    u = _advanced(s, dt, s.u[j, i], v, h, work * (1 / grid.dx_c[j]), stress)
    new[j, i] = u if is_wet(k, j, i, grid, U_FACE) else 0


@kernel
def step_v(new: Any, grid: Metrics, s: Sea, dt: Number) -> None:
    k, (j, i) = 0, index()
    work = -mean_x_c(k, j, i, grid, _vorticity_flux_x, s) - delta_y_f(k, j, i, grid, bernoulli, s)
    stress = 0 if s.tauy is None else s.tauy[j, i] * (1 / s.density)
    if s.viscosity is not None:
        stress += s.viscosity * stress_divergence_y(
            k, j, i, grid, s.u, s.v, (s.depth, s.viscous_depth)
        )
    h, u = mean_y_f(k, j, i, grid, thickness, s), mean_y_f(k, j, i, grid, mean_x_c, s.u)
    v = _advanced(s, dt, s.v[j, i], u, h, work * (1 / grid.dy), stress)
    new[j, i] = v if is_wet(k, j, i, grid, V_FACE) else 0


@kernel
def commit(field: Any, new: Any) -> None:
    j, i = index()
    field[j, i] = new[j, i]


@kernel
def sum_transport_x(total: Any, grid: Metrics, s: Sea) -> None:
    j, i = index()
    atomic_add(total, (), transport_x(0, j, i, grid, s))
