"""Define `tune`, which runs the optimiser and saves its history for resuming."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.experiments.core.controls import ControlValue
from undertow.experiments.experiment import Experiment
from undertow.experiments.results import folders
from undertow.experiments.results.labels import relief_variables, result_attributes, to_data_array
from undertow.model import Field, TimeSeries, gather
from undertow.model.core.errors import InputFileError
from undertow.model.fields.time_series import fields_in, on_grid
from undertow.model.io.conventions import DATED_VERSION, with_cf_labels
from undertow.model.io.files import open_netcdf
from undertow.model.io.locks import exclusive
from undertow.model.io.writers import reporting_failure

from .lbfgs import LBFGS
from .problem import Evaluation, Problem

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger("undertow")
FORMAT_VERSION = 1


def tune(
    experiment: Experiment,
    iterations: int | None = None,
    *,
    tolerance: float = 1e-10,
    path: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """Lower an experiment's objective by changing its controls, with L-BFGS-B.

    The cost is J plus the penalty from the controls' priors. The problem is scaled automatically,
    so the units of J do not matter. The search steps back from a trial that blows up, and if that
    keeps happening it holds each control in turn while the others move.

    Parameters
    ----------
    experiment : Experiment
        The experiment, with at least one control. Its model is not changed.
    iterations : int, optional
        The most iterations to make, counting those of a resumed search. By default it is
        `experiment.iterations`.
    tolerance : float, default 1e-10
        Stop when an iteration lowers the cost by less than this fraction of its first value.
    path : str or path-like, optional
        A NetCDF file in which to save the result after each iteration. By default none is saved.
    resume : bool, default False
        Continue the search in `path`, or start afresh if that file does not exist yet. Resuming
        costs one forward run, which confirms that the experiment is the same.
    overwrite : bool, default False
        Replace `path` if it exists.
    settings : mapping, optional
        Any settings to keep with the result, as JSON in its attribute `settings`.

    Returns
    -------
    xarray.Dataset
        These variables, and the model's relief, such as `depth`:

        - `<name>`, `<name>_start` and `<name>_truth`: each control as tuned, as it began, and as
          `experiment.truth` gives it, if it does.
        - `<name>_history`: its value at each `iteration`, if it is one number.
        - `J` and `cost`: the objective, and J plus the priors' penalty, at each iteration. If the
          objective is a sum, `J_1`, `J_2` and so on are its terms.
        - `gradient_norm` and `evaluations`: the norm of the scaled gradient, and the number of
          gradients taken so far, at each iteration.
        - `trial_x`, `trial_terms` and `trial_gradient`: every evaluation, for resuming.

        The attribute `status` says why the search stopped, and `undertow_tuning_version` is 1. The
        other attributes describe the run as those of `sensitivity` do.

    Raises
    ------
    ValueError
        If `iterations` is not a positive integer, `resume` has no `path`, or the file to resume
        from is not of this experiment.
    FileExistsError
        If `path` exists, and neither `resume` nor `overwrite` is set.
    SimulationError
        If the run blows up for the controls as they start.

    See Also
    --------
    Control : Bounds, priors and patterns for a control.
    Problem : The same cost as a function of a vector, for another optimiser.
    """
    iterations = experiment.iterations if iterations is None else iterations
    if not (isinstance(iterations, Integral) and iterations > 0):
        raise ValueError(f"iterations must be a whole number, 1 or more, not {iterations!r}")
    file = None if path is None else Path(path).expanduser()
    if resume and file is None:
        raise ValueError("give the `path` to resume from")
    with contextlib.ExitStack() as stack:
        if file:
            experiment.ranks.run_on_root(
                lambda: _lock_file(file, stack, may_exist=resume or overwrite)
            )
        return _search(experiment, iterations, tolerance, file, resume, settings)


def _lock_file(file: Path, stack: contextlib.ExitStack, *, may_exist: bool) -> None:
    """Lock `file` against other runs until `stack` closes, and check that it may be written."""
    with reporting_failure(file):
        file.parent.mkdir(parents=True, exist_ok=True)
    stack.enter_context(exclusive(file))
    if file.exists() and not may_exist:
        raise FileExistsError(
            f"{file} exists; resume from it, overwrite it, or choose another place"
        )


def _search(
    experiment: Experiment,
    iterations: int,
    tolerance: float,
    file: Path | None,
    resume: bool,
    settings: Mapping[str, Any] | None,
) -> xr.Dataset:
    truths, problem = _true_values(experiment), Problem(experiment)
    if file and resume and not (resume := experiment.ranks.run_on_root(file.exists)):
        log.info("there is no %s yet, so the search starts from the beginning", file)
    trials, done = _load_trials(file, experiment, problem) if file and resume else ([], 0)

    def save_result(status: str) -> xr.Dataset:
        history = _build_history(experiment, problem, optimiser, truths)
        dataset = gather(experiment.simulation.model.grid, history)
        dataset.attrs |= {"status": status, **result_attributes(experiment, settings)}
        dataset = with_cf_labels(dataset, experiment.spun_up().model.epoch)
        if file:
            experiment.ranks.run_on_root(lambda: folders.write(file, folders.as_netcdf(dataset)))
        return dataset

    def on_iteration() -> None:
        if not optimiser.is_replaying:
            save_result("it was interrupted")
            trial, count = optimiser.best, len(optimiser.iterates) - 1
            log.info(
                "iteration %d: J = %.6g, cost = %.6g", count, trial.terms[:-1].sum(), trial.cost
            )

    optimiser = LBFGS(problem, trials, on_iteration)
    return save_result(optimiser.run(max(iterations, done), tolerance))


def _true_values(experiment: Experiment) -> dict[str, ControlValue]:
    """Return the true values on the grid, with a series taken at its control's record times."""
    table, truths = experiment.simulation.model.parameters(), {}
    for name in experiment.truth.keys() & experiment.control_names:
        value, truth = table[name].value, experiment.truth[name]
        if fields := fields_in(value):
            truth = on_grid(fields[0].grid, fields[0].location, truth)
        if isinstance(truth, TimeSeries):
            if not isinstance(value, TimeSeries):
                raise ValueError(f"the truth of `{name}` varies in time, but the control does not")
            records = (
                a * (1 - weight) + b * weight for a, b, weight in map(truth.around, value.times)
            )
            truth = value.with_records(
                [Field(fields[0].grid, fields[0].location, r) for r in records]
            )
        truths[name] = truth
    return truths


def _load_trials(
    file: Path, experiment: Experiment, problem: Problem
) -> tuple[list[Evaluation], int]:
    """Return the evaluations saved in a file, and how many iterations they made."""
    with open_netcdf(file) as lazy:
        saved = lazy.load()
    if (version := saved.attrs.get("undertow_tuning_version")) not in (
        FORMAT_VERSION,
        DATED_VERSION,
    ):
        why = "is not from `tune`" if version is None else "needs a newer Undertow"
        raise InputFileError(f"cannot resume from {file}: it {why}")
    if saved.attrs.get("start_checksum") != experiment._start.checksum:
        origin = saved.attrs.get("start_from")
        how = f"from {origin}, as that file was then" if origin else "without a restart file"
        raise InputFileError(f"cannot resume from {file}: that search started {how}")
    parts = (saved[f"trial_{name}"].to_numpy().astype(float) for name in Evaluation._fields)
    trials = [Evaluation(*row) for row in zip(*parts, strict=True)]
    # One run, at the newest point, shows whether the model, data and controls are the same.
    last = trials[int(saved.evaluations[-1]) - 1]
    is_same = (
        saved.controls == " ".join(experiment.control_names) and last.x.size == problem.start.size
    )
    if is_same:
        J = float(experiment.evaluate(problem.values(last.x)))
        is_same = abs(J - last.terms[:-1].sum()) <= 1e-9 * np.abs(trials[0].terms).sum()
    if not is_same:
        raise InputFileError(f"cannot resume from {file}: it is for another experiment or settings")
    return trials, saved.sizes["iteration"] - 1


def _to_scalar(value: ControlValue) -> float:
    """Return the one number in a scalar, or in a field that is uniform over the sea."""
    if not fields_in(value):
        return float(value)
    field = fields_in(value)[0]
    wet = field.grid.is_wet(field.location)
    return float(field.arch.ranks.max(field.to_numpy()[wet].max(initial=-np.inf)))


def _build_history(
    experiment: Experiment, problem: Problem, optimiser: LBFGS, truths: Mapping[str, ControlValue]
) -> xr.Dataset:
    import xarray as xr

    model, objective = experiment.spun_up().model, experiment.objective
    accepted, table = [optimiser.trials[n] for n in optimiser.iterates], model.parameters()
    terms, units = np.array([trial.terms for trial in accepted]), objective.labels(model)[0]

    def series(values: Any, name: str, units: str = "1") -> Any:
        return "iteration", np.array(values), {"units": units, "long_name": name}

    variables = {
        "J": series(terms[:, :-1].sum(axis=1), objective.title(model), units),
        "cost": series(terms.sum(axis=1), "J plus the priors' penalty", units),
        "gradient_norm": series([np.linalg.norm(t.gradient) for t in accepted], "scaled gradient"),
        "evaluations": series(np.add(optimiser.iterates, 1, dtype="i4"), "gradients taken so far"),
        **relief_variables(model),
    }
    for n, (_, term) in enumerate(objective.terms if objective.terms[1:] else ()):
        variables[f"J_{n + 1}"] = series(terms[:, n], term.title(model), units)
    final = problem.values(accepted[-1].x)
    for name, transform in problem.variations.items():
        value, unit, meaning, *_ = table[name]
        forms = {"": final[name], "_start": value}
        if name in truths:
            forms["_truth"] = truths[name]
        for suffix, form in forms.items():
            data = to_data_array(name, form, units=unit, long_name=meaning)
            is_one_number = transform.is_one_number and name not in model.relief()
            variables[name + suffix] = (
                to_data_array(name, _to_scalar(form), **data.attrs) if is_one_number else data
            )
        if transform.is_one_number:
            path = [_to_scalar(problem.value(name, t.x)) for t in accepted]
            variables[f"{name}_history"] = series(path, meaning, unit)
    for name, axis in zip(Evaluation._fields, ("number", "term", "number"), strict=True):
        rows = [getattr(trial, name) for trial in optimiser.trials]
        variables[f"trial_{name}"] = ("trial", axis), np.array(rows), {"comment": "for resuming"}
    coordinates = {"iteration": np.arange(len(accepted), dtype="i4")}
    return xr.Dataset(variables, coordinates, {"undertow_tuning_version": FORMAT_VERSION})
