"""List the standard figures of the output of a run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from undertow.experiments.plots.frames import animate
from undertow.experiments.plots.maps import map_of
from undertow.experiments.plots.parts.captions import name_of
from undertow.experiments.plots.parts.dimensions import dimension, has_maps, is_stretched
from undertow.experiments.plots.parts.reductions import one_level, zonal_mean
from undertow.experiments.plots.sections import section
from undertow.experiments.plots.streamfunctions import streamfunction

from .picture import Picture

if TYPE_CHECKING:
    import xarray as xr

_ANIMATED = "eta", "T", "vorticity", "surface_pressure"


def output_pictures(output: xr.Dataset) -> Iterator[Picture]:
    """Yield each field's last record, and animations of the main fields."""
    for key, field in output.data_vars.items():
        if not (dimension(field, "x") and field.sizes.get("time")):
            continue
        name, field = str(key), field.reset_coords(drop=True)
        caption = f"The last record of {name_of(field)}"
        if name.endswith("streamfunction") and has_maps(field):
            yield Picture(name, caption, streamfunction, (field[-1], output))
            continue
        if levels := dimension(field, "z"):
            options = {"result": output, "stretch": is_stretched(field[levels])}
            yield Picture(f"{name}_section", caption, section, (zonal_mean(field[-1]),), options)
            field = one_level(field)
        if has_maps(field):
            yield Picture(name, caption, map_of, (field[-1], output))
            if name in _ANIMATED and len(field) > 1:
                caption = f"The records of {name_of(field)}"
                yield Picture(name, caption, animate, (field, output), is_extra=True)
