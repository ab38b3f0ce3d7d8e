"""These functions print each subcommand's summary of its result."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING

from undertow.experiments.analysis.differences import AGREEMENT
from undertow.experiments.experiment import Experiment
from undertow.experiments.objectives.base import describe_window
from undertow.model import DAY

if TYPE_CHECKING:
    import xarray as xr


def print_objective(
    experiment: Experiment, J: float | None, since: float, until: float, *, is_partial: bool
) -> None:
    """Print J for a forward run from `since` to `until` seconds. A resumed run `is_partial`."""
    if J is None:
        print(f"\nThere is no J, since nothing that it counts comes after day {since / DAY:g}")
        return
    objective, simulation = experiment.objective, experiment.simulation
    over = f", {window}" if (window := describe_window(objective, until - since)) else ""
    over += f"; it counts nothing from before day {since / DAY:g}" if is_partial else ""
    units, title = objective.labels(simulation.model)[0], objective.title(simulation.model)
    print(f"\nJ = {J:.8g} ({units}), the {title}{over}")


def print_gradients(result: xr.Dataset) -> None:
    """Print J, its gradients by scalar controls, and any finite-difference check."""
    J = float(result.J)
    windows = result.attrs.get("windows", 1)

    def number(name: str) -> str:
        if (error := result.get(f"{name}_standard_error")) is None:
            return f"{float(result[name]):.8g}"
        return f"{float(result[name]):.4g} +/- {float(error):.2g}"

    if windows > 1:
        print(f"\nThese are means over {windows} windows, with their standard errors.")
    print(f"\nJ = {number('J')} ({result.J.units}), the {result.J.long_name}")
    gradients = {name: result[f"dJ_d{name}"] for name in result.controls.split()}
    for name, gradient in gradients.items():
        if not gradient.ndim:
            relative = f"; dlnJ/dln({name}) = {float(gradient * result[name]) / J:.4g}" if J else ""
            print(f"dJ/d{name} = {number(f'dJ_d{name}')} ({gradient.units}){relative}")
    checked = {
        name: gradient for name, gradient in gradients.items() if "check_adjoint" in gradient.attrs
    }
    width = max(map(len, ["control", *checked])) + 2
    if checked:
        part = " of the first window" if windows > 1 else ""
        print(f"\nFinite-difference check{part}, along one direction in each control:")
        print(f"  {'control':<{width}}{'adjoint':>18}{'differences':>18}{'relative error':>16}")
    for name, gradient in checked.items():
        warning = f"  above {AGREEMENT:g}" if gradient.check_relative_error > AGREEMENT else ""
        print(
            f"  {name:<{width}}{gradient.check_adjoint:>18.10g}"
            f"{gradient.check_finite_difference:>18.10g}"
            f"{gradient.check_relative_error:>16.1e}{warning}"
        )


def print_check(result: xr.Dataset) -> None:
    """Print each control's relative error at each step size, and whether it passed."""
    print("\nRelative errors against finite differences, as the step falls by tens:")
    width = max(map(len, names := result.control.to_numpy().tolist())) + 2
    for name, errors, passed in zip(names, result.error.values, result.passed.values, strict=True):
        columns = "".join(f"{error:>10.1e}" for error in errors)
        print(f"  {name:<{width}}{columns}  {'passed' if passed else 'FAILED'}")


def print_tuning(history: xr.Dataset) -> None:
    """Print why tuning stopped, how the terms and the controls changed, and any errors."""
    counts = f"iteration {history.sizes['iteration'] - 1} and gradient {history.sizes['trial']}"
    print(f"\nStopped after {counts}: {history.status}")
    has_cases = len(json.loads(history.cases)) > 1

    def title(name: str, labels: xr.DataArray) -> str:
        return f"{name} ({labels.case})" if has_cases and "case" in labels.attrs else name

    for name, series in history.items():
        if match := re.fullmatch(r"(J|held_out)(_\d+)?", str(name)):
            prefix = "held out, " if match[1] == "held_out" else ""
            label = prefix + title(series.long_name, series)
            print(f"  {label}: {float(series[0]):.6g} -> {float(series[-1]):.6g}")
    if (history.cost != history.J).any():
        print(
            f"  cost, with the priors: {float(history.cost[0]):.6g} -> "
            f"{float(history.cost[-1]):.6g}"
        )
    for name in history.controls.split():
        print(f"  {name}: {_describe_control(history, name)}")
    for name, value in history.items():
        if re.fullmatch(r"prediction_\d+", str(name)):
            print(f"  {title(value.long_name, value)}: {_describe_number(history, str(name))}")
    if history.fits:
        print("\nThe fit, before and after:")
    for fit in history.fits.split():
        observed, squares = history[f"{fit}_observed"], history[f"{fit}_chi_squared"]
        before, after = (_rms(history[f"{fit}_{when}"] - observed) for when in ("before", "after"))
        print(
            f"  {'held out, ' * observed.held_out}{title(observed.term, observed)}: "
            f"{int(history[f'{fit}_used'])} observations used, {int(history[f'{fit}_dropped'])} "
            f"dropped; rms error {before:.3g} -> {after:.3g} ({observed.units}); chi-squared for "
            f"each {float(squares[0]):.3g} -> {float(squares[-1]):.3g}"
        )
    if "uncertainty" in history.attrs:
        print(f"\nThe errors are one standard deviation, from {history.uncertainty}.")
        for combination in json.loads(history.unconstrained):
            print(f"  The data does not constrain {combination}")
        for name in json.loads(history.at_bounds):
            print(f"  {name} sits on a bound")


def _describe_number(history: xr.Dataset, name: str) -> str:
    # A uniform depth is one number, but is stored as a map that also shows the land.
    start, value = (float(history[key].max()) for key in (f"{name}_start", name))
    std = history.get(f"{name}_std")
    error = "" if std is None else f" +/- {float(std.max()):.2g}"
    return f"{start:.6g} -> {value:.6g}{error} ({history[name].units})"


def _describe_control(history: xr.Dataset, name: str) -> str:
    tuned, start, truth = history[name], history[f"{name}_start"], history.get(f"{name}_truth")
    if f"{name}_history" in history:
        line = _describe_number(history, name)
        return line + ("" if truth is None else f"; the truth is {float(truth.max()):.6g}")
    line = f"changed by {_rms(tuned - start):.3g} ({tuned.units}), root mean square"
    line += "" if truth is None else f"; {_rms(tuned - truth):.3g} from the truth"
    if (std := history.get(f"{name}_std")) is not None:
        line += f"; its error is {_rms(std):.3g}"
    if (reduction := history.get(f"{name}_error_reduction")) is not None:
        line += f", {float(reduction.min()):.0%} to {float(reduction.max()):.0%} below the prior's"
    return line


def _rms(values: xr.DataArray) -> float:
    return float((values**2).mean() ** 0.5)
