"""Forcing by a function that the user writes, which is compiled into a kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from undertow.model.core.parameters import constant, parameters_by_key
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import at, mean_x_c, mean_x_f, mean_y_c, mean_y_f

from .base import ForcingContext, ForcingTerm


@dataclass(frozen=True)
class Forcing(ForcingTerm):
    """The tendency `function(x, y, z, t, state, **parameters)`, which is compiled as a kernel is.

    `state` has `u`, `v`, `eta` and each tracer at the point. `parameters` are numbers, and become
    the model's under their names.
    """

    function: Callable[..., Any] = constant()
    parameters: dict[str, Any] = parameters_by_key(
        lambda _: ("1", "parameter of a forcing"), default_factory=dict
    )

    def tendency(
        self, k: int, j: int, i: int, grid: LevelMetrics, forced: ForcingContext
    ) -> Number:
        _, along_y, along_x = to = forced.location
        x = grid.x_f[i] if along_x == "face" else grid.x_c[i]
        y = grid.y_f[j] if along_y == "face" else grid.y_c[j]
        pairs = zip(forced.state, forced.locations, strict=True)
        state = forced.point(*[at(k, j, i, grid, *_means(where, to), f) for f, where in pairs])
        return self.function(x, y, grid.z_c[k], forced.time, state, **self.parameters)


def _means(source: tuple[str, ...], target: tuple[str, ...]) -> tuple[Any, ...]:
    """The operators that take a field from one location to another."""
    along_y = (mean_y_f if target[-2] == "face" else mean_y_c,) if source[-2] != target[-2] else ()
    along_x = (mean_x_f if target[-1] == "face" else mean_x_c,) if source[-1] != target[-1] else ()
    return *along_y, *along_x
