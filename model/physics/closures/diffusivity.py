"""Laplacian diffusion of tracers along levels."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.kernels.extend import KernelArray
from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import (
    delta_x_c,
    delta_x_f,
    delta_y_c,
    delta_y_f,
    times,
    times_dx_f,
)


@dataclass(frozen=True)
class Diffusivity:
    """Horizontal Laplacian diffusion of every tracer: `dc/dt = coefficient * ∇²c`.

    Pass it as the `horizontal_diffusivity` of `HydrostaticModel`. It mixes along levels and not
    along density surfaces, and nothing diffuses through land. It is stepped explicitly, so it
    limits the time step. For diffusion between levels, see `VerticalMixing`.

    Parameters
    ----------
    coefficient : float
        The diffusivity in m² s⁻¹, which must not be negative. Among the model's parameters it is
        called `horizontal_diffusivity`.

    Examples
    --------
    >>> from undertow.model import Diffusivity
    >>> diffusion = Diffusivity(1000.0)
    """

    coefficient: Number = parameter(
        "m2 s-1", "horizontal diffusivity", NOT_NEGATIVE, name="horizontal_diffusivity"
    )


def horizontal_diffusion(k: int, j: int, i: int, grid: LevelMetrics, c: KernelArray) -> Number:
    """Return the horizontal Laplacian of a tracer, with no flux through closed faces."""
    along_x = delta_x_c(k, j, i, grid, times, grid.h_u, delta_x_f, c)
    along_y = delta_y_c(k, j, i, grid, times_dx_f, times, grid.h_v, delta_y_f, c)
    inflow = along_x * (grid.dy / grid.dx_c[j]) + along_y * (1 / grid.dy)
    return inflow * grid.rh_c[k, j, i] * (1 / grid.area_c[j])
