"""Wrap SciPy's L-BFGS-B to scale it, survive trials that blow up, and resume.

SciPy does not expose the optimiser's state. But it is deterministic, so a search resumes by
starting again and answering SciPy's requests from the saved evaluations.
"""

from __future__ import annotations

import itertools
import logging
from collections.abc import Callable

import numpy as np

from undertow.model import SimulationError
from undertow.model.core.types import Floats, Mask

from .problem import Evaluation, Problem

log = logging.getLogger("undertow")
_FIRST_DECREASE = 0.5  # the fraction of the cost that the first trial aims to remove
_CORRECTIONS = 30  # how many past steps approximate the Hessian
_CONVERGED, _FINISHED = "it has converged", "it has made all its iterations"
_STATUS_REASONS = _CONVERGED, _FINISHED, "no step lowers the cost"  # by SciPy's status code
_BLOCKED = "the run blows up wherever the cost would be lower"


class LBFGS:
    """One L-BFGS-B search, which calls `on_iteration` whenever it accepts a trial.

    `trials` holds every evaluation, with NaN terms if the run blew up. Any that are passed in are
    replayed. `iterates` holds the indices of the accepted trials.
    """

    def __init__(
        self, problem: Problem, trials: list[Evaluation], on_iteration: Callable[[], None]
    ) -> None:
        self.trials, self.iterates = trials, list[int]()
        self._problem, self._on_iteration = problem, on_iteration
        self._saved_count, self._latest = len(trials), 0

    @property
    def is_replaying(self) -> bool:
        """Whether the search has yet to reach the last of the saved evaluations."""
        return self._latest + 1 < self._saved_count

    @property
    def best(self) -> Evaluation:
        """The last accepted trial, which has the lowest cost of those accepted."""
        return self.trials[self.iterates[-1]]

    def run(self, iterations: int, tolerance: float) -> str:
        """Search for at most `iterations` iterations, and return the reason for stopping."""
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
            decrease, cost = cost - self.best.cost, self.best.cost
            if decrease <= tolerance * abs(self.trials[0].cost):
                break
        return reason

    def _search(self, is_free: Mask, iterations: int, tolerance: float) -> str:
        """Run SciPy from the best point, changing only the free entries, and say why it ended."""
        from scipy.optimize import minimize

        base, iterates_before = self.best, len(self.iterates)
        if iterates_before > iterations:
            return _FINISHED
        if not (slope := float(np.linalg.norm(gradient := base.gradient * is_free))):
            return _CONVERGED
        # SciPy's first step has a length of 1, and its tests expect values of about 1.
        step = min(_FIRST_DECREASE * abs(base.cost) / slope or np.inf, slope / abs(gradient).max())
        unit = step * slope

        def scaled(z: Floats) -> tuple[float, Floats]:
            cost, gradient = self._cost(base.x + step * z)
            return cost / unit, gradient * (step / unit)

        def accept(_: Floats) -> None:
            self._accept()
            if len(self.iterates) >= iterates_before + 2 and self._count_blow_ups(2) == 2:
                raise StopIteration

        limits = {"maxiter": iterations + 1 - iterates_before, "ftol": tolerance, "gtol": 0}
        status = minimize(
            scaled,
            np.zeros_like(base.x),
            jac=True,
            method="L-BFGS-B",
            bounds=np.where(is_free[:, None], self._problem.bounds - base.x[:, None], 0) / step,
            callback=accept,
            options=limits | {"maxcor": _CORRECTIONS},
        ).get("status", 0)  # there is no status if the bounds leave nothing to change
        if len(self.iterates) > iterations:
            return _FINISHED
        return _BLOCKED if self._count_blow_ups(1) else _STATUS_REASONS[status]

    def _count_blow_ups(self, count: int) -> int:
        """Count how many of the last `count` iterations had a blow-up, later trials included."""
        edges = [*self.iterates[-count - 1 : -1], self._latest + 1]
        costs = [trial.cost for trial in self.trials]
        return sum(not np.isfinite(costs[a:b]).all() for a, b in itertools.pairwise(edges))

    def _accept(self) -> None:
        # A line search that gives up ends where it began, and not at its last trial.
        if not self.iterates or self.trials[self._latest].cost < self.best.cost:
            self.iterates.append(self._latest)
            self._on_iteration()

    def _cost(self, x: Floats) -> tuple[float, Floats]:
        trial = base = self.best
        if not _is_same(x, base.x):
            trial = self._trial_at(x)
        if np.isfinite(trial.cost):
            return trial.cost, trial.gradient
        # The trial blew up. Report the cost and slope of a parabola whose minimum lies a quarter
        # of the way to it, so that the line search steps back.
        return base.cost + abs(float(base.gradient @ (x - base.x))), -3 * base.gradient

    def _trial_at(self, x: Floats) -> Evaluation:
        """Return the evaluation at `x`, from the saved trials if it is the next of them."""
        if not _is_same(x, self.trials[self._latest].x):
            self._latest += 1
            if self._latest < len(self.trials) and not _is_same(x, self.trials[self._latest].x):
                log.info("the search leaves its earlier path at evaluation %d", self._latest + 1)
                del self.trials[self._latest :]
                self._saved_count = self._latest
            if self._latest == len(self.trials):
                self.trials.append(self._try_evaluate(x))
        return self.trials[self._latest]

    def _try_evaluate(self, x: Floats) -> Evaluation:
        try:
            return self._problem.evaluate(x)
        except (SimulationError, ValueError) as error:  # the start ran, so the values are at fault
            if not self._problem.ranks.all_failed(error):
                raise
            log.info("stepping back from a trial: %s", str(error).split(";")[0])
            return Evaluation(x, np.full_like(self.trials[0].terms, np.nan), np.zeros_like(x))


def _is_same(x: Floats, other: Floats) -> bool:
    return bool(np.abs(x - other).max() <= 1e-13 * np.abs(other).max())
