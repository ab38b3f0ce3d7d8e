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


def four_degree_grid(arch: Architecture) -> LatitudeLongitudeGrid:
    """Return the grid of MITgcm's global tutorials, with its sea floor."""
    return LatitudeLongitudeGrid(
        arch,
        (15, 40, 90),
        longitude=(0, 360),
        latitude=(-80, 80),
        z=-np.cumsum([0, *DZ]),
        depth=-datasets.four_degree("bathymetry")[0],
        thinnest=np.clip(50 / DZ, 0.05, 1),
        radius=6.37e6,
    )


def monthly(name: str) -> TimeSeries:
    """Return one of the monthly climatologies as a series that repeats every year."""
    mid_months = (15 + 30 * np.arange(12)) * DAY
    return TimeSeries(mid_months, datasets.four_degree(name), period=YEAR)


def freezing(x, y, z, t, state):  # type: ignore[no-untyped-def]
    """Stand in for sea ice, by smoothly warming water below freezing within a day or so."""
    excess = max(FREEZING - state.T, 0)
    return excess**3 / (excess**2 + 0.01) * (1 / DAY)


def experiment(
    days: float = 30,
    viscosity: float = 5e5,
    horizontal_diffusivity: float = 1e3,
    diffusivity: float = 3e-5,
    dt: float = 1800,
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build a 15-level world ocean from 80°S to 80°N, starting from rest in January.

    Parameters
    ----------
    days : float, default 30
        The length of the run, in days.
    viscosity : float, default 5e5
        The horizontal viscosity, in m² s⁻¹.
    horizontal_diffusivity : float, default 1e3
        The horizontal tracer diffusivity, in m² s⁻¹.
    diffusivity : float, default 3e-5
        The vertical diffusivity, in m² s⁻¹.
    dt : float, default 1800
        The time step, in s.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 800 MB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the Atlantic's northward transport above about 1000 m near 26°N, in Sv, over the last
        360 days or the whole of a shorter run.
    """
    T, S = (datasets.four_degree(name)[:15] for name in ("lev_t", "lev_s"))  # January
    model = HydrostaticModel(
        four_degree_grid(arch),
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
