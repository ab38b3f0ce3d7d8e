"""Small three-dimensional oceans. They share a grid's shape, and so their compiled kernels."""

import math
from dataclasses import dataclass

import numpy as np

from undertow.model import (
    CORNER,
    DAY,
    JMD95,
    WENO5,
    BetaPlane,
    BiharmonicViscosity,
    CDScheme,
    ConvectiveAdjustment,
    Diffusivity,
    Forcing,
    Freezing,
    GentMcWilliams,
    HydrostaticModel,
    ImplicitFreeSurface,
    LatitudeLongitudeGrid,
    LinearDrag,
    NonlinearEquationOfState,
    NoSlipFloor,
    Numerics,
    QuadraticDrag,
    RectilinearGrid,
    SphericalCoriolis,
    SplitExplicitFreeSurface,
    Sponge,
    Sunlight,
    SurfaceFlux,
    SurfaceRestoring,
    TimeSeries,
    TKEMixing,
    VerticalMixing,
    Viscosity,
    WindStress,
    diagnostic,
    operators,
    parameter,
    prognostic,
)

SHAPE, Z, DT = (4, 6, 8), [0, -50, -150, -400, -1000], 900


def rough_floor(shape=SHAPE):
    random = np.random.default_rng(0)
    return random.uniform(30, 1200, shape[1:]) * (random.random(shape[1:]) > 0.15)


def sphere(arch, shape=SHAPE, **options):
    options = {"topology": ("bounded", "periodic"), "depth": rough_floor(shape)} | options
    return LatitudeLongitudeGrid(arch, shape, longitude=(0, 16), latitude=(30, 42), z=Z, **options)


def plane(arch, **options):
    options = {"topology": ("periodic", "bounded"), "depth": rough_floor()} | options
    return RectilinearGrid(arch, SHAPE, x=(0, 8e5), y=(0, 9e5), z=Z, **options)


def _in_motion(random, shape=SHAPE):
    """The stratification is unstable in places."""
    T = np.reshape([16, 15, 10, 4], (4, 1, 1)) + random.normal(0, 1, shape)
    S, dye = random.normal(35, 0.1, shape), random.random(shape)
    u, v = random.normal(0, 0.2, (2, *shape))
    eta = random.normal(0, 0.1, shape[1:])
    return {"u": u, "v": v, "eta": eta, "tracers": {"T": T, "S": S, "dye": dye}}


def decay(x, y, z, t, state, decay_rate):
    return -decay_rate * state.dye * state.u**2 * (2 + math.sin(t / 3000 + x + y + z))


def busy_sphere(arch, dtype=float, grid=None, **changes):
    """Smooth parts only."""
    grid = grid or sphere(arch, dtype=dtype)
    random, shape = np.random.default_rng(1), (len(Z) - 1, *grid.whole.shape)

    def series(mean, spread):
        return TimeSeries([0, 2000, 5000], random.normal(mean, spread, (3, *shape[1:])), 8000)

    parts = {
        "coriolis": SphericalCoriolis(),
        "equation_of_state": NonlinearEquationOfState(),
        "free_surface": ImplicitFreeSurface(1e-15),
        "viscosity": Viscosity(1e4),
        "biharmonic_viscosity": BiharmonicViscosity(1e13),
        "walls": "no-slip",
        "horizontal_diffusivity": Diffusivity(1e3),
        "vertical_mixing": VerticalMixing(
            viscosity=0.1, diffusivity=random.uniform(0.01, 0.1, shape)
        ),
        "convection": ConvectiveAdjustment(1.0, ramp=1e-4),
        "drag": QuadraticDrag(),
        "wind_stress": WindStress(series(0, 0.1), random.normal(0, 0.1, shape[1:])),
        "heat_flux": series(0, 500),
        "freshwater_flux": random.normal(0, 1e-6, shape[1:]),
        "forcing": {
            "T": SurfaceRestoring(series(15, 2), 1 / DAY),
            "S": Sponge(34.0, random.random(shape) / DAY),
            "dye": [SurfaceFlux(1e-3), Forcing(decay, {"decay_rate": 1e-4})],
        },
    }
    return HydrostaticModel(grid, **_in_motion(random, shape) | parts | changes)


def busy_plane(arch, dtype=float, **changes):
    """The parts that `busy_sphere` lacks."""
    parts = {
        "coriolis": BetaPlane(),
        "advection": WENO5(),
        "free_surface": SplitExplicitFreeSurface(),
        "viscosity": Viscosity(1e4),
        "vertical_mixing": VerticalMixing(viscosity=0.1, diffusivity=0.01, explicit_viscosity=True),
        "drag": LinearDrag(),
    }
    state = _in_motion(np.random.default_rng(2))
    return HydrostaticModel(plane(arch, dtype=dtype), **state | parts | changes)


@dataclass
class Stirring:
    """A user's closure for either model: a viscosity from a field that remembers the vorticity."""

    length: object = parameter("m", "mixing length")
    rates: object = parameter("s-1", "a table that is not on the grid", default=(1e-4, 2e-4))
    enstrophy: object = prognostic("s-2", "remembered squared vorticity", default=1e-12)

    @diagnostic("s-2", "squared vorticity", CORNER)
    def squared_vorticity(self, k, j, i, grid, state):
        return operators.vorticity(k, j, i, grid, state.u, state.v) ** 2

    def horizontal_viscosity(self, k, j, i, grid, state):
        length, enstrophy = [operators.at(k, j, i, grid, f) for f in (self.length, state.enstrophy)]
        return length**2 * math.sqrt(enstrophy)

    def tendency(self, k, j, i, grid, state, name):
        if name == "enstrophy":
            source = operators.mean_x_c(k, j, i, grid, operators.mean_y_c, state.squared_vorticity)
            sink = operators.mean_x_c(k, j, i, grid, operators.mean_x_f, state.enstrophy)
            return self.rates[0] * source - 0.1 * self.rates[1] * sink


def stirring():
    return Stirring(lambda x, y, *_: 5e4 + 1e4 * np.sin(x + y))


def eddying_sphere(arch, dtype=float, grid=None):
    """The schemes of a coarse global model, with stable water so that slopes are smooth."""
    grid = grid or sphere(arch, dtype=dtype)
    random, shape = np.random.default_rng(4), (len(Z) - 1, *grid.whole.shape)
    state = _in_motion(random, shape)
    state["tracers"]["T"] = np.reshape([20, 15, 10, 4], (4, 1, 1)) + random.normal(0, 0.5, shape)
    eddies = GentMcWilliams(
        random.uniform(500, 2000, shape), isopycnal_diffusivity=700, max_slope=1e-3
    )
    return HydrostaticModel(
        grid,
        **state,
        equation_of_state=JMD95(),
        coriolis=SphericalCoriolis(),
        coriolis_scheme=CDScheme(),
        free_surface=ImplicitFreeSurface(1e-15),
        closure=(
            eddies,
            TKEMixing(tke=random.uniform(1e-3, 2e-3, shape)),
            NoSlipFloor(1e-3),
            Freezing(),
            stirring(),
        ),
        wind_stress=WindStress(*random.normal(0, 0.1, (2, *shape[1:]))),
        forcing={"T": Sunlight(200.0)},
        numerics=Numerics(
            stratification="below",
            pressure="hydrostatic",
            viscous_thickness="center",
            tracer_forcing="forward",
        ),
    )
