"""Hyperdiffusion, which damps the shortest waves of a spectral model."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral

from undertow.model.core.parameters import POSITIVE, constant, parameter
from undertow.model.core.types import Number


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
