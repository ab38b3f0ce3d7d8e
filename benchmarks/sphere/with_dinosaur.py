"""Dinosaur's side, with each of its transforms, and with and without recomputation."""

import dataclasses
from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from dinosaur import coordinate_systems, layer_coordinates, shallow_water, time_integration, units
from dinosaur import spherical_harmonic as harmonics

from undertow.model import DAY, SpectralShallowWaterModel

from ..problems.scanning import checkpointed, repeat

jax.config.update("jax_enable_x64", True)

TRANSFORMS = {
    "plain matrices": harmonics.RealSphericalHarmonics,
    "fast matrices": partial(harmonics.FastSphericalHarmonics, fourier_method="matmul"),
    "FFT": partial(harmonics.FastSphericalHarmonics, fourier_method="fft"),
}


def objective(model: SpectralShallowWaterModel, steps: int, transform, wrap) -> Callable:
    """Return J as a function of the initial state. `wrap` is applied to the time step."""
    ours, dt, g = model.grid, DAY / steps, model.gravity
    grid = harmonics.Grid.construct(
        ours.truncation, ours.shape[0] // 2, radius=ours.radius, spherical_harmonics_impl=transform
    )
    equations = shallow_water.ShallowWaterEquations(
        coordinate_systems.CoordinateSystem(grid, layer_coordinates.LayerCoordinates(1)),
        dataclasses.replace(
            units.SimUnits.from_si(), angular_velocity=model.coriolis.rotation_rate
        ),
        None,
        np.array([g * model.depth]),
    )
    step = time_integration.step_with_filters(
        time_integration.semi_implicit_leapfrog(equations, dt),
        [time_integration.robert_asselin_leapfrog_filter(model.timestepper.robert / 2)],
    )
    short, midpoint = (time_integration.semi_implicit_leapfrog(equations, dt / n) for n in (4, 2))

    def variance(state):
        vorticity, divergence, eta = (
            grid.clip_wavenumbers(grid.to_modal(state[name].T[None])) for name in model.state()
        )
        no_mean = grid.laplacian_eigenvalues != 0
        first = shallow_water.State(vorticity * no_mean, divergence * no_mean, g * eta)
        _, second = midpoint(short((first, first)))
        _, last = repeat(wrap(step), (first, second), steps - 1)
        return ((grid.to_nodal(last.potential) / g) ** 2 * ours.areas().T).sum()

    return variance


def formulations(model: SpectralShallowWaterModel, steps: int) -> dict[tuple[str, str], Callable]:
    """Return a compiled call for each mode and formulation, keyed by their names."""
    state = {name: jax.numpy.asarray(field.to_numpy()) for name, field in model.state().items()}

    def ready(function: Callable) -> Callable:
        compiled = jax.jit(function)
        jax.block_until_ready(compiled(state))
        return lambda: jax.block_until_ready(compiled(state))

    calls = {}
    for name, transform in TRANSFORMS.items():
        stored, again = (objective(model, steps, transform, w) for w in (lambda f: f, checkpointed))
        calls["forward", name] = ready(stored)
        calls["gradient", name] = ready(jax.value_and_grad(stored))
        calls["gradient", f"{name}, recomputed"] = ready(jax.value_and_grad(again))
    return calls
