"""The climate of Held and Suarez. How does the jet depend on the constants of the forcing?"""

import math
from dataclasses import replace

import numpy as np

from undertow.experiments import BoxMean, Experiment, SpinUp
from undertow.kernels import CPU, Architecture
from undertow.model import (
    DAY,
    GaussianGrid,
    HeldSuarez,
    Hyperdiffusion,
    PrimitiveEquationModel,
    Simulation,
    SphericalCoriolis,
)

DAMPING_TIME = 23.25 * 3600  # of the shortest wave, which makes ∇⁴ 2e16 m⁴ s⁻¹ at T31


def experiment(
    days: float = 10,
    windows: int = 8,
    spin_up_days: float = 200,
    truncation: int = 31,
    levels: int = 12,
    dt: float | None = None,
    precision: str = "float64",
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build a dry atmosphere that is cooled towards a radiative equilibrium, and grows two jets.

    The flow is chaotic, so the gradient is a mean over short windows. It is the response of the jet
    within one window, and not that of the climate, which takes months to adjust.

    Parameters
    ----------
    days : float, default 10
        The length of each window, in days.
    windows : int, default 8
        How many windows to average the gradient over.
    spin_up_days : float, default 200
        How long the jets grow from rest before the first window, in days. It may be 0.
    truncation : int, default 31
        The triangular spectral truncation.
    levels : int, default 12
        The number of sigma levels.
    dt : float, optional
        The time step, in s. By default it is 1800 up to T31, and shorter beyond.
    precision : {"float64", "float32"}, default "float64"
        The precision of the fields.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 1 GB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the final eastward wind in the cores of the two jets, in m s⁻¹.
    """
    grid = GaussianGrid(arch, truncation, levels=levels, dtype=precision)
    model = PrimitiveEquationModel(
        grid,
        coriolis=SphericalCoriolis(),
        hyperdiffusion=Hyperdiffusion(DAMPING_TIME, power=2),
        closure=HeldSuarez(),
        temperature=288 + 0.1 * np.random.default_rng(0).normal(size=grid.shape),
    )
    north, south = (BoxMean("u", y=y, z=(0.15, 0.35)) for y in ((35, 55), (-55, -35)))
    return Experiment(
        title="Held-Suarez jets",
        simulation=Simulation(
            model,
            dt=3600 / max(2, math.ceil(truncation / 16)) if dt is None else dt,
            stop_time=days * DAY,
            snapshots=snapshots,
        ),
        objective=replace(0.5 * (north + south), name="eastward wind in the two jets"),
        controls=(
            "meridional_contrast",
            "vertical_contrast",
            "equator_temperature",
            "friction_rate",
            "cooling_rate",
            "surface_cooling_rate",
        ),
        spin_up=SpinUp(spin_up_days * DAY) if spin_up_days else None,
        windows=windows,
    )
