"""The kernels of the shallow-water model: vector-invariant equations, stepped forward-backward.

    d(eta)/dt = -div(h u)
    du/dt = -(f + curl u) k x u - grad(g eta + K) + (tau/rho - r u + div(nu H strain)) / h

`H` is the resting depth, `h` is the thickness and `K` is the kinetic energy. The vorticity term is
Sadourny's, which conserves energy over any bathymetry. Throughout, `s` is the `StepInputs`.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from undertow.kernels import atomic_add, index, kernel
from undertow.kernels.extend import KernelArray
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
    times,
    vorticity,
)
from undertow.model.physics.closures.viscosity import (
    corner_mean,
    stress_divergence_x,
    stress_divergence_y,
)
from undertow.model.physics.coriolis import Coriolis
from undertow.model.physics.drag import BottomDrag

#: The tendency from closures and forcings, if there are any.
Source: TypeAlias = KernelArray | None


class StepInputs(NamedTuple):
    """The state and parameters of a shallow-water model, in a form that kernels can take.

    A member is None if its term is absent. Arrays are `Field` objects on the host, and
    `KernelArray` objects inside a kernel.
    """

    u: KernelArray
    v: KernelArray
    eta: KernelArray
    depth: KernelArray
    equations: str  # "linear" or "nonlinear": a string, so that it is compiled in
    gravity: Number = None
    density: Number = None
    taux: Any = None
    tauy: Any = None
    drag: BottomDrag | None = None
    viscosity: Number = None
    # These are at corners, and `prepare_corners` fills them.
    coriolis: Any = None
    wet_fraction: Any = None  # the fraction of the four surrounding cells that are wet
    slip: Any = None  # the factor on the shear: 1 in open water, and 0 at a free-slip wall
    viscous_depth: Any = None  # the slip factor times the harmonic mean of the depth


@kernel
def prepare_corners(grid: Metrics, s: StepInputs, coriolis: Coriolis | None, walls: str) -> None:
    """Fill the members of `s` that lie at corners and stay the same throughout a run."""
    j, i = index()
    fraction = mean_xy_f(0, j, i, grid, grid.wet)
    # At a straight no-slip wall the flow stops half a cell away, so the shear is doubled.
    at_wall = 0 if walls == "free-slip" else 2 if fraction == 0.5 else 1
    slip = 1 if fraction == 1 else at_wall
    s.wet_fraction[j, i], s.slip[j, i] = fraction, slip
    # A harmonic mean keeps the stress on a shallow face in proportion to its own depth.
    s.viscous_depth[j, i] = (
        slip * fraction / mean_xy_f(0, j, i, grid, _inverse_depth, s) if fraction else 0
    )
    s.coriolis[j, i] = 0 if coriolis is None else coriolis.at(grid.y_f[j])


def _inverse_depth(k: int, j: int, i: int, grid: Metrics, s: StepInputs) -> Number:
    return 1 / s.depth[j, i] if grid.wet[j, i] else 0


def thickness(k: int, j: int, i: int, grid: Metrics, s: StepInputs) -> Number:
    """Return the thickness of the layer at a centre, in m. It is 0 on land."""
    return s.depth[j, i] if s.equations == "linear" else s.depth[j, i] + s.eta[j, i]


def transport_x(k: int, j: int, i: int, grid: Metrics, s: StepInputs) -> Number:
    """Return the eastward volume transport through a western face, in m³ s⁻¹."""
    return mean_x_f(k, j, i, grid, thickness, s) * s.u[j, i] * grid.dy


def transport_y(k: int, j: int, i: int, grid: Metrics, s: StepInputs) -> Number:
    """Return the northward volume transport through a southern face, in m³ s⁻¹."""
    return mean_y_f(k, j, i, grid, thickness, s) * s.v[j, i] * grid.dx_f[j]


def potential_vorticity(k: int, j: int, i: int, grid: Metrics, s: StepInputs) -> Number:
    """Return the absolute vorticity over the thickness, at a corner that touches a wet cell."""
    absolute_vorticity = s.coriolis[j, i]
    if s.equations == "nonlinear":
        absolute_vorticity += s.slip[j, i] * vorticity(k, j, i, grid, s.u, s.v)
    return absolute_vorticity * s.wet_fraction[j, i] / mean_xy_f(k, j, i, grid, thickness, s)


def bernoulli(k: int, j: int, i: int, grid: Metrics, s: StepInputs) -> Number:
    """Return the Bernoulli function `g eta + K` at a centre. The linear equations drop `K`."""
    pressure = s.gravity * s.eta[j, i]
    return (
        pressure if s.equations == "linear" else pressure + kinetic_energy(k, j, i, grid, s.u, s.v)
    )


def _vorticity_flux_y(k: int, j: int, i: int, grid: Metrics, s: StepInputs) -> Number:
    return potential_vorticity(k, j, i, grid, s) * mean_x_f(k, j, i, grid, transport_y, s)


def _vorticity_flux_x(k: int, j: int, i: int, grid: Metrics, s: StepInputs) -> Number:
    return potential_vorticity(k, j, i, grid, s) * mean_y_f(k, j, i, grid, transport_x, s)


def _step_velocity(
    s: StepInputs,
    dt: Number,
    velocity: Number,
    other_component: Number,
    h: Number,
    acceleration: Number,
    stress: Number,
) -> Number:
    """Return one component after a step. Drag is implicit, so it is stable at any depth."""
    momentum = h * (velocity + dt * acceleration) + dt * stress
    return momentum / (
        h if s.drag is None else h + dt * s.drag.speed_scale(velocity, other_component)
    )


def _viscous_stress(
    k: int, j: int, i: int, grid: Metrics, s: StepInputs, divergence: Any
) -> Number:
    if not s.viscosity.ndim:
        return s.viscosity * divergence(k, j, i, grid, s.u, s.v, ((s.depth,), (s.viscous_depth,)))
    weighted = (times, s.depth, s.viscosity), (times, s.viscous_depth, corner_mean, s.viscosity)
    return divergence(k, j, i, grid, s.u, s.v, weighted)


def _plus(tendency: Number, j: int, i: int, source: Source) -> Number:
    return tendency if source is None else tendency + source[j, i]


@kernel
def step_eta(new: KernelArray, grid: Metrics, s: StepInputs, dt: Number, source: Source) -> None:
    """Write the surface height after a step of `dt` to `new`."""
    k, (j, i) = 0, index()
    outflow = delta_x_c(k, j, i, grid, transport_x, s) + delta_y_c(k, j, i, grid, transport_y, s)
    eta = s.eta[j, i] - outflow * (dt / grid.area_c[j])
    new[j, i] = eta if source is None else eta + dt * source[j, i]


@kernel
def step_u(new: KernelArray, grid: Metrics, s: StepInputs, dt: Number, source: Source) -> None:
    """Write the eastward velocity after a step of `dt` to `new`."""
    k, (j, i) = 0, index()
    circulation = mean_y_c(k, j, i, grid, _vorticity_flux_y, s) - delta_x_f(
        k, j, i, grid, bernoulli, s
    )
    stress = 0 if s.taux is None else s.taux[j, i] * (1 / s.density)
    if s.viscosity is not None:
        stress += _viscous_stress(k, j, i, grid, s, stress_divergence_x)
    h, v = mean_x_f(k, j, i, grid, thickness, s), mean_x_f(k, j, i, grid, mean_y_c, s.v)
    u = _step_velocity(
        s, dt, s.u[j, i], v, h, _plus(circulation * (1 / grid.dx_c[j]), j, i, source), stress
    )
    new[j, i] = u if is_wet(k, j, i, grid, U_FACE) else 0


@kernel
def step_v(new: KernelArray, grid: Metrics, s: StepInputs, dt: Number, source: Source) -> None:
    """Write the northward velocity after a step of `dt` to `new`."""
    k, (j, i) = 0, index()
    circulation = -mean_x_c(k, j, i, grid, _vorticity_flux_x, s) - delta_y_f(
        k, j, i, grid, bernoulli, s
    )
    stress = 0 if s.tauy is None else s.tauy[j, i] * (1 / s.density)
    if s.viscosity is not None:
        stress += _viscous_stress(k, j, i, grid, s, stress_divergence_y)
    h, u = mean_y_f(k, j, i, grid, thickness, s), mean_y_f(k, j, i, grid, mean_x_c, s.u)
    v = _step_velocity(
        s, dt, s.v[j, i], u, h, _plus(circulation * (1 / grid.dy), j, i, source), stress
    )
    new[j, i] = v if is_wet(k, j, i, grid, V_FACE) else 0


@kernel
def copy_interior(field: KernelArray, new: KernelArray) -> None:
    """Copy `new` into `field`. A step cannot write there itself, because it reads neighbours."""
    j, i = index()
    field[j, i] = new[j, i]


@kernel
def sum_transport_x(total: KernelArray, grid: Metrics, s: StepInputs) -> None:
    """Add the eastward volume transport through each face of the launch to a scalar."""
    j, i = index()
    atomic_add(total, (), transport_x(0, j, i, grid, s))
