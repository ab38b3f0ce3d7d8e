"""What can be read: the names that each quantity goes by, its units and its sign."""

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
    meaning: str
    units: str
    factors: Mapping[str, float]
    names: str
    descriptions: str  # standard and long names, with spaces for underscores
    positive: str | None = None

    def likeness(self, name: str, attributes: Mapping[Any, Any]) -> tuple[bool, ...]:
        """Whether the standard name, the name and the long name fit, the surest first."""
        standard, long = (str(attributes.get(key, "")) for key in ("standard_name", "long_name"))
        texts = (self.descriptions, standard), (self.names, name), (self.descriptions, long)
        return tuple(
            bool(re.fullmatch(pattern, text.replace("_", " ").strip(), re.I))
            for pattern, text in texts
        )

    def takes(self, spelling: object) -> bool:
        return units.canonical(spelling) in self.factors


def _parts(letter: str, axis: str, way: str) -> tuple[Quantity, Quantity, Quantity]:
    """The velocity, the wind and the stress along one axis."""
    along = f"({way}|{axis}|{letter}|{'zonal' if axis == 'x' else 'meridional'})"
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
            f"{way} velocity",
            "m s-1",
            units.SPEEDS,
            f"{current_names}|{wind_names}",
            f"{currents}|{winds}",
        ),
        Quantity(f"{way} wind", "m s-1", units.SPEEDS, wind_names, winds),
        Quantity(f"{way} wind stress", "N m-2", units.STRESSES, stress_names, stresses, "down"),
    )


_U, EASTWARD_WIND, _TAUX = _parts("u", "x", "eastward")
_V, NORTHWARD_WIND, _TAUY = _parts("v", "y", "northward")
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

_SEA = r"(the )?(sea|ocean|water)"
_DIRECTIONS = {
    "down": rf"\bdown(ward)?s?\b|into {_SEA}|precip\w* minus"
    r"|\b(hfds|sohefldo|oceqnet|wfo|pme|p-e)\b",
    "up": rf"\bup(ward)?s?\b|out of {_SEA}|evap\w* minus|\b(empm?r?|e-p|sowaflup|[uv]flx)\b",
}


def quantity_named(name: str) -> Quantity:
    if name not in QUANTITIES:
        raise ValueError(f"quantity must be one of {', '.join(QUANTITIES)} or None, not {name!r}")
    return QUANTITIES[name]


def factor(quantity: Quantity, spelling: object, label: str) -> float:
    if not (symbols := units.canonical(spelling)):
        log.info("%s has no units: taking them as %s", label, quantity.units)
        return 1.0
    if symbols not in quantity.factors:
        is_wind = quantity.factors is units.STRESSES and symbols in units.SPEEDS
        raise InputFileError(
            f"{label} is in {spelling}, but the {quantity.meaning} is needed, in {quantity.units}"
            + "; `read_wind_stress` makes a stress of both parts of a wind" * is_wind
        )
    return quantity.factors[symbols]


def converted(
    values: Floats, quantity: Quantity, name: str, attributes: Mapping[Any, Any], source: Source
) -> Floats:
    """In the model's units, and with its sign."""
    label, spelling = f"`{name}` in {source.path.name}", attributes.get("units", "")
    symbols = units.canonical(spelling)
    if quantity.factors is units.TEMPERATURES:
        if symbols:
            factor(quantity, spelling, label)
        return _in_celsius(values, symbols, label)
    scale = factor(quantity, spelling, label)
    if quantity.factors is units.SALINITIES and scale == 1 and np.nanmax(values) < 0.05:
        log.info("%s is below 0.05: taking it as a mass fraction", label)
        scale = 1e3
    elif scale != 1:
        log.info("converting %s from %s to %s", label, spelling, quantity.units)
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


def _in_celsius(values: Floats, symbols: str, label: str) -> Floats:
    if symbols == "f":
        log.info("converting %s from Fahrenheit", label)
        return (values - 32) * 5 / 9
    # The values are a surer sign than the label: no sea is at 150 on either scale.
    is_kelvin = np.nanmean(values) > 150
    if is_kelvin or symbols != "c":
        log.info("taking %s as %s", label, "kelvin" if is_kelvin else "Celsius")
    return values - 273.15 if is_kelvin else values


def _stated_direction(name: str, attributes: Mapping[Any, Any]) -> str | None:
    keys = "positive", "standard_name", "long_name", "units", "comment", "description"
    for text in (*(str(attributes.get(key, "")) for key in keys), name):
        found = [
            way
            for way, words in _DIRECTIONS.items()
            if re.search(words, text.replace("_", " "), re.I)
        ]
        if len(found) == 1:
            return found[0]
    return None
