"""The closures and forcings of an atmosphere with levels, as one run uses them.

They follow the protocol of `physics.protocol`, and act on the wind and the temperature on the grid.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from undertow.kernels import Array, index, kernel, launch, program
from undertow.kernels.extend import KernelArray
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.constants import REFERENCE_PRESSURE
from undertow.model.core.parameters import prognostic_fields
from undertow.model.core.types import Number, State
from undertow.model.fields.field import Field
from undertow.model.fields.time_series import Interpolation, TimeInterpolator, interpolate_in_time
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.models.closures import Closures
from undertow.model.models.terms import Term, sum_terms, total
from undertow.model.timesteppers.stepper import Stepper
from undertow.model.transforms.winds import compute_wind, curl_and_divergence

FORCED = "u", "v", "temperature"
SUPPLIED = "pressure", "log_pressure", "exner"  # what `state` has besides the fields and the time


@kernel
def compute_pressures(
    out: Sequence[KernelArray], surface: KernelArray, sigma: KernelArray, kappa: Number
) -> None:
    """Write each of `SUPPLIED` down a column, with only one logarithm and power for all levels."""
    j, i = index()
    logarithm = math.log(surface[j, i] / REFERENCE_PRESSURE)
    exner = math.exp(kappa * logarithm)
    for k in range(len(sigma)):
        out[0][k, j, i] = sigma[k] * surface[j, i]
        out[1][k, j, i] = math.log(sigma[k]) + logarithm
        out[2][k, j, i] = sigma[k] ** kappa * exner


@kernel
def add_physics(
    tendencies: Sequence[KernelArray],
    grid: Any,
    secants: KernelArray,
    terms: Sequence[Sequence[Term]],
) -> None:
    """Add the terms of each of `FORCED`. Those of the wind are divided by cos(latitude)."""
    k, j, i = index()
    for out, own, scale in zip(tendencies, terms, (secants[j], secants[j], 1), strict=True):
        if own:
            out[k, j, i] += scale * total(k, j, i, grid, own)


class ColumnPhysics:
    """The closures and forcings of one run. `fields` is the model's state."""

    def __init__(
        self,
        grid: GaussianGrid,
        fields: Mapping[str, Field],
        closures: Sequence[object],
        forcing: Mapping[str, tuple[Any, ...]],
        kappa: float,
        interpolator: TimeInterpolator,
    ) -> None:
        self._grid, self._kappa, self._own = grid, kappa, prognostic_fields(*closures)
        self._fields = {"u": Field(grid), "v": Field(grid), **fields}
        self.closures = Closures(grid, self._fields, FORCED, closures, forcing, interpolator)

    def _state(self, u: Array, v: Array, time: Number) -> State:
        """Return what the closures read, with no diagnostics yet."""
        grid, fields = self._grid, self._fields
        fields["u"][...], fields["v"][...] = u, v
        fill_halos(grid, fields["u"], fields["v"])
        pressures = [grid.arch.zeros(grid.shape, grid.dtype) for _ in SUPPLIED]
        args = pressures, fields["surface_pressure"], grid.metrics.sigma, self._kappa
        launch(grid.arch, None, grid.surface.shape, compute_pressures, *args)
        return self.closures.state({"time": time, **dict(zip(SUPPLIED, pressures, strict=True))})

    def _wind(self) -> list[Array]:
        return compute_wind(self._grid, self._fields["vorticity"], self._fields["divergence"])

    def _terms(self, state: State, name: str) -> tuple[Term, ...]:
        return tuple(
            t for r in ("tendency", "forcing") for t in self.closures.terms(r, state, name)
        )

    def diagnostic_field(self, name: str, time: float) -> Field:
        """Return one of the closures' diagnostics, for the model's fields as they are."""
        u, v = self._wind()
        return self.closures.diagnostic_field(self._state(u, v, time), name)

    def add_tendencies(
        self, tendencies: Sequence[Array], u: Array, v: Array, time: Number, dt: Number
    ) -> None:
        """Add to the tendencies of `FORCED`, and step the closures' own fields by forward Euler.

        `u` and `v` are times the cosine of latitude.
        """
        grid, secants = self._grid, self._grid.harmonics.secant
        state = self.closures.diagnose(
            self._state(u * secants[:, None], v * secants[:, None], time)
        )
        if any(terms := [self._terms(state, name) for name in FORCED]):
            args = tendencies, grid.metrics, secants, terms
            launch(grid.arch, None, grid.shape, add_physics, *args)
        rates = [
            (field, sum_terms(field.grid, own))
            for name, field in self._own.items()
            if (own := self._terms(state, name))
        ]
        for field, rate in rates:
            field += dt * rate
            fill_halos(field.grid, field)

    def _call(self, hook: str, time: Number, forcing: list[Interpolation], *args: Number) -> None:
        """Call a hook, and pass on what it does to the wind to the vorticity and divergence."""
        interpolate_in_time(forcing)
        fields, (u, v) = self._fields, self._wind()
        state = self._state(u, v, time)
        is_after = hook == "after_step"
        self.closures.call(hook, self.closures.diagnose(state) if is_after else state, *args)
        changes = curl_and_divergence(self._grid, fields["u"] - u, fields["v"] - v)
        for name, change in zip(("vorticity", "divergence"), changes, strict=True):
            fields[name] += change
            fill_halos(self._grid, fields[name])

    def with_hooks(
        self, step: Stepper, interpolator: TimeInterpolator, note_write: Callable[[], None]
    ) -> Stepper:
        """Return a step that calls the closures' `before_step` and `after_step` around another."""
        has_before, has_after = map(self.closures.has, ("before_step", "after_step"))
        call = program(self._call)

        def step_with_hooks(time: float, dt: float) -> None:
            if has_before:
                call("before_step", float(time), interpolator.at(time))
                note_write()
            step(time, dt)
            if has_after:
                call("after_step", float(time + dt), interpolator.at(time), float(dt))
                note_write()

        return step_with_hooks if has_before or has_after else step
