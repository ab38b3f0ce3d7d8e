"""Figures against depth."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from undertow.model.core.types import Floats

from .style import (
    LAND,
    add_bar,
    colours,
    is_gradient,
    label_axis,
    label_of,
    new_figure,
    set_titles,
    title_of,
)

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


def _between(nodes: Floats) -> Floats:
    padded = np.pad(nodes, 1, "reflect", reflect_type="odd")
    return (padded[:-1] + padded[1:]) / 2


def _faces(depths: Floats) -> Floats:
    """Of levels that start at the surface and have these centres, if there are such."""
    faces = np.array([*itertools.accumulate(depths, lambda top, mid: 2 * mid - top, initial=0.0)])
    return faces if (np.diff(faces) > 0).all() else _between(depths)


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
        axes.set(xlabel=label_of(field))
    else:
        along = field[field.dims[1]].to_numpy()
        scale, ticks = colours(field.to_numpy(), may_be_log=is_gradient(field))
        mesh = axes.pcolormesh(_between(along), _faces(depths), field, rasterized=True, **scale)
        add_bar(figure, mesh, field, ticks)
        label_axis(axes.xaxis, str(field.dims[1]), np.ptp(along))
        axes.set_facecolor(LAND)
    axes.set(ylim=(axes.get_ylim()[1], 0), ylabel="depth (m)")
    set_titles(axes, title_of(field), subtitle)
    return figure
