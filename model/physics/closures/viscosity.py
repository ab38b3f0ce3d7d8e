"""Horizontal Laplacian viscosity, and its form in the shallow-water model.

That form is the divergence of a stress weighted by the depth. It only ever removes energy, it
conserves angular momentum on the sphere, and it does not let a shelf hold back the deep sea beside
it. Over a flat floor on a plane it equals the Laplacian.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from undertow.kernels.extend import KernelArray
from undertow.model.core.locations import CENTER
from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import FieldLike, Number
from undertow.model.grids.metrics import Metrics
from undertow.model.operators.horizontal import (
    at,
    delta_x_c,
    delta_x_f,
    delta_y_c,
    delta_y_f,
    is_wet,
    mean_xy_f,
    shear_strain,
    tension_strain,
    times_dx_c,
    times_dx_f,
)


@dataclass(frozen=True)
class Viscosity:
    """Horizontal Laplacian friction: `du/dt = coefficient * ∇²u`.

    Every model takes it as `viscosity`. To damp only the smallest scales, choose
    `BiharmonicViscosity` in the hydrostatic model or `Hyperdiffusion` in the spectral ones.

    Parameters
    ----------
    coefficient : float, array, callable or xarray.DataArray
        The kinematic viscosity in m² s⁻¹, which must not be negative. It may vary in space, except
        in the spectral models. Among the model's parameters it is called `viscosity`.

    Notes
    -----
    * `ShallowWaterModel` takes the divergence of a depth-weighted stress, explicitly.
    * `HydrostaticModel` takes the Laplacian of each component of the velocity, explicitly.
    * The spectral models take the Laplacian of every field of the state, including `eta`,
      implicitly.

    Examples
    --------
    >>> from undertow.model import Viscosity
    >>> friction = Viscosity(400.0)
    """

    coefficient: FieldLike = parameter(
        "m2 s-1", "horizontal viscosity", NOT_NEGATIVE, name="viscosity", location=CENTER
    )

    @property
    def horizontal_viscosity(self) -> FieldLike:
        """The coefficient, under the name that a closure gives it."""
        return self.coefficient


def corner_mean(k: int, j: int, i: int, grid: Metrics, field: KernelArray) -> Number:
    """Return the mean at a corner of a field over those of the four centres that are wet."""
    centre = CENTER if field.ndim == 2 else ("center", *CENTER)
    count = sum(is_wet(k, j - dj, i - di, grid, centre) for dj in (0, 1) for di in (0, 1))
    return mean_xy_f(k, j, i, grid, field) * (
        4 if count < 2 else 2 if count == 2 else 4 / 3 if count == 3 else 1
    )


def tension(
    k: int, j: int, i: int, grid: Metrics, u: KernelArray, v: KernelArray, depth: tuple[Any, ...]
) -> Number:
    """Return the depth times the tension strain rate, `du/dx - dv/dy`, at a centre."""
    return at(k, j, i, grid, *depth) * tension_strain(k, j, i, grid, u, v)


def shear(
    k: int, j: int, i: int, grid: Metrics, u: KernelArray, v: KernelArray, depth: tuple[Any, ...]
) -> Number:
    """Return the depth times the shear strain rate, `du/dy + dv/dx`, at a corner.

    `depth` is at corners, and includes the slip factor that sets the condition at walls.
    """
    return at(k, j, i, grid, *depth) * shear_strain(k, j, i, grid, u, v)


def stress_divergence_x(
    k: int,
    j: int,
    i: int,
    grid: Metrics,
    u: KernelArray,
    v: KernelArray,
    depths: tuple[tuple[Any, ...], tuple[Any, ...]],
) -> Number:
    """Return the eastward divergence of the stress at a u point, for a viscosity of 1.

    `depths` holds the operators, with their arguments, for the depth at centres and at corners.
    """
    along = delta_x_f(k, j, i, grid, tension, u, v, depths[0])
    across = delta_y_c(k, j, i, grid, times_dx_f, times_dx_f, shear, u, v, depths[1])
    return along * (1 / grid.dx_c[j]) + across * (1 / (grid.dx_c[j] ** 2 * grid.dy))


def stress_divergence_y(
    k: int,
    j: int,
    i: int,
    grid: Metrics,
    u: KernelArray,
    v: KernelArray,
    depths: tuple[tuple[Any, ...], tuple[Any, ...]],
) -> Number:
    """Return the northward divergence of the stress at a v point, for a viscosity of 1."""
    along = delta_y_f(k, j, i, grid, times_dx_c, times_dx_c, tension, u, v, depths[0])
    across = delta_x_c(k, j, i, grid, shear, u, v, depths[1])
    return across * (1 / grid.dx_f[j]) - along * (1 / (grid.dx_f[j] ** 2 * grid.dy))
