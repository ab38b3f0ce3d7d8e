"""SciPy's L-BFGS-B, scaled, safe from trials that blow up, and able to resume.

SciPy keeps its memory to itself. But it is deterministic, so a search resumes by being shown the
evaluations that it asked for before.
"""

from __future__ import annotations

import logging
from collections.abc import Callable

import numpy as np

from ..model import SimulationError
from ..model.levels import Floats
from .problem import Evaluation, Problem

log = logging.getLogger("undertow")
_FIRST_FALL = 0.5  # the share of the cost that the first trial aims to remove
_CORRECTIONS = 30


class Descent:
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

    def run(self, iterations: int, tolerance: float) -> str:
        """Gives the reason for stopping."""
        from scipy.optimize import minimize

        if not self.trials:
            self.trials.append(self._problem.evaluate(self._problem.start))
        first = self.trials[0]
        if not np.isfinite(first.cost):
            raise SimulationError("J is NaN or infinite for the controls as they start")
        self._accept()
        if not (slope := float(np.linalg.norm(first.gradient))):
            return "the gradient is zero"
        # SciPy's first step has a length of 1, and its tests expect values of about 1.
        step = min(
            _FIRST_FALL * abs(first.cost) / slope or np.inf, slope / abs(first.gradient).max()
        )
        unit = step * slope

        def scaled(z: Floats) -> tuple[float, Floats]:
            cost, gradient = self._cost(step * z)
            return cost / unit, gradient * (step / unit)

        result = minimize(
            scaled,
            self._problem.start,
            jac=True,
            method="L-BFGS-B",
            bounds=self._problem.bounds / step,
            callback=lambda _: self._accept(),
            options={"maxiter": iterations, "ftol": tolerance, "gtol": 0, "maxcor": _CORRECTIONS},
        )
        reasons = "it has converged", "it has made all its iterations", "no step lowers the cost"
        return reasons[int(result.status)]

    def _accept(self) -> None:
        self.iterates.append(self._latest)
        self._note()

    def _cost(self, x: Floats) -> tuple[float, Floats]:
        if not _is_same(x, self.trials[self._latest].x):
            self._latest += 1
            if self._latest < len(self.trials) and not _is_same(x, self.trials[self._latest].x):
                log.info("the search leaves its earlier path at evaluation %d", self._latest + 1)
                del self.trials[self._latest :]
                self._known = self._latest
            if self._latest == len(self.trials):
                self.trials.append(self._tried(x))
        trial, base = self.trials[self._latest], self.trials[self.iterates[-1]]
        if np.isfinite(trial.cost):
            return trial.cost, trial.gradient
        # A parabola whose lowest point is a quarter of the way there.
        return base.cost + abs(float(base.gradient @ (x - base.x))), -3 * base.gradient

    def _tried(self, x: Floats) -> Evaluation:
        try:
            return self._problem.evaluate(x)
        except (SimulationError, ValueError) as error:  # the start ran, so the values are at fault
            log.info("stepping back from a trial: %s", str(error).split(";")[0])
            return Evaluation(x, np.full_like(self.trials[0].terms, np.nan), np.zeros_like(x))


def _is_same(x: Floats, other: Floats) -> bool:
    return bool(np.abs(x - other).max() <= 1e-13 * np.abs(other).max())
