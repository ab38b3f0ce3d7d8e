"""The module paths of release 0.1.0, which its pickles name. New code should not use them."""

from undertow.kernels.extend import alias_module

from .core.parameters import Parameter
from .fields.field import Field
from .fields.time_series import TimeSeries, time_series
from .grids.coasts import barrier, connected_ocean
from .grids.gaussian import GaussianGrid
from .grids.harmonics import Harmonics
from .grids.metrics import LevelMetrics, Metrics
from .io.gathering import gather
from .io.output import NetCDFWriter
from .io.readers.gridded.fields import read_depth, read_field
from .io.readers.gridded.wind import read_wind_stress
from .io.readers.points.observations import read_observations
from .io.restarts import RestartWriter, load_restart, save_restart
from .models.hydrostatic.free_surface import ImplicitFreeSurface, SplitExplicitFreeSurface
from .models.hydrostatic.model import HydrostaticModel
from .models.shallow_water.model import ShallowWaterModel
from .models.spectral.one_layer import BarotropicModel, SpectralShallowWaterModel
from .physics.advection.centered import Centered
from .physics.advection.upwind import Upwind3
from .physics.advection.weno import WENO5
from .physics.closures.biharmonic_viscosity import BiharmonicViscosity
from .physics.closures.convective_adjustment import ConvectiveAdjustment
from .physics.closures.diffusivity import Diffusivity
from .physics.closures.hyperdiffusion import Hyperdiffusion
from .physics.closures.vertical_mixing import VerticalMixing
from .physics.closures.viscosity import Viscosity
from .physics.coriolis import BetaPlane, FPlane, SphericalCoriolis
from .physics.drag import LinearDrag, QuadraticDrag
from .physics.forcing.relaxation import Relaxation
from .physics.forcing.restoring import SurfaceRestoring
from .physics.forcing.sponge import Sponge
from .physics.forcing.surface_flux import SurfaceFlux
from .physics.forcing.user_forcing import Forcing
from .physics.forcing.wind import WindStress
from .physics.seawater.linear import LinearEquationOfState
from .physics.seawater.nonlinear import NonlinearEquationOfState
from .regridding.interpolation import cell_means, regrid
from .timesteppers.leapfrog import Leapfrog
from .transforms.spherical import from_spectral, to_spectral

alias_module("model.coasts", barrier=barrier, connected_ocean=connected_ocean)
alias_module(
    "model.coriolis", BetaPlane=BetaPlane, FPlane=FPlane, SphericalCoriolis=SphericalCoriolis
)
alias_module("model.drag", LinearDrag=LinearDrag, QuadraticDrag=QuadraticDrag)
alias_module("model.fields", Field=Field)
alias_module("model.gathering", gather=gather)
alias_module("model.hydrostatic.advection", Centered=Centered, Upwind3=Upwind3, WENO5=WENO5)
alias_module(
    "model.hydrostatic.forcing",
    Forcing=Forcing,
    Sponge=Sponge,
    SurfaceFlux=SurfaceFlux,
    SurfaceRestoring=SurfaceRestoring,
)
alias_module(
    "model.hydrostatic.free_surface",
    ImplicitFreeSurface=ImplicitFreeSurface,
    SplitExplicitFreeSurface=SplitExplicitFreeSurface,
)
alias_module(
    "model.hydrostatic.mixing",
    ConvectiveAdjustment=ConvectiveAdjustment,
    Diffusivity=Diffusivity,
    VerticalMixing=VerticalMixing,
)
alias_module("model.hydrostatic.model", HydrostaticModel=HydrostaticModel)
alias_module("model.hydrostatic.momentum", BiharmonicViscosity=BiharmonicViscosity)
alias_module(
    "model.hydrostatic.seawater",
    LinearEquationOfState=LinearEquationOfState,
    NonlinearEquationOfState=NonlinearEquationOfState,
)
alias_module("model.metrics", LevelMetrics=LevelMetrics, Metrics=Metrics)
alias_module("model.output", NetCDFWriter=NetCDFWriter)
alias_module("model.parameters", Parameter=Parameter)
alias_module("model.reading.gridded", read_depth=read_depth, read_field=read_field)
alias_module("model.reading.observations", read_observations=read_observations)
alias_module("model.reading.times", time_series=time_series)
alias_module("model.reading.wind", read_wind_stress=read_wind_stress)
alias_module("model.regridding", cell_means=cell_means, regrid=regrid)
alias_module(
    "model.restarts",
    RestartWriter=RestartWriter,
    load_restart=load_restart,
    save_restart=save_restart,
)
alias_module("model.series", TimeSeries=TimeSeries)
alias_module("model.shallow_water", ShallowWaterModel=ShallowWaterModel)
alias_module("model.spectral.grid", GaussianGrid=GaussianGrid)
alias_module("model.spectral.harmonics", Harmonics=Harmonics)
alias_module(
    "model.spectral.models",
    BarotropicModel=BarotropicModel,
    SpectralShallowWaterModel=SpectralShallowWaterModel,
)
alias_module(
    "model.spectral.parts", Hyperdiffusion=Hyperdiffusion, Leapfrog=Leapfrog, Relaxation=Relaxation
)
alias_module("model.spectral.transforms", from_spectral=from_spectral, to_spectral=to_spectral)
alias_module("model.viscosity", Viscosity=Viscosity)
alias_module("model.wind", WindStress=WindStress)
