"""`main` parses the arguments of the `undertow` command, runs a subcommand and reports errors."""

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

from undertow.experiments.optimisation.uncertainty import HESSIANS
from undertow.experiments.plots.reports import FORMATS
from undertow.kernels import KernelError
from undertow.kernels.extend import SINGLE_PROCESS, Ranks, mpi
from undertow.model import SimulationError

from . import commands, scripts
from .jobs import ARCHITECTURES

# These are reported in one line. Other errors may be bugs in Undertow, and keep their traceback.
_USER_ERRORS = ValueError, OSError, MemoryError, SimulationError, KernelError


def _parse_partition(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)[x,](\d+)", text)):
        raise argparse.ArgumentTypeError(f"give the tiles along y and x, as in 2x3, not `{text}`")
    return int(match[1]), int(match[2])


def _parser() -> argparse.ArgumentParser:
    summary = "A differentiable ocean and atmosphere solver."
    parser = argparse.ArgumentParser(prog="undertow", description=summary)
    parser.add_argument("--version", action="version", version=f"undertow {version('undertow')}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    experiments = f"{', '.join(scripts.gallery_names())}, or your own script.py"

    def command(
        name: str, action: Callable[[argparse.Namespace], None], *, runs: bool = True
    ) -> Callable[..., argparse.Action]:
        """Add a subcommand, which `runs` an experiment or not, and return its `add_argument`."""
        subparser = subparsers.add_parser(name, help=action.__doc__, description=action.__doc__)
        subparser.set_defaults(action=action, resume=False, runs=runs)
        add = subparser.add_argument
        if runs:
            add("experiment", help=experiments)
            add("--arch", choices=ARCHITECTURES, help="where to run (default: from the script)")
            add(
                "--out",
                type=Path,
                metavar="DIR",
                help="where to write (default: a new folder in results/)",
            )
            add(
                "--from",
                dest="start_from",
                type=Path,
                metavar="FILE",
                help="start from a restart file, in place of any spin-up",
            )
            add(
                "--partition",
                type=_parse_partition,
                metavar="NYxNX",
                help="tiles along y and x, under MPI",
            )
        if runs or name == "list":
            add(
                "--set",
                action="append",
                default=[],
                metavar="KEY=VALUE",
                help="set a script parameter",
            )
        if name not in ("list", "doctor"):
            add("--overwrite", action="store_true", help="replace files that exist")
        return add

    add = command("list", commands.list_experiments, runs=False)
    add("experiment", nargs="?", help=experiments)
    add = command("new", commands.copy_script, runs=False)
    add("experiment", help="the gallery experiment to copy")
    add("file", nargs="?", type=Path, help="default: my_NAME.py")
    add = command("run", commands.run_forward)
    add(
        "--every",
        type=float,
        metavar="DAYS",
        help="days between records (default: a tenth of the run)",
    )
    add("--mean", action="store_true", help="write time means instead of snapshots")
    add("--resume", action="store_true", help="continue the run in --out, or the newest run")
    add = command("sensitivity", commands.run_sensitivity)
    add(
        "--bins",
        type=int,
        default=10,
        help="time bins for forcing gradients and lags (default: 10)",
    )
    add(
        "--windows",
        type=int,
        help="average over this many runs in a row (default: from the script)",
    )
    add("--workers", type=int, help="processes for several windows (default: one for each core)")
    add("--no-check", action="store_true", help="skip the finite-difference check")
    command("check", commands.run_check)
    add = command("tune", commands.run_tuning)
    add(
        "--iterations", type=int, help="the limit, counting earlier runs (default: from the script)"
    )
    add("--resume", action="store_true", help="continue the search in --out, or the newest one")
    add("--uncertainty", action="store_true", help="also find the posterior errors")
    add("--hessian", choices=HESSIANS, help="for the errors (default: full for a few controls)")
    add("--modes", type=int, help="the most Lanczos vectors for the errors of a field")
    add("--samples", type=int, help="how many samples estimate what those miss (default: 8)")
    add("--workers", type=int, help="processes for several cases (default: one for each core)")
    add = command("plot", commands.plot, runs=False)
    add("results", help="a folder or a file of results, or an experiment, for its newest folder")
    add("--format", choices=FORMATS, default="png", help="the figures' format (default: png)")
    command("doctor", commands.examine, runs=False)
    return parser


def _parse(argv: Sequence[str], ranks: Ranks) -> argparse.Namespace:
    parser = _parser()
    options, unknown = parser.parse_known_args(argv, argparse.Namespace(ranks=ranks))
    if unknown:
        hint = "; give an experiment's settings as --set KEY=VALUE" if "set" in options else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    return options


def _show_warning(message: Warning | str, *_: object) -> None:
    print(f"undertow: warning: {message}", file=sys.stderr)


def _select_ranks(argv: Sequence[str]) -> Ranks:
    """Return the MPI world if all its processes have these arguments, or else this one alone."""
    if mpi.launched_ranks() == 1:
        return SINGLE_PROCESS
    return mpi.world() if len(set(mpi.world().allgather(tuple(argv)))) == 1 else SINGLE_PROCESS


def _run_command(argv: Sequence[str], ranks: Ranks) -> None:
    """Parse the arguments and run the subcommand, with output from rank 0 only."""
    with contextlib.ExitStack() as stack:
        if ranks.rank:
            devnull = stack.enter_context(open(os.devnull, "w"))
            stack.enter_context(contextlib.redirect_stdout(devnull))
        with contextlib.redirect_stderr(sys.stdout if ranks.rank else sys.stderr):
            options = _parse(argv, ranks)
        log = logging.getLogger("undertow")
        log.setLevel(logging.INFO)
        log.addHandler(handler := logging.StreamHandler(sys.stdout))
        stack.callback(log.removeHandler, handler)
        # Treat SIGTERM from a batch system like Ctrl-C, so that the command cleans up.
        previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, previous_handler)
        stack.enter_context(warnings.catch_warnings(action="ignore" if ranks.rank else None))
        vars(warnings)["showwarning"] = _show_warning
        if options.runs or options.command == "doctor" or not ranks.rank:
            options.action(options)


def _describe_error(error: Exception, argv: Sequence[str]) -> str | None:
    """Return a one-line message, or None if the error may be a bug in Undertow.

    An error that arose in the user's script is given with its line there.
    """
    is_user_error = isinstance(error, _USER_ERRORS)
    cause = str(error) if is_user_error else f"{type(error).__name__}: {error}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in argv]
    if frames and not isinstance(error, KernelError):
        return f"{frames[-1].filename}, line {frames[-1].lineno}: {cause}"
    return cause if is_user_error or isinstance(error, SyntaxError) else None


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `undertow` command, and return its exit status.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments, without the program's name. By default, `sys.argv[1:]`.

    Returns
    -------
    int
        0 on success, 1 after an error, and 130 after an interruption. Set the environment
        variable `UNDERTOW_TRACEBACK` to have errors raised instead of summarised.
    """
    argv, ranks = sys.argv[1:] if argv is None else argv, SINGLE_PROCESS
    try:
        _run_command(argv, ranks := _select_ranks(argv))
    except Exception as error:
        if os.environ.get("UNDERTOW_TRACEBACK") or not (cause := _describe_error(error, argv)):
            raise
        if ranks.should_report(error):
            print(f"undertow: error: {cause}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as error:
        hint = "; carry on with --resume" if argv[0] in ("run", "tune") else ""
        if ranks.should_report(error):
            print(f"undertow: interrupted{hint}", file=sys.stderr)
        return 130
    return 0
