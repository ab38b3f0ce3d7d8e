"""Derivatives of spectra, for use inside kernels. Each gives one part of one coefficient.

They take `(part, k, m, harmonics, ...)`, and fields as functions of `(part, k)`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from undertow.model.core.types import Number
from undertow.model.grids.harmonics import Harmonics

Spectrum: TypeAlias = Callable[[int, int], Number]


def column(spectra: Any, field: int, m: int) -> Spectrum:
    return lambda part, k: spectra[field, part, k, m]


def eastward(part: int, k: int, m: int, h: Harmonics, f: Spectrum) -> Number:
    """The derivative by longitude: a product with i m."""
    return h.order[m] * (f(0, k) if part else -f(1, k))


def _northward_by_parts(part: int, k: int, m: int, h: Harmonics, f: Spectrum) -> Number:
    n = h.degree[k, m]
    return n * h.epsilon[k + 1, m] * f(part, k + 1) - (n + 1) * h.epsilon[k, m] * f(part, k - 1)


def divergence(part: int, k: int, m: int, h: Harmonics, x: Spectrum, y: Spectrum) -> Number:
    """Of a vector, from the spectra of its components over the cosine of latitude."""
    return (eastward(part, k, m, h, x) + _northward_by_parts(part, k, m, h, y)) * (1 / h.radius)


def curl(part: int, k: int, m: int, h: Harmonics, x: Spectrum, y: Spectrum) -> Number:
    return (eastward(part, k, m, h, y) - _northward_by_parts(part, k, m, h, x)) * (1 / h.radius)


def _northward(part: int, k: int, m: int, h: Harmonics, f: Spectrum) -> Number:
    """The derivative by latitude, times the cosine."""
    n = h.degree[k, m]
    above, below = h.epsilon[k + 1, m] * f(part, k + 1), h.epsilon[k, m] * f(part, k - 1)
    return (n + 2) * above - (n - 1) * below


def wind(
    part: int, k: int, m: int, h: Harmonics, vorticity: Spectrum, spreading: Spectrum | None = None
) -> tuple[Number, Number]:
    """Its components times the cosine of latitude, from its vorticity and divergence."""

    def gradient_of_potential(f: Spectrum) -> tuple[Number, Number]:
        def potential(part: int, k: int) -> Number:
            return f(part, k) * h.inverse_laplacian[k, m] * (1 / h.radius)

        return eastward(part, k, m, h, potential), _northward(part, k, m, h, potential)

    east, north = gradient_of_potential(vorticity)
    if spreading is None:
        return -north, east
    u, v = gradient_of_potential(spreading)
    return u - north, v + east
