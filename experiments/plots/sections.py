"""These functions draw a field along one horizontal line, against depth or against lag."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model import DAY
from undertow.model.core.types import Floats
from undertow.model.io.conventions import describe_time, in_seconds

from .parts.canvas import GUIDE_STYLE, LAND_COLOUR, axis_label, canvas, styled
from .parts.captions import title_of
from .parts.contours import Contours
from .parts.dimensions import (
    arranged,
    cell_edges,
    dimension,
    is_depth,
    label_axis,
    lag_bounds,
    level_edges,
    select,
)
from .parts.plane import relief
from .parts.scales import colour_scale
from .parts.transects import Transect
from .parts.units import format_number, is_gradient, readable, scaled_units

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_Line = Sequence[Sequence[float]]
_STRETCHED_TICKS = 0, 10, 50, 200, 500, 1000, 2000, 3000, 4000, 5000, 7000, 10000


def section(
    field: xr.DataArray,
    subtitle: str = "",
    *,
    result: xr.Dataset | None = None,
    along: _Line | None = None,
    ax: Axes | None = None,
    title: str | None = None,
    lag: float | None = None,
    stretch: bool = False,
    contours: xr.DataArray | None = None,
    contour_kwargs: Mapping[str, Any] | None = None,
    add_colorbar: bool = True,
    cbar_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Figure:
    """Draw a field against depth: a vertical section, or a profile if it has no other axis.

    Parameters
    ----------
    field : xarray.DataArray
        A field of `(z, y)`, `(z, x)` or `(z,)`, or of `(z, y, x)` with `along`. `z` is the negative
        height in m, or else `sigma` or `pressure`. A horizontal axis of length 1 gives a profile.
    subtitle : str, default ""
        A line of plain text under the title.
    result : xarray.Dataset, optional
        The dataset that the field came from. Its `depth` gives the sea floor.
    along : sequence of (float, float), optional
        The corners `(x, y)` of a line, in degrees or in m. Each part is straight in longitude and
        latitude, and goes the shorter way round. The cells that it crosses are drawn as they are.
    ax, title, lag, contour_kwargs, add_colorbar, cbar_kwargs : optional
        As in `map_of`.
    stretch : bool, default False
        Space the depths by their square root, which gives the upper ocean more room.
    contours : xarray.DataArray, optional
        Another field to contour, with the same kinds of dimension.
    **options
        `cmap`, `vmin`, `vmax` and the rest, as in `map_of`. For a profile, `vmin` and `vmax` limit
        the axis, and other arguments go to `Axes.plot`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that holds the section or profile, with depth increasing downward.

    Raises
    ------
    ValueError
        If the field has other dimensions than those, or the line leaves it.

    Examples
    --------
    >>> import xarray as xr
    >>> from undertow.experiments import plots
    >>> profile = xr.DataArray([20.0, 12.0, 4.0], {"z": [-50.0, -200.0, -650.0]}, name="T")
    >>> plots.section(profile).axes[0].get_ylabel()
    'Depth (m)'
    """
    if not isinstance(subtitle, str):
        raise TypeError("the second argument is the subtitle; give the dataset as `result=`")
    wanted = "z and at most one more axis, or z, y and x with `along`"
    field = _along_line(select(field, result, lag=lag), "z", along, wanted)
    field = readable(field.sortby(abs(field[field.dims[0]])), result)
    levels = field[field.dims[0]]
    edges, title = level_edges(levels), title_of(field, result) if title is None else title
    with canvas(ax, 2.1 if field.ndim > 1 else 2.7) as sheet:
        (axes,), notes = sheet.axes, [subtitle]
        if field.ndim == 1:
            _draw_profile(axes, field, options)
        else:
            transect = Transect(field, along)
            x_edges, cells = transect.cells(field)
            scale = colour_scale(field, cells, options)
            style = styled(options, rasterized=True, **scale.keywords)
            mesh = axes.pcolormesh(x_edges, edges, cells, **style)
            notes.append(transect.note)
            if contours is not None:
                overlay = readable(transect.arrange(contours, "z", wanted), result)
                rows = np.abs(overlay[overlay.dims[0]].to_numpy())
                notes.append(_draw_contours(axes, transect, overlay, rows, contour_kwargs))
            depth = relief(field, result, "depth") if is_depth(levels.name) else None
            if depth is not None and (floor := transect.floor(depth)):
                _draw_floor(axes, *floor, bottom=edges[-1])
            _label_transect(axes, transect, x_edges)
        label_levels(axes, levels, edges, stretch=stretch)
        sheet.set_titles(axes, title, *notes)
        if field.ndim > 1 and add_colorbar:
            sheet.set_height(2.55 + 0.15 * bool(axes.get_xlabel()))
            scale.add_bar(sheet, mesh, "bottom", **cbar_kwargs or {})
    return sheet.figure


def _along_line(field: xr.DataArray, first: str, along: _Line | None, wanted: str) -> xr.DataArray:
    """Put a field's dimension of the `first` kind before its horizontal ones."""
    if along is not None:
        return arranged(field, f"{first} y x", wanted)
    long = [kind for kind in "yx" if (name := dimension(field, kind)) and field.sizes[name] > 1]
    if not long and dimension(field, "x") and dimension(field, "y"):  # a column has no position
        field = field.squeeze([dimension(field, "x"), dimension(field, "y")], drop=True)
    return arranged(field, " ".join([first, *long[:1]]), wanted)


def _draw_profile(ax: Axes, field: xr.DataArray, options: dict[str, Any]) -> None:
    from matplotlib.ticker import MaxNLocator

    limits = options.pop("vmin", None), options.pop("vmax", None)
    options.pop("cmap", None)
    ax.plot(field, np.abs(field[field.dims[0]]), **styled(options, color="black", marker="."))
    if field.min() < 0 < field.max():
        ax.axvline(0, **GUIDE_STYLE)
    exponent, label = scaled_units(field, float(abs(field).max()))
    ax.set(xlim=limits, xlabel=axis_label(label, 3))
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.xaxis.set_major_formatter(lambda value, _: format_number(value / 10.0**exponent, 6))


def _draw_contours(
    ax: Axes,
    transect: Transect,
    field: xr.DataArray,
    rows: Floats,
    options: Mapping[str, Any] | None,
) -> str:
    """Contour a field along the transect, with its rows at these places, and return the note."""
    edges, cells = transect.cells(field)
    lines = Contours(field, [cells], options)
    lines.draw(ax, (edges[:-1] + edges[1:]) / 2, rows, cells)
    return lines.note


def _draw_floor(ax: Axes, edges: Floats, depths: Floats, bottom: float) -> None:
    x, floor = np.repeat(edges, 2)[1:-1], np.repeat(np.nan_to_num(depths), 2)
    ax.fill_between(x, floor, max(bottom, floor.max()), color=LAND_COLOUR, linewidth=0, zorder=2.2)
    ax.plot(x, floor, color="0.25", linewidth=0.4, zorder=2.3)


def _label_transect(ax: Axes, transect: Transect, edges: Floats) -> None:
    limits = edges[[0, -1]].clip(-90, 90) if transect.name.startswith("lat") else edges[[0, -1]]
    ax.set(xlim=tuple(np.sort(limits)), facecolor=LAND_COLOUR)
    label_axis(ax.xaxis, transect.name)


def label_levels(ax: Axes, levels: xr.DataArray, edges: Floats, *, stretch: bool = False) -> None:
    """Make the vertical axis one of depth, pressure or sigma, which increases downward."""
    ax.set_ylim(edges[-1], edges[0])
    if is_depth(levels.name):
        ax.set_ylabel("Depth (m)")
    elif (units := levels.attrs.get("units")) in ("Pa", "hPa"):
        ax.set_ylabel("Pressure (hPa)")
        ax.yaxis.set_major_formatter(lambda value, _: f"{value / (100 if units == 'Pa' else 1):g}")
    else:
        name = str(levels.name)
        ax.set_ylabel("\N{GREEK SMALL LETTER SIGMA}" if name.startswith("sigma") else name)
    if stretch:
        roots = lambda z: np.sign(z) * np.sqrt(np.abs(z)), lambda root: root * np.abs(root)
        ax.set_yscale("function", functions=roots)
        gap, ticks = np.ptp(np.sqrt(edges[[0, -1]])) / 9, list[float]()
        for tick in (tick for tick in _STRETCHED_TICKS if edges[0] <= tick <= edges[-1]):
            if not ticks or np.sqrt(tick) - np.sqrt(ticks[-1]) > gap:
                ticks.append(tick)
        if len(ticks) > 2:
            ax.set_yticks(ticks)
        ax.set_ylabel(f"{ax.get_ylabel()}, stretched")


def hovmoller(
    field: xr.DataArray,
    result: xr.Dataset | None = None,
    subtitle: str = "",
    *,
    along: _Line | None = None,
    ax: Axes | None = None,
    title: str | None = None,
    depth: float | None = None,
    contours: xr.DataArray | None = None,
    contour_kwargs: Mapping[str, Any] | None = None,
    add_colorbar: bool = True,
    cbar_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Figure:
    """Draw a field against lag or time, and longitude, latitude or distance.

    The slope of a band gives the speed of a wave. Lag increases upward, and so does time.

    Parameters
    ----------
    field : xarray.DataArray
        A field of a lag or a time and one of x and y, or of both with `along`.
    result : xarray.Dataset, optional
        The dataset that the field came from. With it, a gradient's time bins are placed by lag.
    subtitle : str, default ""
        A line of plain text under the title.
    along : sequence of (float, float), optional
        The corners `(x, y)` of a line, as in `section`.
    ax, title, depth, contour_kwargs, add_colorbar, cbar_kwargs : optional
        As in `map_of`.
    contours : xarray.DataArray, optional
        Another field to contour, with the same dimensions.
    **options
        `cmap`, `vmin`, `vmax` and the rest, as in `map_of`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that holds the diagram.

    Raises
    ------
    ValueError
        If the field has other dimensions than those, or the line leaves it.
    """
    wanted = "a lag or a time with one of x and y, or with both and `along`"
    field = readable(_along_line(select(field, result, depth=depth), "time", along, wanted), result)
    if field.ndim == 1:
        raise ValueError(f"this needs {wanted}, but the field has {field.dims}")
    field, edges, label = _in_days(field, result, is_lagged=is_gradient(field))
    transect = Transect(field, along)
    x_edges, cells = transect.cells(field)
    scale = colour_scale(field, cells, options)
    with canvas(ax, 3) as sheet:
        (axes,), notes = sheet.axes, [subtitle, transect.note]
        style = styled(options, rasterized=True, **scale.keywords)
        mesh = axes.pcolormesh(x_edges, edges, cells, **style)
        if contours is not None:
            overlay = readable(transect.arrange(contours, "time", wanted), result)
            overlay, rows, other = _in_days(overlay, result, is_lagged=is_gradient(field))
            if other != label:
                raise ValueError(f"the field is against {label}, and the contours against {other}")
            middles = (rows[:-1] + rows[1:]) / 2
            notes.append(_draw_contours(axes, transect, overlay, middles, contour_kwargs))
        _label_transect(axes, transect, x_edges)
        axes.set(ylim=(edges[0], edges[-1]), ylabel=axis_label(label, 2))
        sheet.set_titles(axes, title_of(field, result) if title is None else title, *notes)
        if add_colorbar:
            scale.add_bar(sheet, mesh, "bottom", **cbar_kwargs or {})
    return sheet.figure


def _in_days(
    field: xr.DataArray, result: xr.Dataset | None, *, is_lagged: bool
) -> tuple[xr.DataArray, Floats, str]:
    """Sort a field by its lag or time, and return it with the edges in days and their label."""
    name = str(field.dims[0])
    field = field.sortby(name)
    if name == "lag":
        lags = field.lag.to_numpy()
        ends = (lags[0], lags[-1]) if len(lags) > 1 else (0, None)
        return field, cell_edges(lags).clip(*ends), "Lag (days)"
    if is_lagged and (bounds := lag_bounds(field[name][::-1], result)) is not None:
        if np.allclose(bounds[1:, 0], bounds[:-1, 1]):
            return field[::-1], np.append(bounds[:, 0], bounds[-1, 1]), "Lag (days)"
        return field[::-1], cell_edges(bounds.mean(axis=1)).clip(0), "Lag (days)"
    days, label = days_of(field[name], result)
    return field, cell_edges(days), label


def days_of(time: xr.DataArray, result: xr.Dataset | None) -> tuple[Floats, str]:
    """Return times as days on the model's clock, or since the first if they are dates."""
    if result is not None:
        time = in_seconds(time.to_dataset(name="values").assign_attrs(result.attrs))["values"]
    values = time.to_numpy()
    if values.dtype.kind in "fiu" and describe_time(time[0]).startswith("day "):
        return values / DAY, "Time (days)"
    first = time[int(values.argmin())]
    since = values - values.min()
    if since.dtype.kind not in "fiu":
        since = since.astype("timedelta64[ms]") / np.timedelta64(1, "s")
    return since / DAY, f"Days since {describe_time(first)}"
