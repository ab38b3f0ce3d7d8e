"""Surface forcing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from undertow.model.core.locations import U_FACE, V_FACE
from undertow.model.core.parameters import parameter
from undertow.model.fields.time_series import on_grid
from undertow.model.grids import Grid


@dataclass(frozen=True)
class WindStress:
    """A stress on the sea surface. Each part is what `Field.set` takes, or a `TimeSeries`."""

    taux: Any = parameter("N m-2", "eastward wind stress", forcing=True, default=0.0)
    tauy: Any = parameter("N m-2", "northward wind stress", forcing=True, default=0.0)

    def on(self, grid: Grid) -> WindStress:
        surface = grid.surface
        return WindStress(on_grid(surface, U_FACE, self.taux), on_grid(surface, V_FACE, self.tauy))
