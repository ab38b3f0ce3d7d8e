"""`read_field` reads a gridded field from NetCDF, in the model's axes, units and signs.

All gridded input goes through `read_source`, which chooses the variable, puts its axes in order,
masks missing values and converts the units.
"""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.kernels import CPU
from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.grids import LatitudeLongitudeGrid
from undertow.model.io.files import PathSpec, Source, open_netcdf
from undertow.model.regridding import axes

from .missing_values import mask_fill_values, mask_zero_land
from .quantities import QUANTITIES, Quantity, get_quantity, to_model_units
from .relief import to_depth, to_orography
from .times import decode_time_axis
from .variables import select_variable

if TYPE_CHECKING:
    import xarray as xr

_BYTES_PER_VALUE = 32  # float64, and the copies that are made on the way


def read_field(source: PathSpec, quantity: str | None = None) -> xr.DataArray:
    """Read one gridded variable from a NetCDF file, with standard axes, units and sign.

    The result stays on the file's own grid. `Field.set`, and so every input of a model, regrids it.
    Every assumption is logged to the `undertow` logger at the level INFO.

    Parameters
    ----------
    source : str or path-like
        A NetCDF 3 or 4 file, as `FILE` or `FILE:VARIABLE`. Append `:up` or `:down` to say which
        direction the file counts as positive.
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

    Returns
    -------
    xarray.DataArray
        Float64 values with the dimensions `([time,] [z,] lat, lon)`, and NaN where missing. Data
        on a plane has `(y, x)` in m, and a curvilinear grid has `(j, i)` with 2-D `lat` and `lon`.
        A time or depth axis of length 1 is dropped.

    Raises
    ------
    ValueError
        If `quantity` is unknown, or the file is unreadable, too large for memory, in the wrong
        units or ambiguous. The message says how to settle an ambiguity.

    Notes
    -----
    Latitudes increase. Longitudes increase from 0 to 360, except that a region across Greenwich
    is negative to the west of it. `z` is the negative height in m, from the surface down. `time`
    is in seconds from the first record, except that a monthly climatology is at days 15, 45, ...
    of a 360-day year, and has `time.attrs["period"]`.

    Examples
    --------
    >>> import tempfile
    >>> import xarray as xr
    >>> from undertow.model import read_field
    >>> nodes = {"latitude": [30.0, 10.0], "longitude": [-60.0, -40.0]}
    >>> kelvin = xr.DataArray([[290.15, 292.15], [300.15, 301.15]], nodes, name="SST")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = kelvin.assign_attrs(units="K").to_netcdf(f"{folder}/sst.nc", engine="scipy")
    ...     sst = read_field(f"{folder}/sst.nc", "temperature")
    >>> sst.dims, round(float(sst.sel(lat=10, lon=320)), 6)
    (('lat', 'lon'), 28.0)
    """
    return read_source(Source.parse(source), None if quantity is None else get_quantity(quantity))


def read_depth(source: PathSpec) -> xr.DataArray:
    """Read the depth of the sea from a NetCDF file of depth or of elevation.

    This is `read_field(source, "depth")`. Depth is told from elevation by the values first, and
    then by the attributes.

    Parameters
    ----------
    source : str or path-like
        `FILE` or `FILE:VARIABLE`. Append `:down` to say that it holds depths, or `:up` for
        elevations.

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
    return read_field(source, "depth")


def read_source(source: Source, quantity: Quantity | None) -> xr.DataArray:
    """Do the work of `read_field`, for a source and a quantity that are already parsed."""
    # xarray warns about oddities that it handles well enough, such as two fill values.
    with warnings.catch_warnings(action="ignore"), open_netcdf(source.path) as dataset:
        dataset = _expand_scalar_position(dataset)
        stored = select_variable(dataset, source, quantity)
        name, label = str(stored.name), f"`{stored.name}` in {source.path.name}"
        _check_size(stored, label)
        data = _standardise_axes(stored, dataset, label)

    values = mask_fill_values(data.to_numpy(), label)
    if np.isnan(values).all():
        raise InputFileError(f"{label} holds only NaN or missing values")
    attributes = {
        k: v for k, v in stored.attrs.items() if k in ("units", "long_name", "standard_name")
    }
    if quantity in (QUANTITIES["temperature"], QUANTITIES["salinity"]):
        values = mask_zero_land(values, label)
    if quantity is not None:
        values = to_model_units(values, quantity, name, stored.attrs, source)
        attributes = {"units": quantity.units, "long_name": quantity.meaning}
    for kind, interpret in (("depth", to_depth), ("orography", to_orography)):
        if quantity is QUANTITIES[kind]:
            if data.ndim > 2:
                data, values = _first_map(data, values, label)
            values, attributes["long_name"] = interpret(values, name, stored.attrs, source), kind
    if missing_fraction := np.isnan(values).mean():
        log.info("%.3g%% of %s is missing, as land or gaps", 100 * missing_fraction, label)
    return data.copy(data=values).rename(name).assign_attrs(attributes, source=str(source.path))


def _first_map(data: xr.DataArray, values: Floats, label: str) -> tuple[xr.DataArray, Floats]:
    """Drop the leading axes of a relief that is repeated at every time, as in reanalyses."""
    first = (0,) * (data.ndim - 2)
    if not np.allclose(values, values[first], equal_nan=True):
        raise InputFileError(
            f"{label} varies with {data.dims[0]}, so it is not a map of relief; name another "
            "variable with FILE:VARIABLE, or save one record of it"
        )
    return data[first].drop_vars(data.dims[:-2], errors="ignore"), values[first]


def _expand_scalar_position(dataset: xr.Dataset) -> xr.Dataset:
    """Turn one station's profile or time series into a map of one point."""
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


def _standardise_axes(stored: xr.DataArray, dataset: xr.Dataset, label: str) -> xr.DataArray:
    """Load the variable with standard dimensions in standard order, and sorted coordinates."""
    import xarray as xr

    horizontal = axes.horizontal(stored, dataset.variables)
    assert horizontal is not None
    others = [name for name in stored.dims if name not in horizontal.dims]
    found: dict[str, tuple[Hashable, Any]] = {}
    for dimension in others:
        if stored.sizes[dimension] == 1:
            log.info("%s has one `%s`, which is dropped", label, dimension)
            continue
        axis, coordinate = _identify_axis(stored, dimension, dataset, label)
        if axis in found:
            raise InputFileError(f"{label} has both `{found[axis][0]}` and `{dimension}` as {axis}")
        found[axis] = dimension, coordinate

    leading = sorted(found)
    variable = stored.variable.load().squeeze([n for n in others if stored.sizes[n] == 1])
    values = variable.transpose(*(found[axis][0] for axis in leading), *horizontal.dims).to_numpy()
    names, coordinates, indices = _map_coordinates(horizontal, label)
    for axis in leading:
        if found[axis][1] is not None:
            nodes, attributes = found[axis][1]
            order = np.unique(np.abs(nodes), return_index=True)[1]
            coordinates[axis], indices[axis] = (axis, nodes[order], attributes), order
    selected = xr.Variable((*leading, *names), values).isel(indices)
    return xr.DataArray(selected.astype(float), coordinates)


def _identify_axis(
    stored: xr.DataArray, dimension: Hashable, dataset: xr.Dataset, label: str
) -> tuple[str, Any]:
    """Return whether a dimension is "time" or "z", and its nodes and attributes if known."""
    import xarray as xr

    if (depths := axes.depths(stored, dimension, dataset.variables)) is not None:
        return "z", (0 - depths, {"units": "m", "positive": "up"})
    time_axis = axes.along("time", stored, dimension, dataset.variables)
    if time_axis is None and not axes.is_named("time", dimension):
        raise InputFileError(
            f"{label} has the dimension `{dimension}`, which is neither time nor a depth in "
            "metres; save a copy with one index of it, or with its coordinate and units"
        )
    time_axis = (
        xr.Variable(dimension, np.arange(stored.sizes[dimension]))
        if time_axis is None
        else time_axis
    )
    if (times := decode_time_axis(time_axis, str(dimension), dataset.variables, label)) is None:
        log.info("the times of %s are in unknown units, and are left out", label)
    return "time", times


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
