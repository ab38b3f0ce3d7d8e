"""`QUANTITIES` lists what can be read, and `to_model_units` converts its units and sign."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from undertow.kernels.extend import warn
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
    names, descriptions : str
        Regular expressions for a variable's name, and for its standard or long name. They are
        matched in any case, with spaces in place of underscores.
    positive : str or None
        For a flux, the direction that the model counts as positive: "up" or "down".
    equivalents : mapping of str to float
        Units of another dimension that are accepted too, and the size of each in `units`.
    plausible : tuple of float
        The range outside which values contradict their units.
    """

    meaning: str
    units: str
    names: str
    descriptions: str
    positive: str | None = None
    equivalents: Mapping[str, float] = field(default_factory=dict)
    plausible: tuple[float, float] = (-np.inf, np.inf)

    def match_score(self, name: str, attributes: Mapping[Any, Any]) -> tuple[bool, ...]:
        """Return whether a variable's standard name, name and long name each fit the quantity.

        The most reliable comes first, so a greater tuple is a better match.
        """
        standard, long = (str(attributes.get(key, "")) for key in ("standard_name", "long_name"))
        if self.units == "degC" and is_of_the_air(name, attributes):
            return False, False, False
        texts = (self.descriptions, standard), (self.names, name), (self.descriptions, long)
        return tuple(
            bool(re.fullmatch(pattern, text.replace("_", " ").strip(), re.I))
            for pattern, text in texts
        )

    def accepts_units(self, unit_text: object) -> bool:
        """Return whether values in these units can be converted to the model's."""
        return self.conversion(unit_text) is not None

    def conversion(self, unit_text: object) -> tuple[float, float] | None:
        """Return the scale and then the offset that give the model's units, if there are any."""
        text = units.normalise(unit_text)
        if self.units == "g kg-1" and not re.search("g", text, re.I):
            return (1.0, 0.0) if text in ("psu", "1") else None  # practical salinity
        for target, size in {self.units: 1.0, **self.equivalents}.items():
            if found := units.conversion(text, target):
                return found[0] * size, found[1]
        return None


def describe(name: object, attributes: Mapping[Any, Any]) -> str:
    """Return a variable's name, standard name and long name as lower-case words."""
    words = f"{name} {attributes.get('standard_name', '')} {attributes.get('long_name', '')}"
    return words.replace("_", " ").lower()


def is_of_the_air(name: object, attributes: Mapping[Any, Any]) -> bool:
    """Return whether a variable says that it is a property of the air, and not of the sea."""
    return bool(re.search(r"\b(air|dew|t2m|2 metre)\b(?!.sea)", describe(name, attributes)))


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
            f"{current_names}|{wind_names}",
            f"{currents}|{winds}",
            plausible=(-200, 200),
        ),
        Quantity(f"{direction} wind", "m s-1", wind_names, winds, plausible=(-200, 200)),
        Quantity(
            f"{direction} wind stress", "N m-2", stress_names, stresses, "down", plausible=(-50, 50)
        ),
    )


_U, EASTWARD_WIND, _TAUX = _vector_component("u", "x", "eastward")
_V, NORTHWARD_WIND, _TAUY = _vector_component("v", "y", "northward")
QUANTITIES = {
    "depth": Quantity(
        "depth or elevation",
        "m",
        r"bathy.*|depth|deptho|elev(ation)?|topo.*|relief|rose|z|h|ht|band1",
        r"(sea floor depth|height above|bathymetry|relief|topography|elevation).*|.*altitude",
    ),
    "orography": Quantity(
        "orography or elevation",
        "m",
        r"oro(g.*)?|hgt|hsurf|phis|elev(ation)?|topo.*|relief|rose|z|h|ht|band1",
        r"(height above|relief|(top|or)ography|elevation|(surface )?geopotential).*|.*altitude",
        equivalents={"m2 s-2": 1 / 9.80665},
    ),
    "temperature": Quantity(
        "temperature",
        "degC",
        r"t|t an|p?temp(erature)?|thetao?|tos|(analysed )?sst|votemper|sosstsst|water temp"
        r"|wtmp|ctd ?te?mp|temp adjusted|t[01]90c",
        r"((sea|ocean|water|surface|potential|conservative|foundation|(sub)?skin|in.situ) )*"
        r"temp(erature)?( water)?",
        plausible=(-100, 70),
    ),
    "salinity": Quantity(
        "salinity",
        "g kg-1",
        r"s|s an|so|sos|sss|p?sal|salt|salinity|vosaline|sosaline|ctd ?sal|psal adjusted|sal00",
        r"((sea|ocean|water|surface|practical|absolute) )*salinity",
        plausible=(-20, 70),
    ),
    "heat_flux": Quantity(
        "net heat flux",
        "W m-2",
        r"(oce)?q ?net|hfds|shf|shflux|sohefldo|qt|(net )?heat ?flux",
        r"((net|total|surface|upward|downward|air-sea) )*heat flux( (in|into|out of|at) .*)?",
        "up",
        plausible=(-5000, 5000),
    ),
    "freshwater_flux": Quantity(
        "fresh-water flux",
        "m s-1",
        r"empm?r?|e-p|pme|p-e|wfo|sowaflup|(oce)?fwfl(u?x)|fresh ?water flux",
        r"((net|surface|upward|downward) )*(fresh.?)?water flux.*|(evap|precip)\w* minus .*",
        "up",
        {"kg m-2 s-1": 1e-3},
        (-1e-3, 1e-3),
    ),
    "sea_level": Quantity(
        "sea level",
        "m",
        r"eta[n]?|ssha?|zos|zeta|adt|sla|mdt|sossheig|(sea|water) ?level|surf el",
        r"(sea.surface (height|elevation)|(absolute |mean )?dynamic topography).*"
        r"|sea level( anomaly)?",
        plausible=(-120, 120),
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


def unit_conversion(quantity: Quantity, unit_text: object, label: str) -> tuple[float, float]:
    """Return the scale and offset from `unit_text` to the model's units, or raise an error."""
    if not units.normalise(unit_text):
        return 1.0, 0.0
    if (found := quantity.conversion(unit_text)) is None:
        is_wind = quantity.units == "N m-2" and EASTWARD_WIND.accepts_units(unit_text)
        raise InputFileError(
            f"{label} is in {unit_text}, but the {quantity.meaning} is needed, in {quantity.units}"
            + ("; `read_wind_stress` makes a stress of both parts of a wind" if is_wind else "")
        )
    return found


def to_model_units(
    values: Floats, quantity: Quantity, name: str, attributes: Mapping[Any, Any], source: Source
) -> Floats:
    """Convert a variable's values to the model's units and sign, and warn if they look wrong."""
    label = f"`{name}` in {source.path.name}"
    stated = units.normalise(attributes.get("units", ""))
    if np.isnan(values).all():
        return values
    is_fraction = quantity.units == "g kg-1" and 0 <= np.nanmin(values) <= np.nanmax(values) < 0.05
    is_anomaly = re.search(r"anom|differ|change|increment|bias", describe(name, attributes))
    unit_text = stated or quantity.units
    if not stated and quantity.units == "degC" and np.nanmean(values) > 150:
        unit_text = "K"
    elif stated in ("", "1") and is_fraction and not is_anomaly:
        unit_text = "kg/kg"
    if unit_text != stated:
        log.info("%s does not give its units: taking them as %s", label, unit_text)
    scale, offset = unit_conversion(quantity, unit_text, label)
    if is_anomaly and np.nanmean(values) < 150:
        offset = 0.0
    if scale != 1 or offset:
        log.info("converting %s from %s to %s", label, unit_text, quantity.units)
    if quantity.positive:
        positive = source.positive or _stated_direction(name, attributes)
        if positive is None and quantity.units != "N m-2":
            raise InputFileError(
                f"{label} does not say which way is positive. Choose {source.hint(name, 'up')} "
                f"(out of the sea) or {source.hint(name, 'down')} (into it)"
            )
        if positive not in (None, quantity.positive):
            log.info("%s is positive %sward: reversing its sign", label, positive)
            scale = -scale
    values = values if scale == 1 and not offset else values * scale + offset
    low, high, (least, most) = np.nanmin(values), np.nanmax(values), quantity.plausible
    if low < least or high > most or (is_fraction and scale == 1 and not is_anomaly):
        warn(
            f"{label}, read as {unit_text}, runs from {low:.6g} to {high:.6g} {quantity.units}, "
            f"which is an unlikely {quantity.meaning}. If those are not its units, pass units=..."
        )
    return values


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
