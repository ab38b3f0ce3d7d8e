"""The `undertow` command."""

from __future__ import annotations

import argparse
import json
import logging
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..kernels import CPU, CUDA, KernelError
from ..kernels.backends import cache
from ..model import DAY, SimulationError
from . import output, running, scripts
from .experiment import Experiment
from .sensitivities import sensitivity

if TYPE_CHECKING:
    import xarray as xr

_AGREEMENT = 1e-6
_ARCHITECTURES = {"cpu": CPU, "cuda": CUDA}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="undertow", description="A differentiable ocean solver.")
    parser.add_argument("--version", action="version", version=f"undertow {version('undertow')}")
    commands = parser.add_subparsers(dest="command", required=True)
    add = _add_command(commands, "run", _run_forward, "run an experiment forward")
    add("--every", type=float, metavar="DAYS", help="between records (default: a tenth of the run)")
    add("--mean", action="store_true", help="write means over that time, and not snapshots")
    add("--resume", action="store_true", help=f"carry on from the {running.RESTART} in --out")
    summary = "write the gradient of an experiment's objective as NetCDF and as maps"
    add = _add_command(commands, "sensitivity", _run_sensitivity, summary)
    add("--no-check", action="store_true", help="skip the finite-difference check")
    return parser


def _add_command(commands: Any, name: str, action: Callable[..., None], summary: str) -> Any:
    """One that takes an experiment. Gives the function that adds more options."""
    command = commands.add_parser(name, help=summary, description=summary)
    command.set_defaults(action=action)
    add = command.add_argument
    add("experiment", help=f"{', '.join(scripts.gallery_names())}, or your own script.py")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="override a parameter")
    add(
        "--out", type=Path, metavar="DIR", help="where to write (default: a new folder in results/)"
    )
    add("--arch", choices=_ARCHITECTURES, help="where to run (default: what the script says)")
    return add


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    log, notes = logging.getLogger("undertow"), logging.StreamHandler(sys.stdout)
    log.setLevel(logging.INFO)
    log.addHandler(notes)
    # A batch system's kill then clears up as Ctrl-C does.
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        started = time.perf_counter()
        options.action(options)
        kernels = "{compiled} kernels compiled, {loaded} from the cache".format_map(
            cache.statistics
        )
        print(f"Time taken: {time.perf_counter() - started:.1f} s ({kernels})")
    except (ValueError, OSError, MemoryError, SimulationError, KernelError) as error:
        if os.environ.get("UNDERTOW_TRACEBACK"):
            raise
        print(f"undertow: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("undertow: interrupted", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
        log.removeHandler(notes)
    return 0


def _set_up(options: argparse.Namespace) -> tuple[Experiment, dict[str, Any]]:
    """The experiment, and the settings that made it."""
    script = scripts.load(options.experiment)
    settings = scripts.settings_for(
        script, options.set, options.arch and _ARCHITECTURES[options.arch]()
    )
    output.require_writable(_folder(options))
    experiment = script(**settings)
    if not isinstance(experiment, Experiment):
        raise ValueError(f"`experiment(...)` in {options.experiment} must return an Experiment")
    simulation = experiment.simulation
    shape, arch = simulation.model.grid.shape, simulation.model.grid.arch
    if options.arch and not isinstance(arch, _ARCHITECTURES[options.arch]):
        raise ValueError(
            f"{options.experiment} builds its grid on {arch}; for --arch to choose, give its "
            "`experiment` a parameter `arch`, and build the grid on that"
        )
    steps = f"{simulation.steps_left} steps of {simulation.dt:.4g} s"
    size, where = " x ".join(map(str, shape[::-1])), "GPU" if isinstance(arch, CUDA) else "CPU"
    print(f"{experiment.title}: {size} cells, {steps}, on the {where}", flush=True)
    return experiment, settings


def _folder(options: argparse.Namespace) -> Path:
    return options.out or output.unused_folder(Path(options.experiment).stem)


def _run_forward(options: argparse.Namespace) -> None:
    if options.resume and not options.out:
        raise ValueError("--resume needs the folder of the run, as --out DIR")
    if options.every is not None and not 0 < options.every < math.inf:
        raise ValueError(f"--every must be a positive number of days, not {options.every:g}")
    experiment, _ = _set_up(options)
    objective, simulation, folder = experiment.objective, experiment.simulation, _folder(options)
    interval = options.every * DAY if options.every else simulation.stop_time / 10
    J, window = running.run(experiment, folder, interval, mean=options.mean, resume=options.resume)
    over = f", over the last {window / DAY:g} days" if window else ""
    print(f"\nJ = {J:.8g} ({objective.units}), the {objective.name}{over}")
    files = [name for name in (running.OUTPUT, running.RESTART) if (folder / name).exists()]
    print(f"\nWrote {', '.join(files)} in {folder}")


def _run_sensitivity(options: argparse.Namespace) -> None:
    experiment, settings = _set_up(options)
    result = sensitivity(experiment, check=not options.no_check, progress=True)
    result.attrs["settings"] = json.dumps(settings, default=str)
    _report(result)
    folder = _folder(options)
    files = output.write_results(result, folder)
    print(f"\nWrote {', '.join(file.name for file in files)} in {folder}")


def _report(result: xr.Dataset) -> None:
    J = float(result.J)
    print(f"\nJ = {J:.8g} ({result.J.units}), the {result.J.long_name}")
    gradients = {name: result[f"dJ_d{name}"] for name in result.controls.split()}
    for name, gradient in gradients.items():
        if not gradient.ndim:
            relative = f"; dlnJ/dln({name}) = {float(gradient * result[name]) / J:.4g}" if J else ""
            print(f"dJ/d{name} = {float(gradient):.8g} ({gradient.units}){relative}")
    checked = {name: g for name, g in gradients.items() if "check_adjoint" in g.attrs}
    if checked:
        print("\nFinite-difference check, along one direction in each control:")
        print(f"  {'control':<12}{'adjoint':>18}{'differences':>18}{'relative error':>16}")
    for name, g in checked.items():
        doubt = f"  above {_AGREEMENT:g}" if g.check_relative_error > _AGREEMENT else ""
        print(
            f"  {name:<12}{g.check_adjoint:>18.10g}{g.check_finite_difference:>18.10g}"
            f"{g.check_relative_error:>16.1e}{doubt}"
        )
