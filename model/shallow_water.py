"""`ShallowWaterModel`: one layer of water with a free surface, on either grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..ad import stop_gradient
from ..kernels import Array, KernelParameters, configure_kernel, launch, program
from .coriolis import BetaPlane, FPlane, SphericalCoriolis
from .drag import LinearDrag, QuadraticDrag
from .fields import Field
from .grids import CENTER, CORNER, U_FACE, V_FACE, Grid
from .halos import fill_halos
from .parameters import Parameter, constant, parameter, parameters_of, peek, with_parameters
from .shallow_water_kernels import (
    Sea,
    commit,
    prepare_corners,
    step_eta,
    step_u,
    step_v,
    sum_transport_x,
)
from .viscosity import Viscosity
from .wind import WindStress

if TYPE_CHECKING:
    import xarray as xr

_STATE = {"u": U_FACE, "v": V_FACE, "eta": CENTER}
_PARTS = {
    "coriolis": (FPlane, BetaPlane, SphericalCoriolis),
    "wind_stress": (WindStress,),
    "drag": (LinearDrag, QuadraticDrag),
    "viscosity": (Viscosity,),
}


@dataclass(eq=False, repr=False)
class ShallowWaterModel:
    """The state `u`, `v` and `eta`, and the physics that advances it. A part left out is absent.

    `depth`, the state and the wind take anything that `Field.set` does. `walls` is "free-slip" or
    "no-slip". With `linear`, there is no advection, and the fluxes use the resting depth. Any
    number or field may be active, and the gradient with respect to a model is shaped like it.
    """

    grid: Grid = constant()
    _: KW_ONLY
    depth: Any = parameter("m", "sea-floor depth")
    coriolis: FPlane | BetaPlane | SphericalCoriolis | None = None
    wind_stress: WindStress | None = None
    drag: LinearDrag | QuadraticDrag | None = None
    viscosity: Viscosity | None = None
    walls: str = constant(default="free-slip")
    linear: bool = constant(default=False)
    gravity: Any = parameter("m s-2", "gravitational acceleration", default=9.80616)
    density: Any = parameter("kg m-3", "density of the water", default=1025.0)
    u: Any = parameter("m s-1", "eastward velocity", default=0.0)
    v: Any = parameter("m s-1", "northward velocity", default=0.0)
    eta: Any = parameter("m", "sea-surface height", default=0.0)
    time: float = constant(default=0.0)
    iteration: int = constant(default=0)

    def __post_init__(self) -> None:
        grid = self.grid
        for name, kinds in _PARTS.items():
            if not isinstance(part := getattr(self, name), (*kinds, type(None))):
                choices = " or ".join(f"{kind.__name__}(...)" for kind in kinds)
                raise TypeError(f"{name} must be {choices} or None, not {part!r}")
        if self.coriolis and not isinstance(grid, self.coriolis.grid_kind):
            needed = self.coriolis.grid_kind.__name__
            raise ValueError(f"{type(self.coriolis).__name__} needs a {needed}")
        if self.walls not in ("free-slip", "no-slip"):
            raise ValueError(f"walls must be 'free-slip' or 'no-slip', not {self.walls!r}")
        for name, location in {"depth": CENTER, **_STATE}.items():
            setattr(self, name, Field(grid, location, getattr(self, name)))
        if wind := self.wind_stress:
            self.wind_stress = WindStress(
                Field(grid, U_FACE, wind.taux), Field(grid, V_FACE, wind.tauy)
            )
        self._require_physical_values()

    def _require_physical_values(self) -> None:
        for name, (value, _, meaning) in self.parameters().items():
            values = peek(value)
            if isinstance(value, Field):
                values = values[self.grid.is_wet(value.location)]
            elif values.ndim or values.dtype.kind not in "fiu":
                raise TypeError(f"{name} ({meaning}) must be one number, not {value!r}")
            if bad := np.count_nonzero(~np.isfinite(values)):
                where = f" at {bad} points in the sea" if values.ndim else ""
                raise ValueError(f"{name} ({meaning}) is NaN or infinite{where}")
            if name in ("depth", "gravity", "density") and values.min() <= 0:
                hint = "; mark dry cells with the grid's `land`" if name == "depth" else ""
                raise ValueError(f"{name} must be positive, not {values.min():g}{hint}")
            if name in ("drag", "viscosity") and values < 0:
                raise ValueError(f"{name} must not be negative, but it is {values:g}")

    def set(self, **state: Any) -> None:
        """Set any of `u`, `v` and `eta`."""
        if unknown := state.keys() - _STATE.keys():
            raise TypeError(f"`set` takes {', '.join(_STATE)}, not {', '.join(sorted(unknown))}")
        checked = self.with_parameters(**state)
        for name in state:
            getattr(self, name).set(getattr(checked, name))

    def parameters(self) -> dict[str, Parameter]:
        """Every physical input by name, with its value, units and meaning."""
        return parameters_of(self)

    def with_parameters(self, **values: Any) -> Self:
        """An independent copy of the model, with some of its `parameters()` replaced."""
        if unknown := values.keys() - (known := self.parameters()).keys():
            raise TypeError(
                f"this model has no {', '.join(sorted(unknown))}; it has {', '.join(known)}"
            )
        copy: Self = with_parameters(self, values)
        return copy

    def to_xarray(self) -> xr.Dataset:
        """A copy of the state and the depth, missing over land."""
        import xarray as xr

        table = self.parameters()
        fields = {
            name: stop_gradient(table[name].value).to_xarray(
                units=table[name].units, long_name=table[name].meaning
            )
            for name in (*_STATE, "depth")
        }
        return xr.Dataset(fields, {"time": ((), self.time, {"units": "s"})})

    def max_stable_dt(self) -> float:
        """The longest step, in seconds, that gravity waves, rotation and viscosity allow."""
        metrics, wet = self.grid.metrics, self.grid.is_wet()
        # An axis with one cell carries no waves.
        per_length = [n > 1 for n in self.grid.shape]
        k2 = per_length[0] / metrics.dy**2 + per_length[1] / peek(metrics.dx_c)[:, None] ** 2
        h = peek(self.depth) + (0 if self.linear else np.maximum(peek(self.eta), 0))
        damping = np.broadcast_to(
            peek(self.viscosity.coefficient) * k2 if self.viscosity else 0, wet.shape
        )
        waves = peek(self.gravity) * h * k2
        fastest = (damping + np.sqrt(damping**2 + waves))[wet].max()
        spin = np.abs(peek(self._sea().coriolis)).max() / 2
        return float(1 / max(fastest, spin, 1e-300))

    def eastward_transport(self, rows: range, column: int) -> Array:
        """The volume flux, in m3 s-1, through the western faces of some cells of one column."""
        grid, total = self.grid, self.grid.arch.zeros(())
        faces = KernelParameters(rows, range(column, column + 1))
        launch(grid.arch, grid, faces, sum_transport_x, total, grid.metrics, self._state())
        return total

    def _state(self) -> Sea:
        return Sea(self.u, self.v, self.eta, self.depth, "linear" if self.linear else "nonlinear")

    def _sea(self) -> Sea:
        """Built afresh for each run, so that it follows the parameters and their gradients."""
        grid, wind = self.grid, self.wind_stress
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

    def stepper(self) -> Callable[[float], None]:
        """A function that advances the state by `dt`, for the parameters as they are now.

        Each of `eta`, `u` and `v` is stepped from the newest values of the others.
        """
        grid = self.grid
        # The step relies on zeros over land and on filled halos, whatever has been written since.
        for value, _, _ in self.parameters().values():
            if isinstance(value, Field):
                value.set(value)
        sea, new = self._sea(), grid.arch.zeros(grid.shape, grid.dtype)
        store, *advance = (
            configure_kernel(grid.arch, grid, "xy", k)[0]
            for k in (commit, step_eta, step_u, step_v)
        )

        fields = self.eta, self.u, self.v

        @program
        def step(dt: float) -> None:
            for loop, field in zip(advance, fields, strict=True):
                loop(new, grid.metrics, sea, dt)
                store(field, new)
                fill_halos(grid, field)

        return step

    def fault(self) -> str | None:
        """What is wrong with the state, if it can no longer be stepped."""
        y, x = self.grid.axis_names
        state = {name: peek(getattr(self, name)) for name in _STATE}
        faults = {
            f"{name} is NaN or infinite": ~np.isfinite(values) for name, values in state.items()
        }
        if not self.linear:
            dry = self.grid.is_wet() & (peek(self.depth) + state["eta"] <= 0)
            faults["the surface is below the sea floor, which leads to NaN,"] = dry
        for what, where in faults.items():
            if where.any():
                j, i = np.argwhere(where)[0]
                ys, xs = self.grid.nodes()
                return f"{what} in {where.sum()} cells, the first at {x} {xs[i]:g}, {y} {ys[j]:g}"
        return None

    def __repr__(self) -> str:
        rows = []
        for name, (value, units, meaning) in self.parameters().items():
            shown = "field" if isinstance(value, Field) else f"{peek(value):g}"
            rows.append(f"  {name:<14}{shown:<12}{units:<9}{meaning}")
        return "\n".join([f"ShallowWaterModel on {self.grid!r}, at t = {self.time:g} s", *rows])
