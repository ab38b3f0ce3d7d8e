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
    speed: float = 20,  # of the westerlies at the equator, m s-1
    relaxation_days: float = 5,  # towards those westerlies
    orography: str | None = None,  # a NetCDF file; by default ETOPO
    dt: float | None = None,  # s; by default, well inside the stable limit
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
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
