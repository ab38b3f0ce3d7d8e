"""One time step of a spectral model, whatever its equations.

The step advances the spectra, and then computes the model's fields from them. If anything else
writes to those fields, the change is added to both time levels of the spectra before the next step.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

from undertow.kernels import Array, program
from undertow.model.fields.time_series import Interpolation, TimeInterpolator, interpolate_in_time
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.timesteppers.leapfrog import Leapfrog, leapfrog_update
from undertow.model.timesteppers.stepper import Stepper
from undertow.model.transforms.spherical import launch_over_spectrum


class Equations(Protocol):
    """Equations of the form `dx/dt = E(x) + I(x) - damping x`, in which `I` is linear.

    `x` is a stack of spectra. The object holds the values of the newest `x` on the grid, so that
    they serve both for `E` and for the model's fields. It must not hold the model, whose clock
    would stop a `program` from being replayed.
    """

    @property
    def damped(self) -> int:
        """How many of the spectra, from the first, the damping acts on."""

    def synthesise(self, x: Array) -> None:
        """Make `x` the newest state, by computing its values on the grid."""

    def explicit_terms(self, time: float, dt: float) -> Array:
        """Return `E` of the newest state, for a step of `dt` from `time`."""

    def add_implicit_terms(self, tendency: Array, x: Array) -> None:
        """Add `I(x)` to a tendency."""

    def implicit_inverse(self, x: Array, h: float) -> None:
        """Replace `x` by the solution of `y - h I(y) = x`."""

    def store_fields(self) -> None:
        """Write the newest state to the model's fields."""

    def read_fields(self) -> Array:
        """Read the model's fields, and return the spectra of their excess over the newest state."""


class TwoLevels(Protocol):
    """What the step reads and advances in a `SpectralModel`, which documents each attribute."""

    grid: GaussianGrid
    timestepper: Leapfrog
    spectra_before: Array
    spectra: Array
    last_dt: float


def leapfrog_stepper(
    model: TwoLevels,
    equations: Equations,
    damping: Array,
    interpolator: TimeInterpolator,
    watched: Iterable[Array],
) -> Stepper:
    """Return a function that takes one step. It reads the fields again if any `watched` changes."""
    grid, scheme, old, now = model.grid, model.timestepper, model.spectra_before, model.spectra
    buffers = [array.buffer for array in watched]

    def update_fields() -> None:
        equations.synthesise(now)
        equations.store_fields()

    def absorb_field_changes() -> None:
        equations.synthesise(now)
        change = equations.read_fields()
        old[...] += change
        now[...] += change
        update_fields()

    @program
    def advance(
        time: float, last_dt: float, dt: float, lag: float, forcing: list[Interpolation]
    ) -> None:
        interpolate_in_time(forcing)
        tendency = equations.explicit_terms(time, dt)
        equations.add_implicit_terms(tendency, old)
        equations.implicit_inverse(tendency, lag)
        args = old, now, tendency, grid.harmonics.is_kept, damping, equations.damped
        launch_over_spectrum(grid, len(now), leapfrog_update, *args, scheme, last_dt, dt)
        update_fields()

    def leap(time: float, last_dt: float, dt: float) -> None:
        advance(time, last_dt, dt, (last_dt + dt) * scheme.implicit, interpolator.at(time))

    def step(time: float, dt: float) -> None:
        # CuPy can write to shared memory without changing its version.
        if versions != [b.version for b in buffers] or any(b.borrowed for b in buffers):
            absorb_again()
        if model.last_dt:
            leap(float(time), model.last_dt, dt)
        else:
            # Start with the midpoint rule, because a forward step would amplify every wave.
            start = now.copy()
            leap(float(time), 0.0, dt / 2)
            leap(time + dt / 2, dt / 2, dt / 2)
            old[...] = start
        model.last_dt, versions[:] = dt, [b.version for b in buffers]

    absorb_field_changes()
    absorb_again, versions = program(absorb_field_changes), [b.version for b in buffers]
    return step
