"""These functions derive sea depth or land height from a map of either depth or elevation."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.io.files import Source


def to_depth(values: Floats, name: str, attributes: Mapping[Any, Any], source: Source) -> Floats:
    """Return the depth, which is positive in the sea, 0 on land, and has no gaps."""
    label = f"`{name}` in {source.path.name}"
    positive = source.positive or _infer_positive_direction(values, name, attributes)
    if positive is None:
        raise InputFileError(
            f"{label} is called an elevation, but is nowhere below sea level. If it holds depths, "
            f"say so with {source.path}:{name}:down"
        )
    log.info("reading %s as %s", label, "depth" if positive == "down" else "elevation")
    return _positive_part(values if positive == "down" else -values, label, "land")


def to_orography(
    values: Floats, name: str, attributes: Mapping[Any, Any], source: Source
) -> Floats:
    """Return the height, which is positive on land, 0 over the sea, and has no gaps."""
    label = f"`{name}` in {source.path.name}"
    words = f"{name} {attributes.get('standard_name', '')} {attributes.get('long_name', '')}"
    says_depth = re.search("depth|bathy", words, re.I) and not re.search("topo|elev", words, re.I)
    stated = source.positive or str(attributes.get("positive", "")).lower()
    is_down = (
        stated == "down" if stated in ("up", "down") else says_depth and np.nanmean(values) > 0
    )
    if not np.nanmax(heights := -values if is_down else values) > 0:
        raise InputFileError(
            f"{label} is nowhere above sea level. If its sign is the other way, say so with "
            f"{source.path}:{name}:{'up' if is_down else 'down'}"
        )
    log.info("reading %s as %s", label, "depth" if is_down else "elevation")
    return _positive_part(heights, label, "sea")


def _positive_part(values: Floats, label: str, zero_region: str) -> Floats:
    """Fill the gaps, and set negative values to 0. `zero_region` names those points in the log."""
    if (gaps := np.isnan(values)).any():
        # If the file has values on both sides of sea level, its gaps are holes and not a mask.
        if (values < 0).sum() > 0.01 * (~gaps).sum():
            from scipy.ndimage import distance_transform_edt

            log.info("filling %d holes in %s from the nearest values", gaps.sum(), label)
            values = values[tuple(distance_transform_edt(gaps, None, False, True))]
        else:
            log.info("taking the %d missing points of %s as %s", gaps.sum(), label, zero_region)
    return np.where(values > 0, values, 0.0)


def _infer_positive_direction(
    values: Floats, name: str, attributes: Mapping[Any, Any]
) -> str | None:
    """Return "down" for depth, "up" for elevation, or None if the values contradict the name.

    Names are often misleading, so the signs of the values are considered first.
    """
    words = f"{name} {attributes.get('standard_name', '')} {attributes.get('long_name', '')}"
    says_depth = re.search("depth|bathy", words, re.I)
    says_height = not says_depth and re.search("elev|altitude|height|relief", words, re.I)
    stated = str(attributes.get("positive", "")).lower()
    if np.nanmax(values) <= 0:
        return "up"
    if np.nanmin(values) >= 0:
        return None if says_height and stated != "down" else "down"
    if stated in ("up", "down"):
        return stated
    if says_height or (not says_depth and re.match(r"(z|rose|band1)\b|topo", name, re.I)):
        return "up"
    return "down" if np.nanmean(values) > 0 else "up"  # seas are deeper than land is high
