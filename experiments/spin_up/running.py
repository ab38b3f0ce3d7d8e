"""Define `SpinUp`, and run one or take its result from the cache."""

from __future__ import annotations

import dataclasses
import logging
import math
import sys
import time
from dataclasses import dataclass
from importlib.metadata import version
from numbers import Real
from pathlib import Path

import numpy as np

import undertow.model
from undertow.experiments.core.progress import Progress
from undertow.kernels.extend import warn
from undertow.model import DAY, Simulation
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only

from .fingerprints import fingerprint
from .store import Store, checksum

log = logging.getLogger("undertow")
_SECONDS_BETWEEN_SAVES = 10.0  # of wall-clock time
_MAX_SHARE_OF_SAVING = 0.05  # a large state is saved less often
_STEPS_BETWEEN_CHECKS = 10


@dataclass(frozen=True)
class SpinUp:
    """A run that brings a model towards equilibrium before an experiment, without a gradient.

    Pass it as the `spin_up` of an `Experiment`. It is run when its result is first needed, from the
    model as built, with the simulation's callbacks but not its writers. The result is cached on
    disk, and a spin-up that was killed carries on from its last saved state.

    Parameters
    ----------
    duration : float
        The length in s of model time. With 0 there is no spin-up.
    dt : float, optional
        The time step in s. By default it is the simulation's.
    momentum_dt : float, optional
        A shorter step for momentum in s, as in `Simulation`. By default it is the simulation's.

    Raises
    ------
    ValueError
        If `duration` is negative, or a step is not positive.

    Examples
    --------
    >>> from undertow.experiments import SpinUp
    >>> from undertow.model import DAY
    >>> century = SpinUp(100 * 360 * DAY, dt=DAY, momentum_dt=1800)
    """

    duration: float
    dt: float | None = None
    momentum_dt: float | None = None

    def __post_init__(self) -> None:
        for name, value in [*vars(self).items()]:
            if value is None and name != "duration":
                continue
            is_number = isinstance(value, Real) and not isinstance(value, np.timedelta64)
            if not (is_number and (0 < value < math.inf or (name, value) == ("duration", 0))):
                raise ValueError(
                    f"the spin-up's {name} must be a positive number of seconds, not {value!r}"
                )
            vars(self)[name] = float(value)


def spin_up_simulation(spin_up: SpinUp, simulation: Simulation) -> Simulation:
    """Return the simulation that spins up the model of `simulation`, in place."""
    steps = {name: step for name in ("dt", "momentum_dt") if (step := getattr(spin_up, name))}
    stop_time = simulation.model.time + spin_up.duration
    return dataclasses.replace(simulation, stop_time=stop_time, **steps)


def time_steps(simulation: Simulation) -> tuple[float, float]:
    """Return the steps of the tracers and of momentum, in s."""
    return float(simulation.dt), float(simulation.momentum_dt or simulation.dt)


def run_with_cache(simulation: Simulation) -> None:
    """Bring the model to the stop time in place, taking as few steps as the cache allows."""
    model, start, stop = simulation.model, simulation.model.time, simulation.stop_time
    if (key := _cache_key(simulation)) is None:
        warn(
            "the spin-up is not cached, because the model or a callback holds an object whose "
            "contents cannot be read, such as an open file or a generator"
        )
        _run(simulation)
        return

    def is_on_the_way(time: float) -> bool:
        steps = (time - start) / simulation.dt
        return time == stop or (time < stop and abs(steps - round(steps)) < 1e-6)

    store = Store(key, model.grid.arch.ranks)
    if not store.load(model, lambda time: time == stop):
        with store.locked():
            saver = _Saver(store, simulation)
            store.load(model, is_on_the_way)
            if simulation.steps_left:
                if model.time > start:
                    log.info("the spin-up carries on from day %g", model.time / DAY)
                _run(dataclasses.replace(simulation, callbacks=[*simulation.callbacks, saver]))
                saver.finish()
                return
    log.info("the spin-up to day %g is taken from the cache", stop / DAY)


def _run(simulation: Simulation) -> None:
    is_root = not simulation.model.grid.arch.ranks.rank
    with Progress(simulation.steps_left, shown=is_root, in_tenths=True) as bar:
        bar.begin("spin-up")
        dataclasses.replace(simulation, callbacks=[*simulation.callbacks, bar.after_step]).run()


def _cache_key(simulation: Simulation) -> str | None:
    """Return a hash of everything that decides the model's state at a later time."""
    model = simulation.model
    # The version alone would miss edits to a clone of Undertow.
    sources = [checksum(file) for file in sorted(Path(undertow.model.__path__[0]).rglob("*.py"))]
    code = version("undertow"), sources, sys.version_info[:2]
    clock = float(model.time), model.iteration, model.history()
    # A callback's `start` can read the stop time, so a shorter run may have gone another way.
    callbacks = (*simulation.callbacks, simulation.stop_time) if simulation.callbacks else ()
    parts = code, model, clock, time_steps(simulation), callbacks
    return fingerprint(parts, model.grid.arch.ranks)


class _Saver:
    """A callback that saves the state every so often, if a restart file can stand for the run.

    It cannot once a user's callback has changed a parameter, or what the callback remembers.
    """

    def __init__(self, store: Store, simulation: Simulation) -> None:
        self._store, self._simulation = store, simulation
        self._due = time.monotonic() + _SECONDS_BETWEEN_SAVES
        self._parameters, self._callbacks = self._unsaved_parts()

    def _unsaved_parts(self) -> tuple[str | None, str | None]:
        model, callbacks = self._simulation.model, self._simulation.callbacks
        if not callbacks:
            return None, None
        ranks, saved = model.grid.arch.ranks, (*model.state().values(), *model.history().values())
        return fingerprint(model, ranks, saved), fingerprint(callbacks, ranks)

    @read_only
    def __call__(self, model: Model) -> None:
        if model.iteration % _STEPS_BETWEEN_CHECKS or not self._simulation.steps_left:
            return
        if model.grid.arch.ranks.any((began := time.monotonic()) >= self._due):
            is_resumable = self._unsaved_parts() == (self._parameters, self._callbacks)
            if is_resumable and not model.describe_blow_up():
                self._store.save(model, is_finished=False)
            pause = (time.monotonic() - began) / _MAX_SHARE_OF_SAVING
            self._due = time.monotonic() + max(_SECONDS_BETWEEN_SAVES, pause)

    def finish(self) -> None:
        """Save the final state."""
        if self._unsaved_parts()[0] == self._parameters:
            self._store.save(self._simulation.model, is_finished=True)
        else:
            warn("the spin-up is not cached, because a callback has changed the model's parameters")
