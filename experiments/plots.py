"""Maps of the dataset that `sensitivity` returns."""

from __future__ import annotations

import math
import re
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LAND = "0.72"
_WIDEST, _TALLEST = 8.6, 4.6  # of the map itself, in inches
_OUTLIER_RATIO = 12  # of the strongest values to the usual ones, beyond which the scale is log


def maps(result: xr.Dataset) -> dict[str, Figure]:
    """Figures of each gradient that is a field, and of the final sea level, by name."""
    J = result.J
    summary = f"J = {J.long_name} = {float(J):.4g} Sv after {result.days:g} days"
    figures = {}
    for name in result.controls.split():
        if not result[name].ndim:
            continue
        units = _typeset(result[name].units.replace("degC", "°C"))
        per = f"Sv per ({units})" if " " in units else f"Sv per {units}"
        title = f"Sensitivity of J to {result[name].long_name}"
        density = result[f"dJ_d{name}_per_area"] * 1e12
        *others, _, _ = map(str, density.dims)
        over = " and ".join("time" if axis.endswith("_time") else "depth" for axis in others)
        figures[f"dJ_d{name}"] = _map(
            result,
            density.sum(others, min_count=1) if others else density,
            f"{title}, summed over {over}" if others else title,
            summary,
            f"{per} per 10$^6$ km$^2$",
        )
        if f"dJ_d{name}_per_volume" in result:
            density = result[f"dJ_d{name}_per_volume"]
            density = density.sum(others[:-1], min_count=1) if others[1:] else density
            label = f"{per} per 10$^6$ km$^3$"
            figures[f"dJ_d{name}_section"] = _section(density * 1e15, title, summary, label)
    figures["eta_final"] = _map(
        result, result.eta_final, "Final sea-surface height", summary, "m", linear=True
    )
    return figures


def _typeset(units: str) -> str:
    return re.sub(r"(?<=[A-Za-z])(-?\d+)", r"$^{\1}$", units)


def _map(
    result: xr.Dataset,
    field: xr.DataArray,
    title: str,
    subtitle: str,
    label: str,
    *,
    linear: bool = False,
) -> Figure:
    import cmocean
    from matplotlib import patheffects
    from matplotlib.figure import Figure

    field, (section_x, section_y) = (
        _at_centres(field, result.depth),
        np.reshape(result.J.section, (2, 2)),
    )
    y, x = (field[name].to_numpy() for name in field.dims)
    on_sphere = field.dims == ("lat", "lon")
    if _is_global(field):
        # Put the section in the middle, where the seam of the map cannot cut through it.
        x = (x - section_x.mean() + 180) % 360 + section_x.mean() - 180
        field, x = field[:, np.argsort(x)], np.sort(x)
    stretch = 1 / math.cos(math.radians(y.mean())) if on_sphere else 1
    shape = stretch * (np.ptp(y) or 1) / (np.ptp(x) or 1)
    width = min(_WIDEST, _TALLEST / shape)
    figure = Figure(
        figsize=(max(width, 4.2) + 1.9, width * shape + 1.25), dpi=200, layout="constrained"
    )
    axes = figure.add_subplot(facecolor=_LAND)
    norm, ticks = _symmetric_scale(field.to_numpy(), linear)
    mesh = axes.pcolormesh(x, y, field, cmap=cmocean.cm.balance, norm=norm, rasterized=True)
    halo = [patheffects.withStroke(linewidth=3.6, foreground="white")]
    axes.plot(section_x, section_y, "k", linewidth=1.8, path_effects=halo, solid_capstyle="butt")
    axes.set_aspect(stretch)
    _label_axes(axes, on_sphere, np.ptp(x))
    _set_titles(axes, title, f"{subtitle} (black line)")
    bar = axes.inset_axes((1.025, 0, 0.18 / width, 1))
    figure.colorbar(mesh, bar, label=label, extend="both", ticks=ticks, format="{x:g}")
    return figure


def _section(field: xr.DataArray, title: str, subtitle: str, label: str) -> Figure:
    """The mean along x, against y and depth."""
    import cmocean
    from matplotlib.figure import Figure

    mean = field.mean(field.dims[-1:])
    z, y = (mean[name].to_numpy() for name in mean.dims)
    figure = Figure(figsize=(8, 4.2), dpi=200, layout="constrained")
    axes = figure.add_subplot(facecolor=_LAND)
    norm, ticks = _symmetric_scale(mean.to_numpy(), linear=False)
    mesh = axes.pcolormesh(y, -z, mean, cmap=cmocean.cm.balance, norm=norm, rasterized=True)
    axes.set(ylim=(axes.get_ylim()[1], 0), ylabel="depth (m)")
    axes.tick_params(labelsize=9)
    if str(mean.dims[1]).startswith("lat"):
        axes.xaxis.set_major_formatter(lambda lat, _: _degrees(lat, "N", "S"))
    else:
        axes.set(xlabel="y (km)")
        axes.xaxis.set_major_formatter(lambda metres, _: f"{metres / 1e3:g}")
    _set_titles(axes, f"{title}, zonal mean", subtitle)
    figure.colorbar(mesh, label=label, extend="both", ticks=ticks, format="{x:g}")
    return figure


def _set_titles(axes: Axes, title: str, subtitle: str) -> None:
    lines = textwrap.fill(title, int(9 * axes.figure.bbox.width / axes.figure.dpi) - 6)
    axes.set_title(f"{lines}\n", loc="left", fontsize=12, fontweight="bold")
    axes.text(0, 1.02, subtitle, transform=axes.transAxes, fontsize=8.5, va="bottom")


def _degrees(value: float, positive: str, negative: str) -> str:
    side = "" if value in (0, -180) else positive if value > 0 else negative
    return f"{abs(value):g}°{side}"


def _is_global(field: xr.DataArray) -> bool:
    lon = field.coords.get("lon")
    return lon is not None and lon.size > 1 and math.isclose(float(lon[1] - lon[0]) * lon.size, 360)


def _at_centres(field: xr.DataArray, depth: xr.DataArray) -> xr.DataArray:
    """The mean of each cell's wet faces, so that every map has the same coast."""
    values = field.to_numpy()
    for axis in range(2):
        if field.dims[axis] != depth.dims[axis]:
            both = np.ma.masked_invalid([values, np.roll(values, -1, axis)])
            values = both.mean(axis=0).filled(0)
    return depth.copy(data=values).where(depth.notnull())


def _symmetric_scale(values: Any, linear: bool) -> tuple[Any, list[float] | None]:
    """Adjoint fields peak sharply beside the objective, which a linear scale would show alone."""
    from matplotlib.colors import AsinhNorm, Normalize

    usual, strongest = np.nanpercentile(np.abs(values), [75, 99.8])
    if linear or strongest <= _OUTLIER_RATIO * usual or not strongest:
        return Normalize(-(strongest or 1), strongest or 1), None
    width = max(usual, strongest / 300)
    decades = 10.0 ** np.arange(
        math.ceil(math.log10(width / 1.5)), math.floor(math.log10(strongest)) + 1
    )
    return AsinhNorm(width, -strongest, strongest), [*-decades[::-1], 0, *decades]


def _label_axes(axes: Axes, on_sphere: bool, span: float) -> None:
    from matplotlib.ticker import MaxNLocator, MultipleLocator

    axes.tick_params(labelsize=9)
    if not on_sphere:
        axes.set(xlabel="x (km)", ylabel="y (km)")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(lambda metres, _: f"{metres / 1e3:g}")
        return
    for axis, step in ((axes.xaxis, 60), (axes.yaxis, 30)):
        axis.set_major_locator(
            MultipleLocator(step) if span > 180 else MaxNLocator(6, steps=[1, 2, 5, 10])
        )
    axes.xaxis.set_major_formatter(lambda lon, _: _degrees((lon + 180) % 360 - 180, "E", "W"))
    axes.yaxis.set_major_formatter(lambda lat, _: _degrees(lat, "N", "S"))
