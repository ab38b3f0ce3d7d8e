"""Differences, means and derivatives on the C grid, for closures, forcings and other kernels.

Each operator takes `(k, j, i, grid, f, *args)` and returns one number. `k, j, i` are the level, row
and column, and `grid` is the model's `grid.metrics`. `f` is a field, a number, or another operator
followed by its own arguments, so `mean_x_c(k, j, i, grid, gradient_x, T)` is the eastward gradient
of `T` at a cell's centre. A map ignores `k`.

The suffix says where the result lies along the operator's axis: `_c` at centres, from values on
faces, and `_f` on faces, from values at centres. A cell's faces `i`, `j` and `k` are its western,
southern and top ones. A `delta` is not divided by the spacing. Fields are 0 on land and beyond
walls, and those zeros count in a mean.

The folder also holds the transports and the spectral derivatives that the models use. It may import
`core` and `grids`.
"""

from .gradients import gradient_x, gradient_y, gradient_z, shear_squared
from .horizontal import (
    at,
    delta_x_c,
    delta_x_f,
    delta_y_c,
    delta_y_f,
    divergence,
    is_wet,
    mean_x_c,
    mean_x_f,
    mean_y_c,
    mean_y_f,
    shear_strain,
    squared,
    tension_strain,
    times,
    vorticity,
)
from .vertical import delta_z_c, delta_z_f, is_interface, level_thickness, mean_z_c, mean_z_f

__all__ = [
    "at",
    "delta_x_c",
    "delta_x_f",
    "delta_y_c",
    "delta_y_f",
    "delta_z_c",
    "delta_z_f",
    "divergence",
    "gradient_x",
    "gradient_y",
    "gradient_z",
    "is_interface",
    "is_wet",
    "level_thickness",
    "mean_x_c",
    "mean_x_f",
    "mean_y_c",
    "mean_y_f",
    "mean_z_c",
    "mean_z_f",
    "shear_squared",
    "shear_strain",
    "squared",
    "tension_strain",
    "times",
    "vorticity",
]
