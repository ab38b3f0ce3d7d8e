"""Derivatives of fields on the C grid, which are 0 wherever they would reach into land."""

from __future__ import annotations

from typing import Any

from undertow.model.core.locations import U_FACE, V_FACE
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics

from .horizontal import FieldOrOperator, delta_x_f, delta_y_f, is_wet, mean_x_c, mean_y_c
from .vertical import delta_z_f, is_interface


def gradient_x(k: int, j: int, i: int, grid: Any, *f: FieldOrOperator) -> Number:
    """Return the eastward derivative, per metre, on a western face, of a field at centres."""
    is_open = (
        grid.h_u[k, j, i] > 0 if isinstance(grid, LevelMetrics) else is_wet(k, j, i, grid, U_FACE)
    )
    return delta_x_f(k, j, i, grid, *f) * (1 / grid.dx_c[j]) if is_open else 0


def gradient_y(k: int, j: int, i: int, grid: Any, *f: FieldOrOperator) -> Number:
    """Return the northward derivative, per metre, on a southern face, of a field at centres."""
    is_open = (
        grid.h_v[k, j, i] > 0 if isinstance(grid, LevelMetrics) else is_wet(k, j, i, grid, V_FACE)
    )
    return delta_y_f(k, j, i, grid, *f) * (1 / grid.dy) if is_open else 0


def gradient_z(k: int, j: int, i: int, grid: LevelMetrics, *f: FieldOrOperator) -> Number:
    """Return the upward derivative, per metre, on a top face, of a field at centres."""
    return delta_z_f(k, j, i, grid, *f) * (1 / grid.dz_f[k]) if is_interface(k, j, i, grid) else 0


def shear_squared(
    k: int, j: int, i: int, grid: LevelMetrics, u: FieldOrOperator, v: FieldOrOperator
) -> Number:
    """Return `(du/dz)² + (dv/dz)²` in s⁻² on a top face, from `u` and `v` averaged to centres."""
    return gradient_z(k, j, i, grid, mean_x_c, u) ** 2 + gradient_z(k, j, i, grid, mean_y_c, v) ** 2
