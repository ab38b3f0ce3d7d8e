"""What each command does. Their docstrings are the command line's help."""

from __future__ import annotations

import inspect
import math
import time
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..kernels import CPU, CUDA, Distributed
from ..kernels.backends import cache
from ..model import DAY
from ..model.files import opened
from . import output, running, scripts, summaries
from .differences import check
from .experiment import Experiment
from .plotting.reports import pictures
from .sensitivities import sensitivity
from .tuning import tune

if TYPE_CHECKING:
    import xarray as xr

ARCHITECTURES = {"cpu": CPU, "cuda": CUDA}
GRADIENTS, CHECK, TUNING = "gradients.nc", "check.nc", "tuning.nc"


def _built(name: str, settings: dict[str, Any]) -> Experiment:
    if not isinstance(experiment := scripts.load(name)(**settings), Experiment):
        raise ValueError(f"`experiment(...)` in {name} must return an Experiment")
    return experiment


class _Job:
    """An experiment that is ready to run, and a folder in which it may write `files`."""

    def __init__(self, options: Namespace, *files: str) -> None:
        self._started, self._options = time.perf_counter(), options
        self._name, self._files = scripts.name_of(options.experiment), files
        self._once = options.ranks.once
        arch = options.arch and ARCHITECTURES[options.arch]()
        self.settings = scripts.settings_for(scripts.load(options.experiment), options.set, arch)
        if options.resume and options.overwrite:
            raise ValueError("choose one of --resume and --overwrite")
        if options.resume and not options.out:
            options.out = self._once(lambda: output.newest_folder(self._name, files[0]))
        self._once(lambda: output.require_writable(self.folder))
        self._once(self._require_none_lost)

        given = dict(self.settings)
        if options.ranks.count > 1 or options.partition:
            child = given.get("arch")
            arch = Distributed(child if isinstance(child, CPU | CUDA) else CPU(), options.partition)
            given |= {"arch": arch} if "arch" in given else {}
        self.experiment = _built(options.experiment, given)
        simulation, grid = self.experiment.simulation, self.experiment.simulation.model.grid
        if arch and type(grid.arch) is not type(arch):
            raise ValueError(
                f"{options.experiment} builds its grid on {grid.arch}; for --arch or MPI to "
                "choose, give its `experiment` a parameter `arch`, and build the grid on that"
            )
        size = " x ".join(map(str, (*grid.shape[:-2], *grid.tile.whole)[::-1]))
        where = "GPU" if isinstance(grid.arch.local, CUDA) else "CPU"
        where += f"s of {options.ranks.count} ranks" * (options.ranks.count > 1)
        steps = f"{simulation.steps_left} steps of {simulation.dt:.4g} s"
        print(f"{self.experiment.title}: {size} cells, {steps}, on the {where}", flush=True)

    @property
    def folder(self) -> Path:
        """Unless it is given or claimed, another command may take it meanwhile."""
        return self._options.out or output.unused_folder(self._name)

    def claim_folder(self) -> Path:
        """For a command that writes as it goes."""
        self._options.out = self._once(self._cleared_folder)
        return self.folder

    def _cleared_folder(self) -> Path:
        (folder := self.folder).mkdir(parents=True, exist_ok=True)
        for file in self._files if self._options.overwrite else ():
            (folder / file).unlink(missing_ok=True)
        return folder

    def _require_none_lost(self) -> None:
        options, found = self._options, [f for f in self._files if (self.folder / f).exists()]
        if found and not (options.overwrite or options.resume):
            resume = "carry on with --resume, " * (options.command in ("run", "tune"))
            raise FileExistsError(
                f"{self.folder / found[0]} exists; {resume}replace it with --overwrite, or choose "
                "another --out"
            )

    def finish(self, result: xr.Dataset | None = None, file: str | None = None) -> None:
        if self._options.ranks.rank:
            return
        folder, written = self.folder, {name for name in self._files if name != file}
        if result is not None:
            writers: dict[str, Any] = {file: output.as_netcdf(result)} if file else {}
            writers |= {
                name: draw for name, draw in pictures(result).items() if name.endswith(".png")
            }
            written.update(output.write_all(folder, writers))
        print(f"\nWrote {', '.join(sorted(written))} in {folder}")
        kernels = "{compiled} kernels compiled, {loaded} from the cache".format_map(
            cache.statistics
        )
        print(f"Time taken: {time.perf_counter() - self._started:.1f} s ({kernels})")


def show(options: Namespace) -> None:
    """list the gallery, or one experiment's settings and possible controls"""
    if options.experiment is None:
        for name in scripts.gallery_names():
            print(f"{name:<15}{inspect.getdoc(inspect.getmodule(scripts.load(name)))}")
        return
    settings = scripts.settings_for(scripts.load(options.experiment), ())
    experiment = _built(options.experiment, settings)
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
    output.write_all(file.parent, {file.name: lambda path: path.write_bytes(source.read_bytes())})
    print(f"Wrote {file}. Edit it, and then try `undertow list {file}`.")


def run_forward(options: Namespace) -> None:
    """run an experiment forward, writing its output and a restart"""
    if options.every is not None and not 0 < options.every < math.inf:
        raise ValueError(f"--every must be a positive number of days, not {options.every:g}")
    job = _Job(options, running.RESTART, running.OUTPUT, running.SETTINGS)
    experiment, simulation = job.experiment, job.experiment.simulation
    interval = options.every * DAY if options.every else simulation.stop_time / 10
    folder = job.folder if options.resume else job.claim_folder()
    J, window = running.run(
        experiment, folder, job.settings, interval, options.mean, options.resume
    )
    objective, model = experiment.objective, simulation.model
    over = f", over the last {window / DAY:g} days" if window else ""
    print(f"\nJ = {J:.8g} ({objective.labels(model)[0]}), the {objective.title(model)}{over}")
    job.finish()


def run_sensitivity(options: Namespace) -> None:
    """write the gradient of an experiment's objective as NetCDF and as maps"""
    job = _Job(options, GRADIENTS)
    result = sensitivity(
        job.experiment,
        bins=options.bins,
        check=not options.no_check,
        progress=True,
        settings=job.settings,
    )
    summaries.print_gradients(result)
    job.finish(result, GRADIENTS)


def run_check(options: Namespace) -> None:
    """compare the gradient with finite differences, over a sweep of steps"""
    job = _Job(options, CHECK)
    result = check(job.experiment, progress=True, settings=job.settings)
    summaries.print_check(result)
    job.finish(result, CHECK)
    if failed := result.control.to_numpy()[~result.passed.to_numpy()].tolist():
        raise ValueError(
            f"the check fails for {', '.join(failed)}. J may not be smooth there, as with a "
            "switch or an upwind scheme, or its derivative may be lost in round-off"
        )


def run_tuning(options: Namespace) -> None:
    """lower an experiment's objective by changing its controls"""
    job = _Job(options, TUNING)
    path = (job.folder if options.resume else job.claim_folder()) / TUNING
    history = tune(
        job.experiment, options.iterations, path=path, resume=options.resume, settings=job.settings
    )
    summaries.print_tuning(history)
    job.finish(history)


def plot(options: Namespace) -> None:
    """draw the pictures and animations of some results"""
    place = Path(options.results)
    if not place.exists() or place.suffix == ".py":
        place = output.newest_folder(scripts.name_of(options.results))
    known = (place / name for name in (running.OUTPUT, GRADIENTS, CHECK, TUNING))
    files = [file for file in known if file.exists()] if place.is_dir() else [place]
    if not files:
        raise FileNotFoundError(f"{place} holds no results")
    for file in files:
        with opened(file) as lazy:
            every = pictures(lazy.load())
        wanted = {
            n: w for n, w in every.items() if options.overwrite or not (file.parent / n).exists()
        }
        print(f"{file}: wrote {', '.join(output.write_all(file.parent, wanted)) or 'nothing'}")
        if kept := len(every) - len(wanted):
            print(f"  {kept} of its pictures exist; --overwrite draws them again")
