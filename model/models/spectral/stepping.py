"""One time step of a spectral model.

The step advances the spectra, and then computes the model's fields from them. If anything else
writes to those fields, the change is added to both time levels of the spectra before the next step.
"""

from __future__ import annotations

import numpy as np

from undertow.kernels import Array, launch, program
from undertow.model.boundaries.halos import fill_halos
from undertow.model.fields.time_series import Interpolation, TimeInterpolator, interpolate_in_time
from undertow.model.timesteppers.stepper import Stepper
from undertow.model.transforms.spherical import Transform, launch_over_spectrum
from undertow.model.transforms.winds import WINDS, analyse_state, synthesise_flow

from .configuration import SpectralConfiguration
from .equations import (
    StepParameters,
    compute_grid_terms,
    copy_to_fields,
    count_terms,
    leapfrog_step,
)


def _damping(model: SpectralConfiguration) -> Array:
    """Return the damping rate of each harmonic in s⁻¹, from viscosity and hyperdiffusion."""
    grid, k2 = model.grid, -model.grid.harmonics.laplacian
    rate: Array = k2 * (model.viscosity.coefficient if model.viscosity else 0.0)
    if part := model.hyperdiffusion:
        n = grid.harmonics.degree.to_numpy()
        relative_rates = (n * (n + 1) / (grid.truncation * (grid.truncation + 1))) ** part.power
        rate += grid.arch.array(np.minimum(relative_rates, 1)) / part.time
    return rate


def _coriolis(model: SpectralConfiguration) -> Array:
    grid = model.grid
    sines = grid.arch.array((2 * np.sin(np.radians(grid.nodes()[0]))).astype(grid.dtype))
    f: Array = sines * (model.coriolis.rotation_rate if model.coriolis else 0.0)
    return f


def _step_parameters(
    model: SpectralConfiguration, interpolator: TimeInterpolator
) -> StepParameters:
    relaxations = {name: interpolator.of(part) for name, (part,) in model.forcing.items()}
    in_order = tuple(map(relaxations.get, ("u", "v", *model.state())))
    return StepParameters(_coriolis(model), in_order, **model.free_surface())


def stepper(model: SpectralConfiguration) -> Stepper:
    """Return a function that advances the model by one time step."""
    grid, interpolator, scheme = model.grid, TimeInterpolator(), model.timestepper
    fields, old, now = tuple(model.state().values()), model.spectra_before, model.spectra
    params, damping, harmonics = (
        _step_parameters(model, interpolator),
        _damping(model),
        grid.harmonics,
    )
    flow, terms = Transform(grid, WINDS + len(fields)), Transform(grid, count_terms(params))
    watched = [*fields, *(part.value for part in model.relief().values())]

    def update_fields() -> None:
        synthesise_flow(grid, flow, now)
        launch(grid.arch, grid, "xy", copy_to_fields, fields, flow.points)
        fill_halos(grid, *fields)

    def absorb_field_changes() -> None:
        synthesise_flow(grid, flow, now)
        change = analyse_state(grid, [c - flow.points[WINDS + n] for n, c in enumerate(fields)])
        old[...] += change
        now[...] += change
        update_fields()
        if params.orography is not None:
            params.orography[...] = model.free_surface()["orography"]

    @program
    def advance(last_dt: float, dt: float, forcing: list[Interpolation]) -> None:
        interpolate_in_time(forcing)
        launch(
            grid.arch, grid, "xy", compute_grid_terms, terms.points, flow.points, harmonics, params
        )
        terms.analyse()
        launch_over_spectrum(
            grid,
            leapfrog_step,
            old,
            now,
            terms.spectra,
            harmonics,
            params,
            damping,
            scheme,
            last_dt,
            dt,
        )
        update_fields()

    def versions() -> list[int]:
        return [field.buffer.version for field in watched]

    def step(time: float, dt: float) -> None:
        # CuPy can write to shared memory without changing its version.
        if seen_versions != versions() or any(field.buffer.borrowed for field in watched):
            absorb_field_changes()
        if model.last_dt:
            advance(model.last_dt, dt, interpolator.at(time))
        else:
            # Start with the midpoint rule, because a forward step would amplify every wave.
            start = now.copy()
            advance(0.0, dt / 2, interpolator.at(time))
            advance(dt / 2, dt / 2, interpolator.at(time + dt / 2))
            old[...] = start
        model.last_dt, seen_versions[:] = dt, versions()

    absorb_field_changes()
    seen_versions = versions()
    return step
