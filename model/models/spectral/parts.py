"""The physics that only the spectral models have."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

from undertow.model.core.parameters import NOT_NEGATIVE, POSITIVE, constant, parameter
from undertow.model.fields.time_series import on_grid
from undertow.model.grids import CENTER, Grid
from undertow.model.operators.horizontal import Number


@dataclass(frozen=True)
class Hyperdiffusion:
    """A `power` of the Laplacian, which damps the truncation's degree by e in `time` seconds."""

    time: Number = parameter(
        "s", "damping time of the shortest wave", POSITIVE, name="damping_time", default=14400.0
    )
    power: int = constant(default=4)

    def __post_init__(self) -> None:
        if not (isinstance(self.power, Integral) and self.power > 0):
            raise ValueError(f"power must be a whole number, 1 or more, not {self.power!r}")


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


@dataclass(frozen=True)
class Leapfrog:
    """Semi-implicit leapfrog, with the filter of Robert, Asselin and Williams.

    Gravity waves give the weight `implicit` to the new time: 0.5 is centred, and more damps them.
    """

    implicit: float = constant(default=0.5)
    robert: float = constant(default=0.1)
    williams: float = constant(default=0.53)

    def __post_init__(self) -> None:
        for name, low in (("implicit", 0.5), ("robert", 0), ("williams", 0.5)):
            if not low <= (value := getattr(self, name)) <= 1:
                raise ValueError(f"{name} must be from {low} to 1, not {value}")
            vars(self)[name] = float(value)
