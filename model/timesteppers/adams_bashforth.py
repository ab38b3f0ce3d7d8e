"""The second-order Adams-Bashforth step, which extrapolates from the last two tendencies."""

from __future__ import annotations

from typing import Any

from undertow.kernels import index, kernel
from undertow.model.core.types import Number


@kernel
def ab2_step(c: Any, G: Any, previous: Any, rh: Any, dt: Number, weight: Number) -> None:
    cell = index()
    now = G[cell] if rh[cell] > 0 else 0
    c[cell] += dt * (now + weight * (now - previous[cell]))
    previous[cell] = now
