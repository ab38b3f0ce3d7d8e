"""A small linear basin with tide gauges, whose least-squares answers NumPy can work out."""

import numpy as np

from undertow.experiments import Experiment, Misfit, observe
from undertow.kernels import CPU
from undertow.model import FPlane, RectilinearGrid, ShallowWaterModel, Simulation, WindStress

L, DT, ERROR = 6e5, 600, 2e-3


def basin(steps=6, depth=200, arch=CPU(), **parts):
    grid = RectilinearGrid(arch, (6, 6), x=(0, L), y=(0, L))
    parts = {"wind_stress": WindStress(0.1, 0.05), "coriolis": FPlane(1e-4)} | parts
    model = ShallowWaterModel(grid, depth=depth, linear=True, **parts)
    return Simulation(model, dt=DT, stop_time=steps * DT)


def gauges(count, seed=0):
    x, y, time = np.random.default_rng(seed).random((3, count))
    return {"x": L * x, "y": L * y, "time": 6 * DT * np.sort(time)}


def readings(simulation, table, **values):
    model = simulation.model.with_parameters(**values)
    return observe(Simulation(model, dt=DT, stop_time=simulation.stop_time), "eta", table)


def twin(controls, simulation=None, count=12, seed=0, truth=None, **options):
    """Return an experiment that fits noisy gauges, which its objective holds as a table."""
    simulation, table = simulation or basin(), gauges(count, seed)
    exact = readings(simulation, table, **truth or {"taux": 0.15, "tauy": -0.02})
    table["value"] = np.random.default_rng(seed + 100).normal(exact, ERROR)
    misfit = Misfit("eta", table, error=ERROR, name=f"gauges {seed}")
    return Experiment(simulation=simulation, objective=misfit, controls=controls, **options)


def linearised(experiment, changes):
    """Return the normalised response to each set of values, and the normalised innovations."""
    simulation, table = experiment.simulation, experiment.objective.observations
    base = readings(simulation, table)
    columns = [readings(simulation, table, **values) - base for values in changes]
    return np.transpose(columns) / ERROR, (table["value"] - base) / ERROR


UNIT_WINDS = [{"taux": 1.1}, {"tauy": 1.05}]
