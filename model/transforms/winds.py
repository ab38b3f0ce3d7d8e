"""Conversions between a wind and its vorticity and divergence, on a Gaussian grid."""

from __future__ import annotations

from undertow.kernels import Array, index, kernel
from undertow.kernels.extend import KernelArray
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.grids.harmonics import Harmonics
from undertow.model.operators.spectral import column, curl, divergence, wind

from .recordings import shared_program
from .spherical import analyse, launch_over_spectrum, spectra_of, synthesised, work_spectra


@kernel
def compute_wind_spectra(
    u: KernelArray, v: KernelArray, h: Harmonics, *rotation_and_spreading: KernelArray
) -> None:
    """Fill the spectra of the wind times cos(lat), from the vorticity and any divergence."""
    level, k, m = index()
    given = [column(spectra, level, m) for spectra in rotation_and_spreading]
    for part in (0, 1):
        u[level, part, k, m], v[level, part, k, m] = wind(part, k, m, h, *given)


@kernel
def compute_curl_and_divergence(
    curls: KernelArray, divergences: KernelArray, h: Harmonics, x: KernelArray, y: KernelArray
) -> None:
    """Fill the truncated spectra of the curl and the divergence of a vector over cos(lat)."""
    level, k, m = index()
    vector = column(x, level, m), column(y, level, m)
    for part in (0, 1):
        curls[level, part, k, m] = h.is_kept[k, m] * curl(part, k, m, h, *vector)
        divergences[level, part, k, m] = h.is_kept[k, m] * divergence(part, k, m, h, *vector)


def fill_wind_spectra(grid: GaussianGrid, u: Array, v: Array, *spectra: Array) -> None:
    """Fill work spectra with the wind times cos(lat), from the vorticity and any divergence."""
    args = u, v, grid.harmonics, *spectra
    launch_over_spectrum(grid, len(u), compute_wind_spectra, *args, extra_degrees=1)


@shared_program
def _wind_program(grid: GaussianGrid, *fields: Array) -> list[Array]:
    spectra = [spectra_of(grid, field) for field in fields]
    u, v = (work_spectra(grid, len(spectra[0])) for _ in "uv")
    fill_wind_spectra(grid, u, v, *spectra)
    return [synthesised(grid, part, grid.shape) * grid.harmonics.secant[:, None] for part in (u, v)]


def compute_wind(grid: GaussianGrid, *fields: Array) -> list[Array]:
    """Return the eastward and northward wind in m s⁻¹, from the vorticity and any divergence."""
    wind: list[Array] = _wind_program(grid)(grid, *fields)
    return wind


def curl_and_divergence(grid: GaussianGrid, u: Array, v: Array) -> tuple[Array, Array]:
    """Return the vorticity and the divergence of a wind on the grid, in s⁻¹."""
    x, y = (analyse(grid, part * grid.harmonics.secant[:, None]) for part in (u, v))
    curls, divergences = work_spectra(grid, len(x)), work_spectra(grid, len(x))
    args = curls, divergences, grid.harmonics, x, y
    launch_over_spectrum(grid, len(x), compute_curl_and_divergence, *args)
    return synthesised(grid, curls, grid.shape), synthesised(grid, divergences, grid.shape)
