"""The 4° world ocean from Levitus, forced monthly. What drives the Atlantic overturning?"""

import numpy as np

from undertow.experiments import Experiment, Overturning, datasets
from undertow.kernels import CPU, Architecture
from undertow.model import (
    DAY,
    ConvectiveAdjustment,
    Diffusivity,
    HydrostaticModel,
    LatitudeLongitudeGrid,
    NonlinearEquationOfState,
    QuadraticDrag,
    Simulation,
    SphericalCoriolis,
    SurfaceRestoring,
    TimeSeries,
    VerticalMixing,
    Viscosity,
    WindStress,
)

DZ = np.array([50, 70, 100, 140, 190, 240, 290, 340, 390, 440, 490, 540, 590, 640, 690])  # m
YEAR = 360 * DAY
FREEZING = -1.9  # degC


def monthly(name: str) -> TimeSeries:
    mid_months = (15 + 30 * np.arange(12)) * DAY
    return TimeSeries(mid_months, datasets.four_degree(name), period=YEAR)


def freezing(x, y, z, t, state):  # type: ignore[no-untyped-def]
    """In place of sea ice: water that is too cold is warmed, smoothly, within a day or so."""
    excess = max(FREEZING - state.T, 0)
    return excess**3 / (excess**2 + 0.01) * (1 / DAY)


def experiment(
    days: float = 30,
    viscosity: float = 5e5,  # m2 s-1
    horizontal_diffusivity: float = 1e3,  # m2 s-1
    diffusivity: float = 3e-5,  # m2 s-1
    dt: float = 1800,  # s
    snapshots: int | None = None,  # by default, as many as fit in 800 MB
    arch: Architecture = CPU(),
) -> Experiment:
    grid = LatitudeLongitudeGrid(
        arch,
        (15, 40, 90),
        longitude=(0, 360),
        latitude=(-80, 80),
        z=-np.cumsum([0, *DZ]),
        depth=-datasets.four_degree("bathymetry")[0],
        thinnest=np.clip(50 / DZ, 0.05, 1),
        radius=6.37e6,
    )
    T, S = (datasets.four_degree(name)[:15] for name in ("lev_t", "lev_s"))  # January
    model = HydrostaticModel(
        grid,
        tracers={"T": np.maximum(T, FREEZING), "S": S},
        equation_of_state=NonlinearEquationOfState(),
        coriolis=SphericalCoriolis(),
        wind_stress=WindStress(monthly("trenberth_taux"), monthly("trenberth_tauy")),
        heat_flux=monthly("ncep_qnet"),
        freshwater_flux=monthly("ncep_emp"),
        forcing={
            "T": [SurfaceRestoring(monthly("lev_sst"), rate=1 / (60 * DAY)), freezing],
            "S": SurfaceRestoring(monthly("lev_sss"), rate=1 / (180 * DAY)),
        },
        viscosity=Viscosity(viscosity),
        walls="no-slip",
        drag=QuadraticDrag(1e-3),
        horizontal_diffusivity=Diffusivity(horizontal_diffusivity),
        vertical_mixing=VerticalMixing(
            viscosity=1e-3, diffusivity=diffusivity, explicit_viscosity=True
        ),
        convection=ConvectiveAdjustment(1.0, ramp=1e-6),
        density=1035.0,
    )
    return Experiment(
        title="Global ocean",
        simulation=Simulation(
            model,
            dt=dt,
            stop_time=days * DAY,
            snapshots=snapshots,
            memory=None if snapshots else 800e6,
        ),
        objective=Overturning(-45, 26, depth=1000, window=YEAR, name="Atlantic overturning"),
        controls=("T", "S", "taux", "tauy", "heat_flux", "diffusivity"),
        credit=datasets.FOUR_DEGREE_CREDIT,
    )
