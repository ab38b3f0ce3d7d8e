"""Differences and means on the C grid, for use inside kernels.

Each takes `(k, j, i, grid, f, *args)`, where `grid` is a grid's `Metrics` and `f` is a field, a
number, or another operator with its own `args`. The suffix says where the result lies on that
axis: `_c` at centres, from faces; `_f` at faces, from centres. A 2-D field ignores `k`.
"""

from __future__ import annotations

from typing import Any

from undertow.model.core.types import Number
from undertow.model.grids.metrics import Metrics


def at(k: int, j: int, i: int, grid: Metrics, f: Any, *args: Any) -> Number:
    if callable(f):
        return f(k, j, i, grid, *args)
    return f[(k, j, i)[3 - f.ndim :]] if f.ndim else f


def delta_x_c(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return at(k, j, i + 1, grid, *f) - at(k, j, i, grid, *f)


def delta_x_f(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return at(k, j, i, grid, *f) - at(k, j, i - 1, grid, *f)


def delta_y_c(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return at(k, j + 1, i, grid, *f) - at(k, j, i, grid, *f)


def delta_y_f(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return at(k, j, i, grid, *f) - at(k, j - 1, i, grid, *f)


def mean_x_c(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return 0.5 * (at(k, j, i, grid, *f) + at(k, j, i + 1, grid, *f))


def mean_x_f(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return 0.5 * (at(k, j, i - 1, grid, *f) + at(k, j, i, grid, *f))


def mean_y_c(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return 0.5 * (at(k, j, i, grid, *f) + at(k, j + 1, i, grid, *f))


def mean_y_f(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return 0.5 * (at(k, j - 1, i, grid, *f) + at(k, j, i, grid, *f))


def mean_xy_f(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return mean_y_f(k, j, i, grid, mean_x_f, *f)


def squared(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return at(k, j, i, grid, *f) ** 2


def times(k: int, j: int, i: int, grid: Metrics, factor: Any, *f: Any) -> Number:
    return at(k, j, i, grid, factor) * at(k, j, i, grid, *f)


def times_dx_c(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return at(k, j, i, grid, *f) * grid.dx_c[j]


def times_dx_f(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return at(k, j, i, grid, *f) * grid.dx_f[j]


def over_dx_c(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return at(k, j, i, grid, *f) * (1 / grid.dx_c[j])


def over_dx_f(k: int, j: int, i: int, grid: Metrics, *f: Any) -> Number:
    return at(k, j, i, grid, *f) * (1 / grid.dx_f[j])


def vorticity(k: int, j: int, i: int, grid: Metrics, u: Any, v: Any) -> Number:
    """At corners: the circulation over the area."""
    circulation = grid.dy * delta_x_f(k, j, i, grid, v) - delta_y_f(k, j, i, grid, times_dx_c, u)
    return circulation * (1 / grid.area_f[j])


def kinetic_energy(k: int, j: int, i: int, grid: Metrics, u: Any, v: Any) -> Number:
    """At centres, per unit mass. Faces count by their areas, so that energy is conserved."""
    eastward = grid.dx_c[j] * mean_x_c(k, j, i, grid, squared, u)
    northward = mean_y_c(k, j, i, grid, times_dx_f, squared, v)
    return (eastward + northward) * (0.5 * grid.dy / grid.area_c[j])


def is_wet(k: int, j: int, i: int, grid: Any, location: tuple[str, ...]) -> Number:
    """Whether every cell that touches the point is sea. A top face is as its cell is."""
    rows = (j - 1, j) if location[-2] == "face" else (j,)
    columns = (i - 1, i) if location[-1] == "face" else (i,)
    water = grid.h_c if len(location) == 3 else grid.wet
    return all(at(k, row, column, grid, water) > 0 for row in rows for column in columns)
