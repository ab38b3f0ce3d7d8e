"""Tables of the spherical harmonics of a triangular truncation, for use in kernels.

Spectra are indexed by `[field, part, k, m]`. `part` is 0 for the real and 1 for the imaginary part
of the coefficient of order `m` and degree `m + k`. With the order last, loops along a row
vectorise, and a harmonic is even about the equator if `k` is even. Degrees go one past the
truncation, because a northward derivative reaches that far.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from undertow.kernels import Architecture, Array
from undertow.model.core.types import Floats

_NEGLIGIBLE = 1e-20  # smaller values would make subnormal products, which are slow


@dataclass(frozen=True)
class Harmonics:
    """These are the constants that spectral operators need for each harmonic.

    Each harmonic is normalised to a mean square of 1 over the sphere.

    Attributes
    ----------
    radius : float
        The radius of the sphere in m.
    order : Array
        The order `m`, indexed by `[m]`.
    degree : Array
        The degree `n`, indexed by `[k, m]`, as are the next four arrays.
    is_kept : Array
        1 for degrees up to the truncation, and 0 beyond it.
    laplacian : Array
        The eigenvalue of the Laplacian, `-n (n + 1) / radius**2`.
    inverse_laplacian : Array
        The reciprocal of that eigenvalue, or 0 for degree 0.
    epsilon : Array
        The coefficients of the recurrence
        `sin(lat) P[k] = epsilon[k + 1] P[k + 1] + epsilon[k] P[k - 1]`.
    secant : Array
        The reciprocal of the cosine of latitude, indexed by `[j]`.
    """

    radius: float
    order: Array
    degree: Array
    is_kept: Array
    laplacian: Array
    inverse_laplacian: Array
    epsilon: Array
    secant: Array


def _epsilon(n: Floats, m: Floats) -> Floats:
    return np.sqrt((n**2 - m**2) / np.abs(4 * n**2 - 1))


def round_up(n: int, multiple: int) -> int:
    """Return the least multiple that is not less than `n`."""
    return -(-n // multiple) * multiple


def padded_shape(truncation: int) -> tuple[int, int]:
    """Return the shape of the `[k, m]` axes of a model's spectra, as restart files hold them.

    A row is a whole number of SIMD vectors.
    """
    return round_up(truncation + 2, 4), round_up(truncation + 1, 16)


def _orders_and_degrees(shape: tuple[int, int]) -> tuple[Floats, Floats]:
    m = np.arange(float(shape[1]))
    return m, m + np.arange(shape[0])[:, None]


def build_harmonics(
    arch: Architecture, dtype: DTypeLike, truncation: int, radius: float, sines: Floats
) -> Harmonics:
    """Build the `Harmonics` of a truncation, given the sines of the grid's latitudes."""
    m, n = _orders_and_degrees(padded_shape(truncation))
    laplacian = -n * (n + 1) / radius**2
    tables_2d = {
        "degree": n,
        "is_kept": n <= truncation,
        "laplacian": laplacian,
        "inverse_laplacian": np.divide(1, laplacian, out=np.zeros_like(n), where=n > 0),
        "epsilon": _epsilon(n, m),
    }
    tables_1d = {"order": m, "secant": 1 / np.sqrt(1 - sines**2)}
    return Harmonics(
        radius,
        **{name: arch.array(a.astype(dtype)) for name, a in tables_1d.items()},
        **{name: arch.array(a.astype(dtype), halo=(1, 0)) for name, a in tables_2d.items()},
    )


def legendre_functions(truncation: int, sines: Floats, shape: tuple[int, int]) -> Floats:
    """Return the associated Legendre functions at some sines of latitude, indexed by `[j, k, m]`.

    They have no Condon-Shortley sign, and are 0 beyond the triangle of the truncation.
    """
    m, n = _orders_and_degrees(shape)
    epsilon, mu = _epsilon(n, m), sines[:, None]
    P = np.zeros((len(n) + 1, sines.size, m.size))  # the last row stands for k = -1
    P[0] = np.cumprod(np.sqrt(np.append(1, (2 * m[1:] + 1) / (2 * m[1:])))) * (1 - mu**2) ** (m / 2)
    for k in range(1, len(n)):
        P[k] = (mu * P[k - 1] - epsilon[k - 1] * P[k - 2]) / epsilon[k]
    table = P[:-1].transpose(1, 0, 2)
    is_inside = (n <= truncation + 1) & (m <= truncation)
    return np.where(is_inside & (np.abs(table) > _NEGLIGIBLE), table, 0)
