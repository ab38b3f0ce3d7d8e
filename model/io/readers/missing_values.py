"""These functions detect missing values that a file does not declare, and make them NaN."""

from __future__ import annotations

import re

import numpy as np

from undertow.model.core.logs import log
from undertow.model.core.types import Floats

_FILL_VALUES = r"-?(99+(\.9+)?|3276[678])"


def mask_fill_values(values: Floats, label: str) -> Floats:
    """Replace undeclared fill values by NaN.

    These are magnitudes of 1e19 or more, and a minimum or maximum such as -999 or 32767 that lies
    far from all the other values. `label` names the data in the log.
    """
    is_missing = np.abs(values) >= 1e19
    for sign in (-1, 1):
        signed = np.where(is_missing, np.nan, sign * values)
        extreme = np.fmax.reduce(signed, axis=None)
        if extreme > 0 and re.fullmatch(_FILL_VALUES, f"{extreme:.6g}"):
            is_extreme = signed == extreme
            next_extreme = np.fmax.reduce(signed[~is_extreme], initial=-np.inf)
            # 99 is often a real value, so it must stand further from the rest than 999 must.
            if -np.inf < next_extreme < extreme / (1.5 if extreme > 100 else 2.5):
                is_missing |= is_extreme
    if not is_missing.any():
        return values
    log.info("taking %g in %s as missing", values[is_missing][0], label)
    return np.where(is_missing, np.nan, values)


def mask_zero_land(values: Floats, label: str) -> Floats:
    """Replace exact zeros by NaN, if they are over 2% of a tracer that has no other gaps.

    Many models write a tracer as exactly 0 on land, which regridding would average into the coast.
    """
    is_zero = values == 0
    if not 0.02 < is_zero.mean() < 1 or np.isnan(values).any():
        return values
    others = values[~is_zero]
    if (others == others.round(1)).all():  # so coarsely rounded that 0 is a common value
        return values
    log.info("%.0f%% of %s is exactly 0: taking that as land", 100 * is_zero.mean(), label)
    return np.where(is_zero, np.nan, values)
