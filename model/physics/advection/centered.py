"""Second-order centred advection of tracers."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.types import Number

from .stencils import Stencil


@dataclass(frozen=True)
class Centered:
    """Second-order centred advection of tracers, the default of `HydrostaticModel`.

    The value on a face is the mean of the cells on either side. The scheme is the cheapest of the
    three, conserves tracer variance and is smooth, which suits gradients. It damps nothing, so it
    makes ripples beside sharp fronts and needs some diffusivity. Where ripples matter, choose
    `Upwind3` or `WENO5`. It takes no arguments.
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
        return transport * 0.5 * (c(-1) + c(0))
