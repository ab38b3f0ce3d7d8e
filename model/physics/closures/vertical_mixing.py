"""Vertical diffusion of momentum and tracers with prescribed coefficients."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.locations import W_FACE
from undertow.model.core.parameters import NOT_NEGATIVE, constant, parameter
from undertow.model.core.types import FieldLike


@dataclass(frozen=True, kw_only=True)
class VerticalMixing:
    """Vertical diffusion of momentum and tracers with prescribed coefficients.

    It adds `d/dz (viscosity * du/dz)` and `d/dz (diffusivity * dc/dz)` to `HydrostaticModel`, with
    no flux through the surface or the floor. Both are stepped implicitly by default, so they do not
    limit the time step. For mixing that responds to an unstable column, add `ConvectiveAdjustment`.

    Parameters
    ----------
    viscosity : float, array, callable or xarray.DataArray, default 0
        The vertical viscosity in m² s⁻¹, on the top face of each cell. It must not be negative.
        Among the model's parameters it is called `vertical_viscosity`.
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

    viscosity: FieldLike = parameter(
        "m2 s-1",
        "vertical viscosity",
        NOT_NEGATIVE,
        name="vertical_viscosity",
        location=W_FACE,
        default=0.0,
    )
    diffusivity: FieldLike = parameter(
        "m2 s-1",
        "vertical diffusivity",
        NOT_NEGATIVE,
        location=W_FACE,
        always_field=True,
        default=0.0,
    )
    explicit_viscosity: bool = constant(default=False)

    @property
    def vertical_viscosity(self) -> FieldLike:
        """The viscosity, under the name that a closure gives it."""
        return self.viscosity

    @property
    def vertical_diffusivity(self) -> FieldLike:
        """The diffusivity, under the name that a closure gives it."""
        return self.diffusivity
