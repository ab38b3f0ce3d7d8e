"""Which steady change to the heat flux keeps the 4° ocean nearest to Levitus?"""

import dataclasses

import numpy as np

from undertow.experiments import Control, Experiment, Misfit, datasets
from undertow.experiments.gallery import global_ocean
from undertow.kernels import CPU, Architecture
from undertow.model import DAY


def experiment(
    days: float = 30,
    error: float = 0.1,
    prior: float = 50,
    dt: float = 1800,
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build the ocean of `global_ocean`, with a steady change to its heat flux as the control.

    Parameters
    ----------
    days : float, default 30
        The length of the run, in days.
    error : float, default 0.1
        The error of the observed mean temperature, in K.
    prior : float, default 50
        The expected size of the change to the heat flux, in W m⁻².
    dt : float, default 1800
        The time step, in s.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 800 MB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the misfit of the run's mean temperature to Levitus's, in the top two levels.
    """
    ocean = global_ocean.experiment(days, dt=dt, snapshots=snapshots, arch=arch)
    # Weight each month of the atlas by the number of the run's days that fall in it.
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
