"""These plots show a gradient check, scalar gradients and the size of the adjoint."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.experiments.analysis.differences import AGREEMENT

from .parts.canvas import GUIDE_STYLE, AxesLike, add_legend, axis_label, canvas, colours, styled
from .parts.captions import describe_objective, name_of, with_units
from .parts.units import format_number, power_of_ten, scaled_units

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DASHES = "-", "--", "-.", "-", ":"
_ROUND_OFF = 1e-17  # an error of exactly 0 is drawn here


def gradient_check(
    result: xr.Dataset, *, ax: AxesLike = None, title: str | None = None, **options: Any
) -> Figure:
    """Plot a gradient check's errors and Taylor remainders against the size of the step.

    For a correct gradient, the error dips below the dashed line at 1e-6, and the remainder falls
    parallel to the second-order guide until round-off takes over.

    Parameters
    ----------
    result : xarray.Dataset
        The result of `check`.
    ax : matplotlib.axes.Axes or a pair of them, optional
        The axes for the errors and the remainders. With one, only the errors are drawn. By default,
        a new figure 9 cm wide.
    title : str, optional
        Plain text, by default the experiment's title.
    **options
        Arguments for `Axes.plot`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that holds the log-log panels, each with a line for each control.
    """
    names = result.control.to_numpy().tolist()
    variables = result.error.clip(min=_ROUND_OFF), result.remainder.where(result.remainder > 0)
    labels = "Relative error", "Taylor remainder, in units of J"
    with canvas(ax, 3.6, 2) as sheet:
        for axes, variable, label in zip(sheet.axes, variables, labels, strict=False):
            for name, colour in zip(names, colours(), strict=False):
                style = styled(options, marker=".", color=colour)
                axes.plot(result.step.sel(control=name), variable.sel(control=name), **style)
            axes.set(xscale="log", yscale="log", xlabel="Relative step", ylabel=label)
        errors = sheet.axes[0]
        entries = [*zip(errors.lines[-len(names) :], names, strict=True)]
        allowed = f"tolerance, {format_number(AGREEMENT)}"
        entries.append((errors.axhline(AGREEMENT, **GUIDE_STYLE), allowed))
        for remainders in sheet.axes[1:]:
            steps = np.array([result.step.min(), result.step.max()])
            scale = 10 * float((result.remainder / result.step**2).isel(trial=0).max()) or 1
            (guide,) = remainders.plot(steps, scale * steps**2, ":", color="0.35", linewidth=0.7)
            entries.append((guide, "second order"))
        add_legend(sheet, errors, entries, make_room=True)
        default = f"{result.attrs['title']}: gradient check"
        sheet.set_titles(errors, default if title is None else title)
    return sheet.figure


def adjoint_norms(
    result: xr.Dataset, *, ax: Axes | None = None, title: str | None = None, **options: Any
) -> Figure:
    """Plot the size of each adjoint field against the time before the end of the run.

    The size is the root mean square, divided by its largest value. The axis is logarithmic, so a
    rising straight line means exponential growth.

    Parameters
    ----------
    result : xarray.Dataset
        The result of `sensitivity`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure 9 cm wide.
    title : str, optional
        Plain text, by default the experiment's title.
    **options
        Arguments for `Axes.plot`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, with a line for each adjoint field that is not zero throughout.
    """
    norms = [norm for norm in result.values() if norm.dims == ("norm_lag",) and norm.any()]
    with canvas(ax, 2.1) as sheet:
        (axes,), entries = sheet.axes, []
        # Temperature and salinity often have the same curve, which dashes leave visible.
        for norm, colour, dashes in zip(norms, colours(), itertools.cycle(_DASHES), strict=False):
            state = result.get(key := str(norm.name).removesuffix("_norm"), norm)
            relative = (norm / norm.max()).where(norm > 0)
            style = styled(options, color=colour, linestyle=dashes)
            (line,) = axes.plot(result.norm_lag, relative, **style)
            entries.append((line, state.attrs.get("state_name", key.removeprefix("adjoint_"))))
        axes.set(yscale="log", xlim=(0, float(result.norm_lag.max())), xlabel="Lag (days)")
        axes.set_ylabel("Root mean square / its maximum")
        if norms:  # at lag 0 a field may be next to nothing, which must not squash the rest
            least = min(float((n.where(n > 0)[1:] / n.max()).fillna(1).min()) for n in norms)
            margin = max(least**-0.05, 1.05)
            axes.set_ylim(least / margin, margin)
        label_logarithms(axes)
        if entries:
            add_legend(sheet, axes, entries, make_room=True)
        default = f"{result.attrs['title']}: size of the adjoint"
        sheet.set_titles(axes, default if title is None else title)
    return sheet.figure


def scalar_gradients(
    result: xr.Dataset, *, ax: Axes | None = None, title: str | None = None, **options: Any
) -> Figure:
    """Plot the change in J for a 1% rise in each control that is a single number.

    This puts controls of different units on one scale. A mean over several windows also has its
    standard error, and a dot for each window.

    Parameters
    ----------
    result : xarray.Dataset
        The result of `sensitivity`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure 9 cm wide.
    title : str, optional
        Plain text, by default the experiment's title.
    **options
        Arguments for `Axes.barh`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, with a bar for each such control.

    Raises
    ------
    ValueError
        If every control is a field or is 0.
    """
    from matplotlib.ticker import MaxNLocator

    if not (names := nonzero_scalars(result)):
        raise ValueError("this needs a control that is a single number other than 0")
    rows, rises = np.arange(len(names)), np.array([result[name] / 100 for name in names])

    def changes(suffix: str) -> Any:
        return np.array([result[f"dJ_d{name}{suffix}"] for name in names]).T * rises

    with canvas(ax, 0.6 + 0.32 * len(names)) as sheet:
        (axes,) = sheet.axes
        axes.barh(rows, changes(""), **styled(options, color="#56B4E9", height=0.6))
        axes.axvline(0, color="black", linewidth=0.5)
        if f"dJ_d{names[0]}_by_window" in result:
            each, errors = changes("_by_window"), np.abs(changes("_standard_error"))
            (dots,) = axes.plot(each.ravel(), np.tile(rows, len(each)), ".", color="0.5", ms=2.5)
            ranges = axes.errorbar(changes(""), rows, None, errors, "none", ecolor="k", capsize=2)
            add_legend(sheet, axes, [(ranges, "± 1 standard error"), (dots, "one run")])
        exponent, units = scaled_units(result.J, float(np.abs(axes.get_xlim()).max()))
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(lambda value, _: format_number(value / 10.0**exponent, 6))
        axes.set_yticks(rows, [axis_label(name_of(result[name]), 1.3) for name in names])
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.set_xlabel(axis_label(with_units("change in J for a 1% rise", units), 1.9))
        default = f"{result.attrs['title']}: sensitivity to parameters"
        if sheet.is_new:  # the labels leave the axes too narrow for the title
            sheet.set_heading(default if title is None else title, describe_objective(result))
        else:
            sheet.set_titles(axes, default if title is None else title)
    return sheet.figure


def nonzero_scalars(result: xr.Dataset) -> list[str]:
    """Return the names of the controls that are single numbers other than 0."""
    return [name for name in result.controls.split() if not result[name].ndim and result[name]]


def label_logarithms(ax: Axes, which: str = "y") -> None:
    """Label a logarithmic axis with plain numbers, and between decades if it spans few."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    axis, limits = (ax.xaxis, ax.get_xlim()) if which == "x" else (ax.yaxis, ax.get_ylim())
    decades = float(np.ptp(np.log10(limits)))
    axis.set_minor_formatter(NullFormatter())
    if decades > 2:
        axis.set_major_formatter(lambda value, _: power_of_ten(round(np.log10(value))))
        return
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if decades > 0.8 else MaxNLocator(4))
    axis.set_major_formatter(lambda value, _: format_number(value, 6))
