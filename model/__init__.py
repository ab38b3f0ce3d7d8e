"""Grids, fields, physics, the models, and running them."""

if __name__ != "undertow.model":
    raise ImportError(f"import this package as `undertow.model`, not `{__name__}`")

from .coasts import barrier, connected_ocean
from .constants import DAY
from .coriolis import BetaPlane, FPlane, SphericalCoriolis
from .drag import LinearDrag, QuadraticDrag
from .fields import Field
from .gathering import gather
from .grids import CENTER, CORNER, U_FACE, V_FACE, W_FACE, LatitudeLongitudeGrid, RectilinearGrid
from .hydrostatic.advection import WENO5, Centered, Upwind3
from .hydrostatic.forcing import Forcing, Sponge, SurfaceFlux, SurfaceRestoring
from .hydrostatic.free_surface import ImplicitFreeSurface, SplitExplicitFreeSurface
from .hydrostatic.mixing import ConvectiveAdjustment, Diffusivity, VerticalMixing
from .hydrostatic.model import HydrostaticModel
from .hydrostatic.momentum import BiharmonicViscosity
from .hydrostatic.seawater import LinearEquationOfState, NonlinearEquationOfState
from .output import NetCDFWriter
from .reading.gridded import read_depth, read_field
from .reading.observations import read_observations
from .reading.times import time_series
from .reading.wind import read_wind_stress
from .regridding import cell_means, regrid
from .restarts import RestartWriter, load_restart, save_restart
from .series import TimeSeries
from .shallow_water import ShallowWaterModel
from .simulation import Simulation, SimulationError
from .spectral.grid import GaussianGrid
from .spectral.models import BarotropicModel, SpectralShallowWaterModel
from .spectral.parts import Hyperdiffusion, Leapfrog, Relaxation
from .spectral.transforms import from_spectral, to_spectral
from .viscosity import Viscosity
from .wind import WindStress

__all__ = [
    "CENTER",
    "CORNER",
    "DAY",
    "U_FACE",
    "V_FACE",
    "WENO5",
    "W_FACE",
    "BarotropicModel",
    "BetaPlane",
    "BiharmonicViscosity",
    "Centered",
    "ConvectiveAdjustment",
    "Diffusivity",
    "FPlane",
    "Field",
    "Forcing",
    "GaussianGrid",
    "HydrostaticModel",
    "Hyperdiffusion",
    "ImplicitFreeSurface",
    "LatitudeLongitudeGrid",
    "Leapfrog",
    "LinearDrag",
    "LinearEquationOfState",
    "NetCDFWriter",
    "NonlinearEquationOfState",
    "QuadraticDrag",
    "RectilinearGrid",
    "Relaxation",
    "RestartWriter",
    "ShallowWaterModel",
    "Simulation",
    "SimulationError",
    "SpectralShallowWaterModel",
    "SphericalCoriolis",
    "SplitExplicitFreeSurface",
    "Sponge",
    "SurfaceFlux",
    "SurfaceRestoring",
    "TimeSeries",
    "Upwind3",
    "VerticalMixing",
    "Viscosity",
    "WindStress",
    "barrier",
    "cell_means",
    "connected_ocean",
    "from_spectral",
    "gather",
    "load_restart",
    "read_depth",
    "read_field",
    "read_observations",
    "read_wind_stress",
    "regrid",
    "save_restart",
    "time_series",
    "to_spectral",
]
