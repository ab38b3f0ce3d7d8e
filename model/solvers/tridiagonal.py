"""The tridiagonal solve of implicit vertical diffusion, by the Thomas algorithm.

`eliminate` factors the matrix of each column. `substitute_down` and `substitute_up` then advance
one field, so several fields and steps can share a factorisation. `rh` is the reciprocal of the cell
thickness, and a conductance is a diffusivity over the distance between two levels, on top faces.

Keep the order of the arithmetic. In a well-mixed column, the gradient with respect to a convective
diffusivity magnifies the round-off of the forward run to about 1e-9 of its size.
"""

from __future__ import annotations

from undertow.kernels import index, kernel
from undertow.kernels.extend import KernelArray
from undertow.model.core.types import Number


@kernel
def eliminate(
    pivots: KernelArray, ratios: KernelArray, rh: KernelArray, conductances: KernelArray, dt: Number
) -> None:
    """Factor the matrix of a backward-Euler diffusion step.

    It stores the reciprocal pivots, and the ratio of the upper diagonal to each pivot, negated.
    """
    j, i = index()
    ratio = 0.0
    for k in range(pivots.shape[0]):
        scale = dt * rh[k, j, i]
        above, below = scale * conductances[k, j, i], scale * conductances[k + 1, j, i]
        pivots[k, j, i] = pivot = 1 / (1 + below + above * (1 - ratio))
        ratios[k, j, i] = ratio = below * pivot


@kernel
def substitute_down(
    work: KernelArray,
    c: KernelArray,
    pivots: KernelArray,
    rh: KernelArray,
    conductances: KernelArray,
    dt: Number,
) -> None:
    """Run the forward substitution for the field `c`, from the surface down, into `work`.

    The unknown is the change in `c`, so that round-off cannot alter a uniform field.
    """
    j, i = index()
    last = 0.0
    for k in range(c.shape[0]):
        inflow = conductances[k, j, i] * (c[k - 1, j, i] - c[k, j, i] + last)
        outflow = conductances[k + 1, j, i] * (c[k, j, i] - c[k + 1, j, i])
        work[k, j, i] = last = dt * rh[k, j, i] * (inflow - outflow) * pivots[k, j, i]


@kernel
def substitute_up(c: KernelArray, work: KernelArray, ratios: KernelArray) -> None:
    """Run the back substitution from the sea floor up, and add the resulting change to `c`."""
    j, i = index()
    last = 0.0
    for k in range(c.shape[0] - 1, -1, -1):
        last = work[k, j, i] + ratios[k, j, i] * last
        c[k, j, i] += last
