"""`GaussianGrid`."""

from __future__ import annotations

import dataclasses
import math
from numbers import Integral
from typing import Any

import numpy as np

from undertow.kernels import Architecture, Array
from undertow.model.core.constants import EARTH_RADIUS
from undertow.model.core.locations import CENTER, Location
from undertow.model.core.memory import check_memory
from undertow.model.core.types import Floats

from .harmonics import Harmonics, harmonics, legendre_functions
from .spherical import SphericalGrid
from .tiles import HALO

_COPIES_OF_THE_TABLE = 4  # while it is made


class GaussianGrid(SphericalGrid):
    """The whole sphere, with enough points that products at a `truncation` do not alias.

    Every field lies at the centres. Those start at 0E, and at the southernmost Gaussian latitude.
    The area of a cell is its weight in the quadrature.
    """

    is_staggered = False

    truncation: int
    harmonics: Harmonics
    legendre: Array  # at the northern latitudes
    weights: Array  # of one point at each of those, in the mean over the sphere
    _latitudes: Floats
    _row_edges: Floats

    def __init__(
        self,
        arch: Architecture,
        truncation: int,
        *,
        radius: float = EARTH_RADIUS,
        dtype: Any = np.float64,
    ) -> None:
        from scipy.fft import next_fast_len
        from scipy.special import roots_legendre

        if arch.ranks.count > 1:
            raise ValueError(
                "the spectral models cannot be distributed, for a transform needs the whole "
                "sphere; run this in one process"
            )
        arch = arch.local
        if not (isinstance(truncation, Integral) and truncation > 1):
            raise ValueError(f"truncation must be a whole number, 2 or more, not {truncation!r}")
        if not 0 < radius < math.inf:
            raise ValueError(f"radius must be a positive number of metres, not {radius!r}")
        T = int(truncation)
        half = 2 * next_fast_len(math.ceil((3 * T + 1) / 8), real=True)  # of the latitudes
        nbytes = _COPIES_OF_THE_TABLE * 8 * half * T**2
        check_memory(arch, nbytes, f"the transform at T{T}", "lower the truncation")
        shape, west = (2 * half, 4 * half), -45 / half
        self._build(arch, shape, ((-90, 90), (west, west + 360)), ("bounded", "periodic"), dtype)

        sines, _ = roots_legendre(shape[0])
        # SciPy's weights lose digits near the poles, and Christoffel's sum does not.
        squares = np.polynomial.legendre.legvander(sines, shape[0] - 1) ** 2
        weights = 1 / (squares @ (2 * np.arange(shape[0]) + 1))
        edges = np.arcsin(np.clip(2 * np.cumsum([0, *weights]) - 1, -1, 1))
        vars(self).update(
            truncation=T,
            radius=float(radius),
            harmonics=harmonics(arch, dtype, T, float(radius), sines),
            legendre=arch.array(legendre_functions(T, sines[half:]).astype(dtype)),
            weights=arch.array((weights[half:] / shape[1]).astype(dtype)),
            _latitudes=np.degrees(np.arcsin(sines)),
            _row_edges=np.degrees(edges - edges[::-1]) / 2,
        )
        self._set_metrics(np.ones(shape, bool))
        rows = {
            "y_c": self._latitudes,
            "y_f": self._row_edges[:-1],
            "dx_c": self._lengths(self._latitudes)[0],
            "area_c": 4 * np.pi * radius**2 * weights / shape[1],
        }
        own: Any = {name: self._array(np.pad(a, HALO, "edge"), HALO) for name, a in rows.items()}
        vars(self).update(metrics=dataclasses.replace(self.metrics, **own))

    def edges(self, axis: int) -> Floats:
        return super().edges(axis) if axis else self._row_edges

    def nodes(self, location: Location = CENTER) -> tuple[Floats, ...]:
        y, x = super().nodes(location)
        return self._latitudes if location[0] == "center" else y, x

    def __repr__(self) -> str:
        return (
            f"GaussianGrid(truncation={self.truncation}, shape={self.shape}, radius={self.radius})"
        )
