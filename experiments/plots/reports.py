"""The usual pictures of each kind of result."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from undertow.model import DAY

from .curves import adjoint_norms, gradient_check, tuning_progress
from .maps import animate, map_of, panels
from .sections import section
from .style import per, typeset

if TYPE_CHECKING:
    import xarray as xr

# A file's name, and what writes it to a path.
Picture: TypeAlias = tuple[str, Callable[[Path], None]]


def _png(name: str, draw: Callable[..., Any], *args: Any) -> Picture:
    return f"{name}.png", lambda path: draw(*args).savefig(path, bbox_inches="tight")


def _gif(name: str, field: xr.DataArray, result: xr.Dataset) -> Picture:
    return f"{name}.gif", functools.partial(animate, field, result=result)


def _has_maps(field: xr.DataArray) -> bool:
    return field.ndim > 1 and min(field.shape[-2:]) > 1


def _levels(field: xr.DataArray) -> list[str]:
    return [str(axis) for axis in field.dims if axis in ("z", "z_w")]


def _named(field: xr.DataArray, name: str, title: str, label: str = "") -> xr.DataArray:
    return field.rename(name).assign_attrs(long_name=title, label=label)


def _zonal_mean(field: xr.DataArray) -> xr.DataArray:
    """Or that along y, if there is only one row."""
    axis, word = (-1, "zonal") if field.shape[-2] > 1 else (-2, "meridional")
    mean = field.mean([field.dims[axis]], keep_attrs=True)
    is_a_mean = field.shape[axis] > 1
    return mean.assign_attrs(long_name=field.long_name + f", {word} mean" * is_a_mean)


def _of_gradients(result: xr.Dataset) -> Iterator[Picture]:
    J, (final,) = result.J, (str(name) for name in result if str(name).endswith("_final"))
    days = "1 day" if result.days == 1 else f"{result.days:g} days"
    summary = f"J = {J.long_name} = {float(J):.4g} {typeset(J.units)} after {days}"
    for name in (name for name in result.controls.split() if result[name].ndim):
        key, units = f"dJ_d{name}", per(J.units, result[name].units)
        title, area = f"Sensitivity of J to {result[name].long_name}", f"{units} per 10⁶ km²"
        density = result[f"{key}_per_area"] * 1e12
        others = [str(axis) for axis in density.dims[:-2]]
        over = " and ".join("time" if axis.endswith("_time") else "depth" for axis in others)
        if _has_maps(density):
            total = density.sum(others, min_count=1) if others else density
            total = _named(total, key, f"{title}, summed over {over}" if over else title, area)
            yield _png(key, map_of, total, result, summary)
        if _levels(density):
            density = result[f"{key}_per_volume"] * 1e15
            density = density.sum(others[:-1], min_count=1) if others[1:] else density
            density = _named(density, key, title, f"{units} per 10⁶ km³")
            yield _png(f"{key}_section", section, _zonal_mean(density), summary)
    yield _png("adjoint_norm", adjoint_norms, result)
    if not _has_maps(result[final]):
        return
    yield _png(final, map_of, result[final], result, summary)
    has_heat = "adjoint_T" in result and result.adjoint_T.any()
    name = f"adjoint_{'T' if has_heat else final.removesuffix('_final')}"
    adjoint, units = result[name] * 1e12, per(J.units, result[name].state_units)
    title, power = f"sensitivity of J to {result[name].state_name}", "²"
    for axis in _levels(adjoint):
        adjoint, power = 1e3 * adjoint.isel({axis: 0}, drop=True), "³"
        title += " in the top level"
    adjoint = _named(adjoint, name, title, f"{units} per 10⁶ km{power}")
    # At a lag of 0 it is the objective itself, which would take up the whole scale.
    yield _png(name, panels, adjoint[1:], result)
    yield _gif(name, adjoint[1:], result)


def _of_tuning(history: xr.Dataset) -> Iterator[Picture]:
    yield _png("tuning", tuning_progress, history)
    for name in (name for name in history.controls.split() if history[name].ndim):
        tuned, meaning = history[name], history[name].long_name
        fields = {"change": (tuned - history[f"{name}_start"], f"tuned change in {meaning}")}
        if f"{name}_truth" in history:
            fields["error"] = tuned - history[f"{name}_truth"], f"tuned {meaning}, less the truth"
        for kind, (field, title) in fields.items():
            field = field.mean([axis for axis in field.dims if str(axis).endswith("_time")])
            field = _named(field, f"{name}_{kind}", title, typeset(tuned.units))
            if _levels(field):
                yield _png(f"{name}_{kind}", section, _zonal_mean(field))
            elif _has_maps(field):
                yield _png(f"{name}_{kind}", map_of, field, history)


def _of_output(output: xr.Dataset) -> Iterator[Picture]:
    caption = f"The last record, at day {float(output.time[-1]) / DAY:.4g}"
    for name, field in output.data_vars.items():
        field = field.reset_coords(drop=True)
        if _levels(field):
            yield _png(f"{name}_section", section, _zonal_mean(field[-1]), caption)
            field = field[:, 0].assign_attrs(long_name=f"{field.long_name}, in the top level")
        if _has_maps(field):
            yield _png(str(name), map_of, field[-1], output, caption)
            if name in ("eta", "T", "vorticity") and np.size(output.time) > 1:
                yield _gif(str(name), field, output)


def pictures(result: xr.Dataset) -> dict[str, Callable[[Path], None]]:
    """For what `sensitivity`, `check`, `tune` or a `NetCDFWriter` made. Nothing is drawn yet."""
    reports: dict[str, Callable[..., Any]] = {
        "undertow_format_version": _of_gradients,
        "undertow_check_version": lambda result: [_png("check", gradient_check, result)],
        "undertow_tuning_version": _of_tuning,
        "undertow_output_version": _of_output,
    }
    for mark, report in reports.items():
        if mark in result.attrs:
            if result.attrs[mark] > 1:
                raise ValueError("this result is from a newer Undertow")
            return dict(report(result))
    raise ValueError("this is not a result of Undertow that has pictures")
