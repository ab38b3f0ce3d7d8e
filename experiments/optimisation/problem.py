"""An experiment as a function of one vector, for any optimiser."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from undertow import ad
from undertow.experiments.core.controls import Variation
from undertow.experiments.experiment import Experiment, check_gradients
from undertow.model.core.types import Floats


class Evaluation(NamedTuple):
    x: Floats
    terms: Floats  # those of J, and then the priors' penalty
    gradient: Floats  # of their sum

    @property
    def cost(self) -> float:
        return float(self.terms.sum())


class Problem:
    """The cost is J plus the priors' penalty. At `start`, the controls are as the model has them.

    A vector of length 1 makes a change of a typical size.
    """

    def __init__(self, experiment: Experiment) -> None:
        experiment.check_gradient_memory()
        self._experiment, self._values = experiment, experiment.control_values()
        self.ranks, table = experiment.ranks, experiment.simulation.model.parameters()
        self.variations = {c.name: Variation(c, table[c.name]) for c in experiment.controls}
        sizes = [variation.size for variation in self.variations.values()]
        self._ends, self.start = np.cumsum(sizes)[:-1], np.zeros(sum(sizes))
        self._has_prior = np.repeat([bool(c.prior) for c in experiment.controls], sizes)
        self.owners = np.repeat(range(len(sizes)), sizes)  # the control of each number
        self._is_first = True
        if not all(variation.scale for variation in self.variations.values()):
            self._scale_by_effect()
        self.bounds = np.concatenate([v.bounds() for v in self.variations.values()])

    def _scale_by_effect(self) -> None:
        """A control that starts at 0 has no size, so take the change that would double J."""
        J, gradients = ad.value_and_grad(self._experiment.evaluate)(self._values)
        for name, variation in self.variations.items():
            if not variation.scale:
                variation.scale = 1.0
                slope = np.linalg.norm(
                    variation.gradient(np.zeros(variation.size), gradients[name])
                )
                variation.scale = float(abs(J) / slope) if J and slope else 1.0

    def _parts(self, x: Floats) -> dict[str, Floats]:
        if np.shape(x) != self.start.shape:
            raise ValueError(f"x must be a vector of {self.start.size} numbers, not {np.shape(x)}")
        return dict(zip(self.variations, np.split(np.asarray(x, float), self._ends), strict=True))

    def value(self, name: str, x: Floats) -> Any:
        return self.variations[name].value(self._parts(x)[name])

    def values(self, x: Floats) -> dict[str, Any]:
        """The controls by name, as `model.with_parameters` takes them."""
        return {name: self.value(name, x) for name in self.variations}

    def evaluate(self, x: Floats) -> Evaluation:
        terms: list[float] = []

        def J(values: dict[str, Any]) -> Any:
            first, *others = parts = self._experiment.terms(values)
            terms.extend(float(ad.stop_gradient(part)) for part in parts)
            return sum(others, first)

        gradients = ad.grad(J)(self.values(x))
        check_gradients(gradients, self.ranks, warn=self._is_first)
        self._is_first = False
        slopes = [
            self.variations[n].gradient(part, gradients[n]) for n, part in self._parts(x).items()
        ]
        penalised = np.where(self._has_prior, x, 0)
        gradient = np.concatenate(slopes) + 2 * penalised
        return Evaluation(np.array(x, float), np.array([*terms, penalised @ penalised]), gradient)

    def value_and_gradient(self, x: Floats) -> tuple[float, Floats]:
        """The cost and its gradient. It raises `SimulationError` if the run blows up."""
        found = self.evaluate(x)
        return found.cost, found.gradient
