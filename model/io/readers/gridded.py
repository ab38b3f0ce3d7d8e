"""The one reader of gridded fields."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.kernels import CPU
from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.grids import LatitudeLongitudeGrid
from undertow.model.io.files import PathSpec, Source, open_netcdf
from undertow.model.regridding import axes

from .choosing import chosen
from .gaps import without_markers, without_zeros_for_land
from .quantities import QUANTITIES, Quantity, converted, quantity_named
from .relief import as_depth, as_orography
from .times import in_seconds

if TYPE_CHECKING:
    import xarray as xr

_BYTES_PER_VALUE = 32  # float64, and the copies that are made on the way


def read_field(source: PathSpec, quantity: str | None = None) -> xr.DataArray:
    """A variable of a NetCDF file, `FILE` or `FILE:VARIABLE`, as `([time,] [z,] lat, lon)`.

    A `quantity` picks the variable, and gives it the model's units and sign: "depth", "orography",
    "temperature", "salinity", "heat_flux", "freshwater_flux", "sea_level", "u", "v", "taux" or
    "tauy". Longitudes run from 0 to 360, except that a region across Greenwich is negative to the
    west of it. Whatever is assumed is logged.
    """
    return read(Source.parse(source), None if quantity is None else quantity_named(quantity))


def read_depth(source: PathSpec) -> xr.DataArray:
    """The depth of the sea in metres, 0 on land, from a file of depth or of elevation."""
    return read_field(source, "depth")


def read(source: Source, quantity: Quantity | None) -> xr.DataArray:
    # xarray warns of each oddity that it gets past, such as two fill values.
    with warnings.catch_warnings(action="ignore"), open_netcdf(source.path) as dataset:
        dataset = _with_scalar_position_as_map(dataset)
        stored = chosen(dataset, source, quantity)
        name, label = str(stored.name), f"`{stored.name}` in {source.path.name}"
        _check_size(stored, label)
        data = _arranged(stored, dataset, label)

    values = without_markers(data.to_numpy(), label)
    if np.isnan(values).all():
        raise InputFileError(f"{label} holds only NaN or missing values")
    kept = {k: v for k, v in stored.attrs.items() if k in ("units", "long_name", "standard_name")}
    if quantity in (QUANTITIES["temperature"], QUANTITIES["salinity"]):
        values = without_zeros_for_land(values, label)
    if quantity is not None:
        values = converted(values, quantity, name, stored.attrs, source)
        kept = {"units": quantity.units, "long_name": quantity.meaning}
    for kind, interpret in (("depth", as_depth), ("orography", as_orography)):
        if quantity is QUANTITIES[kind]:
            if data.ndim > 2:
                data, values = _one_map(data, values, label)
            values, kept["long_name"] = interpret(values, name, stored.attrs, source), kind
    if share := np.isnan(values).mean():
        log.info("%.3g%% of %s is missing, as land or gaps", 100 * share, label)
    return data.copy(data=values).rename(name).assign_attrs(kept, source=str(source.path))


def _one_map(data: xr.DataArray, values: Any, label: str) -> tuple[xr.DataArray, Any]:
    """Reanalyses repeat their relief at every time."""
    first = (0,) * (data.ndim - 2)
    if not np.allclose(values, values[first], equal_nan=True):
        raise InputFileError(
            f"{label} varies with {data.dims[0]}, so it is not a map of relief; name another "
            "variable with FILE:VARIABLE, or save one record of it"
        )
    return data[first].drop_vars(data.dims[:-2], errors="ignore"), values[first]


def _with_scalar_position_as_map(dataset: xr.Dataset) -> xr.Dataset:
    """A station's profile or record becomes a map of one point."""
    positions = [n for n, v in dataset.variables.items() if axes.is_position(n, v.attrs)]
    if len(positions) != 2 or any(dataset[name].ndim for name in positions):
        return dataset
    return dataset.set_coords(positions).expand_dims(positions)


def _check_size(data: xr.DataArray, label: str) -> None:
    needed = data.size * _BYTES_PER_VALUE
    if needed > (memory := CPU().capacity()):
        raise InputFileError(
            f"{label} needs {needed / 1e9:.0f} GB to read, and this machine has "
            f"{memory / 1e9:.0f} GB; cut out a region or some times, or coarsen it first"
        )


def _arranged(stored: xr.DataArray, dataset: xr.Dataset, label: str) -> xr.DataArray:
    """With the standard dimensions in the standard order, and each coordinate in order."""
    import xarray as xr

    place = axes.horizontal(stored, dataset.variables)
    assert place is not None
    others = [name for name in stored.dims if name not in place.dims]
    found: dict[str, tuple[Hashable, Any]] = {}
    for dimension in others:
        if stored.sizes[dimension] == 1:
            log.info("%s has one `%s`, which is dropped", label, dimension)
            continue
        axis, coordinate = _time_or_z(stored, dimension, dataset, label)
        if axis in found:
            raise InputFileError(f"{label} has both `{found[axis][0]}` and `{dimension}` as {axis}")
        found[axis] = dimension, coordinate

    leading = sorted(found)
    variable = stored.variable.load().squeeze([n for n in others if stored.sizes[n] == 1])
    values = variable.transpose(*(found[axis][0] for axis in leading), *place.dims).to_numpy()
    names, coordinates, picks = _map_coordinates(place, label)
    for axis in leading:
        if found[axis][1] is not None:
            nodes, attributes = found[axis][1]
            order = np.unique(np.abs(nodes), return_index=True)[1]
            coordinates[axis], picks[axis] = (axis, nodes[order], attributes), order
    picked = xr.Variable((*leading, *names), values).isel(picks)
    return xr.DataArray(picked.astype(float), coordinates)


def _time_or_z(
    stored: xr.DataArray, dimension: Hashable, dataset: xr.Dataset, label: str
) -> tuple[str, Any]:
    """Which axis a dimension is, and its nodes and their attributes if they are known."""
    import xarray as xr

    if (depths := axes.depths(stored, dimension, dataset.variables)) is not None:
        return "z", (0 - depths, {"units": "m", "positive": "up"})
    line = axes.along("time", stored, dimension, dataset.variables)
    if line is None and not axes.is_named("time", dimension):
        raise InputFileError(
            f"{label} has the dimension `{dimension}`, which is neither time nor a depth in "
            "metres; save a copy with one index of it, or with its coordinate and units"
        )
    line = xr.Variable(dimension, np.arange(stored.sizes[dimension])) if line is None else line
    if (times := in_seconds(line, str(dimension), dataset.variables, label)) is None:
        log.info("the times of %s are in unknown units, and are left out", label)
    return "time", times


def _map_coordinates(
    place: axes.Horizontal, label: str
) -> tuple[tuple[str, str], dict[str, Any], dict[str, Any]]:
    """The names of the last two dimensions, their coordinates, and the indices to take."""
    if place.is_guessed:
        log.info("taking x and y of %s as %s", label, "degrees" if place.is_spherical else "metres")
    north, east = LatitudeLongitudeGrid.axis_attributes
    if place.y.ndim == 2:
        names = "j", "i"
        return names, {"lat": (names, place.y, north), "lon": (names, place.x % 360, east)}, {}
    y, rows = axes.ordered(place.y)
    x, columns = (axes.ordered_longitudes if place.is_spherical else axes.ordered)(place.x)
    if repeats := place.x.size - x.size:
        log.info("%s repeats %d of its columns, which are dropped", label, repeats)
    names = ("lat", "lon") if place.is_spherical else ("y", "x")
    attributes = (north, east) if place.is_spherical else ({"units": "m"},) * 2
    coordinates = {n: (n, *rest) for n, *rest in zip(names, (y, x), attributes, strict=True)}
    return names, coordinates, dict(zip(names, (rows, columns), strict=True))
