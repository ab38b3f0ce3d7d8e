"""`pictures` lists the standard figures for each kind of result, which the command line draws."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from undertow.model.io.conventions import DATED_VERSION, describe_time, in_seconds

from .curves import adjoint_norms, gradient_check, tuning_progress
from .maps import animate, map_of, panels
from .sections import section
from .style import format_units, format_units_ratio

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

#: A picture's file name, and a function that draws it and saves it to a given path.
Picture: TypeAlias = tuple[str, Callable[[Path], None]]


def _png(name: str, draw: Callable[..., Figure], *args: Any) -> Picture:
    return f"{name}.png", lambda path: draw(*args).savefig(path, bbox_inches="tight")


def _gif(name: str, field: xr.DataArray, result: xr.Dataset) -> Picture:
    return f"{name}.gif", functools.partial(animate, field, result=result)


def _has_maps(field: xr.DataArray) -> bool:
    return field.ndim > 1 and min(field.shape[-2:]) > 1


def _vertical_dims(field: xr.DataArray) -> list[str]:
    return [str(axis) for axis in field.dims if axis in ("z", "z_w")]


def _relabel(field: xr.DataArray, name: str, title: str, label: str = "") -> xr.DataArray:
    return field.rename(name).assign_attrs(long_name=title, label=label)


def _zonal_mean(field: xr.DataArray) -> xr.DataArray:
    """Return the mean along x, or along y if the field has only one row."""
    axis, word = (-1, "zonal") if field.shape[-2] > 1 else (-2, "meridional")
    mean = field.mean([field.dims[axis]], keep_attrs=True)
    is_a_mean = field.shape[axis] > 1
    return mean.assign_attrs(long_name=field.long_name + f", {word} mean" * is_a_mean)


def _sensitivity_pictures(result: xr.Dataset) -> Iterator[Picture]:
    """Yield maps and sections of each gradient, and pictures of the adjoint against lag."""
    J, (final,) = result.J, (str(name) for name in result if str(name).endswith("_final"))
    days = "1 day" if result.days == 1 else f"{result.days:g} days"
    summary = f"J = {J.long_name} = {float(J):.4g} {format_units(J.units)} after {days}"
    for name in (name for name in result.controls.split() if result[name].ndim):
        key, units = f"dJ_d{name}", format_units_ratio(J.units, result[name].units)
        title, area = f"Sensitivity of J to {result[name].long_name}", f"{units} per 10⁶ km²"
        density = result[f"{key}_per_area"] * 1e12  # from per m² to per 10⁶ km²
        others = [str(axis) for axis in density.dims[:-2]]
        summed_axes = " and ".join("time" if axis.endswith("_time") else "depth" for axis in others)
        if _has_maps(density):
            total = density.sum(others, min_count=1) if others else density
            total = _relabel(
                total, key, f"{title}, summed over {summed_axes}" if summed_axes else title, area
            )
            yield _png(key, map_of, total, result, summary)
        if _vertical_dims(density):
            density = result[f"{key}_per_volume"] * 1e15  # from per m³ to per 10⁶ km³
            density = density.sum(others[:-1], min_count=1) if others[1:] else density
            density = _relabel(density, key, title, f"{units} per 10⁶ km³")
            yield _png(f"{key}_section", section, _zonal_mean(density), summary)
    yield _png("adjoint_norm", adjoint_norms, result)
    if not _has_maps(result[final]):
        return
    yield _png(final, map_of, result[final], result, summary)
    has_temperature = "adjoint_T" in result and result.adjoint_T.any()
    name = f"adjoint_{'T' if has_temperature else final.removesuffix('_final')}"
    adjoint, units = result[name] * 1e12, format_units_ratio(J.units, result[name].state_units)
    title, power = f"sensitivity of J to {result[name].state_name}", "²"
    for axis in _vertical_dims(adjoint):
        adjoint, power = 1e3 * adjoint.isel({axis: 0}, drop=True), "³"
        title += " in the top level"
    adjoint = _relabel(adjoint, name, title, f"{units} per 10⁶ km{power}")
    # Skip lag 0, where the adjoint is just the objective's weights and would swamp the scale.
    yield _png(name, panels, adjoint[1:], result)
    yield _gif(name, adjoint[1:], result)


def _tuning_pictures(history: xr.Dataset) -> Iterator[Picture]:
    """Yield the progress of tuning, and each tuned field's change and error."""
    yield _png("tuning", tuning_progress, history)
    for name in (name for name in history.controls.split() if history[name].ndim):
        tuned, meaning = history[name], history[name].long_name
        fields = {"change": (tuned - history[f"{name}_start"], f"tuned change in {meaning}")}
        if f"{name}_truth" in history:
            fields["error"] = tuned - history[f"{name}_truth"], f"tuned {meaning}, less the truth"
        for kind, (field, title) in fields.items():
            field = field.mean([axis for axis in field.dims if str(axis).endswith("_time")])
            field = _relabel(field, f"{name}_{kind}", title, format_units(tuned.units))
            if _vertical_dims(field):
                yield _png(f"{name}_{kind}", section, _zonal_mean(field))
            elif _has_maps(field):
                yield _png(f"{name}_{kind}", map_of, field, history)


def _output_pictures(output: xr.Dataset) -> Iterator[Picture]:
    """Yield each field's last record, and animations of the main fields."""
    caption = f"The last record, at {describe_time(output.time[-1])}"
    for name, field in output.data_vars.items():
        field = field.reset_coords(drop=True)
        if _vertical_dims(field):
            yield _png(f"{name}_section", section, _zonal_mean(field[-1]), caption)
            field = field[:, 0].assign_attrs(long_name=f"{field.long_name}, in the top level")
        if _has_maps(field):
            yield _png(str(name), map_of, field[-1], output, caption)
            if name in ("eta", "T", "vorticity") and np.size(output.time) > 1:
                yield _gif(str(name), field, output)


def pictures(result: xr.Dataset) -> dict[str, Callable[[Path], None]]:
    """Return a result's standard pictures, as functions that each save one, by file name.

    The result is from `sensitivity`, `check`, `tune` or a `NetCDFWriter`, and its version attribute
    says which. Nothing is drawn until one of the functions is called with a path.
    """
    reports: dict[str, Callable[[xr.Dataset], Iterable[Picture]]] = {
        "undertow_format_version": _sensitivity_pictures,
        "undertow_check_version": lambda result: [_png("check", gradient_check, result)],
        "undertow_tuning_version": _tuning_pictures,
        "undertow_output_version": _output_pictures,
    }
    for version_attribute, report in reports.items():
        if version_attribute in result.attrs:
            if result.attrs[version_attribute] > DATED_VERSION:
                raise ValueError("this result is from a newer Undertow")
            return dict(report(in_seconds(result)))
    raise ValueError("this is not a result of Undertow that has pictures")
