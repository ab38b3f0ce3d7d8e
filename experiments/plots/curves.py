"""The gradient check, the progress of tuning, and the size of the adjoint."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .style import add_legend, literal, new_figure, set_heading, typeset

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_GUIDE = {"color": "0.4", "linestyle": "--", "linewidth": 1}


def _row(title: str, count: int) -> tuple[Figure, Any]:
    figure = new_figure(max(3.6 * count, 6), 3.5)
    set_heading(figure, title)
    return figure, figure.subplots(1, count, squeeze=False)[0]


def gradient_check(result: xr.Dataset) -> Figure:
    """For the result of `check`."""
    figure, (errors, remainders) = _row(f"{result.attrs['title']}: gradient check", 2)
    names = result.control.to_numpy().tolist()
    for name in names:
        one = result.sel(control=name)
        errors.loglog(one.step, one.error.clip(min=1e-17), ".-")
        remainders.loglog(one.step, one.remainder.where(one.remainder > 0), ".-")
    errors.axhline(1e-6, **_GUIDE)
    add_legend(errors, [*zip(errors.lines, [*names, "the most allowed"], strict=True)])
    steps = np.array([result.step.min(), result.step.max()])
    top = 10 * float((result.remainder / result.step**2).isel(trial=0).max()) or 1
    (guide,) = remainders.loglog(steps, top * steps**2, **_GUIDE)
    add_legend(remainders, [(guide, "second order")])
    for axes, variable in ((errors, result.error), (remainders, result.remainder)):
        axes.set(xlabel="relative step", ylabel=variable.long_name)
    return figure


def tuning_progress(history: xr.Dataset) -> Figure:
    """For the result of `tune`: the cost and its terms, and each control that is one number."""
    from matplotlib.ticker import MaxNLocator

    scalars = [name for name in history.controls.split() if f"{name}_history" in history]
    figure, (first, *others) = _row(f"{history.attrs['title']}: tuning", 1 + len(scalars))
    terms = [term for name, term in history.items() if str(name).startswith("J_")]
    has_prior = bool((history.cost != history.J).any())
    shown = [history.cost] * (has_prior or bool(terms)) + (terms or [history.J])
    names = ["cost" if term.name == "cost" else term.long_name for term in shown]
    add_legend(first, [(first.plot(t, ".-")[0], n) for t, n in zip(shown, names, strict=True)])
    is_positive = all(term.min() > 0 for term in (history.J, *terms))
    label = literal(f"J {typeset(history.J.units)}")
    first.set(ylabel=label, yscale="log" if is_positive else "linear")
    for axes, name in zip(others, scalars, strict=True):
        path = history[f"{name}_history"]
        axes.plot(path, "k.-")
        if f"{name}_truth" in history:
            add_legend(axes, [(axes.axhline(float(history[f"{name}_truth"]), **_GUIDE), "truth")])
        is_wide = 0 < 5 * float(path.min()) < float(path.max())
        axes.set(
            ylabel=literal(f"{name} ({typeset(path.units) or 1})"),
            yscale="log" if is_wide else "linear",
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
