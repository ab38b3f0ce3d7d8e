"""These plots show a gradient check, the size of the adjoint, and attribution against lag."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.experiments.analysis.differences import AGREEMENT
from undertow.model.io.conventions import in_seconds

from .parts.canvas import GUIDE_STYLE, AxesLike, add_legend, axis_label, canvas, colours, styled
from .parts.captions import capitalised, name_of
from .parts.dimensions import lag_bounds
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
            add_legend(sheet, axes, entries)
        default = f"{result.attrs['title']}: size of the adjoint"
        sheet.set_titles(axes, default if title is None else title)
    return sheet.figure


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
