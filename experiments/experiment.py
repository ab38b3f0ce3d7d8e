"""`Experiment`: a simulation, an objective, and the controls that the objective depends on."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..kernels import Array
from ..model import Simulation
from ..model.base import Model
from ..model.series import fields_in
from ..model.writers import Writer
from .objectives import Objective, TimeMean


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """What a script's `experiment(...)` function returns. `controls` name model parameters."""

    title: str
    simulation: Simulation
    objective: Objective
    controls: Sequence[str]
    credit: str = ""  # for the data that it uses

    def __post_init__(self) -> None:
        model = self.simulation.model
        if unknown := [name for name in self.controls if name not in model.parameters()]:
            known = ", ".join(model.parameters())
            raise ValueError(f"the model has no control `{unknown[0]}`; it has {known}")
        if not self.simulation.steps_left:
            raise ValueError("the run has no steps: its length must be more than 0")
        self.objective.gauge(model.grid)
        self.simulation.require_stable()

    def control_values(self) -> dict[str, Any]:
        """A copy of each control as it is set: a `Field`, a `TimeSeries` or a float."""
        table = self.simulation.model.parameters()
        values = {name: table[name].value for name in self.controls}
        return {name: copy.deepcopy(v) if fields_in(v) else float(v) for name, v in values.items()}

    def evaluate(self, controls: Mapping[str, Any], *callbacks: Callable[[Model], None]) -> Array:
        """J for these values of the controls, from a copy of the model. It differentiates.

        The simulation's writers are left out, for this may be one run of many.
        """
        simulation = self.simulation
        model = simulation.model.with_parameters(**controls)
        mean = TimeMean(self.objective, model, simulation.stop_time)
        own = [callback for callback in simulation.callbacks if not isinstance(callback, Writer)]
        dataclasses.replace(simulation, model=model, callbacks=[*own, mean, *callbacks]).run()
        return mean.value


def dt_for(model: Model) -> float:
    """A step with a margin of stability, of which a whole number make an hour."""
    return 3600 / math.ceil(3600 / (model.usual_share * model.max_stable_dt()))
