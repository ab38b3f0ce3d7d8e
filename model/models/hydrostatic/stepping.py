"""One step: the tendencies of the present state, Adams-Bashforth, vertical mixing, the surface."""

from __future__ import annotations

from typing import Any

from undertow.kernels import index, kernel, launch, program
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.types import Number
from undertow.model.fields.time_series import TimeInterpolator, interpolate_in_time
from undertow.model.grids import Grid
from undertow.model.operators.transports import Flow, integrate_over_depth
from undertow.model.timesteppers.adams_bashforth import ab2_step
from undertow.model.timesteppers.stepper import Stepper

from .configuration import HydrostaticConfiguration
from .equations import Equations
from .free_surface import SplitExplicitFreeSurface


@kernel
def add_barotropic_correction(velocity: Any, correction: Any, rh: Any) -> None:
    k, j, i = index()
    velocity[k, j, i] += correction[j, i] if rh[k, j, i] > 0 else 0


def depth_integral(grid: Grid, flow: Flow) -> Flow:
    surface = grid.surface
    U, V = (grid.arch.zeros(surface.shape, grid.dtype, surface.halo) for _ in range(2))
    launch(grid.arch, surface, "xy", integrate_over_depth, U, V, grid.metrics, flow)
    fill_halos(surface, U, V)
    return Flow(U, V)


def stepper(model: HydrostaticConfiguration, longest: float) -> Stepper:
    grid, arch, present = model.grid, model.grid.arch, TimeInterpolator()
    equations = Equations(model, present)
    fields, previous = equations.fields, dict(model.tendencies)
    eta, flow = model.eta, Flow(model.u, model.v)
    correct = model.free_surface.corrector(grid, model.gravity, longest)
    is_split = isinstance(model.free_surface, SplitExplicitFreeSurface)

    @program
    def advance(time: Number, dt: Number, weight: Number, forcing: list[Any]) -> None:
        interpolate_in_time(forcing)
        tendencies, conductances = equations.tendencies(time), equations.tracer_conductances()
        before = depth_integral(grid, flow) if is_split else None
        for name, field in fields.items():
            args = field, tendencies[name], previous[name], equations.rh[name], dt, weight
            launch(arch, grid, "xyz", ab2_step, *args)
        equations.mix_vertically(conductances, dt)
        correction = correct(eta, before, depth_integral(grid, flow), dt)
        for name, part in zip("uv", correction, strict=False):
            launch(
                arch, grid, "xyz", add_barotropic_correction, fields[name], part, equations.rh[name]
            )
        fill_halos(grid, *fields.values())
        fill_halos(grid.surface, eta)

    def step(time: float, dt: float) -> None:
        # With no history, or only a sliver of a step to extrapolate from, it is forward Euler.
        is_euler = dt > 2 * model.last_dt
        weight = 0 if is_euler else 0.5 * dt / model.last_dt + model.ab2_offset
        advance(float(time), float(dt), float(weight), present.at(time))
        model.last_dt = dt

    return step
