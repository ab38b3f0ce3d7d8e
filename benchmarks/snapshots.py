"""Measure what checkpointing costs in time, and how its memory grows with the run's length."""

import re
from collections.abc import Iterator
from pathlib import Path

from .harness.report import Row, multiple
from .harness.timing import best_times, in_new_processes
from .problems.case import Case


def recomputation() -> Iterator[Row]:
    """Time a checkpointed gradient against the forward run."""
    case = Case("shallow_water", (256, 256), 1000)
    runs = case.undertow(snapshots=50)
    seconds = best_times({"forward": runs.forward, "gradient": runs.gradient}, rounds=4)
    forward, gradient = map(case.nanoseconds, seconds.values())
    measure = "1,000 steps in 50 snapshots at 256²: gradient over forward"
    yield multiple(measure, gradient, forward, "forward")


def peak_megabytes(steps: int) -> float:
    """Take a gradient, and return this process's peak resident memory."""
    Case("shallow_water", (256, 256), steps).undertow(snapshots=20).gradient()
    # Not `getrusage`: its peak starts from that of the parent process.
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e6


def memory() -> Iterator[Row]:
    """Compare the peak memory of a long and a short gradient. This needs Linux."""
    if not Path("/proc/self/status").exists():
        return
    in_new_processes(peak_megabytes, (40,))  # fills the cache, so that no peak is the compiler's
    short, long = in_new_processes(peak_megabytes, (200,), (2000,))
    measure = "2,000 steps in 20 snapshots at 256²: peak memory"
    yield multiple(measure, long, short, "200 steps", "MB")
