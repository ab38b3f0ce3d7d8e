"""List the standard figures of a result of `singular_vectors`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from undertow.experiments.plots.maps import map_of
from undertow.experiments.plots.parts.captions import name_of
from undertow.experiments.plots.parts.dimensions import dimension, has_maps, is_stretched
from undertow.experiments.plots.parts.units import format_number
from undertow.experiments.plots.sections import section

from .focus import region_of_interest, strongest, strongest_row
from .picture import Picture

if TYPE_CHECKING:
    import xarray as xr


def singular_vector_pictures(result: xr.Dataset) -> Iterator[Picture]:
    """Yield each field of the leading vector, before and after, where it is strongest."""
    leading = result.isel(mode=0, drop=True)
    growth, days = format_number(float(leading.singular_value), 3), format_number(result.days)
    summary = f"Leading singular vector: its norm grows {growth} times in a {days}-day run"
    marked = summary + (". In black: the target" if "outlines" in result.attrs else "")
    fields = {str(k): v for k, v in leading.items() if str(k).startswith(("initial_", "final_"))}
    maps = {key: strongest(field, "z") for key, field in fields.items() if has_maps(field)}
    view = {"extent": region_of_interest(*maps.values()) if maps else None}
    for key, field in fields.items():
        caption = f"The {name_of(field)}"
        if key in maps:
            yield Picture(key, caption, map_of, (maps[key], result, marked), view)
        if levels := dimension(field, "z"):
            options = {"result": result, "stretch": is_stretched(field[levels])}
            row = strongest_row(field) if key in maps else field
            yield Picture(f"{key}_section", caption, section, (row, summary), options)
