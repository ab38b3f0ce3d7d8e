"""Biharmonic horizontal viscosity."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.locations import CENTER
from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import FieldLike


@dataclass(frozen=True)
class BiharmonicViscosity:
    """Horizontal biharmonic friction for `HydrostaticModel`: `du/dt = -coefficient * ∇⁴u`.

    It damps noise at the grid scale and barely touches larger scales, so choose it over `Viscosity`
    when eddies should survive. A model can have both. It is stepped explicitly: on square cells of
    width `dx`, the time step must be below about `dx**4 / (64 * coefficient)`.

    Parameters
    ----------
    coefficient : float, array, callable or xarray.DataArray
        The biharmonic viscosity in m⁴ s⁻¹, which must not be negative and may vary in space. Among
        the model's parameters it is called `biharmonic_viscosity`.

    Examples
    --------
    >>> from undertow.model import BiharmonicViscosity
    >>> friction = BiharmonicViscosity(1e11)
    """

    coefficient: FieldLike = parameter(
        "m4 s-1", "biharmonic viscosity", NOT_NEGATIVE, name="biharmonic_viscosity", location=CENTER
    )

    @property
    def biharmonic_viscosity(self) -> FieldLike:
        """The coefficient, under the name that a closure gives it."""
        return self.coefficient
