"""The attributes of a hydrostatic model that its equations, step and stability limit read.

Those modules use this protocol in place of the model's class, which imports them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from undertow.model.core.types import Number
from undertow.model.fields.field import Field
from undertow.model.fields.time_series import TimeSeries
from undertow.model.grids import Grid
from undertow.model.physics.advection.centered import Centered
from undertow.model.physics.advection.upwind import Upwind3
from undertow.model.physics.advection.weno import WENO5
from undertow.model.physics.closures.biharmonic_viscosity import BiharmonicViscosity
from undertow.model.physics.closures.convective_adjustment import ConvectiveAdjustment
from undertow.model.physics.closures.diffusivity import Diffusivity
from undertow.model.physics.closures.vertical_mixing import VerticalMixing
from undertow.model.physics.closures.viscosity import Viscosity
from undertow.model.physics.coriolis import BetaPlane, FPlane, SphericalCoriolis
from undertow.model.physics.drag import LinearDrag, QuadraticDrag
from undertow.model.physics.forcing.wind import WindStress
from undertow.model.physics.seawater.buoyancy import SeawaterBuoyancy

from .free_surface import ImplicitFreeSurface, SplitExplicitFreeSurface


class HydrostaticConfiguration(Protocol):
    """The schemes, parameters and state of a `HydrostaticModel`, which documents each of them."""

    grid: Grid
    coriolis: FPlane | BetaPlane | SphericalCoriolis | None
    advection: Centered | Upwind3 | WENO5
    free_surface: ImplicitFreeSurface | SplitExplicitFreeSurface
    viscosity: Viscosity | None
    biharmonic_viscosity: BiharmonicViscosity | None
    horizontal_diffusivity: Diffusivity | None
    vertical_mixing: VerticalMixing | None
    convection: ConvectiveAdjustment | None
    drag: LinearDrag | QuadraticDrag | None
    walls: str
    wind_stress: WindStress | None
    heat_flux: Field | TimeSeries | None
    freshwater_flux: Field | TimeSeries | None
    forcing: Mapping[str, Any]
    gravity: Number
    density: Number
    heat_capacity: Number
    ab2_offset: float
    u: Field
    v: Field
    eta: Field
    tracers: Mapping[str, Field]
    tendencies: Mapping[str, Field]
    last_dt: float

    def state(self) -> dict[str, Field]:
        """Return the prognostic fields by name."""

    def buoyancy_model(self) -> SeawaterBuoyancy | None:
        """Return the inputs of the buoyancy, or None if the model has neither T nor S."""
