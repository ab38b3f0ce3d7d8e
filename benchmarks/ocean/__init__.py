"""Time the three-dimensional channel against Veros, and time its gradient."""

import dataclasses
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from undertow import ad
from undertow.experiments.gallery import channel
from undertow.kernels.backends import cache
from undertow.model import DAY, Simulation

from ..harness.report import Row, absolute, multiple, speedup
from ..harness.timing import best_times, in_new_processes, timed

DT = 250.0
STEPS, VEROS_WARM_UP = 40, 3
LONG_RUN, SNAPSHOTS = 400, 20
AGREEMENT = 0.05  # the two differ in their metrics, friction and stepping
VEROS = Path(sys.prefix, "veros", "bin", "python")


def measure_all() -> Iterator[Row]:
    """Time the gradient, and the comparison with Veros if that is installed."""
    yield from gradient()
    if VEROS.exists():
        yield from against_veros()
    else:
        print(f"Veros is left out: `make bench` installs it as {VEROS}", file=sys.stderr)


def against_veros() -> Iterator[Row]:
    """Both sides have two tracers, and neither has convection."""
    model = channel.experiment().simulation.model
    model = dataclasses.replace(model, convection=None, tracers={**model.tracers, "S": 35.0})

    def ours(steps: int = STEPS) -> float:
        Simulation(model, dt=DT, stop_time=model.time + steps * DT).run()
        return float(np.abs(model.u.to_numpy()).max())

    command = [VEROS, Path(__file__).with_name("with_veros.py"), str(STEPS)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def veros() -> float:
            print(file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        _, version, _ = peer.stdout.readline().split()
        ours(VEROS_WARM_UP)
        if abs((ratio := ours() / veros()) - 1) > AGREEMENT:
            raise RuntimeError(f"our fastest current is {ratio:.3f} of Veros's")
        seconds = best_times({"ours": ours, "Veros": veros})
    milliseconds = (1e3 * seconds[side] / STEPS for side in ("ours", "Veros"))
    measure = "Ocean 48x96x32: forward speed-up over Veros"
    yield speedup(measure, *milliseconds, f"Veros {version}", "ms")


def first_gradient() -> tuple[float, int]:
    """Return how many seconds longer the first gradient takes, and how many kernels it compiles."""
    experiment = channel.experiment(days=10 * DT / DAY, snapshots=3)
    evaluate, controls = ad.value_and_grad(experiment.evaluate), experiment.control_values()
    first, second = (timed(lambda: evaluate(controls))[0] for _ in range(2))
    return first - second, cache.statistics["compiled"]


def gradient() -> Iterator[Row]:
    """Time compiling the gradient, and running it and a Hessian-vector product."""
    (cold, kernels), (warm, again) = (in_new_processes(first_gradient, ())[0] for _ in range(2))
    title = "Ocean 48x96x32"
    yield absolute(f"{title}: first gradient, {kernels} kernels", cold, "s")
    yield multiple(f"{title}: in the next process, {again} kernels", warm, cold, "first", "s")

    experiment = channel.experiment(days=LONG_RUN * DT / DAY, snapshots=SNAPSHOTS)
    evaluate, controls = ad.value_and_grad(experiment.evaluate), experiment.control_values()
    calls = {
        "forward": lambda: experiment.evaluate(controls),
        "both": lambda: evaluate(controls),
        "product": lambda: ad.hvp(experiment.evaluate, controls, controls),
    }
    seconds = best_times(calls, rounds=3)
    forward, both, product = (1e3 * seconds[name] / LONG_RUN for name in calls)
    measure = f"{title}, {LONG_RUN} steps in {SNAPSHOTS} snapshots: gradient over forward"
    yield multiple(measure, both, forward, "forward", "ms")
    measure = f"{title}, in the same snapshots: Hessian-vector product over gradient"
    yield multiple(measure, product, both, "gradient", "ms")
