"""The simplified nonlinear equation of state of Roquet et al. (2015)."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.types import Number

from .buoyancy import REFERENCE_S, REFERENCE_T


@dataclass(frozen=True)
class NonlinearEquationOfState:
    """The simplified equation of state of Roquet et al. (2015), with NEMO's coefficients.

    Thermal expansion grows with temperature (cabbeling) and with depth (thermobaricity), so choose
    it over `LinearEquationOfState` for basins that hold both polar and tropical water. `T` is
    potential or conservative temperature in °C, and `S` is salinity in g kg⁻¹. It takes no
    arguments, and its coefficients are not parameters of the model.

    Notes
    -----
    With `T' = T - 10`, `S' = S - 35` and the height `z` in m, the density anomaly in kg m⁻³ is::

        - 0.1655 * (1 + 5.952e-2 * T' / 2 - 1.497e-4 * z) * T'
        + 0.76554 * (1 - 7.4914e-4 * S' / 2 + 1.109e-5 * z) * S'
        - 2.4341e-3 * T' * S'
    """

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
        T_anomaly, S_anomaly = T - REFERENCE_T, S - REFERENCE_S
        expansion = 0.1655 * (1 - 1.4970e-4 * z) + (0.1655 * 5.9520e-2 / 2) * T_anomaly
        contraction = 0.76554 * (1 + 1.1090e-5 * z) - (0.76554 * 7.4914e-4 / 2) * S_anomaly
        return contraction * S_anomaly - (expansion + 2.4341e-3 * S_anomaly) * T_anomaly
