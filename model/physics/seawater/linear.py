"""The linear equation of state of seawater."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.parameters import parameter
from undertow.model.core.types import Number

from .buoyancy import REFERENCE_S, REFERENCE_T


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

    def density_anomaly(
        self, T: Number, S: Number, z: Number, pressure: Number, reference_density: Number
    ) -> Number:
        """Return the density minus the reference density, in kg m⁻³. Kernels call this.

        Parameters
        ----------
        T, S : float
            The temperature in °C and the salinity.
        z : float
            The height in m, negative in the sea.
        pressure : float
            The sea pressure in dbar, which is 0 at the surface.
        reference_density : float
            The model's reference density in kg m⁻³.

        Returns
        -------
        float
            The density anomaly, measured from water of 10 °C and 35 g kg⁻¹ at the same height.
        """
        lighter = self.thermal_expansion * (T - REFERENCE_T)
        return reference_density * (self.haline_contraction * (S - REFERENCE_S) - lighter)
