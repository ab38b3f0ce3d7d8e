"""Wind stress, from a stress or a wind, in one file or two."""

from __future__ import annotations

import os
import warnings
from typing import TYPE_CHECKING

import numpy as np

from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.io.files import PathSpec, Source, open_netcdf

from .choosing import likeliest, maps_in
from .gridded import read
from .quantities import EASTWARD_WIND, NORTHWARD_WIND, QUANTITIES

if TYPE_CHECKING:
    import xarray as xr

AIR_DENSITY = 1.22  # kg m-3
DRAG_COEFFICIENT = 1.3e-3

_STRESS = QUANTITIES["taux"], QUANTITIES["tauy"]
_WIND = EASTWARD_WIND, NORTHWARD_WIND


def read_wind_stress(
    source: PathSpec, second: PathSpec | None = None, *, mean: bool = True
) -> tuple[xr.DataArray, xr.DataArray]:
    """The eastward and northward stress in N m-2, averaged over time unless `mean` is false.

    The parts are in `FILE`, `FILE:U,V`, `A.nc,B.nc` or `A.nc:U,B.nc:V`, or in two arguments.
    A wind becomes a stress, record by record, as 1.22 kg m-3 * 1.3e-3 * |U| U.
    """
    sources = _pair(source) if second is None else (Source.parse(source), Source.parse(second))
    sources, is_wind = _identified(sources)
    x, y = map(read, sources, _WIND if is_wind else _STRESS)
    for part in (x, y):
        if "z" in part.dims:
            raise InputFileError(f"`{part.name}` in {part.source} has levels; a wind has none")
    if "j" in x.dims:
        log.warning("`%s` is on a curvilinear grid: taking it as eastward, unrotated", x.name)
    if is_wind:
        x, y = _bulk_stress(x, y)
    if mean and "time" in x.dims:
        log.info("averaging the wind stress over its %d records", x.sizes["time"])
    x, y = (
        part.mean("time", skipna=False, keep_attrs=True) if mean and "time" in part.dims else part
        for part in (x, y)
    )
    return x, y


def _pair(spelling: PathSpec) -> tuple[Source, Source]:
    text = os.path.expanduser(spelling)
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


def _identified(sources: tuple[Source, Source]) -> tuple[tuple[Source, Source], bool]:
    """The eastward and northward sources with their variables, and whether they are a wind."""
    maps = []
    for source in sources:
        with warnings.catch_warnings(action="ignore"), open_netcdf(source.path) as dataset:
            found = maps_in(dataset)
            wanted = (source.variable or "").lower()
            named = {name: data for name, data in found.items() if name.lower() == wanted}
            # Only names and attributes are kept, so that the file can close.
            maps.append({n: data[:0].copy() for n, data in (named or found).items()})
    for kind in (_STRESS, _WIND):
        for order in ((0, 1), (1, 0)):
            picks = [likeliest(maps[n], part) for n, part in zip(order, kind, strict=True)]
            if all(len(names) == 1 for names in picks):
                x, y = (
                    sources[n]._replace(variable=sources[n].variable or name)
                    for n, (name,) in zip(order, picks, strict=True)
                )
                log.info("taking `%s` as eastward and `%s` as northward", x.variable, y.variable)
                return (x, y), kind is _WIND
    if sources[0] != sources[1] and all(
        source.variable or len(found) == 1 for source, found in zip(sources, maps, strict=True)
    ):
        x, y = (
            source._replace(variable=source.variable or next(iter(found)))
            for source, found in zip(sources, maps, strict=True)
        )
        log.info("taking `%s` as eastward and `%s` as northward", x.variable, y.variable)
        return (x, y), any(EASTWARD_WIND.takes(v.attrs.get("units", "")) for v in maps[0].values())
    files = " and ".join(dict.fromkeys(str(source.path) for source in sources))
    raise InputFileError(
        f"cannot find both parts of a wind or a stress in {files}, among "
        f"{', '.join(maps[0] | maps[1]) or 'no maps'}. Name them, as FILE:U,V, or give two files, "
        "as A.nc,B.nc or A.nc:U,B.nc:V"
    )


def _bulk_stress(u: xr.DataArray, v: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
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
            units=part.units, long_name=part.meaning
        )
        for wind, part in zip((u, v), _STRESS, strict=True)
    )
    return x, y
