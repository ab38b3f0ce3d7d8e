"""The `Simulation` class, which runs a model in a loop that a gradient can checkpoint."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np

from undertow.ad import steps
from undertow.kernels.extend import QUIET_PERIOD, StepMerger, warn

from .core.constants import DAY
from .core.dates import DateLike
from .core.detaching import leaving_the_tape
from .core.errors import require_instance
from .core.parameters import constant
from .core.types import Floats
from .io.restarts import RestartWriter
from .io.writers import Writer
from .models.base import Model
from .models.callbacks import ModelWatch, has_only_fields, is_read_only, reinitialise
from .models.dating import as_seconds, check_coverage, line_up
from .timesteppers.stepper import Stepper

MAX_STEPS = 10**9
_STEPS_BETWEEN_CHECKS = 100


class SimulationError(RuntimeError):
    """The error raised when a run cannot start or continue.

    The time step may be unstable, the state may have blown up, or a callback may have changed
    something that must stay fixed. The message says which.
    """


@dataclass(eq=False)
class Simulation:
    """A run of a model, in steps of `dt` until its clock reads `stop_time`.

    A run can be differentiated: call `run` inside the function that you give to `ad.grad`.

    Parameters
    ----------
    model : Model
        The model, such as a `HydrostaticModel`, which is advanced in place.
    dt : float
        The time step in s, at most `model.max_stable_dt()`. The last step is shortened to end at
        `stop_time`. A run has at most 10⁹ steps.
    stop_time : float or date
        The time on the model's clock at which to stop, in s, or a date. It is not a duration.
    callbacks : sequence of callables, default ()
        Each is called with the model after every step, in order, except that a `RestartWriter`
        comes last. If one has a `start` method, that is called with the simulation before the first
        step. A callback may change the model's fields and components, but not its grid or clock.
    snapshots : int, optional
        The most states that a gradient stores, as in `ad.steps`. The steps between them are
        computed again. With neither this nor `memory`, a gradient stores every step.
    memory : float, optional
        The most bytes that those states may take, on all the ranks together.
    momentum_dt : float, optional
        A shorter time step for the momentum of a `HydrostaticModel`, in s, while the tracers and
        the clock still advance by `dt`. This accelerated stepping reaches the right steady state
        with far fewer steps, but it slows waves and so distorts fast adjustment.
    start_date : str or date, optional
        The date in UTC at which the model's clock reads 0, such as "2024-01-31 12:00". Forcing,
        observations, restarts and output then line up by date. The model keeps it for later runs.
    calendar : str, optional
        The CF calendar of `start_date`, such as "noleap" or "360_day". By default, "standard".

    Raises
    ------
    ValueError
        If a setting is out of range, or the run would have too many steps.

    Examples
    --------
    >>> from undertow.kernels import CPU
    >>> from undertow.model import RectilinearGrid, ShallowWaterModel, Simulation
    >>> grid = RectilinearGrid(CPU(), (16, 16), x=(0, 1e6), y=(0, 1e6))
    >>> simulation = Simulation(ShallowWaterModel(grid, depth=1000), dt=400, stop_time=1000)
    >>> simulation.times.tolist()
    [0.0, 400.0, 800.0, 1000.0]
    >>> model = simulation.run()  # doctest: +SKIP
    """

    model: Model
    _: KW_ONLY
    dt: float = constant()
    stop_time: float = constant()
    callbacks: Sequence[Callable[[Any], None]] = constant(default=())
    snapshots: int | None = constant(default=None)
    memory: float | None = constant(default=None)
    momentum_dt: float | None = constant(default=None)
    start_date: DateLike | None = constant(default=None)
    calendar: str | None = constant(default=None)

    def __post_init__(self) -> None:
        require_instance(self.model, Model, "model", "a model, such as a `ShallowWaterModel`")
        require_instance(self.callbacks, Iterable, "callbacks", "a list, as in `[callback]`")
        self.callbacks = tuple(self.callbacks)
        if not all(map(callable, self.callbacks)):
            raise TypeError("each callback must be a writer or a function of the model")
        self._check_settings()

    def _line_up(self) -> None:
        """Put the model's dated inputs on its clock, and check that they cover the run."""
        line_up(self.model, self.start_date, self.calendar)
        check_coverage(self.model, self.stop_time)

    def _check_settings(self) -> None:
        line_up(self.model, self.start_date, self.calendar)
        self.stop_time = as_seconds(self.model, self.stop_time, "stop_time")
        if isinstance(self.dt, str | timedelta | np.timedelta64) or not 0 < self.dt < math.inf:
            raise ValueError(f"dt must be a positive number of seconds, not {self.dt}")
        if not math.isfinite(self.stop_time):
            raise ValueError(f"stop_time must be a finite number of seconds, not {self.stop_time}")
        if self.momentum_dt is not None:
            if not self.model.can_accelerate:
                raise ValueError(f"a {type(self.model).__name__} takes no momentum_dt")
            if not 0 < self.momentum_dt <= self.dt:
                raise ValueError(
                    f"momentum_dt must be positive and at most dt = {self.dt:g} s, not "
                    f"{self.momentum_dt}"
                )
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
        """The number of steps from the model's current time to `stop_time`."""
        # Round-off in the clock must not add a tiny extra step.
        return math.ceil(max(0, (self.stop_time - self.model.time) / self.dt - 1e-6))

    @property
    def _acceleration(self) -> tuple[float, ...]:
        """The extra argument of the model's `stepper` and `max_stable_dt`, if there is one."""
        return (self.dt / self.momentum_dt,) if self.momentum_dt else ()

    @property
    def times(self) -> Floats:
        """The model's current time and its time after each remaining step, in s."""
        return self._times_after(np.arange(self.steps_left + 1))

    def _times_after(self, counts: Any) -> Floats:
        elapsed = self.dt * np.asarray(counts, float)
        times: Floats = np.minimum(self.model.time + elapsed, self.stop_time)
        return times

    @leaving_the_tape(None)
    def require_stable(self) -> None:
        """Check the time step against the model's stability limit. `run` does this first.

        Raises
        ------
        SimulationError
            If `dt` exceeds `model.max_stable_dt()`.
        """
        if self.dt > (limit := self.model.max_stable_dt(*self._acceleration)):
            raise SimulationError(
                f"the time step dt = {self.dt:g} s is unstable: on this grid, waves and "
                f"mixing need dt below {limit:.4g} s"
            )

    def run(self) -> Model:
        """Advance the model in place until its clock reads `stop_time`.

        If the clock is already past `stop_time`, this warns and takes no steps.

        Returns
        -------
        Model
            The model that was given, now at `stop_time`.

        Raises
        ------
        SimulationError
            If `dt` is unstable, if a callback changes the grid, the clock, `dt` or `stop_time`, or
            if the state blows up. The state is checked every 100 steps and after the last one.
        ValueError
            If two writers have the same file, a setting or parameter has become invalid, or a dated
            input does not cover the run.

        Notes
        -----
        Ctrl-C may leave the state partway through a step. For exact results, continue an
        interrupted run from its last restart file.
        """
        model = self.model
        self._check_settings()
        if model.time - self.stop_time > 1e-6 * self.dt:
            warn(
                f"this run takes no steps: its stop_time, day {self.stop_time / DAY:g}, is before "
                f"the model's clock, day {model.time / DAY:g}. To run for a length of time, add "
                "that to `model.time`"
            )
        if not has_only_fields(model):
            reinitialise(model)
        self._line_up()
        self.require_stable()
        with contextlib.ExitStack() as stack:
            run = _Run(self)
            for writer in _distinct_writers(self.callbacks):
                stack.enter_context(writer.reserved(self))
            run.start()
            stack.callback(run.merger.flush)
            run.take_steps()
        return model


class _Run:
    """One call of `Simulation.run`. It rebuilds the stepper when a callback changes the model."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._model = simulation, simulation.model
        self._count, self._dt = simulation.steps_left, float(simulation.dt)
        self._step: Stepper | None = self._model.stepper(self._dt, *simulation._acceleration)
        self.merger = StepMerger()
        self._watch: ModelWatch | None = None
        self._period = object()  # the `QUIET_PERIOD`, replaced whenever a user's callback has run

    def start(self) -> None:
        """Call the `start` method of each callback that has one."""
        # Write a restart before any output, so that a killed run can be resumed into its files.
        for callback in sorted(self._simulation.callbacks, key=lambda c: not _is_restart(c)):
            if start := getattr(callback, "start", None):
                self._watched(start)(self._simulation)

    def take_steps(self) -> None:
        """Take all the steps, and call the callbacks after each."""
        simulation, model, dt, count = self._simulation, self._model, self._dt, self._count
        # A restart comes last, so that it is never ahead of what the other callbacks have done.
        ordered = sorted(simulation.callbacks, key=_is_restart)
        callbacks = [c if is_read_only(c) else self._watched(c) for c in ordered]
        # Compute each time from a step count since time 0, so that a resumed run rounds alike.
        first = round(model.time / dt)
        offset = round(model.time / dt - first, 6)
        memory = simulation.memory and simulation.memory / model.grid.arch.ranks.count
        for n in steps(count, simulation.snapshots, memory):
            if self._step is None:
                simulation.require_stable()
                self._step = model.stepper(dt, *simulation._acceleration)
            is_last, time = n == count - 1, (first + n + offset) * dt
            remaining = simulation.stop_time - time
            length = remaining if is_last and remaining < dt * (1 - 1e-6) else dt
            token = QUIET_PERIOD.set(self._period)
            try:
                self.merger.step(self._step, time, length)
            finally:
                QUIET_PERIOD.reset(token)
            model.time = float(simulation.stop_time) if is_last else (first + n + 1 + offset) * dt
            model.iteration += 1
            if (is_last or n % _STEPS_BETWEEN_CHECKS == 0) and (
                problem := model.describe_blow_up()
            ):
                raise SimulationError(
                    f"the run blew up by step {model.iteration} (day {model.time / DAY:.3g}): "
                    f"{problem}; try a shorter dt, weaker forcing, or more viscosity or drag"
                )
            for callback in callbacks:
                callback(model)

    def _invariants(self) -> tuple[object, ...]:
        """Return the things that a callback must not change."""
        simulation = self._simulation
        model = simulation.model
        return model, model.grid, model.time, simulation.dt, simulation.stop_time

    def _watched(self, callback: Callable[[Any], None]) -> Callable[[Any], None]:
        """Wrap a callback, so that its changes to the model are applied or refused."""

        def call(argument: Any) -> None:
            watch = self._watch = self._watch or ModelWatch(self._model)
            invariants = self._invariants()
            watch.mark()
            callback(argument)
            self._period = object()
            if self._invariants() != invariants:
                raise SimulationError(
                    "a callback has changed the model's grid or clock, or the simulation's model, "
                    "dt or stop_time, which a run cannot follow; end the run, and start another"
                )
            if watch.apply_changes():
                self._simulation._line_up()
                self._step = self._watch = None

        return call


def _distinct_writers(callbacks: Iterable[object]) -> list[Writer]:
    """Return the callbacks that write files, after checking that no two share a file."""
    writers = [callback for callback in callbacks if isinstance(callback, Writer)]
    paths = [writer.path.resolve() for writer in writers]
    if repeated := [path for path in paths if paths.count(path) > 1]:
        raise ValueError(f"two of this run's writers have the same file, {repeated[0]}")
    return writers


def _is_restart(callback: object) -> bool:
    return isinstance(callback, RestartWriter)
