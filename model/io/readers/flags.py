"""Quality flags are read by their declared meanings, or else by the scheme that they name."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from undertow.kernels.extend import warn
from undertow.model.core.types import Mask

_BAD_WORDS = (
    r"(?<!not_)(?<!no_)(bad|fail|suspect|questionable|doubtful|reject|invalid|missing)"
    r"|no_data|worst|low_quality|poor"
)
# The good and the bad flags of each scheme, by a pattern for its name. The last is the scheme that
# Argo, OceanSITES, SeaDataNet and QARTOD share.
_SCHEMES = {
    r"woce|flag.w\b": ("0 1 2 6 7 8", "3 4 5 9"),
    r"odv|^q[fv]$": ("0 1", "4 8"),
    r"wod": ("0", "1 2 3 4 5 6 7 8 9"),
    r"argo|seadatanet|oceansites|qartod": ("0 1 2 5 6 7 8", "3 4 9"),
}


def has_meaning(flags: Any, attributes: Mapping[Any, Any], pattern: str) -> Mask | None:
    """Return where a CF flag has a meaning that matches, or None if it declares no meanings."""
    meanings = str(attributes.get("flag_meanings", "")).split()
    key = "flag_values" if "flag_values" in attributes else "flag_masks"
    codes = attributes.get(key, ())
    codes = re.findall(r"\d+", codes) if isinstance(codes, str) else np.ravel(codes)
    if not meanings or len(codes) != len(meanings):
        return None
    numbers, found = np.nan_to_num(flags, nan=-1).astype(int), np.zeros(np.shape(flags), bool)
    for code, meaning in zip(codes, meanings, strict=True):
        if re.search(pattern, meaning, re.I):
            is_set = numbers == int(code) if key == "flag_values" else numbers & int(code) > 0
            found |= is_set & np.isfinite(flags)
    return found


def is_flagged_bad(
    flags: Any,
    name: str,
    attributes: Mapping[Any, Any],
    label: str,
    good: Collection[object] | None = None,
) -> Mask:
    """Return where flags, which are numbers or text, reject a value. An empty flag does not.

    `good` lists the only flags to accept, if the user gave them.
    """
    import pandas as pd

    codes, distinct = pd.factorize(np.ravel(flags), use_na_sentinel=False)
    texts = [_as_text(flag) for flag in distinct]
    numbers = np.array([float(text) if text.isdigit() else np.nan for text in texts])
    if good is not None:
        is_bad = np.array([text not in map(_as_text, good) for text in texts])
    elif (declared := has_meaning(numbers, attributes, _BAD_WORDS)) is not None:
        is_bad = declared
    else:
        is_bad = _apply_scheme(texts, name, str(attributes.get("conventions", "")), label)
    return np.asarray(is_bad[codes]).reshape(np.shape(flags))


def _as_text(flag: object) -> str:
    text = (flag.decode("latin-1") if isinstance(flag, bytes) else str(flag)).strip().lower()
    return "" if text in ("nan", "none") else text.removesuffix(".0")


def _apply_scheme(flags: list[str], name: str, conventions: str, label: str) -> Mask:
    """Judge distinct flags by the scheme that is named, or else by what most schemes share."""
    words = f"{name} {conventions}".strip()
    named = [scheme for key, scheme in _SCHEMES.items() if re.search(key, words, re.I)]
    good, bad = (part.split() for part in (named[0] if named else ("1 2", "3 4 9")))
    is_bad = np.array([flag in bad or bool(re.search(_BAD_WORDS, flag)) for flag in flags])
    kept = {flag for flag, rejected in zip(flags, is_bad, strict=True) if flag and not rejected}
    if kept - {*good, "good", "ok", "pass"} and kept != {"0"}:
        warn(
            f"{label} does not say what its flags {', '.join(sorted(kept)[:8])} mean, so all of "
            "those are kept. To choose, pass good_flags=[...]"
        )
    return is_bad
