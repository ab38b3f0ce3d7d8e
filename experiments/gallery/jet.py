"""An unstable westerly jet. Which upstream change most alters a vortex five days later?"""

import numpy as np
from scipy.integrate import cumulative_simpson

from undertow.experiments import BoxMean, Experiment, dt_for
from undertow.kernels import CPU, Architecture
from undertow.model import (
    DAY,
    GaussianGrid,
    Simulation,
    SpectralShallowWaterModel,
    SphericalCoriolis,
    Viscosity,
)

# The set-up is that of Galewsky, Scott and Polvani (2004).
SOUTH, NORTH = np.pi / 7, np.pi / 2 - np.pi / 7
ROTATION, GRAVITY = 7.292e-5, 9.80616


def experiment(
    days: float = 5,
    truncation: int = 85,
    speed: float = 80,  # of the jet's core, m s-1
    bump: float = 120,  # in the height, which sets off the instability, m
    viscosity: float = 1e5,  # m2 s-1
    dt: float | None = None,  # s; by default, well inside the stable limit
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    grid = GaussianGrid(arch, truncation)
    p = np.linspace(SOUTH, NORTH, 20001)[1:-1]
    u = speed * np.exp(4 / (NORTH - SOUTH) ** 2 + 1 / ((p - SOUTH) * (p - NORTH)))
    slope = -u * (2 * ROTATION * np.sin(p) * grid.radius + u * np.tan(p)) / GRAVITY

    lat, lon = np.meshgrid(*map(np.radians, grid.nodes()), indexing="ij")
    balanced = np.interp(lat, p, cumulative_simpson(slope, x=p, initial=0))
    balanced -= np.average(balanced, weights=grid.areas())
    east = (lon + np.pi) % (2 * np.pi) - np.pi
    hill = np.cos(lat) * np.exp(-((3 * east) ** 2) - (15 * (np.pi / 4 - lat)) ** 2)

    model = SpectralShallowWaterModel(
        grid,
        depth=10e3,
        gravity=GRAVITY,
        coriolis=SphericalCoriolis(ROTATION),
        viscosity=Viscosity(viscosity),
    )
    model.set(u=np.interp(lat, p, u), eta=balanced + bump * hill)
    return Experiment(
        title="Unstable jet",
        simulation=Simulation(
            model, dt=dt_for(model) if dt is None else dt, stop_time=days * DAY, snapshots=snapshots
        ),
        objective=BoxMean("vorticity", x=(226, 242), y=(46, 54), name="vorticity in the box"),
        controls=("vorticity", "eta"),
    )
