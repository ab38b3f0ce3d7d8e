"""These functions find values that are invalid or stand for a gap, and make them NaN."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from undertow.kernels.extend import warn
from undertow.model.core.logs import log
from undertow.model.core.types import Floats

_FILL_VALUES = r"-?(99+(\.9+)?|3276[678]|1e\+(09|1\d)|9\.9+e\+\d+)|-9\.99+|-8888?"


def mask_fill_values(values: Floats, label: str) -> Floats:
    """Replace undeclared fill values by NaN.

    These are magnitudes of 1e19 or more, and a minimum or maximum such as -999 or 32767 that lies
    far from all the other values. `label` names the data in the log.
    """
    is_missing = np.abs(values) >= 1e19
    for sign in (-1, 1):
        while True:  # A file may use several markers.
            signed = np.where(is_missing, np.nan, sign * values)
            extreme = np.fmax.reduce(signed, axis=None, initial=-np.inf)
            if not (extreme > 0 and re.fullmatch(_FILL_VALUES, f"{sign * extreme:.6g}")):
                break
            # Markers that differ only in their decimals, as -999 and -999.9 do, go together.
            is_extreme = signed >= (np.floor(extreme) if extreme > 100 else extreme)
            next_extreme = np.fmax.reduce(signed[~is_extreme], initial=-np.inf)
            # 99 is often a real value, so it must stand further from the rest than 999 must.
            if not -np.inf < next_extreme < extreme / (1.5 if extreme > 100 else 2.5):
                break
            is_missing |= is_extreme
    if not is_missing.any():
        return values
    log.info("taking %s in %s as missing", np.unique(values[is_missing])[:5].tolist(), label)
    return np.where(is_missing, np.nan, values)


def mask_invalid(values: Floats, attributes: Mapping[Any, Any], label: str) -> Floats:
    """Replace values outside `valid_range`, or `valid_min` and `valid_max`, by NaN.

    `attributes` include those of the packing, because limits that are integers are packed too.
    """
    ends = attributes.get("valid_min"), attributes.get("valid_max")
    given = np.ravel(attributes["valid_range"]) if "valid_range" in attributes else ends
    limits = [limit for limit in given if limit is not None]
    if len(given) != 2 or not limits or np.asarray(limits).dtype.kind not in "fiu":
        return values
    low, high = (
        end if limit is None else float(limit)
        for limit, end in zip(given, (-np.inf, np.inf), strict=True)
    )
    if np.asarray(limits).dtype.kind != "f":
        scale, offset = attributes.get("scale_factor", 1), attributes.get("add_offset", 0)
        low, high = sorted(float(scale) * limit + float(offset) for limit in (low, high))
    # The limits may have been rounded to single precision.
    is_invalid = (values < low - 1e-6 * abs(low)) | (values > high + 1e-6 * abs(high))
    if not is_invalid.any():
        return values
    outside = values[is_invalid]
    if outside.size > 0.5 * np.isfinite(values).sum() and np.ptp(outside):
        warn(f"most of {label} lies outside its valid range, {low:g} to {high:g}, and is left out")
    log.info("leaving out %d values of %s that are outside its valid range", outside.size, label)
    return np.where(is_invalid, np.nan, values)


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
