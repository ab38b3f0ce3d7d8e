"""These plots compare a tuned model with its observations, before and after tuning."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.core.types import Floats

from .parts.canvas import (
    GUIDE_STYLE,
    add_legend,
    axis_label,
    canvas,
    styled,
)
from .parts.captions import capitalised, name_of
from .parts.terms import MAX_VECTOR_POINTS, STAGES, Term, group_means
from .parts.units import format_number, format_units
from .sections import days_of

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def fit(
    history: xr.Dataset,
    term: int | str | None = None,
    *,
    against: str = "observed",
    depth: float | None = None,
    ax: Axes | None = None,
    title: str | None = None,
    **options: Any,
) -> Figure:
    """Plot the model's values before and after tuning, with the observations.

    Parameters
    ----------
    history : xarray.Dataset
        The result of `tune`.
    term : int or str, optional
        The number or the name of a misfit term. By default, the first.
    against : {"observed", "time", "depth"}, default "observed"
        The other axis. Against time or depth, observations that share one are averaged.
    depth : float, optional
        Use only the observations that are nearest to this depth, in m.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure 9 cm wide.
    title : str, optional
        Plain text, by default the name of the term.
    **options
        Arguments for `Axes.plot`, for the model's values.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that holds the plot.

    Raises
    ------
    ValueError
        If there is no such term, or its observations lack the coordinate that is asked for.
    """
    data = Term(history, term)
    key = {"observed": "observed", "time": "time", "depth": "z"}.get(against, "")
    if key not in data or (depth is not None and "z" not in data):
        raise ValueError(f"these observations cannot be drawn against {against!r} at {depth=}")
    is_kept, heading = np.ones(data.observed.size, bool), data.name
    if depth is not None:
        depths = np.abs(data["z"].to_numpy())
        is_kept = depths == (depth := depths[np.abs(depths - abs(depth)).argmin()])
        heading += f", at {format_number(float(depth or 0))} m depth"
    values = {name: data[name].to_numpy()[is_kept] for name in ("observed", *STAGES)}
    quantity = name_of(data.observed).removeprefix("observed ")
    quantity = f"{quantity} ({units})" if (units := format_units(data.observed.units)) else quantity
    errors = [np.sqrt(np.mean((values[stage] - values["observed"]) ** 2)) for stage in STAGES]
    names = [
        f"{stage}: r.m.s. error {format_number(error, 2)} {units}".strip()
        for stage, error in zip(STAGES, errors, strict=True)
    ]
    note = f"{is_kept.sum():,} observations"
    with canvas(ax, 2.1 if key == "time" else 3.2) as sheet:
        (axes,) = sheet.axes
        if key == "observed":
            entries = _draw_scatter(axes, values, names, options)
            labels = (axis_label(f"{side} {quantity}", 2.6) for side in ("Observed", "Modelled"))
            axes.set(**dict(zip(("xlabel", "ylabel"), labels, strict=True)))
        else:
            along, label = days_of(data[key], history) if key == "time" else (abs(data[key]), "")
            along = np.asarray(along)[is_kept]
            is_placed = np.isfinite(along)
            nodes, groups = np.unique(along[is_placed], return_inverse=True)
            means = {n: group_means(groups, v[is_placed], len(nodes)) for n, v in values.items()}
            note += f", averaged at each {against}" if len(nodes) < len(groups) else ""
            entries = _draw_series(axes, nodes, means, names, options, is_upright=key == "z")
            if key == "time":
                axes.set(xlabel=label, ylabel=axis_label(capitalised(quantity), 1.8))
            else:
                axes.set(xlabel=axis_label(capitalised(quantity), 2.6), ylabel="Depth (m)")
                axes.set_ylim(max(axes.get_ylim()), 0)
        add_legend(sheet, axes, entries, make_room=key == "time")
        sheet.set_titles(axes, heading if title is None else title, note)
    return sheet.figure


def _draw_scatter(
    ax: Axes, values: dict[str, Floats], names: list[str], options: dict[str, Any]
) -> list[tuple[Any, str]]:
    count, entries = len(values["observed"]), []
    style: dict[str, Any] = {"linestyle": "", "marker": "o", "markeredgewidth": 0, "alpha": 0.7}
    style |= {"markersize": 3 if count < 300 else 1.6, "rasterized": count > MAX_VECTOR_POINTS}
    for (stage, colour), name in zip(STAGES.items(), names, strict=True):
        (points,) = ax.plot(
            values["observed"], values[stage], **styled(options, color=colour, **style)
        )
        entries.append((points, name))
    ends = np.ravel([ax.get_xlim(), ax.get_ylim()])
    limits = ends.min(), ends.max()
    (line,) = ax.plot(limits, limits, **GUIDE_STYLE)
    ax.set(xlim=limits, ylim=limits)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_major_locator().set_params(nbins=5)  # type: ignore[call-arg]
        axis.set_major_formatter(lambda value, _: format_number(value, 6))
    return [*entries, (line, "a perfect fit")]


def _draw_series(
    ax: Axes,
    nodes: Floats,
    means: dict[str, Floats],
    names: list[str],
    options: dict[str, Any],
    *,
    is_upright: bool,
) -> list[tuple[Any, str]]:
    styles: list[dict[str, Any]]
    styles = [{"color": "black", "linestyle": "", "marker": ".", "markersize": 2.5, "zorder": 3}]
    styles += [styled(options, color=colour) for colour in STAGES.values()]
    lines = [
        ax.plot(*((values, nodes) if is_upright else (nodes, values)), **style)[0]
        for values, style in zip(means.values(), styles, strict=True)
    ]
    return [*zip(lines, ["observed", *names], strict=True)]
