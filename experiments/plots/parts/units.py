"""Typeset units and numbers, and convert gradients to units that can be read."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Any

from undertow.experiments.core.units import SVERDRUP, divide_units
from undertow.experiments.results.labels import UNIT_FACTORS, unit_factors
from undertow.model import DAY

if TYPE_CHECKING:
    import xarray as xr

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_MINUS, _TIMES = "\N{MINUS SIGN}", "\N{MULTIPLICATION SIGN}"
# The measures that a gradient's density is per, each with a larger one and its size.
_MEASURES = {
    "m2": ("10⁶ km²", 1e12),
    "m3": ("10⁶ km³", 1e15),
    "1": ("unit \N{GREEK SMALL LETTER SIGMA}", 1),
    "s": ("day", DAY),
}
_TYPESET = "typeset_units"
_DERIVATIVE = re.compile(
    r"derivative of J with respect to (.*?)( during a time bin)?(, per unit \w+( and time)?)?"
)


def power_of_ten(exponent: int) -> str:
    """Return a power of ten, such as "10⁻⁵"."""
    return f"10{str(exponent).translate(_SUPERSCRIPTS)}"


def format_number(value: float, digits: int = 4) -> str:
    """Typeset a number, with a power of ten if it is very large or small."""
    text = f"{value + 0.0:.{digits}g}"
    if "e" in text and 1 <= abs(float(text)) < 1e5:
        text = f"{float(text):g}"
    mantissa, _, exponent = text.partition("e")
    if exponent:
        factor = {"1": "", "-1": "-"}.get(mantissa, mantissa + _TIMES)
        text = factor + power_of_ten(int(exponent))
    return text.replace("-", _MINUS)


def format_estimate(value: float, error: float) -> str:
    """Typeset a number to the second digit of its positive error, with one power of ten."""
    exponent = math.floor(math.log10(max(abs(value), error)))
    exponent = 0 if -2 <= exponent < 5 else exponent
    value, error = value / 10.0**exponent, error / 10.0**exponent
    places = min(1 - math.floor(math.log10(error)), 10)
    text = " ± ".join(f"{round(each, places) + 0.0:.{max(places, 0)}f}" for each in (value, error))
    text = text.replace("-", _MINUS)
    return f"({text}){_TIMES}{power_of_ten(exponent)}" if exponent else text


def format_units(units: str) -> str:
    """Typeset CF units, so that "m s-1" becomes "m s⁻¹" and "1" becomes empty."""
    units = str(units).replace(SVERDRUP, "Sv").replace("degC", "°C")
    units = re.sub(r"^1e(-?\d+)\b", lambda match: power_of_ten(int(match[1])), units)
    units = re.sub(
        r"(?<=[A-Za-z])(?:\^|\*\*)?(-?\d+)\b", lambda m: m[1].translate(_SUPERSCRIPTS), units
    )
    return "" if units == "1" else units


def format_quantity(value: float, units: str, digits: int = 4) -> str:
    """Typeset a number with its CF units."""
    return f"{format_number(value, digits)} {format_units(units)}".strip()


def units_of(field: xr.DataArray) -> str:
    """Return the field's `label` attribute, or else its typeset units."""
    attributes = field.attrs
    given = attributes.get("label") or attributes.get(_TYPESET)
    return str(given or format_units(attributes.get("units", "")))


def scaled_units(field: xr.DataArray, largest: float) -> tuple[int, str]:
    """Return the power of ten in which to count values up to `largest`, and the units with it."""
    units = units_of(field)
    if field.attrs.get("label") or not 0 < largest < math.inf:
        return 0, units
    if units == "Pa" and largest >= 1e3:
        return 2, "hPa"
    if 0.02 <= largest < 1e4:
        return 0, units
    exponent = math.floor(math.log10(largest / 2))
    return exponent, in_powers_of_ten(units, exponent)


def in_powers_of_ten(units: str, exponent: int) -> str:
    """Return typeset units with a power of ten before them, unless that is 1."""
    return f"{power_of_ten(exponent)} {units}".strip() if exponent else units


def is_gradient(field: xr.DataArray) -> bool:
    """Return whether the field's name marks it as a gradient or an adjoint field."""
    return str(field.name).startswith(("dJ_d", "adjoint_"))


def readable(field: xr.DataArray, result: xr.Dataset | None) -> xr.DataArray:
    """Return a gradient in units such as "Sv per N m⁻² per 10⁶ km²", with a short name.

    Any other field is returned as it is, and so is one whose units or label have been changed.
    """
    factors = field.attrs.get(UNIT_FACTORS)
    if factors is None and result is not None:  # older files lack the attribute
        factors = unit_factors(result).get(str(field.name).removesuffix("_standard_error"))
    if not factors or field.attrs.get("label") or _TYPESET in field.attrs:
        return field
    top, control, *measures = factors.split(" / ")
    if divide_units(top, control, *measures) != field.attrs.get("units"):
        return field
    below = [format_units(control), *(_MEASURES[measure][0] for measure in measures)]
    below += ["cell"] if field.ndim > 1 and not measures else []
    words = [format_units(top), *(f"per {units}" for units in below if units)]
    labels: dict[str, Any] = {_TYPESET: " ".join(words).strip()}
    if match := _DERIVATIVE.fullmatch(field.attrs.get("long_name", "")):
        labels["long_name"] = f"sensitivity of J to {match[1]}"
    scale = math.prod(_MEASURES[measure][1] for measure in measures)
    return field.copy(data=field.to_numpy() * scale).assign_attrs(labels)
