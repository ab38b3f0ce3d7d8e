"""Third-order upwind-biased advection of tracers."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.types import Number

from .stencils import Stencil, jump


@dataclass(frozen=True)
class Upwind3:
    """Third-order upwind-biased advection of tracers.

    For flow from cell -1 to cell 0, the value on the face between them is
    `(-c[-2] + 5 c[-1] + 2 c[0]) / 6`. The scheme damps the shortest waves, so it ripples less than
    `Centered`, and it costs less than `WENO5`. It can still overshoot at a front, and its
    derivative jumps where the flow reverses. Its order falls beside land. It takes no arguments.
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
        behind, ahead = jump(c, -1, is_open(-1)), jump(c, 1, is_open(1))
        centred = 0.5 * (c(-1) + c(0)) + (behind - ahead) * (1 / 12)
        third_difference = behind - 2 * (c(0) - c(-1)) + ahead
        return transport * centred + abs(transport) * third_difference * (1 / 12)
