"""What the equations, the step and the stability limit read from a hydrostatic model."""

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
from undertow.model.physics.seawater.buoyancy import Water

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
    tendencies: Mapping[str, Any]
    last_dt: float

    def state(self) -> dict[str, Field]:
        """Return the prognostic fields by name."""

    def water(self) -> Water | None:
        """Return what sets the density, or None if the model has neither T nor S."""
