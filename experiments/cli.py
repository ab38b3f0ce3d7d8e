"""The `undertow` command: its options, and how it reports trouble."""

from __future__ import annotations

import argparse
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..kernels import KernelError
from ..model import SimulationError
from . import commands, scripts


def _parser() -> argparse.ArgumentParser:
    summary = "A differentiable ocean and atmosphere solver."
    parser = argparse.ArgumentParser(prog="undertow", description=summary)
    parser.add_argument("--version", action="version", version=f"undertow {version('undertow')}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    experiments = f"{', '.join(scripts.gallery_names())}, or your own script.py"

    def command(name: str, action: Callable[..., Any], *, runs: bool = True) -> Any:
        """Gives the function that adds more options."""
        subparser = subparsers.add_parser(name, help=action.__doc__, description=action.__doc__)
        subparser.set_defaults(action=action, resume=False)
        add = subparser.add_argument
        if runs:
            add("experiment", help=experiments)
            add("--set", action="append", default=[], metavar="KEY=VALUE", help="set a parameter")
            add("--arch", choices=commands.ARCHITECTURES, help="default: what the script says")
            add("--out", type=Path, metavar="DIR", help="default: a new folder in results/")
        if name != "list":
            add("--overwrite", action="store_true", help="replace files that exist")
        return add

    add = command("list", commands.show, runs=False)
    add("experiment", nargs="?", help=experiments)
    add = command("new", commands.copy, runs=False)
    add("experiment", help="the one in the gallery to copy")
    add("file", nargs="?", type=Path, help="default: my_NAME.py")
    add = command("run", commands.run_forward)
    add("--every", type=float, metavar="DAYS", help="between records (default: a tenth of the run)")
    add("--mean", action="store_true", help="write means over that time, and not snapshots")
    add("--resume", action="store_true", help="carry on from the run in --out, or the newest")
    add = command("sensitivity", commands.run_sensitivity)
    add("--bins", type=int, default=10, help="in time, for forcing and lags (default: 10)")
    add("--no-check", action="store_true", help="skip the finite-difference check")
    command("check", commands.run_check)
    add = command("tune", commands.run_tuning)
    add("--iterations", type=int, help="the most in all (default: what the script says)")
    add("--resume", action="store_true", help="carry on from the search in --out, or the newest")
    add = command("plot", commands.plot, runs=False)
    add("results", help="a folder or a file of results, or an experiment, for its newest folder")
    return parser


def _show_warning(message: Warning | str, *_: Any) -> None:
    print(f"undertow: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    log, notes = logging.getLogger("undertow"), logging.StreamHandler(sys.stdout)
    log.setLevel(logging.INFO)
    log.addHandler(notes)
    # A batch system's kill then clears up as Ctrl-C does.
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            vars(warnings)["showwarning"] = _show_warning
            options.action(options)
    except (ValueError, OSError, MemoryError, SimulationError, KernelError) as error:
        if os.environ.get("UNDERTOW_TRACEBACK"):
            raise
        print(f"undertow: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        hint = "; carry on with --resume" * (options.command in ("run", "tune"))
        print(f"undertow: interrupted{hint}", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
        log.removeHandler(notes)
    return 0
