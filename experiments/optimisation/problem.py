"""Present an experiment as a function of one vector, for any optimiser."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from undertow import ad
from undertow.experiments.core.controls import ControlTransform, ControlValue
from undertow.experiments.experiment import Experiment, check_gradients
from undertow.model.core.types import Floats


class Evaluation(NamedTuple):
    """The terms of the cost, and its gradient, at the vector `x`."""

    x: Floats
    terms: Floats  # the terms of J, followed by the priors' penalty
    gradient: Floats  # of the cost, with respect to x

    @property
    def cost(self) -> float:
        """J plus the priors' penalty."""
        return float(self.terms.sum())


class Problem:
    """An experiment's cost as a function of one dimensionless vector, for your own optimiser.

    The cost is J plus the penalty from the controls' priors. The vector `x` holds the changes to
    all the controls, scaled so that a norm of 1 is a typical change. For a control with a prior,
    an entry of 1 is a change of that prior. Use `tune` unless you need another optimiser, such as
    `scipy.optimize.minimize(problem.value_and_gradient, problem.start, jac=True)`.

    Parameters
    ----------
    experiment : Experiment
        The experiment, with at least one control. If a control starts at 0 and has no `scale` or
        `prior`, one gradient is computed here to find its scale.

    Attributes
    ----------
    start : numpy.ndarray
        The vector of zeros, at which the controls are as the model has them.
    bounds : numpy.ndarray
        The lower and upper bound of each entry of `x`, with shape `(len(start), 2)`.

    Raises
    ------
    ValueError
        If there are no controls, or a control's options do not suit its parameter.
    MemoryError
        If a gradient would not fit in memory.
    """

    def __init__(self, experiment: Experiment) -> None:
        experiment.check_gradient_memory()
        self._experiment, self._values = experiment, experiment.control_values()
        self.ranks, table = experiment.ranks, experiment.spun_up().model.parameters()
        self.variations = {c.name: ControlTransform(c, table[c.name]) for c in experiment.controls}
        sizes = [transform.size for transform in self.variations.values()]
        self._ends, self.start = np.cumsum(sizes)[:-1], np.zeros(sum(sizes))
        self._has_prior = np.repeat([bool(c.prior) for c in experiment.controls], sizes)
        self.owners = np.repeat(range(len(sizes)), sizes)  # which control each entry belongs to
        self._is_first = True
        if not all(transform.scale for transform in self.variations.values()):
            self._scale_by_effect()
        self.bounds = np.concatenate([v.bounds() for v in self.variations.values()])

    def _scale_by_effect(self) -> None:
        """Scale each control that starts at 0 by the change that would double J, to first order."""
        J, gradients = ad.value_and_grad(self._experiment.evaluate)(self._values)
        for name, transform in self.variations.items():
            if not transform.scale:
                transform.scale = 1.0
                slope = np.linalg.norm(
                    transform.gradient(np.zeros(transform.size), gradients[name])
                )
                transform.scale = float(abs(J) / slope) if J and slope else 1.0

    def _split(self, x: Floats) -> dict[str, Floats]:
        if np.shape(x) != self.start.shape:
            raise ValueError(f"x must be a vector of {self.start.size} numbers, not {np.shape(x)}")
        return dict(zip(self.variations, np.split(np.asarray(x, float), self._ends), strict=True))

    def value(self, name: str, x: Floats) -> ControlValue:
        """Return the value of one control at `x`.

        Parameters
        ----------
        name : str
            The control's name.
        x : numpy.ndarray
            A dimensionless vector with the shape of `start`.

        Returns
        -------
        float, Field or TimeSeries
            The value in the control's own units, within its bounds.
        """
        return self.variations[name].value(self._split(x)[name])

    def values(self, x: Floats) -> dict[str, ControlValue]:
        """Return the values of all the controls at `x`.

        Parameters
        ----------
        x : numpy.ndarray
            A dimensionless vector with the shape of `start`.

        Returns
        -------
        dict
            A float, a `Field` or a `TimeSeries` by name, as `model.with_parameters` takes them.
        """
        return {name: self.value(name, x) for name in self.variations}

    def evaluate(self, x: Floats) -> Evaluation:
        """Run the model and its adjoint at `x`, and return the cost term by term.

        Parameters
        ----------
        x : numpy.ndarray
            A dimensionless vector with the shape of `start`.

        Returns
        -------
        Evaluation
            A named tuple of `x`, `terms` (those of J, then the priors' penalty) and `gradient`.
            Its `cost` is the sum of the terms.

        Raises
        ------
        SimulationError
            If the run blows up, or the gradient is not finite.
        """
        terms: list[float] = []

        def J(values: dict[str, ControlValue]) -> Any:
            first, *others = parts = self._experiment.terms(values)
            terms.extend(float(ad.stop_gradient(part)) for part in parts)
            return sum(others, first)

        gradients = ad.grad(J)(self.values(x))
        check_gradients(gradients, self.ranks, warn=self._is_first)
        self._is_first = False
        slopes = [
            self.variations[n].gradient(part, gradients[n]) for n, part in self._split(x).items()
        ]
        penalised = np.where(self._has_prior, x, 0)
        gradient = np.concatenate(slopes) + 2 * penalised
        return Evaluation(np.array(x, float), np.array([*terms, penalised @ penalised]), gradient)

    def value_and_gradient(self, x: Floats) -> tuple[float, Floats]:
        """Return the cost and its gradient at `x`, as SciPy's `minimize` takes with `jac=True`.

        Parameters
        ----------
        x : numpy.ndarray
            A dimensionless vector with the shape of `start`.

        Returns
        -------
        cost : float
            J plus the priors' penalty.
        gradient : numpy.ndarray
            The gradient of the cost with respect to `x`.

        Raises
        ------
        SimulationError
            If the run blows up, or the gradient is not finite.
        """
        evaluation = self.evaluate(x)
        return evaluation.cost, evaluation.gradient
