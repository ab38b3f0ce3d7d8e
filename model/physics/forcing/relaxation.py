"""Linear relaxation of a spectral model's field towards a target."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

from undertow.model.core.locations import CENTER
from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.fields.time_series import on_grid
from undertow.model.grids import Grid


@dataclass(frozen=True)
class Relaxation:
    """Draws a field towards a `target`, at a `rate` in s-1. Both may vary in space and time."""

    target: Any = parameter("{units}", "target of {key}", name="{key}_target", forcing=True)
    rate: Any = parameter(
        "s-1", "relaxation of {key}", NOT_NEGATIVE, name="{key}_rate", forcing=True
    )

    def on(self, grid: Grid) -> Self:
        inputs = {name: on_grid(grid, CENTER, value) for name, value in vars(self).items()}
        return dataclasses.replace(self, **inputs)
