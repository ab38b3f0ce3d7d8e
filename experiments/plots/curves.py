"""These line plots show a gradient check, the progress of tuning, and the size of the adjoint."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .style import add_legend, escape_math, format_units, new_figure, set_heading

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_GUIDE_STYLE = {"color": "0.4", "linestyle": "--", "linewidth": 1}


def _row_of_axes(title: str, count: int) -> tuple[Figure, Any]:
    figure = new_figure(max(3.6 * count, 6), 3.5)
    set_heading(figure, title)
    return figure, figure.subplots(1, count, squeeze=False)[0]


def gradient_check(result: xr.Dataset) -> Figure:
    """Plot a gradient check's errors and Taylor remainders against the size of the step.

    For a correct gradient, the error dips below the dashed line at 1e-6, and the remainder falls
    parallel to the second-order guide until round-off takes over.

    Parameters
    ----------
    result : xarray.Dataset
        The result of `check`.

    Returns
    -------
    matplotlib.figure.Figure
        Two log-log panels, each with a line for each control.
    """
    figure, (errors, remainders) = _row_of_axes(f"{result.attrs['title']}: gradient check", 2)
    names = result.control.to_numpy().tolist()
    for name in names:
        control = result.sel(control=name)
        errors.loglog(control.step, control.error.clip(min=1e-17), ".-")
        remainders.loglog(control.step, control.remainder.where(control.remainder > 0), ".-")
    errors.axhline(1e-6, **_GUIDE_STYLE)
    add_legend(errors, [*zip(errors.lines, [*names, "the most allowed"], strict=True)])
    steps = np.array([result.step.min(), result.step.max()])
    guide_scale = 10 * float((result.remainder / result.step**2).isel(trial=0).max()) or 1
    (guide,) = remainders.loglog(steps, guide_scale * steps**2, **_GUIDE_STYLE)
    add_legend(remainders, [(guide, "second order")])
    for axes, variable in ((errors, result.error), (remainders, result.remainder)):
        axes.set(xlabel="relative step", ylabel=variable.long_name)
    return figure


def tuning_progress(history: xr.Dataset) -> Figure:
    """Plot the cost and the scalar controls against the iteration of a tuning run.

    Parameters
    ----------
    history : xarray.Dataset
        The result of `tune`.

    Returns
    -------
    matplotlib.figure.Figure
        One panel for the cost and its terms, and one for each control that is a single number,
        with its true value as a dashed line if that is known.
    """
    from matplotlib.ticker import MaxNLocator

    scalars = [name for name in history.controls.split() if f"{name}_history" in history]
    figure, (first, *others) = _row_of_axes(f"{history.attrs['title']}: tuning", 1 + len(scalars))
    terms = [term for name, term in history.items() if str(name).startswith("J_")]
    has_prior = bool((history.cost != history.J).any())
    shown = [history.cost] * (has_prior or bool(terms)) + (terms or [history.J])
    names = ["cost" if term.name == "cost" else term.long_name for term in shown]
    add_legend(first, [(first.plot(t, ".-")[0], n) for t, n in zip(shown, names, strict=True)])
    is_positive = all(term.min() > 0 for term in (history.J, *terms))
    label = escape_math(f"J {format_units(history.J.units)}")
    first.set(ylabel=label, yscale="log" if is_positive else "linear")
    for axes, name in zip(others, scalars, strict=True):
        values = history[f"{name}_history"]
        axes.plot(values, "k.-")
        if f"{name}_truth" in history:
            add_legend(
                axes, [(axes.axhline(float(history[f"{name}_truth"]), **_GUIDE_STYLE), "truth")]
            )
        has_wide_range = 0 < 5 * float(values.min()) < float(values.max())
        axes.set(
            ylabel=escape_math(f"{name} ({format_units(values.units) or 1})"),
            yscale="log" if has_wide_range else "linear",
        )
    for axes in (first, *others):
        axes.set(xlabel="iteration")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def adjoint_norms(result: xr.Dataset) -> Figure:
    """Plot the size of each adjoint field against the time before the end of the run.

    The size is the root mean square, divided by its largest value. The axis is logarithmic, so a
    rising straight line means exponential growth.

    Parameters
    ----------
    result : xarray.Dataset
        The result of `sensitivity`.

    Returns
    -------
    matplotlib.figure.Figure
        One panel, with a line for each adjoint field that is not zero throughout.
    """
    figure, (axes,) = _row_of_axes(f"{result.attrs['title']}: size of the adjoint", 1)
    for name, norm in result.items():
        if norm.dims == ("norm_lag",) and norm.any():
            label = str(name).removeprefix("adjoint_").removesuffix("_norm")
            axes.semilogy(result.norm_lag, (norm / norm.max()).where(norm > 0), label=label)
    axes.set(xlabel="days before the end", ylabel="root mean square, over its largest")
    if axes.lines:
        axes.legend(fontsize=8, frameon=False)
    return figure
