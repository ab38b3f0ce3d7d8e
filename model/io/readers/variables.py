"""These functions choose which variable of a NetCDF file to read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from undertow.kernels.extend import warn
from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.io.files import Source
from undertow.model.regridding import axes

from .quantities import QUANTITIES, Quantity

if TYPE_CHECKING:
    import xarray as xr


def find_maps(dataset: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return the numeric variables on a horizontal grid, other than positions and cell bounds."""
    bounds = {(v.encoding | v.attrs).get("bounds") for v in dataset.variables.values()}
    found = {
        str(name): dataset[name]
        for name, variable in dataset.variables.items()
        if variable.ndim > 1
        and variable.dtype.kind in "fiub"
        and name not in bounds
        and not axes.is_position(name, variable.attrs)
    }
    return {name: data for name, data in found.items() if _has_horizontal_axes(data, dataset)}


def _has_horizontal_axes(data: xr.DataArray, dataset: xr.Dataset) -> bool:
    try:
        return axes.horizontal(data, dataset.variables) is not None
    except InputFileError:  # Bad axes are reported later, if this variable is chosen.
        return True


def best_matches(maps: dict[str, xr.DataArray], quantity: Quantity) -> list[str]:
    """Return the variables whose names best fit a quantity, unless their units rule it out."""
    scores = {
        name: score
        for name, data in maps.items()
        if any(score := quantity.match_score(name, data.attrs))
        and (not data.attrs.get("units") or quantity.accepts_units(data.attrs["units"]))
    }
    return [name for name in scores if scores[name] == max(scores.values())]


def select_variable(
    candidates: dict[str, xr.DataArray],
    source: Source,
    quantity: Quantity | None,
    kind: str = "map",
) -> str:
    """Return the candidate that `source` names, or else the one that holds `quantity`.

    With neither, there must be only one. No match, or several, is an `InputFileError`.
    """
    path = source.path
    if source.variable is not None:
        alike = [name for name in candidates if name.lower() == source.variable.lower()]
        found = [source.variable] if source.variable in candidates else alike
        problem = f"{path} has no {kind} called `{source.variable}`"
    elif quantity is None:
        found = [name for name, data in candidates.items() if name not in data.coords]
        found, problem = found or [*candidates], f"cannot tell which variable of {path} to read"
    else:
        found = best_matches(candidates, quantity) or _match_by_units(candidates, quantity)
        problem = f"cannot tell which variable of {path} is the {quantity.meaning}"
    if len(found) != 1:
        raise InputFileError(
            f"{problem}; it has {', '.join(found or candidates)}. Name it, as "
            + source.hint("VARIABLE")
        )
    if source.variable is None and quantity is not None:
        choice = f"taking `{found[0]}` in {path.name} as the {quantity.meaning}"
        attributes = candidates[found[0]].attrs
        meaning = attributes.get("standard_name", attributes.get("long_name"))
        if meaning and not any(quantity.match_score(found[0], attributes)):
            warn(f"{choice}, but it is called {meaning!r}. If that is meant, name the variable")
        log.info(choice)
    return found[0]


def _match_by_units(maps: dict[str, xr.DataArray], quantity: Quantity) -> list[str]:
    """Return the variables whose units fit, and whose names do not suggest another quantity.

    A file's only variable is returned even with the wrong units, so that the error can name them.
    """
    other_quantities = [q for q in QUANTITIES.values() if q is not quantity]
    claimed = {name for other in other_quantities for name in best_matches(maps, other)}
    if len(maps) == 1:
        unit_text = next(iter(maps.values())).attrs.get("units")
        return (
            [] if claimed and (not unit_text or quantity.accepts_units(unit_text)) else list(maps)
        )
    fitting = (
        name for name, data in maps.items() if quantity.accepts_units(data.attrs.get("units", ""))
    )
    return [name for name in fitting if name not in claimed]
