"""A `Job` builds an experiment for a subcommand, and manages the folder for its results."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undertow.experiments.experiment import Experiment, start_to_be_replaced
from undertow.experiments.plots.reports import FORMATS, pictures
from undertow.experiments.plots.reports.page import REPORT
from undertow.experiments.results import folders
from undertow.kernels import CPU, CUDA, Distributed
from undertow.kernels.extend import cache, warn
from undertow.model.grids.tiles import TilingError
from undertow.model.io.files import open_netcdf
from undertow.model.io.locks import exclusive, lock_path

from . import scripts

if TYPE_CHECKING:
    import xarray as xr

ARCHITECTURES = {"cpu": CPU, "cuda": CUDA}


def build_cases(
    name: str, settings: dict[str, Any], start_from: Path | None = None
) -> list[Experiment]:
    """Call the `experiment` function of a gallery name or a script, which returns one or a list."""
    if start_from:
        with start_to_be_replaced():
            cases = build_cases(name, settings)
        return [dataclasses.replace(case, start_from=start_from) for case in cases]
    built = scripts.load(name)(**settings)
    cases = [*built] if isinstance(built, list | tuple) else [built]
    if not (cases and all(isinstance(case, Experiment) for case in cases)):
        raise ValueError(
            f"`experiment(...)` in {name} must return an Experiment, or a list of them"
        )
    return cases


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        if not any(folder.iterdir()):
            folder.rmdir()


def _png_pictures(result: xr.Dataset) -> dict[str, Callable[[Path], None]]:
    try:
        return {name: draw for name, draw in pictures(result).items() if not draw.is_extra}
    except Exception as error:
        warn(f"cannot draw the pictures: {type(error).__name__}: {error}")
        return {}


class Job:
    """An experiment that is built from the command's options, and the folder for its results.

    `files` are the names of the data files that the command will write. The constructor checks the
    options and the folder before it builds the model, so that mistakes are reported early. Under
    MPI, only rank 0 touches the folder.

    Attributes
    ----------
    experiment : Experiment
        The experiment, ready to run.
    cases : list of Experiment
        That and any others that the script returns, which only `tune` takes.
    settings : dict
        The arguments of the script's `experiment` function.
    folder : Path
        The results folder. It is set by `claim_folder`.
    previous_run_was_killed : bool
        Whether `claim_folder` found a stale lock file.
    """

    def __init__(self, options: Namespace, *files: str) -> None:
        self._started, self._options = time.perf_counter(), options
        self._name, self._files = scripts.results_name(options.experiment), files
        self._run_on_root = options.ranks.run_on_root
        arch = options.arch and ARCHITECTURES[options.arch]()
        self.settings = scripts.parse_settings(scripts.load(options.experiment), options.set, arch)
        if options.resume and options.overwrite:
            raise ValueError("choose one of --resume and --overwrite")
        if options.resume and not options.out:
            # A command that was killed before it wrote its first file leaves only a lock file.
            patterns = *files, *(lock_path(Path(file)).name for file in files)
            options.out = self._run_on_root(lambda: folders.newest_folder(self._name, *patterns))
        elif options.resume and not self._run_on_root(options.out.is_dir):
            raise FileNotFoundError(f"cannot resume in {options.out}: No such folder")
        self._run_on_root(lambda: folders.require_writable(options.out or folders.RESULTS))
        if options.out:
            self._run_on_root(lambda: self._check_no_overwrite(options.out))
        self.folder, self.previous_run_was_killed = Path(), False  # until the folder is claimed
        self._outdated: set[str] = set()
        self.cases = self._build(arch)
        self.experiment = self.cases[0]
        if options.out and self.experiment.start_from:
            self._run_on_root(self._check_start_is_kept)
        for case in self.cases:
            self._announce(case)

    def _check_start_is_kept(self) -> None:
        start = Path(self.experiment.start_from or "").expanduser()
        if start.resolve() in [self._options.out.resolve() / file for file in self._files]:
            raise ValueError(
                f"this run would replace {start}, from which it starts; choose another --out or, "
                "to take that run further, use --resume without --from"
            )

    def _build(self, arch: Any) -> list[Experiment]:
        """Build the cases on the requested architecture. Under MPI, a single one is distributed."""
        options, settings = self._options, dict(self.settings)
        if options.ranks.count > 1 or options.partition:
            child = settings.get("arch")
            arch = Distributed(child if isinstance(child, CPU | CUDA) else CPU(), options.partition)
            settings |= {"arch": arch} if "arch" in settings else {}
        # The ranks share out several cases whole, so those need not be large enough to tile.
        may_deal_out = (
            options.command == "tune" and options.ranks.count > 1 and not options.partition
        )
        try:
            cases = build_cases(options.experiment, settings, options.start_from)
        except TilingError:
            if not may_deal_out or len(cases := self._build_whole()) == 1:
                raise
            return cases
        if may_deal_out and len(cases) > 1:
            return self._build_whole()
        if len(cases) > 1 and options.command != "tune":
            raise ValueError(
                f"{options.experiment} gives {len(cases)} cases, and only `tune` takes several"
            )
        for grid in (case.simulation.model.grid for case in cases):
            if arch and type(grid.arch) is not type(arch):
                raise ValueError(
                    f"{options.experiment} builds its grid on {grid.arch}; for --arch or MPI to "
                    "choose, give its `experiment` a parameter `arch`, and build the grid on that"
                )
        return cases

    def _build_whole(self) -> list[Experiment]:
        if self._options.workers == 1:
            raise ValueError("under MPI the ranks share out the cases, so leave out --workers")
        return build_cases(self._options.experiment, self.settings, self._options.start_from)

    def _announce(self, experiment: Experiment) -> None:
        simulation, ranks = experiment.simulation, experiment.ranks.count
        grid = simulation.model.grid
        size = " x ".join(map(str, (*grid.shape[:-2], *grid.tile.whole)[::-1]))
        where = "GPU" if isinstance(grid.arch.local, CUDA) else "CPU"
        where += f"s of {ranks} ranks" if ranks > 1 else ""
        steps = f"{simulation.steps_left} steps of {simulation.dt:.5g} s"
        print(f"{experiment.title}: {size} cells, {steps}, on the {where}", flush=True)

    @contextlib.contextmanager
    def claim_folder(self, *, clear: bool = False) -> Iterator[Path]:
        """Create and lock the results folder for the length of a `with` block, and yield it.

        With `clear` and `--overwrite`, the job's files are deleted first. Folders that were created
        here are removed again if they stay empty.
        """
        with contextlib.ExitStack() as stack:
            self.folder, self.previous_run_was_killed = self._run_on_root(
                lambda: self._claim(stack, clear)
            )
            yield self.folder

    def _claim(self, stack: contextlib.ExitStack, clear: bool) -> tuple[Path, bool]:
        options = self._options
        parent = options.out or folders.RESULTS
        for missing in [path for path in (parent, *parent.parents) if not path.exists()][::-1]:
            stack.callback(_remove_if_empty, missing)
        parent.mkdir(parents=True, exist_ok=True)
        self.folder = folder = options.out or folders.new_folder(self._name)
        if not options.out:
            stack.callback(_remove_if_empty, folder)
        previous_run_was_killed = stack.enter_context(exclusive(folder))
        self._check_no_overwrite(folder)  # another command may have written there meanwhile
        folders.remove_unfinished(folder)
        self._outdated = self._outdated_pictures()
        for file in self._files if clear and options.overwrite else ():
            (folder / file).unlink(missing_ok=True)
        return folder, previous_run_was_killed

    def _outdated_pictures(self) -> set[str]:
        """Return the names of the pictures of the results that this job replaces or continues."""
        names: set[str] = set()
        for file in self._files:
            with contextlib.suppress(Exception), open_netcdf(self.folder / file) as old:
                names.update([REPORT], *(pictures(old, each) for each in FORMATS))
        return names

    def _check_no_overwrite(self, folder: Path) -> None:
        """Raise if one of the job's files exists, unless `--overwrite` or `--resume` is given."""
        options, found = self._options, [f for f in self._files if (folder / f).exists()]
        if found and not (options.overwrite or options.resume):
            resume = "carry on with --resume, " if options.command in ("run", "tune") else ""
            raise FileExistsError(
                f"{folder / found[0]} exists; {resume}replace it with --overwrite, or choose "
                "another --out"
            )

    def save(self, result: xr.Dataset) -> None:
        """Write the result as the first of the job's files."""
        self._run_on_root(
            lambda: folders.write(self.folder / self._files[0], folders.as_netcdf(result))
        )

    def finish(self, result: xr.Dataset | None = None) -> None:
        """Draw the pictures of a result that has been saved, and say what was written."""
        if self._options.ranks.rank:
            return
        folder, overwrite = self.folder, self._options.overwrite
        wanted = {} if result is None else _png_pictures(result)
        for name in self._outdated if overwrite else self._outdated & wanted.keys():
            (folder / name).unlink(missing_ok=True)
        for name in [n for n in wanted if not overwrite and (folder / n).exists()]:
            print(f"{folder / name} exists, and is left as it is; --overwrite replaces it")
            del wanted[name]
        written = *self._files, *folders.draw(folder, wanted)
        print(f"\nWrote {', '.join(sorted(written))} in {folder}")
        kernels = "{compiled} kernels compiled, {loaded} from the cache".format_map(
            cache.statistics
        )
        print(f"Time taken: {time.perf_counter() - self._started:.1f} s ({kernels})")
