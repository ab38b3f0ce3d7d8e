"""4D-Var in a twin basin. Can its first state and a changing wind be found from a few gauges?"""

from typing import Any

import numpy as np

from undertow.experiments import (
    Control,
    Experiment,
    Misfit,
    Problem,
    VolumeTransport,
    observe,
)
from undertow.kernels import CPU, Architecture
from undertow.model import (
    DAY,
    BetaPlane,
    LinearDrag,
    RectilinearGrid,
    ShallowWaterModel,
    Simulation,
    Viscosity,
    WindStress,
)

L = 2000e3  # m
CONTROLS = [
    Control("eta", prior=0.05, correlation_length=250e3),
    Control(
        "taux", prior=0.03, correlation_length=500e3, interval=2 * DAY, correlation_time=2 * DAY
    ),
]


def experiment(
    days: float = 8,
    cells: int = 24,
    gauges: int = 30,
    noise: float = 0.005,
    seed: int = 0,
    dt: float | None = None,
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build a twin experiment on a 2000 km basin, whose truth is a sample of the priors.

    The controls are the initial sea level, and a correction to the eastward wind stress every two
    days. A quarter as many gauges again are held out.

    Parameters
    ----------
    days : float, default 8
        The length of the run, in days.
    cells : int, default 24
        The number of cells along each side.
    gauges : int, default 30
        The number of tide gauges that are fitted. Each is read daily, back from the end of the run.
    noise : float, default 0.005
        The standard deviation of the noise added to each reading, in m.
    seed : int, default 0
        The seed of the truth, the gauges' sites and the noise.
    dt : float, optional
        The time step, in s. By default it is `21600 / cells`.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 1 GB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the misfit to noisy sea levels from a run with the true controls.
    """
    if gauges < 1 or noise <= 0:
        raise ValueError(f"there must be a gauge and some noise, not {gauges} and {noise}")
    if gauges * days > 1e7:
        raise ValueError(f"{gauges} gauges over {days:g} days are more than 10,000,000 readings")
    model = ShallowWaterModel(
        RectilinearGrid(arch, (cells, cells), x=(0, L), y=(0, L)),
        depth=250,
        coriolis=BetaPlane(f0=7e-5, beta=2e-11),
        wind_stress=WindStress(lambda x, y: -0.1 * np.cos(2 * np.pi * y / L)),
        drag=LinearDrag(5e-4),
        viscosity=Viscosity(2e4),
        walls="no-slip",
    )

    def simulation(model: ShallowWaterModel) -> Simulation:
        step = 21600 / cells if dt is None else dt
        return Simulation(model, dt=step, stop_time=days * DAY, snapshots=snapshots)

    current = VolumeTransport(y=L / 4, x=(0, L / 6), window=DAY, name="western boundary current")
    priors = Problem(Experiment(simulation=simulation(model), objective=current, controls=CONTROLS))
    random = np.random.default_rng(seed)
    truth = priors.values(random.normal(size=priors.start.size))

    def misfit(count: int, name: str) -> Misfit:
        times = np.arange(days, 0, -1) * DAY
        x, y = np.tile(L * random.random((2, count)), len(times))
        table: dict[str, Any] = {"x": x, "y": y, "time": np.repeat(times, count)}
        exact = observe(simulation(model.with_parameters(**truth)), "eta", table)
        return Misfit("eta", table | {"value": random.normal(exact, noise)}, error=noise, name=name)

    return Experiment(
        title="Gyre 4D-Var",
        simulation=simulation(model),
        objective=misfit(gauges, "misfit to the gauges"),
        held_out=misfit(-(-gauges // 4), "misfit to other gauges"),
        predictions=current,
        controls=CONTROLS,
        iterations=60,
        truth=truth,
    )
