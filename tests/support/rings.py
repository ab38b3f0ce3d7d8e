"""Nonlinear diffusion round a ring, written once for NumPy, JAX, PyTorch and `Array`s."""

from typing import NamedTuple

import numpy as np

from undertow import ad

START, RATE = np.linspace(0.5, 1.5, 6) ** 2, np.array(0.1)


class State(NamedTuple):
    c: object
    rate: object


def step(xp, c, rate, source=lambda c: 0):
    return c + rate * (xp.roll(c, 1) - 2 * c + xp.roll(c, -1)) * c + source(c)


def run(xp, state, count=5, source=lambda c: 0):
    c = state.c
    for _ in ad.steps(count, snapshots=2):
        c = step(xp, c, state.rate, source)
    return {"c": c, "energy": (c**2).sum(), "is_high": c > 1, "label": None}


def score(result):
    return result["energy"] + (result["c"][:3] ** 3).sum()


def energy_with_source(rule, arch, wrap):
    """The final energy by weights and a start, where `rule(weights, c)` is a source."""
    advance = wrap(lambda weights, c: step(np, c, 0.1, lambda c: rule(weights, c)))

    def energy(weights, c):
        c = arch.array(c, halo=1)
        for _ in ad.steps(4, snapshots=2):
            c[...] = advance(weights, c)
        return (c**2).sum()

    return energy
