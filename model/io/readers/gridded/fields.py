"""`read_field` reads a gridded field, in the model's axes, units and signs.

All gridded input goes through `read_source`, which chooses the variable, puts its axes in order,
masks missing values and converts the units.
"""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from undertow.kernels import CPU
from undertow.kernels.extend import warn
from undertow.model.core.dates import DateLike
from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.io.files import Source, SourceLike, open_source
from undertow.model.io.readers.missing_values import mask_fill_values, mask_invalid, mask_zero_land
from undertow.model.io.readers.quantities import (
    EASTWARD_WIND,
    NORTHWARD_WIND,
    QUANTITIES,
    Quantity,
    describe,
    get_quantity,
    is_of_the_air,
    to_model_units,
)
from undertow.model.io.readers.temperature import to_potential_temperature
from undertow.model.io.readers.variables import best_matches, find_maps, select_variable
from undertow.model.regridding import axes

from .layout import Layout, find_layout
from .masks import find_bad_values, find_land
from .relief import depth_direction, to_depth, to_orography
from .vectors import declared_axes, needs_rotation, rotate

if TYPE_CHECKING:
    import xarray as xr

_DEPTH, _OROGRAPHY = QUANTITIES["depth"], QUANTITIES["orography"]
_TRACERS = QUANTITIES["temperature"], QUANTITIES["salinity"]
_VECTORS = ("u", "v"), ("taux", "tauy")
_MAX_BYTES_AT_ONCE = 2**32  # A variable that takes more to read is read when it is used.
_SAMPLES_PER_AXIS = 200


class Request(NamedTuple):
    """The part of a variable to read, and what the user says of it. See `read_field`."""

    longitude: tuple[float, float] | None = None
    latitude: tuple[float, float] | None = None
    time: tuple[DateLike, DateLike] | None = None
    units: str | None = None
    good_flags: Collection[object] | None = None

    def check(self) -> Request:
        """Return the request, or raise `ValueError` if one of its ranges is not a pair."""
        for name in ("longitude", "latitude", "time"):
            if (ends := getattr(self, name)) is not None and np.shape(ends) != (2,):
                raise ValueError(f"{name} must be a pair, of its start and its end, not {ends!r}")
        return self


def read_field(
    source: SourceLike,
    quantity: str | None = None,
    *,
    longitude: tuple[float, float] | None = None,
    latitude: tuple[float, float] | None = None,
    time: tuple[DateLike, DateLike] | None = None,
    units: str | None = None,
    good_flags: Collection[object] | None = None,
    potential_temperature: bool = False,
) -> xr.DataArray:
    """Read one gridded variable, with standard axes, units and sign.

    The result stays on the file's own grid. `Field.set`, and so every input of a model, regrids it.
    What the file declares is believed, with a warning if the values contradict it. Every guess is
    logged to the `undertow` logger at the level INFO.

    Parameters
    ----------
    source : str, path-like, Dataset, DataArray or DataFrame
        A NetCDF 3 or 4 file, as `FILE` or `FILE:VARIABLE`. Append `:up` or `:down` to say which
        direction the file counts as positive. Open other formats with xarray, and pass the result.
    quantity : str, optional
        What to read. It selects the variable by its names and units, unless `source` names one,
        and converts it to these units and signs:

        - "depth": m, positive in the sea and 0 on land.
        - "orography": m, positive on land and 0 over the sea.
        - "temperature": °C.
        - "salinity": g kg⁻¹.
        - "heat_flux": W m⁻², positive upward.
        - "freshwater_flux": m s⁻¹, positive upward.
        - "sea_level": m.
        - "u", "v": the eastward or northward current or wind, in m s⁻¹.
        - "taux", "tauy": the eastward or northward stress on the sea, in N m⁻².

        By default, the named or only variable is read in its own units.
    longitude, latitude : pair of float, optional
        Read only the points that enclose this region, in degrees.
    time : pair of dates, optional
        Read only the records that enclose this period. A climatology is read whole.
    units : str, optional
        The variable's units, in place of those that the file gives.
    good_flags : collection, optional
        The only quality flags to accept. By default, those that the file calls bad are rejected.
    potential_temperature : bool, default False
        Convert an in-situ or conservative temperature to potential temperature.

    Returns
    -------
    xarray.DataArray
        Float64 values with the dimensions `([time,] [z,] lat, lon)`, and NaN where missing. Data
        on a plane has `(y, x)` in m, and a curvilinear grid has `(j, i)` with 2-D `lat` and `lon`.
        Levels in the air are on `pressure`, in hPa. A dimension of length 1 is dropped, though a
        lone date or depth stays as a scalar coordinate. A very large variable is read only when,
        and only where, its values are used.

    Raises
    ------
    ValueError
        If `quantity` is unknown, or the file is unreadable, in the wrong units or ambiguous. The
        message says how to settle an ambiguity.

    Notes
    -----
    Latitudes increase. Longitudes increase from 0 to 360, except that a region across Greenwich
    is negative to the west of it. `z` is the height in m, from the top down. `time` is in seconds
    from the first record, whose date is `time.attrs["start_date"]`. A monthly climatology is
    instead at days 15, 45, ... of a 360-day year, and has `time.attrs["period"]`.

    Examples
    --------
    >>> import xarray as xr
    >>> from undertow.model import read_field
    >>> nodes = {"latitude": [30.0, 10.0], "longitude": [-60.0, -40.0]}
    >>> kelvin = xr.DataArray([[290.15, 292.15], [300.15, 301.15]], nodes, attrs={"units": "K"})
    >>> sst = read_field(kelvin, "temperature")
    >>> sst.dims, round(float(sst.sel(lat=10, lon=320)), 6)
    (('lat', 'lon'), 28.0)
    """
    if potential_temperature and quantity != "temperature":
        raise ValueError('potential_temperature=True needs the quantity "temperature"')
    parsed = gridded_source(source)
    request = Request(longitude, latitude, time, units, good_flags).check()
    data = read_source(parsed, None if quantity is None else get_quantity(quantity), request)
    for pair in _VECTORS:
        if quantity in pair and needs_rotation(data):
            data = _rotate_component(data, parsed, pair, pair.index(quantity), request)
    if potential_temperature:
        salinity = _read_companion(parsed, QUANTITIES["salinity"], request._replace(units=None))
        data = _to_potential(data, salinity)
    return without_notes(data)


def read_depth(
    source: SourceLike,
    *,
    longitude: tuple[float, float] | None = None,
    latitude: tuple[float, float] | None = None,
) -> xr.DataArray:
    """Read the depth of the sea from a map of depth or of elevation.

    This is `read_field(source, "depth")`. Depth is told from elevation by the attributes `positive`
    and `standard_name`, and by the values if the file has neither.

    Parameters
    ----------
    source : str, path-like, Dataset, DataArray or DataFrame
        `FILE` or `FILE:VARIABLE`. Append `:down` to say that it holds depths, or `:up` for
        elevations.
    longitude, latitude : pair of float, optional
        Read only the points that enclose this region, in degrees.

    Returns
    -------
    xarray.DataArray
        A map of the depth in m, positive in the sea and 0 on land, with the coordinates that
        `read_field` gives. A missing point takes the nearest value if the file has values for
        land, and is land otherwise.

    Raises
    ------
    ValueError
        If the file is unreadable, or its variable or sign is ambiguous.
    """
    return read_field(source, "depth", longitude=longitude, latitude=latitude)


def gridded_source(spec: SourceLike) -> Source:
    """Parse a source. A table with one row for each point of a grid becomes a dataset."""
    source = Source.parse(spec)
    if not hasattr(table := source.data, "to_xarray"):
        return source
    table = table.reset_index(drop=not any(table.index.names))
    kinds = "time", "z", "lat", "lon", "y", "x"
    names = [n for n in table if n != source.variable and any(axes.is_named(k, n) for k in kinds)]
    if len(names) < 2 or table.duplicated(names).any():
        raise InputFileError(f"{source.path} needs one row for each latitude and longitude")
    return source._replace(data=table.set_index(names).to_xarray())


def read_source(source: Source, quantity: Quantity | None, request: Request) -> xr.DataArray:
    """Do the work of `read_field`, for a source and a quantity that are already parsed.

    The result has the notes `axes` and `description`, which `without_notes` removes.
    """
    import xarray as xr

    with open_source(source) as dataset:
        dataset = _expand_scalar_position(dataset)
        if not (maps := find_maps(dataset)):
            raise InputFileError(
                f"{source.path} has no variable on a grid of latitude and longitude, or of y and x "
                f"in metres; it has {', '.join(map(str, dataset.variables)) or 'no variables'}"
            )
        stored = maps[name := select_variable(maps, source, quantity)]
        whole = find_layout(stored, dataset, f"`{name}` in {source.path.name}")
        layout = whole.cut(request.longitude, request.latitude, request.time)
        source = source._replace(variable=name)
        is_large = layout.bytes_to_read > min(_MAX_BYTES_AT_ONCE, CPU().capacity())
        if quantity is _DEPTH and (is_large or layout.shape != whole.shape):
            # The sign is a property of the whole map, which a part of it may not show.
            steps = (-(-size // _SAMPLES_PER_AXIS) for size in whole.shape)
            coarse = {n: slice(None, None, k) for n, k in zip(whole.dims, steps, strict=True)}
            sample = _read_valid(stored, dataset, whole.isel(coarse), request)
            source = source._replace(positive=depth_direction(sample, name, stored.attrs, source))

    read = functools.partial(_read_values, source, quantity, request)
    if is_large:
        from .lazy import deferred

        # Whatever is wrong with the units or the sign shows now, in the first point.
        if quantity not in (_DEPTH, _OROGRAPHY):
            read(layout.isel(dict.fromkeys(layout.dims, slice(1))), may_be_empty=True)
        values = deferred(layout, functools.partial(read, may_be_empty=True))
    else:
        values = read(layout)
    kept = {k: v for k, v in stored.attrs.items() if k in ("units", "long_name", "standard_name")}
    attributes = kept | ({"units": request.units} if request.units else {})
    if quantity is not None:
        meaning = "depth" if quantity is _DEPTH else quantity.meaning.removesuffix(" or elevation")
        attributes = {"units": quantity.units, "long_name": meaning}
        attributes |= {"positive": quantity.positive} if quantity.positive else {}
    notes = {"axes": declared_axes(stored.attrs), "description": describe(name, stored.attrs)}
    attributes |= {"source": str(source.path), **notes}
    data = xr.DataArray(xr.Variable([*layout.dims], values, attributes), layout.table.coords)
    data = data.rename(name)
    if data.sizes.get("time") == 1:
        data = data.isel(time=0, drop="period" in data.time.attrs)
    return _first_map(data, layout.label) if quantity in (_DEPTH, _OROGRAPHY) else data


def without_notes(data: xr.DataArray) -> xr.DataArray:
    """Remove the attributes that `read_source` leaves for other readers."""
    data.attrs = {k: v for k, v in data.attrs.items() if k not in ("axes", "description")}
    return data


def _read_valid(
    stored: xr.DataArray, dataset: xr.Dataset, layout: Layout, request: Request
) -> Floats:
    """Read a variable's values, with NaN for those that are missing, invalid or flagged as bad."""
    values = mask_fill_values(layout.read(stored.variable).astype(float), layout.label)
    values = mask_invalid(values, stored.encoding | stored.attrs, layout.label)
    values[find_bad_values(stored, dataset, layout, request.good_flags)] = np.nan
    return values


def _read_values(
    source: Source,
    quantity: Quantity | None,
    request: Request,
    layout: Layout,
    may_be_empty: bool = False,
) -> Floats:
    """Read the points of a layout from the variable that `source` names, in the model's units."""
    name, label, is_land = str(source.variable), layout.label, None
    with open_source(source) as dataset:
        stored = (dataset := _expand_scalar_position(dataset))[name]
        values = _read_valid(stored, dataset, layout, request)
        if point := _point_in_the_sea(name, stored.attrs, quantity):
            is_land = find_land(stored, dataset, layout, values, point)
    attributes = stored.attrs | ({"units": request.units} if request.units else {})
    if is_land is not None and quantity is not _DEPTH:
        values[is_land] = np.nan
    elif quantity in _TRACERS:
        values = mask_zero_land(values, label)
    if np.isnan(values).all():
        if not may_be_empty:
            raise InputFileError(f"{label} holds only NaN or missing values")
        return np.zeros_like(values) if quantity in (_DEPTH, _OROGRAPHY) else values
    if quantity is not None:
        values = to_model_units(values, quantity, name, attributes, source)
    if quantity is _DEPTH:
        values = np.where(
            is_land is not None and is_land, 0, to_depth(values, name, attributes, source)
        )
    elif quantity is _OROGRAPHY:
        values = to_orography(values, name, attributes, source)
    if missing_fraction := np.isnan(values).mean():
        log.info("%.3g%% of %s is missing, as land or gaps", 100 * missing_fraction, label)
    return values


def _point_in_the_sea(name: str, attributes: dict[Any, Any], quantity: Quantity | None) -> str:
    """Return a sea quantity's point in a cell, "t", "u" or "v", or "" if it has values on land."""
    winds = EASTWARD_WIND, NORTHWARD_WIND
    is_wind = len(name) > 1 and any(any(wind.match_score(name, attributes)) for wind in winds)
    if quantity in (None, _OROGRAPHY, *winds) or is_wind or is_of_the_air(name, attributes):
        return ""
    points = (
        p for pair in _VECTORS for p, n in zip("uv", pair, strict=True) if QUANTITIES[n] is quantity
    )
    return next(points, "t")


def _first_map(data: xr.DataArray, label: str) -> xr.DataArray:
    """Drop the leading axes of a relief that is repeated at every time, as in reanalyses."""
    first = data.isel(dict.fromkeys(data.dims[:-2], 0)).drop_vars(["time", "z"], errors="ignore")
    if data.ndim > 2 and not np.allclose(data, first):
        raise InputFileError(
            f"{label} varies with {data.dims[0]}, so it is not a map of relief; name another "
            "variable with FILE:VARIABLE, or save one record of it"
        )
    return first


def _expand_scalar_position(dataset: xr.Dataset) -> xr.Dataset:
    """Turn one station's profile or time series into a map of one point."""
    positions = [n for n, v in dataset.variables.items() if axes.is_position(n, v.attrs)]
    if len(positions) != 2 or any(dataset[name].ndim for name in positions):
        return dataset
    return dataset.set_coords(positions).expand_dims(positions)


def _read_companion(source: Source, quantity: Quantity, request: Request) -> xr.DataArray | None:
    """Read another quantity from the same source, or return None unless it has exactly one."""
    with open_source(source) as dataset:
        names = best_matches(find_maps(_expand_scalar_position(dataset)), quantity)
    if len(names) != 1:
        return None
    return read_source(source._replace(variable=names[0]), quantity, request)


def _rotate_component(
    data: xr.DataArray, source: Source, pair: tuple[str, str], index: int, request: Request
) -> xr.DataArray:
    """Rotate one component of a vector, with the other one from the same source."""
    other = _read_companion(source, QUANTITIES[pair[1 - index]], request)
    if other is not None and other.name != data.name:
        return rotate(*((data, other), (other, data))[index])[index]
    problem = (
        f"`{data.name}` in {source.path} is on a curvilinear grid, without its other component"
    )
    if data.attrs["axes"]:
        raise InputFileError(f"{problem}, so it cannot be rotated; pass a Dataset that has both")
    warn(f"{problem}, so it is taken as {('east', 'north')[index]}ward without rotating it")
    return data


def _to_potential(data: xr.DataArray, salinity: xr.DataArray | None) -> xr.DataArray:
    z, latitude = (
        data.coords[name].broadcast_like(data).to_numpy() if name in data.coords else default
        for name, default in (("z", 0.0), ("lat", 45.0))
    )
    salt = salinity.to_numpy() if salinity is not None and salinity.shape == data.shape else None
    label = f"`{data.name}` in {data.source}"
    values = to_potential_temperature(data.to_numpy(), salt, z, latitude, data.description, label)
    return data.copy(data=values).assign_attrs(long_name="potential temperature")
