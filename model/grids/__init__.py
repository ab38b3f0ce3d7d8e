"""Rectilinear, latitude-longitude and Gaussian grids, with their metrics, levels and tiles.

It may import `core` and `regridding`.
"""

from .base import Grid
from .rectilinear import RectilinearGrid
from .spherical import LatitudeLongitudeGrid, SphericalGrid
from .tiles import HALO

__all__ = ["HALO", "Grid", "LatitudeLongitudeGrid", "RectilinearGrid", "SphericalGrid"]
