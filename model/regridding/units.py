"""Units are converted by UDUNITS, through cf-units, behind a table of other spellings."""

from __future__ import annotations

import functools
import re

# Whole spellings that UDUNITS lacks or misreads. To it, "deg K" is an angle times a kelvin.
_DEGREES = r"(deg(ree)?s?|[°ºo])?[ _.]*"
_WHOLE_ALIASES = {
    "": r"deg(ree)?s?|°|-+|none|unknown|n/?a|unitless|dimensionless",
    "degC": rf"(its-?90\W*)?{_DEGREES}(c|cel[sc]ius|centigrade)(\W+its-?90\W?)?|its-?90|ipts-?68",
    "K": rf"{_DEGREES}(k|kelvins?)",
    "degF": rf"{_DEGREES}(f|fahrenheit)",
    "psu": r"p\.?s\.?u\.?( .*)?|pss(-?78)?|ppt|1\.?e-0*3|0?\.001|‰"
    r"|per ?mil(le)?|practical[ _]salinity[ _]units?",
    "1": r"1\.0*",
    "kg/kg": r"msu",
    "m": r"gpm|(m|met(er|re)s?) (above|below) .*",
}
# Replacements in lower-case text, for spellings that mean nothing to UDUNITS as they are.
_WORD_ALIASES = {
    r"square\s+([a-z]+)|([a-z]+)\s+squared": r"\1\g<2>2",
    r"\s+per\s+": "/",
    r"\b(k?w|n|kg|dyn|j)(c?m)(?![a-z])": r"\1 \2",
    r"(\b[ckm]?m|\d)((s|h|d|day|month|yr|year)(-1|$))": r"\1 \2",
    r"/([^/()]+)$": r"/(\1)",
    r"\b(k?)w\b": r"\1W",
    r"\bnt?\b": "N",
    r"\bj\b": "J",
    r"\b([hk]?)pa\b": r"\1Pa",
    r"\bdb(ars)?\b": "dbar",
    r"\bmb\b": "mbar",
    r"\b(gr|gm)\b": "g",
    r"\bdyn\b": "dyne",
    r"\b(kts|kn)\b": "knot",
    r"\bmps\b": "m/s",
    r"\bhrs\b": "h",
    r"\b(a|yrs)\b": "year",
    r"\bmon?\b": "month",
}


def normalise(text: object) -> str:
    """Return the usual spelling of a unit, which is empty if the text names none."""
    plain = str(text).translate(str.maketrans("²³¹⁻\u2212·", "231-- ", "{}")).strip()
    plain = re.sub(r"^\(([^()]*)\)$", r"\1", plain)
    names = (name for name, words in _WHOLE_ALIASES.items() if re.fullmatch(words, plain, re.I))
    return next(names, plain)


def factor(text: object, target: str) -> float | None:
    """Return the size of a unit in `target` units, or None if it is of another kind or unknown."""
    found = conversion(normalise(text), target)
    return found[0] if found else None


@functools.lru_cache(maxsize=4096)
def conversion(text: str, target: str) -> tuple[float, float] | None:
    """Return the scale and then the offset that convert from normalised units, or None."""
    if text == target:  # The model's own units need no library.
        return 1.0, 0.0
    if not text:
        return None
    import cf_units

    respelled = text.lower().replace("_", " ")
    for pattern, replacement in _WORD_ALIASES.items():
        respelled = re.sub(pattern, replacement, respelled)
    for spelling in (text, respelled):
        try:
            with cf_units.suppress_errors():
                unit = cf_units.Unit(spelling)
                # UDUNITS would also convert a unit to its reciprocal.
                if unit.is_convertible(target) and (unit / target).is_dimensionless():
                    scale = (unit / target).convert(1.0, "1")
                    return float(f"{scale:.15g}"), round(unit.convert(0.0, target), 12)
        except ValueError:
            continue
    return None
