"""A step of a spectral model.

The spectra are what is stepped, and the model's fields follow them. Whatever else is written to
those fields is added to the spectra, at both their times, before the next step.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ...kernels import Array, launch, program
from ..base import Stepper
from ..halos import fill_halos
from ..series import Present, update
from .equations import WINDS, Air, count_terms, find_terms, leap, publish
from .transforms import Transform, over_the_triangle
from .winds import analysed, synthesise_flow

if TYPE_CHECKING:
    from .models import SpectralModel


def _damping(model: SpectralModel) -> Array:
    """The rate for each harmonic."""
    grid, k2 = model.grid, -model.grid.harmonics.laplacian
    rate: Array = k2 * (model.viscosity.coefficient if model.viscosity else 0.0)
    if part := model.hyperdiffusion:
        n = grid.harmonics.degree.to_numpy()
        shares = (n * (n + 1) / (grid.truncation * (grid.truncation + 1))) ** part.power
        rate += grid.arch.array(np.minimum(shares, 1)) / part.time
    return rate


def _coriolis(model: SpectralModel) -> Array:
    grid = model.grid
    sines = grid.arch.array((2 * np.sin(np.radians(grid.nodes()[0]))).astype(grid.dtype))
    f: Array = sines * (model.coriolis.rotation_rate if model.coriolis else 0.0)
    return f


def stepper(model: SpectralModel) -> Stepper:
    grid, state, present = model.grid, model.state(), Present()
    fields, (old, now), scheme = tuple(state.values()), model.spectra, model.timestepper
    relaxations = (model.forcing.get(name) for name in ("u", "v", *state))
    air = Air(_coriolis(model), tuple(r and present.of(r[0]) for r in relaxations), *model.layer())
    flow, terms = Transform(grid, WINDS + len(fields)), Transform(grid, count_terms(air))
    damping, h = _damping(model), grid.harmonics

    def show() -> None:
        synthesise_flow(grid, flow, now)
        launch(grid.arch, grid, "xy", publish, fields, flow.points)
        fill_halos(grid, *fields)

    def take_in_changes() -> None:
        synthesise_flow(grid, flow, now)
        change = analysed(grid, [c - flow.points[WINDS + n] for n, c in enumerate(fields)])
        old[...] += change
        now[...] += change
        show()

    @program
    def advance(last_dt: float, dt: float, forcing: list[Any]) -> None:
        update(forcing)
        launch(grid.arch, grid, "xy", find_terms, terms.points, flow.points, h, air)
        terms.analyse()
        over_the_triangle(grid, leap, old, now, terms.spectra, h, air, damping, scheme, last_dt, dt)
        show()

    def last_writes() -> list[int]:
        return [field.buffer.version for field in fields]

    def step(time: float, dt: float) -> None:
        if seen != last_writes():
            take_in_changes()
        advance(model.last_dt, dt, present.at(time))
        model.last_dt, seen[:] = dt, last_writes()

    take_in_changes()
    seen = last_writes()
    return step
