"""Time the stencil problems on an NVIDIA GPU, against JAX on the same GPU."""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from undertow.kernels import CUDA, KernelError, launch

from . import bandwidth
from .harness.report import Row, speedup
from .harness.timing import best_times
from .peers import check
from .problems.case import Case

CASES = {
    "Shallow water": Case("shallow_water", (4096, 4096), 10),
    "WENO5": Case("advection", (64, 512, 512), 4),
    "Columns": Case("columns", (64, 512, 512), 4),
}
QUEUED_LAUNCHES = 50  # launches between waits, so that the queue stays full


def measure_all() -> Iterator[Row]:
    """Run every GPU measurement, or none if there is no GPU."""
    try:
        arch = CUDA()
    except KernelError as error:
        print(f"The GPU is left out: {error}", file=sys.stderr)
        return
    yield from stencil(arch)
    for title, case in CASES.items():
        yield from compare(title, case, arch)


def compare(title: str, case: Case, arch: CUDA, platform: str = "gpu") -> Iterator[Row]:
    """Time one case against the fastest of JAX's formulations, after checking that they agree."""
    jax = {name: case.jax(f, platform) for name, f in case.side("jax").FORMULATIONS.items()}
    sides = {"ours": case.undertow(arch), **jax}
    expected = sides["ours"].gradient()
    for name, runs in sides.items():
        check(name, expected, runs.gradient())
    for mode in ("forward", "gradient"):
        seconds = best_times({name: getattr(runs, mode) for name, runs in sides.items()})
        best = min(jax, key=seconds.__getitem__)
        ours, peer = (1e3 * case.nanoseconds(seconds[name]) for name in ("ours", best))
        yield speedup(f"GPU, {title} {case.size}: {mode}, against JAX", ours, peer, best, "ps")


def stencil(arch: CUDA) -> Iterator[Row]:
    """Time the 5-point stencil and its adjoint against a copy on the device."""
    shape, backend = bandwidth.SHAPE, arch.backend
    c, new = (arch.array(np.random.default_rng(0).random(shape), halo=1) for _ in range(2))

    def run_and_wait(call, repeats):
        for _ in range(repeats):
            call()
        arch.synchronize()

    copy = partial(backend.copy, new.buffer.address, c.buffer.address, 8 * c.size, None)
    calls = {
        "cudaMemcpy": (copy, QUEUED_LAUNCHES),
        "forward": (partial(launch, arch, None, shape, bandwidth.diffuse, new, c), QUEUED_LAUNCHES),
        "short": (bandwidth.reverse_chain(c, bandwidth.SHORT), 1),
        "long": (bandwidth.reverse_chain(c, bandwidth.LONG), 1),
    }
    best = best_times({name: partial(run_and_wait, *call) for name, call in calls.items()})
    seconds = {name: best[name] / repeats for name, (_, repeats) in calls.items()}
    yield from bandwidth.rows("GPU, 5-point stencil", seconds, "cudaMemcpy")
