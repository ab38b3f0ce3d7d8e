"""The linear equation of state of seawater."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.parameters import parameter
from undertow.model.core.types import Number


@dataclass(frozen=True)
class LinearEquationOfState:
    """An equation of state in which density is linear in temperature and salinity.

    It is the default of `HydrostaticModel`. The buoyancy is::

        b = gravity * (thermal_expansion * (T - 10) - haline_contraction * (S - 35))

    Choose it for idealised runs, or to differentiate with respect to its coefficients. Over the
    range of temperatures and depths of the real ocean, choose `NonlinearEquationOfState`.

    Parameters
    ----------
    thermal_expansion : float, default 1.67e-4
        The thermal expansion coefficient in K⁻¹.
    haline_contraction : float, default 7.8e-4
        The haline contraction coefficient in kg g⁻¹. With 0, salinity is a passive tracer.

    Examples
    --------
    >>> from undertow.model import LinearEquationOfState
    >>> equation = LinearEquationOfState(thermal_expansion=2e-4, haline_contraction=0.0)
    """

    thermal_expansion: Number = parameter("K-1", "thermal expansion coefficient", default=1.67e-4)
    haline_contraction: Number = parameter(
        "kg g-1", "haline contraction coefficient", default=7.8e-4
    )

    def buoyancy_over_gravity(
        self, T_anomaly: Number, S_anomaly: Number, z: Number, density: Number
    ) -> Number:
        """Return the buoyancy divided by gravity. Kernels call this.

        Parameters
        ----------
        T_anomaly : float
            The temperature minus 10 °C.
        S_anomaly : float
            The salinity minus 35 g kg⁻¹.
        z : float
            The height in m, negative in the sea. It is ignored.
        density : float
            The reference density in kg m⁻³. It is ignored.

        Returns
        -------
        float
            Minus the density anomaly over the reference density. The anomaly is measured from water
            of 10 °C and 35 g kg⁻¹ at the same height.
        """
        return self.thermal_expansion * T_anomaly - self.haline_contraction * S_anomaly
