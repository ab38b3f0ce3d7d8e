"""Third-order upwind-biased advection of tracers."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.types import Number

from .stencils import Stencil, jump


@dataclass(frozen=True)
class Upwind3:
    """Third order, biased upstream. It damps the shortest waves."""

    def flux(self, transport: Number, c: Stencil, is_open: Stencil) -> Number:
        behind, ahead = jump(c, -1, is_open(-1)), jump(c, 1, is_open(1))
        centred = 0.5 * (c(-1) + c(0)) + (behind - ahead) * (1 / 12)
        roughness = behind - 2 * (c(0) - c(-1)) + ahead
        return transport * centred + abs(transport) * roughness * (1 / 12)
