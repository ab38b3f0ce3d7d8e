"""What each command does. Their docstrings are the command line's help."""

from __future__ import annotations

import inspect
import math
from argparse import Namespace
from pathlib import Path

from undertow.experiments.analysis.differences import check
from undertow.experiments.analysis.sensitivities import sensitivity
from undertow.experiments.optimisation.tuning import tune
from undertow.experiments.plots.reports import pictures
from undertow.experiments.results import folders
from undertow.model.io.files import open_netcdf

from . import running, scripts, summaries
from .jobs import Job, built

GRADIENTS, CHECK, TUNING = "gradients.nc", "check.nc", "tuning.nc"


def show(options: Namespace) -> None:
    """list the gallery, or one experiment's settings and possible controls"""
    if options.experiment is None:
        for name in scripts.gallery_names():
            print(f"{name:<15}{inspect.getdoc(inspect.getmodule(scripts.load(name)))}")
        return
    settings = scripts.settings_for(scripts.load(options.experiment), options.set)
    experiment = built(options.experiment, settings)
    model, keys = experiment.simulation.model, [key for key in settings if key != "arch"]
    print(f"{experiment.title}\n\nJ is the {experiment.objective.title(model)}.")
    print(f"Controls: {', '.join(experiment.control_names)}")
    print(f"--set: {', '.join(f'{key}={settings[key]}' for key in keys)}\n\n{model!r}")


def copy(options: Namespace) -> None:
    """copy a script from the gallery, to edit"""
    source = Path(inspect.getfile(scripts.load(options.experiment)))
    file = options.file or Path(f"my_{source.name}")
    if file.suffix != ".py":
        raise ValueError(f"the name of a script must end in .py, unlike {file}")
    if file.exists() and not options.overwrite:
        raise FileExistsError(f"{file} exists; replace it with --overwrite, or give another name")
    folders.write(file, lambda path: path.write_bytes(source.read_bytes()))
    print(f"Wrote {file}. Edit it, and then try `undertow list {file}`.")


def run_forward(options: Namespace) -> None:
    """run an experiment forward, writing its output and a restart"""
    if options.every is not None and not 0 < options.every < math.inf:
        raise ValueError(f"--every must be a positive number of days, not {options.every:g}")
    job = Job(options, running.RESTART, running.OUTPUT, running.SETTINGS)
    with job.claiming_folder(clear=True):
        J, since = running.run(job, options.every, options.mean, options.resume)
        summaries.print_objective(job.experiment, J, since, is_partial=options.resume)
        job.finish()


def run_sensitivity(options: Namespace) -> None:
    """write the gradient of an experiment's objective as NetCDF and as maps"""
    job = Job(options, GRADIENTS)
    with job.claiming_folder():
        result = sensitivity(
            job.experiment,
            bins=options.bins,
            check=not options.no_check,
            progress=True,
            settings=job.settings,
        )
        job.save(result)
        summaries.print_gradients(result)
        job.finish(result)


def run_check(options: Namespace) -> None:
    """compare the gradient with finite differences, over a sweep of steps"""
    job = Job(options, CHECK)
    with job.claiming_folder():
        result = check(job.experiment, progress=True, settings=job.settings)
        job.save(result)
        summaries.print_check(result)
        job.finish(result)
    if failed := result.control.to_numpy()[~result.passed.to_numpy()].tolist():
        raise ValueError(
            f"the check fails for {', '.join(failed)}. J may not be smooth there, as with a "
            "switch or an upwind scheme, or its derivative may be lost in round-off"
        )


def run_tuning(options: Namespace) -> None:
    """lower an experiment's objective by changing its controls"""
    job, choices = Job(options, TUNING), {"resume": options.resume, "overwrite": options.overwrite}
    with job.claiming_folder() as folder:
        history = tune(
            job.experiment,
            options.iterations,
            path=folder / TUNING,
            settings=job.settings,
            **choices,
        )
        summaries.print_tuning(history)
        job.finish(history)


def plot(options: Namespace) -> None:
    """draw the pictures and animations of some results"""
    place = Path(options.results)
    if not place.exists() or place.suffix == ".py":
        place = folders.newest_folder(scripts.name_of(options.results))
    known = (place / name for name in (running.OUTPUT, GRADIENTS, CHECK, TUNING))
    files = [file for file in known if file.exists()] if place.is_dir() else [place]
    if not files:
        raise FileNotFoundError(f"{place} holds no results")
    failures = 0
    for file in files:
        with open_netcdf(file) as lazy:
            result = lazy.load()
        every = pictures(result)
        wanted = {
            n: w for n, w in every.items() if options.overwrite or not (file.parent / n).exists()
        }
        written = folders.draw(file.parent, wanted)
        failures += len(wanted) - len(written)
        print(f"{file}: wrote {', '.join(written) or 'nothing'}")
        if kept := len(every) - len(wanted):
            print(f"  {kept} of its pictures exist; --overwrite draws them again")
    if failures:
        raise ValueError(f"{failures} of the pictures could not be drawn")
