"""Shallow water in Undertow: one-line operators, composed into one kernel."""

from typing import NamedTuple

from undertow import ad
from undertow.kernels import CPU, CUDA, Array, index, kernel, launch, program

from ..halos import fill_halos_2d
from . import Parameters


class State(NamedTuple):
    """The velocities and the layer's thickness."""

    u: Array
    v: Array
    h: Array


def flux_x(j, i, s):
    """Return the volume flux through a cell's western face."""
    return s.u[j, i] * 0.5 * (s.h[j, i - 1] + s.h[j, i])


def flux_y(j, i, s):
    """Return the volume flux through a cell's southern face."""
    return s.v[j, i] * 0.5 * (s.h[j - 1, i] + s.h[j, i])


def potential_vorticity(j, i, s, p):
    """Return the potential vorticity at a cell's south-western corner."""
    curl = (s.v[j, i] - s.v[j, i - 1] - s.u[j, i] + s.u[j - 1, i]) * p.rdx
    return (p.f + curl) / (0.25 * (s.h[j, i] + s.h[j, i - 1] + s.h[j - 1, i] + s.h[j - 1, i - 1]))


def vorticity_flux_x(j, i, s, p):
    """Return the eastward flux of potential vorticity at a corner."""
    return potential_vorticity(j, i, s, p) * 0.5 * (flux_x(j - 1, i, s) + flux_x(j, i, s))


def vorticity_flux_y(j, i, s, p):
    """Return the northward flux of potential vorticity at a corner."""
    return potential_vorticity(j, i, s, p) * 0.5 * (flux_y(j, i - 1, s) + flux_y(j, i, s))


def bernoulli(j, i, s, p):
    """Return the Bernoulli function at a cell's centre."""
    kinetic = 0.25 * (s.u[j, i] ** 2 + s.u[j, i + 1] ** 2 + s.v[j, i] ** 2 + s.v[j + 1, i] ** 2)
    return p.g * s.h[j, i] + kinetic


def viscosity(j, i, c, p):
    """Return the viscous tendency of one velocity component."""
    return p.nu * p.rdx**2 * (c[j, i - 1] + c[j, i + 1] + c[j - 1, i] + c[j + 1, i] - 4 * c[j, i])


def u_tendency(j, i, s, p):
    """Return du/dt."""
    rotation = 0.5 * (vorticity_flux_y(j, i, s, p) + vorticity_flux_y(j + 1, i, s, p))
    gradient = (bernoulli(j, i, s, p) - bernoulli(j, i - 1, s, p)) * p.rdx
    return rotation - gradient + viscosity(j, i, s.u, p)


def v_tendency(j, i, s, p):
    """Return dv/dt."""
    rotation = -0.5 * (vorticity_flux_x(j, i, s, p) + vorticity_flux_x(j, i + 1, s, p))
    gradient = (bernoulli(j, i, s, p) - bernoulli(j - 1, i, s, p)) * p.rdx
    return rotation - gradient + viscosity(j, i, s.v, p)


def h_tendency(j, i, s, p):
    """Return dh/dt."""
    return -(flux_x(j, i + 1, s) - flux_x(j, i, s) + flux_y(j + 1, i, s) - flux_y(j, i, s)) * p.rdx


@kernel
def advance(new, old, p):
    """Take a forward Euler step in one cell."""
    j, i = index()
    new.u[j, i] = old.u[j, i] + p.dt * u_tendency(j, i, old, p)
    new.v[j, i] = old.v[j, i] + p.dt * v_tendency(j, i, old, p)
    new.h[j, i] = old.h[j, i] + p.dt * h_tendency(j, i, old, p)


def step(new: State, old: State, p: Parameters) -> None:
    """Advance the state and fill its halos."""
    launch(new.h.arch, None, new.h.shape, advance, new, old, p)
    fill_halos_2d(new.h.arch, new)


step_program = program(step)


@program
def fifty_steps(new: State, old: State, p: Parameters) -> None:
    """Take fifty steps, which leaves the result in `old`."""
    for _ in range(25):
        step(new, old, p)
        step(old, new, p)


def objective(
    arch: CPU | CUDA, steps: int, snapshots: int | None, *fields: Array, steps_a_program: int = 1
) -> Array:
    """Return J. A program holds 1 or 50 steps. With 0 there is only a plain loop of launches."""
    old = State(*(arch.array(field, halo=1) for field in fields))
    new = State(*(arch.zeros(field.shape, halo=1) for field in fields))
    p = Parameters()
    fill_halos_2d(arch, old)
    batches, singles = divmod(steps, 50) if steps_a_program == 50 else (0, steps)
    for _ in ad.steps(batches, snapshots=snapshots):
        fifty_steps(new, old, p)
    for _ in ad.steps(singles, snapshots=snapshots):
        (step_program if steps_a_program else step)(new, old, p)
        new, old = old, new
    return (old.u**2).sum()
