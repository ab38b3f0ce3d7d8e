"""Measure a misfit's cost per observation, with few and with many observation times."""

import dataclasses
from collections.abc import Iterator
from functools import partial

import numpy as np

from undertow import ad
from undertow.experiments import Experiment, Misfit
from undertow.experiments.gallery import double_gyre

from .harness.report import Row, multiple
from .harness.timing import best_times

FEW, MANY, DT = 500, 10_000, 600


def experiment(times: int) -> Experiment:
    """One observation in each step, on a grid so small that sampling is most of the work."""
    gyre = double_gyre.experiment(resolution=5, dt=DT)
    random = np.random.default_rng(0)
    table = {
        "x": random.uniform(0, 30, times),
        "y": random.uniform(20, 50, times),
        "time": DT * (np.arange(times) + random.random(times)),
        "value": random.normal(0, 0.01, times),
    }
    simulation = dataclasses.replace(gyre.simulation, stop_time=times * DT)
    return Experiment(simulation=simulation, objective=Misfit("eta", table), controls=["drag"])


def misfit() -> Iterator[Row]:
    """Time a misfit and its gradient for each observation, with few and with many."""
    experiments = {times: experiment(times) for times in (FEW, MANY)}
    for mode, wrap in (("value", lambda f: f), ("gradient", ad.grad)):
        calls = {n: partial(wrap(e.evaluate), e.control_values()) for n, e in experiments.items()}
        few, many = (1e6 * seconds / n for n, seconds in best_times(calls, rounds=3).items())
        measure = f"A misfit at {MANY:,} times, for each observation: {mode}"
        yield multiple(measure, many, few, f"{FEW} times", "µs")
