"""Derivatives in spherical-harmonic space, for use inside kernels.

Each operator takes `(part, k, m, h, ...)` and returns the real (`part=0`) or imaginary (`part=1`)
part of the coefficient of order `m` and degree `m + k`. `h` is the grid's `Harmonics`. Derivatives
couple neighbouring degrees but never orders, so each field is passed as a `Spectrum` of one order.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from undertow.kernels.extend import KernelArray
from undertow.model.core.types import Number
from undertow.model.grids.harmonics import Harmonics

#: The coefficients of one field at one order, as a function of `(part, k)`.
Spectrum: TypeAlias = Callable[[int, int], Number]


def column(spectra: KernelArray, field: int, m: int) -> Spectrum:
    """Return the coefficients of one field at order `m`, from `spectra[field, part, k, m]`.

    A row past either end reads as the nearest. An operator multiplies the row before the first by
    0, and the last row of truncated spectra is 0.
    """
    return lambda part, k: spectra[field, part, min(max(k, 0), spectra.shape[2] - 1), m]


def zonal_derivative(part: int, k: int, m: int, h: Harmonics, f: Spectrum) -> Number:
    """Return the derivative with respect to longitude, which is the coefficient times `i m`."""
    return h.order[m] * (f(0, k) if part else -f(1, k))


def _meridional_derivative_by_parts(part: int, k: int, m: int, h: Harmonics, f: Spectrum) -> Number:
    """Return the meridional term of a divergence, with the derivative integrated by parts."""
    n = h.degree[k, m]
    return n * h.epsilon[k + 1, m] * f(part, k + 1) - (n + 1) * h.epsilon[k, m] * f(part, k - 1)


def divergence(part: int, k: int, m: int, h: Harmonics, x: Spectrum, y: Spectrum) -> Number:
    """Return the divergence of a vector.

    `x` and `y` are the spectra of its eastward and northward components, each divided by the
    cosine of latitude.
    """
    return (
        zonal_derivative(part, k, m, h, x) + _meridional_derivative_by_parts(part, k, m, h, y)
    ) * (1 / h.radius)


def curl(part: int, k: int, m: int, h: Harmonics, x: Spectrum, y: Spectrum) -> Number:
    """Return the vertical component of the curl of a vector, which is given as for `divergence`."""
    return (
        zonal_derivative(part, k, m, h, y) - _meridional_derivative_by_parts(part, k, m, h, x)
    ) * (1 / h.radius)


def _meridional_derivative(part: int, k: int, m: int, h: Harmonics, f: Spectrum) -> Number:
    """Return the derivative with respect to latitude, times the cosine of latitude."""
    n = h.degree[k, m]
    above, below = h.epsilon[k + 1, m] * f(part, k + 1), h.epsilon[k, m] * f(part, k - 1)
    return (n + 2) * above - (n - 1) * below


def gradient(part: int, k: int, m: int, h: Harmonics, f: Spectrum) -> tuple[Number, Number]:
    """Return the eastward and northward components of a gradient, times the cosine of latitude."""
    east, north = zonal_derivative(part, k, m, h, f), _meridional_derivative(part, k, m, h, f)
    return east * (1 / h.radius), north * (1 / h.radius)


def wind(
    part: int,
    k: int,
    m: int,
    h: Harmonics,
    vorticity: Spectrum,
    flow_divergence: Spectrum | None = None,
) -> tuple[Number, Number]:
    """Return `u` and `v` times the cosine of latitude, from the vorticity and the divergence.

    Without `flow_divergence`, the wind is non-divergent.
    """

    def gradient_of_potential(f: Spectrum) -> tuple[Number, Number]:
        return gradient(part, k, m, h, lambda part, k: f(part, k) * h.inverse_laplacian[k, m])

    east, north = gradient_of_potential(vorticity)
    if flow_divergence is None:
        return -north, east
    u, v = gradient_of_potential(flow_divergence)
    return u - north, v + east
