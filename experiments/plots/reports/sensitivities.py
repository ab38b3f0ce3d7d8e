"""List the standard figures of a result of `sensitivity`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from undertow.experiments.plots.curves import adjoint_norms, nonzero_scalars, scalar_gradients
from undertow.experiments.plots.frames import animate, panels
from undertow.experiments.plots.maps import arrows, map_of
from undertow.experiments.plots.parts.captions import describe_objective, name_of
from undertow.experiments.plots.parts.dimensions import (
    dimension,
    has_maps,
    is_stretched,
)
from undertow.experiments.plots.parts.reductions import one_level, qualified
from undertow.experiments.plots.parts.units import readable
from undertow.experiments.plots.sections import section

from .focus import region_of_interest, strongest, vertical_view
from .picture import Picture

if TYPE_CHECKING:
    import xarray as xr


def sensitivity_pictures(result: xr.Dataset) -> Iterator[Picture]:
    """Yield maps and sections of each gradient, and pictures of the adjoint against lag."""
    names = [name for name in result.controls.split() if f"dJ_d{name}_per_area" in result]
    maps = {name: _summed_over_levels(_steady(result, name, "area")) for name in names}
    maps = {name: field for name, field in maps.items() if has_maps(field)}
    marked = describe_objective(result, on_map=True)
    view = {"extent": region_of_interest(*maps.values()) if maps else None}
    for name in names:
        if name in maps:
            caption = f"The change in J for a unit rise in {_meaning(result, name)} over 10⁶ km²"
            yield Picture(f"dJ_d{name}", caption, map_of, (maps[name], result, marked), view)
        yield from _section_pictures(result, name)
        yield from _lag_pictures(result, name, marked)
    if {"taux", "tauy"} <= maps.keys():
        caption = "The direction of the wind stress that raises J most, and by how much"
        arguments = maps["taux"], maps["tauy"], result, marked
        view = {"extent": region_of_interest(maps["taux"], maps["tauy"])}
        yield Picture("dJ_dstress", caption, arrows, arguments, view, is_extra=True)
    if nonzero_scalars(result):
        caption = "The change in J for a 1% rise in each control that is a single number"
        yield Picture("dJ_dscalars", caption, scalar_gradients, (result,), is_extra=bool(names))
    yield from _adjoint_pictures(result, marked)


def _meaning(result: xr.Dataset, name: str) -> str:
    is_of_the_state = f"adjoint_{name}" in result
    return f"initial {name_of(result[name])}" if is_of_the_state else name_of(result[name])


def _steady(result: xr.Dataset, name: str, measure: str) -> xr.DataArray:
    """Return a gradient's density for a change that is the same in every record of its control."""
    density = readable(result[f"dJ_d{name}_per_{measure}"], result)
    density = density.assign_attrs(long_name=f"sensitivity of J to {_meaning(result, name)}")
    if time := dimension(density, "time"):
        density = density.sum(time, min_count=1, keep_attrs=True)
    is_forcing = f"dJ_d{name}_by_time" in result
    return qualified(density, "changed for the whole run") if is_forcing or time else density


def _summed_over_levels(density: xr.DataArray) -> xr.DataArray:
    if (levels := dimension(density, "z")) is None:
        return density
    return qualified(density.sum(levels, min_count=1, keep_attrs=True), "summed over levels")


def _section_pictures(result: xr.Dataset, name: str) -> Iterator[Picture]:
    if f"dJ_d{name}_per_volume" in result:
        density = _steady(result, name, "volume")
        options = {"result": result, "stretch": is_stretched(density[dimension(density, "z")])}
        caption = f"The sensitivity to {_meaning(result, name)}, by level"
        arguments = vertical_view(density), describe_objective(result)
        yield Picture(f"dJ_d{name}_section", caption, section, arguments, options)


def _lag_pictures(result: xr.Dataset, name: str, summary: str) -> Iterator[Picture]:
    by_time = result.get(f"dJ_d{name}_by_time_density")
    if by_time is not None and has_maps(by_time) and len(by_time) > 1:
        field = strongest(by_time, "z")
        caption = f"The change in J for a unit rise in {name_of(result[name])} for one day"
        options = {"subtitle": summary, "extent": region_of_interest(field)}
        yield Picture(f"dJ_d{name}_lags", caption, panels, (field, result), options, is_extra=True)


def _adjoint_pictures(result: xr.Dataset, summary: str) -> Iterator[Picture]:
    caption = "The size of the adjoint. A rising straight line would mean exponential growth"
    yield Picture("adjoint_norm", caption, adjoint_norms, (result,))
    final = next(str(name) for name in result if str(name).endswith("_final"))
    if not has_maps(result[final]):
        return
    caption = "The state at the end of the run"
    yield Picture(final, caption, map_of, (one_level(result[final]), result, summary))
    choices = "adjoint_T", "adjoint_temperature"
    fallback = f"adjoint_{final.removesuffix('_final')}"
    name = next((key for key in choices if key in result and result[key].fillna(0).any()), fallback)
    # Skip lag 0, where the adjoint is just the objective's weights and would swamp the scale.
    field = strongest(result[name][1:], "z")
    caption = f"How J depends on {field.state_name} at earlier times"
    view = {"extent": region_of_interest(field)}
    yield Picture(name, caption, panels, (field, result), {"subtitle": summary, **view})
    yield Picture(name, caption, animate, (field, result), view, is_extra=True)
