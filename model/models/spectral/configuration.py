"""The attributes of a spectral model that its step reads.

The step uses this protocol in place of the model's class, which imports it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from undertow.kernels import Array
from undertow.model.core.parameters import Parameter
from undertow.model.fields.field import Field
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.physics.closures.hyperdiffusion import Hyperdiffusion
from undertow.model.physics.closures.viscosity import Viscosity
from undertow.model.physics.coriolis import SphericalCoriolis
from undertow.model.timesteppers.leapfrog import Leapfrog


class SpectralConfiguration(Protocol):
    """The schemes and state of a `SpectralModel`, which documents each of them."""

    grid: GaussianGrid
    coriolis: SphericalCoriolis | None
    hyperdiffusion: Hyperdiffusion | None
    viscosity: Viscosity | None
    forcing: Mapping[str, Any]
    timestepper: Leapfrog
    spectra_before: Array
    spectra: Array
    last_dt: float

    def state(self) -> dict[str, Field]:
        """Return the prognostic fields by name."""

    def relief(self) -> dict[str, Parameter]:
        """Return the orography by name, if the model has any."""

    def free_surface(self) -> dict[str, Any]:
        """Return the gravity, depth and truncated orography, if there is a free surface."""
