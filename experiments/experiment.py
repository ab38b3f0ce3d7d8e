"""`Experiment`: a simulation, an objective, and the controls that the objective depends on."""

from __future__ import annotations

import copy
import dataclasses
import difflib
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from undertow.kernels import Array
from undertow.kernels.extend import Ranks
from undertow.model import DAY, Simulation, SimulationError
from undertow.model.core.memory import check_memory
from undertow.model.fields.time_series import fields_in
from undertow.model.models.base import Model

from .core.controls import Control
from .core.copies import run_on_a_copy
from .objectives.base import Measure, Objective

_USUAL_MEMORY = 1e9  # for snapshots, if the simulation sets no limit
_FEWEST_SNAPSHOTS = 20
_RECORD_OF_A_STEP = 2e4  # bytes, at most, that the tape keeps of its launches
_STATES_BESIDES_SNAPSHOTS = 12  # the model, its copy, a step's work arrays, and all their shadows
_NAMES_IN_RESULTS = "J cost gradient_norm evaluations lag norm_lag time_bounds".split()


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """What a script's `experiment(...)` function returns.

    `objective` may be a plain function of the model. `controls` are names of the model's
    parameters, or `Control`s. `iterations` is the default for tuning, and a twin gives its `truth`.
    """

    title: str = "Experiment"
    simulation: Simulation
    objective: Any
    controls: Any = ()
    iterations: int = 20
    truth: Mapping[str, Any] = field(default_factory=dict)
    credit: str = ""  # for the data that it uses

    def __post_init__(self) -> None:
        if not isinstance(self.simulation, Simulation):
            raise TypeError("simulation must be a Simulation(model, dt=..., stop_time=...)")
        given = [self.controls] if isinstance(self.controls, str | Control) else self.controls
        controls = tuple(c if isinstance(c, Control) else Control(c) for c in given)
        if not (isinstance(self.objective, Objective) or callable(self.objective)):
            raise ValueError(f"{self.objective!r} is not an objective, or a function of the model")
        objective = Measure(self.objective) if callable(self.objective) else self.objective
        vars(self).update(controls=controls, objective=objective)
        known, names = [*self.simulation.model.parameters()], self.control_names
        for name in names:
            if name not in known:
                hint = did_you_mean(name, known)
                raise ValueError(
                    f"the model has no control `{name}`; {hint}it has {', '.join(known)}"
                )
            if name in _NAMES_IN_RESULTS:
                raise ValueError(f"results have their own `{name}`, so no control can be called so")
            if names.count(name) > 1:
                raise ValueError(f"the control `{name}` is listed twice")
        if not self.simulation.steps_left:
            self.simulation.require_stable()  # a huge step leaves none to take
            raise ValueError(
                f"the run has no steps: its stop_time, day {self.simulation.stop_time / DAY:g}, "
                f"must be after the model's clock, day {self.simulation.model.time / DAY:g}"
            )
        for _, term in objective.terms:
            term.tracker(self.simulation)
        self.simulation.require_stable()

    @property
    def ranks(self) -> Ranks:
        return self.simulation.model.grid.arch.ranks

    @property
    def control_names(self) -> list[str]:
        return [control.name for control in self.controls]

    def control_values(self) -> dict[str, Any]:
        """A copy of each control as it is set: a `Field`, a `TimeSeries` or a float."""
        if not self.controls:
            raise ValueError("the experiment has no controls; name some of `model.parameters()`")
        table = self.simulation.model.parameters()
        values = {name: table[name].value for name in self.control_names}
        return {name: copy.deepcopy(v) if fields_in(v) else float(v) for name, v in values.items()}

    def evaluate(self, controls: Mapping[str, Any], *callbacks: Callable[[Any], None]) -> Array:
        """J for these values of the controls, from a copy of the model. It differentiates."""
        first, *others = self.terms(controls, *callbacks)
        return sum(others, first)

    def terms(self, controls: Mapping[str, Any], *callbacks: Callable[[Any], None]) -> list[Array]:
        """The same, term by term. Writers are left out, for this may be one run of many."""
        functions = [f for _, term in self.objective.terms for f in term._users_functions()]
        with run_on_a_copy(self.simulation, controls, callbacks, functions) as simulation:
            if not simulation.snapshots:
                simulation.memory = self._memory_for_snapshots()
            return self.run(simulation)

    def run(self, simulation: Simulation) -> list[Array]:
        """Run a simulation in place, and give each term of J."""
        trackers = [(factor, term.tracker(simulation)) for factor, term in self.objective.terms]
        callbacks = [*simulation.callbacks, *(tracker for _, tracker in trackers)]
        dataclasses.replace(simulation, callbacks=callbacks).run()
        return [t.value if factor == 1 else t.value * factor for factor, t in trackers]

    def _state_bytes(self) -> int:
        """On all the ranks, if each had the largest tile."""
        model = self.simulation.model
        parts = (*model.state().values(), *model.history().values())
        own = sum(part.buffer.tag.nbytes for part in parts if isinstance(part, Array))
        return int(self.ranks.max(own)) * self.ranks.count

    def _memory_for_snapshots(self) -> float:
        usual = max(_USUAL_MEMORY, _FEWEST_SNAPSHOTS * self._state_bytes())
        return self.simulation.memory or usual

    def check_gradient_memory(self, more_states: int = 0) -> None:
        simulation, state = self.simulation, self._state_bytes()
        steps = simulation.steps_left
        snapshots = min(simulation.snapshots or self._memory_for_snapshots() // state, steps)
        check_memory(
            simulation.model.grid.arch,
            (snapshots + _STATES_BESIDES_SNAPSHOTS + more_states) * state / self.ranks.count
            + steps * _RECORD_OF_A_STEP,
            f"the gradient of {steps:,} steps, with {snapshots:,.0f} snapshots,",
            "shorten the run, coarsen the grid, or keep fewer snapshots",
        )


def did_you_mean(name: str, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, known, 1)
    return f"did you mean `{close[0]}`? " if close else ""


def check_gradients(gradients: Mapping[str, Any], ranks: Ranks, *, warn: bool = True) -> None:
    """Refuse a gradient that is not finite, and warn of one that is all zeros."""
    for name, gradient in gradients.items():
        if ranks.any(not np.isfinite(values := np.asarray(gradient)).all()):
            raise SimulationError(f"the gradient for {name} is NaN or infinite; try a shorter run")
        if warn and not ranks.any(values.any()):
            warnings.warn(
                f"J does not depend on the control `{name}` here: its gradient is exactly zero. It "
                "may be unused, be outweighed by a zero, or not reach the objective in this time",
                stacklevel=3,
            )


def dt_for(model: Model) -> float:
    """A step with a margin of stability, of which a whole number make an hour."""
    return 3600 / math.ceil(3600 / (model.default_cfl * model.max_stable_dt()))
