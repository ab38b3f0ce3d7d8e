"""`Experiment`: a simulation, an objective, and the controls that the objective depends on."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..kernels import Array
from ..model import ShallowWaterModel, Simulation
from .objectives import SectionTransport, TimeMean


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """What a script's `experiment(...)` function returns. `controls` name model parameters."""

    title: str
    simulation: Simulation
    objective: SectionTransport
    controls: Sequence[str]
    credit: str = ""  # for the data that it uses

    def __post_init__(self) -> None:
        model = self.simulation.model
        if unknown := [name for name in self.controls if name not in model.parameters()]:
            known = ", ".join(model.parameters())
            raise ValueError(f"the model has no control `{unknown[0]}`; it has {known}")
        if not self.simulation.steps_left:
            raise ValueError("the run has no steps: its length must be more than 0")
        self.objective.faces(model.grid)
        self.simulation.require_stable()

    def control_values(self) -> dict[str, Any]:
        """A copy of each control as it is set: a `Field` or a float."""
        table = self.simulation.model.parameters()
        values = {name: table[name].value for name in self.controls}
        return {name: v.copy() if getattr(v, "ndim", 0) else float(v) for name, v in values.items()}

    def evaluate(
        self, controls: Mapping[str, Any], *callbacks: Callable[[ShallowWaterModel], None]
    ) -> Array:
        """J for these values of the controls, from a copy of the model. It differentiates."""
        simulation = self.simulation
        model = simulation.model.with_parameters(**controls)
        mean = TimeMean(self.objective, model, simulation.stop_time)
        dataclasses.replace(
            simulation, model=model, callbacks=[*simulation.callbacks, mean, *callbacks]
        ).run()
        return mean.value


def dt_for(model: ShallowWaterModel) -> float:
    """A step with a margin of stability, of which a whole number make an hour."""
    return 3600 / math.ceil(3600 / (0.9 * model.max_stable_dt()))
