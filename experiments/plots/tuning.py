"""These plots show the progress of tuning, and what it has done to the controls."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.io.conventions import in_seconds

from .curves import label_logarithms
from .frames import panels
from .maps import map_of
from .parts.canvas import (
    GUIDE_STYLE,
    AxesLike,
    Canvas,
    add_legend,
    axis_label,
    canvas,
    colours,
    styled,
)
from .parts.captions import capitalised, name_of, title_of, with_units
from .parts.dimensions import dimension, has_maps
from .parts.reductions import one_level, over_time, zonal_mean
from .parts.units import format_estimate, format_number, format_units
from .sections import days_of, section

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WIDE_RANGE = 5  # values that differ by more than this factor get a logarithmic axis


def scalar_controls(history: xr.Dataset) -> list[str]:
    """Return the names of the controls that are single numbers."""
    return [name for name in history.controls.split() if f"{name}_history" in history]


def tuning_progress(
    history: xr.Dataset, *, ax: AxesLike = None, title: str | None = None, **options: Any
) -> Figure:
    """Plot the cost and the scalar controls against the iteration of a tuning run.

    Parameters
    ----------
    history : xarray.Dataset
        The result of `tune`.
    ax : matplotlib.axes.Axes or a sequence of them, optional
        The axes for the cost, and then for as many controls as there are axes left. By default, a
        new figure 9 cm wide.
    title : str, optional
        Plain text, by default the experiment's title.
    **options
        Arguments for `Axes.plot`.

    Returns
    -------
    matplotlib.figure.Figure
        One panel for the cost, its terms and any held-out terms. Each control that is a single
        number has another, with its true value as a dashed line if that is known.
    """
    from matplotlib.ticker import MaxNLocator

    scalars, options = scalar_controls(history), styled(options, marker=".", markersize=3)
    with canvas(ax, 1.75 + 0.8 * len(scalars), 1 + len(scalars)) as sheet:
        first, *others = sheet.axes
        entries = _draw_costs(first, history, options)
        truth = None
        for axes, name in zip(others, scalars, strict=False):
            values = history[f"{name}_history"]
            axes.plot(values, **styled(options, color="black"))
            if f"{name}_truth" in history:
                truth = axes.axhline(float(history[f"{name}_truth"].max()), **GUIDE_STYLE)
            _choose_scale(axes)
            label = with_units(name_of(values) or name, format_units(values.units))
            sheet.set_titles(axes, label, is_small=True)
        for axes in sheet.axes:
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
            if axes is sheet.axes[-1] or not sheet.is_new:
                axes.set_xlabel("Iteration")
            else:
                axes.tick_params(labelbottom=False)
        add_legend(sheet, first, entries + ([(truth, "truth")] if truth is not None else []))
        sheet.set_titles(first, f"{history.attrs['title']}: tuning" if title is None else title)
    return sheet.figure


def _draw_costs(ax: Axes, history: xr.Dataset, options: dict[str, Any]) -> list[tuple[Any, str]]:
    def numbered(stem: str) -> list[xr.DataArray]:
        terms = [term for key, term in history.items() if re.fullmatch(rf"{stem}_\d+", str(key))]
        return [history[stem]] if stem in history and not terms else terms

    fitted, held_out, entries = numbered("J"), numbered("held_out"), []
    if fitted[1:] or (history.cost != history.J).any():
        name = "cost, with the priors" if (history.cost != history.J).any() else "cost"
        # It is broad, because a term that makes up nearly all of it is drawn on top.
        style = styled({**options, "marker": ""}, color="0.65", linewidth=2.8)
        entries.append((ax.plot(history.cost, **style)[0], name))
    has_cases = len({term.attrs.get("case") for term in (*fitted, *held_out)} - {None}) > 1
    for n, (term, colour) in enumerate(zip((*fitted, *held_out), colours(), strict=False)):
        is_held_out, name = n >= len(fitted), name_of(term)
        name += f", {term.case}" if has_cases and "case" in term.attrs else ""
        name += " (held out)" if is_held_out and "held" not in name else ""
        style = styled(options, color=colour, linestyle=":" if is_held_out else "-")
        entries.append((ax.plot(term, **style)[0], name))
    _choose_scale(ax)
    ax.set_ylabel(axis_label(with_units("cost", format_units(history.J.units)), 1.2))
    return entries


def _choose_scale(ax: Axes) -> None:
    values = np.concatenate([np.asarray(line.get_ydata(), float) for line in ax.lines])
    if 0 < _WIDE_RANGE * np.nanmin(values) < np.nanmax(values):
        ax.set_yscale("log")
        label_logarithms(ax)
    else:
        ax.yaxis.set_major_formatter(lambda value, _: format_number(value, 6))


def parameters(history: xr.Dataset, *, ax: AxesLike = None, title: str | None = None) -> Figure:
    """Plot each scalar control before and after tuning, with one standard deviation each way.

    A control has a prior range if it has a prior, and a posterior range if the tuning was run with
    `uncertainty=True`. One that was tuned by its logarithm has a logarithmic axis.

    Parameters
    ----------
    history : xarray.Dataset
        The result of `tune`.
    ax : matplotlib.axes.Axes or a sequence of them, optional
        Axes for each control, or one to divide between them. By default, a new figure 9 cm wide.
    title : str, optional
        Plain text, by default the experiment's title.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, with a row for each control that is a single number.

    Raises
    ------
    ValueError
        If no control is a single number, or there are several axes but too few.
    """
    if not (names := [name for name in scalar_controls(history) if not history[name].ndim]):
        raise ValueError("none of the controls is a single number; draw a field with `increment`")
    count = len(names)
    with canvas(ax, 0.1 + 0.62 * count, count) as sheet:
        first, rows = sheet.axes[0], sheet
        if len(sheet.axes) == 1 < count:
            first.set_axis_off()
            cells = [(0, 1 - (n + 0.72) / count, 1, 0.45 / count) for n in range(count)]
            rows = Canvas([first.inset_axes(cell) for cell in cells], is_new=False)
        elif len(sheet.axes) < count:
            raise ValueError(f"{count} controls need as many axes or one, not {len(sheet.axes)}")
        marks: dict[str, Any] = {}
        for axes, name in zip(rows.axes, names, strict=True):
            marks |= _draw_ranges(axes, history, name)
            tuned = history[name]
            estimate = f"{describe_estimate(history, name)} {format_units(tuned.units)}".strip()
            scale = " (log axis)" if tuned.attrs.get("log") else ""
            label = f"{capitalised(name_of(tuned))}: {estimate}{scale}"
            rows.set_titles(axes, label, is_small=True)
        add_legend(sheet, first, [(mark, name) for name, mark in marks.items()])
        sheet.set_heading(f"{history.attrs['title']}: parameters" if title is None else title)
        if title and not sheet.is_new:
            sheet.set_titles(first, "\n".join(filter(None, [title, first.get_title("left")])))
    return sheet.figure


def describe_estimate(history: xr.Dataset, name: str) -> str:
    """Format a tuned number, with its standard deviation if that is known."""
    value, std = float(history[name]), float(history.get(f"{name}_std", math.nan))
    if math.isinf(std):
        return f"{format_number(value, 3)} (not constrained)"
    if not std > 0:
        return format_number(value, 3)
    return format_estimate(value, std)


def _draw_ranges(ax: Axes, history: xr.Dataset, name: str) -> dict[str, Any]:
    """Draw a control's first and last value with their ranges, and return the marks by name."""
    from matplotlib.ticker import MaxNLocator

    marks: dict[str, Any] = {}
    is_log = bool(history[name].attrs.get("log"))
    rows = ("first guess", "prior", "_start", "_prior_std"), ("tuned", "posterior", "", "_std")
    for y, colour, (plain, ranged, key, spread) in zip(
        (1, 0), ("0.5", "#0072B2"), rows, strict=True
    ):
        value, std = float(history[name + key]), float(history.get(name + spread, math.nan))
        if math.isfinite(std):
            steps = np.array([-std, std])
            ends = value * np.exp((steps / value).clip(-30, 30)) if is_log else value + steps
            marks[f"{ranged} ± 1 s.d."] = ax.errorbar(
                value, y, xerr=np.abs(ends - value)[:, None], fmt="o", color=colour, capsize=2
            )
        else:
            (marks[plain],) = ax.plot(value, y, "o", color=colour, markerfacecolor="white")
    if f"{name}_truth" in history:
        marks["truth"] = ax.axvline(float(history[f"{name}_truth"]), **GUIDE_STYLE)
    ax.set(ylim=(-0.7, 1.7), yticks=[], xscale="log" if is_log else "linear")
    ax.spines[["left", "right", "top"]].set_visible(False)
    if is_log:
        label_logarithms(ax, "x")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.xaxis.set_major_formatter(lambda value, _: format_number(value, 6))
    return marks


def increment(
    history: xr.Dataset,
    name: str,
    *,
    against: str | None = None,
    ax: AxesLike = None,
    **options: Any,
) -> Figure:
    """Draw the change that tuning has made to a control that is a field or a series.

    Parameters
    ----------
    history : xarray.Dataset
        The result of `tune`.
    name : str
        The name of the control.
    against : {"depth", "time"}, optional
        With "depth", draw maps at several depths. With "time", draw maps at several times, or a
        line for a single column. By default, draw the mean over its records: a map or, if it has
        levels, a section of its zonal mean.
    ax : matplotlib.axes.Axes or a sequence of them, optional
        The axes to draw on. By default, a new figure 9 cm wide.
    **options
        Arguments for `map_of`, `section` or `panels`, or `title` and those of `Axes.plot`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that holds the plot.

    Raises
    ------
    ValueError
        If there is no such control, or it does not vary in the way that `against` names.
    """
    if name not in (known := [name for name in history.controls.split() if history[name].ndim]):
        raise ValueError(f"`{name}` is not among the fields that were tuned, which are {known}")
    history = in_seconds(history)
    change = history[name] - history[f"{name}_start"]
    change.attrs = {"long_name": f"tuned change in {name_of(history[name])}"}
    change = change.rename(f"{name}_change").assign_attrs(units=history[name].units)
    return draw_control(change, history, against, ax=ax, **options)


def draw_control(
    field: xr.DataArray, history: xr.Dataset, against: str | None = None, **options: Any
) -> Figure:
    """Draw anything that has a control's dimensions, in the view that `increment` describes."""
    kind = {None: None, "depth": "z", "time": "time"}.get(against, "")
    if kind is not None and not dimension(field, kind):
        raise ValueError(f"a field on {field.dims} cannot be drawn against {against!r}")
    has_levels = dimension(field, "z") is not None
    if kind != "time" and (has_levels or has_maps(field) or not dimension(field, "time")):
        field = over_time(field)
    elif has_levels:
        field = one_level(field)
    if has_maps(field) and (kind or not has_levels):
        if np.size(history.attrs.get("outlines", [])):
            options.setdefault("subtitle", "In black: where J is measured")
        return panels(field, history, **options) if kind else map_of(field, history, **options)
    if has_levels and kind != "time":
        return section(zonal_mean(field), result=history, **options)
    return _line(field, history, **options)


def _line(
    field: xr.DataArray,
    history: xr.Dataset,
    ax: Axes | None = None,
    title: str | None = None,
    **options: Any,
) -> Figure:
    """Draw a series against time, with a line for each point, or an array against its index."""
    for key in ("cmap", "center", "vmin", "vmax"):
        options.pop(key, None)
    time = dimension(field, "time")
    x, label = days_of(field[time], history) if time else (np.arange(field.size), "Index")
    with canvas(ax, 1.9) as sheet:
        (axes,) = sheet.axes
        style = styled(options, color="black", marker=".")
        axes.plot(x, field.to_numpy().reshape(len(x), -1), **style)
        axes.set(xlabel=label, ylabel=axis_label(format_units(field.attrs.get("units", "")), 1.5))
        sheet.set_titles(axes, title_of(field, history) if title is None else title)
    return sheet.figure
