"""The stencil values that advection schemes share.

A scheme works from the jumps across the faces around the one in question. The jump across a closed
face is 0, as is any beyond it, so values on land and behind walls are never seen.
"""

from __future__ import annotations

from collections.abc import Callable

from undertow.model.core.types import Number

Stencil = Callable[[int], Number]  # a value that many cells or faces further along an axis


def jump(c: Stencil, face: int, is_open: Number) -> Number:
    return c(face) - c(face - 1) if is_open else 0
