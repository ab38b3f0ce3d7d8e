"""Vertical differences and means on a C grid with levels, for use inside kernels.

The operators follow the conventions of `horizontal`. Level `k` is counted down from the surface,
and face `k` is its top face. Differences are upward: the upper value minus the lower.
"""

from __future__ import annotations

from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics

from .horizontal import FieldOrOperator, at


def delta_z_c(k: int, j: int, i: int, grid: LevelMetrics, *f: FieldOrOperator) -> Number:
    """Return the upward difference at a level's centre: its top face minus its bottom face."""
    return at(k, j, i, grid, *f) - at(k + 1, j, i, grid, *f)


def delta_z_f(k: int, j: int, i: int, grid: LevelMetrics, *f: FieldOrOperator) -> Number:
    """Return the upward difference on a top face: the centre above minus the centre below."""
    return at(k - 1, j, i, grid, *f) - at(k, j, i, grid, *f)


def mean_z_c(k: int, j: int, i: int, grid: LevelMetrics, *f: FieldOrOperator) -> Number:
    """Return the mean at a level's centre of its top and bottom faces."""
    return 0.5 * (at(k, j, i, grid, *f) + at(k + 1, j, i, grid, *f))


def mean_z_f(k: int, j: int, i: int, grid: LevelMetrics, *f: FieldOrOperator) -> Number:
    """Return the mean on a top face of the centres above and below it.

    At the surface it is the top level's value, which is what a flow through that face carries.
    """
    below = at(k, j, i, grid, *f)
    return below if k == 0 else 0.5 * (at(k - 1, j, i, grid, *f) + below)


def level_thickness(k: int, j: int, i: int, grid: LevelMetrics) -> Number:
    """Return the full thickness of a level in m, whatever the sea floor takes of it."""
    return 2 * (grid.z_f[k] - grid.z_c[k])


def is_interface(k: int, j: int, i: int, grid: LevelMetrics) -> Number:
    """Return whether a cell's top face has water both above and below it."""
    return (k > 0) & (grid.h_c[k, j, i] > 0)
