"""The simplified nonlinear equation of state of Roquet et al. (2015)."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.types import Number


@dataclass(frozen=True)
class NonlinearEquationOfState:
    """The simplified equation of Roquet et al. (2015), with NEMO's coefficients.

    It has cabbeling and thermobaricity. T is potential or conservative temperature.
    """

    def buoyancy_over_gravity(
        self, warmer: Number, saltier: Number, z: Number, density: Number
    ) -> Number:
        expansion = 0.1655 * (1 - 1.4970e-4 * z) + (0.1655 * 5.9520e-2 / 2) * warmer
        contraction = 0.76554 * (1 + 1.1090e-5 * z) - (0.76554 * 7.4914e-4 / 2) * saltier
        return ((expansion + 2.4341e-3 * saltier) * warmer - contraction * saltier) * (1 / density)
