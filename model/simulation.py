"""`Simulation`: runs a model to a stop time, in a loop that a gradient can checkpoint."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from undertow.ad import steps
from undertow.kernels.extend import warn

from .core.constants import DAY
from .core.detaching import leaving_the_tape
from .core.parameters import constant
from .core.types import Floats
from .io.restarts import RestartWriter
from .io.writers import Writer
from .models.base import Model
from .models.callbacks import ModelWatch, is_on_grid, is_read_only, put_on_grid
from .timesteppers.stepper import Stepper

MAX_STEPS = 10**9
_STEPS_BETWEEN_CHECKS = 100


class SimulationError(RuntimeError):
    """A run that is unstable, or has blown up."""


@dataclass(eq=False)
class Simulation:
    """A run of a model, in steps of `dt` until its clock reads `stop_time`.

    Parameters
    ----------
    model : ShallowWaterModel, HydrostaticModel, BarotropicModel or SpectralShallowWaterModel
        It is advanced in place.
    dt : float
        The time step in seconds. The last step may be shorter. A run has at most 10⁹ steps.
    stop_time : float
        The time on the model's clock at which to stop, in seconds. It is not a duration.
    callbacks : sequence of callables, default ()
        Each is called with the model after every step, in order, except that a `RestartWriter`
        comes last. If one has a `start` method, that is called with the simulation before the first
        step. A callback may change the model's fields and parts, but not its grid or the clock.
    snapshots : int, optional
        The most states that a gradient stores, as in `ad.steps`.
    memory : float, optional
        The most bytes that those states take, on all the ranks together.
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
        self._require_sane_settings()

    def _require_sane_settings(self) -> None:
        if not 0 < self.dt < math.inf:
            raise ValueError(f"dt must be a positive number of seconds, not {self.dt}")
        if not math.isfinite(self.stop_time):
            raise ValueError(f"stop_time must be a finite number of seconds, not {self.stop_time}")
        count, memory = self.snapshots, self.memory
        if count is not None and not (isinstance(count, Integral) and 0 < count <= MAX_STEPS):
            raise ValueError(
                f"snapshots must be a whole number from 1 to {MAX_STEPS:,}, not {count!r}"
            )
        if memory is not None and not (isinstance(memory, Real) and 0 < memory < math.inf):
            raise ValueError(f"memory must be a positive number of bytes, not {memory!r}")
        if (length := self.stop_time - self.model.time) > MAX_STEPS * self.dt:
            raise ValueError(
                f"a run of {length / DAY:.4g} days in steps of dt = {self.dt:.4g} s has more than "
                f"{MAX_STEPS:,} steps, which is the limit; shorten the run or lengthen the step"
            )

    @property
    def steps_left(self) -> int:
        # Round-off in the clock must not add a sliver of a step.
        return math.ceil(max(0, (self.stop_time - self.model.time) / self.dt - 1e-6))

    @property
    def times(self) -> Floats:
        """The model's time now, and after each of the steps that are left."""
        return self._times_after(np.arange(self.steps_left + 1))

    def _times_after(self, counts: Any) -> Floats:
        times: Floats = np.minimum(self.model.time + self.dt * np.double(counts), self.stop_time)
        return times

    @leaving_the_tape(None)
    def require_stable(self) -> None:
        if self.dt > (limit := self.model.max_stable_dt()):
            raise SimulationError(
                f"the time step dt = {self.dt:g} s is unstable: on this grid, waves and "
                f"mixing need dt below {limit:.4g} s"
            )

    def run(self) -> Model:
        """Advance the model in place, and return it. Raises if the run is or becomes unstable."""
        model = self.model
        self._require_sane_settings()
        if model.time - self.stop_time > 1e-6 * self.dt:
            warn(
                f"this run takes no steps: its stop_time, day {self.stop_time / DAY:g}, is before "
                f"the model's clock, day {model.time / DAY:g}. To run for a length of time, add "
                "that to `model.time`"
            )
        if not is_on_grid(model):
            put_on_grid(model)
        self.require_stable()
        with contextlib.ExitStack() as stack:
            run = _Run(self)
            writers: list[Writer] = [c for c in self.callbacks if isinstance(c, Writer)]
            paths = [writer.path.resolve() for writer in writers]
            if repeated := [path for path in paths if paths.count(path) > 1]:
                raise ValueError(f"two of this run's writers have the same file, {repeated[0]}")
            for writer in writers:
                stack.enter_context(writer.reserved(self))
            run.start()
            run.take_steps()
        return model


class _Run:
    """One call of `Simulation.run`, whose stepper follows what the callbacks change."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._model = simulation, simulation.model
        self._count, self._dt = simulation.steps_left, float(simulation.dt)
        self._step: Stepper | None = self._model.stepper(self._dt)
        self._watch: ModelWatch | None = None

    def start(self) -> None:
        # A restart is written before any output, so that a run that is killed can claim its files.
        for callback in sorted(self._simulation.callbacks, key=lambda c: not _is_restart(c)):
            if start := getattr(callback, "start", None):
                self._watched(start)(self._simulation)

    def take_steps(self) -> None:
        simulation, model, dt, count = self._simulation, self._model, self._dt, self._count
        # A restart comes last, so that it is never ahead of what the other callbacks have done.
        ordered = sorted(simulation.callbacks, key=_is_restart)
        callbacks = [c if is_read_only(c) else self._watched(c) for c in ordered]
        # Times count in steps from 0, so that a run that is stopped and resumed has the same ones.
        first = round(model.time / dt)
        phase = round(model.time / dt - first, 6)
        memory = simulation.memory and simulation.memory / model.grid.arch.ranks.count
        for n in steps(count, simulation.snapshots, memory):
            if self._step is None:
                simulation.require_stable()
                self._step = model.stepper(dt)
            is_last, time = n == count - 1, (first + n + phase) * dt
            remaining = simulation.stop_time - time
            self._step(time, remaining if is_last and remaining < dt * (1 - 1e-6) else dt)
            model.time = float(simulation.stop_time) if is_last else (first + n + 1 + phase) * dt
            model.iteration += 1
            if (is_last or n % _STEPS_BETWEEN_CHECKS == 0) and (fault := model.fault()):
                raise SimulationError(
                    f"the run blew up by step {model.iteration} (day {model.time / DAY:.3g}): "
                    f"{fault}; try a shorter dt, weaker forcing, or more viscosity or drag"
                )
            for callback in callbacks:
                callback(model)

    def _fixed(self) -> tuple[Any, ...]:
        simulation = self._simulation
        model = simulation.model
        return model, model.grid, model.time, simulation.dt, simulation.stop_time

    def _watched(self, callback: Callable[[Any], None]) -> Callable[[Any], None]:
        def call(argument: Any) -> None:
            watch = self._watch = self._watch or ModelWatch(self._model)
            fixed = self._fixed()
            watch.mark()
            callback(argument)
            if self._fixed() != fixed:
                raise SimulationError(
                    "a callback has changed the model's grid or clock, or the simulation's model, "
                    "dt or stop_time, which a run cannot follow; end the run, and start another"
                )
            if watch.tidy():
                self._step = self._watch = None

        return call


def _is_restart(callback: Any) -> bool:
    return isinstance(callback, RestartWriter)
