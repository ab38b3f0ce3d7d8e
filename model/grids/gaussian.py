"""The Gaussian grid, on which the spectral models of the atmosphere run."""

from __future__ import annotations

import dataclasses
import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from undertow.kernels import Architecture
from undertow.model.core.constants import EARTH_RADIUS
from undertow.model.core.locations import CENTER, Location
from undertow.model.core.memory import check_memory
from undertow.model.core.types import Floats

from .harmonics import Harmonics, build_harmonics
from .spherical import SphericalGrid
from .tiles import HALO
from .transform_tables import TransformTables, build_tables

_TABLE_COPIES = 6  # the peak memory of building the Legendre tables, in multiples of one


def _quadrature(count: int) -> tuple[Floats, Floats]:
    """Return the sines of the Gaussian latitudes, and their weights, which sum to 1."""
    from scipy.special import roots_legendre

    sines, _ = roots_legendre(count)
    # SciPy's weights lose digits near the poles, and Christoffel's sum does not.
    squares = np.polynomial.legendre.legvander(sines, count - 1) ** 2
    return sines, 1 / (squares @ (2 * np.arange(count) + 1))


class GaussianGrid(SphericalGrid):
    """A Gaussian grid covers the whole sphere, for models that use spherical harmonics.

    Choose it for `BarotropicModel` and `SpectralShallowWaterModel`. It has no land and no levels,
    and it is not staggered: every field lies at the centres. It has enough points that the product
    of two fields does not alias, such as 32 latitudes by 64 longitudes at T21.

    Fields have the shape `(nlat, nlon)`. Rows start at the southernmost Gaussian latitude, and
    columns at 0°E. The area of a cell is proportional to its weight in the Gaussian quadrature.

    Parameters
    ----------
    arch : Architecture
        Where fields are stored and computed, such as `CPU()`. It must have a single rank.
    truncation : int
        The highest degree of the triangular truncation, such as 42 for T42. It is at least 2.
    radius : float, default 6.37122e6
        The radius of the sphere in m.
    dtype : numpy.float64 or numpy.float32, default numpy.float64
        The precision of fields.

    Raises
    ------
    ValueError
        If an argument is out of range, or the architecture has several ranks.
    MemoryError
        If the tables of the transform would not fit in memory.

    See Also
    --------
    LatitudeLongitudeGrid : A C grid on the sphere, with land, for the ocean models.
    to_spectral : Transform a field on this grid to spherical harmonics.

    Examples
    --------
    >>> from undertow.kernels import CPU
    >>> from undertow.model import GaussianGrid
    >>> GaussianGrid(CPU(), truncation=21).shape
    (32, 64)
    """

    is_staggered = False

    truncation: int
    harmonics: Harmonics
    tables: TransformTables
    _latitudes: Floats
    _row_edges: Floats

    def __init__(
        self,
        arch: Architecture,
        truncation: int,
        *,
        radius: float = EARTH_RADIUS,
        dtype: DTypeLike = np.float64,
    ) -> None:
        from scipy.fft import next_fast_len

        if arch.ranks.count > 1:
            raise ValueError(
                "the spectral models cannot be distributed, because a transform needs the whole "
                "sphere; run this in one process"
            )
        arch = arch.local
        if not (isinstance(truncation, Integral) and truncation > 1):
            raise ValueError(f"truncation must be a whole number, 2 or more, not {truncation!r}")
        if not 0 < radius < math.inf:
            raise ValueError(f"radius must be a positive number of metres, not {radius!r}")
        T = int(truncation)
        half_ny = 2 * next_fast_len(math.ceil((3 * T + 1) / 8), real=True)  # rows per hemisphere
        nbytes = _TABLE_COPIES * 8 * half_ny * T**2
        check_memory(arch, nbytes, f"the transform at T{T}", "lower the truncation")
        shape, west = (2 * half_ny, 4 * half_ny), -45 / half_ny
        self._init_surface(
            arch, shape, ((-90, 90), (west, west + 360)), ("bounded", "periodic"), dtype
        )

        sines, weights = _quadrature(shape[0])
        edges = np.arcsin(np.clip(2 * np.cumsum([0, *weights]) - 1, -1, 1))
        vars(self).update(
            truncation=T,
            radius=float(radius),
            harmonics=build_harmonics(arch, dtype, T, float(radius), sines),
            tables=build_tables(arch, dtype, T, sines, weights),
            _latitudes=np.degrees(np.arcsin(sines)),
            _row_edges=np.degrees(edges - edges[::-1]) / 2,
        )
        self._set_metrics(np.ones(shape, bool))
        rows = {
            "y_c": self._latitudes,
            "y_f": self._row_edges[:-1],
            "dx_c": self._cell_sizes(self._latitudes)[0],
            "area_c": 4 * np.pi * radius**2 * weights / shape[1],
        }
        row_metrics: dict[str, Any] = {
            name: self._to_array(np.pad(a, HALO, "edge"), HALO) for name, a in rows.items()
        }
        vars(self).update(metrics=dataclasses.replace(self.metrics, **row_metrics))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "tables" not in state:  # it was pickled by release 0.1.0
            del vars(self)["legendre"], vars(self)["weights"]
            tables = build_tables(
                self.arch, self.dtype, self.truncation, *_quadrature(self.shape[0])
            )
            vars(self).update(tables=tables)

    def edges(self, axis: int) -> Floats:
        """Return the coordinates of the cell edges along a horizontal axis.

        Parameters
        ----------
        axis : int
            0 for latitude or 1 for longitude.

        Returns
        -------
        numpy.ndarray
            The increasing edges in degrees. Those of latitude are uneven, so that the area of each
            row matches its Gaussian weight.
        """
        return super().edges(axis) if axis else self._row_edges

    def nodes(self, location: Location = CENTER) -> tuple[Floats, ...]:
        """Return the coordinates of the points at a location.

        Parameters
        ----------
        location : tuple of str, default CENTER
            The points in each cell. The fields of the spectral models all lie at `CENTER`.

        Returns
        -------
        lat, lon : numpy.ndarray
            The 1-D coordinates in degrees. The centres lie at the Gaussian latitudes.
        """
        y, x = super().nodes(location)
        return self._latitudes if location[0] == "center" else y, x

    def __repr__(self) -> str:
        return (
            f"GaussianGrid(truncation={self.truncation}, shape={self.shape}, radius={self.radius})"
        )
