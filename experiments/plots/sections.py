"""`section` draws a field against depth, as a vertical section or a profile."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from undertow.model.core.types import Floats

from .style import (
    LAND_COLOUR,
    add_colorbar,
    colour_scale,
    field_title,
    is_gradient,
    label_axis,
    new_figure,
    set_titles,
    units_label,
)

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


def _cell_edges(nodes: Floats) -> Floats:
    """Return the midpoints between nodes, extended by half a cell at each end."""
    padded = np.pad(nodes, 1, "reflect", reflect_type="odd")
    return (padded[:-1] + padded[1:]) / 2


def _level_faces(depths: Floats) -> Floats:
    """Return faces from the surface down that have these centres, or else the midpoints."""
    faces = np.array([*itertools.accumulate(depths, lambda top, mid: 2 * mid - top, initial=0.0)])
    return faces if (np.diff(faces) > 0).all() else _cell_edges(depths)


def section(field: xr.DataArray, subtitle: str = "") -> Figure:
    """Draw a field against depth: a vertical section, or a profile if it has no other axis.

    Parameters
    ----------
    field : xarray.DataArray
        A field of `(z, y)`, `(z, x)` or `(z,)`, with `z` the negative height in m. A horizontal
        axis of length 1 gives a profile. It is labelled and coloured as in `map_of`.
    subtitle : str, default ""
        A line of plain text under the title.

    Returns
    -------
    matplotlib.figure.Figure
        The section or profile, with depth increasing downward.

    Raises
    ------
    ValueError
        If the first dimension is not vertical, or there are more than two.

    Examples
    --------
    >>> import xarray as xr
    >>> from undertow.experiments import plots
    >>> profile = xr.DataArray([20.0, 12.0, 4.0], {"z": [-50.0, -200.0, -650.0]}, name="T")
    >>> plots.section(profile).axes[0].get_ylabel()
    'depth (m)'
    """
    if field.ndim not in (1, 2) or not str(field.dims[0]).startswith("z"):
        raise ValueError(f"this needs z and at most one more axis, but the field has {field.dims}")
    field = field.squeeze(field.dims[1:] if field.shape[1:] == (1,) else ())
    figure = new_figure(8, 4.2)
    axes, depths = figure.add_subplot(), -field[field.dims[0]].to_numpy()
    if field.ndim == 1:
        axes.plot(field, depths, "k.-")
        axes.set(xlabel=units_label(field))
    else:
        along = field[field.dims[1]].to_numpy()
        scale, ticks = colour_scale(field.to_numpy(), allow_log=is_gradient(field))
        mesh = axes.pcolormesh(
            _cell_edges(along), _level_faces(depths), field, rasterized=True, **scale
        )
        add_colorbar(figure, mesh, field, ticks)
        label_axis(axes.xaxis, str(field.dims[1]), np.ptp(along))
        axes.set_facecolor(LAND_COLOUR)
    axes.set(ylim=(axes.get_ylim()[1], 0), ylabel="depth (m)")
    set_titles(axes, field_title(field), subtitle)
    return figure
