"""Which variable of a file to read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.io.files import Source
from undertow.model.regridding import axes

from .quantities import QUANTITIES, Quantity

if TYPE_CHECKING:
    import xarray as xr


def maps_in(dataset: xr.Dataset) -> dict[str, xr.DataArray]:
    """The variables that could be maps: not coordinates, nor the bounds of cells."""
    bounds = {variable.attrs.get("bounds") for variable in dataset.variables.values()}
    found = {
        str(name): dataset[name]
        for name, variable in dataset.variables.items()
        if variable.ndim > 1
        and variable.dtype.kind in "fiub"
        and name not in bounds
        and not axes.is_position(name, variable.attrs)
    }
    return {name: data for name, data in found.items() if _is_placed(data, dataset)}


def _is_placed(data: xr.DataArray, dataset: xr.Dataset) -> bool:
    try:
        return axes.horizontal(data, dataset.variables) is not None
    except InputFileError:  # That matters only if this variable is chosen.
        return True


def likeliest(maps: dict[str, xr.DataArray], quantity: Quantity) -> list[str]:
    """Those whose names best fit a quantity, of those whose units do not rule it out."""
    ranks = {
        name: likeness
        for name, data in maps.items()
        if any(likeness := quantity.likeness(name, data.attrs))
        and (not data.attrs.get("units") or quantity.takes(data.attrs["units"]))
    }
    return [name for name in ranks if ranks[name] == max(ranks.values())]


def chosen(dataset: xr.Dataset, source: Source, quantity: Quantity | None) -> xr.DataArray:
    maps, path = maps_in(dataset), source.path
    if not maps:
        raise InputFileError(
            f"{path} has no variable on a grid of latitude and longitude, or of y and x in metres; "
            f"it has {', '.join(map(str, dataset.variables)) or 'no variables'}"
        )
    if source.variable is not None:
        alike = [name for name in maps if name.lower() == source.variable.lower()]
        found = [source.variable] if source.variable in maps else alike
        problem = f"{path} has no map called `{source.variable}`"
    elif quantity is None:
        found = [name for name in maps if name not in dataset.coords] or list(maps)
        problem = f"cannot tell which variable of {path} to read"
    else:
        found = likeliest(maps, quantity) or _by_units_alone(maps, quantity)
        problem = f"cannot tell which variable of {path} is the {quantity.meaning}"
    if len(found) != 1:
        raise InputFileError(
            f"{problem}; it has {', '.join(found or maps)}. Name it after a colon, as FILE:VARIABLE"
        )
    if source.variable is None and quantity is not None:
        log.info("taking `%s` in %s as the %s", found[0], path.name, quantity.meaning)
    return maps[found[0]]


def _by_units_alone(maps: dict[str, xr.DataArray], quantity: Quantity) -> list[str]:
    """A lone variable is taken whatever its units, so that the refusal can name them."""
    rivals = [q for q in QUANTITIES.values() if q is not quantity]
    taken = {name for rival in rivals for name in likeliest(maps, rival)}
    if len(maps) == 1:
        spelling = next(iter(maps.values())).attrs.get("units")
        return [] if taken and (not spelling or quantity.takes(spelling)) else list(maps)
    fitting = (name for name, data in maps.items() if quantity.takes(data.attrs.get("units", "")))
    return [name for name in fitting if name not in taken]
