"""WENO5 advection in Undertow: each cell computes the fluxes through its own six faces."""

from typing import NamedTuple

from undertow import ad
from undertow.kernels import CPU, CUDA, Array, index, kernel, launch, program

from ..halos import fill_halos_3d
from . import COURANT, weno5


class Flow(NamedTuple):
    """The velocities on the faces, and dt/dx."""

    w: Array
    v: Array
    u: Array
    courant: float


def upwind_flux(velocity, cells):
    """Return the flux through the face in the middle of six cells."""
    stencil = cells[:5] if velocity > 0 else cells[:0:-1]
    return velocity * weno5(*stencil)


def flux_x(k, j, i, c, flow):
    """Return the flux through a cell's low face in x."""
    return upwind_flux(flow.u[k, j, i], [c[k, j, i + n] for n in range(-3, 3)])


def flux_y(k, j, i, c, flow):
    """Return the flux through a cell's low face in y."""
    return upwind_flux(flow.v[k, j, i], [c[k, j + n, i] for n in range(-3, 3)])


def flux_z(k, j, i, c, flow):
    """Return the flux through a cell's low face in z."""
    return upwind_flux(flow.w[k, j, i], [c[k + n, j, i] for n in range(-3, 3)])


def flux_divergence(k, j, i, c, flow):
    """Return the net flux out of a cell."""
    x = flux_x(k, j, i + 1, c, flow) - flux_x(k, j, i, c, flow)
    y = flux_y(k, j + 1, i, c, flow) - flux_y(k, j, i, c, flow)
    z = flux_z(k + 1, j, i, c, flow) - flux_z(k, j, i, c, flow)
    return x + y + z


@kernel
def advect(new, old, flow):
    """Take a forward Euler step in one cell."""
    k, j, i = index()
    new[k, j, i] = old[k, j, i] - flow.courant * flux_divergence(k, j, i, old, flow)


@program
def step(new: Array, old: Array, flow: Flow) -> None:
    """Advance the tracer and fill its halos."""
    launch(new.arch, None, new.shape, advect, new, old, flow)
    fill_halos_3d(new.arch, (new,))


def objective(arch: CPU | CUDA, steps: int, snapshots: int | None, *fields: Array) -> Array:
    """Return the tracer's variance after `steps` steps."""
    old, w, v, u = (arch.array(field, halo=3) for field in fields)
    new, flow = arch.zeros(old.shape, halo=3), Flow(w, v, u, COURANT)
    fill_halos_3d(arch, (old, w, v, u))
    for _ in ad.steps(steps, snapshots=snapshots):
        step(new, old, flow)
        new, old = old, new
    return ((old - old.mean()) ** 2).mean()
