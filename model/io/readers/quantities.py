"""`QUANTITIES` lists what can be read, and `to_model_units` converts its units and sign."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.io.files import Source
from undertow.model.regridding import units


@dataclass(frozen=True)
class Quantity:
    """A physical quantity, with the names that files give it and the units that the model uses.

    Attributes
    ----------
    meaning : str
        What it is called in messages, and the `long_name` of the result.
    units : str
        The model's units for it.
    factors : mapping of str to float
        The factor that converts to `units`, for each accepted unit in canonical form.
    names, descriptions : str
        Regular expressions for a variable's name, and for its standard or long name. They are
        matched in any case, with spaces in place of underscores.
    positive : str or None
        For a flux, the direction that the model counts as positive: "up" or "down".
    """

    meaning: str
    units: str
    factors: Mapping[str, float]
    names: str
    descriptions: str
    positive: str | None = None

    def match_score(self, name: str, attributes: Mapping[Any, Any]) -> tuple[bool, ...]:
        """Return whether a variable's standard name, name and long name each fit the quantity.

        The most reliable comes first, so a greater tuple is a better match.
        """
        standard, long = (str(attributes.get(key, "")) for key in ("standard_name", "long_name"))
        texts = (self.descriptions, standard), (self.names, name), (self.descriptions, long)
        return tuple(
            bool(re.fullmatch(pattern, text.replace("_", " ").strip(), re.I))
            for pattern, text in texts
        )

    def accepts_units(self, unit_text: object) -> bool:
        """Return whether values in these units can be converted to the model's."""
        return units.canonical(unit_text) in self.factors


def _vector_component(
    letter: str, axis: str, direction: str
) -> tuple[Quantity, Quantity, Quantity]:
    """Return the quantities for the velocity, the wind and the wind stress along one axis."""
    along = f"({direction}|{axis}|{letter}|{'zonal' if axis == 'x' else 'meridional'})"
    wind_names = rf"{letter}(as|a|wnd|10m?| ?wind|grd.*)?|10{letter}|wind ?{letter}"
    winds = rf"(.* )?{along}[ -](.* )?wind( speed| component| velocity)?( at .*)?"
    current_names = (
        rf"{letter}(o|os|vel|cur|n)?|water {letter}|vo{'zo' if axis == 'x' else 'me'}crt."
    )
    currents = rf"(.* )?{along} (.* )?(velocity|current)"
    stress_names = rf"tau ?{axis}|tau{letter}o?|{letter}(tau|flx|stress)|s{letter}str|.+tau{axis}"
    stresses = (
        rf"(?!.*(bottom|floor|wave|ice))(.* )?({along} (wind |surface )*stress|stress {along})"
    )
    return (
        Quantity(
            f"{direction} velocity",
            "m s-1",
            units.SPEEDS,
            f"{current_names}|{wind_names}",
            f"{currents}|{winds}",
        ),
        Quantity(f"{direction} wind", "m s-1", units.SPEEDS, wind_names, winds),
        Quantity(
            f"{direction} wind stress", "N m-2", units.STRESSES, stress_names, stresses, "down"
        ),
    )


_U, EASTWARD_WIND, _TAUX = _vector_component("u", "x", "eastward")
_V, NORTHWARD_WIND, _TAUY = _vector_component("v", "y", "northward")
QUANTITIES = {
    "depth": Quantity(
        "depth or elevation",
        "m",
        units.LENGTHS,
        r"bathy.*|depth|deptho|elev(ation)?|topo.*|relief|rose|z|h|ht|band1",
        r"(sea floor depth|height above|bathymetry|relief|topography|elevation).*|.*altitude",
    ),
    "orography": Quantity(
        "orography or elevation",
        "m",
        {**units.LENGTHS, "gpm": 1.0, units.canonical("m2 s-2"): 1 / 9.80665},
        r"oro(g.*)?|hgt|hsurf|phis|elev(ation)?|topo.*|relief|rose|z|h|ht|band1",
        r"(height above|relief|(top|or)ography|elevation|(surface )?geopotential).*|.*altitude",
    ),
    "temperature": Quantity(
        "temperature",
        "degC",
        units.TEMPERATURES,
        r"t|t an|p?temp(erature)?|thetao?|tos|(analysed )?sst|votemper|sosstsst|water temp",
        r"((sea|ocean|water|surface|potential|conservative|foundation|in situ) )*temperature",
    ),
    "salinity": Quantity(
        "salinity",
        "g kg-1",
        units.SALINITIES,
        r"s|s an|so|sos|sss|p?sal|salt|salinity|vosaline|sosaline",
        r"((sea|ocean|water|surface|practical|absolute) )*salinity",
    ),
    "heat_flux": Quantity(
        "net heat flux",
        "W m-2",
        units.HEAT_FLUXES,
        r"(oce)?q ?net|hfds|shf|shflux|sohefldo|qt|(net )?heat ?flux",
        r"((net|total|surface|upward|downward|air-sea) )*heat flux( (in|into|out of|at) .*)?",
        "up",
    ),
    "freshwater_flux": Quantity(
        "fresh-water flux",
        "m s-1",
        units.WATER_FLUXES,
        r"empm?r?|e-p|pme|p-e|wfo|sowaflup|(oce)?fwfl(u?x)|fresh ?water flux",
        r"((net|surface|upward|downward) )*(fresh.?)?water flux.*|(evap|precip)\w* minus .*",
        "up",
    ),
    "sea_level": Quantity(
        "sea level",
        "m",
        units.LENGTHS,
        r"eta[n]?|ssha?|zos|zeta|adt|sla|mdt|sossheig|sea ?level|surf el",
        r"(sea.surface (height|elevation)|(absolute |mean )?dynamic topography).*"
        r"|sea level( anomaly)?",
    ),
    "u": _U,
    "v": _V,
    "taux": _TAUX,
    "tauy": _TAUY,
}

# Words and well-known variable names that say which direction of a flux is positive.
_SEA = r"(the )?(sea|ocean|water)"
_DIRECTIONS = {
    "down": rf"\bdown(ward)?s?\b|into {_SEA}|precip\w* minus"
    r"|\b(hfds|sohefldo|oceqnet|wfo|pme|p-e)\b",
    "up": rf"\bup(ward)?s?\b|out of {_SEA}|evap\w* minus|\b(empm?r?|e-p|sowaflup|[uv]flx)\b",
}


def get_quantity(name: str) -> Quantity:
    """Return the entry of `QUANTITIES` with this name, or raise an error that lists the choices."""
    if name not in QUANTITIES:
        raise ValueError(f"quantity must be one of {', '.join(QUANTITIES)} or None, not {name!r}")
    return QUANTITIES[name]


def unit_factor(quantity: Quantity, unit_text: object, label: str) -> float:
    """Return the factor that converts from `unit_text` to the model's units, or 1 without units."""
    if not (symbols := units.canonical(unit_text)):
        log.info("%s has no units: taking them as %s", label, quantity.units)
        return 1.0
    if symbols not in quantity.factors:
        is_wind = quantity.factors is units.STRESSES and symbols in units.SPEEDS
        raise InputFileError(
            f"{label} is in {unit_text}, but the {quantity.meaning} is needed, in {quantity.units}"
            + "; `read_wind_stress` makes a stress of both parts of a wind" * is_wind
        )
    return quantity.factors[symbols]


def to_model_units(
    values: Floats, quantity: Quantity, name: str, attributes: Mapping[Any, Any], source: Source
) -> Floats:
    """Convert a variable's values to the model's units and sign convention."""
    label, unit_text = f"`{name}` in {source.path.name}", attributes.get("units", "")
    symbols = units.canonical(unit_text)
    if quantity.factors is units.TEMPERATURES:
        if symbols:
            unit_factor(quantity, unit_text, label)
        return _to_celsius(values, symbols, label)
    scale = unit_factor(quantity, unit_text, label)
    if quantity.factors is units.SALINITIES and scale == 1 and np.nanmax(values) < 0.05:
        log.info("%s is below 0.05: taking it as a mass fraction", label)
        scale = 1e3
    elif scale != 1:
        log.info("converting %s from %s to %s", label, unit_text, quantity.units)
    if quantity.positive:
        positive = source.positive or _stated_direction(name, attributes)
        if positive is None and quantity.factors is not units.STRESSES:
            raise InputFileError(
                f"{label} does not say which way is positive. Choose {source.path}:{name}:up "
                f"(out of the sea) or {source.path}:{name}:down (into it)"
            )
        if positive not in (None, quantity.positive):
            log.info("%s is positive %sward: reversing its sign", label, positive)
            scale = -scale
    return values if scale == 1 else values * scale


def _to_celsius(values: Floats, symbols: str, label: str) -> Floats:
    if symbols == "f":
        log.info("converting %s from Fahrenheit", label)
        return (values - 32) * 5 / 9
    # The values are more reliable than the stated units: no sea is near 150 on either scale.
    is_kelvin = np.nanmean(values) > 150
    if is_kelvin or symbols != "c":
        log.info("taking %s as %s", label, "kelvin" if is_kelvin else "Celsius")
    return values - 273.15 if is_kelvin else values


def _stated_direction(name: str, attributes: Mapping[Any, Any]) -> str | None:
    """Return "up" or "down" if the attributes or the name say which is positive."""
    keys = "positive", "standard_name", "long_name", "units", "comment", "description"
    for text in (*(str(attributes.get(key, "")) for key in keys), name):
        found = [
            direction
            for direction, words in _DIRECTIONS.items()
            if re.search(words, text.replace("_", " "), re.I)
        ]
        if len(found) == 1:
            return found[0]
    return None
