"""Running an experiment forward, into a folder that it can be resumed from."""

from __future__ import annotations

import dataclasses
import json
import logging
from pathlib import Path
from typing import Any

from undertow.experiments.core.progress import Progress
from undertow.experiments.experiment import Experiment
from undertow.model import DAY, NetCDFWriter, RestartWriter, load_restart
from undertow.model.io.files import open_netcdf
from undertow.model.io.writers import replace_file

from .jobs import Job

log = logging.getLogger("undertow")

OUTPUT, RESTART, SETTINGS = "output.nc", "restart.nc", "settings.json"
_EVERY, _MEAN = "--every", "--mean"  # kept among the settings, where no parameter has such a name
_FREE_TO_CHANGE = ("days", "snapshots", "arch", _EVERY, _MEAN)


def run(job: Job, every: float | None, mean: bool, resume: bool) -> tuple[float | None, float]:
    """Gives J, if this part of the run has one, and the time at which this part began."""
    experiment, folder, once = job.experiment, job.folder, job.experiment.ranks.once
    simulation, model = experiment.simulation, experiment.simulation.model
    before = once(lambda: _stored_settings(folder)) if resume else {}
    _require_same(job.settings, before, folder)
    every, mean = every or before.get(_EVERY), mean or before.get(_MEAN, False)
    interval = every * DAY if every else simulation.stop_time / 10
    writers = (
        NetCDFWriter(folder / OUTPUT, interval, mean=mean),
        RestartWriter(folder / RESTART, interval),
    )
    is_from_restart = resume and once((folder / RESTART).exists)
    if is_from_restart:
        load_restart(model, folder / RESTART)
        was_all_but_done = job.follows_a_kill and model.time == simulation.stop_time
        if not (simulation.steps_left or was_all_but_done):
            raise ValueError(
                f"the run in {folder} has reached day {model.time / DAY:g} already; to go further, "
                "raise its length with --set days=..."
            )
    elif resume:
        once(lambda: _require_no_records(folder))
        log.info("%s has no restart yet, so the run starts from the beginning", folder)
    text = json.dumps(job.settings | {_EVERY: every, _MEAN: mean}, default=str)
    replace_file(folder / SETTINGS, [text.encode()], experiment.ranks)

    since = model.time
    if not is_from_restart:
        once(lambda: (folder / OUTPUT).unlink(missing_ok=True))
    with Progress(simulation.steps_left, shown=not experiment.ranks.rank) as bar:
        bar.begin("forward run")
        callbacks: list[Any] = [*simulation.callbacks, *writers, bar.after_step]
        writing = dataclasses.replace(simulation, callbacks=callbacks)
        if _has_an_objective(experiment):
            return sum(map(float, experiment.run(writing))), since
        writing.run()
    return None, since


def _has_an_objective(experiment: Experiment) -> bool:
    """A resumed run may have left every observation behind."""
    try:
        for _, term in experiment.objective.terms:
            term.tracker(experiment.simulation)
    except ValueError:
        return False
    return bool(experiment.simulation.steps_left)


def _stored_settings(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes())) if (file := folder / SETTINGS).exists() else {}
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{file} is damaged ({error}); delete it, and resume with the settings of the run"
        ) from None


def _require_same(settings: dict[str, Any], before: dict[str, Any], folder: Path) -> None:
    now = json.loads(json.dumps(settings, default=str))
    if changed := [k for k in before if k not in _FREE_TO_CHANGE and now.get(k) != before[k]]:
        wanted = " ".join(f"--set {key}={before[key]}" for key in changed)
        raise ValueError(f"the run in {folder} was made with {wanted}; give the same to resume it")


def _require_no_records(folder: Path) -> None:
    """The initial state alone can be written again."""
    if (folder / OUTPUT).exists():
        with open_netcdf(folder / OUTPUT) as records:
            is_initial = records.sizes.get("time") == 1 and "time_bounds" not in records
        if not is_initial:
            raise FileNotFoundError(
                f"{folder} has output but no {RESTART} to resume from; start again with --overwrite"
            )
