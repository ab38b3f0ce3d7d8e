"""These plots compare a tuned model with its observations, before and after tuning."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.core.types import Floats

from .frames import panels
from .parts.canvas import (
    GUIDE_STYLE,
    NO_DATA_COLOUR,
    AxesLike,
    Canvas,
    add_legend,
    axis_label,
    canvas,
    journal_style,
    styled,
)
from .parts.captions import capitalised
from .parts.dimensions import cell_edges, has_maps, level_edges
from .parts.plane import Plane, nearest, relief
from .parts.projections import projection_of
from .parts.scales import colour_scale
from .parts.units import format_number, format_units
from .sections import days_of, label_levels

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STAGES = {"before": "#D55E00", "after": "#0072B2"}
_RESIDUAL = "(model \N{MINUS SIGN} observed) / error"
_MAX_VECTOR_POINTS = 2000  # more markers than this are rasterised, to keep a PDF small


class Fit:
    """One misfit term of a tuning result. `term` is its name or number, by default the first."""

    def __init__(self, history: xr.Dataset, term: int | str | None) -> None:
        if not (prefixes := history.attrs.get("fits", "").split()):
            raise ValueError("this result holds no observations; it needs a `Misfit` and `tune`")
        names = {int(prefix[4:]): history[f"{prefix}_observed"].term for prefix in prefixes}
        matches = [n for n, name in names.items() if term in (None, n, name)]
        if not matches or (term is not None and matches[1:]):
            raise ValueError(f"term must pick one of {names} by its number or name, not {term!r}")
        self.history, self._prefix = history, f"fit_{matches[0]}"
        self.observed = observed = self["observed"]
        cases = {history[f"{prefix}_observed"].attrs.get("case") for prefix in prefixes}
        self.name = capitalised(observed.term) + f", {observed.attrs.get('case')}" * (
            len(cases) > 1
        )
        if observed.attrs.get("held_out") and "held" not in self.name.lower():
            self.name += " (held out)"

    def __contains__(self, key: str) -> bool:
        return f"{self._prefix}_{key}" in self.history.variables

    def __getitem__(self, key: str) -> xr.DataArray:
        return self.history[f"{self._prefix}_{key}"]

    def count(self, *keys: str) -> int:
        """Return how many different values the observations have of these coordinates together."""
        columns = [self[key].to_numpy() for key in keys if key in self]
        if len(columns) == 1:
            return len(np.unique(columns[0]))
        return np.unique(columns, axis=1).shape[1] if columns else 0

    def chi_squared(self, stage: str) -> str:
        """Format the mean squared residual "before" or "after" tuning."""
        return f"χ²/N = {format_number(float((self[f'residual_{stage}'] ** 2).mean()), 3)}"


def _group_means(groups: Any, values: Any, size: int) -> Floats:
    """Return the mean of the values in each numbered group, or NaN if it has none."""
    counts = np.bincount(groups, minlength=size)
    return np.asarray(np.bincount(groups, values, size) / np.where(counts, counts, np.nan))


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
    data = Fit(history, term)
    key = {"observed": "observed", "time": "time", "depth": "z"}.get(against, "")
    if key not in data or (depth is not None and "z" not in data):
        raise ValueError(f"these observations cannot be drawn against {against!r} at {depth=}")
    is_kept, heading = np.ones(data.observed.size, bool), data.name
    if depth is not None:
        depths = np.abs(data["z"].to_numpy())
        is_kept = depths == (depth := depths[np.abs(depths - abs(depth)).argmin()])
        heading += f", at {format_number(float(depth or 0))} m depth"
    values = {name: data[name].to_numpy()[is_kept] for name in ("observed", *_STAGES)}
    quantity = str(data.observed.attrs.get("field", "value"))
    quantity = f"{quantity} ({units})" if (units := format_units(data.observed.units)) else quantity
    errors = [np.sqrt(np.mean((values[stage] - values["observed"]) ** 2)) for stage in _STAGES]
    names = [
        f"{stage}: r.m.s. error {format_number(error, 2)} {units}".strip()
        for stage, error in zip(_STAGES, errors, strict=True)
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
            means = {n: _group_means(groups, v[is_placed], len(nodes)) for n, v in values.items()}
            note += f", averaged at each {against}" * (len(nodes) < len(groups))
            entries = _draw_series(axes, nodes, means, names, options, is_upright=key == "z")
            if key == "time":
                axes.set(xlabel=label, ylabel=axis_label(quantity, 1.8))
            else:
                axes.set(xlabel=axis_label(quantity, 2.6), ylabel="Depth (m)")
                axes.set_ylim(max(axes.get_ylim()), 0)
        add_legend(sheet, axes, entries)
        sheet.set_titles(axes, heading if title is None else title, note)
    return sheet.figure


def _draw_scatter(
    ax: Axes, values: dict[str, Floats], names: list[str], options: dict[str, Any]
) -> list[tuple[Any, str]]:
    count, entries = len(values["observed"]), []
    style: dict[str, Any] = {"linestyle": "", "marker": "o", "markeredgewidth": 0, "alpha": 0.7}
    style |= {"markersize": 3 if count < 300 else 1.6, "rasterized": count > _MAX_VECTOR_POINTS}
    for (stage, colour), name in zip(_STAGES.items(), names, strict=True):
        (points,) = ax.plot(
            values["observed"], values[stage], **styled(options, color=colour, **style)
        )
        entries.append((points, name))
    ends = np.ravel([ax.get_xlim(), ax.get_ylim()])
    limits = ends.min(), ends.max()
    (line,) = ax.plot(limits, limits, **GUIDE_STYLE)
    ax.set(xlim=limits, ylim=limits, aspect="equal")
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
    styles = [styled({}, color="black", linestyle="", marker=".", markersize=2.5, zorder=3)]
    styles += [styled(options, color=colour) for colour in _STAGES.values()]
    lines = [
        ax.plot(*((values, nodes) if is_upright else (nodes, values)), **style)[0]
        for values, style in zip(means.values(), styles, strict=True)
    ]
    return [*zip(lines, ["observed", *names], strict=True)]


def residual_histogram(
    history: xr.Dataset,
    term: int | str | None = None,
    *,
    ax: Axes | None = None,
    title: str | None = None,
    **options: Any,
) -> Figure:
    """Plot histograms of the residuals over their errors, before and after tuning.

    If the errors are right and the model fits, they follow the standard normal curve, which is also
    drawn. If some residuals are over 10, the bins widen logarithmically away from 0.

    Parameters
    ----------
    history : xarray.Dataset
        The result of `tune`.
    term, ax, title : optional
        As in `fit`.
    **options
        Arguments for `Axes.stairs`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that holds the plot.

    Raises
    ------
    ValueError
        If there is no such term.
    """
    from scipy.special import ndtr

    data = Fit(history, term)
    residuals = {stage: data[f"residual_{stage}"].to_numpy() for stage in _STAGES}
    size, reach = data.observed.size, max(4, 1.001 * np.abs([*residuals.values()]).max())
    steps = np.linspace(-1, 1, 2 * int(np.clip(np.sqrt(size), 8, 25)))
    edges = 2 * np.sinh(steps * np.arcsinh(reach / 2)) if reach > 10 else steps * reach
    with canvas(ax, 2) as sheet:
        (axes,), entries = sheet.axes, list[tuple[Any, str]]()
        for stage, colour in _STAGES.items():
            counts = np.histogram(residuals[stage], edges)[0]
            bars = axes.stairs(counts, edges, **styled(options, color=colour, linewidth=1))
            entries.append((bars, f"{stage}: {data.chi_squared(stage)}"))
        middles, expected = (edges[:-1] + edges[1:]) / 2, size * np.diff(ndtr(edges))
        entries.append((axes.plot(middles, expected, **GUIDE_STYLE)[0], "standard normal"))
        label = capitalised(_RESIDUAL)
        if reach > 10:
            axes.set_xscale("asinh", linear_width=2)
            ticks = [10.0**n for n in range(int(reach > 1e3), int(np.log10(reach)) + 1)]
            axes.set_xticks([0, *ticks, *np.negative(ticks)])
            axes.set_xticks([], minor=True)
            axes.xaxis.set_major_formatter(lambda value, _: format_number(value, 3))
            label += ", on an asinh scale"
        axes.set(xlim=(-reach, reach), ylim=(0, None), xlabel=label, ylabel="Observations")
        add_legend(sheet, axes, entries)
        sheet.set_titles(axes, f"{data.name}: residuals" if title is None else title)
    return sheet.figure


def residual_map(
    history: xr.Dataset,
    term: int | str | None = None,
    *,
    ax: AxesLike = None,
    title: str | None = None,
    **options: Any,
) -> Figure:
    """Map the residuals over their errors, before and after tuning, on one colour scale.

    Each place shows the mean over its times and depths. Observations of a single column are drawn
    against time and depth instead.

    Parameters
    ----------
    history : xarray.Dataset
        The result of `tune`.
    term, title : optional
        As in `fit`.
    ax : matplotlib.axes.Axes or a pair of them, optional
        The axes for before and after. With one, only after is drawn. By default, a new figure.
    **options
        `cmap`, `vmin`, `vmax`, `projection`, `extent` and the rest, as in `panels`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that holds the maps.

    Raises
    ------
    ValueError
        If there is no such term, or its observations are all at one point.
    """
    import xarray as xr

    data = Fit(history, term)
    stages = [*_STAGES] if ax is None or np.size(ax) > 1 else ["after"]
    residuals = [data[f"residual_{stage}"].to_numpy() for stage in stages]
    labels = {"long_name": "residual", "label": _RESIDUAL}
    captions = [f"{capitalised(stage)}: {data.chi_squared(stage)}" for stage in stages]
    title = f"{data.name}: residuals" if title is None else title
    if not has_residual_map(data):
        raise ValueError("these observations are all at one point; draw them with `fit`")
    if data.count("x", "y") == 1:
        field = xr.DataArray(attrs=labels)
        return _draw_column(data, field, residuals, captions, ax, title, options)
    note = "Mean at each place" * (data.count("x", "y") < data.observed.size)
    grid, x, y = _backdrop(data), data["x"].to_numpy(), data["y"].to_numpy()
    stack = grid.expand_dims(stage=captions).assign_attrs(labels)
    if data.observed.attrs.get("gridded"):
        # A face is drawn in the cell that follows it.
        j, i = (
            nearest(nodes := grid[name].to_numpy(), unique + 1e-3 * np.ptp(nodes[:2]), name)[
                inverse
            ]
            for name, points in zip(grid.dims, (y, x), strict=True)
            for unique, inverse in [np.unique(points, return_inverse=True)]
        )
        cells = np.ravel_multi_index((j, i), grid.shape)
        means = [_group_means(cells, each, grid.size).reshape(grid.shape) for each in residuals]
        return panels(stack.copy(data=means), history, ax=ax, title=title, subtitle=note, **options)
    sites, groups = np.unique([x, y], axis=1, return_inverse=True)
    means = [_group_means(groups.ravel(), each, sites.shape[1]) for each in residuals]
    return _draw_sites(stack, history, sites, means, ax, title, note, options)


def has_residual_map(data: Fit) -> bool:
    """Return whether observations are at several places, or at several times and depths."""
    return data.count("x", "y") > 1 or min(data.count("z"), data.count("time")) > 1


def _backdrop(data: Fit) -> xr.DataArray:
    """Return zeros on the model's grid or, if the result lacks it, around the observations."""
    import xarray as xr

    for name in ("depth", "orography"):
        if (ground := relief(data.observed, data.history, name)) is not None and has_maps(ground):
            return xr.DataArray(np.zeros(ground.shape), ground.coords, ground.dims)
    is_spherical = "degree" in data["x"].attrs.get("units", "")
    nodes = [np.unique(data[key]) for key in "yx"]
    if not data.observed.attrs.get("gridded"):
        margin = 0.05 * max(map(np.ptp, nodes))
        nodes = [np.linspace(each[0] - margin, each[-1] + margin, 20) for each in nodes]
    names = ("lat", "lon") if is_spherical else ("y", "x")
    return xr.DataArray(np.zeros([*map(len, nodes)]), [*zip(names, nodes, strict=True)])


def _draw_sites(
    stack: xr.DataArray,
    history: xr.Dataset,
    sites: Floats,
    means: list[Floats],
    ax: AxesLike,
    title: str,
    note: str,
    options: dict[str, Any],
) -> Figure:
    """Draw a coloured dot at each site, over blank maps."""
    from matplotlib.colors import ListedColormap

    scale = colour_scale(stack, means, options)
    history = history.assign_attrs(outlines=[])
    blank: dict[str, Any] = {
        "cmap": ListedColormap(["white"]),
        "add_colorbar": False,
        "subtitle": note,
    }
    has_bar, bar = options.pop("add_colorbar", True), options.pop("cbar_kwargs", None) or {}
    ax = None if ax is None else np.ravel(ax)[:2]
    figure = panels(stack, history, ax=ax, title=title, **blank | options)
    sheet = Canvas(figure.axes if ax is None else ax.tolist(), is_new=ax is None)
    with journal_style(figure) if sheet.is_new else contextlib.nullcontext():
        projection = projection_of(sheet.axes[0], None)
        plane = Plane(stack[0], history, options.get("extent"), projection)
        style: dict[str, Any] = {
            "s": 22 if sites.shape[1] < 200 else 5,
            "edgecolors": "0.2",
            "linewidths": 0.3,
        }
        style |= {"zorder": 3, "rasterized": sites.shape[1] > _MAX_VECTOR_POINTS}
        for axes, values in zip(sheet.axes, means, strict=True):
            x = plane.on_map(sites[0])
            dots = axes.scatter(x, sites[1], c=values, **style, **scale.keywords, **plane.transform)
        if has_bar:
            sheet.grow(0.5)
            scale.add_bar(sheet, dots, "bottom", **bar)
    return figure


def _draw_column(
    data: Fit,
    field: xr.DataArray,
    residuals: list[Floats],
    captions: list[str],
    ax: AxesLike,
    title: str,
    options: dict[str, Any],
) -> Figure:
    """Draw the residuals of one column against time and depth."""
    import xarray as xr

    days, label = days_of(data["time"], data.history)
    is_timed = np.isfinite(days)
    times, i = np.unique(days[is_timed], return_inverse=True)
    depths, j = np.unique(np.abs(data["z"][is_timed]), return_inverse=True)
    cells, shape = j * len(times) + i, (len(depths), len(times))
    means = [
        _group_means(cells, each[is_timed], shape[0] * shape[1]).reshape(shape)
        for each in residuals
    ]
    scale, levels = colour_scale(field, means, options), xr.DataArray(depths, name="z")
    has_bar, bar = options.pop("add_colorbar", True), options.pop("cbar_kwargs", None) or {}
    with canvas(ax, 3.3, len(means)) as sheet:
        for axes, values, caption in zip(sheet.axes, means, captions, strict=True):
            style = styled(options, rasterized=True, **scale.keywords)
            mesh = axes.pcolormesh(cell_edges(times), level_edges(levels), values, **style)
            label_levels(axes, levels, level_edges(levels))
            axes.set_facecolor(NO_DATA_COLOUR)
            sheet.set_titles(axes, caption, is_small=True)
        axes.set_xlabel(label)
        sheet.set_heading(title)
        if has_bar:
            scale.add_bar(sheet, mesh, "bottom", **bar)
    return sheet.figure
