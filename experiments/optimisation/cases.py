"""Evaluate one experiment's part of the cost, and its derivatives, at the optimiser's vector.

What `Case` takes and returns is NumPy, so that a case can run in another process.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from undertow import ad
from undertow.experiments.core.checks import check_gradients
from undertow.experiments.core.controls import Control, ControlValue
from undertow.experiments.core.transforms import ControlTransform
from undertow.experiments.experiment import Experiment, Terms
from undertow.experiments.objectives.base import Objective
from undertow.experiments.objectives.misfits import Misfit, MisfitTracker
from undertow.experiments.objectives.penalties import Penalty
from undertow.kernels.extend import warn
from undertow.model import SimulationError
from undertow.model.core.types import Floats

Term = tuple[float, Objective]
_MAX_JACOBIAN_ENTRIES = 25_000_000


class Score(NamedTuple):
    """Each term of one run times its factor, and its normalised residuals if it is a misfit."""

    terms: list[float]
    residuals: list[Floats | None]


def _with_penalties(experiment: Experiment) -> tuple[list[Control], dict[str, float]]:
    """Return the controls with the prior of any `Penalty` on them, and those penalties' factors."""
    controls, factors = {c.name: c for c in experiment.controls}, dict[str, float]()
    for factor, term in experiment.objective.terms:
        if isinstance(term, Penalty) and (name := term.parameter) in controls:
            plain = vars(Control(name, bounds=controls[name].bounds))
            has_options = any(
                vars(controls[name]).get(k, v) is not v for k, v in plain.items() if k != "name"
            )
            values = np.asarray(experiment.spun_up().model.controls()[name].value)
            if has_options or factor <= 0 or experiment.ranks.any(values.any()):
                raise ValueError(
                    f"to tune `{name}` with a Penalty, it must start from 0 and have one positive "
                    "penalty and no options but bounds; otherwise give its Control a prior"
                )
            controls[name] = dataclasses.replace(controls[name], prior=term.prior)
            factors[name] = factor
    return [*controls.values()], factors


class Case:
    """One experiment of a problem, with its `fitted` and `held_out` terms.

    `Problem` sets `places`, which says where each control lies in its vector, and `may_keep_tape`.
    `penalties` holds the factor of each `Penalty` term that stands for a control's prior.
    """

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.places = experiment, dict[str, slice]()
        self.may_keep_tape = False
        terms, held_out = [*experiment.objective.terms], experiment.held_out
        self.fitted: list[Term] = [] if held_out is True else terms
        self.held_out: list[Term] = terms if held_out is True else [*getattr(held_out, "terms", ())]
        if self.fitted:
            experiment.check_gradient_memory()
        experiment.control_values()  # which refuses an experiment without controls
        run = experiment.spun_up()
        controls, self.penalties = _with_penalties(experiment)
        table, span = run.model.controls(), (run.model.time, run.stop_time)
        self.transforms = {c.name: ControlTransform(c, table[c.name], span) for c in controls}
        self._last_gradient: tuple[object, dict[str, ControlValue]] = None, {}
        self._pullbacks: dict[bytes, Callable[..., Any]] = {}

    def _values(self, x: Floats) -> dict[str, ControlValue]:
        return {name: t.value(x[self.places[name]]) for name, t in self.transforms.items()}

    def _tangents(self, x: Floats, direction: Floats) -> dict[str, ControlValue]:
        return {
            name: self.transforms[name].tangent(x[place], direction[place])
            for name, place in self.places.items()
        }

    def _pulled_back(self, x: Floats, gradients: Mapping[str, ControlValue]) -> Floats:
        """Convert gradients by the controls' values to one by the vector."""
        check_gradients(gradients, self.experiment.ranks, warn=False)
        total = np.zeros(len(x))
        for name, place in self.places.items():
            total[place] = self.transforms[name].gradient(x[place], gradients[name])
        return total

    def _run(self, terms: Sequence[Term], values: Mapping[str, ControlValue]) -> Terms:
        return self.experiment._with_terms(terms).terms(values)

    def _sum_of(self, terms: Sequence[Term]) -> Callable[[Mapping[str, ControlValue]], Any]:
        return self.experiment._with_terms(terms).evaluate

    def score(self, x: Floats) -> Score:
        """Run the model forward, and score the fitted terms and then the held-out ones."""
        try:
            return _score(self._run(self.fitted + self.held_out, self._values(x)))
        except SimulationError as error:
            # A held-out case must not steer the search, so it cannot stop it either.
            if self.fitted or not x.any() or not self.experiment.ranks.all_failed(error):
                raise
            warn(f"the held-out case `{self.experiment.title}` has no score: {error}")
            return Score([np.nan] * len(self.held_out), [None] * len(self.held_out))

    def evaluate(self, x: Floats) -> tuple[Score, Floats]:
        """Return the score, and the gradient of the fitted terms."""
        scores = []

        def J(values: dict[str, ControlValue]) -> Any:
            terms = self._run(self.fitted + self.held_out, values)
            scores.append(_score(terms))
            return sum(terms[1 : len(self.fitted)], terms[0])

        gradient = self._pulled_back(x, ad.grad(J)(self._values(x)))
        return scores[0], gradient

    def predict(self, objective: Objective, x: Floats, with_gradient: bool) -> tuple[float, Floats]:
        """Return the value of any objective, and its gradient or else zeros."""
        function, values = self._sum_of(objective.terms), self._values(x)
        if not with_gradient:
            return float(function(values)), np.zeros(len(x))
        value, gradients = ad.value_and_grad(function)(values)
        return value, self._pulled_back(x, gradients)

    @property
    def _misfits(self) -> list[Term]:
        return [(factor, term) for factor, term in self.fitted if isinstance(term, Misfit)]

    @property
    def _others(self) -> list[Term]:
        """The fitted terms that are neither misfits nor the priors of controls."""
        return [
            (factor, term)
            for factor, term in self.fitted
            if not isinstance(term, Misfit)
            and not (isinstance(term, Penalty) and term.parameter in self.penalties)
        ]

    @property
    def is_least_squares(self) -> bool:
        """Whether the curvature of the fitted terms comes from misfits alone."""
        return not self._others

    def _residuals(self, values: Mapping[str, ControlValue]) -> list[Any]:
        trackers: list[Any] = self._run(self._misfits, values).trackers
        return [tracker.residuals for tracker in trackers]

    def _residual_tangents(self, x: Floats, direction: Floats) -> list[Floats]:
        _, tangents = ad.jvp(self._residuals, (self._values(x),), (self._tangents(x, direction),))
        return [np.array(tangent, float) for tangent in tangents]

    def _exact_product(self, terms: Sequence[Term], x: Floats, direction: Floats) -> Floats:
        if not terms:
            return np.zeros(len(x))
        function, values = self._sum_of(terms), self._values(x)
        product = self._pulled_back(x, ad.hvp(function, values, self._tangents(x, direction)))
        logs = {
            n: t
            for n, t in self.transforms.items()
            if t.control.log and direction[self.places[n]].any()
        }
        gradients = self._gradients(terms, x) if logs else {}
        for name, transform in logs.items():
            place = self.places[name]
            product[place] += transform.curvature(x[place], gradients[name], direction[place])
        return product / 2

    def _gradients(self, terms: Sequence[Term], x: Floats) -> dict[str, ControlValue]:
        """Return the gradient of some terms by the controls' values, which is kept for reuse."""
        if (key := (tuple(terms), x.tobytes())) != self._last_gradient[0]:
            self._last_gradient = key, ad.grad(self._sum_of(terms))(self._values(x))
        return self._last_gradient[1]

    def require_curvature(self, x: Floats) -> None:
        """Raise now if the derivatives that the Gauss-Newton Hessian needs are refused."""
        direction = np.ones(len(x))
        if self._misfits:
            self._residual_tangents(x, direction)
        self._exact_product(self._others, x, direction)

    def curvature(self, x: Floats, direction: Floats, is_full: bool) -> Floats:
        """Return half the Hessian of the fitted terms, without any priors, times a direction.

        Unless it `is_full`, the misfits' part is in the Gauss-Newton approximation.
        """
        if not any(direction[place].any() for place in self.places.values()):
            return np.zeros(len(x))
        if is_full or not self._misfits:
            return self._exact_product(self._misfits + self._others, x, direction)
        key = x.tobytes()
        pullback = self._pullbacks.get(key) or ad.vjp(self._residuals, self._values(x))[1]
        self._pullbacks = {key: pullback} if self.may_keep_tape else {}
        tangents = zip(self._misfits, self._residual_tangents(x, direction), strict=True)
        (gradients,) = pullback([factor * tangent for (factor, _), tangent in tangents])
        return self._pulled_back(x, gradients) + self._exact_product(self._others, x, direction)

    def curvature_matrix(self, x: Floats, is_full: bool) -> Floats:
        """Return the matrix whose products `curvature` gives."""
        own = np.concatenate([np.arange(len(x))[place] for place in self.places.values()])
        matrix, directions = np.zeros((len(x), len(x))), np.eye(len(x))[own]
        if is_full or self._others or len(own) * self.observation_count > _MAX_JACOBIAN_ENTRIES:
            matrix[own] = [self.curvature(x, direction, is_full) for direction in directions]
            return matrix
        # The Jacobian of the residuals needs no reverse sweep.
        columns = [self._residual_tangents(x, direction) for direction in directions]
        for (factor, _), *rows in zip(self._misfits, *columns, strict=True):
            matrix[np.ix_(own, own)] += factor * np.inner(rows, rows)
        return matrix

    @property
    def observation_count(self) -> int:
        """How many observations the fitted misfits use."""
        run, total = self.experiment.spun_up(), 0
        for _, misfit in self.fitted:
            if isinstance(misfit, Misfit):
                count = len(misfit._selection(run).values)
                total += count if misfit._is_scattered else int(self.experiment.ranks.sum(count))
        return total


def _score(terms: Terms) -> Score:
    return Score(
        [float(ad.stop_gradient(term)) for term in terms],
        [
            np.array(ad.stop_gradient(t.residuals), float) if isinstance(t, MisfitTracker) else None
            for t in terms.trackers
        ],
    )
