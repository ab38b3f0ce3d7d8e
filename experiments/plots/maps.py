"""These functions draw horizontal fields as one map, as panels of maps, or as an animation."""

from __future__ import annotations

import math
import os
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.core.types import Floats
from undertow.model.io.conventions import describe_time

from .style import (
    LAND_COLOUR,
    add_colorbar,
    colour_scale,
    field_title,
    is_gradient,
    label_axis,
    new_figure,
    set_heading,
    set_titles,
)

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.collections import QuadMesh
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

_MAX_WIDTH, _MAX_HEIGHT = 8.6, 4.6  # of a map itself, in inches
_MAX_PANELS, _MAX_FRAMES = 6, 60
_OROGRAPHY_LEVELS = 50, 1500  # contours, in m; the first stands in for the coast


class _MapLayout:
    """The geometry of a field's maps, with the relief and the outlines of a result.

    `aspect` is a map's height over its width. Each outline is (west, east, south, north).
    """

    def __init__(self, field: xr.DataArray, result: xr.Dataset | None) -> None:
        self._outlines = np.reshape(
            [] if result is None else result.attrs.get("outlines", []), (-1, 4)
        )
        self._depth, self._orography = (
            _relief_at_centres(result, n, field) for n in ("depth", "orography")
        )
        field = self.at_centres(field)
        self._names = [str(name) for name in field.dims[-2:]]
        self._y, x = (field[name].to_numpy() for name in self._names)
        is_on_a_sphere = self._names[0].startswith("lat")
        if is_on_a_sphere and x.size > 1 and math.isclose((x[1] - x[0]) * x.size, 360):
            # Put the objective in the middle, where the seam of the map cannot cut through it.
            middle = self._outlines[0, :2].mean() if len(self._outlines) else x.mean()
            x = (x - middle + 180) % 360 + middle - 180
        if is_on_a_sphere:
            turns = np.round((self._outlines[:, :2].mean(axis=1, keepdims=True) - x.mean()) / 360)
            self._outlines = self._outlines - 360 * turns * [1, 1, 0, 0]
        self._order, self._x = np.argsort(x), np.sort(x)
        self._stretch = 1 / math.cos(math.radians(self._y.mean())) if is_on_a_sphere else 1
        aspect = self._stretch * np.ptp(self._y) / (np.ptp(x) or np.inf)
        self.aspect = float(np.clip(aspect, 0.15, 3))
        self._is_to_scale = aspect == self.aspect

    def at_centres(self, field: xr.DataArray) -> xr.DataArray:
        """Average wet faces to cell centres and mask land, so every map has the same coast."""
        if (depth := self._depth) is None:
            return field
        for dimension, centred in zip(field.dims[-2:], depth.dims, strict=True):
            if dimension != centred:
                both = np.ma.masked_invalid([field, field.roll({dimension: -1})])
                field = field.copy(data=both.mean(axis=0).filled(0)).rename({dimension: centred})
                field = field.assign_coords({centred: depth[centred].to_numpy()})
        return field.where(depth.to_numpy() > 0)

    def cells(self, field: xr.DataArray) -> Floats:
        """Return the values to draw, with their columns in the order of the map."""
        return self.at_centres(field).to_numpy()[:, self._order]

    def draw(self, axes: Axes, field: xr.DataArray, scale: dict[str, Any]) -> QuadMesh:
        """Draw the field, the orography and the outlines on `axes`, and return the mesh."""
        from matplotlib import patheffects

        mesh = axes.pcolormesh(self._x, self._y, self.cells(field), rasterized=True, **scale)
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())  # so outlines cannot widen the map
        if self._orography is not None and self._orography.max() > _OROGRAPHY_LEVELS[0]:
            heights = self._orography.to_numpy()[:, self._order]
            axes.contour(
                self._x, self._y, heights, _OROGRAPHY_LEVELS, colors="0.25", linewidths=0.35
            )
        white_edge = [patheffects.withStroke(linewidth=3.2, foreground="white")]
        for west, east, south, north in self._outlines:
            xs, ys = [west, east, east, west, west], [south, south, north, north, south]
            dot = "." if (west, south) == (east, north) else ""
            axes.plot(xs, ys, f"k{dot}-", linewidth=1.6, markersize=4, path_effects=white_edge)
        axes.set(facecolor=LAND_COLOUR, aspect=self._stretch if self._is_to_scale else "auto")
        label_axis(axes.yaxis, self._names[0], np.ptp(self._y))
        label_axis(axes.xaxis, self._names[1], np.ptp(self._x))
        return mesh

    def figure(
        self, field: xr.DataArray, values: ArrayLike, subtitle: str
    ) -> tuple[Figure, QuadMesh]:
        """Return a new figure of one map and its mesh, with colours scaled to `values`."""
        width = min(_MAX_WIDTH, _MAX_HEIGHT / self.aspect)
        figure = new_figure(max(width, 4.2) + 1.9, width * self.aspect + 1.25)
        axes, (scale, ticks) = figure.add_subplot(), _field_scale(field, values)
        mesh = self.draw(axes, field, scale)
        set_titles(axes, field_title(field), subtitle)
        add_colorbar(figure, mesh, field, ticks, cax=axes.inset_axes((1.025, 0, 0.18 / width, 1)))
        return figure, mesh


def _relief_at_centres(
    result: xr.Dataset | None, name: str, field: xr.DataArray
) -> xr.DataArray | None:
    """Return a result's depth or orography at the field's cells, which may be a subset."""
    if result is None or name not in result.variables or result[name].ndim != 2:
        return None
    relief = result[name]
    for dimension, centred in zip(field.dims[-2:], relief.dims, strict=True):
        nodes, all_nodes = field[dimension].to_numpy(), relief[centred].to_numpy()
        half = np.ptp(all_nodes[:2]) / 2 * (dimension != centred)
        relief = relief.sel({centred: nodes + half}, method="nearest")
    return relief


def _field_scale(
    field: xr.DataArray, values: ArrayLike
) -> tuple[dict[str, Any], list[float] | None]:
    return colour_scale(values, allow_log=is_gradient(field))


def _horizontal_last(field: xr.DataArray, ndim: int, wanted: str) -> xr.DataArray:
    """Check the field's dimensions, and move y and x to the end."""
    horizontal = [d for axis in ("lat|y", "lon|x") for d in field.dims if re.match(axis, str(d))]
    if field.ndim != ndim or len(horizontal) != 2:
        raise ValueError(
            f"this needs {wanted}, but the field has {field.dims}; select or sum the others"
        )
    return field.transpose(..., *horizontal)


def map_of(field: xr.DataArray, result: xr.Dataset | None = None, subtitle: str = "") -> Figure:
    """Draw a map of a horizontal field.

    Land is grey. The colour scale is symmetric about zero and saturates at the 99.8th percentile,
    except that an ordinary field that is nowhere negative gets a sequential scale. A gradient,
    whose name starts with `dJ_d` or `adjoint_`, gets a scale that is logarithmic away from zero if
    its peaks would hide the rest.

    Parameters
    ----------
    field : xarray.DataArray
        A field of `(y, x)` or `(lat, lon)`, at centres or faces. Its `long_name` is the title,
        and the colour bar shows its `label` attribute, or else its `units`.
    result : xarray.Dataset, optional
        The dataset that the field came from. Its `depth` gives the coast, its `orography` is
        contoured, and the region of its objective is outlined.
    subtitle : str, default ""
        A line of plain text under the title.

    Returns
    -------
    matplotlib.figure.Figure
        The map, which `savefig` writes to a file.

    Raises
    ------
    ValueError
        If the field does not have exactly the two horizontal dimensions.

    Examples
    --------
    >>> import xarray as xr
    >>> from undertow.experiments import plots
    >>> nodes = {"lat": [10.0, 20.0], "lon": [0.0, 10.0, 20.0]}
    >>> eta = xr.DataArray([[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0]], nodes)
    >>> figure = plots.map_of(eta.assign_attrs(long_name="sea level", units="m"))
    >>> figure.axes[0].get_title(loc="left")
    'Sea level'
    """
    field = _horizontal_last(field, 2, "y and x")
    layout = _MapLayout(field, result)
    return layout.figure(field, layout.cells(field), subtitle)[0]


def _select_frames(field: xr.DataArray, max_count: int) -> list[tuple[xr.DataArray, str]]:
    """Return up to `max_count` evenly spaced maps, each with its caption."""
    field = _horizontal_last(field, 3, "a lag or a time, y and x")
    axis, count = str(field.dims[0]), len(field)
    frames = [field[n] for n in np.unique(np.linspace(0, count - 1, max_count).round().astype(int))]
    if axis == "lag":
        lags = [f"{float(frame[axis]):.3g}" for frame in frames]
        captions = [f"{lag} day{'s' * (lag != '1')} before the end" for lag in lags]
        return [*zip(frames, captions, strict=True)]
    return [(frame, describe_time(frame[axis]).capitalize()) for frame in frames]


def panels(field: xr.DataArray, result: xr.Dataset | None = None) -> Figure:
    """Draw maps of a field at up to six evenly spaced lags or times, on one colour scale.

    Parameters
    ----------
    field : xarray.DataArray
        A field of `(lag, y, x)` with lags in days, or of `(time, y, x)` with times in s. It is
        labelled and coloured as in `map_of`.
    result : xarray.Dataset, optional
        The dataset that the field came from. Its `depth` gives the coast, its `orography` is
        contoured, and the region of its objective is outlined.

    Returns
    -------
    matplotlib.figure.Figure
        The maps, with one colour bar.

    Raises
    ------
    ValueError
        If the field does not have the two horizontal dimensions and exactly one other.
    """
    frames = _select_frames(field, _MAX_PANELS)
    layout = _MapLayout(frames[0][0], result)
    columns = min(len(frames), 2 if layout.aspect < 0.7 else 3 if layout.aspect < 1.5 else 6)
    rows, width = -(-len(frames) // columns), min(9.5 / columns, _MAX_HEIGHT / layout.aspect)
    figure = new_figure(columns * width + 1.9, rows * (width * layout.aspect + 0.3) + 1)
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
    scale, ticks = _field_scale(field, [layout.cells(frame) for frame, _ in frames])
    for axes, (frame, caption) in zip(grid.flat, frames, strict=False):
        mesh = layout.draw(axes, frame, scale)
        axes.set_title(caption, loc="left", fontsize=9)
        axes.label_outer()
    for axes in grid.flat[len(frames) :]:
        axes.remove()
    set_heading(figure, field_title(field))
    add_colorbar(figure, mesh, field, ticks, ax=figure.axes, shrink=0.85, aspect=30)
    return figure


def animate(
    field: xr.DataArray, path: str | os.PathLike[str], result: xr.Dataset | None = None
) -> None:
    """Write a GIF of a field at up to 60 evenly spaced lags or times, on one colour scale.

    Parameters
    ----------
    field : xarray.DataArray
        A field of `(lag, y, x)` with lags in days, or of `(time, y, x)` with times in s. It is
        labelled and coloured as in `map_of`.
    path : str or path-like
        The file to write, at four frames a second. An existing file is replaced.
    result : xarray.Dataset, optional
        The dataset that the field came from. Its `depth` gives the coast, its `orography` is
        contoured, and the region of its objective is outlined.

    Raises
    ------
    ValueError
        If the field does not have the two horizontal dimensions and exactly one other.
    """
    from matplotlib.animation import PillowWriter

    frames = _select_frames(field, _MAX_FRAMES)
    layout = _MapLayout(frames[0][0], result)
    cells = [layout.cells(frame) for frame, _ in frames]
    figure, mesh = layout.figure(frames[0][0], cells, frames[0][1])
    # The constrained layout takes a few passes to settle. Then freeze it, so frames do not jitter.
    for _ in range(4):
        figure.draw_without_rendering()
    figure.set_layout_engine("none")
    with (writer := PillowWriter(fps=4)).saving(figure, os.fspath(path), dpi=100):
        for values, (_, caption) in zip(cells, frames, strict=True):
            mesh.set_array(values)
            figure.axes[0].texts[0].set_text(caption)
            writer.grab_frame()
