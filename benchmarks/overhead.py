"""Measure the overhead of a launch, with a kernel that has almost nothing to do."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from undertow.kernels import CPU, Array, index, kernel, program

from .harness.report import Row, multiple
from .harness.timing import best_times

CALLS = 1000
LAUNCHES = 100  # in the program: about as many as in a step of a model


@kernel
def add(a, b, out):
    """Add two arrays."""
    i = index()
    out[i] = a[i] + b[i]


def call_repeatedly(function: Callable[..., Any], a: Any, b: Any, out: Any) -> None:
    """Call `function(a, b, out)` `CALLS` times."""
    for _ in range(CALLS):
        function(a, b, out)


def launches() -> Iterator[Row]:
    """Time a launch, alone and inside a program, against a call of `np.add`."""
    arch = CPU()
    loop = add(arch, None, (1,))

    @program
    def chain(a: Array, b: Array, out: Array) -> None:
        for _ in range(LAUNCHES):
            loop(a, b, out)
            a, out = out, a  # each launch feeds the next, so none is redundant

    arrays = [np.ones(1) for _ in range(3)]
    seconds = best_times(
        {
            "numpy": partial(call_repeatedly, np.add, *arrays),
            "call": partial(call_repeatedly, loop, *map(arch.array, arrays)),
            "program": partial(call_repeatedly, chain, *map(arch.array, arrays)),
        }
    )
    numpy, call, whole = (1e9 * time / CALLS for time in seconds.values())
    yield multiple("A repeat call of a configured kernel", call, numpy, "np.add")
    measure = f"A launch in a program of {LAUNCHES}"
    yield multiple(measure, whole / LAUNCHES, numpy, "np.add")
