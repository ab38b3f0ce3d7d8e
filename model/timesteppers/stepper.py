"""The type of the function that advances a model by one time step."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

#: A function `step(time, dt)` that advances a model in place from `time` by `dt`, in seconds.
Stepper: TypeAlias = Callable[[float, float], None]
