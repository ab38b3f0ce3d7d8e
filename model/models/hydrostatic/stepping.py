"""One step: the tendencies of the present state, Adams-Bashforth, vertical mixing, the surface."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from undertow.kernels import index, kernel, launch, program
from undertow.model.boundaries.halos import fill_halos
from undertow.model.fields.time_series import Present, update
from undertow.model.grids import Grid
from undertow.model.models.base import Stepper
from undertow.model.operators.horizontal import Number
from undertow.model.operators.transports import Flow, integrate_over_depth

from .equations import Equations
from .free_surface import SplitExplicitFreeSurface

if TYPE_CHECKING:
    from .model import HydrostaticModel


@kernel
def extrapolate(c: Any, G: Any, previous: Any, rh: Any, dt: Number, weight: Number) -> None:
    cell = index()
    now = G[cell] if rh[cell] > 0 else 0
    c[cell] += dt * (now + weight * (now - previous[cell]))
    previous[cell] = now


@kernel
def add_push(velocity: Any, push: Any, rh: Any) -> None:
    k, j, i = index()
    velocity[k, j, i] += push[j, i] if rh[k, j, i] > 0 else 0


def depth_integral(grid: Grid, flow: Flow) -> Flow:
    surface = grid.surface
    U, V = (grid.arch.zeros(surface.shape, grid.dtype, surface.halo) for _ in range(2))
    launch(grid.arch, surface, "xy", integrate_over_depth, U, V, grid.metrics, flow)
    fill_halos(surface, U, V)
    return Flow(U, V)


def stepper(model: HydrostaticModel, longest: float) -> Stepper:
    grid, arch, present = model.grid, model.grid.arch, Present()
    equations = Equations(model, present)
    fields, previous = equations.fields, dict(model.tendencies)
    eta, flow = model.eta, Flow(model.u, model.v)
    correct = model.free_surface.corrector(grid, model.gravity, longest)
    is_split = isinstance(model.free_surface, SplitExplicitFreeSurface)

    @program
    def advance(time: Number, dt: Number, weight: Number, forcing: list[Any]) -> None:
        update(forcing)
        tendencies, conductances = equations.tendencies(time), equations.tracer_conductances()
        before = depth_integral(grid, flow) if is_split else None
        for name, field in fields.items():
            args = field, tendencies[name], previous[name], equations.rh[name], dt, weight
            launch(arch, grid, "xyz", extrapolate, *args)
        equations.mix_vertically(conductances, dt)
        push = correct(eta, before, depth_integral(grid, flow), dt)
        for name, part in zip("uv", push, strict=False):
            launch(arch, grid, "xyz", add_push, fields[name], part, equations.rh[name])
        fill_halos(grid, *fields.values())
        fill_halos(grid.surface, eta)

    def step(time: float, dt: float) -> None:
        # With no history, or only a sliver of a step to extrapolate from, it is forward Euler.
        is_euler = dt > 2 * model.last_dt
        weight = 0 if is_euler else 0.5 * dt / model.last_dt + model.ab2_offset
        advance(float(time), float(dt), float(weight), present.at(time))
        model.last_dt = dt

    return step
