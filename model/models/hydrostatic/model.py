"""`HydrostaticModel`."""

from __future__ import annotations

import keyword
import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undertow.kernels import Array
from undertow.model.core.constants import EARTH_GRAVITY
from undertow.model.core.detaching import leaving_the_tape
from undertow.model.core.locations import CENTER, U_FACE, V_FACE, W_FACE
from undertow.model.core.parameters import (
    POSITIVE,
    Parameter,
    constant,
    host_value,
    parameter,
    parameters_by_key,
    parts_by_key,
)
from undertow.model.fields.energy import compute_kinetic_energy
from undertow.model.fields.field import Field
from undertow.model.fields.time_series import on_grid
from undertow.model.grids import Grid
from undertow.model.models.base import Model, as_forcing_mapping, new_run_id
from undertow.model.operators.transports import (
    Flow,
    integrate_continuity,
    sum_over_cells,
    transport_x,
    transport_y,
)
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
from undertow.model.physics.forcing.base import ForcingTerm
from undertow.model.physics.forcing.user_forcing import Forcing
from undertow.model.physics.forcing.wind import WindStress
from undertow.model.physics.seawater.buoyancy import REFERENCE_S, REFERENCE_T, Water
from undertow.model.physics.seawater.linear import LinearEquationOfState
from undertow.model.physics.seawater.nonlinear import NonlinearEquationOfState
from undertow.model.timesteppers.stepper import Stepper

from . import stability, stepping
from .equations import over_columns
from .free_surface import ImplicitFreeSurface, SplitExplicitFreeSurface

_LABELS = {"T": ("degC", "temperature"), "S": ("g kg-1", "salinity")}
_FASTEST = 300  # m s-1
_DEFAULTS = {"T": REFERENCE_T, "S": REFERENCE_S}
_TAKEN = "u v w eta depth time iteration last_dt x y z lat lon area thickness ends".split()


def _labels(tracer: str) -> tuple[str, str]:
    return _LABELS.get(tracer, ("1", f"the tracer {tracer}"))


def _units(name: str) -> str:
    return "m s-1" if name in ("u", "v") else _labels(name)[0]


@dataclass(eq=False, repr=False)
class HydrostaticModel(Model):
    """The state `u`, `v`, `eta` and `tracers`, and the physics that advances it.

    A part left out is absent. `tracers` is names, or a dict of their values; "T" and "S" set the
    density, and the rest are passive. `forcing` maps a field's name to a term, a plain function,
    or a list of them. Surface fluxes are upward, and may be a `TimeSeries`. Any number or field may
    be active, and the gradient with respect to a model is shaped like it.
    """

    default_cfl = 0.5

    grid: Grid = constant()
    _: KW_ONLY
    coriolis: FPlane | BetaPlane | SphericalCoriolis | None = None
    equation_of_state: LinearEquationOfState | NonlinearEquationOfState = LinearEquationOfState()
    advection: Centered | Upwind3 | WENO5 = Centered()
    free_surface: ImplicitFreeSurface | SplitExplicitFreeSurface = ImplicitFreeSurface()
    viscosity: Viscosity | None = None
    biharmonic_viscosity: BiharmonicViscosity | None = None
    horizontal_diffusivity: Diffusivity | None = None
    vertical_mixing: VerticalMixing | None = None
    convection: ConvectiveAdjustment | None = None
    drag: LinearDrag | QuadraticDrag | None = None
    walls: str = constant(default="free-slip")
    wind_stress: WindStress | None = None
    heat_flux: Any = parameter("W m-2", "upward heat flux", forcing=True, default=None)
    freshwater_flux: Any = parameter("m s-1", "upward fresh-water flux", forcing=True, default=None)
    forcing: Mapping[str, Any] = parts_by_key(_units, default_factory=dict)
    gravity: Any = parameter("m s-2", "gravitational acceleration", POSITIVE, default=EARTH_GRAVITY)
    density: Any = parameter("kg m-3", "reference density", POSITIVE, default=1025.0)
    heat_capacity: Any = parameter("J kg-1 K-1", "specific heat", POSITIVE, default=3994.0)
    ab2_offset: float = constant(default=0.1)
    u: Any = parameter("m s-1", "eastward velocity", default=0.0)
    v: Any = parameter("m s-1", "northward velocity", default=0.0)
    eta: Any = parameter("m", "sea-surface height", default=0.0)
    tracers: Any = parameters_by_key(_labels, default=("T", "S"))
    time: float = constant(default=0.0)
    iteration: int = constant(default=0)
    run_id: str = constant(default_factory=new_run_id)
    # What Adams-Bashforth keeps of the last step.
    tendencies: Mapping[str, Any] = field(default_factory=dict)
    last_dt: float = constant(default=0.0)

    def __post_init__(self) -> None:
        grid = self.grid
        if not grid.z_faces:
            raise ValueError("this model needs a grid with levels: give a shape (nz, ny, nx) and z")
        self._require_parts(
            equation_of_state=(LinearEquationOfState, NonlinearEquationOfState),
            advection=(Centered, Upwind3, WENO5),
            free_surface=(ImplicitFreeSurface, SplitExplicitFreeSurface),
            biharmonic_viscosity=(BiharmonicViscosity, None),
            horizontal_diffusivity=(Diffusivity, None),
            vertical_mixing=(VerticalMixing, None),
            convection=(ConvectiveAdjustment, None),
        )
        if not 0 <= self.ab2_offset < math.inf:
            raise ValueError(f"ab2_offset must not be negative, but it is {self.ab2_offset}")
        self.u, self.v = Field(grid, U_FACE, self.u), Field(grid, V_FACE, self.v)
        self.eta = Field(grid.surface, CENTER, self.eta)
        self.tracers = {name: Field(grid, CENTER, c) for name, c in self._given_tracers().items()}
        stepped = {"u": self.u, "v": self.v, **self.tracers}
        self.tendencies = {
            name: Field(grid, c.location, self.tendencies.get(name)) for name, c in stepped.items()
        }
        self.wind_stress = self.wind_stress and self.wind_stress.on(grid)
        self.vertical_mixing = self.vertical_mixing and self.vertical_mixing.on(grid)
        for flux, tracer in (("heat_flux", "T"), ("freshwater_flux", "S")):
            if (values := getattr(self, flux)) is not None:
                if tracer not in self.tracers:
                    raise ValueError(f"{flux} needs a tracer called {tracer!r}")
                setattr(self, flux, on_grid(grid.surface, CENTER, values))
        self.forcing = {
            name: _terms(name, t, stepped) for name, t in as_forcing_mapping(self.forcing).items()
        }
        self._require_physical_values()

    def _given_tracers(self) -> Mapping[str, Any]:
        given = [self.tracers] if isinstance(self.tracers, str) else self.tracers
        for name in given:
            is_a_name = isinstance(name, str) and name.isidentifier() and name[0] != "_"
            if not is_a_name or keyword.iskeyword(name) or name in _TAKEN:
                raise ValueError(f"a tracer cannot be called {name!r}; use another plain word")
        return given if isinstance(given, Mapping) else {n: _DEFAULTS.get(n, 0.0) for n in given}

    def state(self) -> dict[str, Field]:
        return {"u": self.u, "v": self.v, "eta": self.eta, **self.tracers}

    def history(self) -> dict[str, Any]:
        return {"last_dt": self.last_dt, **{f"{n}_tendency": G for n, G in self.tendencies.items()}}

    def outputs(self) -> dict[str, Parameter]:
        return super().outputs() | {"w": Parameter(lambda: self.w, "m s-1", "upward velocity")}

    def set(self, /, **values: Any) -> None:
        """Set any of `u`, `v`, `eta` and the tracers. The next step is forward Euler."""
        super().set(**values)
        self.last_dt = 0.0

    @property
    def w(self) -> Field:
        """The upward velocity at top faces, from continuity."""
        grid = self.grid
        flow = Flow(Field(grid, U_FACE, self.u), Field(grid, V_FACE, self.v))
        upward = over_columns(grid, integrate_continuity, flow)
        return Field(grid, W_FACE, upward / grid.metrics.area_c[:, None])

    def relief(self) -> dict[str, Parameter]:
        floor = Field(self.grid.surface, CENTER, self.grid.thicknesses().sum(axis=0))
        return {"depth": Parameter(floor, "m", "sea-floor depth")}

    def kinetic_energy(self) -> Array:
        return compute_kinetic_energy(self.u, self.v)

    def water(self) -> Water | None:
        """What sets the density, if anything does."""
        T, S = self.tracers.get("T"), self.tracers.get("S")
        if T is None and S is None:
            return None
        return Water(self.equation_of_state, T, S, self.gravity, self.density)

    @leaving_the_tape("max_stable_dt")
    def max_stable_dt(self) -> float:
        """The longest step, in seconds, that explicit mixing, rotation and internal waves allow.

        A fast flow needs a shorter one.
        """
        return stability.max_stable_dt(self)

    def _faults(self) -> dict[str, NDArray[np.bool_]]:
        # An unstable run takes many steps to overflow, and its files would meanwhile be written.
        fast = {
            f"{n} is over {_FASTEST} m/s": np.abs(host_value(self.state()[n])) > _FASTEST
            for n in "uv"
        }
        return super()._faults() | fast

    def stepper(self, longest: float) -> Stepper:
        self._tidy_fields()
        return stepping.stepper(self, longest)

    def eastward_transport(self, rows: range, column: int) -> Array:
        """The volume flux, in m3 s-1, through the western faces of some cells of one column."""
        return self._total(transport_x, range(self.grid.shape[0]), rows, range(column, column + 1))

    def northward_transport(self, levels: range, row: int, columns: range) -> Array:
        """The same, through the southern faces of some cells of one row."""
        return self._total(transport_y, levels, range(row, row + 1), columns)

    def _total(self, transport: Any, *cells: range) -> Array:
        return self.grid.total(sum_over_cells, cells, transport, Flow(self.u, self.v))


def _terms(name: str, given: Any, fields: Mapping[str, Field]) -> tuple[ForcingTerm, ...]:
    if name not in fields:
        raise ValueError(f"there is no `{name}` to force; the model has {', '.join(fields)}")
    terms = []
    for term in given if isinstance(given, list | tuple) else [given]:
        if not (isinstance(term, ForcingTerm) or callable(term)):
            raise TypeError(
                f"a forcing of {name} must be SurfaceFlux(...), SurfaceRestoring(...), "
                f"Sponge(...), Forcing(...) or a function, not {term!r}"
            )
        terms.append((term if isinstance(term, ForcingTerm) else Forcing(term)).on(fields[name]))
    return tuple(terms)
