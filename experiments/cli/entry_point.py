"""The `undertow` command: its options, and how it reports trouble."""

from __future__ import annotations

import argparse
import contextlib
import logging
import os
import re
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from undertow.kernels import KernelError
from undertow.kernels.extend import ALONE, Ranks, mpi
from undertow.model import SimulationError

from . import commands, scripts
from .jobs import ARCHITECTURES

_FORESEEN = ValueError, OSError, MemoryError, SimulationError, KernelError


def _pair(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)[x,](\d+)", text)):
        raise argparse.ArgumentTypeError(f"give the tiles along y and x, as in 2x3, not `{text}`")
    return int(match[1]), int(match[2])


def _parser() -> argparse.ArgumentParser:
    summary = "A differentiable ocean and atmosphere solver."
    parser = argparse.ArgumentParser(prog="undertow", description=summary)
    parser.add_argument("--version", action="version", version=f"undertow {version('undertow')}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    experiments = f"{', '.join(scripts.gallery_names())}, or your own script.py"

    def command(name: str, action: Callable[..., Any], *, runs: bool = True) -> Any:
        """Gives the function that adds more options."""
        subparser = subparsers.add_parser(name, help=action.__doc__, description=action.__doc__)
        subparser.set_defaults(action=action, resume=False, runs=runs)
        add = subparser.add_argument
        if runs:
            add("experiment", help=experiments)
            add("--arch", choices=ARCHITECTURES, help="default: what the script says")
            add("--out", type=Path, metavar="DIR", help="default: a new folder in results/")
            add("--partition", type=_pair, metavar="NYxNX", help="tiles, under MPI")
        if runs or name == "list":
            add("--set", action="append", default=[], metavar="KEY=VALUE", help="set a parameter")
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


def _ranks_for(argv: Sequence[str]) -> Ranks:
    """Processes that were started together share one run, if they have the same arguments."""
    if mpi.launched_ranks() == 1:
        return ALONE
    return mpi.world() if len(set(mpi.world().of_each(tuple(argv)))) == 1 else ALONE


def _carry_out(argv: Sequence[str], ranks: Ranks) -> None:
    with contextlib.ExitStack() as stack:
        if ranks.rank:
            nowhere = stack.enter_context(open(os.devnull, "w"))
            stack.enter_context(contextlib.redirect_stdout(nowhere))
        with contextlib.redirect_stderr(sys.stdout if ranks.rank else sys.stderr):
            options = _parser().parse_args(argv, argparse.Namespace(ranks=ranks))
        log = logging.getLogger("undertow")
        log.setLevel(logging.INFO)
        log.addHandler(notes := logging.StreamHandler(sys.stdout))
        stack.callback(log.removeHandler, notes)
        # A batch system's kill then clears up as Ctrl-C does.
        on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, on_terminate)
        stack.enter_context(warnings.catch_warnings(action="ignore" if ranks.rank else None))
        vars(warnings)["showwarning"] = _show_warning
        if options.runs or not ranks.rank:
            options.action(options)


def _explained(error: Exception, argv: Sequence[str]) -> str | None:
    """With its line, if it arose in the user's script. None for what may be a fault of ours."""
    is_foreseen = isinstance(error, _FORESEEN)
    cause = str(error) if is_foreseen else f"{type(error).__name__}: {error}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in argv]
    if frames and not isinstance(error, KernelError):
        return f"{frames[-1].filename}, line {frames[-1].lineno}: {cause}"
    return cause if is_foreseen or isinstance(error, SyntaxError) else None


def main(argv: Sequence[str] | None = None) -> int:
    argv, ranks = sys.argv[1:] if argv is None else argv, ALONE
    try:
        _carry_out(argv, ranks := _ranks_for(argv))
    except Exception as error:
        if os.environ.get("UNDERTOW_TRACEBACK") or not (cause := _explained(error, argv)):
            raise
        if ranks.should_report(error):
            print(f"undertow: error: {cause}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as error:
        hint = "; carry on with --resume" * (argv[0] in ("run", "tune"))
        if ranks.should_report(error):
            print(f"undertow: interrupted{hint}", file=sys.stderr)
        return 130
    return 0
