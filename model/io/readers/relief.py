"""The depth of the sea or the height of the land, from a map of depth or of elevation."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.io.files import Source


def as_depth(values: Floats, name: str, attributes: Mapping[Any, Any], source: Source) -> Floats:
    """Positive in the sea, 0 on land, and without gaps."""
    label = f"`{name}` in {source.path.name}"
    positive = source.positive or _direction(values, name, attributes)
    if positive is None:
        raise InputFileError(
            f"{label} is called an elevation, but is nowhere below sea level. If it holds depths, "
            f"say so with {source.path}:{name}:down"
        )
    log.info("reading %s as %s", label, "depth" if positive == "down" else "elevation")
    return _positive_part(values if positive == "down" else -values, label, "land")


def as_orography(
    values: Floats, name: str, attributes: Mapping[Any, Any], source: Source
) -> Floats:
    """Positive on land, 0 over the sea, and without gaps."""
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


def _positive_part(values: Floats, label: str, the_rest: str) -> Floats:
    if (gaps := np.isnan(values)).any():
        # A file that has values for the rest does not also mark that by leaving it out.
        if (values < 0).sum() > 0.01 * (~gaps).sum():
            from scipy.ndimage import distance_transform_edt

            log.info("filling %d holes in %s from the nearest values", gaps.sum(), label)
            values = values[tuple(distance_transform_edt(gaps, None, False, True))]
        else:
            log.info("taking the %d missing points of %s as %s", gaps.sum(), label, the_rest)
    return np.where(values > 0, values, 0.0)


def _direction(values: Floats, name: str, attributes: Mapping[Any, Any]) -> str | None:
    """Names mislead, so the values come first."""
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
