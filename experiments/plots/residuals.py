"""These plots show the residuals of a fit over their errors, before and after tuning."""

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
    canvas,
    journal_style,
    styled,
)
from .parts.captions import capitalised
from .parts.dimensions import cell_edges, has_maps, level_edges
from .parts.plane import Plane, nearest, relief
from .parts.projections import projection_of
from .parts.scales import colour_scale
from .parts.terms import MAX_VECTOR_POINTS, STAGES, Term, group_means
from .parts.units import format_number
from .sections import days_of, label_levels

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SLIDES = 8  # points of the normal curve for each bin of a histogram
_RESIDUAL = "(model \N{MINUS SIGN} observed) / error"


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

    data = Term(history, term)
    residuals = {stage: data[f"residual_{stage}"].to_numpy() for stage in STAGES}
    size, reach = data.observed.size, max(4, 1.001 * np.nanmax(np.abs([*residuals.values()])))

    def place(steps: Floats) -> Floats:
        return np.asarray(
            2 * np.sinh(steps * np.arcsinh(reach / 2)) if reach > 10 else steps * reach
        )

    edges = place(np.linspace(-1, 1, 2 * int(np.clip(np.sqrt(size), 8, 25))))
    with canvas(ax, 2) as sheet:
        (axes,), entries = sheet.axes, list[tuple[Any, str]]()
        for stage, colour in STAGES.items():
            counts = np.histogram(residuals[stage], edges)[0]
            bars = axes.stairs(counts, edges, **styled(options, color=colour, linewidth=1))
            entries.append((bars, f"{stage}: {data.chi_squared(stage)}"))
        # The curve is the count that is expected in a bin that slides along the axis.
        fine = place(np.linspace(-1, 1, _SLIDES * (len(edges) - 1) + 1))
        expected = size * (ndtr(fine[_SLIDES:]) - ndtr(fine[:-_SLIDES]))
        (curve,) = axes.plot(fine[_SLIDES // 2 : -_SLIDES // 2], expected, **GUIDE_STYLE)
        entries.append((curve, "standard normal"))
        label = capitalised(_RESIDUAL)
        if reach > 10:
            axes.set_xscale("asinh", linear_width=2)
            ticks = [10.0**n for n in range(int(reach > 1e3), int(np.log10(reach)) + 1)]
            axes.set_xticks([0, *ticks, *np.negative(ticks)])
            axes.set_xticks([], minor=True)
            axes.xaxis.set_major_formatter(lambda value, _: format_number(value, 3))
            label += ", on an asinh scale"
        axes.set(xlim=(-reach, reach), ylim=(0, None), xlabel=label, ylabel="Observations")
        add_legend(sheet, axes, entries, make_room=True)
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

    data = Term(history, term)
    stages = [*STAGES] if ax is None or np.size(ax) > 1 else ["after"]
    residuals = [data[f"residual_{stage}"].to_numpy() for stage in stages]
    labels = {"long_name": "residual", "label": _RESIDUAL}
    captions = [f"{capitalised(stage)}: {data.chi_squared(stage)}" for stage in stages]
    title = f"{data.name}: residuals" if title is None else title
    if not has_residual_map(data):
        raise ValueError("these observations are all at one point; draw them with `fit`")
    if data.count("x", "y") == 1:
        field = xr.DataArray(attrs=labels)
        return _draw_column(data, field, residuals, captions, ax, title, options)
    note = "Mean at each place" if data.count("x", "y") < data.observed.size else ""
    grid, x, y = _backdrop(data), data["x"].to_numpy(), data["y"].to_numpy()
    stack = grid.expand_dims(stage=captions).assign_attrs(labels)
    if data.observed.attrs.get("gridded"):
        j, i = (_cells(grid[name], points) for name, points in zip(grid.dims, (y, x), strict=True))
        cells = np.ravel_multi_index((j, i), grid.shape)
        means = [group_means(cells, each, grid.size).reshape(grid.shape) for each in residuals]
        return panels(stack.copy(data=means), history, ax=ax, title=title, subtitle=note, **options)
    sites, groups = np.unique([x, y], axis=1, return_inverse=True)
    means = [group_means(groups.ravel(), each, sites.shape[1]) for each in residuals]
    return _draw_sites(stack, history, sites, means, ax, title, note, options)


def _cells(centres: xr.DataArray, points: Floats) -> Any:
    """Return the cell that holds each point. A point on a face goes to the cell that follows."""
    nodes, (places, inverse) = centres.to_numpy(), np.unique(points, return_inverse=True)
    return nearest(nodes, places + 1e-3 * np.ptp(nodes[:2]), centres.name)[inverse]


def has_residual_map(data: Term) -> bool:
    """Return whether observations are at several places, or at several times and depths."""
    return data.count("x", "y") > 1 or min(data.count("z"), data.count("time")) > 1


def _backdrop(data: Term) -> xr.DataArray:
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
    blank = styled({}, cmap=ListedColormap(["white"]), add_colorbar=False, subtitle=note)
    has_bar, bar = options.pop("add_colorbar", True), options.pop("cbar_kwargs", None) or {}
    ax = None if ax is None else np.ravel(ax)[:2]
    figure = panels(stack, history, ax=ax, title=title, **blank | options)
    sheet = Canvas(figure.axes if ax is None else ax.tolist(), is_new=ax is None)
    with journal_style(figure) if sheet.is_new else contextlib.nullcontext():
        projection = projection_of(sheet.axes[0], None)
        plane = Plane(stack[0], history, options.get("extent"), projection)
        count = sites.shape[1]
        style: dict[str, Any] = {"edgecolors": "0.2", "linewidths": 0.3, "zorder": 3}
        style |= {"s": 22 if count < 200 else 5, "rasterized": count > MAX_VECTOR_POINTS}
        for axes, values in zip(sheet.axes, means, strict=True):
            x = plane.on_map(sites[0])
            dots = axes.scatter(x, sites[1], c=values, **style, **scale.keywords, **plane.transform)
        if has_bar:
            sheet.grow(0.5)
            scale.add_bar(sheet, dots, "bottom", **bar)
    return figure


def _draw_column(
    data: Term,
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
        group_means(cells, each[is_timed], shape[0] * shape[1]).reshape(shape) for each in residuals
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
