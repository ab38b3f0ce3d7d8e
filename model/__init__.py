"""Grids, fields, physical schemes, ocean and atmosphere models, and the loop that runs them.

Build a grid, build a model on it from components such as `BetaPlane` and `WindStress`, and advance
the model with `Simulation`. Units are SI, except that angles are in degrees, temperature is in °C
and salinity is in g kg⁻¹. There are five models:

* `ShallowWaterModel` is one layer of ocean, with coasts and a sea floor.
* `HydrostaticModel` is a three-dimensional ocean with temperature, salinity and other tracers.
* `BarotropicModel` is a non-divergent atmosphere over the whole sphere.
* `SpectralShallowWaterModel` is one layer of atmosphere with gravity waves and orography.
* `PrimitiveEquationModel` is a dry atmosphere with levels.

Each folder imports only those before it: `core`, `regridding`, `grids`, `operators`, `boundaries`,
`fields`, `solvers`, `transforms`, `timesteppers`, `physics`, `models`, `io`, `simulation`. The
package builds on `undertow.kernels` and `undertow.ad`, and holds no derivative code.
"""

if __name__ != "undertow.model":
    raise ImportError(f"import this package as `undertow.model`, not `{__name__}`")

from . import released_paths  # noqa: F401
from .core.constants import DAY
from .core.locations import CENTER, CORNER, U_FACE, V_FACE, W_FACE
from .core.parameters import constant, parameter, prognostic
from .fields.field import Field
from .fields.time_series import TimeSeries, time_series
from .grids import LatitudeLongitudeGrid, RectilinearGrid
from .grids.coasts import barrier, connected_ocean
from .grids.gaussian import GaussianGrid
from .io.gathering import gather
from .io.output import NetCDFWriter
from .io.readers.gridded.fields import read_depth, read_field
from .io.readers.gridded.wind import read_wind_stress
from .io.readers.points.observations import read_observations
from .io.restarts import RestartWriter, load_restart, save_restart
from .models.hydrostatic.cd_scheme import CDScheme
from .models.hydrostatic.free_surface import ImplicitFreeSurface, SplitExplicitFreeSurface
from .models.hydrostatic.model import HydrostaticModel
from .models.hydrostatic.numerics import Numerics
from .models.shallow_water.model import ShallowWaterModel
from .models.spectral.one_layer import BarotropicModel, SpectralShallowWaterModel
from .models.spectral.primitive_model import PrimitiveEquationModel
from .physics.advection.centered import Centered
from .physics.advection.upwind import Upwind3
from .physics.advection.weno import WENO5
from .physics.closures.biharmonic_viscosity import BiharmonicViscosity
from .physics.closures.convective_adjustment import ConvectiveAdjustment
from .physics.closures.diffusivity import Diffusivity
from .physics.closures.freezing import Freezing
from .physics.closures.gent_mcwilliams import GentMcWilliams
from .physics.closures.held_suarez import HeldSuarez
from .physics.closures.hyperdiffusion import Hyperdiffusion
from .physics.closures.no_slip_floor import NoSlipFloor
from .physics.closures.tke import TKEMixing
from .physics.closures.vertical_mixing import VerticalMixing
from .physics.closures.viscosity import Viscosity
from .physics.coriolis import BetaPlane, FPlane, SphericalCoriolis
from .physics.drag import LinearDrag, QuadraticDrag
from .physics.forcing.relaxation import Relaxation
from .physics.forcing.restoring import SurfaceRestoring
from .physics.forcing.sponge import Sponge
from .physics.forcing.sunlight import Sunlight
from .physics.forcing.surface_flux import SurfaceFlux
from .physics.forcing.user_forcing import Forcing
from .physics.forcing.wind import WindStress
from .physics.protocol import diagnostic
from .physics.seawater.jmd95 import JMD95
from .physics.seawater.linear import LinearEquationOfState
from .physics.seawater.mdjwf import MDJWF
from .physics.seawater.nonlinear import NonlinearEquationOfState
from .physics.seawater.teos10 import TEOS10
from .regridding.interpolation import cell_means, regrid
from .simulation import Simulation, SimulationError
from .timesteppers.leapfrog import Leapfrog
from .transforms.spherical import from_spectral, to_spectral

__all__ = [
    "CENTER",
    "CORNER",
    "DAY",
    "JMD95",
    "MDJWF",
    "TEOS10",
    "U_FACE",
    "V_FACE",
    "WENO5",
    "W_FACE",
    "BarotropicModel",
    "BetaPlane",
    "BiharmonicViscosity",
    "CDScheme",
    "Centered",
    "ConvectiveAdjustment",
    "Diffusivity",
    "FPlane",
    "Field",
    "Forcing",
    "Freezing",
    "GaussianGrid",
    "GentMcWilliams",
    "HeldSuarez",
    "HydrostaticModel",
    "Hyperdiffusion",
    "ImplicitFreeSurface",
    "LatitudeLongitudeGrid",
    "Leapfrog",
    "LinearDrag",
    "LinearEquationOfState",
    "NetCDFWriter",
    "NoSlipFloor",
    "NonlinearEquationOfState",
    "Numerics",
    "PrimitiveEquationModel",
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
    "Sunlight",
    "SurfaceFlux",
    "SurfaceRestoring",
    "TKEMixing",
    "TimeSeries",
    "Upwind3",
    "VerticalMixing",
    "Viscosity",
    "WindStress",
    "barrier",
    "cell_means",
    "connected_ocean",
    "constant",
    "diagnostic",
    "from_spectral",
    "gather",
    "load_restart",
    "parameter",
    "prognostic",
    "read_depth",
    "read_field",
    "read_observations",
    "read_wind_stress",
    "regrid",
    "save_restart",
    "time_series",
    "to_spectral",
]
