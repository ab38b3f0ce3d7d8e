"""The spherical harmonics of a triangular truncation, as tables for kernels.

A spectrum is `[field, part, k, m]`: the real and imaginary parts, of order `m` and degree `m + k`.
So a row runs over the orders and vectorises, and the parity of `k` is that about the equator.
Degrees go one past the truncation, because a northward derivative reaches that far.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from undertow.kernels import Architecture, Array
from undertow.model.core.types import Floats

_NEGLIGIBLE = 1e-20  # smaller values would make subnormal products, which are slow


@dataclass(frozen=True)
class Harmonics:
    """Each harmonic has a mean square of 1 over the sphere."""

    radius: float
    order: Array  # [m]
    degree: Array  # [k, m], as are the next four
    is_kept: Array  # 1 up to the truncation, and 0 beyond
    laplacian: Array  # its eigenvalue
    inverse_laplacian: Array  # 0 for the mean
    epsilon: Array  # sin(lat) P[k] = epsilon[k + 1] P[k + 1] + epsilon[k] P[k - 1]
    secant: Array  # [j], of the latitude


def _epsilon(n: Floats, m: Floats) -> Floats:
    return np.sqrt((n**2 - m**2) / np.abs(4 * n**2 - 1))


def padded_shape(truncation: int) -> tuple[int, int]:
    """Of `[k, m]`: each parity has whole pairs of rows, and a row has whole vectors."""
    return -(-(truncation + 2) // 4) * 4, -(-(truncation + 1) // 16) * 16


def _orders_and_degrees(truncation: int) -> tuple[Floats, Floats]:
    rows, orders = padded_shape(truncation)
    m = np.arange(float(orders))
    return m, m + np.arange(rows)[:, None]


def harmonics(
    arch: Architecture, dtype: Any, truncation: int, radius: float, sines: Floats
) -> Harmonics:
    m, n = _orders_and_degrees(truncation)
    laplacian = -n * (n + 1) / radius**2
    by_degree = {
        "degree": n,
        "is_kept": n <= truncation,
        "laplacian": laplacian,
        "inverse_laplacian": np.divide(1, laplacian, out=np.zeros_like(n), where=n > 0),
        "epsilon": _epsilon(n, m),
    }
    by_one_index = {"order": m, "secant": 1 / np.sqrt(1 - sines**2)}
    return Harmonics(
        radius,
        **{name: arch.array(a.astype(dtype)) for name, a in by_one_index.items()},
        **{name: arch.array(a.astype(dtype), halo=(1, 0)) for name, a in by_degree.items()},
    )


def legendre_functions(truncation: int, sines: Floats) -> Floats:
    """`[j, k, m]`, without the Condon-Shortley sign, and 0 beyond the triangle."""
    m, n = _orders_and_degrees(truncation)
    epsilon, mu = _epsilon(n, m), sines[:, None]
    P = np.zeros((len(n) + 1, sines.size, m.size))  # the last row stands for k = -1
    P[0] = np.cumprod(np.sqrt(np.append(1, (2 * m[1:] + 1) / (2 * m[1:])))) * (1 - mu**2) ** (m / 2)
    for k in range(1, len(n)):
        P[k] = (mu * P[k - 1] - epsilon[k - 1] * P[k - 2]) / epsilon[k]
    table = P[:-1].transpose(1, 0, 2)
    is_inside = (n <= truncation + 1) & (m <= truncation)
    return np.where(is_inside & (np.abs(table) > _NEGLIGIBLE), table, 0)
