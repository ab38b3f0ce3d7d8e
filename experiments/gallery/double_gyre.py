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
    resolution: float = 0.75,  # degrees
    depth: float = 1000,  # m
    wind: float = 0.1,  # the strongest stress, N m-2
    drag: float = 2e-3,  # m s-1
    viscosity: float = 5e3,  # m2 s-1
    dt: float | None = None,  # s; by default, just inside the stable limit
    snapshots: int | None = None,  # by default, as many as fit in 500 MB
    arch: Architecture = CPU(),
) -> Experiment:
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
