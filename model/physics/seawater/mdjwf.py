"""The equation of state of McDougall, Jackett, Wright and Feistel (2003)."""

from __future__ import annotations

import math
from dataclasses import dataclass

from undertow.model.core.types import Number

from .polynomials import polynomial


@dataclass(frozen=True)
class MDJWF:
    """The rational function of McDougall, Jackett, Wright and Feistel (2003).

    `T` is potential temperature in °C, and `S` is practical salinity. Choose it to compare with an
    MITgcm run that uses it. It takes no arguments.

    Examples
    --------
    >>> from undertow.model import MDJWF
    >>> round(MDJWF().density_anomaly(25.0, 35.0, -2000.0, 2000.0, 0.0), 5)
    1031.65423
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
            The density anomaly.
        """
        p, T2 = pressure, T * T
        numerator = (
            polynomial((999.843699, 7.3521284, -5.45928211e-2, 3.98476704e-4), T)
            + S * (2.96938239 - 7.23268813e-3 * T + 2.12382341e-3 * S)
            + p * (1.04004591e-2 + 1.03970529e-7 * T2 + 5.1876188e-6 * S)
            - p * p * (3.24041825e-8 + 1.2386936e-11 * T2)
        )
        denominator = (
            polynomial((1, 7.28606739e-3, -4.60835542e-5, 3.68390573e-7, 1.80809186e-10), T)
            + S * (2.14691708e-3 - T * (9.27062484e-6 + 1.78343643e-10 * T2))
            + S * math.sqrt(max(S, 0)) * (4.76534122e-6 + 1.63410736e-9 * T2)
            + p * (5.30848875e-6 - p * T * (3.03175128e-16 * T2 + 1.27934137e-17 * p))
        )
        return numerator / denominator - reference_density
