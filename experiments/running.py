"""Running an experiment forward, into a folder that it can be resumed from."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Any

from ..model import DAY, NetCDFWriter, RestartWriter, load_restart
from ..model.writers import replace_file
from .experiment import Experiment
from .progress import Progress

OUTPUT, RESTART, SETTINGS = "output.nc", "restart.nc", "settings.json"
_FREE_TO_CHANGE = ("days", "snapshots", "arch")


def run(
    experiment: Experiment,
    folder: Path,
    settings: dict[str, Any],
    interval: float,
    mean: bool,
    resume: bool,
) -> tuple[float, float]:
    """Gives J, and the time at which this part of the run began."""
    simulation, model = experiment.simulation, experiment.simulation.model
    if resume:
        load_restart(model, folder / RESTART)
        _require_same(settings, folder)
        if not simulation.steps_left:
            raise ValueError(
                f"the run in {folder} has reached day {model.time / DAY:g} already; to go further, "
                "raise its length with --set days=..."
            )
    else:
        replace_file(
            folder / SETTINGS, [json.dumps(settings, default=str).encode()], experiment.ranks
        )
    since = model.time
    # The output goes first, so that a restart is never ahead of it.
    writers = [
        NetCDFWriter(folder / OUTPUT, interval, mean=mean),
        RestartWriter(folder / RESTART, interval),
    ]
    with Progress(simulation.steps_left, shown=not experiment.ranks.rank) as bar:
        bar.begin("forward run")
        callbacks: list[Any] = [*simulation.callbacks, *writers, bar.after_step]
        terms = experiment.run(dataclasses.replace(simulation, callbacks=callbacks))
    return sum(map(float, terms)), since


def _require_same(settings: dict[str, Any], folder: Path) -> None:
    now = json.loads(json.dumps(settings, default=str))
    before = json.loads((folder / SETTINGS).read_bytes()) if (folder / SETTINGS).exists() else {}
    if changed := [k for k in before if k not in _FREE_TO_CHANGE and now.get(k) != before[k]]:
        wanted = " ".join(f"--set {key}={before[key]}" for key in changed)
        raise ValueError(f"the run in {folder} was made with {wanted}; give the same to resume it")
