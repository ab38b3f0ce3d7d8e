"""Define `tune`, which runs the optimiser, saves its history for resuming, and finds the errors."""

from __future__ import annotations

import contextlib
import json
import logging
import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undertow.experiments.core.workers import sharing_ranks
from undertow.experiments.experiment import Experiment
from undertow.experiments.results import folders
from undertow.experiments.spin_up.fingerprints import fingerprint
from undertow.kernels.extend import SINGLE_PROCESS, Ranks, warn
from undertow.model.io.locks import exclusive
from undertow.model.io.writers import reporting_failure

from .history import History
from .lbfgs import LBFGS
from .predictions import prediction_variables
from .problem import Problem, as_cases
from .uncertainty import HESSIANS, Uncertainty

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger("undertow")


def tune(
    experiment: Experiment | Sequence[Experiment],
    iterations: int | None = None,
    *,
    tolerance: float = 1e-10,
    path: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    settings: Mapping[str, Any] | None = None,
    uncertainty: bool = False,
    hessian: str | None = None,
    modes: int | None = None,
    samples: int | None = None,
    workers: int | None = None,
) -> xr.Dataset:
    """Lower an experiment's objective by changing its controls, with L-BFGS-B.

    The cost is J plus the penalty from the controls' priors. The problem is scaled automatically,
    so the units of J do not matter. The search steps back from a trial that blows up, and if that
    keeps happening it holds each control in turn while the others move.

    Parameters
    ----------
    experiment : Experiment or sequence of Experiment
        The experiment, with at least one control, or several cases that share the controls of the
        same name. J is then the sum over those that are not `held_out`. No model is changed.
    iterations : int, optional
        The most iterations to make, counting those of a resumed search. By default it is
        `experiment.iterations`, or the largest of those.
    tolerance : float, default 1e-10
        Stop when an iteration lowers the cost by less than this fraction of its first value.
    path : str or path-like, optional
        A NetCDF file in which to save the result after each iteration. By default none is saved.
    resume : bool, default False
        Continue the search in `path`, or start afresh if that file does not exist yet. Resuming
        costs two forward runs, which confirm that the experiment is the same.
    overwrite : bool, default False
        Replace `path` if it exists.
    settings : mapping, optional
        Any settings to keep with the result, as JSON in its attribute `settings`.
    uncertainty : bool, default False
        Also find the posterior errors. The covariance is twice the inverse Hessian of the cost, so
        J should be a sum of `Misfit` terms with true errors.
    hessian : {"full", "gauss-newton"}, optional
        By default, the full Hessian for up to 20 unknowns, and otherwise the Gauss-Newton one.
    modes : int, optional
        The most Lanczos vectors for the low-rank update of a field's prior. Each costs one or two
        gradients. By default the update is exact if there are at most 300 unknowns or observations,
        and otherwise has up to 200 vectors, for as long as they pay.
    samples : int, optional
        How many samples of the posterior estimate what those vectors miss. By default there are 8.
    workers : int, optional
        The most processes that run cases side by side. By default there is one for each core or,
        under MPI, each rank. With 1 the cases run in turn, and each MPI rank tunes by itself.

    Returns
    -------
    xarray.Dataset
        The manual's page "Tuning" lists every variable. The main ones are:

        - `<name>`, `<name>_start` and `<name>_truth`: each control as tuned, as it began, and as
          `experiment.truth` gives it. `<name>_history` is a single number at each `iteration`.
        - `J`, `cost` and `held_out`: the objective, J plus the priors' penalty, and what is scored
          but not fitted, at each iteration. `J_1`, `J_2` and so on are the terms of a sum.
        - `fit_<n>_observed`, `_before`, `_after`, `_residual_after` and `_chi_squared`: how the
          model fits the observations of the term with that number.
        - `<name>_std`, `<name>_error_reduction` and `correlation`: the posterior errors.
        - `prediction_<n>` and `prediction_<n>_std`: each of the `predictions`, and its error.

        The attribute `status` says why the search stopped, and `undertow_tuning_version` is 2. The
        other attributes describe the run as those of `sensitivity` do.

    Raises
    ------
    ValueError
        If `iterations` is not a positive integer, `resume` has no `path`, or the file to resume
        from is not of this experiment, cases disagree about a control, or `uncertainty` is asked of
        a large field without a prior.
    FileExistsError
        If `path` exists, and neither `resume` nor `overwrite` is set.
    KernelError
        If `uncertainty` is asked of a model with a custom rule that has no `tangent`.
    SimulationError
        If the run blows up for the controls as they start.

    Warns
    -----
    UserWarning
        With `uncertainty`, if a control sits on a bound, nothing constrains some combination of the
        controls, or the search has stopped well short of the minimum.

    See Also
    --------
    predict : Carry the errors to another objective.
    Control : Bounds, priors and patterns for a control.
    Problem : The same cost as a function of a vector, for another optimiser.
    """
    cases = as_cases(experiment)
    iterations = max(case.iterations for case in cases) if iterations is None else iterations
    counts = {"iterations": iterations, "modes": modes, "samples": samples, "workers": workers}
    for name, count in counts.items():
        if count is not None and not (isinstance(count, Integral) and count > 0):
            raise ValueError(f"{name} must be a whole number, 1 or more, not {count!r}")
    if hessian not in (None, *HESSIANS):
        raise ValueError(f"hessian must be {' or '.join(map(repr, HESSIANS))}, not {hessian!r}")
    if (hessian or modes or samples) and not uncertainty:
        raise ValueError("hessian, modes and samples are for the errors, so they need uncertainty")
    file = None if path is None else Path(path).expanduser()
    if resume and file is None:
        raise ValueError("give the `path` to resume from")
    sharers = sharing_ranks([case.ranks for case in cases], workers)
    _check_same_cases(cases, sharers)
    ranks = max([sharers, *(case.ranks for case in cases)], key=lambda group: group.count)
    with contextlib.ExitStack() as stack:
        if file:
            ranks.run_on_root(lambda: _lock_file(file, stack, may_exist=resume or overwrite))
        if file and resume and not (resume := ranks.run_on_root(file.exists)):
            log.info("there is no %s yet, so the search starts from the beginning", file)
        problem = Problem(cases)
        errors = Uncertainty(problem, hessian, modes, samples) if uncertainty else None
        history = History(problem, settings)
        stack.enter_context(problem._in_parallel(sharers, workers))
        trials, done = history.load(file) if file and resume else ([], 0)
        if errors:
            errors.require_derivatives()

        def save(status: str, more: xr.Dataset | None = None) -> xr.Dataset:
            result = history.dataset(optimiser.trials, optimiser.iterates, status, more)
            if file:
                ranks.run_on_root(lambda: folders.write(file, folders.as_netcdf(result)))
            return result

        def on_iteration() -> None:
            if optimiser.is_replaying:
                return
            best, count = optimiser.best, len(optimiser.iterates) - 1
            held_out = history.score(best.x)
            if file:
                save("it was interrupted")
            scores = f"J = {best.terms[:-1].sum():.6g}, cost = {best.cost:.6g}"
            scores += f", held out = {held_out.sum():.6g}" if held_out.size else ""
            log.info("iteration %d: %s", count, scores)

        optimiser = LBFGS(problem, trials, on_iteration)
        result = save(status := optimiser.run(max(iterations, done), tolerance))
        if errors or any(case.predictions for case in cases):
            result = save(status, _estimates(problem, optimiser, errors))
        return result


def _estimates(problem: Problem, optimiser: LBFGS, errors: Uncertainty | None) -> xr.Dataset:
    """Return the predictions, and any errors of those and of the controls."""
    import xarray as xr

    if errors is None:
        return xr.Dataset(prediction_variables(problem, optimiser.best.x, None))
    errors.find(optimiser.best)
    dataset = errors.dataset().assign(
        prediction_variables(problem, optimiser.best.x, errors.covariance)
    )
    for message in errors.warnings:
        warn(message)
    return dataset.assign_attrs(warnings=json.dumps(errors.warnings))


def _check_same_cases(cases: Sequence[Experiment], ranks: Ranks) -> None:
    """Refuse to deal out the cases if the ranks have built different ones, as in an ensemble."""
    if ranks.count > 1:
        parts = [(case.simulation, case.objective, case.controls, case.held_out) for case in cases]
        if len({*ranks.allgather(fingerprint(parts, SINGLE_PROCESS))}) > 1:
            raise ValueError(
                "MPI ranks share out the cases, so each must build the same ones, with the same "
                "random seeds. For each rank to tune its own cases, give workers=1"
            )


def _lock_file(file: Path, stack: contextlib.ExitStack, *, may_exist: bool) -> None:
    """Lock `file` against other runs until `stack` closes, and check that it may be written."""
    with reporting_failure(file):
        file.parent.mkdir(parents=True, exist_ok=True)
    stack.enter_context(exclusive(file))
    if file.exists() and not may_exist:
        raise FileExistsError(
            f"{file} exists; resume from it, overwrite it, or choose another place"
        )
