"""Second-order centred advection of tracers."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.types import Number

from .stencils import Stencil


@dataclass(frozen=True)
class Centered:
    """Second order. It conserves variance and is smooth, but ripples beside sharp fronts."""

    def flux(self, transport: Number, c: Stencil, is_open: Stencil) -> Number:
        """Through the face between `c(-1)` and `c(0)`, which is `is_open(0)`."""
        return transport * 0.5 * (c(-1) + c(0))
