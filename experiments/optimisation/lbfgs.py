"""SciPy's L-BFGS-B, scaled, safe from trials that blow up, and able to resume.

SciPy keeps its memory to itself. But it is deterministic, so a search resumes by being shown the
evaluations that it asked for before.
"""

from __future__ import annotations

import itertools
import logging
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from undertow.model import SimulationError
from undertow.model.core.types import Floats

from .problem import Evaluation, Problem

log = logging.getLogger("undertow")
_FIRST_FALL = 0.5  # the share of the cost that the first trial aims to remove
_CORRECTIONS = 30
_CONVERGED, _FINISHED = "it has converged", "it has made all its iterations"
_BY_STATUS = _CONVERGED, _FINISHED, "no step lowers the cost"  # as SciPy numbers them
_BLOCKED = "the run blows up wherever the cost would be lower"


class LBFGS:
    """`trials` has every evaluation, NaN if it blew up; `iterates` says which were accepted."""

    def __init__(
        self, problem: Problem, trials: list[Evaluation], note: Callable[[], None]
    ) -> None:
        self.trials, self.iterates = trials, list[int]()
        self._problem, self._note = problem, note
        self._known, self._latest = len(trials), 0

    @property
    def is_replaying(self) -> bool:
        return self._latest + 1 < self._known

    @property
    def best(self) -> Evaluation:
        return self.trials[self.iterates[-1]]

    def run(self, iterations: int, tolerance: float) -> str:
        """Gives the reason for stopping."""
        if not self.trials:
            self.trials.append(self._problem.evaluate(self._problem.start))
        if not np.isfinite(self.trials[0].cost):
            raise SimulationError("J is NaN or infinite for the controls as they start")
        self._accept()
        if not self.best.gradient.any():
            return "the gradient is zero"
        owners, cost = self._problem.owners, self.best.cost
        while (reason := self._search(owners >= 0, iterations, tolerance)) == _BLOCKED:
            # Any of the controls may be at fault, so let the others move while each is held.
            for held in np.unique(owners):
                self._search(owners != held, iterations, tolerance)
            fall, cost = cost - self.best.cost, self.best.cost
            if fall <= tolerance * abs(self.trials[0].cost):
                break
        return reason

    def _search(self, is_free: NDArray[np.bool_], iterations: int, tolerance: float) -> str:
        from scipy.optimize import minimize

        base, begun = self.best, len(self.iterates)
        if begun > iterations:
            return _FINISHED
        if not (slope := float(np.linalg.norm(gradient := base.gradient * is_free))):
            return _CONVERGED
        # SciPy's first step has a length of 1, and its tests expect values of about 1.
        step = min(_FIRST_FALL * abs(base.cost) / slope or np.inf, slope / abs(gradient).max())
        unit = step * slope

        def scaled(z: Floats) -> tuple[float, Floats]:
            cost, gradient = self._cost(base.x + step * z)
            return cost / unit, gradient * (step / unit)

        def accept(_: Floats) -> None:
            self._accept()
            if len(self.iterates) >= begun + 2 and self._blow_ups(2) == 2:
                raise StopIteration

        limits = {"maxiter": iterations + 1 - begun, "ftol": tolerance, "gtol": 0}
        status = minimize(
            scaled,
            np.zeros_like(base.x),
            jac=True,
            method="L-BFGS-B",
            bounds=np.where(is_free[:, None], self._problem.bounds - base.x[:, None], 0) / step,
            callback=accept,
            options=limits | {"maxcor": _CORRECTIONS},
        ).get("status", 0)  # it has none if the bounds leave nothing to change
        if len(self.iterates) > iterations:
            return _FINISHED
        return _BLOCKED if self._blow_ups(1) else _BY_STATUS[status]

    def _blow_ups(self, count: int) -> int:
        """How many of the last `count` iterations met one, counting the trials since the last."""
        edges = [*self.iterates[-count - 1 : -1], self._latest + 1]
        costs = [trial.cost for trial in self.trials]
        return sum(not np.isfinite(costs[a:b]).all() for a, b in itertools.pairwise(edges))

    def _accept(self) -> None:
        # A line search that gives up ends where it began, and not at its last trial.
        if not self.iterates or self.trials[self._latest].cost < self.best.cost:
            self.iterates.append(self._latest)
            self._note()

    def _cost(self, x: Floats) -> tuple[float, Floats]:
        trial = base = self.best
        if not _is_same(x, base.x):
            trial = self._trial_at(x)
        if np.isfinite(trial.cost):
            return trial.cost, trial.gradient
        # A parabola whose lowest point is a quarter of the way there.
        return base.cost + abs(float(base.gradient @ (x - base.x))), -3 * base.gradient

    def _trial_at(self, x: Floats) -> Evaluation:
        if not _is_same(x, self.trials[self._latest].x):
            self._latest += 1
            if self._latest < len(self.trials) and not _is_same(x, self.trials[self._latest].x):
                log.info("the search leaves its earlier path at evaluation %d", self._latest + 1)
                del self.trials[self._latest :]
                self._known = self._latest
            if self._latest == len(self.trials):
                self.trials.append(self._tried(x))
        return self.trials[self._latest]

    def _tried(self, x: Floats) -> Evaluation:
        try:
            return self._problem.evaluate(x)
        except (SimulationError, ValueError) as error:  # the start ran, so the values are at fault
            if not self._problem.ranks.all_failed(error):
                raise
            log.info("stepping back from a trial: %s", str(error).split(";")[0])
            return Evaluation(x, np.full_like(self.trials[0].terms, np.nan), np.zeros_like(x))


def _is_same(x: Floats, other: Floats) -> bool:
    return bool(np.abs(x - other).max() <= 1e-13 * np.abs(other).max())
