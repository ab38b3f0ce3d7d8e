"""The type of the function that advances a model by one time step."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

Stepper: TypeAlias = Callable[[float, float], None]  # given the time and dt
