"""Westerlies over the Earth's mountains. Which of them set the height of the air over Europe?"""

import numpy as np

from undertow.experiments import BoxMean, Experiment, datasets, dt_for
from undertow.kernels import CPU, Architecture
from undertow.model import (
    DAY,
    GaussianGrid,
    Hyperdiffusion,
    Relaxation,
    Simulation,
    SpectralShallowWaterModel,
    SphericalCoriolis,
    read_field,
)

ROTATION, GRAVITY = 7.292e-5, 9.80616


def experiment(
    days: float = 10,
    truncation: int = 42,
    speed: float = 20,
    relaxation_days: float = 5,
    orography: str | None = None,
    dt: float | None = None,
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build a shallow-water atmosphere that is relaxed towards steady westerlies.

    Parameters
    ----------
    days : float, default 10
        The length of the run, in days.
    truncation : int, default 42
        The triangular spectral truncation.
    speed : float, default 20
        The speed of the westerlies at the equator, in m s⁻¹.
    relaxation_days : float, default 5
        The time scale of the relaxation, in days.
    orography : str, optional
        A NetCDF file of surface elevation. By default ETOPO is fetched.
    dt : float, optional
        The time step, in s. By default it is well inside the stable limit.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 1 GB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the mean height of the surface over Europe during the last two days, in m.
    """
    if not relaxation_days > 0:
        raise ValueError(f"relaxation_days must be above 0, not {relaxation_days:g}")
    grid = GaussianGrid(arch, truncation)
    lat, rate = np.radians(grid.nodes()[0])[:, None], 1 / (relaxation_days * DAY)
    u = speed * np.cos(lat)
    eta = (grid.radius * ROTATION * speed + speed**2 / 2) * (1 / 3 - np.sin(lat) ** 2) / GRAVITY
    model = SpectralShallowWaterModel(
        grid,
        depth=8500,
        gravity=GRAVITY,
        orography=read_field(orography or datasets.fetch("etopo60.cdf"), "orography"),
        coriolis=SphericalCoriolis(ROTATION),
        hyperdiffusion=Hyperdiffusion(),
        forcing={"u": Relaxation(u, rate), "v": Relaxation(0, rate), "eta": Relaxation(eta, rate)},
    )
    model.set(u=u, eta=eta)
    return Experiment(
        title="Orography",
        simulation=Simulation(
            model,
            dt=dt_for(model) / 2 if dt is None else dt,  # the mountains quicken the wind
            stop_time=days * DAY,
            snapshots=snapshots,
        ),
        objective=BoxMean("eta", x=(0, 25), y=(43, 57), window=2 * DAY, name="height over Europe"),
        controls=("orography",),
        credit="" if orography else datasets.ETOPO_CREDIT,
    )
