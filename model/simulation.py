"""`Simulation`: runs a model to a stop time, in a loop that a gradient can checkpoint."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ..ad import steps
from .arrays import Floats
from .base import Model
from .constants import DAY
from .parameters import constant

_STEPS_BETWEEN_CHECKS = 100


class SimulationError(RuntimeError):
    """A run that is unstable, or has blown up."""


@dataclass(eq=False)
class Simulation:
    """Steps of `dt` seconds until the model's clock reads `stop_time`; the last may be shorter.

    Each of `callbacks` is called with the model after every step; if it has a `start` method,
    that is called with the simulation before the first. `snapshots` and `memory` limit what a
    gradient stores, as in `ad.steps`; the memory is that of all the ranks together.
    """

    model: Model
    _: KW_ONLY
    dt: float = constant()
    stop_time: float = constant()
    callbacks: Sequence[Callable[[Any], None]] = constant(default=())
    snapshots: int | None = constant(default=None)
    memory: float | None = constant(default=None)

    def __post_init__(self) -> None:
        self.callbacks = tuple(self.callbacks)
        if not 0 < self.dt < math.inf:
            raise ValueError(f"dt must be a positive number of seconds, not {self.dt}")
        if not math.isfinite(self.stop_time):
            raise ValueError(f"stop_time must be a finite number of seconds, not {self.stop_time}")

    @property
    def steps_left(self) -> int:
        # Round-off in the clock must not add a sliver of a step.
        return max(0, math.ceil((self.stop_time - self.model.time) / self.dt - 1e-6))

    @property
    def times(self) -> Floats:
        """The model's time now, and after each of the steps that are left."""
        elapsed = self.dt * np.arange(self.steps_left + 1.0)
        return np.minimum(self.model.time + elapsed, self.stop_time)

    def require_stable(self) -> None:
        if self.dt > (limit := self.model.max_stable_dt()):
            raise SimulationError(
                f"the time step dt = {self.dt:g} s is unstable: on this grid, waves and "
                f"mixing need dt below {limit:.4g} s"
            )

    def run(self) -> Model:
        """Advance the model in place, and return it. Raises if the run is or becomes unstable."""
        model, dt, count = self.model, float(self.dt), self.steps_left
        self.require_stable()
        step = model.stepper(dt)
        for callback in self.callbacks:
            getattr(callback, "start", lambda _: None)(self)
        # Times count in steps from 0, so that a run that is stopped and resumed has the same ones.
        first = round(model.time / dt)
        phase = round(model.time / dt - first, 6)
        memory = self.memory and self.memory / model.grid.arch.ranks.count
        for n in steps(count, self.snapshots, memory):
            is_last, time = n == count - 1, (first + n + phase) * dt
            remaining = self.stop_time - time
            step(time, remaining if is_last and remaining < dt * (1 - 1e-6) else dt)
            model.time = float(self.stop_time) if is_last else (first + n + 1 + phase) * dt
            model.iteration += 1
            if (is_last or n % _STEPS_BETWEEN_CHECKS == 0) and (fault := model.fault()):
                raise SimulationError(
                    f"the run blew up by step {model.iteration} (day {model.time / DAY:.3g}): "
                    f"{fault}; try a shorter dt, weaker forcing, or more viscosity or drag"
                )
            for callback in self.callbacks:
                callback(model)
        return model
