"""Grids, and the places in their cells."""

from .base import CENTER, CORNER, U_FACE, V_FACE, W_FACE, Grid, Location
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
