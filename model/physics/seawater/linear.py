"""The linear equation of state of seawater."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.parameters import parameter
from undertow.model.core.types import Number


@dataclass(frozen=True)
class LinearEquationOfState:
    """Density falls with temperature and rises with salinity, at fixed rates."""

    thermal_expansion: Number = parameter("K-1", "thermal expansion coefficient", default=1.67e-4)
    haline_contraction: Number = parameter(
        "kg g-1", "haline contraction coefficient", default=7.8e-4
    )

    def buoyancy_over_gravity(
        self, warmer: Number, saltier: Number, z: Number, density: Number
    ) -> Number:
        """The share by which water is lighter than that with the reference T and S at this `z`."""
        return self.thermal_expansion * warmer - self.haline_contraction * saltier
