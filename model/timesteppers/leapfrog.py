"""The settings of the semi-implicit, filtered leapfrog scheme of the spectral models."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.parameters import constant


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
