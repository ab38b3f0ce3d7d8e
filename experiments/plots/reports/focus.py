"""Find the region and the level in which a gradient matters, for the standard figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from undertow.experiments.plots.parts.dimensions import dimension, is_periodic
from undertow.experiments.plots.parts.projections import Extent
from undertow.experiments.plots.parts.reductions import zonal_mean

if TYPE_CHECKING:
    import xarray as xr

_LEFT_OUT = 0.004  # the part of a map's sum of squares that may lie beyond each side of the view
_LEAST_KEPT = 0.25  # of a field's magnitude, for its zonal mean to be worth showing
_MARGIN = 10  # around the view, in degrees
_WIDEST, _TALLEST = 240, 100  # a larger view than this, in degrees, is not worth cropping


def region_of_interest(*fields: xr.DataArray) -> Extent | None:
    """Return the part of the globe that holds nearly all of each map, unless that is most of it.

    The fields end in the dimensions y and x of one grid, whose staggering is ignored.
    """
    latitudes, longitudes = (fields[0][name].to_numpy() for name in fields[0].dims[-2:])
    if not str(fields[0].dims[-1]).startswith("lon") or not is_periodic(longitudes):
        return None
    maps = np.concatenate([field.to_numpy().reshape(-1, *field.shape[-2:]) for field in fields])
    squares = np.nan_to_num(maps.astype(float)) ** 2
    if not (squares := squares[squares.any(axis=(1, 2))]).size:
        return None
    shares = squares / squares.sum(axis=(1, 2), keepdims=True)
    # Cut the globe open opposite the peak.
    order = np.roll(np.arange(len(longitudes)), len(longitudes) // 2 - shares.sum((0, 1)).argmax())
    eastward = np.unwrap(longitudes[order], period=360)
    west, east = _limits(eastward, shares.sum(axis=1)[:, order])
    south, north = np.clip(_limits(latitudes, shares.sum(axis=2)), latitudes[0], latitudes[-1])
    if east - west <= _WIDEST:
        return west, east, south, north
    return None if north - south > _TALLEST else (eastward[0], eastward[0] + 360, south, north)


def _limits(nodes: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """Return the range of rising nodes that holds nearly all of each row of shares."""
    running = shares.cumsum(axis=1)
    first, last = ((running < level).sum(axis=1) for level in (_LEFT_OUT, 1 - _LEFT_OUT))
    return nodes[first.min()] - _MARGIN, nodes[last.max()] + _MARGIN


def vertical_view(field: xr.DataArray) -> xr.DataArray:
    """Return a field's zonal mean or, if a wave would cancel in that, its strongest row."""
    kept, whole = (float(abs(zonal_mean(each)).sum()) for each in (field, abs(field)))
    return zonal_mean(field) if kept >= _LEAST_KEPT * whole else strongest_row(field)


def strongest_row(field: xr.DataArray) -> xr.DataArray:
    """Select the strongest row. If it circles the globe, put its peak in the middle."""
    row = strongest(field, "y")
    x = row[row.dims[-1]]
    if not str(x.name).startswith("lon") or not is_periodic(x.to_numpy()):
        return row
    west = float(strongest(row, "x")[x.name]) - 180
    return row.assign_coords({x.name: (x.to_numpy() - west) % 360 + west})


def strongest(field: xr.DataArray, kind: str) -> xr.DataArray:
    """Select along "z", "y" or "x", if the field has it, where its sum of squares is greatest."""
    if (name := dimension(field, kind)) is None:
        return field
    squares = (field.astype(float) ** 2).sum([other for other in field.dims if other != name])
    return field.isel({name: squares.to_numpy().argmax()})
