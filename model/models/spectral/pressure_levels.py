"""Interpolation between sigma levels and pressure levels, which is linear in ln(pressure)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from undertow.kernels import Array, index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model.core.parameters import host_value
from undertow.model.core.types import FieldLike, Floats
from undertow.model.fields.field import Field
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.regridding import units
from undertow.model.regridding.interpolation import regrid


@kernel
def interpolate_to_pressure(
    out: KernelArray,
    values: KernelArray,
    surface: KernelArray,
    pressures: KernelArray,
    sigma: KernelArray,
    extrapolates: bool,
) -> None:
    """Interpolate each column. Beyond the end levels, continue the line or keep the last value."""
    (n, j, i), count = index(), len(sigma)
    wanted = pressures[n] / surface[j, i]
    position = wanted * count - 0.5
    k = min(
        max(math.floor(position if 0 < position < count else (position > 0) * count), 0), count - 2
    )
    weight = math.log(wanted / sigma[k]) / math.log(sigma[k + 1] / sigma[k])
    if not extrapolates:
        weight = min(max(weight, 0), 1)
    out[n, j, i] = values[k, j, i] + weight * (values[k + 1, j, i] - values[k, j, i])


def to_pressure_levels(
    target: GaussianGrid, field: Field, surface_pressure: Array, *, extrapolates: bool
) -> Field:
    """Return a field on sigma levels at the pressures of another grid. This is differentiable."""
    out = target.arch.zeros(target.shape, target.dtype, target.halo)
    args = field, surface_pressure, target.metrics.z_c, field.grid.metrics.sigma, extrapolates
    launch(target.arch, None, target.shape, interpolate_to_pressure, out, *args)
    return Field(target, values=out)


def _pressure_axis(data: Any) -> tuple[Any, Floats] | None:
    """Return the dimension of some labelled data that is a pressure, and its nodes in Pa."""
    for name in getattr(data, "dims", ()):
        if data.sizes[name] > 1 and (
            scale := units.factor(data[name].attrs.get("units", ""), "Pa")
        ):
            return name, np.asarray(data[name], float) * scale
    return None


def in_units(data: FieldLike, name: str, wanted: str) -> FieldLike:
    """Convert data that declares its units to the `wanted` ones. Return anything else as it is."""
    if not (hasattr(data, "dims") and (given := data.attrs.get("units"))):
        return data
    if (conversion := units.conversion(given, wanted)) is None:
        raise ValueError(f"{name} must be in {wanted}, or units of that kind, not in {given!r}")
    return (data * conversion[0] + conversion[1]).assign_attrs(units=wanted)


def on_sigma_levels(grid: GaussianGrid, data: FieldLike, surface_pressure: Array) -> FieldLike:
    """Return data on pressure levels at the grid's levels, and anything else as it is.

    Missing values, as under the ground, take the nearest value at their pressure. Beyond the
    highest and lowest pressures, a column keeps its last value.
    """
    if (axis := _pressure_axis(data)) is None:
        return data
    name, pressures = axis
    if not (
        np.isfinite(pressures).all() and pressures.min() > 0 and np.diff(np.sort(pressures)).all()
    ):
        raise ValueError(f"the pressures of `{name}` must be positive and different")
    order = [n for n in np.argsort(pressures) if data.isel({name: n}).notnull().any()]
    if len(order) < 2:
        raise ValueError(f"the data has values at fewer than two pressures of `{name}`")
    maps = np.array([regrid(data.isel({name: n}, drop=True), grid.surface) for n in order])
    wanted = np.log(grid.nodes()[0][:, None, None] * host_value(surface_pressure))
    position = np.interp(wanted, np.log(pressures[order]), np.arange(len(order)))
    above = np.minimum(position.astype(int), len(order) - 2)
    upper, lower = (np.take_along_axis(maps, k, 0) for k in (above, above + 1))
    return upper + (position - above) * (lower - upper)
