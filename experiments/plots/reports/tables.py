"""Put the question, the findings and the settings of a result into words and tables."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from undertow.experiments.analysis.differences import AGREEMENT
from undertow.experiments.plots.parts.captions import describe_objective, name_of
from undertow.experiments.plots.parts.terms import Term
from undertow.experiments.plots.parts.units import (
    format_estimate,
    format_number,
    format_quantity,
    format_units,
    readable,
    units_of,
)
from undertow.experiments.plots.tuning import describe_estimate
from undertow.model.io.conventions import describe_time, in_seconds

if TYPE_CHECKING:
    import xarray as xr

_NUMBERS = "Controls that are single numbers"
_RUN_ATTRIBUTES = {
    "model": "Model",
    "days": "Length (days)",
    "dt": "Time step (s)",
    "momentum_dt": "Time step of momentum (s)",
    "windows": "Runs averaged",
    "spin_up": "Spin-up (s)",
    "start_from": "Restart file",
    "start_day": "First day",
    "start_date": "Start date",
    "uncertainty": "Posterior errors",
    "source": "Made by",
}


class Table(NamedTuple):
    """Rows of text under headings, with a title and perhaps a sentence before them."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""


class Summary(NamedTuple):
    """What a report says about one result, besides its figures."""

    heading: str
    question: str
    answer: str
    warnings: list[str]
    findings: list[Table]
    settings: list[Table]


def summarise(result: xr.Dataset, run_settings: Mapping[str, object]) -> Summary:
    """Describe any kind of result. `run_settings` are used for an output file, which has none."""
    result, attributes = in_seconds(result), result.attrs
    warnings = json.loads(attributes.get("warnings", "[]"))
    if "warnings" not in attributes and "adjoint_e_folding_days" in attributes:
        days = format_number(attributes["adjoint_e_folding_days"], 3)
        warnings.append(f"the adjoint grows exponentially, by a factor of e every {days} days")
    if "undertow_output_version" in attributes:
        heading, question, answer, findings = _describe_output(result)
    elif "undertow_tuning_version" in attributes:
        heading, question, answer, findings = _describe_tuning(result)
    elif "undertow_singular_vectors_version" in attributes:
        heading, question, answer, findings = _describe_singular_vectors(result)
    elif "undertow_check_version" in attributes:
        heading, question, answer, findings = _describe_check(result)
    else:
        heading, question, answer, findings = _describe_sensitivity(result)
    if failed := [row[0] for table in findings for row in table.rows if row[-1] == "FAILED"]:
        warnings.append(f"the gradient check fails for {_listed(failed)}")
    given = json.loads(attributes["settings"]) if "settings" in attributes else run_settings
    run = [(label, attributes[key]) for key, label in _RUN_ATTRIBUTES.items() if key in attributes]
    numbers = json.loads(attributes.get("parameters", "{}"))
    settings = [
        Table("Settings", ("Setting", "Value"), [*given.items()]),
        Table("The run", ("Item", "Value"), run),
        Table("The model's parameters", ("Parameter", "Value, in SI units"), [*numbers.items()]),
    ]
    return Summary(heading, question, answer, warnings, findings, [t for t in settings if t.rows])


def _listed(words: Sequence[object]) -> str:
    *others, last = map(str, words)
    return f"{', '.join(others)} and {last}" if others else last


def _meanings(result: xr.Dataset) -> str:
    return _listed([name_of(result[name]) for name in result.controls.split()])


def _verdict(error: float) -> tuple[str, str]:
    return format_number(error, 2), "passed" if error <= AGREEMENT else "FAILED"


def _describe_output(output: xr.Dataset) -> tuple[str, str, str, list[Table]]:
    if count := output.sizes.get("time", 0):
        kind = "means" if "time_bounds" in output.variables else "snapshots"
        ends = output.time_bounds if kind == "means" else output.time
        first, last = (end.assign_attrs(output.time.attrs) for end in (ends.min(), ends.max()))
        answer = (
            f"The file has {count} {kind}, from {describe_time(first)} to {describe_time(last)}."
        )
    else:
        answer = "The file has no records."
    return "Forward run", "How does the model evolve?", answer, []


def _describe_sensitivity(result: xr.Dataset) -> tuple[str, str, str, list[Table]]:
    gradients = {name: result[f"dJ_d{name}"] for name in result.controls.split()}
    J, numbers, checks = float(result.J), [], []
    for name, gradient in gradients.items():
        if not gradient.ndim:
            slope, value = float(gradient), float(result[name])
            error = float(result.get(f"dJ_d{name}_standard_error", 0))
            derivative = format_estimate(slope, error) if error > 0 else format_number(slope)
            derivative += f" {units_of(readable(gradient, result))}"
            elasticity = format_number(slope * value / J, 3) if J else ""
            numbers.append(
                (name, format_quantity(value, result[name].units), derivative, elasticity)
            )
        if "check_adjoint" in gradient.attrs:
            slopes = gradient.check_adjoint, gradient.check_finite_difference
            row = name, *(format_number(slope, 8) for slope in slopes)
            checks.append((*row, *_verdict(gradient.check_relative_error)))
    note = f"Along one direction in each control. The tolerance is {format_number(AGREEMENT)}."
    if not checks:
        note = "This gradient was not compared with finite differences when it was computed."
    headings = "Control", "Adjoint", "Differences", "Relative error", "Verdict"
    findings = [Table("Gradient check", headings, checks, note)]
    if numbers:
        headings_of_numbers = "Control", "Value", "dJ/d(control)", "d ln J / d ln(control)"
        note = "The ranges are standard errors." if "windows" in result.attrs else ""
        findings.insert(0, Table(_NUMBERS, headings_of_numbers, numbers, note))
    question = f"How does J, the {result.J.long_name}, depend on {_meanings(result)}?"
    return "Sensitivity", question, f"{describe_objective(result)}.", findings


def _describe_singular_vectors(result: xr.Dataset) -> tuple[str, str, str, list[Table]]:
    rows = [*enumerate(map(format_number, result.singular_value.to_numpy()))]
    table = Table("Growth of the norm", ("Mode", "Singular value"), rows)
    return "Singular vectors", "Which small perturbations grow most over the run?", "", [table]


def _describe_check(result: xr.Dataset) -> tuple[str, str, str, list[Table]]:
    errors = result.error.fillna(np.inf).min("trial").to_numpy()
    names = result.control.to_numpy().tolist()
    rows = [(name, *_verdict(error)) for name, error in zip(names, errors, strict=True)]
    note = f"Over a sweep of step sizes. The tolerance is {format_number(AGREEMENT)}."
    table = Table("Errors", ("Control", "Least relative error", "Verdict"), rows, note)
    return "Gradient check", "Does the gradient agree with finite differences?", "", [table]


def _describe_tuning(history: xr.Dataset) -> tuple[str, str, str, list[Table]]:
    question = f"Which values of {_meanings(history)} minimise J, the {history.J.long_name}?"
    first, last = (format_quantity(float(J), history.J.units) for J in history.J[[0, -1]])
    answer = f"J went from {first} to {last} in {history.sizes['iteration'] - 1} iterations."
    answer += f" The search stopped because {history.status}."
    if loose := json.loads(history.attrs.get("unconstrained", "[]")):
        answer += f" The data does not constrain {_listed(loose)}."
    names = [name for name in history.controls.split() if not history[name].ndim]
    keys = [key for key in history if re.fullmatch(r"prediction_\d+", str(key))]
    findings = [
        _estimates(history, _NUMBERS, {name: name for name in names}),
        _estimates(history, "Predictions", {str(key): name_of(history[key]) for key in keys}),
        _fits(history),
    ]
    if "correlation" in history and len(history.control) > 1:
        labels, matrix = history.control.to_numpy().tolist(), history.correlation.to_numpy()
        rows = [
            (name, *(format_number(round(value, 2)) for value in row))
            for name, row in zip(labels, matrix, strict=True)
        ]
        findings.append(Table("Posterior correlations", ("", *labels), rows))
    return "Tuning", question, answer, [table for table in findings if table.rows]


def _estimates(history: xr.Dataset, title: str, names: Mapping[str, str]) -> Table:
    has_truth, rows = any(f"{key}_truth" in history for key in names), []
    for key, name in names.items():
        start, prior, truth = (history.get(key + s) for s in ("_start", "_prior_std", "_truth"))
        before = " ± ".join(format_number(float(v), 3) for v in (start, prior) if v is not None)
        row = [name, before, describe_estimate(history, key)]
        row += ["" if truth is None else format_number(float(truth))] * has_truth
        rows.append([*row, format_units(history[key].units)])
    return Table(title, ["", "Before", "After", *["Truth"] * has_truth, "Units"], rows)


def _fits(history: xr.Dataset) -> Table:
    rows = []
    for prefix in history.attrs.get("fits", "").split():
        data = Term(history, int(prefix.removeprefix("fit_")))
        scores = (format_number(float(each), 3) for each in data["chi_squared"][[0, -1]])
        rows.append((data.name, f"{int(data['used']):,}", f"{int(data['dropped']):,}", *scores))
    return Table("The fit", ("Term", "Used", "Dropped", "χ²/N before", "χ²/N after"), rows)
