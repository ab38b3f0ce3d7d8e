"""Fifth-order weighted essentially non-oscillatory (WENO) advection of tracers."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.types import Number

from .stencils import Stencil, jump


@dataclass(frozen=True)
class WENO5:
    """Fifth-order weighted essentially non-oscillatory (WENO) advection of tracers.

    The value on a face is a weighted mean of three third-order estimates, with the weights of Jiang
    and Shu (1996). It is fifth order where the tracer is smooth, and nearly free of ripples where
    it is not. Choose it for sharp fronts. It costs more than `Centered` or `Upwind3`, and is
    nonlinear in the tracer. Its order falls beside land. It takes no arguments.

    Notes
    -----
    The weights use a fixed epsilon of 1e-6, so differences below about 0.001 in the tracer's units
    count as smooth. Give a passive tracer units in which its variations are larger than that.
    """

    def flux(self, transport: Number, c: Stencil, is_open: Stencil) -> Number:
        """Return the tracer flux through the face between cells -1 and 0. Kernels call this.

        Parameters
        ----------
        transport : float
            The volume transport through the face in m³ s⁻¹, positive from cell -1 to cell 0.
        c : callable
            `c(n)` is the tracer in cell `n`, counted along the axis from this face.
        is_open : callable
            `is_open(n)` is whether water can cross the face between cells `n - 1` and `n`.

        Returns
        -------
        float
            The flux, in the tracer's units times m³ s⁻¹.
        """
        jumps = [
            jump(c, -2, is_open(-2) and is_open(-1)),
            jump(c, -1, is_open(-1)),
            c(0) - c(-1),
            jump(c, 1, is_open(1)),
            jump(c, 2, is_open(1) and is_open(2)),
        ]
        is_forward = transport > 0
        increment = _weno_increment(*[jumps[n] if is_forward else jumps[4 - n] for n in range(4)])
        return transport * (c(-1) + increment if is_forward else c(0) - increment)


def _weno_increment(a: Number, b: Number, c: Number, d: Number) -> Number:
    """Return the face value minus the upstream cell's. Of the four jumps, `c` spans the face."""
    candidates = 5 * b - 2 * a, b + 2 * c, 4 * c - d
    curvatures, slopes = (b - a, c - b, d - c), (3 * b - a, b + c, 3 * c - d)
    smoothness = [1e-6 + 13 / 12 * curvatures[n] ** 2 + 0.25 * slopes[n] ** 2 for n in range(3)]
    weights = [ideal / smoothness[n] ** 2 for n, ideal in enumerate((1, 6, 3))]
    return sum(weights[n] * candidates[n] for n in range(3)) / (6 * sum(weights))
