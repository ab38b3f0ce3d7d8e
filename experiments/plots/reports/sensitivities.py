"""List the standard figures of a result of `sensitivity`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from undertow.experiments.plots.curves import adjoint_norms
from undertow.experiments.plots.frames import animate, panels
from undertow.experiments.plots.maps import arrows, map_of
from undertow.experiments.plots.parts.captions import describe_objective, name_of
from undertow.experiments.plots.parts.dimensions import (
    dimension,
    has_maps,
    is_periodic,
    is_stretched,
)
from undertow.experiments.plots.parts.reductions import one_level, qualified, zonal_mean
from undertow.experiments.plots.parts.units import readable
from undertow.experiments.plots.sections import section

from .picture import Picture

if TYPE_CHECKING:
    import xarray as xr

_LEFT_OUT = (
    0.004  # the part of a map's sum of squares that may lie beyond each side of a close view
)
_MARGIN = 10  # around such a view, in degrees


def sensitivity_pictures(result: xr.Dataset) -> Iterator[Picture]:
    """Yield maps and sections of each gradient, and pictures of the adjoint against lag."""
    summary = describe_objective(result)
    marked = describe_objective(result, on_map=True)
    for name in result.controls.split():
        if f"dJ_d{name}_per_area" in result:
            yield from _control_pictures(result, name, summary, marked)
    if {"dJ_dtaux_per_area", "dJ_dtauy_per_area"} <= {*result} and has_maps(result.taux):
        parts = [_steady(result, f"dJ_d{name}_per_area") for name in ("taux", "tauy")]
        caption = "The direction of the wind stress that raises J most, and by how much"
        yield Picture(
            "dJ_dstress",
            caption,
            arrows,
            (*parts, result, marked),
            {"extent": _region_of_interest(*parts)},
            is_extra=True,
        )
    yield from _adjoint_pictures(result, marked)


def _steady(result: xr.Dataset, key: str) -> xr.DataArray:
    """Return a gradient's density for a change that is the same in every record of its control."""
    density = readable(result[key], result)
    if time := dimension(density, "time"):
        density = density.sum(time, min_count=1, keep_attrs=True)
    is_forcing = f"{key.rpartition('_per_')[0]}_by_time" in result
    return qualified(density, "changed for the whole run") if is_forcing or time else density


def _region_of_interest(*fields: xr.DataArray) -> tuple[float, ...] | None:
    """Return the part of the globe that holds nearly all of each map, unless that is most of it."""
    x, y = (str(dimension(fields[0], kind)) for kind in "xy")
    if not x.startswith("lon") or not is_periodic(longitudes := fields[0][x].to_numpy()):
        return None
    squares = np.nan_to_num(fields) ** 2
    squares = squares.reshape(-1, *squares.shape[-2:])
    if not (squares := squares[squares.any(axis=(1, 2))]).size:
        return None
    shares = squares / squares.sum(axis=(1, 2), keepdims=True)
    order = np.roll(np.arange(len(longitudes)), len(longitudes) // 2 - shares.sum((0, 1)).argmax())
    limits, latitudes = [], fields[0][y].to_numpy()
    eastward = np.unwrap(longitudes[order], period=360)
    for nodes, sums in ((eastward, shares.sum(axis=1)[:, order]), (latitudes, shares.sum(axis=2))):
        running = sums.cumsum(axis=1)
        first, last = ((running < level).sum(axis=1) for level in (_LEFT_OUT, 1 - _LEFT_OUT))
        limits += [nodes[first.min()] - _MARGIN, nodes[last.max()] + _MARGIN]
    limits[2:] = np.clip(limits[2:], latitudes.min(), latitudes.max())
    if limits[1] - limits[0] > 240:
        return (
            None if limits[3] - limits[2] > 100 else (eastward[0], eastward[0] + 360, *limits[2:])
        )
    return tuple(limits)


def _control_pictures(
    result: xr.Dataset, name: str, summary: str, marked: str
) -> Iterator[Picture]:
    key, meaning = f"dJ_d{name}", name_of(result[name])
    density = _steady(result, f"{key}_per_area")
    if f"adjoint_{name}" in result:  # a field of the state
        meaning = f"initial {meaning}"
        density = density.assign_attrs(long_name=f"sensitivity of J to {meaning}")
    levels, title = dimension(density, "z"), name_of(density)
    if has_maps(density):
        total = density.sum(levels, min_count=1, keep_attrs=True) if levels else density
        total = qualified(total, "summed over levels") if levels else total
        caption = f"The change in J for a unit rise in {meaning} over 10⁶ km²"
        yield Picture(key, caption, map_of, (total, result, marked))
    if levels:
        if f"{key}_per_volume" in result:
            density = _steady(result, f"{key}_per_volume").assign_attrs(long_name=title)
        options = {"result": result, "stretch": is_stretched(density[levels])}
        caption = f"The sensitivity to {meaning}, by level"
        yield Picture(f"{key}_section", caption, section, (zonal_mean(density), summary), options)
    by_time = result.get(f"{key}_by_time_density")
    if by_time is not None and has_maps(by_time) and len(by_time) > 1:
        caption = f"The change in J for a unit rise in {meaning} for one day, at several lags"
        arguments = one_level(by_time), result
        yield Picture(
            f"{key}_lags",
            caption,
            panels,
            arguments,
            {"subtitle": marked, "extent": _region_of_interest(arguments[0])},
            is_extra=True,
        )


def _adjoint_pictures(result: xr.Dataset, summary: str) -> Iterator[Picture]:
    caption = "The size of the adjoint. A rising straight line would mean exponential growth"
    yield Picture("adjoint_norm", caption, adjoint_norms, (result,))
    final = next(str(name) for name in result if str(name).endswith("_final"))
    if not has_maps(result[final]):
        return
    caption = "The state at the end of the run"
    yield Picture(final, caption, map_of, (one_level(result[final]), result, summary))
    has_temperature = "adjoint_T" in result and result.adjoint_T.any()
    name = f"adjoint_{'T' if has_temperature else final.removesuffix('_final')}"
    # Skip lag 0, where the adjoint is just the objective's weights and would swamp the scale.
    arguments = one_level(result[name])[1:], result
    caption = f"How J depends on {result[name].state_name} at earlier times"
    view = {"extent": _region_of_interest(arguments[0])}
    yield Picture(name, caption, panels, arguments, {"subtitle": summary, **view})
    yield Picture(name, caption, animate, arguments, view, is_extra=True)
