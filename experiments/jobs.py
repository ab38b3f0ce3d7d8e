"""What the commands that run an experiment share: building it, and a folder for its results."""

from __future__ import annotations

import contextlib
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..kernels import CPU, CUDA, Distributed
from ..kernels.backends import cache
from ..model.files import opened
from . import output, scripts
from .experiment import Experiment
from .plotting.reports import pictures

if TYPE_CHECKING:
    import xarray as xr

ARCHITECTURES = {"cpu": CPU, "cuda": CUDA}


def built(name: str, settings: dict[str, Any]) -> Experiment:
    if not isinstance(experiment := scripts.load(name)(**settings), Experiment):
        raise ValueError(f"`experiment(...)` in {name} must return an Experiment")
    return experiment


class Job:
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
        self._outdated = self._once(self._old_pictures)
        self.experiment = self._build(arch)
        self._announce()

    def _build(self, arch: Any) -> Experiment:
        """On the architecture that was asked for, if any, and across the ranks."""
        options, given = self._options, dict(self.settings)
        if options.ranks.count > 1 or options.partition:
            child = given.get("arch")
            arch = Distributed(child if isinstance(child, CPU | CUDA) else CPU(), options.partition)
            given |= {"arch": arch} if "arch" in given else {}
        experiment = built(options.experiment, given)
        grid = experiment.simulation.model.grid
        if arch and type(grid.arch) is not type(arch):
            raise ValueError(
                f"{options.experiment} builds its grid on {grid.arch}; for --arch or MPI to "
                "choose, give its `experiment` a parameter `arch`, and build the grid on that"
            )
        return experiment

    def _announce(self) -> None:
        simulation, ranks = self.experiment.simulation, self._options.ranks.count
        grid = simulation.model.grid
        size = " x ".join(map(str, (*grid.shape[:-2], *grid.tile.whole)[::-1]))
        where = "GPU" if isinstance(grid.arch.local, CUDA) else "CPU"
        where += f"s of {ranks} ranks" if ranks > 1 else ""
        steps = f"{simulation.steps_left} steps of {simulation.dt:.4g} s"
        print(f"{self.experiment.title}: {size} cells, {steps}, on the {where}", flush=True)

    @property
    def folder(self) -> Path:
        """Unless it is given or claimed, another command may take it meanwhile."""
        return self._options.out or output.unused_folder(self._name)

    @contextlib.contextmanager
    def claiming_folder(self, *, clear: bool = False) -> Iterator[Path]:
        """For a command that writes as it goes. It may `clear` what it is to overwrite."""

        def claim() -> tuple[Path, bool]:
            is_new = not (folder := self.folder).exists()
            folder.mkdir(parents=True, exist_ok=True)
            for file in self._files if clear and self._options.overwrite else ():
                (folder / file).unlink(missing_ok=True)
            return folder, is_new

        self._options.out, is_new = self._once(claim)
        try:
            yield self.folder
        finally:
            if is_new and not self._options.ranks.rank and not any(self.folder.iterdir()):
                self.folder.rmdir()

    def _old_pictures(self) -> set[str]:
        """Those of the results that this is to replace or carry on."""
        names: set[str] = set()
        for file in self._files:
            with contextlib.suppress(ValueError), opened(self.folder / file) as old:
                names.update(pictures(old))
        return names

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
        writers: dict[str, Any] = {}
        if result is not None:
            writers = {n: draw for n, draw in pictures(result).items() if n.endswith(".png")}
            ours = writers if self._options.overwrite else self._outdated
            for name in [n for n in writers if n not in ours and (folder / n).exists()]:
                print(f"{folder / name} exists, and is left as it is; --overwrite replaces it")
                del writers[name]
            writers |= {file: output.as_netcdf(result)} if file else {}
        written.update(output.write_all(folder, writers))
        for name in self._outdated - written if self._options.overwrite else ():
            (folder / name).unlink(missing_ok=True)
        print(f"\nWrote {', '.join(sorted(written))} in {folder}")
        kernels = "{compiled} kernels compiled, {loaded} from the cache".format_map(
            cache.statistics
        )
        print(f"Time taken: {time.perf_counter() - self._started:.1f} s ({kernels})")
