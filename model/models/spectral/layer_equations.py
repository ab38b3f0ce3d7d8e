"""The barotropic and shallow-water equations, in vorticity-divergence form.

The state is the vorticity and, if the layer has a free surface, the divergence and `eta`. Two
sequences of maps carry it through a step:

* `flow` holds the two components of the wind times the cosine of latitude, and then the state.
* `terms` holds what is computed on the grid and then transformed. First come the two components of
  the vorticity flux. With a free surface, the kinetic energy and the two components of the
  thickness flux follow. Last is the source of each state field that is relaxed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from undertow.kernels import Array, index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.types import Number
from undertow.model.fields.field import Field
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.grids.harmonics import Harmonics
from undertow.model.operators.spectral import column, curl, divergence
from undertow.model.physics.forcing.relaxation import Relaxation
from undertow.model.transforms.spherical import (
    analyse,
    copy_spectra,
    launch_over_spectrum,
    new_spectra,
    spectra_of,
    synthesise,
    truncated,
    work_spectra,
)
from undertow.model.transforms.winds import fill_wind_spectra

VORTICITY, DIVERGENCE, ETA = range(3)  # indices in the state
WINDS = 2  # the number of wind components, which come before the state in `flow`
_ENERGY, _THICKNESS_X, _THICKNESS_Y = 2, 3, 4  # indices in `terms`


class StepParameters(NamedTuple):
    """The parameters of a one-layer model, in a form that kernels can take.

    `gravity` is None in the barotropic model.
    """

    coriolis: KernelArray  # for each row
    relaxations: tuple[Relaxation | None, ...]  # for each field of `flow`
    gravity: Number = None
    depth: Number = None
    orography: Any = None


def _source_index(params: StepParameters, field: int) -> int:
    """Return the index in `terms` of the relaxation of a state field."""
    earlier = params.relaxations[WINDS : WINDS + field]
    return (2 if params.gravity is None else 5) + sum([r is not None for r in earlier])


def _relaxation_tendency(j: int, i: int, relaxation: Relaxation | None, value: Number) -> Number:
    return 0 if relaxation is None else relaxation.rate[j, i] * (relaxation.target[j, i] - value)


@kernel
def compute_grid_terms(
    terms: Sequence[KernelArray],
    flow: Sequence[KernelArray],
    harmonics: Harmonics,
    params: StepParameters,
) -> None:
    """Compute the nonlinear products and the relaxation at each grid point."""
    j, i = index()
    secant = harmonics.secant[j]
    u, v = flow[0][j, i] * secant, flow[1][j, i] * secant
    absolute = flow[WINDS + VORTICITY][j, i] + params.coriolis[j]
    terms[0][j, i] = (absolute * u - _relaxation_tendency(j, i, params.relaxations[1], v)) * secant
    terms[1][j, i] = (absolute * v + _relaxation_tendency(j, i, params.relaxations[0], u)) * secant
    if params.gravity is not None:
        # Leave out the flux of the resting depth, which is stepped implicitly.
        excess = flow[WINDS + ETA][j, i] - (
            0 if params.orography is None else params.orography[j, i]
        )
        terms[_ENERGY][j, i] = 0.5 * (u**2 + v**2)
        terms[_THICKNESS_X][j, i] = excess * u * secant
        terms[_THICKNESS_Y][j, i] = excess * v * secant
    for field, relaxation in enumerate(params.relaxations[WINDS:]):
        if relaxation is not None:
            source = _relaxation_tendency(j, i, relaxation, flow[WINDS + field][j, i])
            terms[_source_index(params, field)][j, i] = source


@kernel
def compute_tendency(
    tendency: KernelArray, terms: KernelArray, h: Harmonics, params: StepParameters
) -> None:
    """Combine the spectra of the terms into the explicit tendency of the state."""
    _, k, m = index()

    def source(field: int, part: int) -> Number:
        if params.relaxations[WINDS + field] is None:
            return 0
        # The mean of a vorticity or a divergence is 0, whatever the target.
        is_free = field == ETA or h.degree[k, m] > 0
        return terms[_source_index(params, field), part, k, m] if is_free else 0

    flux = column(terms, 0, m), column(terms, 1, m)
    for part in (0, 1):
        at = part, k, m
        tendency[VORTICITY, *at] = source(VORTICITY, part) - divergence(*at, h, *flux)
        if params.gravity is not None:
            bernoulli = h.laplacian[k, m] * terms[_ENERGY, *at]
            tendency[DIVERGENCE, *at] = source(DIVERGENCE, part) + curl(*at, h, *flux) - bernoulli
            transport = column(terms, _THICKNESS_X, m), column(terms, _THICKNESS_Y, m)
            tendency[ETA, *at] = source(ETA, part) - divergence(*at, h, *transport)


@kernel
def add_gravity_waves(
    tendency: KernelArray, x: KernelArray, h: Harmonics, g: Number, depth: Number
) -> None:
    """Add the terms of linear gravity waves on the resting depth."""
    part, k, m = index()
    tendency[DIVERGENCE, part, k, m] -= g * h.laplacian[k, m] * x[ETA, part, k, m]
    tendency[ETA, part, k, m] -= depth * x[DIVERGENCE, part, k, m]


@kernel
def invert_gravity_waves(
    x: KernelArray, h: Harmonics, g: Number, depth: Number, implicit_dt: Number
) -> None:
    """Take a backward Euler step of the gravity waves, in place."""
    part, k, m = index()
    coupling = -implicit_dt * g * h.laplacian[k, m]
    forced = x[DIVERGENCE, part, k, m] + coupling * x[ETA, part, k, m]
    x[DIVERGENCE, part, k, m] = spreading = forced / (1 + implicit_dt * depth * coupling)
    x[ETA, part, k, m] -= implicit_dt * depth * spreading


@kernel
def copy_to_fields(fields: Sequence[KernelArray], maps: Sequence[KernelArray]) -> None:
    """Copy each map into a field."""
    for field, values in zip(fields, maps, strict=True):
        field[index()] = values[index()]


def _new_maps(grid: GaussianGrid, count: int) -> tuple[Array, ...]:
    return tuple(grid.arch.zeros(grid.shape, grid.dtype) for _ in range(count))


@dataclass(frozen=True)
class LayerEquations:
    """The `Equations` of one layer. `params` has the truncated `orography`."""

    is_plain_data = True

    grid: GaussianGrid
    fields: tuple[Field, ...]
    flow: tuple[Array, ...]
    orography: Field | None
    params: StepParameters

    @classmethod
    def of(cls, grid: GaussianGrid, fields: Sequence[Field], params: StepParameters) -> Self:
        """Allocate the work arrays for a model's fields and parameters."""
        ground = None if params.orography is None else _new_maps(grid, 1)[0]
        flow = _new_maps(grid, WINDS + len(fields))
        return cls(grid, tuple(fields), flow, params.orography, params._replace(orography=ground))

    @property
    def damped(self) -> int:
        """How many of the spectra the damping acts on, which is all of them."""
        return len(self.fields)

    def synthesise(self, x: Array) -> None:
        """Make `x` the newest state, by computing its values on the grid."""
        grid, spectra = self.grid, work_spectra(self.grid, len(self.flow))
        fill_wind_spectra(
            grid, spectra[:1], spectra[1:2], *(x[n : n + 1] for n in range(len(x))[:ETA])
        )
        copy_spectra(grid, spectra[WINDS:], x)
        synthesise(grid, spectra, *self.flow)

    def explicit_terms(self, time: float, dt: float) -> Array:
        """Return the advection, the Coriolis force and the relaxation of the newest state."""
        grid, params = self.grid, self.params
        terms, tendency = (
            _new_maps(grid, _source_index(params, ETA + 1)),
            new_spectra(grid, self.damped),
        )
        launch(grid.arch, grid, "xy", compute_grid_terms, terms, self.flow, grid.harmonics, params)
        args = tendency, analyse(grid, *terms), grid.harmonics, params
        launch_over_spectrum(grid, 1, compute_tendency, *args)
        return tendency

    def add_implicit_terms(self, tendency: Array, x: Array) -> None:
        """Add the gravity-wave terms of `x` to a tendency."""
        grid, params = self.grid, self.params
        if params.gravity is not None:
            args = tendency, x, grid.harmonics, params.gravity, params.depth
            launch_over_spectrum(grid, 2, add_gravity_waves, *args)

    def implicit_inverse(self, x: Array, h: float) -> None:
        """Replace `x` by the solution of `y - h I(y) = x`, where `I` is the gravity-wave terms."""
        grid, params = self.grid, self.params
        if params.gravity is not None:
            args = x, grid.harmonics, params.gravity, params.depth, h
            launch_over_spectrum(grid, 2, invert_gravity_waves, *args)

    def store_fields(self) -> None:
        """Write the newest state to the model's fields."""
        launch(self.grid.arch, self.grid, "xy", copy_to_fields, self.fields, self.flow[WINDS:])
        fill_halos(self.grid, *self.fields)

    def read_fields(self) -> Array:
        """Read the model's fields, and return the spectra of their excess over the newest state."""
        if self.orography is not None:
            self.params.orography[...] = truncated(self.grid, self.orography)
        pairs = zip(self.fields, self.flow[WINDS:], strict=True)
        change = spectra_of(self.grid, *(field - newest for field, newest in pairs))
        change[:ETA, :, 0, 0] = 0
        return change
