"""Move an experiment's run to where it starts: after a spin-up, or at a restart file."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from undertow.experiments.core.copies import simulation_copy
from undertow.kernels import Array
from undertow.kernels.extend import recording
from undertow.model import DAY, Field, Simulation, SimulationError, load_restart
from undertow.model.core.detaching import is_active
from undertow.model.models.base import Model
from undertow.model.models.callbacks import ModelWatch

from .running import SpinUp, run_with_cache, spin_up_simulation, time_steps
from .store import checksum


class Start:
    """The state from which the runs of an experiment start, which is made when first needed.

    A restart file is read at once, so that a wrong one is refused early.

    Attributes
    ----------
    checksum : str or None
        The checksum of the restart file, if there is one.
    """

    def __init__(
        self, built: Simulation, spin_up: SpinUp | None, file: str | os.PathLike[str] | None
    ) -> None:
        self._built, self._file = built, None if file is None else Path(file).expanduser()
        self._spin_up = spin_up if spin_up and spin_up.duration and file is None else None
        self._ranks = built.model.grid.arch.ranks
        self._model: Model | None = None
        self._watch: ModelWatch | None = None
        self._settings: tuple[object, ...] = ()
        self.checksum: str | None = None
        if path := self._file:
            self._restart = built.model.with_parameters()
            load_restart(self._restart, path)
            self.checksum = self._ranks.run_on_root(lambda: checksum(path))
        elif self._spin_up:
            try:
                spin_up_simulation(self._spin_up, built).require_stable()
            except (SimulationError, ValueError) as error:
                raise type(error)(f"in the spin-up, {error}") from None

    def planned(self) -> Simulation:
        """Return the run with the clock that it will have, without running the spin-up."""
        if not self._spin_up:
            return self.simulation()
        model = self._built.model.with_parameters()
        model.time += self._spin_up.duration
        return self._run_of(self._built, model)

    def simulation(self, objectives: Sequence[Callable[[Any], Any]] = ()) -> Simulation:
        """Return the run from the starting state. `objectives` are checked before a spin-up."""
        built = self._built
        if not (self._spin_up or self._file):
            return built
        # The user may have changed the simulation or its model since the state was made.
        settings = built.model, built.model.time, time_steps(built), *built.callbacks
        is_stale = not self._watch or self._watch.has_changed() or settings != self._settings
        if self._model is None or self._ranks.any(is_stale):
            self._model = self._make_model(objectives)
            self._watch, self._settings = ModelWatch(built.model), settings
        return self._run_of(built, self._model)

    def _make_model(self, objectives: Sequence[Callable[[Any], Any]]) -> Model:
        built = self._built
        if is_active(built.model):
            raise SimulationError(
                "a spin-up or a restart file cannot be differentiated, but this model was built "
                "from values that are; pass those to `experiment.evaluate` as controls"
            )
        with recording(None):
            if not self._spin_up:
                _copy_state(self._restart, model := built.model.with_parameters())
                return model
            with simulation_copy(built, {}, (), objectives) as copy:
                try:
                    run_with_cache(spin_up_simulation(self._spin_up, copy))
                except SimulationError as error:
                    raise SimulationError(f"in the spin-up, {error}") from error
            return copy.model

    def _run_of(self, simulation: Simulation, model: Model) -> Simulation:
        """Return a run of `model` from its own clock, which is as long as `simulation`."""
        length = simulation.stop_time - simulation.model.time
        return dataclasses.replace(simulation, model=model, stop_time=model.time + length)

    def move(self, simulation: Simulation, start: Model) -> Simulation:
        """Give a simulation's model the state of `start`, and return a run of the same length."""
        if start is simulation.model:
            return simulation
        stop_time = self._run_of(simulation, start).stop_time
        _copy_state(start, simulation.model)
        return dataclasses.replace(simulation, stop_time=stop_time)

    def attributes(self) -> dict[str, Any]:
        """Return the attributes by which a result records where its run started."""
        origin: dict[str, Any]
        if self._spin_up:
            dt, momentum_dt = time_steps(spin_up_simulation(self._spin_up, self._built))
            settings = {"duration": self._spin_up.duration, "dt": dt, "momentum_dt": momentum_dt}
            origin = {"spin_up": json.dumps(settings)}
        elif self._file:
            origin = {"start_from": str(self._file), "start_checksum": self.checksum}
        else:
            return {}
        return {**origin, "start_day": self.simulation().model.time / DAY}


def _copy_state(source: Model, target: Model) -> None:
    """Give `target` the prognostic fields, the stepper's history and the clock of `source`."""
    for name, field in target.state().items():
        field.set(source.state()[name])
    for name, value in source.history().items():
        if isinstance(own := target.history()[name], Field):
            own.set(value)
        elif isinstance(own, Array):
            own[...] = value
        else:
            setattr(target, name, value)
    target.time, target.iteration, target.epoch = source.time, source.iteration, source.epoch
