"""TEOS-10, as the polynomial for Boussinesq models of Roquet et al. (2015)."""

from __future__ import annotations

import math
from dataclasses import dataclass

from undertow.model.core.types import Number

from .polynomials import polynomial


@dataclass(frozen=True)
class TEOS10:
    """The international standard TEOS-10, as the 55-term polynomial of Roquet et al. (2015).

    `T` is conservative temperature in °C, and `S` is absolute salinity in g kg⁻¹. The `gsw` package
    converts other kinds to those. Choose it for realistic runs. It takes no arguments, and needs
    float64 to resolve the stratification of the deep ocean.

    Examples
    --------
    >>> from undertow.model import TEOS10
    >>> round(TEOS10().density_anomaly(10.0, 30.0, -1000.0, 1000.0, 0.0), 4)
    1027.4514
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
        salinity = math.sqrt(max(S + 32, 0) * (35 / (40 * 35.16504)))
        p = pressure * 1e-4
        profile = 46.494977072, -5.2099962525, 0.22601900708, 6.4326772569e-2, 1.5616995503e-2
        at_rest = p * polynomial((*profile, -1.7243708991e-3), p) - reference_density
        return at_rest + polynomial(_coefficients(), p, T * (1 / 40), salinity)


def _coefficients() -> tuple[tuple[tuple[float, ...], ...], ...]:
    """Return the coefficients by power of the scaled pressure, temperature and root of salinity."""
    # fmt: off
    return (
        (
            (801.89615746, 866.72408165, -1786.4682637, 2037.5295546, -1284.9161071, 432.27585684,
             -60.579916612),
            (26.010145068, -65.281885265, 81.770425108, -56.888046321, 17.681814114, -1.9193502195),
            (-37.074170417, 61.548258127, -60.362551501, 29.130021253, -5.4723692739),
            (21.661789529, -33.449108469, 19.717078466, -3.1742946532),
            (-8.3627885467, 11.311538584, -5.3563304045),
            (0.54048723791, 0.48169980163),
            (-0.19083568888,),
        ),
        (
            (19.681925209, -42.549998214, 50.774768218, -30.938076334, 6.6051753097),
            (-13.336301113, -4.4870114575, 5.0042598061, -0.65399043664),
            (6.7080479603, 3.5063081279, -1.8795372996),
            (-2.4649669534, -0.55077101279),
            (0.5592793597,),
        ),
        (
            (2.0660924175, -4.9527603989, 2.5019633244),
            (2.0564311499, -0.21311365518),
            (-1.2419983026,),
        ),
        ((-2.3342758797e-2, -1.8507636718e-2), (0.37969820455,)),
    )
    # fmt: on
