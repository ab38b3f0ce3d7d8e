"""A `Layout` puts a stored variable's axes in standard order, and reads any part of it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.kernels import CPU
from undertow.kernels.extend import warn
from undertow.model.core.dates import is_date
from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.grids import LatitudeLongitudeGrid
from undertow.model.regridding import axes, units
from undertow.model.regridding.times import TimeAxis, decode_time_axis, decode_times

if TYPE_CHECKING:
    import xarray as xr

_BYTES_PER_VALUE = 32  # float64, and the copies that are made on the way
_MAX_RUNS = 4


@dataclass(frozen=True)
class Layout:
    """The standard axes of a variable, and where their points are stored.

    `dims` maps each standard dimension, in order, to the stored one. `table` has the standard
    coordinates, and a variable `index_DIM` with the stored index of each point along a dimension.
    """

    dims: Mapping[str, Hashable]
    table: xr.Dataset
    label: str

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of points along each standard dimension."""
        return tuple(self.table.sizes[name] for name in self.dims)

    @property
    def bytes_to_read(self) -> int:
        """The memory that reading all the points takes."""
        return math.prod(self.shape) * _BYTES_PER_VALUE

    def isel(self, indices: Mapping[str, Any]) -> Layout:
        """Return the layout of some of the points, given by slices or arrays of indices."""
        return Layout(self.dims, self.table.isel(indices), self.label)

    def read(self, variable: xr.Variable) -> Any:
        """Read these points of a variable. It is repeated along the dimensions that it lacks."""
        if self.bytes_to_read > (memory := CPU().capacity()):
            raise InputFileError(
                f"{self.label} needs {self.bytes_to_read / 1e9:.0f} GB to read, and this machine "
                f"has {memory / 1e9:.0f} GB; choose a part with longitude=, latitude= or time="
            )
        indices = {old: self.table[f"index_{new}"].to_numpy() for new, old in self.dims.items()}
        variable = variable.isel({name: 0 for name in variable.dims if name not in indices})
        distinct = {name: np.unique(indices[name], return_inverse=True) for name in variable.dims}
        loaded = _read_runs(variable, {name: pair[0] for name, pair in distinct.items()})
        ordered = loaded.isel({name: pair[1] for name, pair in distinct.items()})
        return ordered.set_dims(dict(zip(indices, self.shape, strict=True))).to_numpy()

    def cut(self, longitude: Any, latitude: Any, time: Any) -> Layout:
        """Return the layout of the points that enclose a region and a period."""
        layout = self if time is None else self._cut_period(*time)
        if longitude is None and latitude is None:
            return layout
        if "lat" not in self.table.coords:
            raise InputFileError(f"{self.label} is on a plane, so it has no longitude or latitude")
        (west, east), (south, north) = longitude or (0, 360), latitude or (-90, 90)
        lat, lon = self.table.lat.to_numpy(), self.table.lon.to_numpy()
        width = east - west if east >= west else (east - west) % 360
        # Reach one point further, so that the region's edges can be interpolated.
        dy, dx = (0.999 * _largest_step(nodes) for nodes in (lat, lon))
        rows = (south - dy <= lat) & (lat <= north + dy)
        columns = (lon - west + dx) % 360 <= width + 2 * dx
        if lat.ndim == 2:
            rows, columns = (_span((rows & columns).any(axis=n)) for n in (1, 0))
        if not (rows.any() and columns.any()):
            raise InputFileError(
                f"{self.label} spans lat {np.nanmin(lat):g} to {np.nanmax(lat):g} and lon "
                f"{np.nanmin(lon):g} to {np.nanmax(lon):g}, which misses lat {south:g} to "
                f"{north:g} and lon {west:g} to {east:g}"
            )
        layout = layout.isel(dict(zip([*self.dims][-2:], (rows, columns), strict=True)))
        if lat.ndim == 2:
            return layout
        nodes, order = axes.ordered_longitudes(lon[columns])
        table = layout.table.isel(lon=order).assign_coords(lon=("lon", nodes, self.table.lon.attrs))
        return Layout(self.dims, table, self.label)

    def _cut_period(self, *ends: Any) -> Layout:
        if "time" not in self.table.indexes:
            raise InputFileError(f"{self.label} has no times to choose from")
        times = decode_times(self.table.time.to_numpy(), self.table.time.attrs, self.label)
        assert times is not None
        if times.period:
            return self
        seconds, epoch = times.seconds, times.epoch
        if any(map(is_date, ends)) and epoch is None:
            raise InputFileError(f"{self.label} has no dates, so give its period in seconds")
        try:
            first, last = (epoch.seconds_at(end) if epoch and is_date(end) else end for end in ends)
        except ValueError as error:
            raise InputFileError(f"cannot choose a period of {self.label}: {error}") from None
        if not seconds[0] - times.margin <= last >= first <= seconds[-1] + times.margin:
            describe = epoch.describe if epoch else "{:g} to {:g} s".format
            raise InputFileError(
                f"{self.label} runs from {describe(seconds[0], seconds[-1])}, which misses "
                f"{describe(first, last)}"
            )
        start = max(int(np.searchsorted(seconds, first, "right")) - 1, 0)
        kept = slice(start, int(np.searchsorted(seconds, last)) + 1)
        times = times._replace(seconds=seconds[kept]).from_first()
        coordinate = "time", times.seconds, times.attributes
        return Layout(
            self.dims, self.table.isel(time=kept).assign_coords(time=coordinate), self.label
        )


def _largest_step(degrees: Any) -> float:
    """Return the largest step between neighbours, or a typical large one on a curvilinear grid."""
    steps = np.concatenate([np.diff(degrees, axis=n).ravel() for n in range(degrees.ndim)])
    steps = np.abs((steps[np.isfinite(steps)] + 180) % 360 - 180)
    if not steps.size:
        return 0.0
    return float(steps.max() if degrees.ndim == 1 else 2 * np.percentile(steps, 95))


def _span(mask: Any) -> Any:
    """Return a mask that is true from the first true entry to the last."""
    return np.logical_or.accumulate(mask) & np.logical_or.accumulate(mask[::-1])[::-1]


def _read_runs(variable: xr.Variable, indices: dict[Hashable, Any]) -> xr.Variable:
    """Load increasing indices as a few slices, which is much faster than one index at a time."""
    import xarray as xr

    if not indices:
        return variable.compute()
    name, *others = indices
    runs = np.split(indices[name], np.flatnonzero(np.diff(indices[name]) > 1) + 1)
    keys = [slice(r[0], r[-1] + 1) for r in runs] if len(runs) <= _MAX_RUNS else [indices[name]]
    parts = [_read_runs(variable.isel({name: k}), {n: indices[n] for n in others}) for k in keys]
    return parts[0] if len(parts) == 1 else xr.Variable.concat(parts, str(name))


def find_layout(stored: xr.DataArray, dataset: xr.Dataset, label: str) -> Layout:
    """Identify a variable's axes, and sort their points. No values are read."""
    import xarray as xr

    horizontal = axes.horizontal(stored, dataset.variables)
    assert horizontal is not None
    latitude = float(np.nanmean(np.abs(horizontal.y))) if horizontal.is_spherical else 45.0
    names, coordinates, indices = _map_coordinates(horizontal, label)
    dims: dict[str, Hashable] = {}
    for dimension in (name for name in stored.dims if name not in horizontal.dims):
        if stored.sizes[dimension] == 1:
            log.info("%s has one `%s`, which is dropped", label, dimension)
            depths = axes.depths(stored, dimension, dataset.variables, latitude)
            if depths is not None and depths[0] > 0 and "height" not in str(dimension):
                coordinates["z"] = (), -depths[0], {"units": "m", "positive": "up"}
            continue
        axis, nodes, attributes = _identify_axis(stored, dimension, dataset, latitude, label)
        if axis in dims:
            raise InputFileError(f"{label} has both `{dims[axis]}` and `{dimension}` as {axis}")
        dims[axis] = dimension
        if nodes is not None:
            order = indices[axis] = np.unique(-nodes if axis == "z" else nodes, True)[1]
            coordinates[axis] = axis, nodes[order], attributes
            if repeats := nodes.size - order.size:
                warn(
                    f"{label} repeats {repeats} values of `{dimension}`; the first of each is used"
                )
    if "time" not in dims and (date := _lone_date(stored, dataset, label)):
        coordinates["time"] = (), 0.0, date
    dims = dict(sorted(dims.items(), key=lambda item: item[0] != "time"))
    dims |= zip(names, horizontal.dims, strict=True)
    variables = {
        f"index_{new}": (new, indices.get(new, np.arange(stored.sizes[old])))
        for new, old in dims.items()
    }
    return Layout(dims, xr.Dataset(variables, coordinates), label)


def _lone_date(stored: xr.DataArray, dataset: xr.Dataset, label: str) -> dict[str, Any] | None:
    """Return the attributes of a time axis for a variable's only record, if that has a date."""
    for name, coordinate in stored.coords.items():
        is_time = axes.is_named("time", name) and "reference" not in str(name)
        if is_time and coordinate.size == 1 and not coordinate.isnull():
            axis = coordinate.variable.squeeze().set_dims("time")
            times = decode_time_axis(axis, str(name), dataset.variables, label)
            if times and times.epoch and not times.period:
                return times.from_first().attributes
    return None


def _identify_axis(
    stored: xr.DataArray, dimension: Hashable, dataset: xr.Dataset, latitude: float, label: str
) -> tuple[str, Any, dict[str, Any]]:
    """Return whether a dimension is "time", "z" or "pressure", with its nodes and attributes."""
    import xarray as xr

    if (depths := axes.depths(stored, dimension, dataset.variables, latitude)) is not None:
        return "z", 0 - depths, {"units": "m", "positive": "up"}
    levels = axes.along("z", stored, dimension, dataset.variables)
    if levels is not None and (scale := units.factor(levels.attrs.get("units", ""), "hPa")):
        return "pressure", levels.to_numpy() * scale, {"units": "hPa", "positive": "down"}
    axis = axes.along("time", stored, dimension, dataset.variables)
    if axis is None and not axes.is_named("time", dimension):
        raise InputFileError(
            f"{label} has the dimension `{dimension}`, which is neither time nor a depth or a "
            "pressure; open it with xarray, and pass one index of that dimension"
        )
    if axis is None:
        axis = xr.Variable(dimension, np.arange(stored.sizes[dimension]))
    times: TimeAxis | None = decode_time_axis(axis, str(dimension), dataset.variables, label)
    if times is None:
        log.info("the times of %s are in unknown units, and are left out", label)
        return "time", None, {}
    times = times.from_first()
    if times.epoch and not times.period:
        log.info("time 0 of %s is its first record, at %s", label, times.epoch.date)
    return "time", times.seconds, times.attributes


def _map_coordinates(
    horizontal: axes.Horizontal, label: str
) -> tuple[tuple[str, str], dict[str, Any], dict[str, Any]]:
    """Return the two horizontal dimensions' names, coordinates, and indices that sort them."""
    if horizontal.is_guessed:
        log.info(
            "taking x and y of %s as %s", label, "degrees" if horizontal.is_spherical else "metres"
        )
    north, east = LatitudeLongitudeGrid.axis_attributes
    if horizontal.y.ndim == 2:
        names = "j", "i"
        return (
            names,
            {"lat": (names, horizontal.y, north), "lon": (names, horizontal.x % 360, east)},
            {},
        )
    y, rows = axes.ordered(horizontal.y)
    x, columns = (axes.ordered_longitudes if horizontal.is_spherical else axes.ordered)(
        horizontal.x
    )
    if repeats := horizontal.x.size - x.size:
        log.info("%s repeats %d of its columns, which are dropped", label, repeats)
    names = ("lat", "lon") if horizontal.is_spherical else ("y", "x")
    attributes = (north, east) if horizontal.is_spherical else ({"units": "m"},) * 2
    coordinates = {n: (n, *rest) for n, *rest in zip(names, (y, x), attributes, strict=True)}
    return names, coordinates, dict(zip(names, (rows, columns), strict=True))
