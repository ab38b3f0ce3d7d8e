"""Carry the tuned controls and their errors to other objectives."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.experiments.experiment import Experiment
from undertow.experiments.objectives.base import Objective
from undertow.kernels.extend import warn
from undertow.model.core.errors import require_instance
from undertow.model.core.types import Floats

from .cases import Case
from .history import checksum_of
from .posterior import Posterior
from .problem import Problem

if TYPE_CHECKING:
    import xarray as xr

_MEANINGS = {
    "": "{}",
    "_start": "{} before tuning",
    "_std": "posterior standard deviation of {}",
    "_prior_std": "prior standard deviation of {}",
}


def _variables(
    name: str,
    case: Case,
    objective: Objective,
    x: Floats,
    covariance: Callable[[Floats], Floats] | None,
) -> dict[str, Any]:
    """Return an objective's values at `x` and at the start, and its errors given a `covariance`."""
    value, gradient = case.predict(objective, x, with_gradient=covariance is not None)
    numbers = {"": value, "_start": case.predict(objective, np.zeros_like(x), False)[0]}
    if covariance:
        numbers["_std"] = np.sqrt(covariance(gradient[None]).item())
        if all(transform.control.prior is not None for transform in case.transforms.values()):
            numbers["_prior_std"] = float(np.linalg.norm(gradient))
    model = case.experiment.simulation.model
    units, title = objective.labels(model)[0], objective.title(model)
    labels = {"units": units, "case": case.experiment.title}
    return {
        name + suffix: ((), number, labels | {"long_name": _MEANINGS[suffix].format(title)})
        for suffix, number in numbers.items()
    }


def prediction_variables(
    problem: Problem, x: Floats, covariance: Callable[[Floats], Floats] | None
) -> dict[str, Any]:
    """Return the `predictions` of all the cases as dataset variables, numbered from 1."""
    wanted = [(case, each) for case in problem._cases for each in case.experiment.predictions]
    variables: dict[str, Any] = {}
    for n, (case, objective) in enumerate(wanted, 1):
        variables |= _variables(f"prediction_{n}", case, objective, x, covariance)
    return variables


def predict(result: xr.Dataset, experiment: Experiment, objective: Any = None) -> xr.Dataset:
    """Evaluate an objective for the tuned controls, with the error that their errors imply.

    The error is linear in those of the controls, and allows for their correlations. It costs one
    gradient. To get the same from `tune` itself, give the experiment `predictions`.

    Parameters
    ----------
    result : xarray.Dataset
        The result of `tune(..., uncertainty=True)`, or its file opened with xarray.
    experiment : Experiment
        The run in which to measure, such as the tuned experiment or a longer forecast. Its controls
        must be some or all of the tuned ones, with the same options and starting values.
    objective : objective or callable, optional
        What to measure. By default it is the experiment's own objective.

    Returns
    -------
    xarray.Dataset
        `J` and `J_start` are the values for the tuned and the initial controls. `J_std` is the
        posterior standard deviation, and `J_prior_std` the prior one if every control has a prior.

    Raises
    ------
    ValueError
        If the result has no errors, or the experiment's controls are not those that were tuned.

    Warns
    -----
    UserWarning
        If the saved covariance is truncated, so that `J_std` is only an upper bound.
    """
    import xarray as xr

    require_instance(result, xr.Dataset, "result", "the Dataset that `tune` returns")
    require_instance(experiment, Experiment, "experiment", "an `Experiment`")
    if "posterior_modes" not in result:
        raise ValueError("this result has no errors; tune or resume with uncertainty=True")
    case, layout = Case(dataclasses.replace(experiment, held_out=None)), json.loads(result.layout)
    measured = (
        experiment if objective is None else dataclasses.replace(experiment, objective=objective)
    )
    x = result.trial_x.to_numpy()[int(result.evaluations[-1]) - 1].astype(float)
    for name, transform in case.transforms.items():
        if name not in layout:
            raise ValueError(f"`{name}` was not tuned; the controls were {', '.join(layout)}")
        saved = layout[name]
        place = case.places[name] = slice(*saved["entries"])
        is_same = transform.size == place.stop - place.start
        is_same &= (transform.control.prior is not None) == saved["has_prior"]
        transform.scale = transform.scale if saved["has_prior"] else saved["scale"]
        if not (
            is_same
            and np.isclose(saved["checksums"], checksum_of(transform, x[place]), 1e-6, 0)
            .all(axis=1)
            .any()
        ):
            raise ValueError(
                f"`{name}` has other options or starting values than when it was tuned"
            )
    if not result.posterior_is_complete:
        warn(
            "the saved covariance is truncated, so this error is an upper bound. For the error "
            "itself, list the objective in the experiment's `predictions`, and resume the search"
        )
    posterior = Posterior(*(result[f"posterior_{name}"].to_numpy() for name in Posterior._fields))
    return xr.Dataset(_variables("J", case, measured.objective, x, posterior.covariance))
