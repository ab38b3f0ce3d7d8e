"""`ShallowWaterModel`: one layer of water with a free surface, on either grid."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from undertow.kernels import Array, KernelParameters, configure_kernel, launch, program
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.constants import EARTH_GRAVITY
from undertow.model.core.detaching import leaving_the_tape
from undertow.model.core.locations import CENTER, CORNER, U_FACE, V_FACE
from undertow.model.core.parameters import POSITIVE, Parameter, constant, host_value, parameter
from undertow.model.fields.energy import compute_kinetic_energy
from undertow.model.fields.field import Field
from undertow.model.fields.time_series import TimeInterpolator, interpolate_in_time
from undertow.model.grids import Grid
from undertow.model.models.base import Model, new_run_id
from undertow.model.physics.closures.viscosity import Viscosity
from undertow.model.physics.coriolis import BetaPlane, FPlane, SphericalCoriolis
from undertow.model.physics.drag import LinearDrag, QuadraticDrag
from undertow.model.physics.forcing.wind import WindStress
from undertow.model.timesteppers.stepper import Stepper

from .equations import Sea, commit, prepare_corners, step_eta, step_u, step_v, sum_transport_x

_STATE = {"u": U_FACE, "v": V_FACE, "eta": CENTER}


@dataclass(eq=False, repr=False)
class ShallowWaterModel(Model):
    """The state `u`, `v` and `eta`, and the physics that advances it. A part left out is absent.

    `depth`, the state and the wind take anything that `Field.set` does. `walls` is "free-slip" or
    "no-slip". With `linear`, there is no advection, and the fluxes use the resting depth. Any
    number or field may be active, and the gradient with respect to a model is shaped like it.
    """

    default_cfl = 0.9

    grid: Grid = constant()
    _: KW_ONLY
    depth: Any = parameter("m", "sea-floor depth", POSITIVE)
    coriolis: FPlane | BetaPlane | SphericalCoriolis | None = None
    wind_stress: WindStress | None = None
    drag: LinearDrag | QuadraticDrag | None = None
    viscosity: Viscosity | None = None
    walls: str = constant(default="free-slip")
    linear: bool = constant(default=False)
    gravity: Any = parameter("m s-2", "gravitational acceleration", POSITIVE, default=EARTH_GRAVITY)
    density: Any = parameter("kg m-3", "density of the water", POSITIVE, default=1025.0)
    u: Any = parameter("m s-1", "eastward velocity", default=0.0)
    v: Any = parameter("m s-1", "northward velocity", default=0.0)
    eta: Any = parameter("m", "sea-surface height", default=0.0)
    time: float = constant(default=0.0)
    iteration: int = constant(default=0)
    run_id: str = constant(default_factory=new_run_id)

    def __post_init__(self) -> None:
        if not self.grid.is_staggered:
            raise ValueError("on a GaussianGrid, use SpectralShallowWaterModel")
        if self.grid.z_faces:
            raise ValueError("shallow water needs a grid without levels, such as `grid.surface`")
        self._require_parts()
        for name, location in {"depth": CENTER, **_STATE}.items():
            setattr(self, name, Field(self.grid, location, getattr(self, name)))
        self.wind_stress = self.wind_stress and self.wind_stress.on(self.grid)
        self._require_physical_values()

    def state(self) -> dict[str, Field]:
        return {name: getattr(self, name) for name in _STATE}

    def relief(self) -> dict[str, Parameter]:
        return {"depth": self.parameters()["depth"]}

    def kinetic_energy(self) -> Array:
        thickness = self.depth if self.linear else self.depth + self.eta
        energy: Array = compute_kinetic_energy(self.u, self.v) * thickness
        return energy

    @leaving_the_tape("max_stable_dt")
    def max_stable_dt(self) -> float:
        """The longest step, in seconds, that gravity waves, rotation and viscosity allow."""
        wet, k2 = self.grid.is_wet(), self.grid.wavenumbers_squared() / 4
        h = host_value(self.depth) + (0 if self.linear else np.maximum(host_value(self.eta), 0))
        damping = np.broadcast_to(
            host_value(self.viscosity.coefficient) * k2 if self.viscosity else 0, wet.shape
        )
        waves = host_value(self.gravity) * h * k2
        fastest = self.grid.greatest(damping + np.sqrt(damping**2 + waves), wet)
        half_f = self.grid.greatest(np.abs(host_value(self._sea().coriolis))) / 2
        return float(1 / max(fastest, half_f, 1e-300))

    def eastward_transport(self, rows: range, column: int) -> Array:
        """The volume flux, in m3 s-1, through the western faces of some cells of one column."""
        return self.grid.total(sum_transport_x, (rows, range(column, column + 1)), self._state())

    def _state(self) -> Sea:
        return Sea(self.u, self.v, self.eta, self.depth, "linear" if self.linear else "nonlinear")

    def _sea(self, wind: WindStress | None = None) -> Sea:
        """Built afresh for each run, so that it follows the parameters and their gradients."""
        grid = self.grid
        sea = self._state()._replace(
            gravity=self.gravity,
            density=self.density,
            taux=wind and wind.taux,
            tauy=wind and wind.tauy,
            drag=self.drag,
            viscosity=self.viscosity and self.viscosity.coefficient,
            coriolis=Field(grid, CORNER),
            wet_share=Field(grid, CORNER),
            slip=Field(grid, CORNER),
            viscous_depth=Field(grid, CORNER),
        )
        corners = KernelParameters(*(range(n + 1) for n in grid.shape))
        launch(
            grid.arch, grid, corners, prepare_corners, grid.metrics, sea, self.coriolis, self.walls
        )
        return sea

    def stepper(self, longest: float) -> Stepper:
        """Each of `eta`, `u` and `v` is stepped from the newest values of the others."""
        grid, present = self.grid, TimeInterpolator()
        self._tidy_fields()
        sea = self._sea(self.wind_stress and present.of(self.wind_stress))
        new = grid.arch.zeros(grid.shape, grid.dtype)
        store, *advance = (
            configure_kernel(grid.arch, grid, "xy", k)[0]
            for k in (commit, step_eta, step_u, step_v)
        )

        fields = self.eta, self.u, self.v

        @program
        def step(dt: float, forcing: list[Any]) -> None:
            interpolate_in_time(forcing)
            for loop, field in zip(advance, fields, strict=True):
                loop(new, grid.metrics, sea, dt)
                store(field, new)
                fill_halos(grid, field)

        return lambda time, dt: step(dt, present.at(time))

    def _faults(self) -> dict[str, np.typing.NDArray[np.bool_]]:
        faults = super()._faults()
        if not self.linear:
            dry = self.grid.is_wet() & (host_value(self.depth) + host_value(self.eta) <= 0)
            faults["the surface is below the sea floor, which leads to NaN,"] = dry
        return faults
