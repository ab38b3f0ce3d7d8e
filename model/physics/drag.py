"""Bottom drag. The stress is `density * speed_scale * velocity`; each scheme gives the scale."""

from __future__ import annotations

import math
from dataclasses import dataclass

from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import Number


@dataclass(frozen=True)
class LinearDrag:
    """A stress in proportion to the velocity."""

    coefficient: Number = parameter(
        "m s-1", "linear bottom drag", NOT_NEGATIVE, name="drag", default=1e-3
    )

    def speed_scale(self, u: Number, v: Number) -> Number:
        return self.coefficient


@dataclass(frozen=True)
class QuadraticDrag:
    """A stress in proportion to the square of the velocity."""

    coefficient: Number = parameter(
        "1", "quadratic drag coefficient", NOT_NEGATIVE, name="drag", default=2.5e-3
    )

    def speed_scale(self, u: Number, v: Number) -> Number:
        return self.coefficient * math.sqrt(u * u + v * v)
