"""A 5-point stencil far larger than the cache, against the speed of copying memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from undertow import ad
from undertow.kernels import CPU, Array, index, kernel, launch

from .harness.report import Row, cores, multiple
from .harness.timing import best_times

SHAPE = (4096, 4096)  # 134 MB an array
SHORT, LONG = 2, 22  # sweeps in a chain


@kernel
def diffuse(new, c):
    """Apply a 5-point stencil."""
    j, i = index()
    new[j, i] = 0.6 * c[j, i] + 0.1 * (c[j, i - 1] + c[j, i + 1] + c[j - 1, i] + c[j + 1, i])


@kernel
def copy(new, c):
    """Copy one cell."""
    j, i = index()
    new[j, i] = c[j, i]


def reverse_chain(start: Array, sweeps: int) -> Callable[[], Any]:
    """Return a call that runs the adjoints of `sweeps` launches of the stencil."""

    def chain(c: Array) -> Array:
        new = c.arch.zeros(SHAPE, halo=1)
        for _ in range(sweeps):
            launch(c.arch, None, SHAPE, diffuse, new, c)
            c, new = new, c
        return c.sum()

    _, pullback = ad.vjp(chain, start)
    return partial(pullback, 1.0)


def stencil() -> Iterator[Row]:
    """Time the stencil and its adjoint against the faster of two ways to copy memory."""
    arch, threads = CPU(), cores()
    source, target = np.random.default_rng(0).random(SHAPE), np.ones(SHAPE)
    c, new = arch.array(source, halo=1), arch.array(target, halo=1)
    parts = np.array_split(target, threads), np.array_split(source, threads)
    with ThreadPoolExecutor(threads) as pool:
        seconds = best_times(
            {
                "np.copyto": lambda: list(pool.map(np.copyto, *parts)),
                "copy kernel": partial(launch, arch, None, SHAPE, copy, target, source),
                "forward": partial(launch, arch, None, SHAPE, diffuse, new, c),
                "short": reverse_chain(c, SHORT),
                "long": reverse_chain(c, LONG),
            },
            rounds=6,
        )
    return rows(
        "5-point stencil", seconds, min("np.copyto", "copy kernel", key=seconds.__getitem__)
    )


def rows(title: str, seconds: dict[str, float], peer: str) -> Iterator[Row]:
    """Convert times to bandwidths, as multiples of that of the copy named `peer`."""
    # The difference leaves out what a pullback does once: allocating, seeding and copying out.
    seconds["adjoint"] = (seconds["long"] - seconds["short"]) / (LONG - SHORT)

    def rate(name: str, bytes_per_cell: int) -> float:
        return bytes_per_cell * prod(SHAPE) / seconds[name] / 1e9

    for mode, moved in (("forward", 16), ("adjoint", 32)):
        measure = f"{title} at {SHAPE[0]}²: {mode} bandwidth"
        row = multiple(measure, rate(mode, moved), rate(peer, 16), peer, "GB/s")
        yield replace(row, higher_is_better=True)
