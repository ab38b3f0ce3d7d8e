"""Biharmonic horizontal viscosity."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import Number


@dataclass(frozen=True)
class BiharmonicViscosity:
    """Friction that acts on the smallest scales, and little on the rest."""

    coefficient: Number = parameter(
        "m4 s-1", "biharmonic viscosity", NOT_NEGATIVE, name="biharmonic_viscosity"
    )
