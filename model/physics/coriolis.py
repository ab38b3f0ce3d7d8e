"""Rotation. Each scheme gives the Coriolis parameter at a `y`, inside a kernel."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

from undertow.model.core.constants import EARTH_ROTATION
from undertow.model.core.parameters import parameter
from undertow.model.core.types import Number
from undertow.model.grids import Grid, RectilinearGrid, SphericalGrid


@dataclass(frozen=True)
class FPlane:
    """The same `f` everywhere."""

    grid_kind: ClassVar[type[Grid]] = Grid
    f: Number = parameter("s-1", "Coriolis parameter", default=1e-4)

    def at(self, y: Number) -> Number:
        return self.f


@dataclass(frozen=True)
class BetaPlane:
    """`f = f0 + beta * y`, on a rectilinear grid."""

    grid_kind: ClassVar[type[Grid]] = RectilinearGrid
    f0: Number = parameter("s-1", "Coriolis parameter at y = 0", default=1e-4)
    beta: Number = parameter(
        "m-1 s-1", "northward gradient of the Coriolis parameter", default=2e-11
    )

    def at(self, y: Number) -> Number:
        return self.f0 + self.beta * y


@dataclass(frozen=True)
class SphericalCoriolis:
    """`f = 2 * rotation_rate * sin(latitude)`, on a sphere."""

    grid_kind: ClassVar[type[Grid]] = SphericalGrid
    rotation_rate: Number = parameter("s-1", "rotation rate of the planet", default=EARTH_ROTATION)

    def at(self, y: Number) -> Number:
        return 2 * self.rotation_rate * math.sin(math.radians(y))
