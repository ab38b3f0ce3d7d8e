"""A spun-up world ocean with eddies. What drives the Atlantic overturning, and how long before?"""

import numpy as np

from undertow.experiments import Experiment, Overturning, SpinUp, datasets
from undertow.experiments.gallery.global_ocean import YEAR, monthly
from undertow.experiments.gallery.levitus_fit import MOMENTUM_DT, tutorial_ocean
from undertow.kernels import CPU, Architecture
from undertow.model import (
    DAY,
    ConvectiveAdjustment,
    GentMcWilliams,
    Numerics,
    Simulation,
    Sponge,
    SurfaceRestoring,
)


def overflows(lon, lat, z):  # type: ignore[no-untyped-def]
    """Return the rate of restoring that stands in for the dense overflows of the Nordic Seas."""
    is_atlantic = (lon > 290) | (lon < 20)
    return is_atlantic * (z < -500) * np.clip((lat - 52) / 10, 0, 1) / (90 * DAY)


def experiment(
    days: float = 180,
    years: float = 20,
    window: float = 30,
    eddy_diffusivity: float = 1000,
    dt: float = 2880,
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build the 4° ocean of MITgcm's global tutorial, and spin it up from Levitus.

    The spin-up is accelerated, with one step a day, and is cached. The run that is differentiated
    takes true time steps, so its lags are physical. The grid cannot carry dense water over the
    sills from the Nordic Seas, so the deep subpolar Atlantic is restored to Levitus's annual mean.
    Without that, the overturning loses a third of its strength within ten years.

    Parameters
    ----------
    days : float, default 180
        The length of the differentiated run, which is the longest lag, in days.
    years : float, default 20
        The length of the spin-up, in years of 360 days. The upper ocean adjusts in this time, but
        the abyss takes centuries.
    window : float, default 30
        J is the mean over this many days at the end of the run.
    eddy_diffusivity : float, default 1000
        The diffusivity of the eddies, in m² s⁻¹.
    dt : float, default 2880
        The time step of the differentiated run, in s.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 1 GB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the Atlantic's northward transport above about 1000 m near 26°N, in Sv.
    """
    T, S = (
        datasets.four_degree(name).reshape(-1, 15, 40, 90).mean(0) for name in ("lev_t", "lev_s")
    )
    model = tutorial_ocean(
        arch,
        GentMcWilliams(np.full((15, 1, 1), float(eddy_diffusivity))),
        convection=ConvectiveAdjustment(1.0, ramp=1e-6),  # smooth, so that its onset has a gradient
        numerics=Numerics(stratification="below"),  # MITgcm's friction would need shorter steps
        heat_flux=monthly("ncep_qnet"),
        freshwater_flux=monthly("ncep_emp"),
        forcing={
            "T": [SurfaceRestoring(monthly("lev_sst"), 1 / (60 * DAY)), Sponge(T, overflows)],
            "S": [SurfaceRestoring(monthly("lev_sss"), 1 / (180 * DAY)), Sponge(S, overflows)],
        },
    )
    return Experiment(
        title="Atlantic overturning",
        simulation=Simulation(model, dt=dt, stop_time=days * DAY, snapshots=snapshots),
        spin_up=SpinUp(years * YEAR, dt=DAY, momentum_dt=MOMENTUM_DT),
        objective=Overturning(
            -45, 26, depth=1000, window=window * DAY, name="Atlantic overturning"
        ),
        controls=(
            "taux",
            "tauy",
            "heat_flux",
            "freshwater_flux",
            "eddy_diffusivity",
            "diffusivity",
        ),
        check=False,  # it would take several times as long as the gradient
        credit=datasets.FOUR_DEGREE_CREDIT,
    )
