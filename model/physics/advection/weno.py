"""Fifth-order weighted essentially non-oscillatory (WENO) advection of tracers."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.types import Number

from .stencils import Stencil, jump


@dataclass(frozen=True)
class WENO5:
    """Fifth order where the tracer is smooth, and nearly free of ripples where it is not.

    The weights are those of Jiang and Shu (1996). Jumps under 0.001 count as smooth.
    """

    def flux(self, transport: Number, c: Stencil, is_open: Stencil) -> Number:
        jumps = [
            jump(c, -2, is_open(-2) and is_open(-1)),
            jump(c, -1, is_open(-1)),
            c(0) - c(-1),
            jump(c, 1, is_open(1)),
            jump(c, 2, is_open(1) and is_open(2)),
        ]
        is_forward = transport > 0
        rise = _weighted_rise(*[jumps[n] if is_forward else jumps[4 - n] for n in range(4)])
        return transport * (c(-1) + rise if is_forward else c(0) - rise)


def _weighted_rise(a: Number, b: Number, c: Number, d: Number) -> Number:
    """From the upstream cell to its face, given four jumps of which `c` is across that face."""
    rises = 5 * b - 2 * a, b + 2 * c, 4 * c - d
    bends, slopes = (b - a, c - b, d - c), (3 * b - a, b + c, 3 * c - d)
    rough = [1e-6 + 13 / 12 * bends[n] ** 2 + 0.25 * slopes[n] ** 2 for n in range(3)]
    weights = [ideal / rough[n] ** 2 for n, ideal in enumerate((1, 6, 3))]
    return sum(weights[n] * rises[n] for n in range(3)) / (6 * sum(weights))
