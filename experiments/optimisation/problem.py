"""Present one experiment or several as a function of one vector, for any optimiser."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from undertow.experiments.core.checks import check_gradients
from undertow.experiments.core.controls import ControlValue
from undertow.experiments.core.transforms import ControlTransform
from undertow.experiments.core.workers import Caller, in_turn, side_by_side
from undertow.experiments.experiment import Experiment
from undertow.kernels.extend import SINGLE_PROCESS, Ranks, available_threads
from undertow.model.core.types import Floats

from .cases import Case, Score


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
    standard normal entries give a sample of that prior. Use `tune` unless you need another
    optimiser, such as `scipy.optimize.minimize(problem.value_and_gradient, problem.start,
    jac=True)`.

    Parameters
    ----------
    experiment : Experiment or sequence of Experiment
        The experiment, with at least one control, or several cases that share the controls of the
        same name. If a control starts at 0 and has no `scale` or `prior`, one gradient is computed
        here to find its scale.

    Attributes
    ----------
    start : numpy.ndarray
        The vector of zeros, at which the controls are as the model has them.
    bounds : numpy.ndarray
        The lower and upper bound of each entry of `x`, with shape `(len(start), 2)`.

    Raises
    ------
    ValueError
        If there are no controls, a control's options do not suit its parameter, or two cases
        disagree about a control.
    MemoryError
        If a gradient would not fit in memory.
    """

    def __init__(self, experiment: Experiment | Sequence[Experiment]) -> None:
        self._cases = [Case(each) for each in as_cases(experiment)]
        self._fitted = [n for n, case in enumerate(self._cases) if case.fitted]
        self._caller: Caller | None = None
        self.ranks = max((case.experiment.ranks for case in self._cases), key=lambda r: r.count)
        # For each control, the map from its part of `x` to its value.
        self.variations = _shared_transforms(self._cases)
        sizes = [transform.size for transform in self.variations.values()]
        edges, self.start = np.cumsum([0, *sizes]).tolist(), np.zeros(sum(sizes))
        self._places = dict(zip(self.variations, map(slice, edges, edges[1:]), strict=False))
        for case in self._cases:
            case.places = {name: self._places[name] for name in case.transforms}
            # A tape saves a forward run for each product with the Hessian, but may fill the memory.
            case.may_keep_tape = len(self._fitted) == 1
        # A prior that is a `Penalty` is in J already.
        in_J = {name for n in self._fitted for name in self._cases[n].penalties}
        is_penalised = [
            t.control.prior is not None and n not in in_J for n, t in self.variations.items()
        ]
        self._is_penalised = np.repeat(is_penalised, sizes)
        self.owners = np.repeat(range(len(sizes)), sizes)  # which control each entry belongs to
        self._is_first = True  # only the first evaluation warns of a gradient that is zero
        self._latest = b"", dict[int, Score]()  # the last `x`, and the cases' scores there
        self._set_scales()
        self.bounds = np.tile([-np.inf, np.inf], (len(self.start), 1))
        for case in self._cases:
            for name, place in case.places.items():
                low, high = self.bounds[place].T
                own_low, own_high = case.transforms[name].bounds().T
                self.bounds[place] = np.transpose([np.fmax(low, own_low), np.fmin(high, own_high)])

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle from release 0.1.0 holds the experiment, from which the rest follows.
        vars(self).update(vars(Problem(state["_experiment"])) if "_experiment" in state else state)

    def _set_scales(self) -> None:
        """Scale each control that starts at 0 by the change that would double J, to first order."""
        scales = {name: transform.scale for name, transform in self.variations.items()}
        if unscaled := [name for name, scale in scales.items() if not scale]:
            self._use_scales(scales | dict.fromkeys(unscaled, 1.0))
            scores, gradients = zip(*self._call(self._fitted, "evaluate", self.start), strict=True)
            J = sum(self._fitted_terms(scores))
            for name in unscaled:
                slope = np.linalg.norm(np.sum(gradients, axis=0)[self._places[name]])
                scales[name] = float(abs(J) / slope) if J and slope else 1.0
        self._use_scales(scales)

    def _use_scales(self, scales: dict[str, float]) -> None:
        for case in self._cases:
            for name, transform in case.transforms.items():
                transform.scale = scales[name]

    def _call(self, numbers: Sequence[int], method: str, *args: Any) -> list[Any]:
        """Call a method of each of the numbered cases, which may be in other processes."""
        return (self._caller or in_turn(self._cases))(numbers, method, *args)

    @contextlib.contextmanager
    def _in_parallel(self, ranks: Ranks, workers: int | None) -> Iterator[None]:
        """Run the cases side by side, for the length of a `with` block."""
        cases = self._cases
        architectures = [case.experiment.simulation.model.grid.arch for case in cases]
        order = sorted(range(len(cases)), key=lambda n: not cases[n].fitted)
        # A held-out case runs only after the fitted ones, so it needs no process of its own.
        workers = min(workers or available_threads(), len(self._fitted))
        try:
            with side_by_side(cases, architectures, ranks, workers, order) as self._caller:
                yield
        finally:
            self._caller = None

    def _fitted_terms(self, scores: Sequence[Score]) -> list[float]:
        pairs = zip(self._fitted, scores, strict=True)
        return [term for n, score in pairs for term in score.terms[: len(self._cases[n].fitted)]]

    def _scores(self, x: Floats) -> list[Score]:
        """Return the score of every case, running only those that have not just been run at `x`."""
        if self._latest[0] != x.tobytes():
            self._latest = x.tobytes(), {}
        scores, numbers = self._latest[1], range(len(self._cases))
        if missing := [n for n in numbers if n not in scores]:
            scores.update(zip(missing, self._call(missing, "score", x), strict=True))
        return [scores[n] for n in numbers]

    def _split(self, x: Floats) -> dict[str, Floats]:
        if np.shape(x) != self.start.shape:
            raise ValueError(f"x must be a vector of {self.start.size} numbers, not {np.shape(x)}")
        return {name: np.asarray(x, float)[place] for name, place in self._places.items()}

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
        float, Array, Field or TimeSeries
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
            The values by name, as `model.with_parameters` takes them.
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
        x = np.concatenate([*self._split(x).values()])
        scores, gradients = zip(*self._call(self._fitted, "evaluate", x), strict=True)
        self._latest = x.tobytes(), dict(zip(self._fitted, scores, strict=True))
        gradient = np.sum(gradients, axis=0)
        check_gradients(self._split(gradient), SINGLE_PROCESS, warn=self._is_first)
        self._is_first, penalised = False, np.where(self._is_penalised, x, 0)
        terms = np.array([*self._fitted_terms(scores), penalised @ penalised])
        return Evaluation(x, terms, gradient + 2 * penalised)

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


def as_cases(given: Experiment | Sequence[Experiment]) -> list[Experiment]:
    """Return one experiment or several as a list, of which at least one is fitted."""
    cases = [*given] if isinstance(given, Sequence) else [given]
    if not (cases and all(isinstance(case, Experiment) for case in cases)):
        raise TypeError(f"give an Experiment or a list of them, not {given!r}")
    if all(case.held_out is True for case in cases):
        raise ValueError("every case is held out, so there is nothing to fit")
    return cases


def _shared_transforms(cases: Sequence[Case]) -> dict[str, ControlTransform]:
    """Return each control's transform in the first fitted case with it, if the others agree."""
    shared: dict[str, ControlTransform] = {}
    for case in sorted(cases, key=lambda case: not case.fitted):
        for name, transform in case.transforms.items():
            if name not in shared and not case.fitted:
                raise ValueError(
                    f"`{name}` is a control only of a held-out case, so nothing fits it"
                )
            if difference := _difference(shared.setdefault(name, transform), transform):
                raise ValueError(
                    f"the cases share the control `{name}`, but its {difference} differs in "
                    f"`{case.experiment.title}`"
                )
    return shared


def _difference(one: ControlTransform, other: ControlTransform) -> str | None:
    """Return what keeps one vector from making the same change in two cases, if anything does."""
    if one is other:
        return None
    for option in (field.name for field in dataclasses.fields(one.control)):
        a, b = getattr(one.control, option), getattr(other.control, option)
        if option == "patterns":
            a, b = len(a), len(b)
        elif option == "prior":
            a, b = (t.control.prior is not None and t.scale for t in (one, other))
        if not np.array_equal(a, b):
            return f"`{option}`"
    is_by_point = not (one.control.uniform or len(one.control.patterns))
    if is_by_point and not np.array_equal(one.wet, other.wet):
        return "grid or shape"
    if not np.array_equal(one.times, other.times):
        return "time axis"
    if is_by_point and not np.array_equal(one.weights, other.weights):
        return "`prior`"
    if one.is_one_number and other.is_one_number and one.rows.flat[0] != other.rows.flat[0]:
        return "starting value"
    return None
