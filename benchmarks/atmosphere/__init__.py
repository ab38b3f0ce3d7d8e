"""Time the baroclinic wave against Dinosaur, for each simulated day."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from undertow import ad
from undertow.experiments.gallery import baroclinic_wave
from undertow.kernels.backends import cache
from undertow.model import DAY, Leapfrog, Simulation

from ..harness.report import Row, absolute, against_fastest
from ..harness.timing import best_times, in_new_processes, timed

DAYS = 3
# The longest steps with which Dinosaur's leapfrog keeps the low of day 9 within 2 hPa.
STEPS = {(31, 8): 3600, (42, 24): 2400}
AGREEMENT = 0.02  # the two damp, and split off the gravity waves, a little differently


def simulation_at(truncation: int, levels: int, precision: str) -> Simulation:
    """Build the run of the wave, with the classical Robert-Asselin filter that Dinosaur has."""
    options = {"dt": STEPS[truncation, levels], "precision": precision}
    simulation = baroclinic_wave.experiment(DAYS, truncation, levels, **options).simulation
    simulation.model.timestepper = Leapfrog(williams=1)
    return simulation


def objective(simulation: Simulation, weights: np.ndarray, state: dict):
    """Return J, a weighted sum of the final vorticity of the lowest level, from `state`."""
    model = simulation.model.with_parameters(**state)
    Simulation(model, dt=simulation.dt, stop_time=DAYS * DAY).run()
    return (model.vorticity[-1] * weights).sum()


def weights_of(simulation: Simulation) -> np.ndarray:
    """Return weights around the young cyclone, scaled so that J is near 1."""
    grid = simulation.model.grid
    weights = baroclinic_wave.bell(grid, 80, 48, 0.15) * grid.areas()
    return (1e5 * weights / weights.sum()).astype(grid.dtype)


def measure_all() -> Iterator[Row]:
    """Time compiling the gradient, and compare each size and precision with Dinosaur."""
    ((seconds, kernels),) = in_new_processes(first_gradient, ())
    yield absolute(f"Atmosphere: first gradient, {kernels} kernels", seconds, "s")
    for size in STEPS:
        for precision in ("float64", "float32"):
            yield from against_dinosaur(*size, precision)


def first_gradient() -> tuple[float, int]:
    """Return how many seconds longer the first gradient takes, and how many kernels it compiles."""

    def gradient() -> None:
        simulation = simulation_at(31, 8, "float64")
        ad.grad(objective, 2)(simulation, weights_of(simulation), simulation.model.state())

    first, second = (timed(gradient)[0] for _ in range(2))
    return first - second, cache.statistics["compiled"]


def against_dinosaur(truncation: int, levels: int, precision: str) -> Iterator[Row]:
    """Time a run against Dinosaur's fastest formulation, after checking that they agree."""
    from .with_dinosaur import formulations

    simulation = simulation_at(truncation, levels, precision)
    state, weights = simulation.model.state(), weights_of(simulation)
    forward = partial(objective, simulation, weights, state)
    ours = {
        "forward": forward,
        "gradient": partial(ad.value_and_grad(objective, 2), *forward.args),
    }
    theirs = formulations(simulation, weights)
    J, gradients = ours["gradient"]()
    for (kind, name), call in theirs.items():
        if kind == "gradient":
            value, found = call()
            if value.dtype != precision:
                raise RuntimeError(f"Dinosaur, {name}, ran in {value.dtype}")
            for a, b in [(J, value), (gradients["vorticity"].to_numpy(), found["vorticity"])]:
                if not (error := np.abs(a - b).max() / np.abs(b).max()) < AGREEMENT:
                    raise RuntimeError(f"Dinosaur, {name}, differs from Undertow by {error:.1e}")

    calls = {(kind, "ours"): call for kind, call in ours.items()} | theirs
    times = {key: 1e3 * seconds / DAYS for key, seconds in best_times(calls, rounds=2).items()}
    title = f"Atmosphere T{truncation}L{levels} in {precision}, a day"
    yield from against_fastest(title, times, "Dinosaur")
