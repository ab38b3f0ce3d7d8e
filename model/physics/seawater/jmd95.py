"""The equation of state of Jackett and McDougall (1995)."""

from __future__ import annotations

import math
from dataclasses import dataclass

from undertow.model.core.types import Number

from .polynomials import polynomial


@dataclass(frozen=True)
class JMD95:
    """The equation of state of Jackett and McDougall (1995), as MITgcm's `JMD95Z` has it.

    It is the UNESCO formula, refitted for potential temperature in °C and practical salinity.
    Choose it to compare with MITgcm or ECCO. For new work, `TEOS10` is the current standard. It
    takes no arguments, and needs float64 to resolve the stratification of the deep ocean.

    Examples
    --------
    >>> from undertow.model import JMD95
    >>> round(JMD95().density_anomaly(3.0, 35.5, -3000.0, 3000.0, 0.0), 5)
    1041.83267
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
        bars, root = 0.1 * pressure, math.sqrt(max(S, 0))
        # Each table has a polynomial in T for each of 1, S, S^1.5 and S^2 that it uses.
        density, *moduli = [
            sum(
                polynomial(row, T) * power
                for row, power in zip(table, (1, S, S * root, S * S), strict=False)
            )
            for table in _tables()
        ]
        return density / (1 - bars / polynomial(moduli, bars)) - reference_density


def _tables() -> tuple[tuple[tuple[float, ...], ...], ...]:
    """Return the density at the surface, and the secant bulk modulus by power of the pressure."""
    return (
        (
            (999.842594, 6.793952e-2, -9.09529e-3, 1.001685e-4, -1.120083e-6, 6.536332e-9),
            (0.824493, -4.0899e-3, 7.6438e-5, -8.2467e-7, 5.3875e-9),
            (-5.72466e-3, 1.0227e-4, -1.6546e-6),
            (4.8314e-4,),
        ),
        (
            (19659.33, 144.4304, -1.706103, 9.648704e-3, -4.190253e-5),
            (52.84855, -0.3101089, 6.283263e-3, -5.084188e-5),
            (0.388664, 9.085835e-3, -4.619924e-4),
        ),
        (
            (3.186519, 2.212276e-2, -2.984642e-4, 1.956415e-6),
            (6.704388e-3, -1.847318e-4, 2.059331e-7),
            (1.480266e-4,),
        ),
        ((2.102898e-4, -1.202016e-5, 1.39468e-7), (-2.040237e-6, 6.128773e-8, 6.207323e-10)),
    )
