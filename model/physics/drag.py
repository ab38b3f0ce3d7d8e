"""Bottom drag. The stress is `-density * r * velocity`, and each scheme gives the speed `r`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TypeAlias

from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import Number


@dataclass(frozen=True)
class LinearDrag:
    """Bottom drag in proportion to the velocity: `stress = -density * coefficient * u`.

    Choose it for idealised runs, such as the Stommel gyre. Unlike `QuadraticDrag`, it damps a weak
    flow as fast as a strong one. It slows a layer of thickness `h` at the rate `coefficient / h`.
    That layer is the whole depth in `ShallowWaterModel`, where drag is implicit, and the lowest wet
    cell in `HydrostaticModel`, where it is explicit.

    Parameters
    ----------
    coefficient : float, default 1e-3
        The drag velocity in m s⁻¹, which must not be negative. Among the model's parameters it is
        called `drag`.

    Examples
    --------
    This drag slows a layer 1000 m deep by a factor of e in 10⁶ s:

    >>> from undertow.model import LinearDrag
    >>> drag = LinearDrag(1e-3)
    """

    coefficient: Number = parameter(
        "m s-1", "linear bottom drag", NOT_NEGATIVE, name="drag", default=1e-3
    )

    def speed_scale(self, u: Number, v: Number) -> Number:
        """Return the drag velocity `r` in `stress = -density * r * u`. Kernels call this.

        Parameters
        ----------
        u, v : float
            The two horizontal components of the velocity in m s⁻¹, in either order.

        Returns
        -------
        float
            The coefficient, in m s⁻¹.
        """
        return self.coefficient


@dataclass(frozen=True)
class QuadraticDrag:
    """Bottom drag that grows with the speed: `stress = -density * coefficient * |u| * u`.

    This is the usual law for a turbulent bottom boundary layer, so choose it over `LinearDrag` for
    tides and shelf seas. It barely damps a weak flow. It is implicit in `ShallowWaterModel`. In
    `HydrostaticModel` it is explicit and acts on the lowest wet cell, and `max_stable_dt` does not
    account for it.

    Parameters
    ----------
    coefficient : float, default 2.5e-3
        The dimensionless drag coefficient, which must not be negative. Among the model's parameters
        it is called `drag`.

    Examples
    --------
    >>> from undertow.model import QuadraticDrag
    >>> QuadraticDrag(2e-3).speed_scale(3.0, 4.0)
    0.01
    """

    coefficient: Number = parameter(
        "1", "quadratic drag coefficient", NOT_NEGATIVE, name="drag", default=2.5e-3
    )

    def speed_scale(self, u: Number, v: Number) -> Number:
        """Return the drag velocity `r` in `stress = -density * r * u`. Kernels call this.

        Parameters
        ----------
        u, v : float
            The two horizontal components of the velocity in m s⁻¹, in either order.

        Returns
        -------
        float
            The coefficient times the speed, in m s⁻¹.
        """
        return self.coefficient * math.sqrt(u * u + v * v)


#: Any of the bottom drag schemes.
BottomDrag: TypeAlias = LinearDrag | QuadraticDrag
