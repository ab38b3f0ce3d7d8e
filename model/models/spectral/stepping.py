"""One time step of a spectral model, whatever its equations.

The step advances the spectra, and then computes the model's fields from them. If anything else
writes to those fields, the change is added to both time levels of the spectra before the next step.
The step learns of such a write from the model's `note_write`, so it never waits for an array.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

from undertow.kernels import Array, program
from undertow.kernels.extend import QUIET_PERIOD
from undertow.model.fields.time_series import Interpolation, TimeInterpolator, interpolate_in_time
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.timesteppers.leapfrog import Leapfrog, leapfrog_update
from undertow.model.timesteppers.stepper import Stepper
from undertow.model.transforms.recordings import shared_program
from undertow.model.transforms.spherical import launch_over_spectrum


class Equations(Protocol):
    """Equations of the form `dx/dt = E(x) + I(x) - damping x`, in which `I` is linear.

    `x` is a stack of spectra. The object is a dataclass, which programs take as an argument. It
    holds the values of the newest `x` on the grid, for both `E` and the model's fields.
    """

    @property
    def damped(self) -> int:
        """How many of the spectra, from the first, the damping acts on."""

    @property
    def is_plain_data(self) -> bool:
        """Whether it holds only arrays and numbers, so that a recording can serve other runs."""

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
    has_new_fields: bool


class _Run(NamedTuple):
    """Everything that the programs of a step read and write."""

    grid: GaussianGrid
    equations: Equations
    old: Array
    now: Array
    damping: Array
    scheme: Leapfrog


def _absorb_field_changes(run: _Run) -> None:
    run.equations.synthesise(run.now)
    change = run.equations.read_fields()
    run.old[...] += change
    run.now[...] += change
    run.equations.synthesise(run.now)
    run.equations.store_fields()


def _advance(
    run: _Run,
    time: float,
    last_dt: float,
    dt: float,
    implicit_dt: float,
    forcing: list[Interpolation],
) -> None:
    grid, equations, old, now, damping, scheme = run
    interpolate_in_time(forcing)
    tendency = equations.explicit_terms(time, dt)
    equations.add_implicit_terms(tendency, old)
    equations.implicit_inverse(tendency, implicit_dt)
    args = old, now, tendency, grid.harmonics.is_kept, damping, equations.damped
    launch_over_spectrum(grid, len(now), leapfrog_update, *args, scheme, last_dt, dt)
    equations.synthesise(now)
    equations.store_fields()


_SHARED = shared_program(_absorb_field_changes), shared_program(_advance)


def leapfrog_stepper(
    model: TwoLevels,
    equations: Equations,
    damping: Array,
    interpolator: TimeInterpolator,
    *,
    starts_by_midpoint: bool,
) -> Stepper:
    """Return a function that takes one step.

    The first step is by the midpoint rule, or else forward in `E` and backward in `I`.
    """
    grid, scheme, old, now = model.grid, model.timestepper, model.spectra_before, model.spectra
    run = _Run(grid, equations, old, now, damping, scheme)
    absorb, advance = (
        [shared(grid) for shared in _SHARED]
        if equations.is_plain_data
        else [program(_absorb_field_changes), program(_advance)]
    )

    def leap(time: float, last_dt: float, dt: float) -> None:
        implicit_dt = (last_dt + dt) * scheme.implicit
        advance(run, float(time), float(last_dt), float(dt), implicit_dt, interpolator.at(time))

    def step(time: float, dt: float) -> None:
        # Outside a `Simulation`, nothing watches the fields. Reading unchanged ones has no effect.
        if model.has_new_fields or QUIET_PERIOD.get() is None:
            absorb(run)
        if model.last_dt:
            leap(time, model.last_dt, dt)
        elif not starts_by_midpoint:
            # This step keeps the potential vorticity that leapfrog conserves, however fast the
            # gravity waves are. So an unbalanced perturbation leaves the right balanced part.
            advance(run, float(time), 0.0, float(dt), float(dt), interpolator.at(time))
        else:
            start = now.copy()
            leap(time, 0, dt / 2)
            leap(time + dt / 2, dt / 2, dt / 2)
            old[...] = start
        model.last_dt, model.has_new_fields = dt, False

    absorb(run)
    model.has_new_fields = False
    return step
