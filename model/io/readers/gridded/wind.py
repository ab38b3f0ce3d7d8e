"""`read_wind_stress` reads a stress, or computes one from a wind, from one source or two."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import numpy as np

from undertow.model.core.dates import DateLike
from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.io.files import Source, SourceLike, open_source
from undertow.model.io.readers.quantities import EASTWARD_WIND, NORTHWARD_WIND, QUANTITIES
from undertow.model.io.readers.variables import best_matches, find_maps

from .fields import Request, gridded_source, read_source, without_notes
from .vectors import rotate

if TYPE_CHECKING:
    import xarray as xr

AIR_DENSITY = 1.22  # kg m-3
DRAG_COEFFICIENT = 1.3e-3

_STRESS = QUANTITIES["taux"], QUANTITIES["tauy"]
_WIND = EASTWARD_WIND, NORTHWARD_WIND


def read_wind_stress(
    source: SourceLike,
    second: SourceLike | None = None,
    *,
    mean: bool = True,
    longitude: tuple[float, float] | None = None,
    latitude: tuple[float, float] | None = None,
    time: tuple[DateLike, DateLike] | None = None,
) -> tuple[xr.DataArray, xr.DataArray]:
    """Read the eastward and northward wind stress from maps of stress or of wind.

    A wind **U** is converted record by record, before any averaging, with the bulk formula ``stress
    = 1.22 kg m-3 * 1.3e-3 * |U| * U``. If a file has both, the stress is read.

    Parameters
    ----------
    source : str, path-like, Dataset, DataArray or DataFrame
        Where the two components are: `FILE`, `FILE:U,V`, `A.nc,B.nc` or `A.nc:U,B.nc:V`. With
        `second`, it gives only one component, as `FILE` or `FILE:VARIABLE`.
    second : str, path-like, Dataset, DataArray or DataFrame, optional
        The other component, as `FILE` or `FILE:VARIABLE`. The two are told apart by their names
        and attributes, and failing that the first is eastward.
    mean : bool, default True
        Average the stress over the records in which it is known. If false, keep every record.
    longitude, latitude : pair of float, optional
        Read only the points that enclose this region, in degrees.
    time : pair of dates, optional
        Read only the records that enclose this period.

    Returns
    -------
    taux, tauy : xarray.DataArray
        The eastward and northward stress on the sea in N m⁻², with the coordinates that
        `read_field` gives.

    Raises
    ------
    ValueError
        If both components cannot be found, if one has vertical levels, if they start at different
        dates, or if the components of a wind are not at the same points and times.

    Notes
    -----
    Monthly mean winds give less stress than the gusts that they average. Vectors on a
    curvilinear grid are rotated to east and north.

    Examples
    --------
    >>> import xarray as xr
    >>> from undertow.model import read_wind_stress
    >>> nodes = {"lat": [0.0, 10.0], "lon": [0.0, 10.0]}
    >>> u = xr.DataArray([[10.0, 10.0], [10.0, 10.0]], nodes, attrs={"units": "m/s"})
    >>> wind = xr.Dataset({"u10": u, "v10": u.copy(data=0 * u.values)})
    >>> taux, tauy = read_wind_stress(wind)
    >>> round(float(taux[0, 0]), 4)
    0.1586
    """
    sources = (
        _parse_source_pair(source)
        if second is None
        else (gridded_source(source), gridded_source(second))
    )
    sources, is_wind = _identify_components(sources)
    request = Request(longitude, latitude, time).check()
    x, y = map(read_source, sources, _WIND if is_wind else _STRESS, (request, request))
    for component in (x, y):
        if {"z", "pressure"} & {*component.dims}:
            raise InputFileError(
                f"`{component.name}` in {component.source} has levels, but a surface wind cannot"
            )
    starts = [c.time.attrs.get("start_date") if "time" in c.coords else None for c in (x, y)]
    if all(starts) and starts[0] != starts[1]:
        raise InputFileError(f"`{x.name}` starts at {starts[0]}, but `{y.name}` at {starts[1]}")
    x, y = map(without_notes, rotate(x, y))
    if is_wind:
        x, y = _bulk_stress(x, y)
    if mean and "time" in x.dims:
        log.info("averaging the wind stress over its %d records", x.sizes["time"])
    x, y = (
        component.mean("time", keep_attrs=True) if mean and "time" in component.dims else component
        for component in (x, y)
    )
    return x, y


def _parse_source_pair(spec: SourceLike) -> tuple[Source, Source]:
    """Split `FILE`, `FILE:U,V`, `A.nc,B.nc` or `A.nc:U,B.nc:V` into two sources."""
    if not isinstance(spec, str | os.PathLike):
        if (whole := gridded_source(spec)).variable:
            raise InputFileError("give both parts of the wind, as two arguments or in one Dataset")
        return whole, whole
    text = os.path.expanduser(spec)
    if os.path.exists(text) or "," not in text:
        whole = Source.parse(text)
        if whole.variable:
            raise InputFileError(f"name both parts of the wind, as {whole.path}:U,V")
        return whole, whole
    # A path may have commas of its own.
    for comma in (n for n, letter in enumerate(text) if letter == ","):
        first, rest = Source.parse(text[:comma]), text[comma + 1 :].strip()
        if os.path.exists(first.path):
            second = Source.parse(rest)
            if first.variable and not os.path.exists(second.path) and "." not in rest:
                second = Source.parse(f"{first.path}:{rest}")
                first = first._replace(positive=first.positive or second.positive)
            return first, second
    missing = Source.parse(text.partition(",")[0])
    return missing, missing


def _identify_components(sources: tuple[Source, Source]) -> tuple[tuple[Source, Source], bool]:
    """Return the eastward and northward sources, and whether they hold a wind, not a stress."""
    maps = []
    for source in sources:
        with open_source(source) as dataset:
            found = find_maps(dataset)
            wanted = (source.variable or "").lower()
            named = {name: data for name, data in found.items() if name.lower() == wanted}
            # Only names and attributes are kept, so that the file can close.
            maps.append({n: data[:0].copy() for n, data in (named or found).items()})
    for kind in (_STRESS, _WIND):
        for order in ((0, 1), (1, 0)):
            picks = [
                best_matches(maps[n], component) for n, component in zip(order, kind, strict=True)
            ]
            if all(len(names) == 1 for names in picks):
                x, y = (
                    sources[n]._replace(variable=sources[n].variable or name)
                    for n, (name,) in zip(order, picks, strict=True)
                )
                log.info("taking `%s` as eastward and `%s` as northward", x.variable, y.variable)
                return (x, y), kind is _WIND
    is_one = sources[0][:3] == sources[1][:3] and sources[0].data is sources[1].data
    if not is_one and all(
        source.variable or len(found) == 1 for source, found in zip(sources, maps, strict=True)
    ):
        x, y = (
            source._replace(variable=source.variable or next(iter(found)))
            for source, found in zip(sources, maps, strict=True)
        )
        log.info("taking `%s` as eastward and `%s` as northward", x.variable, y.variable)
        return (x, y), any(
            EASTWARD_WIND.accepts_units(v.attrs.get("units", "")) for v in maps[0].values()
        )
    files = " and ".join(dict.fromkeys(str(source.path) for source in sources))
    raise InputFileError(
        f"cannot find both parts of a wind or a stress in {files}, among "
        f"{', '.join(maps[0] | maps[1]) or 'no maps'}. Name them, as FILE:U,V, or give two files, "
        "as A.nc,B.nc or A.nc:U,B.nc:V"
    )


def _bulk_stress(u: xr.DataArray, v: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Apply the quadratic drag law to the two components of a wind."""
    if u.sizes != v.sizes or not all(
        np.allclose(u[name], v[name], atol=1e-4, equal_nan=True) for name in u.coords
    ):
        raise InputFileError(
            f"`{u.name}` and `{v.name}` are not at the same points and times, so they give no speed"
        )
    log.info(
        "`%s` and `%s` are a wind: taking the stress as %g kg m-3 * %g * |U| U",
        *(u.name, v.name, AIR_DENSITY, DRAG_COEFFICIENT),
    )
    drag = AIR_DENSITY * DRAG_COEFFICIENT * np.hypot(u.to_numpy(), v.to_numpy())
    x, y = (
        wind.copy(data=drag * wind.to_numpy()).assign_attrs(
            units=component.units, long_name=component.meaning
        )
        for wind, component in zip((u, v), _STRESS, strict=True)
    )
    return x, y
