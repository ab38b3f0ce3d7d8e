"""Between a wind and its vorticity and divergence."""

from __future__ import annotations

from collections.abc import Sequence

from undertow.kernels import Array
from undertow.model.fields.field import Field
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.models.spectral.equations import WINDS, find_curl_and_divergence, find_flow

from .spherical import Transform, over_the_triangle


def analysed(grid: GaussianGrid, fields: Sequence[Array]) -> Array:
    """The spectra of a state. Its vorticity and divergence have no mean."""
    transform = Transform(grid, len(fields))
    for n, field in enumerate(fields):
        transform.points[n] = field
    transform.analyse()
    transform.spectra[...] *= grid.harmonics.is_kept
    transform.spectra[:2, :, 0, 0] = 0
    return transform.spectra


def synthesise_flow(grid: GaussianGrid, flow: Transform, state: Array) -> None:
    kind = "barotropic" if len(state) == 1 else "divergent"
    over_the_triangle(grid, find_flow, flow.spectra, state, grid.harmonics, kind)
    flow.synthesise()


def wind_of(grid: GaussianGrid, state: Sequence[Field]) -> tuple[Field, Field]:
    flow, secant = Transform(grid, WINDS + len(state)), grid.harmonics.secant[:, None]
    synthesise_flow(grid, flow, analysed(grid, state))
    return Field(grid, values=flow.points[0] * secant), Field(grid, values=flow.points[1] * secant)


def curl_and_divergence(grid: GaussianGrid, u: Field, v: Field) -> tuple[Array, Array]:
    vector, scalars = Transform(grid, 2), Transform(grid, 2)
    for n, component in enumerate((u, v)):
        vector.points[n] = component * grid.harmonics.secant[:, None]
    vector.analyse()
    args = scalars.spectra, vector.spectra, grid.harmonics
    over_the_triangle(grid, find_curl_and_divergence, *args)
    scalars.synthesise()
    return scalars.points[0], scalars.points[1]
