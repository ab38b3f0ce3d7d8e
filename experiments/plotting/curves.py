"""The gradient check, the progress of tuning, and the size of the adjoint."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .style import new_figure, typeset

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_GUIDE = {"color": "0.4", "linestyle": "--", "linewidth": 1}


def _row(title: str, count: int) -> tuple[Figure, Any]:
    figure = new_figure(max(3.6 * count, 6), 3.5)
    figure.suptitle(title, fontsize=12, fontweight="bold", wrap=True)
    return figure, figure.subplots(1, count, squeeze=False)[0]


def gradient_check(result: xr.Dataset) -> Figure:
    """For the result of `check`."""
    figure, (errors, remainders) = _row(f"{result.attrs['title']}: gradient check", 2)
    for name in result.control.to_numpy():
        one = result.sel(control=name)
        errors.loglog(one.step, one.error.clip(min=1e-17), ".-", label=name)
        remainders.loglog(one.step, one.remainder.where(one.remainder > 0), ".-")
    errors.axhline(1e-6, **_GUIDE, label="the most allowed")
    steps = np.array([result.step.min(), result.step.max()])
    top = 10 * float((result.remainder / result.step**2).isel(trial=0).max()) or 1
    remainders.loglog(steps, top * steps**2, **_GUIDE, label="second order")
    for axes, variable in ((errors, result.error), (remainders, result.remainder)):
        axes.set(xlabel="relative step", ylabel=variable.long_name)
        axes.legend(fontsize=7, frameon=False)
    return figure


def tuning_progress(history: xr.Dataset) -> Figure:
    """For the result of `tune`: the cost and its terms, and each control that is one number."""
    from matplotlib.ticker import MaxNLocator

    scalars = [name for name in history.controls.split() if f"{name}_history" in history]
    figure, (first, *others) = _row(f"{history.attrs['title']}: tuning", 1 + len(scalars))
    terms = [term for name, term in history.items() if str(name).startswith("J_")]
    has_prior = bool((history.cost != history.J).any())
    for term in [history.cost] * (has_prior or bool(terms)) + (terms or [history.J]):
        first.plot(term, ".-", label="cost" if term.name == "cost" else term.long_name)
    is_positive = all(term.min() > 0 for term in (history.J, *terms))
    first.set(ylabel=f"J {typeset(history.J.units)}", yscale="log" if is_positive else "linear")
    first.legend(fontsize=7, frameon=False)
    for axes, name in zip(others, scalars, strict=True):
        path = history[f"{name}_history"]
        axes.plot(path, "k.-")
        if f"{name}_truth" in history:
            axes.axhline(float(history[f"{name}_truth"]), **_GUIDE, label="truth")
            axes.legend(fontsize=7, frameon=False)
        is_wide = 0 < 5 * float(path.min()) < float(path.max())
        axes.set(
            ylabel=f"{name} ({typeset(path.units) or 1})", yscale="log" if is_wide else "linear"
        )
    for axes in (first, *others):
        axes.set(xlabel="iteration")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def adjoint_norms(result: xr.Dataset) -> Figure:
    """For the result of `sensitivity`. A rising straight line is exponential growth."""
    figure, (axes,) = _row(f"{result.attrs['title']}: size of the adjoint", 1)
    for name, norm in result.items():
        if norm.dims == ("norm_lag",) and norm.any():
            label = str(name).removeprefix("adjoint_").removesuffix("_norm")
            axes.semilogy(result.norm_lag, (norm / norm.max()).where(norm > 0), label=label)
    axes.set(xlabel="days before the end", ylabel="root mean square, over its largest")
    if axes.lines:
        axes.legend(fontsize=8, frameon=False)
    return figure
