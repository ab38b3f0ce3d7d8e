"""Time the gallery's experiments on one and two threads, and against the first release."""

import io
import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

from ..harness.report import Row, multiple, speedup
from ..harness.timing import best_times

RELEASE = "1907cf1"
EXPERIMENTS: dict[str, dict[str, Any]] = {
    "global-ocean": {},
    "channel": {},
    "double-gyre": {},
    "drake-passage": {},
    "jet": {"truncation": 42},
}
LONG = {"global-ocean", "channel", "drake-passage"}  # whose rounds take about a minute each


@contextmanager
def worker(name: str = "gallery", **environment: str) -> Iterator[Any]:
    """Start a process that runs experiments, and yield a function that has it run one.

    It has a kernel cache of its own, because other groups time their first compilation.
    """
    environment["UNDERTOW_CACHE"] = str(Path(os.environ["UNDERTOW_CACHE"], name))
    command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:

        def run(*request: Any) -> float:
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run


@contextmanager
def release_worker() -> Iterator[Any]:
    """Start a worker that runs the first release, which is taken from the repository's history."""
    with TemporaryDirectory() as folder:
        root = Path(__file__).parents[2]
        archive = subprocess.check_output(["git", "-C", root, "archive", RELEASE])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(Path(folder, "undertow"), filter="data")
        with worker(RELEASE, PYTHONPATH=folder) as run:
            yield run


def measure_all(experiments: dict[str, dict[str, Any]] = EXPERIMENTS) -> Iterator[Row]:
    """Time a forward run and `sensitivity` of each experiment, with its default settings."""
    speedups = []
    with ExitStack() as stack:
        ours, release = stack.enter_context(worker()), stack.enter_context(release_worker())
        for name, settings in experiments.items():
            calls = {
                "forward": partial(ours, name, settings, "forward", 2),
                "gradient": partial(ours, name, settings, "sensitivity", 2),
                "forward on one": partial(ours, name, settings, "forward", 1),
                "gradient on one": partial(ours, name, settings, "sensitivity", 1),
                "release": partial(release, name, settings, "sensitivity", 2),
            }
            J = {side: call() for side, call in calls.items()}  # which also compiles
            if not abs(J["gradient"] - J["release"]) <= 1e-6 * abs(J["release"]):
                raise RuntimeError(f"{name} differs from the release: {J}")
            seconds = best_times(calls, rounds=3 if name in LONG else 10)
            forward, gradient = seconds["forward"], seconds["gradient"]
            title = f"`{name}`: sensitivity"
            yield (
                row := speedup(f"{title} speed-up", gradient, seconds["release"], "release", "s")
            )
            speedups.append(row.ratio)
            yield multiple(f"{title} over forward", gradient, forward, "forward", "s")
            for mode in ("forward", "gradient"):
                measure = f"`{name}`: {mode} speed-up of two threads"
                yield speedup(measure, seconds[mode], seconds[f"{mode} on one"], "one", "s")
    measure = "The gallery, geometric mean: sensitivity speed-up over the release"
    yield Row(measure, "", "", geometric_mean(speedups), higher_is_better=True)


def forward_year() -> Iterator[Row]:
    """Time a year of `levitus-fit` on one core, against the release's `global-ocean`.

    That has less physics and 48 times the steps, so its year is scaled from a shorter run.
    """
    year, sample = 360, 20
    with worker() as ours, release_worker() as release:
        calls = {
            "ours": partial(ours, "levitus-fit", {"days": year}, "forward", 1),
            "release": partial(release, "global-ocean", {"days": sample}, "forward", 1),
        }
        seconds = best_times(calls, rounds=4)
    measure = "A forward year of `levitus-fit` on one core: speed-up"
    peer = "the release's `global-ocean`"
    yield speedup(measure, seconds["ours"], seconds["release"] * year / sample, peer, "s")
