"""Time a day of spectral shallow water against Dinosaur, from a Rossby-Haurwitz wave."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from undertow import ad
from undertow.kernels import CPU
from undertow.kernels.backends import cache
from undertow.model import (
    DAY,
    GaussianGrid,
    Leapfrog,
    Simulation,
    SpectralShallowWaterModel,
    SphericalCoriolis,
)

from ..harness.report import Row, absolute, against_fastest
from ..harness.timing import best_times, in_new_processes, timed

STEPS_IN_A_DAY = {42: 96, 85: 192}
AGREEMENT = 1e-4  # Dinosaur drops the last degree of the wind


def model_at(truncation: int) -> SpectralShallowWaterModel:
    """Build the model at a truncation, with the initial wave."""

    def vorticity(lon, lat):
        sine, cosine = np.sin(np.radians(lat)), np.cos(np.radians(lat))
        return 4e-6 * sine * (2 - 30 * cosine**4 * np.cos(4 * np.radians(lon)))

    return SpectralShallowWaterModel(
        GaussianGrid(CPU(), truncation),
        coriolis=SphericalCoriolis(),
        timestepper=Leapfrog(williams=1),
        vorticity=vorticity,
        eta=lambda lon, lat: 800 * np.cos(2 * np.radians(lat)),
    )


def variance(model: SpectralShallowWaterModel, steps: int, state: dict):
    """Return J, the area integral of eta² after one day from `state`."""
    model = model.with_parameters(**state)
    Simulation(model, dt=DAY / steps, stop_time=DAY).run()
    return (model.eta**2 * model.grid.areas()).sum()


def measure_all() -> Iterator[Row]:
    """Time compiling the gradient, and compare each truncation with Dinosaur."""
    ((seconds, kernels),) = in_new_processes(first_gradient, ())
    measure = f"Sphere: first gradient, {kernels} kernels"
    yield absolute(measure, seconds, "s")
    for truncation, steps in STEPS_IN_A_DAY.items():
        yield from against_dinosaur(truncation, steps)


def first_gradient() -> tuple[float, int]:
    """Return how many seconds longer the first gradient takes, and how many kernels it compiles."""

    def gradient() -> None:
        ad.grad(variance, 2)(model := model_at(42), STEPS_IN_A_DAY[42], model.state())

    first, second = (timed(gradient)[0] for _ in range(2))
    return first - second, cache.statistics["compiled"]


def against_dinosaur(truncation: int, steps: int) -> Iterator[Row]:
    """Time a day against Dinosaur's fastest formulation, after checking that they agree."""
    from .with_dinosaur import formulations

    model = model_at(truncation)
    state, forward = model.state(), partial(variance, model, steps)
    ours = {"forward": forward, "gradient": ad.value_and_grad(forward)}
    theirs = formulations(model, steps)
    J, gradients = ours["gradient"](state)
    for (kind, name), call in theirs.items():
        if kind == "gradient":
            value, found = call()
            for a, b in [(J, value), *((gradients[n].to_numpy(), found[n]) for n in state)]:
                if not (error := np.abs(a - b).max() / np.abs(b).max()) < AGREEMENT:
                    raise RuntimeError(f"Dinosaur, {name}, differs from Undertow by {error:.1e}")

    calls = {(kind, "ours"): partial(call, state) for kind, call in ours.items()} | theirs
    times = {key: 1e3 * seconds for key, seconds in best_times(calls, rounds=3).items()}
    title = f"Sphere T{truncation}, a day"
    yield from against_fastest(title, times, "Dinosaur")
