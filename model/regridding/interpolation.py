"""Labelled data onto a grid."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from undertow.model.core.locations import CENTER, Location
from undertow.model.core.logs import log
from undertow.model.core.types import Floats, Mask

from . import axes
from .target import TargetGrid
from .weights import CurvilinearWeights, RectilinearWeights, linear_weights, on_unit_sphere

if TYPE_CHECKING:
    import xarray as xr


def regrid(
    data: xr.DataArray, grid: TargetGrid, location: Location = CENTER, *, fill: bool = True
) -> Floats:
    """`data` at a location's points: averaged where it is finer, and linear where it is coarser.

    Missing values are left out of every mean. Wet points that are left with none take the nearest
    value at their level. With `fill=False` they stay NaN, as do points beyond the data.
    """
    place = _place(data, grid)
    values, depths = _layers(data, place, grid)
    if fill and not np.isfinite(values).any():
        raise ValueError(f"{_label(data)} holds only NaN or missing values")
    if place is not None:
        mapper = _Mapper(_label(data), place, grid.whole, location[-2:])
        mapper.check_coverage(everywhere=fill)
        mapped = map(mapper.filled if fill else mapper.measured, values)
        values = np.array([grid.tile.own(layer).copy() for layer in mapped])
    if depths is not None:
        values = _on_levels(values, depths, grid, location, fill)
    return np.array(np.broadcast_to(values if grid.z_faces else values[0], grid.shape))


def cell_means(data: xr.DataArray, grid: TargetGrid) -> Floats:
    """A map averaged over each cell, or interpolated where it is coarser; NaN if all is missing."""
    place = _place(data, grid := grid.whole)
    (values,), _ = _layers(data, place, grid)
    assert place is not None
    mapper = _Mapper(_label(data), place, grid, CENTER)
    mapper.check_coverage(everywhere=True)
    return mapper.means(values)[0]


def _label(data: xr.DataArray) -> str:
    file = f" in {data.attrs['source']}" if "source" in data.attrs else ""
    return f"`{data.name}`{file}" if data.name else "the data"


def _place(data: xr.DataArray, grid: TargetGrid) -> axes.Horizontal | None:
    """None for a profile."""
    is_spherical = grid.is_spherical
    place = axes.horizontal(data, spherical=is_spherical)
    if place is None and not (grid.z_faces and data.squeeze().ndim == 1):
        raise ValueError(
            f"{_label(data)} must have two dimensions with coordinates, "
            f"{' and '.join(grid.axis_names)}, but it has {data.dims}"
        )
    if place is not None and place.is_spherical != is_spherical:
        theirs, ours = ("metres", "degrees") if is_spherical else ("degrees", "metres")
        raise ValueError(f"the coordinates of {_label(data)} are in {theirs}, the grid's in {ours}")
    return place


def _layers(
    data: xr.DataArray, place: axes.Horizontal | None, grid: TargetGrid
) -> tuple[Floats, Floats | None]:
    """The values as `(z, y, x)` from the top down, and their depths if there are several."""
    across = place.dims if place else ()
    others = [name for name in data.dims if name not in across]
    several = [name for name in others if data.sizes[name] > 1]
    if "time" in several:
        raise ValueError(
            f"{_label(data)} has {data.sizes['time']} times: take one with `.isel(time=0)`, their "
            'mean with `.mean("time")`, or all with `time_series`'
        )
    if several and not grid.z_faces:
        raise ValueError(
            f"{_label(data)} has `{several[0]}`, which a map cannot take: choose one index, as in "
            f"`.isel({several[0]}=0)`"
        )
    depths = axes.depths(data, several[0]) if len(several) == 1 else None
    if several and depths is None:
        raise ValueError(
            f"{_label(data)} must have one dimension of height or depth in metres, besides "
            f"{' and '.join(grid.axis_names)}, but it has {data.dims}"
        )
    values = np.asarray(data.variable.transpose(*others, *across), float)
    values = values.reshape(-1, *(values.shape[-2:] if place else (1, 1)))
    return (values, None) if depths is None else (values[depths.argsort()], np.sort(depths))


class _Mapper:
    """Takes maps with the same coordinates to one location of a grid without levels."""

    def __init__(
        self, label: str, place: axes.Horizontal, grid: TargetGrid, location: Location
    ) -> None:
        kind = CurvilinearWeights if place.y.ndim == 2 else RectilinearWeights
        self.label, self.place, self.grid = label, place, grid
        self.weights = kind(place, grid, location)
        self.nodes, self.wet = grid.nodes(location), grid.is_wet(location)

    def check_coverage(self, everywhere: bool) -> None:
        lacking = self.wet & ~self.weights.covered
        if not lacking.any() or (not everywhere and (self.wet & self.weights.covered).any()):
            return
        names, (j, i) = self.grid.axis_names, np.argwhere(lacking)[0]
        spans = " and ".join(
            f"{name} {np.nanmin(nodes):g} to {np.nanmax(nodes):g}"
            for name, nodes in zip(names, self.place[:2], strict=True)
        )
        raise ValueError(
            f"{self.label} does not cover the grid: it spans {spans}, which leaves out "
            f"{lacking.sum()} of its points, as at {names[0]} {self.nodes[0][j]:g}, {names[1]} "
            f"{self.nodes[1][i]:g}. Use data that reaches further, or a grid inside it"
        )

    def means(self, values: Floats) -> tuple[Floats, Floats]:
        """The weighted means of the values that are known, and the weight that those have."""
        known = np.isfinite(values)
        total, weight = self.weights(np.where(known, values, 0)), self.weights(known.astype(float))
        return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0), weight

    def measured(self, values: Floats) -> Floats:
        """Interpolation stops halfway to a missing value, so that gaps keep their size."""
        means, weight = self.means(values)
        is_near = weight >= 0.499 * self.weights(np.ones_like(values))
        return np.where(is_near | self.weights.is_mean, means, np.nan)

    def filled(self, values: Floats) -> Floats:
        means, _ = self.means(values)
        j, i = np.nonzero(self.wet & np.isnan(means))
        known = np.isfinite(values)
        if j.size and known.any():
            from scipy.ndimage import binary_erosion
            from scipy.spatial import KDTree

            y, x = self.place[:2] if self.place.y.ndim == 2 else np.ix_(*self.place[:2])
            y, x = np.broadcast_arrays(y, x)
            known &= np.isfinite(y) & np.isfinite(x)
            rim: Mask = known & ~binary_erosion(known)
            targets = self._points(self.nodes[0][j], self.nodes[1][i])
            means[j, i] = values[rim][KDTree(self._points(y[rim], x[rim])).query(targets)[1]]
            log.debug("filled %d points of %s from the nearest values", j.size, self.label)
        return means

    def _points(self, y: Floats, x: Floats) -> Floats:
        return on_unit_sphere(y, x) if self.place.is_spherical else np.stack([y, x], axis=-1)


def _on_levels(
    maps: Floats, depths: Floats, grid: TargetGrid, location: Location, fill: bool
) -> Floats:
    """If it is filled, a column keeps its nearest value above and below its data."""
    if fill:
        has_data = np.isfinite(maps).any(axis=(1, 2))
        maps, depths = maps[has_data], depths[has_data]
    targets, faces = -grid.nodes(location)[0], -np.array(grid.z_faces)
    weights = linear_weights(depths, targets)
    is_mean = np.zeros(targets.size, bool)
    if grid.place(location)[0] == "center":
        is_mean = ((faces[:-1, None] < depths) & (depths < faces[1:, None])).sum(axis=1) > 1
    for k in np.flatnonzero(is_mean):
        samples = faces[k] + (faces[k + 1] - faces[k]) * (np.arange(100) + 0.5) / 100
        weights[k] = linear_weights(depths, samples).mean(axis=0)
    known = np.isfinite(maps)
    total, weight = (np.tensordot(weights, part, 1) for part in (np.where(known, maps, 0), known))
    if not fill:
        top, bottom = 1.5 * depths[0] - depths[1] / 2, 1.5 * depths[-1] - depths[-2] / 2
        weight[~is_mean & ((targets < top) | (targets > bottom))] = 0
    least = 0 if fill else 0.499
    return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > least)
