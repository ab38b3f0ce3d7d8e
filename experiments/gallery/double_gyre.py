"""Two wind-driven gyres in a closed basin. How does the eastward flow between them change?"""

import numpy as np

from undertow.experiments import Experiment, SectionTransport, dt_for
from undertow.kernels import CPU, Architecture
from undertow.model import (
    DAY,
    LatitudeLongitudeGrid,
    LinearDrag,
    ShallowWaterModel,
    Simulation,
    SphericalCoriolis,
    Viscosity,
    WindStress,
)


def experiment(
    days: float = 10,
    resolution: float = 0.75,
    depth: float = 1000,
    wind: float = 0.1,
    drag: float = 2e-3,
    viscosity: float = 5e3,
    dt: float | None = None,
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build a flat shallow-water basin from 0 to 30°E and 20 to 50°N, starting from rest.

    Parameters
    ----------
    days : float, default 10
        The length of the run, in days.
    resolution : float, default 0.75
        The size of a cell, in degrees. It is at most 5.
    depth : float, default 1000
        The depth of the basin, in m.
    wind : float, default 0.1
        The strongest wind stress, in N m⁻².
    drag : float, default 2e-3
        The linear bottom drag, in m s⁻¹.
    viscosity : float, default 5e3
        The horizontal viscosity, in m² s⁻¹.
    dt : float, optional
        The time step, in s. By default it is just inside the stable limit.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 500 MB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the eastward transport between the gyres over the last day, in Sv.
    """
    if not 1e-6 <= resolution <= 5:
        raise ValueError(f"resolution must be from 1e-6 to 5 degrees, not {resolution:g}")
    cells = round(30 / resolution)
    grid = LatitudeLongitudeGrid(arch, (cells, cells), longitude=(0, 30), latitude=(20, 50))
    model = ShallowWaterModel(
        grid,
        depth=depth,
        coriolis=SphericalCoriolis(),
        # Westerlies across the middle, and easterlies along the northern and southern walls.
        wind_stress=WindStress(taux=lambda lon, lat: wind * np.cos(2 * np.pi * (lat - 35) / 30)),
        drag=LinearDrag(drag),
        viscosity=Viscosity(viscosity),
        walls="no-slip",
    )
    return Experiment(
        title="Double gyre",
        simulation=Simulation(
            model,
            dt=dt_for(model) if dt is None else dt,
            stop_time=days * DAY,
            snapshots=snapshots,
            memory=None if snapshots else 500e6,
        ),
        # From the middle of one gyre to the middle of the other.
        objective=SectionTransport(5, (27.5, 42.5), window=DAY, name="transport between the gyres"),
        controls=("taux", "tauy", "depth", "drag", "viscosity"),
    )
