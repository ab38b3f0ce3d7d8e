"""Vertical diffusion of momentum and tracers with prescribed coefficients."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Self

from undertow.kernels.extend import KernelArray
from undertow.model.core.locations import W_FACE
from undertow.model.core.parameters import NOT_NEGATIVE, constant, parameter
from undertow.model.core.types import FieldLike, Number
from undertow.model.fields.field import Field
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import FieldOrOperator, at


@dataclass(frozen=True, kw_only=True)
class VerticalMixing:
    """Vertical diffusion of momentum and tracers with prescribed coefficients.

    It adds `d/dz (viscosity * du/dz)` and `d/dz (diffusivity * dc/dz)` to `HydrostaticModel`, with
    no flux through the surface or the floor. Both are stepped implicitly by default, so they do not
    limit the time step. For mixing that responds to an unstable column, add `ConvectiveAdjustment`.

    Parameters
    ----------
    viscosity : float, default 0
        The vertical viscosity in m² s⁻¹, which must not be negative. Among the model's parameters
        it is called `vertical_viscosity`.
    diffusivity : float, array, callable or xarray.DataArray, default 0
        The vertical diffusivity of all tracers in m² s⁻¹, on the top face of each cell, in any form
        that `Field.set` takes. It must not be negative. It becomes a field, so its gradient has a
        value on every face.
    explicit_viscosity : bool, default False
        Step the viscosity explicitly, as MITgcm does by default. This limits the time step.

    Examples
    --------
    >>> from undertow.model import VerticalMixing
    >>> uniform = VerticalMixing(viscosity=1e-3, diffusivity=1e-5)
    >>> stronger_at_depth = VerticalMixing(diffusivity=lambda x, y, z: 1e-5 - 2e-8 * z)
    """

    viscosity: Number = parameter(
        "m2 s-1", "vertical viscosity", NOT_NEGATIVE, name="vertical_viscosity", default=0.0
    )
    diffusivity: FieldLike = parameter("m2 s-1", "vertical diffusivity", NOT_NEGATIVE, default=0.0)
    explicit_viscosity: bool = constant(default=False)

    def on(self, grid: Grid) -> Self:
        """Return a copy whose inputs are fields on a grid. A model calls this when it is built.

        Parameters
        ----------
        grid : Grid
            The grid of the model.

        Returns
        -------
        VerticalMixing
            The copy.
        """
        return dataclasses.replace(self, diffusivity=Field(grid, W_FACE, self.diffusivity))


def conductance(
    k: int, j: int, i: int, grid: LevelMetrics, rh: KernelArray, *terms: tuple[FieldOrOperator, ...]
) -> Number:
    """Return a mixing coefficient over the distance between levels, in m s⁻¹, on a top face.

    It is 0 at the surface and the floor. `rh` is the reciprocal thickness of the cells. The
    coefficient is the sum of `terms`, each a tuple of a field, a number or an operator and its
    arguments.
    """
    coefficient = sum(at(k, j, i, grid, *term) for term in terms)
    return coefficient * (1 / grid.dz_f[k]) if k > 0 and rh[k, j, i] > 0 else 0
