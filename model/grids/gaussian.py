"""The Gaussian grid, on which the spectral models of the atmosphere run."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from undertow.kernels import Architecture
from undertow.model.core.constants import EARTH_RADIUS
from undertow.model.core.errors import require_instance
from undertow.model.core.locations import CENTER, Location
from undertow.model.core.memory import check_memory
from undertow.model.core.types import Floats

from .base import Grid
from .harmonics import Harmonics, build_harmonics
from .levels import PRESSURE, SIGMA, VerticalAxis
from .metrics import AirMetrics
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

    Choose it for `BarotropicModel`, `SpectralShallowWaterModel` and, with `levels`,
    `PrimitiveEquationModel`. It has no land, and it is not staggered: every field lies at the
    centres. It has enough points that the product of two fields does not alias, such as 32
    latitudes by 64 longitudes at T21.

    Fields have the shape `(nlat, nlon)`, or `(levels, nlat, nlon)` from the top down. Rows start at
    the southernmost Gaussian latitude, and columns at 0°E. The area of a cell is proportional to
    its weight in the Gaussian quadrature.

    Parameters
    ----------
    arch : Architecture
        Where fields are stored and computed, such as `CPU()`. It must have a single rank.
    truncation : int
        The highest degree of the triangular truncation, such as 42 for T42. It is at least 2.
    levels : int, optional
        The number of levels, 2 or more. They are evenly spaced in sigma, which is the pressure over
        that at the ground, and takes the place of the height `z`. By default there are none.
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
    _vertical: VerticalAxis
    _centres: tuple[float, ...]  # of the levels

    def __init__(
        self,
        arch: Architecture,
        truncation: int,
        *,
        levels: int | None = None,
        radius: float = EARTH_RADIUS,
        dtype: DTypeLike = np.float64,
    ) -> None:
        from scipy.fft import next_fast_len

        require_instance(arch, Architecture, "arch", "an architecture, such as `CPU()`")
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
        if not (levels is None or (isinstance(levels, Integral) and levels > 1)):
            raise ValueError(f"levels must be a whole number, 2 or more, not {levels!r}")
        T = int(truncation)
        half_ny = 2 * next_fast_len(math.ceil((3 * T + 1) / 8), real=True)  # rows per hemisphere
        nbytes = _TABLE_COPIES * 8 * half_ny * T**2
        check_memory(arch, nbytes, f"the transform at T{T}", "lower the truncation")
        shape, west = (2 * half_ny, 4 * half_ny), -45 / half_ny
        whole = shape if levels is None else (int(levels), *shape)
        self._init_surface(
            arch, whole, ((-90, 90), (west, west + 360)), ("bounded", "periodic"), dtype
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
        if levels:
            faces = np.linspace(0, 1, levels + 1)
            self._add_air_levels(copy.copy(self), SIGMA, faces, (faces[:-1] + faces[1:]) / 2)

    def _add_air_levels(
        self, surface: Grid, vertical: VerticalAxis, faces: Floats, centres: Floats
    ) -> None:
        """Turn a copy of a `surface` grid into one with levels."""
        vars(self).update(
            _surface=surface,
            _vertical=vertical,
            _centres=tuple(centres.tolist()),
            shape=(len(centres), *surface.shape),
            topology=("bounded", *surface.topology),
            z_faces=tuple(faces.tolist()),
        )
        h = np.pad(np.diff(faces), 1)[:, None, None] * surface.metrics.wet.to_numpy(halo=True)
        z_c, z_f = (self._to_array(np.pad(z, 1, "edge"), 1) for z in (centres, faces[:-1]))
        h_c = self._to_array(h, self.halo)
        vars(self).update(metrics=AirMetrics(**vars(surface.metrics), z_c=z_c, z_f=z_f, h_c=h_c))

    @property
    def vertical(self) -> VerticalAxis:
        """The `name` and the CF `attributes` of the vertical coordinate."""
        return self._vertical if self.z_faces else super().vertical

    def at_pressures(self, pressures: ArrayLike) -> GaussianGrid:
        """Return the grid with the same points on pressure levels, for output.

        Parameters
        ----------
        pressures : array_like
            The pressures in Pa, in any order. Each level stands for the layer that reaches halfway
            to its neighbours.

        Returns
        -------
        GaussianGrid
            The grid, whose levels run from the lowest pressure to the highest.

        Raises
        ------
        ValueError
            If the pressures are not positive and different.
        """
        nodes = np.sort(np.ravel(pressures).astype(float))
        if not (nodes.size and nodes[0] > 0 and nodes[-1] < np.inf and np.diff(nodes).all()):
            raise ValueError(f"pressure levels must be positive and different, not {pressures!r}")
        return _at_pressures(self.surface, tuple(nodes))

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
            The 1-D coordinates in degrees. The centres lie at the Gaussian latitudes. With levels,
            their sigma comes first.
        """
        *z, y, x = super().nodes(location)
        if z and self.place(location)[0] == "center":
            z = [np.array(self._centres)]
        return *z, self._latitudes if location[-2] == "center" else y, x

    def __repr__(self) -> str:
        return (
            f"GaussianGrid(truncation={self.truncation}, shape={self.shape}, radius={self.radius})"
        )


@functools.lru_cache(maxsize=8)
def _at_pressures(surface: GaussianGrid, pressures: tuple[float, ...]) -> GaussianGrid:
    nodes, grid = np.array(pressures), copy.copy(surface)
    gaps = np.diff(nodes) if nodes.size > 1 else nodes
    faces = [
        max(nodes[0] - gaps[0] / 2, 0),
        *(nodes[:-1] + nodes[1:]) / 2,
        nodes[-1] + gaps[-1] / 2,
    ]
    grid._add_air_levels(surface, PRESSURE, np.array(faces), nodes)
    return grid
