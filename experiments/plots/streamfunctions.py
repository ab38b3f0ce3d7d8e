"""`streamfunction` draws a barotropic or an overturning streamfunction with its own contours."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .maps import map_of
from .parts.captions import name_of
from .parts.dimensions import arranged, dimension, format_position
from .parts.plane import nearest
from .sections import section

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def streamfunction(
    field: xr.DataArray,
    result: xr.Dataset | None = None,
    subtitle: str = "",
    *,
    basin: float | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Figure:
    """Draw a streamfunction in colour, with contours that the flow follows.

    The flow goes clockwise around the maxima of the models' streamfunctions.

    Parameters
    ----------
    field : xarray.DataArray
        A `barotropic_streamfunction` on `(y, x)`, or an `overturning_streamfunction` on `(z, y, x)`
        as the ocean model writes it, or any streamfunction on `(z, y)`.
    result : xarray.Dataset, optional
        The dataset that the field came from, as in `map_of`.
    subtitle : str, default ""
        A line of plain text under the title.
    basin : float, optional
        A longitude, or an x in m. The overturning is that of the sea that holds it at each
        latitude, from coast to coast. By default it is summed over all basins.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure 9 cm wide.
    **options
        Arguments for `map_of` or `section`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that holds the map or the section.

    Raises
    ------
    ValueError
        If the field has other dimensions than those, or `basin` is given for one without z and x.
    """
    has_levels = dimension(field, "z") is not None
    if has_levels and dimension(field, "x") and dimension(field, "y"):
        field = _by_basin(arranged(field, "z y x", "z, y and x"), basin)
    elif basin is not None:
        raise ValueError(f"a basin needs z, y and x, but the field has {field.dims}")
    defaults: dict[str, Any] = {"center": 0, "contours": field.assign_attrs(long_name="")}
    if has_levels:
        return section(field, subtitle, result=result, ax=ax, **defaults | options)
    return map_of(field, result, subtitle, ax=ax, **defaults | options)


def _by_basin(field: xr.DataArray, basin: float | None) -> xr.DataArray:
    """Reduce an overturning, which is the same all along each stretch of sea, to `(z, y)`."""
    x, values = field[field.dims[-1]], field.to_numpy()
    result = np.full(values.shape[:2], np.nan)
    for j, is_sea in enumerate(np.isfinite(values).any(axis=0)):
        # On a grid with walls, the two ends of a row are one stretch only if it has no coast.
        numbers = np.cumsum(is_sea & ~np.roll(is_sea, 1))
        if not np.allclose(*values[:, j, [0, -1]].T[:, np.isfinite(values[:, j, [0, -1]]).all(1)]):
            numbers[numbers == 0] = -1
        numbers[numbers == 0] = numbers[-1]
        chosen = is_sea.copy()
        if basin is not None:
            chosen &= np.arange(len(x)) == nearest(x.to_numpy(), np.array(basin), x.name)
        stretches = [
            np.fmax.reduce(values[:, j, is_sea & (numbers == number)], axis=1)
            for number in np.unique(numbers[chosen])
        ]
        if stretches:
            is_known = np.isfinite(stretches).any(axis=0)
            result[is_known, j] = np.nansum(stretches, axis=0)[is_known]
    where = "all basins" if basin is None else f"basin at {format_position(str(x.name), basin)}"
    reduced = field.isel({x.name: 0}, drop=True).copy(data=result)
    return reduced.assign_attrs(long_name=f"{name_of(field)}, {where}")
