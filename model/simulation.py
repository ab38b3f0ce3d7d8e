"""`Simulation`: runs a model to a stop time, in a loop that a gradient can checkpoint."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

from ..ad import steps
from .parameters import constant
from .shallow_water import ShallowWaterModel

DAY = 86400.0  # s
_STEPS_BETWEEN_CHECKS = 100


class SimulationError(RuntimeError):
    """A run that is unstable, or has blown up."""


@dataclass(eq=False)
class Simulation:
    """Steps of `dt` seconds until the model's clock reads `stop_time`; the last may be shorter.

    Each of `callbacks` is called with the model after every step. `snapshots` and `memory` limit
    what a gradient stores, as in `ad.steps`.
    """

    model: ShallowWaterModel
    _: KW_ONLY
    dt: float = constant()
    stop_time: float = constant()
    callbacks: Sequence[Callable[[ShallowWaterModel], None]] = constant(default=())
    snapshots: int | None = constant(default=None)
    memory: float | None = constant(default=None)

    def __post_init__(self) -> None:
        if not 0 < self.dt < math.inf:
            raise ValueError(f"dt must be a positive number of seconds, not {self.dt}")
        if not math.isfinite(self.stop_time):
            raise ValueError(f"stop_time must be a finite number of seconds, not {self.stop_time}")

    @property
    def steps_left(self) -> int:
        # Round-off in the clock must not add a sliver of a step.
        return max(0, math.ceil((self.stop_time - self.model.time) / self.dt - 1e-6))

    def require_stable(self) -> None:
        if self.dt > (limit := self.model.max_stable_dt()):
            raise SimulationError(
                f"the time step dt = {self.dt:g} s is unstable: on this grid, gravity waves and "
                f"viscosity need dt below {limit:.4g} s"
            )

    def run(self) -> ShallowWaterModel:
        """Advance the model in place, and return it. Raises if the run is or becomes unstable."""
        model, dt, start, count = self.model, float(self.dt), self.model.time, self.steps_left
        self.require_stable()
        step = model.stepper()
        for n in steps(count, self.snapshots, self.memory):
            is_last = n == count - 1
            remaining = self.stop_time - model.time
            step(remaining if is_last and remaining < dt * (1 - 1e-6) else dt)
            model.time = float(self.stop_time) if is_last else start + (n + 1) * dt
            model.iteration += 1
            if (is_last or n % _STEPS_BETWEEN_CHECKS == 0) and (fault := model.fault()):
                raise SimulationError(
                    f"the run blew up by step {model.iteration} (day {model.time / DAY:.3g}): "
                    f"{fault}; try a shorter dt, weaker forcing, or more viscosity or drag"
                )
            for callback in self.callbacks:
                callback(model)
        return model
