"""Which steady change to the heat flux keeps the 4° ocean nearest to Levitus?"""

import dataclasses

import numpy as np

from undertow.experiments import Control, Experiment, Misfit, datasets
from undertow.experiments.gallery import global_ocean
from undertow.kernels import CPU, Architecture
from undertow.model import DAY


def experiment(
    days: float = 30,
    error: float = 0.1,  # of the observed mean temperature, K
    prior: float = 50,  # the expected size of the change, W m-2
    dt: float = 1800,  # s
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    ocean = global_ocean.experiment(days, dt=dt, snapshots=snapshots, arch=arch)
    # The atlas's monthly means, each for as many of the run's days as fall in that month.
    years, rest = divmod(days, 360)
    weights = 30 * years + np.clip(rest - 30 * np.arange(12), 0, 30)
    atlas = datasets.four_degree("lev_t").reshape(12, 15, 40, 90)
    observed = np.average(atlas, axis=0, weights=weights)
    observed = np.maximum(observed, global_ocean.FREEZING)

    def misfit(level: int, name: str) -> Misfit:
        only = np.where(np.arange(15)[:, None, None] == level, observed, np.nan)
        return Misfit("T", only, error=error, window=days * DAY, name=f"misfit in the {name} level")

    return dataclasses.replace(
        ocean,
        title="Heat flux",
        objective=misfit(0, "top") + misfit(1, "second"),
        controls=[Control("heat_flux", steady=True, prior=prior)],
        iterations=5,
    )
