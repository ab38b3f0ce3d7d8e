"""Horizontal differences and means on the C grid, for use inside kernels.

Each operator takes `(k, j, i, grid, f, *args)` and returns one number. `grid` is a grid's
`Metrics`, and `f` is a field, a number, or another operator followed by its own `args`. So
operators compose as in Oceananigans: `delta_x_c(k, j, i, grid, mean_x_f, c)` is the difference of
the mean of `c`. A 2-D field ignores `k`.

The suffix says where the result lies along the operator's axis: `_c` at centres, from values on
faces, and `_f` on faces, from values at centres. The location along the other axes is unchanged.
Face `i` is the western face of cell `i`, and face `j` is the southern face of cell `j`.
Differences are not divided by the spacing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from undertow.kernels.extend import KernelArray
from undertow.model.core.locations import Location
from undertow.model.core.types import Number
from undertow.model.grids.metrics import Metrics

#: What an operator acts on: an array, a number, or another operator. In `*f`, an operator is
#: followed by its own arguments.
FieldOrOperator: TypeAlias = KernelArray | Callable[..., Number] | Number


def at(k: int, j: int, i: int, grid: Metrics, f: FieldOrOperator, *args: Any) -> Number:
    """Return the value of an array, a number or an operator at `(k, j, i)`, at its own location."""
    if callable(f):
        return f(k, j, i, grid, *args)
    return f[(k, j, i)[3 - f.ndim :]] if f.ndim else f


def delta_x_c(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Return the eastward difference at a centre, from the faces to its west and east."""
    return at(k, j, i + 1, grid, *f) - at(k, j, i, grid, *f)


def delta_x_f(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Return the eastward difference on a western face, from the centres on either side."""
    return at(k, j, i, grid, *f) - at(k, j, i - 1, grid, *f)


def delta_y_c(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Return the northward difference at a centre, from the faces to its south and north."""
    return at(k, j + 1, i, grid, *f) - at(k, j, i, grid, *f)


def delta_y_f(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Return the northward difference on a southern face, from the centres on either side."""
    return at(k, j, i, grid, *f) - at(k, j - 1, i, grid, *f)


def mean_x_c(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Return the mean at a centre of the faces to its west and east."""
    return 0.5 * (at(k, j, i, grid, *f) + at(k, j, i + 1, grid, *f))


def mean_x_f(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Return the mean on a western face of the centres on either side."""
    return 0.5 * (at(k, j, i - 1, grid, *f) + at(k, j, i, grid, *f))


def mean_y_c(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Return the mean at a centre of the faces to its south and north."""
    return 0.5 * (at(k, j, i, grid, *f) + at(k, j + 1, i, grid, *f))


def mean_y_f(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Return the mean on a southern face of the centres on either side."""
    return 0.5 * (at(k, j - 1, i, grid, *f) + at(k, j, i, grid, *f))


def mean_xy_f(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Return the mean at a south-west corner of the four centres around it."""
    return mean_y_f(k, j, i, grid, mean_x_f, *f)


def squared(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Return the square of `f`, at the location of `f`."""
    return at(k, j, i, grid, *f) ** 2


def times(
    k: int, j: int, i: int, grid: Metrics, factor: FieldOrOperator, *f: FieldOrOperator
) -> Number:
    """Return the product of `factor` and `f`, which lie at the same location as the result."""
    return at(k, j, i, grid, factor) * at(k, j, i, grid, *f)


def times_dx_c(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Multiply `f`, which lies at centres or u faces, by the zonal spacing of its row."""
    return at(k, j, i, grid, *f) * grid.dx_c[j]


def times_dx_f(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Multiply `f`, which lies at v faces or corners, by the zonal spacing of its row."""
    return at(k, j, i, grid, *f) * grid.dx_f[j]


def over_dx_c(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Divide `f`, which lies at centres or u faces, by the zonal spacing of its row."""
    return at(k, j, i, grid, *f) * (1 / grid.dx_c[j])


def over_dx_f(k: int, j: int, i: int, grid: Metrics, *f: FieldOrOperator) -> Number:
    """Divide `f`, which lies at v faces or corners, by the zonal spacing of its row."""
    return at(k, j, i, grid, *f) * (1 / grid.dx_f[j])


def vorticity(
    k: int, j: int, i: int, grid: Metrics, u: FieldOrOperator, v: FieldOrOperator
) -> Number:
    """Return the relative vorticity at a corner, in s⁻¹, from `u` and `v` on their faces.

    It is the circulation around the corner, divided by the area that it encloses.
    """
    circulation = grid.dy * delta_x_f(k, j, i, grid, v) - delta_y_f(k, j, i, grid, times_dx_c, u)
    return circulation * (1 / grid.area_f[j])


def divergence(
    k: int, j: int, i: int, grid: Metrics, u: FieldOrOperator, v: FieldOrOperator
) -> Number:
    """Return the horizontal divergence at a centre, in s⁻¹, from `u` and `v` on their faces."""
    outflow = grid.dy * delta_x_c(k, j, i, grid, u) + delta_y_c(k, j, i, grid, times_dx_f, v)
    return outflow * (1 / grid.area_c[j])


def tension_strain(
    k: int, j: int, i: int, grid: Metrics, u: FieldOrOperator, v: FieldOrOperator
) -> Number:
    """Return `du/dx - dv/dy` at a centre, in s⁻¹, with the metric terms of a sphere."""
    dx, dy = grid.dx_c[j], grid.dy
    du_dx = delta_x_c(k, j, i, grid, u) * (1 / dx)
    return du_dx - delta_y_c(k, j, i, grid, over_dx_f, v) * (dx / dy)


def shear_strain(
    k: int, j: int, i: int, grid: Metrics, u: FieldOrOperator, v: FieldOrOperator
) -> Number:
    """Return `du/dy + dv/dx` at a corner, in s⁻¹, with the metric terms of a sphere."""
    dx, dy = grid.dx_f[j], grid.dy
    du_dy = delta_y_f(k, j, i, grid, over_dx_c, u) * (dx / dy)
    return du_dy + delta_x_f(k, j, i, grid, v) * (1 / dx)


def kinetic_energy(
    k: int, j: int, i: int, grid: Metrics, u: FieldOrOperator, v: FieldOrOperator
) -> Number:
    """Return the kinetic energy per unit mass at a centre, from `u` and `v` on their faces.

    Each face is weighted by its area, so that the discrete equations conserve energy.
    """
    eastward = grid.dx_c[j] * mean_x_c(k, j, i, grid, squared, u)
    northward = mean_y_c(k, j, i, grid, times_dx_f, squared, v)
    return (eastward + northward) * (0.5 * grid.dy / grid.area_c[j])


def is_wet(k: int, j: int, i: int, grid: Any, location: Location) -> Number:
    """Return whether every cell that touches the point at `location` is sea.

    A top face is wet if the cell below it is. `grid` is a `LevelMetrics` if `location` has three
    entries, and any `Metrics` otherwise.
    """
    rows = (j - 1, j) if location[-2] == "face" else (j,)
    columns = (i - 1, i) if location[-1] == "face" else (i,)
    water = grid.h_c if len(location) == 3 else grid.wet
    return all(at(k, row, column, grid, water) > 0 for row in rows for column in columns)
