"""Conversions between a wind and its vorticity and divergence, on a Gaussian grid.

A state holds the vorticity alone, or the vorticity, divergence and surface height `eta`. A flow
holds `u` and `v`, each times the cosine of latitude, followed by the fields of the state.
"""

from __future__ import annotations

from collections.abc import Sequence

from undertow.kernels import Array, index, kernel
from undertow.kernels.extend import KernelArray
from undertow.model.fields.field import Field
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.grids.harmonics import Harmonics
from undertow.model.operators.spectral import column, curl, divergence, wind

from .spherical import Transform, launch_over_spectrum

# The index of each field in a state.
VORTICITY, DIVERGENCE, ETA = range(3)

WINDS = 2  # the number of wind components, which come before the state in a flow


@kernel
def compute_flow_spectra(flow: KernelArray, state: KernelArray, h: Harmonics, kind: str) -> None:
    """Fill the spectra of a flow from those of a state.

    `kind` is "barotropic" or "divergent". It is a string so that it is a compile-time constant.
    """
    k, m = index()
    fields = [column(state, n, m) for n in range(1 if kind == "barotropic" else ETA + 1)]
    for part in (0, 1):
        flow[0, part, k, m], flow[1, part, k, m] = wind(part, k, m, h, *fields[:ETA])
        for n, field in enumerate(fields):
            flow[WINDS + n, part, k, m] = field(part, k)


@kernel
def compute_curl_and_divergence(out: KernelArray, vector: KernelArray, h: Harmonics) -> None:
    """Fill `out` with the truncated spectra of the curl and the divergence of a vector."""
    k, m = index()
    x, y = column(vector, 0, m), column(vector, 1, m)
    for part in (0, 1):
        out[VORTICITY, part, k, m] = h.is_kept[k, m] * curl(part, k, m, h, x, y)
        out[DIVERGENCE, part, k, m] = h.is_kept[k, m] * divergence(part, k, m, h, x, y)


def analyse_state(grid: GaussianGrid, fields: Sequence[Array]) -> Array:
    """Return the truncated spectra of a state, with the mean vorticity and divergence set to 0."""
    transform = Transform(grid, len(fields))
    for n, field in enumerate(fields):
        transform.points[n] = field
    transform.analyse()
    transform.spectra[...] *= grid.harmonics.is_kept
    transform.spectra[:2, :, 0, 0] = 0
    return transform.spectra


def synthesise_flow(grid: GaussianGrid, flow: Transform, state: Array) -> None:
    """Fill `flow.points` with the flow on the grid, from the spectra of a state."""
    kind = "barotropic" if len(state) == 1 else "divergent"
    launch_over_spectrum(grid, compute_flow_spectra, flow.spectra, state, grid.harmonics, kind)
    flow.synthesise()


def compute_wind(grid: GaussianGrid, state: Sequence[Field]) -> tuple[Field, Field]:
    """Return the eastward and northward wind, in m s⁻¹, from the fields of a state."""
    flow, secant = Transform(grid, WINDS + len(state)), grid.harmonics.secant[:, None]
    synthesise_flow(grid, flow, analyse_state(grid, state))
    return Field(grid, values=flow.points[0] * secant), Field(grid, values=flow.points[1] * secant)


def curl_and_divergence(grid: GaussianGrid, u: Field, v: Field) -> tuple[Array, Array]:
    """Return the vorticity and the divergence of a wind on the grid, in s⁻¹."""
    vector, scalars = Transform(grid, 2), Transform(grid, 2)
    for n, component in enumerate((u, v)):
        vector.points[n] = component * grid.harmonics.secant[:, None]
    vector.analyse()
    args = scalars.spectra, vector.spectra, grid.harmonics
    launch_over_spectrum(grid, compute_curl_and_divergence, *args)
    scalars.synthesise()
    return scalars.points[0], scalars.points[1]
