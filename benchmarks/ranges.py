"""Time the shallow-water kernel with a range fixed at construction, and one given at launch."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from tempfile import TemporaryDirectory

from undertow import ad
from undertow.kernels import CPU, Array, program
from undertow.kernels.backends.cpu.runtime.loader import runtime_address

from .harness.report import Row, multiple
from .harness.timing import best_times, in_new_processes, timed
from .problems.case import Case
from .problems.halos import fill_halos_2d
from .problems.shallow_water import Parameters
from .problems.shallow_water.with_undertow import State, advance

CASES = Case("shallow_water", (32, 32), 400), Case("shallow_water", (1024, 1024), 10)
KINDS = "static", "dynamic"


def simulation(case: Case, kind: str) -> tuple[Callable[..., Array], State]:
    """Return J as a function of the number of steps and the initial state, and that state."""
    arch = CPU()
    if kind == "static":
        loop = advance(arch, None, case.shape)
    else:
        loop = partial(advance(arch), ndrange=case.shape)

    @program
    def step(new: State, old: State, p: Parameters) -> None:
        loop(new, old, p)
        fill_halos_2d(arch, new)

    def objective(steps: int, start: State) -> Array:
        old, new = (State(*(arch.array(field, halo=1) for field in start)) for _ in range(2))
        p = Parameters()
        fill_halos_2d(arch, old)
        for _ in ad.steps(steps):
            step(new, old, p)
            new, old = old, new
        return (old.u**2).sum()

    return objective, State(*map(arch.array, case.fields()))


def compile_seconds(case: Case, kind: str, cache: str) -> float:
    """Time compiling the kernel and its adjoint, after a run of no steps has compiled the rest."""
    os.environ["UNDERTOW_CACHE"] = cache
    objective, start = simulation(case, kind)
    gradient = ad.grad(objective, argnums=1)
    gradient(0, start)
    runtime_address("run_commands")  # wait for the thread pool, which compiles in the background
    cold, warm = (timed(partial(gradient, 2, start))[0] for _ in range(2))
    return cold - warm


def static_and_dynamic() -> Iterator[Row]:
    """Time running and compiling with a static range, against a dynamic one."""
    for case in CASES:
        forward, adjoint, compiling = {}, {}, []
        for kind in KINDS:
            objective, start = simulation(case, kind)
            forward[kind] = partial(objective, case.steps, start)
            _, pullback = ad.vjp(partial(objective, case.steps), start)
            adjoint[kind] = partial(pullback, 1.0)
            with TemporaryDirectory() as cache:
                compiling += in_new_processes(compile_seconds, (case, kind, cache))

        title = f"Static range at {case.size}"
        for mode, calls in (("forward", forward), ("adjoint", adjoint)):
            static, dynamic = map(case.nanoseconds, best_times(calls).values())
            yield multiple(f"{title}: {mode} time", static, dynamic, "dynamic")
        static, dynamic = compiling
        yield multiple(f"{title}: cold compile time", static, dynamic, "dynamic", "s")
