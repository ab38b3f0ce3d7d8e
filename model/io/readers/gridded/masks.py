"""The land mask and the quality flags that a file keeps beside a variable."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from undertow.kernels.extend import warn
from undertow.model.core.logs import log
from undertow.model.core.types import Floats, Mask
from undertow.model.io.readers.flags import has_meaning, is_flagged_bad

from .layout import Layout

if TYPE_CHECKING:
    import xarray as xr

# The names and standard names of masks that are 1 in the sea, and of those that are 1 on land.
_SEA_MASKS = r"mask_(rho|u|v)|[tuv]mask(util)?|mask[cws]|wet(_[uv])?|(sea|ocean)_?(binary_)?mask"
_LAND_MASKS = r"land_binary_mask|land_area_fraction|lsm|is_?land"
_OTHER_MASKS = r"(land_?(sea)?_?|ls_?)?mask|land"


def _companions(stored: xr.DataArray, dataset: xr.Dataset) -> dict[str, xr.Variable]:
    """Return the other variables whose points are among those of `stored`."""
    return {
        str(name): variable
        for name, variable in dataset.variables.items()
        if name != stored.name
        and variable.ndim > 1
        and all(n in stored.dims or size == 1 for n, size in variable.sizes.items())
    }


def find_bad_values(
    stored: xr.DataArray, dataset: xr.Dataset, layout: Layout, good: Collection[object] | None
) -> Mask:
    """Return where the variable's quality flags reject it."""
    is_bad, listed = np.zeros(layout.shape, bool), stored.attrs.get("ancillary_variables", "")
    pattern = rf"{re.escape(str(stored.name))}_(qc|flags?)|quality_level"
    for name, flags in _companions(stored, dataset).items():
        is_listed = name in listed.split() and "flag_meanings" in flags.attrs
        if is_listed or re.fullmatch(pattern, name, re.I):
            label = f"`{name}` beside {layout.label}"
            is_bad |= is_flagged_bad(layout.read(flags), name, flags.attrs, label, good)
            log.info("leaving out the values that are flagged as bad by %s", label)
    return is_bad


def find_land(
    stored: xr.DataArray, dataset: xr.Dataset, layout: Layout, values: Floats, point: str
) -> Mask | None:
    """Return the land by the file's mask, or None if it has none that can be understood.

    `point` is "t", "u" or "v", which chooses among the masks of a staggered grid.
    """
    pattern = f"{_SEA_MASKS}|{_LAND_MASKS}|{_OTHER_MASKS}"
    masks = {
        name: mask
        for name, mask in _companions(stored, dataset).items()
        if mask.dtype.kind in "fiub"
        and any(
            re.fullmatch(pattern, str(n), re.I) for n in (name, mask.attrs.get("standard_name"))
        )
    }
    if not masks:
        return None
    staggered = {n: re.fullmatch(r"([uv])mask.*|.*_([uv])", n) for n in masks}
    name = min(masks, key=lambda n: ((m[1] or m[2]) if (m := staggered[n]) else "t") != point)
    mask, attributes = layout.read(masks[name]).astype(float), masks[name].attrs
    is_set = mask > (50 if attributes.get("units") == "%" else 0.5)
    names, text = (name, str(attributes.get("standard_name"))), str(attributes).lower()
    if (declared := has_meaning(mask, attributes, "^land")) is not None:
        is_land = declared
    elif stated := re.search(r"\b(?:option_)?([01])\W{1,5}(?:for |over |is )?land", text):
        is_land = mask == int(stated[1])
    elif any(re.fullmatch(_LAND_MASKS, n, re.I) for n in names):
        is_land = is_set
    elif any(re.fullmatch(_SEA_MASKS, n, re.I) for n in names):
        is_land = ~is_set
    else:
        # The mask does not say which side is land, but there the values are missing or all alike.
        sides = [s for s in (is_set, ~is_set) if s.sum() > 1 and np.unique(values[s]).size == 1]
        if len(sides) != 1 or sides[0].all():
            if is_set.any() and not is_set.all():
                warn(
                    f"`{name}` beside {layout.label} does not say which side is land; it is ignored"
                )
            return None
        is_land = sides[0]
    log.info("taking the land of %s from `%s`", layout.label, name)
    return np.asarray(is_land)
