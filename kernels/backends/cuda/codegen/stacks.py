"""Sizing the stack on which an adjoint's work item saves the values of its loops."""

from __future__ import annotations

import math

from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.ir.nodes import Access, Loop, Push
from undertow.kernels.compiler.ir.values import implies

_MAX_STATIC_DEPTH = 2**16  # A bound of more words than this is probably a gross overestimate.


def stack_depth(indices: Indices) -> int | None:
    """Return the most words that a work item can push, or None if only running it can tell."""
    pushes = [loops for s, loops in indices.loops_around.items() if isinstance(s, Push)]
    depth = sum(math.prod(_max_trip_count(loop, indices) for loop in loops) for loops in pushes)
    return depth if depth <= _MAX_STATIC_DEPTH else None


def _max_trip_count(loop: Loop, indices: Indices) -> int:
    """Return an upper bound on the number of iterations of a loop."""
    if (known := indices.constant_range(loop)) is not None:
        return max(0, -((known.start - known.stop) // known.step))
    low, high = indices.interval(loop.counter)
    bounds = [high - low + 1]
    # A loop whose counter indexes an array cannot have more iterations than that axis has cells.
    for access in loop.body:
        if isinstance(access, Access) and implies(loop.guard, access.guard):
            shape = indices.geometry.layouts[access.array.slot].padded_shape
            for index, size in zip(access.index, shape, strict=True):
                varying = [t for t in indices.form(index).terms if t.depth >= loop.depth]
                bounds += [size] if varying == [loop.counter] else []
    return min(bounds)
