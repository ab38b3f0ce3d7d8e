"""Grids, fields, physics, the models, and running them."""

if __name__ != "undertow.model":
    raise ImportError(f"import this package as `undertow.model`, not `{__name__}`")

from .coasts import barrier, connected_ocean
from .coriolis import BetaPlane, FPlane, SphericalCoriolis
from .drag import LinearDrag, QuadraticDrag
from .fields import Field
from .files import read_depth, read_wind_stress
from .grids import CENTER, CORNER, U_FACE, V_FACE, LatitudeLongitudeGrid, RectilinearGrid
from .regridding import cell_means
from .shallow_water import ShallowWaterModel
from .simulation import DAY, Simulation, SimulationError
from .viscosity import Viscosity
from .wind import WindStress

__all__ = [
    "CENTER",
    "CORNER",
    "DAY",
    "U_FACE",
    "V_FACE",
    "BetaPlane",
    "FPlane",
    "Field",
    "LatitudeLongitudeGrid",
    "LinearDrag",
    "QuadraticDrag",
    "RectilinearGrid",
    "ShallowWaterModel",
    "Simulation",
    "SimulationError",
    "SphericalCoriolis",
    "Viscosity",
    "WindStress",
    "barrier",
    "cell_means",
    "connected_ocean",
    "read_depth",
    "read_wind_stress",
]
