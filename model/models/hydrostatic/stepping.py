"""One time step of the hydrostatic model.

It computes the tendencies, takes an Adams-Bashforth step, mixes vertically, and then advances the
free surface and corrects the velocity.
"""

from __future__ import annotations

from undertow.kernels import index, kernel, launch
from undertow.kernels.extend import KernelArray, steady_program
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.types import Number
from undertow.model.fields.field import Field
from undertow.model.fields.time_series import Interpolation, TimeInterpolator, interpolate_in_time
from undertow.model.grids import Grid
from undertow.model.operators.transports import Flow, integrate_over_depth
from undertow.model.timesteppers.adams_bashforth import ab2_step
from undertow.model.timesteppers.stepper import Stepper

from . import cd_scheme
from .configuration import HydrostaticConfiguration
from .equations import Equations
from .free_surface import SplitExplicitFreeSurface
from .state import StateBuilder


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


@kernel
def euler_step(c: KernelArray, G: KernelArray, rh: KernelArray, dt: Number) -> None:
    """Advance `c` by `dt` with the tendency `G`, in wet cells."""
    c[index()] += dt * G[index()] if rh[index()] > 0 else 0


def stepper(model: HydrostaticConfiguration, max_dt: float, acceleration: float) -> Stepper:
    """Return a function that advances the model by one step of at most `max_dt` seconds.

    Momentum takes a step that is shorter by the factor `acceleration`.
    """
    grid, arch, interpolator = model.grid, model.grid.arch, TimeInterpolator()
    states, fields, previous = (
        StateBuilder(model, interpolator),
        model.state(),
        dict(model.tendencies),
    )
    equations, closures, metrics = Equations(model, states), states.closures, grid.metrics
    # Each is positive at the wet points of its field.
    rh = dict.fromkeys(model.tracers, metrics.rh_c) | {"u": metrics.rh_u, "v": metrics.rh_v}
    rh |= {n: Field(fields[n].grid, fields[n].location, 1.0) for n in previous if n not in rh}
    eta, flow, gravity = fields["eta"], Flow(fields["u"], fields["v"]), model.gravity
    # For the surface, a shorter step of momentum is the same as weaker gravity.
    correct = model.free_surface.corrector(grid, gravity * (1 / acceleration), max_dt)
    is_split = isinstance(model.free_surface, SplitExplicitFreeSurface)
    cd, history = model.coriolis_scheme, {**previous, **(model.auxiliary or {})}
    forward = tuple(model.tracers) if model.numerics.tracer_forcing == "forward" else ()
    is_extrapolated = {name: not (cd and name in ("u", "v")) for name in previous}

    @steady_program
    def advance(
        time: Number,
        dt: Number,
        momentum_dt: Number,
        last_dt: Number,
        weight: Number,
        forcing: list[Interpolation],
    ) -> None:
        interpolate_in_time(forcing)
        closures.call("before_step", states.prognostic(time))
        state, full_flow, buoyancy = states.at(time)
        state = closures.diagnose(state)
        tendencies = equations.tendencies(state, full_flow, buoyancy)
        sources = {
            n: arch.zeros(grid.shape, grid.dtype) for n in forward if equations.is_forced(n, state)
        }
        for name, G in tendencies.items():
            equations.add_forcing(sources.get(name, G), name, state)
        mixing = equations.vertical.implicit_groups(state)
        before = depth_integral(grid, flow) if is_split else None
        states.update_pressure(buoyancy)

        if cd:
            numbers = gravity, momentum_dt, last_dt, weight
            cd_scheme.step_momentum(cd, grid, fields, tendencies, history, states.coriolis, numbers)
        for name, G in tendencies.items():
            if is_extrapolated[name]:
                length = momentum_dt if name in ("u", "v") else dt
                launch(
                    arch,
                    None,
                    G.shape,
                    ab2_step,
                    fields[name],
                    G,
                    previous[name],
                    rh[name],
                    length,
                    weight,
                )
        for name, source in sources.items():
            launch(arch, grid, "xyz", euler_step, fields[name], source, rh[name], dt)
        equations.vertical.mix(state, mixing, dt, momentum_dt)
        correction = correct(eta, before, depth_integral(grid, flow), dt)
        for name, part in zip("uv", correction, strict=False):
            launch(arch, grid, "xyz", add_barotropic_correction, fields[name], part, rh[name])
        fill_halos(grid, *(fields[name] for name in previous if fields[name].ndim == 3))
        fill_halos(
            grid.surface, eta, *(fields[name] for name in previous if fields[name].ndim == 2)
        )
        closures.call("after_step", state, dt)

    factored_dt = None

    def step(time: float, dt: float) -> None:
        nonlocal factored_dt
        if dt != factored_dt:
            equations.vertical.set_step(factored_dt := float(dt), dt / acceleration)
        # Use forward Euler if there is no previous step, or it was too short to extrapolate from.
        is_euler = dt > 2 * model.last_dt
        weight = 0 if is_euler else 0.5 * dt / model.last_dt + model.ab2_offset
        lengths = float(dt), dt / acceleration, float(model.last_dt)
        advance(float(time), *lengths, float(weight), interpolator.at(time))
        model.last_dt = dt

    return step
