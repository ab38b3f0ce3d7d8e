"""Parsing of unit strings, and the factors that convert them to the model's units.

`canonical` reduces the many spellings of a unit to one. Each table maps such a canonical spelling
to the factor that converts to SI units, or to g/kg for salinity. `TEMPERATURES` holds only the
size of a degree, and not its offset.
"""

from __future__ import annotations

import re

# Each canonical symbol, and a pattern for the words that mean it.
_SYMBOLS = {
    "": r"deg(ree)?s?(?=[ckf]|$)",
    "m": r"met(er|re)s?",
    "cm": r"centimet(er|re)s?",
    "mm": r"millimet(er|re)s?",
    "km": r"kilomet(er|re)s?",
    "ft": r"feet|foot",
    "fathom": r"fathoms",
    "dbar": r"decibars?|dbars|db",
    "s": r"sec(ond)?s?",
    "min": r"mins|minutes?",
    "h": r"hrs?|hours?",
    "d": r"days?",
    "week": r"weeks",
    "month": r"mon?|months",
    "yr": r"yrs|years?|a",
    "g": r"gr|gm|grams?",
    "kg": r"kilograms?",
    "n": r"newtons?|nt",
    "pa": r"pascals?",
    "dyn": r"dynes?",
    "w": r"watts?",
    "knot": r"knots|kts?|kn",
    "c": r"(deg(ree)?s?|o)?(c|celsius|celcius|centigrade)",
    "k": r"(deg(ree)?s?)?(k|kelvins?)",
    "f": r"(deg(ree)?s?)?(f|fahrenheit)",
}

LENGTHS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "km": 1e3, "ft": 0.3048, "fathom": 1.8288}
DEPTHS = LENGTHS | {"dbar": 1.0}  # a decibar is a metre of seawater, to 2% at any depth
DURATIONS = {"s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0, "week": 7 * 86400.0}
DURATIONS |= {"month": 365.25 / 12 * 86400, "yr": 365.25 * 86400}
SPEEDS = {
    f"{length}{duration}-1": metres / seconds
    for length, metres in LENGTHS.items()
    for duration, seconds in DURATIONS.items()
} | {"knot": 1852 / 3600, "mps": 1.0}
WATER_FLUXES = SPEEDS | {f"kgm-2{name}-1": 1e-3 / seconds for name, seconds in DURATIONS.items()}
WATER_FLUXES |= {"kgs-1m-2": 1e-3}
STRESSES = {"nm-2": 1.0, "pa": 1.0, "kgm-1s-2": 1.0, "dyncm-2": 0.1}
HEAT_FLUXES = {"wm-2": 1.0, "jm-2s-1": 1.0}
TEMPERATURES = {"c": 1.0, "k": 1.0, "f": 5 / 9}
SALINITIES = dict.fromkeys("gkg-1 psu pss pss-78 pss78 ppt 1e-3 0001 001 1 ‰ permil".split(), 1.0)
SALINITIES |= {"practicalsalinityunits": 1.0, "kgkg-1": 1e3, "gg-1": 1e3, "msu": 1e3}


def canonical(units: object) -> str:
    """Return the canonical spelling of a unit.

    For example, `N/m^2`, `N m**-2` and `newtons per square metre` all become `nm-2`.
    """
    text = str(units).lower().translate(str.maketrans("²³¹⁻\u2212°º_·", "231--    ", "^*{}"))
    text = re.sub(r"square\s+([a-z]+)|([a-z]+)\s+squared", r"\1\g<2>2", text)
    numerator, _, denominator = re.sub(r"\bper\b(?! ?mil)", "/", text).partition("/")
    denominator = re.sub(r"([a-z]+)(\d?)", lambda part: f"{part[1]}-{part[2] or 1} ", denominator)
    return re.sub(r"[\s./()]", "", re.sub(r"[a-z]+", _symbol, f"{numerator} {denominator}"))


def _symbol(word: re.Match[str]) -> str:
    return next((s for s, names in _SYMBOLS.items() if re.fullmatch(names, word[0])), word[0])
