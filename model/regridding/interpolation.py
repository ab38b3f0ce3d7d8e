"""Regridding of xarray data onto a model's grid: first horizontally, and then in depth."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from undertow.model.core.locations import CENTER, Location
from undertow.model.core.logs import log
from undertow.model.core.types import Floats, Mask

from . import axes, units
from .target import TargetGrid
from .weights import CurvilinearWeights, RectilinearWeights, linear_weights, on_unit_sphere

if TYPE_CHECKING:
    import xarray as xr


def regrid(
    data: xr.DataArray, grid: TargetGrid, location: Location = CENTER, *, fill: bool = True
) -> Floats:
    """Regrid labelled data onto the points of a grid.

    The data is averaged over each cell where it is finer than the grid, and interpolated linearly
    where it is coarser. Missing values are left out, so land does not leak into the sea.
    `Field.set`, and so every input of a model, calls this function for a `DataArray`.

    Parameters
    ----------
    data : xarray.DataArray
        A map, a map at several depths, or a vertical profile. The last two need a grid with
        levels. The dimensions may come in any order, and coordinates are recognised by their CF
        attributes or their names. Horizontal ones are degrees (1-D or 2-D) for a grid on a sphere,
        and lengths for a `RectilinearGrid`. The values are not converted to other units.
    grid : Grid
        The grid to regrid onto.
    location : tuple of str, default CENTER
        The points in each cell: `CENTER`, `U_FACE`, `V_FACE`, `W_FACE` or `CORNER`.
    fill : bool, default True
        Give a wet point with no data the nearest known value at its depth, and extend the top and
        bottom levels of the data up and down. If False, such points are NaN, as are points
        beyond the horizontal extent of the data.

    Returns
    -------
    numpy.ndarray
        Float64 values of shape `grid.shape`, which is `(ny, nx)` or `(nz, ny, nx)`. A map is
        repeated on every level. Land is not masked, and may be NaN. On a distributed grid, the
        values are those of this rank's tile.

    Raises
    ------
    ValueError
        If the coordinates cannot be found or do not suit the grid, if the data has several times,
        or if it covers none of the wet points. With `fill=True`, also if it does not cover all of
        them, or holds only missing values.

    See Also
    --------
    cell_means : Average a map over the cells of the whole grid, without filling gaps.

    Examples
    --------
    >>> import xarray as xr
    >>> from undertow.kernels import CPU
    >>> from undertow.model import RectilinearGrid, regrid
    >>> grid = RectilinearGrid(CPU(), (1, 4), x=(0, 4), y=(0, 1))
    >>> data = xr.DataArray([[0.0, 8.0]], {"y": [0.5], "x": [0.0, 4.0]})
    >>> regrid(data, grid)
    array([[1., 3., 5., 7.]])
    """
    source = _source_coordinates(data, grid)
    values, depths = _split_into_layers(data, source, grid)
    if fill and not np.isfinite(values).any():
        raise ValueError(f"{_label(data)} holds only NaN or missing values")
    if source is not None:
        regridder = _HorizontalRegridder(_label(data), source, grid.whole, location[-2:])
        regridder.check_coverage(everywhere=fill)
        mapped = map(regridder.regrid_and_fill if fill else regridder.regrid_with_gaps, values)
        values = np.array([grid.tile.own(layer).copy() for layer in mapped])
    if depths is not None:
        values = _regrid_vertically(values, depths, grid, location, fill)
    return np.array(np.broadcast_to(values if grid.z_faces else values[0], grid.shape))


def cell_means(data: xr.DataArray, grid: TargetGrid) -> Floats:
    """Average a map over each cell of a grid, without filling gaps.

    Use this to derive a land mask or a depth from finer data. Where the map is coarser than the
    grid, it is interpolated linearly. Missing values are left out of each mean.

    Parameters
    ----------
    data : xarray.DataArray
        A map with horizontal coordinates, as for `regrid`.
    grid : Grid
        The grid whose cells to average over. Its levels are ignored.

    Returns
    -------
    numpy.ndarray
        Float64 means of shape `(ny, nx)`, which are NaN where all the data is missing. They cover
        the whole grid, even if it is distributed.

    Raises
    ------
    ValueError
        If the data is not a single map, if its coordinates do not suit the grid, or if it does not
        cover every wet cell.

    Examples
    --------
    >>> import xarray as xr
    >>> from undertow.kernels import CPU
    >>> from undertow.model import RectilinearGrid, cell_means
    >>> grid = RectilinearGrid(CPU(), (1, 2), x=(0, 4), y=(0, 1))
    >>> data = xr.DataArray([[1.0, 3.0, 5.0, 7.0]], {"y": [0.5], "x": [0.5, 1.5, 2.5, 3.5]})
    >>> cell_means(data, grid)
    array([[2., 6.]])
    """
    grid = grid.whole
    source = _source_coordinates(data, grid)
    (values,), _ = _split_into_layers(data, source, grid)
    assert source is not None
    regridder = _HorizontalRegridder(_label(data), source, grid, CENTER)
    regridder.check_coverage(everywhere=True)
    return regridder.means(values)[0]


def _label(data: xr.DataArray) -> str:
    """Return how messages refer to the data: by its name and file, if it has them."""
    file = f" in {data.attrs['source']}" if "source" in data.attrs else ""
    return f"`{data.name}`{file}" if data.name else "the data"


def _source_coordinates(data: xr.DataArray, grid: TargetGrid) -> axes.Horizontal | None:
    """Return the horizontal coordinates of the data, or None if it is a vertical profile."""
    is_spherical = grid.is_spherical
    source = axes.horizontal(data, spherical=is_spherical)
    if source is None and not (grid.z_faces and data.squeeze().ndim == 1):
        raise ValueError(
            f"{_label(data)} must have two dimensions with coordinates, "
            f"{' and '.join(grid.axis_names)}, but it has {data.dims}"
        )
    if source is not None and source.is_spherical != is_spherical:
        data_units, grid_units = ("metres", "degrees") if is_spherical else ("degrees", "metres")
        raise ValueError(
            f"the coordinates of {_label(data)} are in {data_units}, the grid's in {grid_units}"
        )
    return source


def _split_into_layers(
    data: xr.DataArray, source: axes.Horizontal | None, grid: TargetGrid
) -> tuple[Floats, Floats | None]:
    """Return the values as `(z, y, x)` from the top down, and their depths if there are several."""
    horizontal_dims = source.dims if source else ()
    others = [name for name in data.dims if name not in horizontal_dims]
    extra_dims = [name for name in others if data.sizes[name] > 1]
    if "time" in extra_dims:
        raise ValueError(
            f"{_label(data)} has {data.sizes['time']} times: take one with `.isel(time=0)`, their "
            'mean with `.mean("time")`, or all with `time_series`'
        )
    if extra_dims and not grid.z_faces:
        raise ValueError(
            f"{_label(data)} has the dimension `{extra_dims[0]}`, but the grid has no levels: "
            f"choose one index, as in `.isel({extra_dims[0]}=0)`"
        )
    latitude = float(np.mean(grid.bounds[0])) if grid.is_spherical else 45.0
    depths = axes.depths(data, extra_dims[0], None, latitude) if len(extra_dims) == 1 else None
    if extra_dims and grid.vertical.name != "z":
        depths = _levels_in_the_air(data, extra_dims, grid)
    if extra_dims and depths is None:
        raise ValueError(
            f"{_label(data)} must have one dimension of height or depth in metres, besides "
            f"{' and '.join(grid.axis_names)}, but it has {data.dims}"
        )
    values = np.asarray(data.variable.transpose(*others, *horizontal_dims), float)
    values = values.reshape(-1, *(values.shape[-2:] if source else (1, 1)))
    return (values, None) if depths is None else (values[depths.argsort()], np.sort(depths))


def _levels_in_the_air(data: xr.DataArray, dimensions: list[Hashable], grid: TargetGrid) -> Floats:
    """Return the levels of some data in an atmosphere's vertical coordinate."""
    wanted, levels = grid.vertical.name, data[dimensions[0]]
    if dimensions == [wanted] == ["sigma"] and wanted in data.coords:
        return np.asarray(levels, float)
    scale = units.factor(levels.attrs.get("units", ""), "Pa")
    if wanted == "pressure" and scale and len(dimensions) == 1:
        return np.asarray(levels * scale, float)
    kind = "the coordinate `sigma`" if wanted == "sigma" else "a pressure that declares its units"
    hint = (
        ". A model's `set` also takes pressure levels that declare units"
        if wanted == "sigma"
        else ""
    )
    raise ValueError(
        f"{_label(data)} must have {kind}, besides lat and lon, but it has {data.dims}{hint}"
    )


class _HorizontalRegridder:
    """A regridder takes maps with the same coordinates to one location of a surface grid."""

    def __init__(
        self, label: str, source: axes.Horizontal, grid: TargetGrid, location: Location
    ) -> None:
        kind = CurvilinearWeights if source.y.ndim == 2 else RectilinearWeights
        self.label, self.source, self.grid = label, source, grid
        self.weights = kind(source, grid, location)
        self.nodes, self.wet = grid.nodes(location), grid.is_wet(location)

    def check_coverage(self, everywhere: bool) -> None:
        """Raise unless the source covers every wet point, or at least one if not `everywhere`."""
        uncovered = self.wet & ~self.weights.covered
        if not uncovered.any() or (not everywhere and (self.wet & self.weights.covered).any()):
            return
        names, (j, i) = self.grid.axis_names, np.argwhere(uncovered)[0]
        spans = " and ".join(
            f"{name} {np.nanmin(nodes):g} to {np.nanmax(nodes):g}"
            for name, nodes in zip(names, self.source[:2], strict=True)
        )
        raise ValueError(
            f"{self.label} does not cover the grid: it spans {spans}, which leaves out "
            f"{uncovered.sum()} of its points, as at {names[0]} {self.nodes[0][j]:g}, {names[1]} "
            f"{self.nodes[1][i]:g}. Use data that reaches further, or a grid inside it"
        )

    def means(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the weighted means of the finite values, and the total weight of those values."""
        known = np.isfinite(values)
        total, weight = self.weights(np.where(known, values, 0)), self.weights(known.astype(float))
        return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0), weight

    def regrid_with_gaps(self, values: Floats) -> Floats:
        """Regrid a map. Interpolation stops halfway to a missing value, so gaps keep their size."""
        means, weight = self.means(values)
        is_near = weight >= 0.499 * self.weights(np.ones_like(values))
        return np.where(is_near | self.weights.is_mean, means, np.nan)

    def regrid_and_fill(self, values: Floats) -> Floats:
        """Regrid a map, and give each wet point that has no data the nearest known value."""
        means, _ = self.means(values)
        j, i = np.nonzero(self.wet & np.isnan(means))
        known = np.isfinite(values)
        if j.size and known.any():
            from scipy.ndimage import binary_erosion
            from scipy.spatial import KDTree

            y, x = self.source[:2] if self.source.y.ndim == 2 else np.ix_(*self.source[:2])
            y, x = np.broadcast_arrays(y, x)
            known &= np.isfinite(y) & np.isfinite(x)
            # Only the edge of the known region can be nearest to a gap.
            boundary: Mask = known & ~binary_erosion(known)
            targets = self._cartesian_points(self.nodes[0][j], self.nodes[1][i])
            tree = KDTree(self._cartesian_points(y[boundary], x[boundary]))
            _, nearest = tree.query(targets)
            means[j, i] = values[boundary][nearest]
            log.debug("filled %d points of %s from the nearest values", j.size, self.label)
        return means

    def _cartesian_points(self, y: Floats, x: Floats) -> Floats:
        return on_unit_sphere(y, x) if self.source.is_spherical else np.stack([y, x], axis=-1)


def _regrid_vertically(
    maps: Floats, depths: Floats, grid: TargetGrid, location: Location, fill: bool
) -> Floats:
    """Regrid maps at increasing `depths` to the levels of the grid.

    A level of the sea that spans several depths takes their mean, and the others are interpolated.
    With `fill`, a column keeps its nearest value above and below its data.
    """
    if fill:
        has_data = np.isfinite(maps).any(axis=(1, 2))
        maps, depths = maps[has_data], depths[has_data]
    targets, faces = np.abs(grid.nodes(location)[0]), np.abs(grid.z_faces)
    weights = linear_weights(depths, targets)
    is_mean = np.zeros(targets.size, bool)
    if grid.place(location)[0] == "center" and grid.vertical.name == "z":
        is_mean = ((faces[:-1, None] < depths) & (depths < faces[1:, None])).sum(axis=1) > 1
    for k in np.flatnonzero(is_mean):
        samples = faces[k] + (faces[k + 1] - faces[k]) * (np.arange(100) + 0.5) / 100
        weights[k] = linear_weights(depths, samples).mean(axis=0)
    known = np.isfinite(maps)
    total, weight = (np.tensordot(weights, part, 1) for part in (np.where(known, maps, 0), known))
    if not fill:
        top, bottom = 1.5 * depths[0] - depths[1] / 2, 1.5 * depths[-1] - depths[-2] / 2
        weight[~is_mean & ((targets < top) | (targets > bottom))] = 0
    min_weight = 0 if fill else 0.499
    return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > min_weight)
