"""The interface of an advection scheme, and the stencil helper that the schemes share.

A scheme works from jumps: the differences of the tracer across the faces near the one whose flux
it computes. The jump across a closed face is 0, as is any beyond it, so a scheme never uses values
on land or behind a wall.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeAlias

from undertow.model.core.types import Number

#: A function that returns the value at an offset, in cells or faces, along one axis.
Stencil: TypeAlias = Callable[[int], Number]


class AdvectionScheme(Protocol):
    """An advection scheme computes the flux of a tracer through one face."""

    def flux(self, transport: Number, c: Stencil, is_open: Stencil) -> Number:
        """Return the flux through face 0, which lies between `c(-1)` and `c(0)`."""


def jump(c: Stencil, face: int, is_open: Number) -> Number:
    """Return the difference of `c` across a face, or 0 if that face is closed."""
    return c(face) - c(face - 1) if is_open else 0
