"""The latitude-longitude grid, and the base class of all grids on a sphere."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from undertow.kernels import Architecture
from undertow.model.core.constants import EARTH_RADIUS
from undertow.model.core.types import FieldLike, Floats

from .building import BuiltGrid


class SphericalGrid(BuiltGrid):
    """A spherical grid has coordinates in degrees, on a sphere whose `radius` is in m."""

    is_spherical = True
    description = "a LatitudeLongitudeGrid or a GaussianGrid"
    axis_names = "lat", "lon"
    axis_attributes = (
        {"units": "degrees_north", "standard_name": "latitude"},
        {"units": "degrees_east", "standard_name": "longitude"},
    )
    radius: float

    def _cell_sizes(self, y: Floats) -> tuple[Floats, float, Floats]:
        dlat, dlon = np.radians(self.spacing)
        # Halo rows may lie past a pole. They are land, and only need lengths that are not zero.
        cosine = np.maximum(np.cos(np.radians(y)), 1e-6)
        area = self.radius**2 * dlon * 2 * np.sin(dlat / 2) * cosine
        return self.radius * dlon * cosine, float(self.radius * dlat), area

    def _curvature(self, y: Floats) -> Floats:
        curvature: Floats = np.tan(np.radians(np.clip(y, -89.999, 89.999))) / self.radius
        return curvature


class LatitudeLongitudeGrid(SphericalGrid):
    """A latitude-longitude grid is an Arakawa C grid with equal angular spacing on a sphere.

    Choose it for regional and near-global oceans. It must stop short of the poles. `u` lies on the
    western face of a cell, `v` on its southern face and `w` on its top face. Indices increase to
    the east and to the north, and levels are counted down from the surface.

    Parameters
    ----------
    arch : Architecture
        Where fields are stored and computed, such as `CPU()`.
    shape : tuple of int
        The number of cells: `(nlat, nlon)`, or `(nz, nlat, nlon)` for a grid with levels.
    longitude : tuple of float
        The western and eastern edges in degrees east, at most 360° apart.
    latitude : tuple of float
        The southern and northern edges in degrees north, strictly between -90 and 90.
    topology : tuple of str, optional
        "periodic" or "bounded" for `(latitude, longitude)`. Latitude must be bounded. By default,
        longitude is periodic if it spans 360°, and bounded otherwise.
    land : array_like, callable or xarray.DataArray, optional
        True on land: an array of shape `(nlat, nlon)`, or a function of `(longitude, latitude)` at
        the centres. A `DataArray` is averaged over each cell, which is land if at least half of it
        is. By default there is no land.
    z : array_like, optional
        The heights of the levels in m: `(-depth, 0)` for even levels, or all `nz + 1` faces in
        either order, with 0 at the surface. It is required if and only if the grid has levels.
    depth : float, array_like, callable or xarray.DataArray, optional
        The depth of the sea floor in m, positive down, for a grid with levels. It is a number, an
        array of shape `(nlat, nlon)`, a function of `(longitude, latitude)`, or a `DataArray`,
        which is averaged over each cell. Zero, negative and missing values are land. By default
        the floor is flat, at the bottom of the last level.
    thinnest : float or array_like, default 0.2
        The least thickness of a partial cell at the sea floor, as a fraction of its level, like
        MITgcm's `hFacMin`. Give one fraction in (0, 1], or one for each level from the surface
        down. A thinner cell is rounded to this fraction or to nothing.
    radius : float, default 6.37122e6
        The radius of the sphere in m.
    dtype : numpy.float64 or numpy.float32, default numpy.float64
        The precision of fields.

    Raises
    ------
    ValueError
        If an argument is invalid, if every cell is land, or if there are over 10,000 levels.
    MemoryError
        If a model on this grid would not fit in memory.

    See Also
    --------
    RectilinearGrid : The same kind of grid on a plane.
    GaussianGrid : A grid that covers the whole sphere, for the spectral models.

    Examples
    --------
    >>> from undertow.kernels import CPU
    >>> from undertow.model import LatitudeLongitudeGrid
    >>> grid = LatitudeLongitudeGrid(CPU(), (4, 12), longitude=(0, 360), latitude=(-60, 60))
    >>> grid.topology
    ('bounded', 'periodic')
    >>> lat, lon = grid.nodes()
    >>> lat.tolist()
    [-45.0, -15.0, 15.0, 45.0]
    """

    def __init__(
        self,
        arch: Architecture,
        shape: tuple[int, ...],
        *,
        longitude: tuple[float, float],
        latitude: tuple[float, float],
        topology: tuple[str, ...] | None = None,
        land: ArrayLike | Callable[..., ArrayLike] | None = None,
        z: ArrayLike | None = None,
        depth: FieldLike = None,
        thinnest: ArrayLike = 0.2,
        radius: float = EARTH_RADIUS,
        dtype: DTypeLike = np.float64,
    ) -> None:
        span = float(np.ptp(longitude))
        topology = topology or ("bounded", "periodic" if np.isclose(span, 360) else "bounded")
        if (
            np.abs(latitude).max() >= 90
            or span > 360.000001
            or "periodic" in topology[:-1]
            or not radius > 0
        ):
            raise ValueError(
                "a latitude-longitude grid needs walls short of the poles, at most 360° of "
                f"longitude and a positive radius, not latitude={latitude}, longitude={longitude}, "
                f"topology={topology}, radius={radius}"
            )
        vars(self).update(radius=float(radius))
        tile = self._init_surface(arch, shape, (latitude, longitude), topology, dtype)
        self._init_land_and_levels(arch, tile, shape, land, z, depth, thinnest)
