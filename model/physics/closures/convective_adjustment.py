"""Convective adjustment, as extra vertical diffusion where the water column is unstable."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

from undertow.model.core.parameters import NOT_NEGATIVE, constant, parameter
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.physics.seawater.buoyancy import Water, stratification


@dataclass(frozen=True)
class ConvectiveAdjustment:
    """More vertical diffusion where N² is negative.

    It comes on as a switch, or smoothly between 0 and `-ramp`, in s-2. A gradient sees no switch.
    """

    diffusivity: Number = parameter(
        "m2 s-1", "convective diffusivity", NOT_NEGATIVE, name="convective_diffusivity", default=1.0
    )
    _: KW_ONLY
    ramp: float | None = constant(default=None)

    def __post_init__(self) -> None:
        if self.ramp is not None and not self.ramp > 0:
            raise ValueError(f"ramp must be a positive N², or None for a switch, not {self.ramp}")

    def at(self, squared_frequency: Number) -> Number:
        if self.ramp is None:
            return self.diffusivity if squared_frequency < 0 else 0
        share = min(max(squared_frequency * (-1 / self.ramp), 0), 1)
        return self.diffusivity * share * share * (3 - 2 * share)


def convective_diffusivity(
    k: int, j: int, i: int, grid: LevelMetrics, convection: ConvectiveAdjustment, water: Water
) -> Number:
    return convection.at(stratification(k, j, i, grid, water))
