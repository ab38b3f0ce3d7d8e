"""Figures against depth."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .maps import add_bar, is_gradient, title_of
from .style import LAND, colours, label_axis, new_figure, set_titles, typeset

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


def section(field: xr.DataArray, subtitle: str = "") -> Figure:
    """A field against depth and one horizontal axis; with no other axis, a profile."""
    if field.ndim not in (1, 2) or not str(field.dims[0]).startswith("z"):
        raise ValueError(f"this needs z and at most one more axis, but there is {field.dims}")
    field, figure = (
        field.squeeze(field.dims[1:] if field.shape[1:] == (1,) else ()),
        new_figure(8, 4.2),
    )
    axes, depths = figure.add_subplot(), -field[field.dims[0]].to_numpy()
    if field.ndim == 1:
        axes.plot(field, depths, "k.-")
        axes.set(xlabel=field.attrs.get("label") or typeset(field.attrs.get("units", "")))
    else:
        along = field[field.dims[1]].to_numpy()
        scale, ticks = colours(field.to_numpy(), may_be_log=is_gradient(field))
        add_bar(
            figure, axes.pcolormesh(along, depths, field, rasterized=True, **scale), field, ticks
        )
        label_axis(axes.xaxis, str(field.dims[1]), np.ptp(along))
        axes.set_facecolor(LAND)
    axes.set(ylim=(axes.get_ylim()[1], 0), ylabel="depth (m)")
    set_titles(axes, title_of(field), subtitle)
    return figure
