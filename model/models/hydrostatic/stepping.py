"""One time step of the hydrostatic model.

It computes the tendencies, takes an Adams-Bashforth step, mixes vertically, and then advances the
free surface and corrects the velocity.
"""

from __future__ import annotations

from undertow.kernels import index, kernel, launch, program
from undertow.kernels.extend import KernelArray
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.types import Number
from undertow.model.fields.time_series import Interpolation, TimeInterpolator, interpolate_in_time
from undertow.model.grids import Grid
from undertow.model.operators.transports import Flow, integrate_over_depth
from undertow.model.timesteppers.adams_bashforth import ab2_step
from undertow.model.timesteppers.stepper import Stepper

from .configuration import HydrostaticConfiguration
from .equations import Equations
from .free_surface import SplitExplicitFreeSurface


@kernel
def add_barotropic_correction(
    velocity: KernelArray, correction: KernelArray, rh: KernelArray
) -> None:
    """Add the same velocity correction to every wet level of a column."""
    k, j, i = index()
    velocity[k, j, i] += correction[j, i] if rh[k, j, i] > 0 else 0


def depth_integral(grid: Grid, flow: Flow) -> Flow:
    """Return the velocity integrated over the depth, in m² s⁻¹, with its halos filled."""
    surface = grid.surface
    U, V = (grid.arch.zeros(surface.shape, grid.dtype, surface.halo) for _ in range(2))
    launch(grid.arch, surface, "xy", integrate_over_depth, U, V, grid.metrics, flow)
    fill_halos(surface, U, V)
    return Flow(U, V)


def stepper(model: HydrostaticConfiguration, max_dt: float) -> Stepper:
    """Return a function that advances the model by one step of at most `max_dt` seconds."""
    grid, arch, interpolator = model.grid, model.grid.arch, TimeInterpolator()
    equations = Equations(model, interpolator)
    fields, previous = equations.fields, dict(model.tendencies)
    eta, flow = model.eta, Flow(model.u, model.v)
    correct = model.free_surface.corrector(grid, model.gravity, max_dt)
    is_split = isinstance(model.free_surface, SplitExplicitFreeSurface)

    @program
    def advance(time: Number, dt: Number, weight: Number, forcing: list[Interpolation]) -> None:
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
        # Use forward Euler if there is no previous step, or it was too short to extrapolate from.
        is_euler = dt > 2 * model.last_dt
        weight = 0 if is_euler else 0.5 * dt / model.last_dt + model.ab2_offset
        advance(float(time), float(dt), float(weight), interpolator.at(time))
        model.last_dt = dt

    return step
