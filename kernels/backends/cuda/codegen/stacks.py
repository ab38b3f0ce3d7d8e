"""How much room a work item needs for the values of its loops."""

from __future__ import annotations

import math

from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.ir.nodes import Access, Loop, Push
from undertow.kernels.compiler.ir.values import implies

_LOOSEST_BOUND = 2**16  # in words; a larger one is likely to be far too large


def stack_depth(indices: Indices) -> int | None:
    """The most words that a work item can push, or None if only running it can tell."""
    pushes = [loops for s, loops in indices.loops_around.items() if isinstance(s, Push)]
    depth = sum(math.prod(_most_trips(loop, indices) for loop in loops) for loops in pushes)
    return depth if depth <= _LOOSEST_BOUND else None


def _most_trips(loop: Loop, indices: Indices) -> int:
    if (known := indices.constant_range(loop)) is not None:
        return max(0, -((known.start - known.stop) // known.step))
    low, high = indices.interval(loop.counter)
    bounds = [high - low + 1]
    # A loop that walks along an array has ended by the time it leaves it.
    for access in loop.body:
        if isinstance(access, Access) and implies(loop.guard, access.guard):
            shape = indices.geometry.layouts[access.array.slot].padded_shape
            for index, size in zip(access.index, shape, strict=True):
                varying = [t for t in indices.form(index).terms if t.depth >= loop.depth]
                bounds += [size] if varying == [loop.counter] else []
    return min(bounds)
