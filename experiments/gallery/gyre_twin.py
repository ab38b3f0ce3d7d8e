"""A twin of the double gyre. Can drag, viscosity and the wind be found from a few tide gauges?"""

from typing import Any

import numpy as np

from undertow.experiments import Control, Experiment, Misfit, observe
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


def mode(n: int) -> Any:
    """Return the wind pattern with `n` half waves from south to north, as a function of x, y."""
    return lambda x, y: np.cos(n * np.pi * y / L)


def true_wind(x: Any, y: Any) -> Any:
    """Return the eastward wind stress that tuning should recover, in N m⁻²."""
    return -0.1 * mode(2)(x, y) + 0.03 * mode(1)(x, y) - 0.02 * mode(3)(x, y)


TRUTH = {"drag": 5e-4, "viscosity": 2e4, "taux": true_wind}


def experiment(
    days: float = 20,
    cells: int = 24,
    gauges: int = 30,
    noise: float = 0.002,
    dt: float | None = None,
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build a twin experiment on a 2000 km basin, whose true controls are `TRUTH`.

    Parameters
    ----------
    days : float, default 20
        The length of the run, in days.
    cells : int, default 24
        The number of cells along each side.
    gauges : int, default 30
        The number of tide gauges. Each is read daily.
    noise : float, default 0.002
        The standard deviation of the noise added to each reading, in m.
    dt : float, optional
        The time step, in s. By default it is `21600 / cells`.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 1 GB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the misfit to sea levels from a run with the true values.
    """
    if gauges < 1 or noise < 0:
        raise ValueError(f"there must be a gauge and no negative noise, not {gauges} and {noise}")
    if gauges * days > 1e7:
        raise ValueError(f"{gauges} gauges over {days:g} days are more than 10,000,000 readings")
    model = ShallowWaterModel(
        RectilinearGrid(arch, (cells, cells), x=(0, L), y=(0, L)),
        depth=250,
        coriolis=BetaPlane(f0=7e-5, beta=2e-11),
        wind_stress=WindStress(lambda x, y: -0.05 * mode(2)(x, y)),
        drag=LinearDrag(1e-3),
        viscosity=Viscosity(1e4),
        walls="no-slip",
    )

    def simulation(model: ShallowWaterModel) -> Simulation:
        step = 21600 / cells if dt is None else dt
        return Simulation(model, dt=step, stop_time=days * DAY, snapshots=snapshots)

    # More of the gauges lie in the west, where the currents are.
    random = np.random.default_rng(0)
    sites, times = L * random.random((2, gauges)) ** [[2], [1]], np.arange(days, 0, -1) * DAY
    x, y = np.tile(sites, len(times))
    readings = {"x": x, "y": y, "time": np.repeat(times, gauges)}
    exact = observe(simulation(model.with_parameters(**TRUTH)), "eta", readings)
    return Experiment(
        title="Gyre twin",
        simulation=simulation(model),
        objective=Misfit(
            "eta", readings | {"value": random.normal(exact, noise)}, error=noise or 0.002
        ),
        controls=[
            Control("drag", log=True, bounds=(1e-5, 1e-2)),
            Control("viscosity", log=True, bounds=(1e3, 2e5)),
            Control("taux", patterns=[mode(n) for n in range(5)], scale=0.02),
        ],
        iterations=40,
        truth=TRUTH,
    )
