"""Time two single-threaded MPI ranks against one. Each rank runs this module as a script."""

import dataclasses
import json
import shutil
import subprocess
import sys
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

from undertow import ad
from undertow.experiments import Experiment
from undertow.experiments.gallery import channel, double_gyre
from undertow.kernels import CPU, Distributed

from .harness.report import Row, multiple, speedup
from .harness.timing import timed

SHALLOW, CHANNEL = "shallow water 1024²", "channel 160x320x32"
TINY = "channel 6x12x2"  # whose step is nearly all overhead
STEPS = {SHALLOW: 30, CHANNEL: 30, TINY: 300}  # so that recording the step hardly counts
SNAPSHOTS = 10


def measure_all() -> Iterator[Row]:
    """Run each case on one rank and on two, or none if `mpiexec` is not installed."""
    if not (launcher := shutil.which("mpiexec", path=Path(sys.executable).parent)):
        print("MPI is left out: `make bench` installs it", file=sys.stderr)
        return
    for case in (SHALLOW, CHANNEL, TINY):
        one, two = (
            json.loads(
                subprocess.check_output([launcher, "-n", n, sys.executable, "-m", __name__, case])
            )
            for n in "12"
        )
        if abs(one["J"] / two["J"] - 1) > 1e-10:
            raise RuntimeError(f"J is {one['J']} on one rank, and {two['J']} on two")
        title = f"MPI, {case}"
        if case == TINY:
            for kind, (count, *_) in two["traffic"].items():
                extra, whole = (1e3 * t / count for t in (two[kind] - one[kind], two[kind]))
                yield multiple(f"MPI: each exchange of a {kind} step", extra, whole, "all", "µs")
            continue
        for kind in ("forward", "gradient"):
            measure = f"{title}: {kind} speed-up on two ranks"
            yield speedup(measure, two[kind], one[kind], "one rank", "ms")
        measure = f"{title}: a rank's peak memory"
        yield multiple(measure, two["memory"], one["memory"], "one rank", "MB")
        for kind, (count, size, seconds) in two["traffic"].items():
            measure = f"{title}: a {kind} step's {count:.0f} exchanges, of {size:.0f} kB in all"
            yield multiple(measure, seconds, two[kind], "the step", "ms")


def experiment_for(case: str, arch: Distributed) -> Experiment:
    """Build the gallery experiment for a case, with its number of steps."""
    if case == SHALLOW:
        experiment = double_gyre.experiment(resolution=30 / 1024, arch=arch)
    else:
        size = {"nx": 6, "nz": 2, "dt": 1200} if case == TINY else {"nx": 160, "dt": 30}
        experiment = channel.experiment(**size, arch=arch)
    simulation = experiment.simulation
    limits = {"stop_time": STEPS[case] * simulation.dt, "snapshots": SNAPSHOTS, "memory": None}
    return dataclasses.replace(experiment, simulation=dataclasses.replace(simulation, **limits))


def measure(case: str) -> dict:
    """Times are in ms a step. The traffic is that of one rank, and its time includes waiting."""
    arch = Distributed(CPU(threads=1))
    experiment, ranks, swaps = experiment_for(case, arch), arch.ranks, []
    steps = STEPS[case]
    controls, swap = experiment.control_values(), ranks.swap
    gradient = ad.value_and_grad(experiment.evaluate)
    found = {"J": gradient(controls)[0], "traffic": {}}

    ranks.swap = lambda cells, *others: swaps.append(
        (1, cells.nbytes, timed(lambda: swap(cells, *others))[0])
    )
    for kind, call in (("forward", experiment.evaluate), ("gradient", gradient)):
        found[kind] = float("inf")
        for _ in range(3):
            swaps.clear()
            seconds = ranks.max(timed(lambda call=call: call(controls))[0])
            found[kind] = min(found[kind], 1e3 * seconds / steps)
        if swaps:
            count, nbytes, seconds = (sum(column) / steps for column in zip(*swaps, strict=True))
            found["traffic"][kind] = count, nbytes / 1e3, 1e3 * seconds

    tracemalloc.start()
    experiment = experiment_for(case, arch)
    ad.grad(experiment.evaluate)(experiment.control_values())
    return found | {"memory": ranks.max(tracemalloc.get_traced_memory()[1]) / 1e6}


if __name__ == "__main__":
    result = measure(sys.argv[1])
    if Distributed().ranks.rank == 0:
        print(json.dumps(result))
