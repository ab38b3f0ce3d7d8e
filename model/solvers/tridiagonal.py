"""The tridiagonal solve of implicit vertical diffusion, by the Thomas algorithm.

`eliminate` factors the matrix of each column. `substitute_down` and `substitute_up` then advance
one field, so several fields and steps can share a factorisation. `rh` is the reciprocal of the cell
thickness, and a conductance is a diffusivity over the distance between two levels, on top faces.
"""

from __future__ import annotations

from undertow.kernels import index, kernel
from undertow.kernels.extend import KernelArray
from undertow.model.core.types import Number


@kernel
def eliminate(factors: KernelArray, rh: KernelArray, conductances: KernelArray, dt: Number) -> None:
    """Factor the matrix of a backward-Euler diffusion step, and store `dt * rh` over its pivots."""
    j, i = index()
    ratio = 0.0
    for k in range(factors.shape[0]):
        scale = dt * rh[k, j, i]
        above, below = conductances[k, j, i], conductances[k + 1, j, i]
        factors[k, j, i] = factor = scale / (1 + scale * (below + above * (1 - ratio)))
        ratio = below * factor


@kernel
def substitute_down(
    work: KernelArray, c: KernelArray, factors: KernelArray, conductances: KernelArray
) -> None:
    """Run the forward substitution for the field `c`, from the surface down, into `work`.

    The unknown is the change in `c`, so that round-off cannot alter a uniform field.
    """
    j, i = index()
    last = 0.0
    for k in range(c.shape[0]):
        inflow = conductances[k, j, i] * (c[k - 1, j, i] - c[k, j, i] + last)
        outflow = conductances[k + 1, j, i] * (c[k, j, i] - c[k + 1, j, i])
        work[k, j, i] = last = (inflow - outflow) * factors[k, j, i]


@kernel
def substitute_up(
    c: KernelArray, work: KernelArray, factors: KernelArray, conductances: KernelArray
) -> None:
    """Run the back substitution from the sea floor up, and add the resulting change to `c`."""
    j, i = index()
    last = 0.0
    for k in range(c.shape[0] - 1, -1, -1):
        last = work[k, j, i] + conductances[k + 1, j, i] * factors[k, j, i] * last
        c[k, j, i] += last
