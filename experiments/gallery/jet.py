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
    speed: float = 80,
    bump: float = 120,
    viscosity: float = 1e5,
    dt: float | None = None,
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build a balanced jet on the sphere, with a bump that sets off its instability.

    Parameters
    ----------
    days : float, default 5
        The length of the run, in days.
    truncation : int, default 85
        The triangular spectral truncation.
    speed : float, default 80
        The speed of the jet's core, in m s⁻¹.
    bump : float, default 120
        The amplitude of the bump in the height, in m.
    viscosity : float, default 1e5
        The horizontal viscosity, in m² s⁻¹.
    dt : float, optional
        The time step, in s. By default it is well inside the stable limit.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 1 GB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the final mean vorticity in a box on the crest of a wave, in s⁻¹.
    """
    grid = GaussianGrid(arch, truncation)
    # The jet's profile on fine latitudes, and the slope of the height that balances it.
    phi = np.linspace(SOUTH, NORTH, 20001)[1:-1]
    u = speed * np.exp(4 / (NORTH - SOUTH) ** 2 + 1 / ((phi - SOUTH) * (phi - NORTH)))
    slope = -u * (2 * ROTATION * np.sin(phi) * grid.radius + u * np.tan(phi)) / GRAVITY

    lat, lon = np.meshgrid(*map(np.radians, grid.nodes()), indexing="ij")
    balanced = np.interp(lat, phi, cumulative_simpson(slope, x=phi, initial=0))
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
    model.set(u=np.interp(lat, phi, u), eta=balanced + bump * hill)
    return Experiment(
        title="Unstable jet",
        simulation=Simulation(
            model, dt=dt_for(model) if dt is None else dt, stop_time=days * DAY, snapshots=snapshots
        ),
        objective=BoxMean("vorticity", x=(226, 242), y=(46, 54), name="vorticity in the box"),
        controls=("vorticity", "eta"),
    )
