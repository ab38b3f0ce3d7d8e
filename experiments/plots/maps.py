"""Maps: one, a panel for each lag, or an animation."""

from __future__ import annotations

import math
import os
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model import DAY

from .style import (
    LAND,
    add_bar,
    colours,
    is_gradient,
    label_axis,
    new_figure,
    set_heading,
    set_titles,
    title_of,
)

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WIDEST, _TALLEST = 8.6, 4.6  # of a map itself, in inches
_MOST_PANELS, _MOST_FRAMES = 6, 60
_HILLS = 50, 1500  # m; the first stands for the coast


class _Canvas:
    """How a field's last two axes are drawn, with the relief and the outlines of a result."""

    def __init__(self, field: xr.DataArray, result: xr.Dataset | None) -> None:
        self._boxes = np.reshape(
            [] if result is None else result.attrs.get("outlines", []), (-1, 4)
        )
        self._floor, self._ground = (_relief(result, n, field) for n in ("depth", "orography"))
        field = self.at_centres(field)
        self._names = [str(name) for name in field.dims[-2:]]
        self._y, x = (field[name].to_numpy() for name in self._names)
        is_on_a_sphere = self._names[0].startswith("lat")
        if is_on_a_sphere and x.size > 1 and math.isclose((x[1] - x[0]) * x.size, 360):
            # Put the objective in the middle, where the seam of the map cannot cut through it.
            middle = self._boxes[0, :2].mean() if len(self._boxes) else x.mean()
            x = (x - middle + 180) % 360 + middle - 180
        if is_on_a_sphere:
            turns = np.round((self._boxes[:, :2].mean(axis=1, keepdims=True) - x.mean()) / 360)
            self._boxes = self._boxes - 360 * turns * [1, 1, 0, 0]
        self._order, self._x = np.argsort(x), np.sort(x)
        self._stretch = 1 / math.cos(math.radians(self._y.mean())) if is_on_a_sphere else 1
        shape = self._stretch * np.ptp(self._y) / (np.ptp(x) or np.inf)
        self.shape = float(np.clip(shape, 0.15, 3))
        self._is_to_scale = shape == self.shape

    def at_centres(self, field: xr.DataArray) -> xr.DataArray:
        """The mean of each cell's wet faces, so that every map has the same coast."""
        if (floor := self._floor) is None:
            return field
        for own, centred in zip(field.dims[-2:], floor.dims, strict=True):
            if own != centred:
                both = np.ma.masked_invalid([field, field.roll({own: -1})])
                field = field.copy(data=both.mean(axis=0).filled(0)).rename({own: centred})
                field = field.assign_coords({centred: floor[centred].to_numpy()})
        return field.where(floor.to_numpy() > 0)

    def cells(self, field: xr.DataArray) -> Any:
        return self.at_centres(field).to_numpy()[:, self._order]

    def draw(self, axes: Axes, field: xr.DataArray, scale: dict[str, Any]) -> Any:
        from matplotlib import patheffects

        mesh = axes.pcolormesh(self._x, self._y, self.cells(field), rasterized=True, **scale)
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())  # whatever the outlines do
        if self._ground is not None and self._ground.max() > _HILLS[0]:
            heights = self._ground.to_numpy()[:, self._order]
            axes.contour(self._x, self._y, heights, _HILLS, colors="0.25", linewidths=0.35)
        halo = [patheffects.withStroke(linewidth=3.2, foreground="white")]
        for west, east, south, north in self._boxes:
            xs, ys = [west, east, east, west, west], [south, south, north, north, south]
            dot = "." if (west, south) == (east, north) else ""
            axes.plot(xs, ys, f"k{dot}-", linewidth=1.6, markersize=4, path_effects=halo)
        axes.set(facecolor=LAND, aspect=self._stretch if self._is_to_scale else "auto")
        label_axis(axes.yaxis, self._names[0], np.ptp(self._y))
        label_axis(axes.xaxis, self._names[1], np.ptp(self._x))
        return mesh

    def figure(self, field: xr.DataArray, values: Any, subtitle: str) -> tuple[Figure, Any]:
        """One map, on the scale of `values`."""
        width = min(_WIDEST, _TALLEST / self.shape)
        figure = new_figure(max(width, 4.2) + 1.9, width * self.shape + 1.25)
        axes, (scale, ticks) = figure.add_subplot(), _scale(field, values)
        mesh = self.draw(axes, field, scale)
        set_titles(axes, title_of(field), subtitle)
        add_bar(figure, mesh, field, ticks, cax=axes.inset_axes((1.025, 0, 0.18 / width, 1)))
        return figure, mesh


def _relief(result: xr.Dataset | None, name: str, field: xr.DataArray) -> xr.DataArray | None:
    """At the centres of the field's cells, which may be only some of the result's."""
    if result is None or name not in result.variables or result[name].ndim != 2:
        return None
    relief = result[name]
    for own, centred in zip(field.dims[-2:], relief.dims, strict=True):
        nodes, every = field[own].to_numpy(), relief[centred].to_numpy()
        half = np.ptp(every[:2]) / 2 * (own != centred)
        relief = relief.sel({centred: nodes + half}, method="nearest")
    return relief


def _scale(field: xr.DataArray, values: Any) -> tuple[dict[str, Any], list[float] | None]:
    return colours(values, may_be_log=is_gradient(field))


def _arranged(field: xr.DataArray, count: int, wanted: str) -> xr.DataArray:
    """With y and x last."""
    across = [d for axis in ("lat|y", "lon|x") for d in field.dims if re.match(axis, str(d))]
    if field.ndim != count or len(across) != 2:
        raise ValueError(
            f"this needs {wanted}, but there is {field.dims}; select or sum the others"
        )
    return field.transpose(..., *across)


def map_of(field: xr.DataArray, result: xr.Dataset | None = None, subtitle: str = "") -> Figure:
    """A map of a field. With the `result` that it is from, the objective is outlined."""
    field = _arranged(field, 2, "y and x")
    canvas = _Canvas(field, result)
    return canvas.figure(field, canvas.cells(field), subtitle)[0]


def _frames(field: xr.DataArray, most: int) -> list[tuple[xr.DataArray, str]]:
    field = _arranged(field, 3, "a lag or a time, y and x")
    axis, count = str(field.dims[0]), len(field)
    frames = [field[n] for n in np.unique(np.linspace(0, count - 1, most).round().astype(int))]
    if axis == "lag":
        lags = [f"{float(frame[axis]):.3g}" for frame in frames]
        captions = [f"{lag} day{'s' * (lag != '1')} before the end" for lag in lags]
        return [*zip(frames, captions, strict=True)]
    return [(frame, f"Day {float(frame[axis]) / DAY:.4g}") for frame in frames]


def panels(field: xr.DataArray, result: xr.Dataset | None = None) -> Figure:
    """Maps at up to six lags or times, on one scale."""
    frames = _frames(field, _MOST_PANELS)
    canvas = _Canvas(frames[0][0], result)
    columns = min(len(frames), 2 if canvas.shape < 0.7 else 3 if canvas.shape < 1.5 else 6)
    rows, width = -(-len(frames) // columns), min(9.5 / columns, _TALLEST / canvas.shape)
    figure = new_figure(columns * width + 1.9, rows * (width * canvas.shape + 0.3) + 1)
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
    scale, ticks = _scale(field, [canvas.cells(frame) for frame, _ in frames])
    for axes, (frame, caption) in zip(grid.flat, frames, strict=False):
        mesh = canvas.draw(axes, frame, scale)
        axes.set_title(caption, loc="left", fontsize=9)
        axes.label_outer()
    for axes in grid.flat[len(frames) :]:
        axes.remove()
    set_heading(figure, title_of(field))
    add_bar(figure, mesh, field, ticks, ax=figure.axes, shrink=0.85, aspect=30)
    return figure


def animate(
    field: xr.DataArray, path: str | os.PathLike[str], result: xr.Dataset | None = None
) -> None:
    """Write a GIF that goes through the lags or times, on one scale."""
    from matplotlib.animation import PillowWriter

    frames = _frames(field, _MOST_FRAMES)
    canvas = _Canvas(frames[0][0], result)
    cells = [canvas.cells(frame) for frame, _ in frames]
    figure, mesh = canvas.figure(frames[0][0], cells, frames[0][1])
    # The layout takes a few passes to settle, and must then keep still.
    for _ in range(4):
        figure.draw_without_rendering()
    figure.set_layout_engine("none")
    with (writer := PillowWriter(fps=4)).saving(figure, os.fspath(path), dpi=100):
        for values, (_, caption) in zip(cells, frames, strict=True):
            mesh.set_array(values)
            mesh.axes.texts[0].set_text(caption)
            writer.grab_frame()
