"""Grids, fields, physics, the models, and running them."""

if __name__ != "undertow.model":
    raise ImportError(f"import this package as `undertow.model`, not `{__name__}`")

from . import released_paths  # noqa: F401
from .core.constants import DAY
from .fields.field import Field
from .fields.time_series import TimeSeries
from .grids import CENTER, CORNER, U_FACE, V_FACE, W_FACE, LatitudeLongitudeGrid, RectilinearGrid
from .grids.coasts import barrier, connected_ocean
from .grids.gaussian import GaussianGrid
from .io.gathering import gather
from .io.output import NetCDFWriter
from .io.readers.gridded import read_depth, read_field
from .io.readers.observations import read_observations
from .io.readers.times import time_series
from .io.readers.wind import read_wind_stress
from .io.restarts import RestartWriter, load_restart, save_restart
from .models.hydrostatic.advection import WENO5, Centered, Upwind3
from .models.hydrostatic.forcing import Forcing, Sponge, SurfaceFlux, SurfaceRestoring
from .models.hydrostatic.free_surface import ImplicitFreeSurface, SplitExplicitFreeSurface
from .models.hydrostatic.mixing import ConvectiveAdjustment, Diffusivity, VerticalMixing
from .models.hydrostatic.model import HydrostaticModel
from .models.hydrostatic.momentum import BiharmonicViscosity
from .models.hydrostatic.seawater import LinearEquationOfState, NonlinearEquationOfState
from .models.shallow_water.model import ShallowWaterModel
from .models.spectral.models import BarotropicModel, SpectralShallowWaterModel
from .models.spectral.parts import Hyperdiffusion, Leapfrog, Relaxation
from .physics.closures.viscosity import Viscosity
from .physics.coriolis import BetaPlane, FPlane, SphericalCoriolis
from .physics.drag import LinearDrag, QuadraticDrag
from .physics.forcing.wind import WindStress
from .regridding.interpolation import cell_means, regrid
from .simulation import Simulation, SimulationError
from .transforms.spherical import from_spectral, to_spectral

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
