"""The tridiagonal solve of implicit vertical diffusion, by the Thomas algorithm.

`eliminate` factors the matrix of each column. `substitute_down` and `substitute_up` then advance
one field, so several fields can share a factorisation. `rh` is the reciprocal of the cell
thickness, and a conductance is a diffusivity over the distance between two levels, on top faces.
"""

from __future__ import annotations

from typing import Any

from undertow.kernels import index, kernel
from undertow.model.core.types import Number


@kernel
def eliminate(pivots: Any, rh: Any, conductances: Any, dt: Number) -> None:
    """Factor a backward-Euler step of diffusion down a column."""
    j, i = index()
    ratio = 0.0
    for k in range(pivots.shape[0]):
        scale = dt * rh[k, j, i]
        above, below = scale * conductances[k, j, i], scale * conductances[k + 1, j, i]
        pivots[k, j, i] = pivot = 1 / (1 + below + above * (1 - ratio))
        ratio = below * pivot


@kernel
def substitute_down(work: Any, c: Any, pivots: Any, rh: Any, conductances: Any, dt: Number) -> None:
    """The unknown is the change, so that round-off cannot create or destroy a uniform part."""
    j, i = index()
    last = 0.0
    for k in range(c.shape[0]):
        inflow = conductances[k, j, i] * (c[k - 1, j, i] - c[k, j, i] + last)
        outflow = conductances[k + 1, j, i] * (c[k, j, i] - c[k + 1, j, i])
        work[k, j, i] = last = dt * rh[k, j, i] * (inflow - outflow) * pivots[k, j, i]


@kernel
def substitute_up(c: Any, work: Any, pivots: Any, rh: Any, conductances: Any, dt: Number) -> None:
    j, i = index()
    last = 0.0
    for k in range(c.shape[0] - 1, -1, -1):
        below = dt * rh[k, j, i] * conductances[k + 1, j, i]
        last = work[k, j, i] + below * pivots[k, j, i] * last
        c[k, j, i] += last
