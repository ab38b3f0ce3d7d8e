"""Rectilinear, latitude-longitude and Gaussian grids, with their metrics, levels and tiles.

It may import `core` and `regridding`.
"""

from undertow.model.core.locations import CENTER, CORNER, U_FACE, V_FACE, W_FACE, Location

from .base import Grid
from .rectilinear import RectilinearGrid
from .spherical import LatitudeLongitudeGrid, SphericalGrid
from .tiles import HALO

__all__ = [
    "CENTER",
    "CORNER",
    "HALO",
    "U_FACE",
    "V_FACE",
    "W_FACE",
    "Grid",
    "LatitudeLongitudeGrid",
    "Location",
    "RectilinearGrid",
    "SphericalGrid",
]
