"""The `undertow` command."""

from __future__ import annotations

import argparse
import json
import logging
import os
import signal
import sys
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from ..kernels import CPU, CUDA, KernelError
from ..kernels.backends import cache
from ..model import SimulationError
from . import output, scripts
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
    summary = "write the gradient of an experiment's objective as NetCDF and as maps"
    command = commands.add_parser("sensitivity", help=summary, description=summary)
    add = command.add_argument
    add("experiment", help=f"{', '.join(scripts.gallery_names())}, or your own script.py")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="override a parameter")
    add(
        "--out", type=Path, metavar="DIR", help="where to write (default: a new folder in results/)"
    )
    add("--arch", choices=_ARCHITECTURES, help="where to run (default: what the script says)")
    add("--no-check", action="store_true", help="skip the finite-difference check")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    log, notes = logging.getLogger("undertow"), logging.StreamHandler(sys.stdout)
    log.setLevel(logging.INFO)
    log.addHandler(notes)
    # A batch system's kill then clears up as Ctrl-C does.
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run_sensitivity(options)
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


def _run_sensitivity(options: argparse.Namespace) -> None:
    started = time.perf_counter()
    script = scripts.load(options.experiment)
    settings = scripts.settings_for(
        script, options.set, options.arch and _ARCHITECTURES[options.arch]()
    )
    name = Path(options.experiment).stem
    output.require_writable(options.out or output.unused_folder(name))
    experiment = script(**settings)
    if not isinstance(experiment, Experiment):
        raise ValueError(f"`experiment(...)` in {options.experiment} must return an Experiment")
    simulation = experiment.simulation
    (ny, nx), arch = simulation.model.grid.shape, simulation.model.grid.arch
    if options.arch and not isinstance(arch, _ARCHITECTURES[options.arch]):
        raise ValueError(
            f"{options.experiment} builds its grid on {arch}; for --arch to choose, give its "
            "`experiment` a parameter `arch`, and build the grid on that"
        )
    steps = f"{simulation.steps_left} steps of {simulation.dt:.4g} s"
    where = "GPU" if isinstance(arch, CUDA) else "CPU"
    print(f"{experiment.title}: {nx} x {ny} cells, {steps}, on the {where}", flush=True)

    result = sensitivity(experiment, check=not options.no_check, progress=True)
    result.attrs["settings"] = json.dumps(settings, default=str)
    _report(result)
    folder = options.out or output.unused_folder(name)
    files = output.write_results(result, folder)
    print(f"\nWrote {', '.join(file.name for file in files)} in {folder}")
    kernels = "{compiled} kernels compiled, {loaded} from the cache".format_map(cache.statistics)
    print(f"Time taken: {time.perf_counter() - started:.1f} s ({kernels})")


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
