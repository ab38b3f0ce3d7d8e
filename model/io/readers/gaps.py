"""Missing values that a file does not declare."""

from __future__ import annotations

import re

import numpy as np

from undertow.model.core.logs import log
from undertow.model.core.types import Floats

_MARKERS = r"-?(99+(\.9+)?|3276[678])"


def without_markers(values: Floats, label: str) -> Floats:
    """With NaN for huge values, and for the likes of -999 where they stand far from the rest."""
    is_missing = np.abs(values) >= 1e19
    for sign in (-1, 1):
        signed = np.where(is_missing, np.nan, sign * values)
        extreme = np.fmax.reduce(signed, axis=None)
        if extreme > 0 and re.fullmatch(_MARKERS, f"{extreme:.6g}"):
            is_extreme = signed == extreme
            rest = np.fmax.reduce(signed[~is_extreme], initial=-np.inf)
            # 99 is too common a value to go by a small gap.
            if -np.inf < rest < extreme / (1.5 if extreme > 100 else 2.5):
                is_missing |= is_extreme
    if not is_missing.any():
        return values
    log.info("taking %g in %s as missing", values[is_missing][0], label)
    return np.where(is_missing, np.nan, values)


def without_zeros_for_land(values: Floats, label: str) -> Floats:
    """Many models write a tracer as exactly 0 on land, which would be averaged into the coast."""
    is_zero = values == 0
    if not 0.02 < is_zero.mean() < 1 or np.isnan(values).any():
        return values
    others = values[~is_zero]
    if (others == others.round(1)).all():  # so coarsely rounded that 0 is a common value
        return values
    log.info("%.0f%% of %s is exactly 0: taking that as land", 100 * is_zero.mean(), label)
    return np.where(is_zero, np.nan, values)
