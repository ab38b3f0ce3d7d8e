"""Each function here implements one subcommand, and its docstring is that subcommand's help."""

from __future__ import annotations

import inspect
import math
from argparse import Namespace
from pathlib import Path

from undertow.experiments.analysis.differences import check
from undertow.experiments.analysis.sensitivities import sensitivity
from undertow.experiments.optimisation.tuning import tune
from undertow.experiments.plots.reports import pictures
from undertow.experiments.plots.reports.page import REPORT, report
from undertow.experiments.results import folders
from undertow.model import DAY
from undertow.model.io.files import open_netcdf

from . import doctor, forward, scripts, summaries
from .jobs import Job, build_cases

GRADIENTS, CHECK, TUNING = "gradients.nc", "check.nc", "tuning.nc"


def list_experiments(options: Namespace) -> None:
    """List the gallery, or one experiment's settings and possible controls."""
    if options.experiment is None:
        width = max(map(len, names := scripts.gallery_names()))
        for name in names:
            print(f"{name:<{width}}  {inspect.getdoc(inspect.getmodule(scripts.load(name)))}")
        return
    settings = scripts.parse_settings(scripts.load(options.experiment), options.set)
    experiment, *others = build_cases(options.experiment, settings)
    model, keys = experiment.simulation.model, [key for key in settings if key != "arch"]
    print(f"{experiment.title}\n\nJ is the {experiment.objective.title(model)}.")
    print(f"Controls: {', '.join(experiment.control_names)}")
    if others:
        print(f"Other cases: {', '.join(case.title for case in others)}")
    if spin_up := experiment.spin_up:
        print(f"Spin-up: {spin_up.duration / DAY:g} days")
    print(f"--set: {', '.join(f'{key}={settings[key]}' for key in keys)}\n\n{model!r}")


def copy_script(options: Namespace) -> None:
    """Copy a script from the gallery, to edit."""
    source = Path(inspect.getfile(scripts.load(options.experiment)))
    file = options.file or Path(f"my_{source.name}")
    if file.suffix != ".py":
        raise ValueError(f"the name of a script must end in .py, unlike {file}")
    if file.exists() and not options.overwrite:
        raise FileExistsError(f"{file} exists; replace it with --overwrite, or give another name")
    folders.write(file, lambda path: path.write_bytes(source.read_bytes()))
    print(f"Wrote {file}. Edit it, and then try `undertow list {file}`.")


def run_forward(options: Namespace) -> None:
    """Run an experiment forward, writing its output and a restart."""
    if options.every is not None and not 0 < options.every < math.inf:
        raise ValueError(f"--every must be a positive number of days, not {options.every:g}")
    job = Job(options, forward.RESTART, forward.OUTPUT, forward.SETTINGS)
    with job.claim_folder(clear=True):
        J, since, until = forward.run(job, options.every, options.mean, options.resume)
        summaries.print_objective(job.experiment, J, since, until, is_partial=options.resume)
        job.finish()


def run_sensitivity(options: Namespace) -> None:
    """Write the gradient of an experiment's objective as NetCDF and as maps."""
    job = Job(options, GRADIENTS)
    with job.claim_folder():
        result = sensitivity(
            job.experiment,
            bins=options.bins,
            check=job.experiment.check and not options.no_check,
            progress=True,
            settings=job.settings,
            windows=options.windows,
            workers=options.workers,
        )
        job.save(result)
        summaries.print_gradients(result)
        if not (job.experiment.check or options.no_check):
            print("This experiment leaves its finite-difference check to `undertow check`.")
        job.finish(result)


def run_check(options: Namespace) -> None:
    """Compare the gradient with finite differences, over a range of step sizes."""
    job = Job(options, CHECK)
    with job.claim_folder():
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
    """Minimise an experiment's objective by changing its controls."""
    names = "resume", "overwrite", "uncertainty", "hessian", "modes", "samples", "workers"
    job, choices = Job(options, TUNING), {name: getattr(options, name) for name in names}
    with job.claim_folder() as folder:
        history = tune(
            job.cases,
            options.iterations,
            path=folder / TUNING,
            settings=job.settings,
            **choices,
        )
        summaries.print_tuning(history)
        job.finish(history)


def plot(options: Namespace) -> None:
    """Draw the figures and animations of saved results, and write report.html."""
    location = Path(options.results)
    if not location.exists() or location.suffix == ".py":
        location = folders.newest_folder(scripts.results_name(options.results))
    known = (location / name for name in (GRADIENTS, TUNING, CHECK, forward.OUTPUT))
    files = [file for file in known if file.exists()] if location.is_dir() else [location]
    if not files:
        raise FileNotFoundError(f"{location} holds no results")
    folder, failures, results = files[0].parent, 0, []
    has_report = not options.overwrite and (folder / REPORT).exists()
    for file in files:
        with open_netcdf(file) as dataset:
            result = dataset.load()
        available = pictures(result, options.format)
        wanted = {
            name: draw
            for name, draw in available.items()
            if options.overwrite or not (folder / name).exists()
        }
        for picture in wanted.values():
            picture.keeps_image = not has_report
        written = folders.draw(folder, wanted)
        failures += len(wanted) - len(written)
        results.append((file.name, result, available))
        print(f"{file}: wrote {', '.join(written) or 'nothing'}")
        if kept := len(available) - len(wanted):
            print(f"  {kept} of its pictures exist; --overwrite draws them again")
    if has_report:
        print(f"{folder / REPORT} exists, and is left as it is; --overwrite replaces it")
    else:
        settings = forward.read_settings(folder) if folder / forward.OUTPUT in files else {}
        page = report(results, folder.resolve().name, settings)
        folders.write(folder / REPORT, lambda path: path.write_text(page, "utf-8"))
        print(f"Wrote {folder / REPORT}")
    if failures:
        raise ValueError(f"{failures} of the pictures could not be drawn")


def examine(options: Namespace) -> None:
    """Describe the installation, and compare a small gradient on the CPU and on each GPU."""
    doctor.examine(options.ranks)
