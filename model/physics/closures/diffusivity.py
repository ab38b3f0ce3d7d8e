"""Laplacian diffusion of tracers along levels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from undertow.kernels.extend import KernelArray
from undertow.model.core.locations import CENTER
from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import FieldLike, Number
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import (
    delta_x_c,
    delta_x_f,
    delta_y_c,
    delta_y_f,
    mean_x_f,
    mean_y_f,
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
    coefficient : float, array, callable or xarray.DataArray
        The diffusivity in m² s⁻¹, which must not be negative and may vary in space. Among the
        model's parameters it is called `horizontal_diffusivity`.

    Examples
    --------
    >>> from undertow.model import Diffusivity
    >>> diffusion = Diffusivity(1000.0)
    """

    coefficient: FieldLike = parameter(
        "m2 s-1",
        "horizontal diffusivity",
        NOT_NEGATIVE,
        name="horizontal_diffusivity",
        location=CENTER,
    )

    @property
    def horizontal_diffusivity(self) -> FieldLike:
        """The coefficient, under the name that a closure gives it."""
        return self.coefficient


def horizontal_diffusion(
    k: int, j: int, i: int, grid: LevelMetrics, c: KernelArray, diffusivity: KernelArray | Number
) -> Number:
    """Return the tendency of a tracer by diffusion along levels, with no flux through land.

    The diffusivity is a number, or a field at centres.
    """
    here, is_uniform = (k, j, i, grid), not diffusivity.ndim
    inside = 1 if is_uniform else diffusivity
    along_x = delta_x_c(*here, _flux, grid.h_u, mean_x_f, delta_x_f, c, inside)
    along_y = delta_y_c(*here, times_dx_f, _flux, grid.h_v, mean_y_f, delta_y_f, c, inside)
    inflow = along_x * (grid.dy / grid.dx_c[j]) + along_y * (1 / grid.dy)
    return (diffusivity if is_uniform else 1) * (inflow * grid.rh_c[k, j, i] * (1 / grid.area_c[j]))


def _flux(k: int, j: int, i: int, grid: LevelMetrics, h: KernelArray, *operands: Any) -> Number:
    mean, delta, c, diffusivity = operands
    return mean(k, j, i, grid, diffusivity) * h[k, j, i] * delta(k, j, i, grid, c)
