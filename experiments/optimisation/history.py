"""Keep the record of a search: turn it into the tuning result, and read it back to resume."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from undertow.experiments.core.controls import ControlValue
from undertow.experiments.core.transforms import ControlTransform
from undertow.experiments.objectives.base import Objective
from undertow.experiments.objectives.misfits import Misfit
from undertow.experiments.results.labels import relief_variables, result_attributes, to_data_array
from undertow.model import Field, TimeSeries, gather
from undertow.model.core.errors import InputFileError
from undertow.model.core.types import Floats
from undertow.model.fields.time_series import fields_in, on_grid
from undertow.model.io.conventions import with_cf_labels
from undertow.model.io.files import open_netcdf

from .cases import Case
from .fits import Fit
from .problem import Evaluation, Problem

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2
_SUFFIXES = "", "_start", "_truth", "_history", "_std", "_prior_std", "_error_reduction"
_OWN_NAMES = "held_out", "correlation", "control", "other_control", "iteration", "mode", "number"


class _Term(NamedTuple):
    """One term of the result, which is at `place` in the score of the problem's case `number`."""

    number: int
    place: int
    factor: float
    objective: Objective


def _owner(problem: Problem, name: str) -> Case:
    """Return the case whose form of a shared control the result shows."""
    return next(c for c in problem._cases if c.transforms.get(name) is problem.variations[name])


def control_variable(problem: Problem, name: str, rows: Floats, kind: str = "") -> xr.DataArray:
    """Label rows of a control's values, or of another `kind` of number with the same shape."""
    transform, model = problem.variations[name], _owner(problem, name).experiment.simulation.model
    _, units, meaning, *_ = model.controls()[name]
    if name in model.state() or name not in model.parameters():
        meaning = f"initial {meaning}"
    is_one_number = transform.is_one_number and name not in model.relief()
    value = rows.max() if is_one_number else transform.from_rows(rows)
    return to_data_array(name, value, units=units, long_name=f"{kind} {meaning}".strip())


def checksum_of(transform: ControlTransform, x: Floats) -> list[float]:
    """Return numbers by which to recognise what a control's entries of `x` mean."""
    change = transform.change(x)[: 1 if not transform.times.size else None]
    if transform.control.uniform:  # it means the same on any grid
        change = change[:, :1]
    weights = np.random.default_rng(0).uniform(size=change.shape)
    start = transform.rows.flat[0] if transform.is_one_number else 0
    return [float((weights * change**2).sum()), float(start), float(transform.control.log)]


def _true_rows(case: Case, name: str) -> Floats:
    """Return a control's true value, with a series taken at the control's record times."""
    transform, truth = case.transforms[name], case.experiment.truth[name]
    if not (fields := fields_in(start := transform.start)):
        return np.broadcast_to(np.array(truth, float), transform.wet.shape).reshape(1, -1)
    grid, location = fields[0].grid, fields[0].location
    truth = on_grid(grid, location, truth)
    records: Sequence[ControlValue] = [truth] * len(fields)
    if isinstance(truth, TimeSeries):
        if not isinstance(start, TimeSeries):
            raise ValueError(f"the truth of `{name}` varies in time, but the control does not")
        epoch = case.experiment.simulation.model.epoch
        truth = truth._on_clock(epoch, f"the truth of {name}") if epoch else truth
        pairs = map(truth.around, start.times)
        records = [Field(grid, location, a * (1 - weight) + b * weight) for a, b, weight in pairs]
    return np.array([grid.tile.gathered(np.array(r, float))[transform.wet] for r in records])


class History:
    """What a search has found so far, beyond the trials that the optimiser keeps."""

    def __init__(self, problem: Problem, settings: Mapping[str, Any] | None) -> None:
        self._problem, cases = problem, problem._cases
        self._first = cases[problem._fitted[0]].experiment
        self._attributes = result_attributes(self._first, settings)
        self._attributes["controls"] = " ".join(problem.variations)
        self._attributes["cases"] = json.dumps([case.experiment.title for case in cases])
        terms = [
            _Term(n, place, *term)
            for n, case in enumerate(cases)
            for place, term in enumerate(case.fitted + case.held_out)
        ]
        self._terms = sorted(terms, key=lambda t: t.place >= len(cases[t.number].fitted))
        self._fitted_count = sum(len(case.fitted) for case in cases)
        self._fits = {
            n: Fit(f"fit_{n + 1}", t.objective, cases[t.number].experiment, n >= self._fitted_count)
            for n, t in enumerate(self._terms)
            if isinstance(t.objective, Misfit)
        }
        self._check_names()
        self._fixed = self._fixed_variables()
        self._held_out: dict[bytes, Floats] = {}  # the held-out terms, by the bytes of `x`
        self._before: list[Any] = []  # the residuals at the start

    def _check_names(self) -> None:
        taken = dict.fromkeys([*_OWN_NAMES, *(f"J_{n + 1}" for n in range(len(self._terms)))], "")
        for name in self._problem.variations:
            for key in (name + suffix for suffix in _SUFFIXES):
                if taken.setdefault(key, name) != name:
                    raise ValueError(f"the result has its own `{key}`, so rename that parameter")

    def _fixed_variables(self) -> dict[str, xr.DataArray]:
        """Return the variables that no iteration changes."""
        problem, variables = self._problem, {}
        for name, transform in problem.variations.items():
            variables[f"{name}_start"] = control_variable(problem, name, transform.rows)
            if name in (owner := _owner(problem, name)).experiment.truth:
                variables[f"{name}_truth"] = control_variable(
                    problem, name, _true_rows(owner, name)
                )
            if transform.control.prior is not None:
                std = np.sqrt(transform.prior_variance) * (
                    transform.rows if transform.control.log else 1
                )
                variables[f"{name}_prior_std"] = control_variable(
                    problem, name, std, "prior standard deviation of"
                )
        return variables

    def _scored(self, x: Floats) -> tuple[Floats, list[Any]]:
        """Return every term at `x`, and its residuals."""
        scores = self._problem._scores(x)
        terms = np.array([scores[t.number].terms[t.place] for t in self._terms])
        self._held_out[x.tobytes()] = terms[self._fitted_count :]
        return terms, [scores[t.number].residuals[t.place] for t in self._terms]

    def score(self, x: Floats) -> Floats:
        """Score a newly accepted point while its run is at hand, and return the held-out terms."""
        self._before = self._before or self._scored(self._problem.start)[1]
        return self._held_out_at(x)

    def _held_out_at(self, x: Floats) -> Floats:
        if len(self._terms) > self._fitted_count and x.tobytes() not in self._held_out:
            self._scored(x)
        return self._held_out.get(x.tobytes(), np.empty(0))

    def load(self, file: Path) -> tuple[list[Evaluation], int]:
        """Return the evaluations saved in a file, and how many iterations they made."""
        with open_netcdf(file) as lazy:
            saved = lazy.load()
        if (version := saved.attrs.get("undertow_tuning_version")) not in (1, FORMAT_VERSION):
            why = "is not from `tune`" if version is None else "needs a newer Undertow"
            raise InputFileError(f"cannot resume from {file}: it {why}")
        if saved.attrs.get("start_checksum") != self._first._start.checksum:
            origin = saved.attrs.get("start_from")
            how = f"from {origin}, as that file was then" if origin else "without a restart file"
            raise InputFileError(f"cannot resume from {file}: that search started {how}")
        parts = (saved[f"trial_{name}"].to_numpy().astype(float) for name in Evaluation._fields)
        trials = [Evaluation(*row) for row in zip(*parts, strict=True)]
        accepted = [trials[n - 1] for n in saved.evaluations.to_numpy()]
        last, count, problem = accepted[-1], self._fitted_count, self._problem
        is_same = (
            saved.controls == self._attributes["controls"] and last.x.size == problem.start.size
        )
        if is_same := is_same and last.terms.size == count + 1:
            # Runs at the first and the newest point show whether the model, data and controls are.
            (first, self._before), (newest, _) = self._scored(accepted[0].x), self._scored(last.x)
            penalty = np.sum(last.x[problem._is_penalised] ** 2)
            errors = first[:count] - accepted[0].terms[:-1], [*newest[:count], penalty] - last.terms
            is_same = max(np.abs(e).max() for e in errors) <= 1e-9 * np.abs(trials[0].terms).sum()
        if not is_same:
            raise InputFileError(
                f"cannot resume from {file}: it is for another experiment or settings"
            )
        # Held-out terms may be added or changed, and are then scored again.
        keys = [f"held_out_{n + 1}" for n in range(count, len(self._terms))]
        keys = ["held_out"] if len(keys) == 1 else keys
        if keys and all(key in saved for key in keys):
            scores = np.transpose([saved[key].to_numpy() for key in keys])
            if np.allclose(scores[[0, -1]], [first[count:], newest[count:]], rtol=1e-9, atol=0):
                self._held_out |= {
                    t.x.tobytes(): row for t, row in zip(accepted, scores, strict=True)
                }
        return trials, len(accepted) - 1

    def dataset(
        self,
        trials: Sequence[Evaluation],
        iterates: Sequence[int],
        status: str,
        more: xr.Dataset | None = None,
    ) -> xr.Dataset:
        """Return the result of the search so far, whose accepted trials are at `iterates`."""
        import xarray as xr

        problem, model = self._problem, self._first.simulation.model
        accepted = [trials[n] for n in iterates]
        terms = np.array([[*t.terms[:-1], *self._held_out_at(t.x)] for t in accepted])
        after = self._scored(accepted[-1].x)[1]
        variables: dict[str, Any] = self._term_variables(terms)
        units = variables["J"][2]["units"]
        variables |= {
            "cost": _series([t.cost for t in accepted], "J plus the priors' penalty", units),
            "gradient_norm": _series(
                [np.linalg.norm(t.gradient) for t in accepted], "scaled gradient"
            ),
            "evaluations": _series(np.add(iterates, 1, dtype="i4"), "gradients taken so far"),
            **relief_variables(self._first.spun_up().model),
            **self._fixed,
        }
        for name, transform in problem.variations.items():
            rows = transform.rows_at(accepted[-1].x[place := problem._places[name]])
            tuned = variables[name] = control_variable(problem, name, rows)
            tuned.attrs |= {"log": 1} if transform.control.log else {}
            if transform.is_one_number:
                path = [transform.rows_at(t.x[place]).max() for t in accepted]
                variables[f"{name}_history"] = _series(path, tuned.long_name, tuned.units)
        for name, axis in zip(Evaluation._fields, ("number", "term", "number"), strict=True):
            rows = np.array([getattr(trial, name) for trial in trials])
            variables[f"trial_{name}"] = ("trial", axis), rows, {"comment": "for resuming"}
        more = xr.Dataset() if more is None else more
        variables = _on_separate_grids(variables | {str(name): more[name] for name in more})
        result = xr.Dataset(variables, {"iteration": np.arange(len(accepted), dtype="i4")})
        for n, fit in self._fits.items():
            factor = self._terms[n].factor
            squares = terms[:, n] / factor if factor else np.full(len(terms), np.nan)
            result.update(fit.dataset(self._before[n], after[n], squares))
        result = gather(model.grid, result)
        result.attrs = {
            "undertow_tuning_version": FORMAT_VERSION,
            "status": status,
            **self._attributes,
            "fits": " ".join(fit.prefix for fit in self._fits.values()),
            "layout": json.dumps(
                {name: self._layout(name, accepted[-1].x) for name in problem.variations}
            ),
            **more.attrs,
        }
        return with_cf_labels(result, self._first.spun_up().model.epoch)

    def _layout(self, name: str, x: Floats) -> dict[str, Any]:
        """Return where a control lies in the vector, and what `predict` needs to recognise it."""
        transform, place = self._problem.variations[name], self._problem._places[name]
        forms = [case.transforms[name] for case in self._problem._cases if name in case.transforms]
        return {
            "entries": [place.start, place.stop],
            "scale": transform.scale,
            "has_prior": transform.control.prior is not None,
            "checksums": [checksum_of(form, x[place]) for form in forms],
        }

    def _term_variables(self, terms: Floats) -> dict[str, Any]:
        """Return the sums of the fitted and the held-out terms, and each term of a longer sum."""
        variables, count = {}, self._fitted_count
        for key, numbers in (("J", range(count)), ("held_out", range(count, len(self._terms)))):
            units, parts = set(), {}
            for n in numbers:
                term = self._terms[n]
                experiment = self._problem._cases[term.number].experiment
                model = experiment.simulation.model
                units.add(term.objective.labels(model)[0])
                parts[n] = term.objective.title(model), experiment.title
            unit = units.pop() if len(units) == 1 else "1"
            if parts:
                variables[key] = _series(terms[:, numbers].sum(axis=1), self._title(key), unit)
            for n, (title, case) in parts.items() if len(parts) > 1 else ():
                variables[f"{key}_{n + 1}"] = _series(terms[:, n], title, unit, case=case)
        return variables

    def _title(self, key: str) -> str:
        cases = [c for c in self._problem._cases if (c.fitted if key == "J" else c.held_out)]
        if len(cases) > 1:
            return f"sum over {len(cases)} {'fitted' if key == 'J' else 'held-out'} cases"
        experiment = cases[0].experiment
        is_own = key == "J" or experiment.held_out is True
        objective: Objective = experiment.objective if is_own else experiment.held_out
        return objective.title(experiment.simulation.model)


def _series(values: Any, name: str, units: str = "1", **labels: str) -> Any:
    return "iteration", np.array(values), {"units": units, "long_name": name, **labels}


def _on_separate_grids(variables: dict[str, Any]) -> dict[str, Any]:
    """Number the dimensions of any further grids, as in `lat_2`, so that xarray joins none."""
    known: dict[str, list[Floats]] = {}
    for name, variable in variables.items():
        for axis in getattr(variable, "indexes", ()):
            nodes, seen = variable[axis].to_numpy(), known.setdefault(axis, [])
            if not any(np.array_equal(nodes, each) for each in seen):
                seen.append(nodes)
            if n := [np.array_equal(nodes, each) for each in seen].index(True):
                variables[name] = variables[name].rename({axis: f"{axis}_{n + 1}"})
    return variables
