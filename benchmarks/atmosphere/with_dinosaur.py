"""Dinosaur's side, with leapfrog, the stacked inverse and each of its Fourier transforms."""

import dataclasses
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from dinosaur import (
    coordinate_systems,
    leapfrog_utils,
    primitive_equations,
    sigma_coordinates,
    time_integration,
    units,
)
from dinosaur import spherical_harmonic as harmonics

from undertow.model import Simulation

from ..problems.scanning import checkpointed, repeat

TIME = 1e4  # Dinosaur works without dimensions. This is the unit in s, and the radius is 1.


def objective(simulation: Simulation, weights: np.ndarray, method: str) -> Callable:
    """Return J as a function of the initial state."""
    model, ours, dt = simulation.model, simulation.model.grid, simulation.dt / TIME
    transform = partial(harmonics.FastSphericalHarmonics, fourier_method=method)
    grid = harmonics.Grid.construct(
        ours.truncation, ours.shape[1] // 2, radius=1.0, spherical_harmonics_impl=transform
    )
    levels = sigma_coordinates.SigmaCoordinates.equidistant(ours.shape[0], dtype=ours.dtype)

    def spectral(values):
        return grid.clip_wavenumbers(grid.to_modal(values.mT))

    equations = primitive_equations.PrimitiveEquationsSigma(
        np.full(ours.shape[0], model.reference_temperature),
        spectral(model.orography.to_numpy() / ours.radius),
        coordinate_systems.CoordinateSystem(grid, levels),
        dataclasses.replace(
            units.SimUnits.from_si(),
            radius=1.0,
            angular_velocity=model.coriolis.rotation_rate * TIME,
            gravity_acceleration=model.gravity * TIME**2 / ours.radius,
            ideal_gas_constant=model.gas_constant * (TIME / ours.radius) ** 2,
            kappa=model.gas_constant / model.heat_capacity,
        ),
        implicit_inverse_method="stacked",
    )
    shortest = ours.truncation * (ours.truncation + 1)
    rates = (grid.laplacian_eigenvalues / shortest) ** 2 * TIME / model.hyperdiffusion.time

    def diffused(state, span=2 * dt):
        names = "vorticity", "divergence", "temperature_variation"
        factors = np.exp(-span * rates)
        return dataclasses.replace(state, **{n: getattr(state, n) * factors for n in names})

    step = time_integration.step_with_filters(
        leapfrog_utils.semi_implicit_leapfrog(equations, dt),
        [
            leapfrog_utils.leapfrog_step_filter(diffused),
            leapfrog_utils.robert_asselin_leapfrog_filter(model.timestepper.robert / 2),
        ],
    )

    def J(state):
        no_mean = grid.laplacian_eigenvalues != 0
        first = primitive_equations.State(
            spectral(state["vorticity"] * TIME) * no_mean,
            spectral(state["divergence"] * TIME) * no_mean,
            spectral(state["temperature"] - model.reference_temperature),
            spectral(jnp.log(state["surface_pressure"][None] / 1e5)),
        )
        second = diffused(time_integration.backward_forward_euler(equations, dt)(first), dt)
        _, last = repeat(checkpointed(step), (first, second), simulation.steps_left - 1)
        return (grid.to_nodal(last.vorticity[-1]) * weights.T).sum() / TIME

    return J


def formulations(simulation: Simulation, weights: np.ndarray) -> dict[tuple[str, str], Callable]:
    """Return a compiled call for each mode and formulation, keyed by their names."""
    precision = partial(jax.enable_x64, simulation.model.grid.dtype == np.float64)

    def run(compiled: Callable):
        with precision():
            return jax.block_until_ready(compiled(state))

    calls = {}
    with precision():
        state = {name: jnp.asarray(f.to_numpy()) for name, f in simulation.model.state().items()}
        for name, method in (("matrices", "matmul"), ("FFT", "fft")):
            J = objective(simulation, weights, method)
            for kind, function in (("forward", J), ("gradient", jax.value_and_grad(J))):
                calls[kind, name] = partial(run, jax.jit(function).lower(state).compile())
    return calls
