"""The second-order Adams-Bashforth step, which extrapolates from the last two tendencies."""

from __future__ import annotations

from undertow.kernels import index, kernel
from undertow.kernels.extend import KernelArray
from undertow.model.core.types import Number


@kernel
def ab2_step(
    c: KernelArray,
    G: KernelArray,
    previous: KernelArray,
    rh: KernelArray,
    dt: Number,
    weight: Number,
) -> None:
    """Advance `c` by `dt` with the tendency `G`, and save that tendency in `previous`.

    A `weight` of 0 gives a forward Euler step, and 0.5 the classical scheme for equal steps. The
    tendency counts as zero in dry cells, where the reciprocal thickness `rh` is zero.
    """
    cell = index()
    tendency = G[cell] if rh[cell] > 0 else 0
    c[cell] += dt * (tendency + weight * (tendency - previous[cell]))
    previous[cell] = tendency
