"""A step of a spectral model.

The spectra are what is stepped, and the model's fields follow them. Whatever else is written to
those fields is added to the spectra, at both their times, before the next step.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from undertow.kernels import Array, launch, program
from undertow.model.boundaries.halos import fill_halos
from undertow.model.fields.time_series import TimeInterpolator, interpolate_in_time
from undertow.model.timesteppers.stepper import Stepper
from undertow.model.transforms.spherical import Transform, launch_over_spectrum
from undertow.model.transforms.winds import WINDS, analyse_state, synthesise_flow

from .configuration import SpectralConfiguration
from .equations import Air, count_terms, find_terms, leap, publish


def _damping(model: SpectralConfiguration) -> Array:
    """The rate for each harmonic."""
    grid, k2 = model.grid, -model.grid.harmonics.laplacian
    rate: Array = k2 * (model.viscosity.coefficient if model.viscosity else 0.0)
    if part := model.hyperdiffusion:
        n = grid.harmonics.degree.to_numpy()
        shares = (n * (n + 1) / (grid.truncation * (grid.truncation + 1))) ** part.power
        rate += grid.arch.array(np.minimum(shares, 1)) / part.time
    return rate


def _coriolis(model: SpectralConfiguration) -> Array:
    grid = model.grid
    sines = grid.arch.array((2 * np.sin(np.radians(grid.nodes()[0]))).astype(grid.dtype))
    f: Array = sines * (model.coriolis.rotation_rate if model.coriolis else 0.0)
    return f


def _air(model: SpectralConfiguration, present: TimeInterpolator) -> Air:
    relaxations = {name: present.of(part) for name, (part,) in model.forcing.items()}
    in_order = tuple(map(relaxations.get, ("u", "v", *model.state())))
    return Air(_coriolis(model), in_order, **model.free_surface())


def stepper(model: SpectralConfiguration) -> Stepper:
    grid, present, scheme = model.grid, TimeInterpolator(), model.timestepper
    fields, old, now = tuple(model.state().values()), model.spectra_before, model.spectra
    air, damping, h = _air(model, present), _damping(model), grid.harmonics
    flow, terms = Transform(grid, WINDS + len(fields)), Transform(grid, count_terms(air))
    watched = [*fields, *(part.value for part in model.relief().values())]

    def show() -> None:
        synthesise_flow(grid, flow, now)
        launch(grid.arch, grid, "xy", publish, fields, flow.points)
        fill_halos(grid, *fields)

    def take_in_changes() -> None:
        synthesise_flow(grid, flow, now)
        change = analyse_state(grid, [c - flow.points[WINDS + n] for n, c in enumerate(fields)])
        old[...] += change
        now[...] += change
        show()
        if air.orography is not None:
            air.orography[...] = model.free_surface()["orography"]

    @program
    def advance(last_dt: float, dt: float, forcing: list[Any]) -> None:
        interpolate_in_time(forcing)
        launch(grid.arch, grid, "xy", find_terms, terms.points, flow.points, h, air)
        terms.analyse()
        launch_over_spectrum(
            grid, leap, old, now, terms.spectra, h, air, damping, scheme, last_dt, dt
        )
        show()

    def last_writes() -> list[int]:
        return [field.buffer.version for field in watched]

    def step(time: float, dt: float) -> None:
        # Memory that has been lent to CuPy can change unseen.
        if seen != last_writes() or any(field.buffer.borrowed for field in watched):
            take_in_changes()
        if model.last_dt:
            advance(model.last_dt, dt, present.at(time))
        else:  # the midpoint rule, since a forward step would amplify every wave
            start = now.copy()
            advance(0.0, dt / 2, present.at(time))
            advance(dt / 2, dt / 2, present.at(time + dt / 2))
            old[...] = start
        model.last_dt, seen[:] = dt, last_writes()

    take_in_changes()
    seen = last_writes()
    return step
