"""Time a year of the 4° world ocean on one core, with accelerated steps and with true ones."""

import dataclasses
from collections.abc import Iterator
from functools import partial

from undertow.experiments import Experiment
from undertow.experiments.gallery import global_ocean, levitus_fit
from undertow.kernels import CPU

from ..harness.report import Row, speedup
from ..harness.timing import best_times

YEAR, SAMPLE = 360, 15  # days; a year of true steps is scaled from the shorter run


def _run(experiment: Experiment) -> None:
    simulation = experiment.simulation
    dataclasses.replace(simulation, model=simulation.model.with_parameters()).run()


def forward_year() -> Iterator[Row]:
    """Compare `levitus-fit` with `global-ocean`, which has less physics and 48 times the steps."""
    fit = levitus_fit.experiment(YEAR, arch=CPU(1))
    plain = global_ocean.experiment(SAMPLE, arch=CPU(1))
    seconds = best_times({"fit": partial(_run, fit), "plain": partial(_run, plain)}, rounds=3)
    measure = "A forward year of levitus-fit on one core: speed-up over global-ocean"
    yield speedup(measure, seconds["fit"], seconds["plain"] * YEAR / SAMPLE, "global-ocean", "s")
