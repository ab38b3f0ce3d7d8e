"""Do arithmetic on units in the UDUNITS spelling, such as `1e6 m3 s-1`."""

from __future__ import annotations

import re
from collections import Counter

SVERDRUP = "1e6 m3 s-1"


def divide_units(numerator: str, *denominators: str) -> str:
    """Return the units of `numerator` divided by all the `denominators`.

    The numerator may start with a scale factor. Each denominator is a product of powers, or "1".
    """
    scale, powers = [], Counter[str]()
    for sign, units in [(1, numerator), *((-1, units) for units in denominators)]:
        for word in units.replace("degC", "K").split():  # a difference in degC is in K
            if match := re.fullmatch(r"([A-Za-z_]+)(-?\d+)?", word):
                powers[match[1]] += sign * int(match[2] or 1)
            elif word != "1":
                scale.append(word)
    words = [name + (str(power) if power != 1 else "") for name, power in powers.items() if power]
    return " ".join(scale + words) or "1"
