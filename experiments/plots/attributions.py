"""`attribution` shows how much of a change in J each forcing causes, against lag."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.io.conventions import in_seconds

from .parts.canvas import add_legend, axis_label, canvas, colours, styled
from .parts.captions import capitalised, name_of
from .parts.dimensions import lag_bounds
from .parts.units import format_number, scaled_units

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def attribution(
    parts: xr.Dataset,
    result: xr.Dataset,
    *,
    ax: Axes | None = None,
    title: str | None = None,
    cumulative: bool = False,
    **options: Any,
) -> Figure:
    """Plot how much of a change in J each forcing causes at each lag.

    Controls that are not forcings have no lags, and are left out of the total too.

    Parameters
    ----------
    parts : xarray.Dataset
        The result of `attribute`.
    result : xarray.Dataset
        The result of `sensitivity` that it was computed from.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure 9 cm wide.
    title : str, optional
        Plain text. By default it names J.
    cumulative : bool, default False
        Draw lines of the change that is due to all lags up to each one. By default, each time bin
        has a stack of bars, and a dot for their sum.
    **options
        Arguments for `Axes.bar`, or with `cumulative` for `Axes.plot`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that holds the plot.

    Raises
    ------
    ValueError
        If `parts` has no forcing, or its time bins are not those of `result`.
    """
    names = [name for name in result.controls.split() if f"dJ_{name}_by_time" in parts]
    if not names:
        raise ValueError("this needs the result of `attribute` for at least one forcing")
    parts = parts.sortby("time", ascending=False)
    if (lags := lag_bounds(parts.time, in_seconds(result))) is None:
        raise ValueError("the time bins of the attribution are not those of the result")
    effects = np.array([parts[f"dJ_{name}_by_time"] for name in names])
    with canvas(ax, 2.1) as sheet:
        (axes,) = sheet.axes
        artists = (_draw_running_sums if cumulative else _draw_stacks)(axes, lags, effects, options)
        axes.axhline(0, color="black", linewidth=0.5)
        exponent, units = scaled_units(parts.dJ, float(np.abs(axes.get_ylim()).max()))
        axes.yaxis.set_major_formatter(lambda value, _: format_number(value / 10.0**exponent, 6))
        what = "Cumulative change in J" if cumulative else "Change in J per bin"
        label = axis_label(f"{what} ({units})" if units else what, 1.8)
        axes.set(xlim=(lags.min(), lags.max()), xlabel="Lag (days)", ylabel=label)
        labels = [*(name_of(result[name]) for name in names), "total"]
        add_legend(sheet, axes, [*zip(artists, labels, strict=False)], make_room=True)
        default = capitalised(f"{result.J.long_name}, attributed by forcing")
        sheet.set_titles(axes, default if title is None else title)
    return sheet.figure


def _draw_stacks(ax: Axes, lags: Any, effects: Any, options: dict[str, Any]) -> list[Any]:
    """Stack gains upward and losses downward, and return an artist for each and for the total."""
    artists: list[Any] = []
    middles, widths = lags.mean(axis=1), 0.9 * np.diff(lags)[:, 0]
    for n, (effect, colour) in enumerate(zip(effects, colours(), strict=False)):
        base = np.where(np.sign(effects[:n]) == np.sign(effect), effects[:n], 0).sum(axis=0)
        artists.append(ax.bar(middles, effect, widths, base, **styled(options, color=colour)))
    ax.use_sticky_edges = False
    if len(effects) > 1:
        artists += ax.plot(middles, effects.sum(axis=0), "k.", markersize=3)
    return artists


def _draw_running_sums(ax: Axes, lags: Any, effects: Any, options: dict[str, Any]) -> list[Any]:
    edges, sums = (
        np.append(lags[0, 0], lags[:, 1]),
        np.pad(effects.cumsum(axis=1), [(0, 0), (1, 0)]),
    )
    artists = [
        ax.plot(edges, each, **styled(options, color=colour))[0]
        for each, colour in zip(sums, colours(), strict=False)
    ]
    if len(sums) > 1:
        artists += ax.plot(edges, sums.sum(axis=0), "k--")
    return artists
