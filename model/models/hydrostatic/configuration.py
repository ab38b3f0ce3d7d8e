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
from undertow.model.physics.advection.stencils import AdvectionScheme
from undertow.model.physics.coriolis import Coriolis
from undertow.model.physics.drag import BottomDrag
from undertow.model.physics.forcing.wind import WindStress
from undertow.model.physics.seawater.buoyancy import Seawater

from .cd_scheme import CDScheme
from .free_surface import ImplicitFreeSurface, SplitExplicitFreeSurface
from .numerics import Numerics


class HydrostaticConfiguration(Protocol):
    """The schemes, parameters and state of a `HydrostaticModel`, which documents each of them."""

    grid: Grid
    coriolis: Coriolis | None
    coriolis_scheme: CDScheme | None
    advection: AdvectionScheme
    free_surface: ImplicitFreeSurface | SplitExplicitFreeSurface
    drag: BottomDrag | None
    walls: str
    wind_stress: WindStress | None
    heat_flux: Field | TimeSeries | None
    freshwater_flux: Field | TimeSeries | None
    forcing: Mapping[str, Any]
    gravity: Number
    density: Number
    heat_capacity: Number
    ab2_offset: float
    numerics: Numerics
    tracers: Mapping[str, Field]
    tendencies: Mapping[str, Field]
    auxiliary: Mapping[str, Field] | None
    last_dt: float

    def state(self) -> dict[str, Field]:
        """Return the prognostic fields by name."""

    def closures(self) -> tuple[Any, ...]:
        """Return every closure, however it was given."""

    def seawater(self) -> Seawater | None:
        """Return the inputs of the density, or None if the model has neither T nor S."""
