"""These functions derive sea depth or land height from a map of either depth or elevation."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from undertow.kernels.extend import warn
from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.io.files import Source
from undertow.model.io.readers.quantities import describe


def _declared_direction(attributes: Mapping[Any, Any]) -> str | None:
    """Return the direction that `positive` or the standard name counts as positive, if any."""
    if (stated := str(attributes.get("positive", "")).strip().lower()) in ("up", "down"):
        return stated
    standard = str(attributes.get("standard_name", ""))
    if re.match(r"sea_floor_depth|depth", standard):
        return "down"
    return "up" if re.search(r"altitude|height|geopotential", standard) else None


def depth_direction(
    values: Floats, name: str, attributes: Mapping[Any, Any], source: Source
) -> str:
    """Return "down" if a relief holds depths, and "up" if it holds elevations."""
    label = f"`{name}` in {source.path.name}"
    if source.positive:
        return source.positive
    declared = _declared_direction(attributes)
    positive = declared or _infer_positive_direction(values, name, attributes)
    if positive is None or (positive == "up" and np.nanmin(values) >= 0 < np.nanmax(values)):
        raise InputFileError(
            f"{label} is called an elevation, but is nowhere below sea level. If it holds depths, "
            f"say so with {source.hint(name, 'down')}"
        )
    if declared == "down" and (np.nanmax(values) <= 0 or np.nanmedian(values) < -2000):
        warn(
            f"{label} is declared to be a depth, but is mostly negative, which is read as land. If "
            f"it holds elevations, say so with {source.hint(name, 'up')}"
        )
    log.info("reading %s as %s", label, "depth" if positive == "down" else "elevation")
    return positive


def to_depth(values: Floats, name: str, attributes: Mapping[Any, Any], source: Source) -> Floats:
    """Return the depth, which is positive in the sea, 0 on land, and has no gaps."""
    is_down = depth_direction(values, name, attributes, source) == "down"
    return _positive_part(values if is_down else -values, f"`{name}` in {source.path.name}", "land")


def to_orography(
    values: Floats, name: str, attributes: Mapping[Any, Any], source: Source
) -> Floats:
    """Return the height, which is positive on land, 0 over the sea, and has no gaps."""
    label, words = f"`{name}` in {source.path.name}", describe(name, attributes)
    says_depth = re.search("depth|bathy", words) and not re.search("topo|elev", words)
    stated = source.positive or _declared_direction(attributes)
    is_down = stated == "down" if stated else says_depth and np.nanmean(values) > 0
    if not np.nanmax(heights := -values if is_down else values) > 0:
        raise InputFileError(
            f"{label} is nowhere above sea level. If its sign is the other way, say so with "
            + source.hint(name, "up" if is_down else "down")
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

    This is for a file that declares neither. Its names often mislead, so the signs come first.
    """
    words = describe(name, attributes)
    says_depth = re.search("depth|bathy", words)
    says_height = not says_depth and re.search("elev|altitude|height|relief", words)
    if np.nanmax(values) <= 0:
        return "up"
    if np.nanmin(values) >= 0:
        return None if says_height else "down"
    if says_height or (not says_depth and re.match(r"(z|rose|band1)\b|topo", name, re.I)):
        return "up"
    positive = "down" if np.nanmean(values) > 0 else "up"  # seas are deeper than land is high
    if says_depth and positive == "up":
        warn(
            f"`{name}` is named as a depth, but is mostly negative, so it is read as an elevation. "
            "To settle it, add `:up` or `:down` to the source, or set the attribute `positive`"
        )
    return positive
