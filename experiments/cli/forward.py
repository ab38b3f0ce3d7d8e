"""`run` implements `undertow run`: a forward run into a folder from which it can be resumed."""

from __future__ import annotations

import dataclasses
import json
import logging
from pathlib import Path
from typing import Any

from undertow.experiments.core.progress import Progress
from undertow.experiments.experiment import Experiment
from undertow.model import DAY, NetCDFWriter, RestartWriter, Simulation, load_restart
from undertow.model.io.files import open_netcdf
from undertow.model.io.writers import replace_file

from .jobs import Job

log = logging.getLogger("undertow")

OUTPUT, RESTART, SETTINGS = "output.nc", "restart.nc", "settings.json"
# These options are stored with the settings, under keys that no parameter can have.
_EVERY, _MEAN, _FROM = "--every", "--mean", "--from"
_MAY_CHANGE_ON_RESUME = ("days", "snapshots", "arch", _EVERY, _MEAN, _FROM)


def run(
    job: Job, every: float | None, mean: bool, resume: bool
) -> tuple[float | None, float, float]:
    """Run the job's experiment forward, writing its output, restart and settings.

    `every` is the number of days between records. A resumed run keeps its stored `every` and `mean`
    unless they are given. Returns the objective J, or None if this part of the run has none, and
    the model times in seconds at which this part began and ended.
    """
    experiment, folder, run_on_root = job.experiment, job.folder, job.experiment.ranks.run_on_root
    stored = run_on_root(lambda: read_settings(folder)) if resume else {}
    _check_same_settings(job.settings, stored, folder)
    file, checksum = experiment.start_from, experiment._start.checksum
    origin = {_FROM: {"file": str(file), "checksum": checksum}} if file else {}
    if stored:
        _check_same_start(checksum, stored.get(_FROM, {}), folder)
    every, mean = every or stored.get(_EVERY), mean or stored.get(_MEAN, False)
    interval = every * DAY if every else experiment.simulation.stop_time / 10
    writers = (
        NetCDFWriter(folder / OUTPUT, interval, mean=mean),
        RestartWriter(folder / RESTART, interval),
    )
    is_from_restart = resume and run_on_root((folder / RESTART).exists)
    # A resumed run has its own state, so it needs no spin-up.
    start = experiment._start.planned() if is_from_restart else experiment.spun_up()
    simulation = experiment._start.move(experiment.simulation, start.model)
    model = simulation.model
    if is_from_restart:
        load_restart(model, folder / RESTART)
        was_killed_at_end = job.previous_run_was_killed and model.time == simulation.stop_time
        if not (simulation.steps_left or was_killed_at_end):
            raise ValueError(
                f"the run in {folder} has reached day {model.time / DAY:g} already; to go further, "
                "raise its length with --set days=..."
            )
    elif resume:
        run_on_root(lambda: _check_no_records(folder))
        log.info("%s has no restart yet, so the run starts from the beginning", folder)
    text = json.dumps(job.settings | {_EVERY: every, _MEAN: mean} | origin, default=str)
    replace_file(folder / SETTINGS, [text.encode()], experiment.ranks)

    since = model.time
    if not is_from_restart:
        run_on_root(lambda: (folder / OUTPUT).unlink(missing_ok=True))
    with Progress(simulation.steps_left, shown=not experiment.ranks.rank) as bar:
        bar.begin("forward run")
        callbacks: list[Any] = [*simulation.callbacks, *writers, bar.after_step]
        with_writers = dataclasses.replace(simulation, callbacks=callbacks)
        if _has_an_objective(experiment, simulation):
            return sum(map(float, experiment._run(with_writers))), since, model.time
        with_writers.run()
    return None, since, model.time


def _has_an_objective(experiment: Experiment, simulation: Simulation) -> bool:
    """Return whether J can be evaluated. A resumed run may start after every observation."""
    try:
        for _, term in experiment.objective.terms:
            term.tracker(simulation)
    except ValueError:
        return False
    return bool(simulation.steps_left)


def read_settings(folder: Path) -> dict[str, Any]:
    """Return the settings of the run in a folder, or none if it has not stored any."""
    try:
        return dict(json.loads(file.read_bytes())) if (file := folder / SETTINGS).exists() else {}
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{file} is damaged ({error}); delete it, and resume with the settings of the run"
        ) from None


def _check_same_settings(settings: dict[str, Any], stored: dict[str, Any], folder: Path) -> None:
    now = json.loads(json.dumps(settings, default=str))
    if changed := [k for k in stored if k not in _MAY_CHANGE_ON_RESUME and now.get(k) != stored[k]]:
        wanted = " ".join(f"--set {key}={stored[key]}" for key in changed)
        raise ValueError(f"the run in {folder} was made with {wanted}; give the same to resume it")


def _check_same_start(checksum: str | None, stored: dict[str, str], folder: Path) -> None:
    if checksum != stored.get("checksum"):
        how = f"with --from {stored['file']}, as that file was then" if stored else "without --from"
        raise ValueError(f"the run in {folder} was made {how}; do the same to resume it")


def _check_no_records(folder: Path) -> None:
    """Raise if starting again would lose any output but the initial state."""
    if (folder / OUTPUT).exists():
        with open_netcdf(folder / OUTPUT) as records:
            is_initial = records.sizes.get("time") == 1 and "time_bounds" not in records
        if not is_initial:
            raise FileNotFoundError(
                f"{folder} has output but no {RESTART} to resume from; start again with --overwrite"
            )
