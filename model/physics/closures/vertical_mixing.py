"""Vertical diffusion of momentum and tracers with prescribed coefficients.

A conductance, in m s-1, is a coefficient over the distance between two levels. It lies on top
faces, and is 0 at the surface and the floor.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

from undertow.model.core.locations import W_FACE
from undertow.model.core.parameters import NOT_NEGATIVE, constant, parameter
from undertow.model.core.types import Number
from undertow.model.fields.field import Field
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import at


@dataclass(frozen=True, kw_only=True)
class VerticalMixing:
    """`diffusivity` is anything that `Field.set` takes, at top faces, and is stepped implicitly.

    So is `viscosity`, which is one number, unless `explicit_viscosity` is set.
    """

    viscosity: Number = parameter(
        "m2 s-1", "vertical viscosity", NOT_NEGATIVE, name="vertical_viscosity", default=0.0
    )
    diffusivity: Any = parameter("m2 s-1", "vertical diffusivity", NOT_NEGATIVE, default=0.0)
    explicit_viscosity: bool = constant(default=False)

    def on(self, grid: Grid) -> Self:
        return dataclasses.replace(self, diffusivity=Field(grid, W_FACE, self.diffusivity))


def conductance(k: int, j: int, i: int, grid: LevelMetrics, rh: Any, *parts: Any) -> Number:
    """Each of `parts` is a coefficient, or an operator for one, and its arguments."""
    coefficient = sum(at(k, j, i, grid, *part) for part in parts)
    return coefficient * (1 / grid.dz_f[k]) if k > 0 and rh[k, j, i] > 0 else 0
