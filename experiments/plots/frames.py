"""These functions draw a field's maps at several lags, times or depths, on one colour scale."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .maps import horizontal, map_of, relief_note
from .parts.canvas import COLUMN_WIDTH, AxesLike, canvas
from .parts.captions import capitalised, describe_coordinate, title_of
from .parts.contours import Contours
from .parts.dimensions import arranged, lag_bounds, select
from .parts.plane import Plane
from .parts.projections import Projection, projection_of
from .parts.scales import colour_scale
from .parts.units import is_gradient, readable

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_PANELS, _MAX_FRAMES = 6, 60


def _stack(field: xr.DataArray, result: xr.Dataset | None, count: int | None) -> xr.DataArray:
    """Return up to `count` evenly spaced maps. A gradient's time bins are put in order of lag."""
    field = readable(arranged(field, "* y x", "a lag, a time or a depth, y and x"), result)
    if count is None:
        return field
    if is_gradient(field) and lag_bounds(field[field.dims[0]], result) is not None:
        field = field.sortby("time", ascending=False)
    return field[np.unique(np.linspace(0, len(field) - 1, count).round().astype(int))]


def _captions(maps: xr.DataArray, result: xr.Dataset | None) -> list[str]:
    name = str(maps.dims[0])
    return [
        capitalised(describe_coordinate(each, name, result)) or f"{name} = {each[name].item()}"
        for each in maps
    ]


def panels(
    field: xr.DataArray,
    result: xr.Dataset | None = None,
    *,
    ax: AxesLike = None,
    title: str | None = None,
    subtitle: str = "",
    lag: float | Sequence[float] | None = None,
    depth: float | Sequence[float] | None = None,
    columns: int | None = None,
    projection: Projection | None = None,
    extent: Sequence[float] | None = None,
    contours: xr.DataArray | None = None,
    contour_kwargs: Mapping[str, Any] | None = None,
    add_colorbar: bool = True,
    cbar_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Figure:
    """Draw maps of a field at several lags, times or depths, on one colour scale.

    Parameters
    ----------
    field : xarray.DataArray
        A field of `(lag, y, x)` with lags in days, of `(time, y, x)` with times in s, or of
        `(z, y, x)`. By default, up to six evenly spaced maps are drawn.
    result : xarray.Dataset, optional
        The dataset that the field came from, as in `map_of`. With it, a gradient's time bins are
        labelled by lag.
    ax : matplotlib.axes.Axes or a sequence of them, optional
        The axes to draw on, one for each map. By default, a new figure 9 cm wide.
    title : str, optional
        Plain text over a new figure, by default the field's `long_name`. With `ax`, it goes over
        each map.
    subtitle : str, default ""
        A line of plain text under the title.
    lag, depth : float or sequence of float, optional
        The lags in days, or the depths in m, to draw. One number applies to every map.
    columns : int, optional
        How many maps a new figure has in a row. By default this follows from their shape.
    projection, extent, contour_kwargs, add_colorbar, cbar_kwargs : optional
        As in `map_of`.
    contours : xarray.DataArray, optional
        Another field to contour: one map for all the panels, or one with the field's third
        dimension.
    **options
        `cmap`, `vmin`, `vmax` and the rest, as in `map_of`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that holds the maps.

    Raises
    ------
    ValueError
        If the field does not have the two horizontal dimensions and exactly one other, or if more
        maps are named than there are axes.
    """
    given = [] if ax is None else np.ravel(ax).tolist()
    count = None if np.asarray(lag).ndim or np.asarray(depth).ndim else len(given) or _MAX_PANELS
    maps = _stack(select(field, result, lag=lag, depth=depth), result, count)
    if given and len(maps) > len(given):
        raise ValueError(f"{len(maps)} maps need as many axes, but ax has {len(given)}")
    for each in given:
        projection = projection_of(each, projection)
    plane = Plane(maps[0], result, extent, projection_of(None, projection))
    cells = [plane.cells(each) for each in maps]
    scale = colour_scale(maps, [plane.visible(each) for each in cells], options)
    overlays, notes = _overlays(contours, maps, result), [subtitle, relief_note(plane)]
    if overlays:
        lines = Contours(overlays[0], [*map(plane.visible_nodes, overlays)], contour_kwargs)
        notes.append(lines.note)
    if columns is None:
        columns = 1 if plane.aspect < 0.3 or (len(maps) < 4 and plane.aspect < 0.6) else 2
        columns += plane.aspect > 0.95 and len(maps) not in (2, 4)
    if columns < 1:
        raise ValueError(f"columns must be 1 or more, not {columns}")
    columns = min(columns, len(maps))
    with canvas(ax, 3, len(maps), columns, projection=plane.projection) as sheet:
        for n, (axes, caption) in enumerate(zip(sheet.axes, _captions(maps, result), strict=True)):
            is_outer = {"left": n % columns == 0, "bottom": n + columns >= len(maps)}
            aspect = plane.set_view(axes, **is_outer if sheet.is_new else {})
            mesh = plane.draw(axes, cells[n], **scale.keywords, **options)
            if overlays:
                lines.draw(axes, *plane.nodes(overlays[n]), **plane.transform)
            if sheet.is_new:
                sheet.set_titles(axes, caption, is_small=True)
            else:
                own = title_of(maps[n], result) if title is None else f"{title}\n{caption}"
                sheet.set_titles(axes, own, *notes)
        sheet.set_heading(title_of(maps, result) if title is None else title, *notes)
        width = COLUMN_WIDTH - 0.42 - 0.1 * columns - 0.3 * bool(sheet.axes[0].get_ylabel())
        row_height = aspect * width / columns + 0.12
        margins = 0.25 + 0.15 * bool(sheet.axes[-1].get_xlabel()) + 0.5 * add_colorbar
        sheet.set_height(-(-len(maps) // columns) * row_height + margins)
        if add_colorbar:
            scale.add_bar(sheet, mesh, "bottom", **cbar_kwargs or {})
    return sheet.figure


def _overlays(
    contours: xr.DataArray | None, maps: xr.DataArray, result: xr.Dataset | None
) -> list[xr.DataArray]:
    """Return the field to contour over each map."""
    if contours is None:
        return []
    if (name := maps.dims[0]) in contours.dims:
        return [horizontal(contours.sel({name: each[name]}), result) for each in maps]
    return [horizontal(contours, result)] * len(maps)


def animate(
    field: xr.DataArray,
    path: str | os.PathLike[str],
    result: xr.Dataset | None = None,
    *,
    ax: Axes | None = None,
    title: str | None = None,
    **options: Any,
) -> None:
    """Write a GIF of a field at up to 60 evenly spaced lags, times or depths, on one colour scale.

    Parameters
    ----------
    field : xarray.DataArray
        A field with three dimensions, as `panels` takes it.
    path : str or path-like
        The file to write, at four frames a second. An existing file is replaced.
    result : xarray.Dataset, optional
        The dataset that the field came from, as in `map_of`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The frames then show their whole figure.
    title : str, optional
        Plain text, by default the field's `long_name`. Each frame's lag or time is under it.
    **options
        Arguments for `map_of`, such as `cmap`, `projection` or `contours`.

    Raises
    ------
    ValueError
        If the field does not have the two horizontal dimensions and exactly one other.
    """
    from matplotlib.animation import PillowWriter

    maps = _stack(field, result, _MAX_FRAMES)
    projection = projection_of(ax, options.get("projection"))
    plane = Plane(maps[0], result, options.get("extent"), projection)
    cells, captions = [plane.cells(each) for each in maps], _captions(maps, result)
    scale = colour_scale(maps, [plane.visible(each) for each in cells], options)
    options["cbar_kwargs"] = {"extend": scale.saturated_ends, **(options.get("cbar_kwargs") or {})}
    title = title_of(maps, result) if title is None else title
    count = len(ax.collections) if ax else 0
    figure = map_of(maps[0], result, "-", ax=ax, title=title, **scale.keywords, **options)
    axes = ax or figure.axes[0]
    mesh, note = axes.collections[count], axes.texts[-1]
    other_notes, engine = note.get_text().removeprefix("-"), figure.get_layout_engine()
    # The layout takes a few passes to settle. Then freeze it, so that frames do not jitter.
    for _ in range(2):
        figure.draw_without_rendering()
    figure.set_layout_engine("none")
    with (writer := PillowWriter(fps=4)).saving(figure, os.fspath(path), dpi=200):
        for values, caption in zip(cells, captions, strict=True):
            mesh.set_array(np.ma.masked_invalid(values))
            note.set_text(caption + other_notes)
            writer.grab_frame()
    figure.set_layout_engine(engine)
