"""Running an experiment forward, into a folder that it can be resumed from."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from ..model import DAY, NetCDFWriter, RestartWriter, load_restart
from .experiment import Experiment
from .objectives import TimeMean
from .progress import Progress

OUTPUT, RESTART = "output.nc", "restart.nc"


def run(
    experiment: Experiment, folder: Path, interval: float, *, mean: bool, resume: bool
) -> tuple[float, float]:
    """Gives J, and the seconds that it is the mean over."""
    simulation, objective = experiment.simulation, experiment.objective
    model, stop_time = simulation.model, simulation.stop_time
    if resume:
        load_restart(model, folder / RESTART)
        if not simulation.steps_left:
            raise ValueError(
                f"the run in {folder} has reached day {model.time / DAY:g} already; to go further, "
                "raise its length with --set days=..."
            )
    elif found := [name for name in (OUTPUT, RESTART) if (folder / name).exists()]:
        raise FileExistsError(
            f"{folder / found[0]} exists; carry that run on with --resume, or choose another --out"
        )
    J, window = TimeMean(objective, model, stop_time), min(objective.window, stop_time - model.time)
    # The output goes first, so that a restart is never ahead of it.
    writers = [
        NetCDFWriter(folder / OUTPUT, interval, mean=mean),
        RestartWriter(folder / RESTART, interval),
    ]
    with Progress(simulation.steps_left, shown=True) as bar:
        bar.begin("forward run")
        callbacks: list[Any] = [*simulation.callbacks, J, *writers, bar.after_step]
        dataclasses.replace(simulation, callbacks=callbacks).run()
    return float(J.value), window
