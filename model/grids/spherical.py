"""Grids on a sphere."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from undertow.kernels import Architecture
from undertow.model.core.constants import EARTH_RADIUS
from undertow.model.core.types import Floats

from .building import BuiltGrid


class SphericalGrid(BuiltGrid):
    """Its coordinates are in degrees."""

    is_spherical = True
    description = "a LatitudeLongitudeGrid or a GaussianGrid"
    axis_names = "lat", "lon"
    axis_attributes = (
        {"units": "degrees_north", "standard_name": "latitude"},
        {"units": "degrees_east", "standard_name": "longitude"},
    )
    radius: float

    def _lengths(self, y: Floats) -> tuple[Floats, float, Floats]:
        dlat, dlon = np.radians(self.spacing)
        # Halo rows may lie past a pole. They are land, and only need lengths that are not zero.
        cosine = np.maximum(np.cos(np.radians(y)), 1e-6)
        area = self.radius**2 * dlon * 2 * np.sin(dlat / 2) * cosine
        return self.radius * dlon * cosine, float(self.radius * dlat), area

    def _curvature(self, y: Floats) -> Floats:
        curvature: Floats = np.tan(np.radians(np.clip(y, -89.999, 89.999))) / self.radius
        return curvature


class LatitudeLongitudeGrid(SphericalGrid):
    """Equal angles on a sphere, short of the poles. The edges are in degrees.

    It is periodic in longitude if that spans 360°, unless `topology` says otherwise. `land` is a
    boolean array or a function of `(longitude, latitude)`. Levels are as in `RectilinearGrid`.
    """

    def __init__(
        self,
        arch: Architecture,
        shape: tuple[int, ...],
        *,
        longitude: tuple[float, float],
        latitude: tuple[float, float],
        topology: tuple[str, ...] | None = None,
        land: ArrayLike | Callable[..., Any] | None = None,
        z: ArrayLike | None = None,
        depth: Any = None,
        thinnest: ArrayLike = 0.2,
        radius: float = EARTH_RADIUS,
        dtype: Any = np.float64,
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
        tile = self._build(arch, shape, (latitude, longitude), topology, dtype)
        self._fill(arch, tile, shape, land, z, depth, thinnest)
