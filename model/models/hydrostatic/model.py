"""The `HydrostaticModel` class: a three-dimensional ocean with a free surface."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from undertow.kernels import Array
from undertow.model.core.constants import EARTH_GRAVITY
from undertow.model.core.dates import Epoch
from undertow.model.core.detaching import detached, is_active, leaving_the_tape
from undertow.model.core.errors import require_instance
from undertow.model.core.locations import CENTER, U_FACE, V_FACE, W_FACE
from undertow.model.core.parameters import (
    POSITIVE,
    Parameter,
    constant,
    host_value,
    host_view,
    parameter,
    parameters_by_key,
    parts_by_key,
    prognostic_fields,
)
from undertow.model.core.types import FieldLike, Mask, Number, State
from undertow.model.fields.energy import compute_kinetic_energy
from undertow.model.fields.field import Field
from undertow.model.fields.placement import place_inputs
from undertow.model.fields.time_series import TimeInterpolator, interpolate_in_time, on_grid
from undertow.model.grids import Grid
from undertow.model.models import streamfunction
from undertow.model.models.base import Model, new_run_id
from undertow.model.models.closures import (
    check_field_name,
    diagnostic_outputs,
    placed_closures,
    placed_forcing,
)
from undertow.model.operators.transports import (
    Flow,
    integrate_continuity,
    sum_over_cells,
    transport_x,
    transport_y,
)
from undertow.model.physics.advection.centered import Centered
from undertow.model.physics.advection.stencils import AdvectionScheme
from undertow.model.physics.closures.biharmonic_viscosity import BiharmonicViscosity
from undertow.model.physics.closures.convective_adjustment import ConvectiveAdjustment
from undertow.model.physics.closures.diffusivity import Diffusivity
from undertow.model.physics.closures.vertical_mixing import VerticalMixing
from undertow.model.physics.closures.viscosity import Viscosity
from undertow.model.physics.coriolis import Coriolis
from undertow.model.physics.drag import BottomDrag
from undertow.model.physics.forcing.wind import WindStress
from undertow.model.physics.protocol import check_scheme, member
from undertow.model.physics.seawater.buoyancy import (
    REFERENCE_S,
    REFERENCE_T,
    EquationOfState,
    Seawater,
    density_anomaly,
    potential_density_anomaly,
)
from undertow.model.physics.seawater.linear import LinearEquationOfState
from undertow.model.timesteppers.stepper import Stepper

from . import cd_scheme, diagnostics, stability, stepping
from .cd_scheme import CDScheme
from .free_surface import ImplicitFreeSurface, SplitExplicitFreeSurface
from .numerics import Numerics
from .state import SUPPLIED, StateBuilder, integrate_columns

_LABELS = {"T": ("degC", "temperature"), "S": ("g kg-1", "salinity")}
_MAX_SPEED = 300  # m s-1; a faster current counts as a blow-up
_NAMED_CLOSURES = {
    "viscosity": Viscosity,
    "biharmonic_viscosity": BiharmonicViscosity,
    "horizontal_diffusivity": Diffusivity,
    "vertical_mixing": VerticalMixing,
    "convection": ConvectiveAdjustment,
}
_SVERDRUP = streamfunction.LABELS[0]
_INITIAL_VALUES = {"T": REFERENCE_T, "S": REFERENCE_S}


def _labels(tracer: str) -> tuple[str, str]:
    return _LABELS.get(tracer, ("1", f"the tracer {tracer}"))


def _units(name: str) -> str:
    return "m s-1" if name in ("u", "v") else _labels(name)[0]


@dataclass(eq=False, repr=False)
class HydrostaticModel(Model):
    """A three-dimensional ocean that obeys the hydrostatic Boussinesq equations.

    Choose it when stratification, tracers or the overturning matter. For depth-averaged flow,
    `ShallowWaterModel` is much cheaper. The state is `u`, `v`, `eta` and the tracers, on a C grid
    with fixed levels and a linear free surface. Advance it with `Simulation`.

    A component that is None is left out of the equations. Every input in `parameters()` can be
    differentiated, and the gradient with respect to a model has the same structure as the model.
    Inputs that vary in space take any form that `Field.set` does.

    Parameters
    ----------
    grid : RectilinearGrid or LatitudeLongitudeGrid
        A grid with levels. It also defines the sea floor and the land.
    coriolis : FPlane, BetaPlane or SphericalCoriolis, optional
        The rotation.
    coriolis_scheme : CDScheme, optional
        How the Coriolis force is found. By default it is the C grid's average of four points. On a
        coarse grid, that leaves stripes in sensitivities to the wind, which `CDScheme()` removes.
    equation_of_state : equation of state, default LinearEquationOfState()
        How `T` and `S` set the density: `LinearEquationOfState`, `NonlinearEquationOfState`,
        `TEOS10`, `JMD95`, `MDJWF`, or your own object with a method `density_anomaly`.
    advection : advection scheme, default Centered()
        The advection of the tracers: `Centered`, `Upwind3`, `WENO5`, or your own object with a
        method `flux`. Momentum always uses centred advection, which needs some viscosity.
    closure : closure or sequence of closures, optional
        Schemes for unresolved motion, whose effects are added: `GentMcWilliams`, `TKEMixing`,
        `Freezing`, `NoSlipFloor`, those that also have a keyword below, or your own. The manual's
        page "Closures and other components" says what a closure may do.
    free_surface : ImplicitFreeSurface or SplitExplicitFreeSurface, default ImplicitFreeSurface()
        How the surface height is stepped.
    viscosity : Viscosity, optional
        Horizontal Laplacian friction.
    biharmonic_viscosity : BiharmonicViscosity, optional
        Horizontal biharmonic friction.
    horizontal_diffusivity : Diffusivity, optional
        Diffusion of the tracers along levels.
    vertical_mixing : VerticalMixing, optional
        Vertical viscosity and diffusivity.
    convection : ConvectiveAdjustment, optional
        Extra vertical diffusion where the column is unstable.
    drag : LinearDrag or QuadraticDrag, optional
        Drag on the lowest wet cell of each column.
    walls : {"free-slip", "no-slip"}, default "free-slip"
        The condition on the flow along walls and coasts. It acts through horizontal friction.
    wind_stress : WindStress, optional
        The stress on the top level.
    heat_flux : float, array, callable, xarray.DataArray or TimeSeries, optional
        The upward heat flux through the surface in W m⁻², so a positive flux cools the sea. It
        needs the tracer `T`.
    freshwater_flux : float, array, callable, xarray.DataArray or TimeSeries, optional
        The upward flux of fresh water, evaporation minus precipitation, in m s⁻¹. It changes the
        salinity but not the volume, and needs the tracer `S`.
    forcing : dict, optional
        Further sources and sinks. Each key is "u", "v" or the name of a tracer. Each value is a
        `SurfaceFlux`, `SurfaceRestoring`, `Sponge`, `Sunlight` or `Forcing`, a function
        `f(x, y, z, t, state)` as described under `Forcing`, your own object with a method
        `tendency`, or a list of these. The parameters of a second term of one kind end in `_2`.
    gravity : float, default 9.80616
        The gravitational acceleration in m s⁻².
    density : float, default 1025
        The reference density in kg m⁻³.
    heat_capacity : float, default 3994
        The specific heat capacity in J kg⁻¹ K⁻¹, which converts `heat_flux` to a temperature flux.
    ab2_offset : float, default 0.1
        The dimensionless offset of the Adams-Bashforth weights, which are `1.5 + ab2_offset` and
        `-0.5 - ab2_offset`. It damps inertial and internal waves, which would otherwise grow
        slowly.
    numerics : Numerics, default Numerics()
        Details of the discretisation, for comparisons with other models.
    u, v : float, array, callable or xarray.DataArray, default 0
        The initial eastward and northward velocity in m s⁻¹. A function takes `(x, y, z)`.
    eta : float, array, callable or xarray.DataArray, default 0
        The initial height of the surface in m. A function takes `(x, y)`.
    tracers : str, sequence of str or dict, default ("T", "S")
        The names of the tracers, or a dict of their initial values. "T" is the temperature in °C
        and "S" is the salinity in g kg⁻¹. They set the density, and by default start at 10 and 35.
        Other tracers are passive, and by default start at 0.
    time : float, default 0
        The time on the model's clock, in s. A run advances it.
    iteration : int, default 0
        The number of steps taken so far.
    run_id : str, optional
        An identifier that tells this run's files from those of other runs. By default it is random.
    epoch : optional
        The date of time 0, which `Simulation` sets from its `start_date`.
    tendencies : dict of str to Field, optional
        The tendencies of the previous step, for Adams-Bashforth. The model maintains them.
    auxiliary : dict of str to Field, optional
        What else the chosen schemes keep from step to step. The model maintains it.
    last_dt : float, default 0
        The length of the previous step in s, or 0 if there is none. The model maintains it.

    Attributes
    ----------
    u, v, eta : Field
        The current velocity and surface height.
    tracers : dict of str to Field
        The current tracers.

    Raises
    ------
    TypeError
        If a component is of the wrong class.
    ValueError
        If the grid does not suit the model or a component, or if a value is out of range, is not
        finite or does not fit the grid.

    Notes
    -----
    With the horizontal velocity `u`, the full velocity `U`, a tracer `c`, the buoyancy `b` and the
    pressure anomaly over the density `p`, the equations are::

        du/dt = -div(U u) - f k x u - grad(p + g eta) + friction + forcing
        dc/dt = -div(U c) + diffusion + forcing
        dp/dz = b
        div(U) = 0
        d(eta)/dt = -div(integral of u over the depth)

    A step applies second-order Adams-Bashforth to the explicit terms, then implicit vertical
    mixing, then the free surface. The manual's page "Hydrostatic equations" gives the discrete
    form.

    Examples
    --------
    >>> from undertow.kernels import CPU
    >>> from undertow.model import FPlane, HydrostaticModel, RectilinearGrid, VerticalMixing
    >>> grid = RectilinearGrid(CPU(), (4, 8, 8), x=(0, 1e5), y=(0, 1e5), z=(-400, 0))
    >>> model = HydrostaticModel(
    ...     grid,
    ...     tracers={"T": lambda x, y, z: 20 + 0.01 * z},
    ...     coriolis=FPlane(1e-4),
    ...     vertical_mixing=VerticalMixing(viscosity=1e-3, diffusivity=1e-5),
    ...     heat_flux=100.0,
    ... )
    >>> model.tracers["T"].to_numpy()[:, 0, 0]
    array([19.5, 18.5, 17.5, 16.5])
    """

    default_cfl = 0.5
    can_accelerate = True
    optional_history = (*cd_scheme.HISTORY, "sea_pressure")

    grid: Grid = constant()
    _: KW_ONLY
    coriolis: Coriolis | None = None
    equation_of_state: EquationOfState = LinearEquationOfState()
    advection: AdvectionScheme = Centered()
    free_surface: ImplicitFreeSurface | SplitExplicitFreeSurface = ImplicitFreeSurface()
    viscosity: Viscosity | None = None
    biharmonic_viscosity: BiharmonicViscosity | None = None
    horizontal_diffusivity: Diffusivity | None = None
    vertical_mixing: VerticalMixing | None = None
    convection: ConvectiveAdjustment | None = None
    drag: BottomDrag | None = None
    walls: str = constant(default="free-slip")
    wind_stress: WindStress | None = None
    heat_flux: FieldLike = parameter("W m-2", "upward heat flux", forcing=True, default=None)
    freshwater_flux: FieldLike = parameter(
        "m s-1", "upward fresh-water flux", forcing=True, default=None
    )
    forcing: Mapping[str, Any] = parts_by_key(_units, default_factory=dict)
    gravity: Number = parameter(
        "m s-2", "gravitational acceleration", POSITIVE, default=EARTH_GRAVITY
    )
    density: Number = parameter("kg m-3", "reference density", POSITIVE, default=1025.0)
    heat_capacity: Number = parameter("J kg-1 K-1", "specific heat", POSITIVE, default=3994.0)
    ab2_offset: float = constant(default=0.1)
    u: FieldLike = parameter("m s-1", "eastward velocity", default=0.0)
    v: FieldLike = parameter("m s-1", "northward velocity", default=0.0)
    eta: FieldLike = parameter("m", "sea-surface height", default=0.0)
    tracers: Any = parameters_by_key(_labels, default=("T", "S"))
    time: float = constant(default=0.0)
    iteration: int = constant(default=0)
    run_id: str = constant(default_factory=new_run_id)
    epoch: Epoch | None = constant(default=None)
    # Adams-Bashforth needs the tendencies and the length of the previous step.
    tendencies: Mapping[str, Field] = field(default_factory=dict)
    last_dt: float = constant(default=0.0)
    closure: Any = ()
    coriolis_scheme: CDScheme | None = None
    numerics: Numerics = constant(default=Numerics())
    auxiliary: Mapping[str, Field] | None = None

    def __post_init__(self) -> None:
        require_instance(self.grid, Grid, "grid", "a grid, such as a `RectilinearGrid`")
        grid = self.grid
        if not grid.z_faces:
            raise ValueError("this model needs a grid with levels: give a shape (nz, ny, nx) and z")
        self._check_components(
            free_surface=(ImplicitFreeSurface, SplitExplicitFreeSurface),
            coriolis_scheme=(CDScheme, None),
            numerics=(Numerics,),
            **{name: (kind, None) for name, kind in _NAMED_CLOSURES.items()},
        )
        for role in ("equation_of_state", "advection"):
            check_scheme(getattr(self, role), role)
        if not 0 <= self.ab2_offset < math.inf:
            raise ValueError(f"ab2_offset must not be negative, but it is {self.ab2_offset}")
        if self.coriolis_scheme and not self.coriolis:
            raise ValueError("a `coriolis_scheme` needs a rotation; give `coriolis` too")
        self.u, self.v = Field(grid, U_FACE, self.u), Field(grid, V_FACE, self.v)
        self.eta = Field(grid.surface, CENTER, self.eta)
        self.tracers = {name: Field(grid, CENTER, c) for name, c in self._initial_tracers().items()}
        for name in (*_NAMED_CLOSURES, "wind_stress", "equation_of_state", "advection"):
            setattr(self, name, place_inputs(getattr(self, name), grid))
        self.closure = placed_closures(
            self.closure, grid, (*self.tracers, *SUPPLIED, *self._diagnostics())
        )
        if self.closure and (hidden := self.tracers.keys() & SUPPLIED):
            raise ValueError(
                f"closures read `state.{min(hidden)}`, so no tracer can have that name"
            )
        for flux, tracer in (("heat_flux", "T"), ("freshwater_flux", "S")):
            if (values := getattr(self, flux)) is not None:
                if tracer not in self.tracers:
                    raise ValueError(f"{flux} needs a tracer called {tracer!r}")
                setattr(self, flux, on_grid(grid.surface, CENTER, values))
        self._allocate_history()
        state = self.state()
        self.forcing = placed_forcing(self.forcing, {name: state[name] for name in self.tendencies})
        self._check_parameters()

    def _initial_tracers(self) -> Mapping[str, FieldLike]:
        given = [self.tracers] if isinstance(self.tracers, str) else self.tracers
        for name in given:
            check_field_name(name, "a tracer")
        return (
            given if isinstance(given, Mapping) else {n: _INITIAL_VALUES.get(n, 0.0) for n in given}
        )

    def _allocate_history(self) -> None:
        """Give the time stepper its own copy of each field that it keeps."""
        grid, kept = self.grid, self.auxiliary or {}
        own = prognostic_fields(*(c for c in self.closure if member(c, "tendency")))
        self.tendencies = {
            name: Field(c.grid, c.location, self.tendencies.get(name))
            for name, c in {"u": self.u, "v": self.v, **self.tracers, **own}.items()
        }
        locations = cd_scheme.HISTORY if self.coriolis_scheme else {}
        if self.numerics.pressure == "hydrostatic":
            locations = locations | {"sea_pressure": CENTER}
        self.auxiliary = {
            name: Field(grid.surface if name == "eta_before" else grid, location, kept.get(name))
            for name, location in locations.items()
        } or None
        if locations.keys() - kept.keys():
            self.last_dt = 0.0  # a scheme that is new to the run has nothing to extrapolate from

    def closures(self) -> tuple[Any, ...]:
        """Return every closure, whether it was given under its own keyword or in `closure`.

        Returns
        -------
        tuple
            The closures, in the order in which the model calls them.
        """
        return *filter(None, (getattr(self, name) for name in _NAMED_CLOSURES)), *self.closure

    def state(self) -> dict[str, Field]:
        """Return the prognostic fields by name: `u`, `v`, `eta`, the tracers and the closures' own.

        Returns
        -------
        dict of str to Field
            The model's own fields, not copies.
        """
        return {
            "u": self.u,
            "v": self.v,
            "eta": self.eta,
            **self.tracers,
            **prognostic_fields(*self.closure),
        }

    def history(self) -> dict[str, Any]:
        """Return what Adams-Bashforth remembers of the previous step, which a restart must save.

        Returns
        -------
        dict of str to Field or float
            `last_dt`, each tendency under a name such as `u_tendency`, and the `auxiliary` fields.
        """
        tendencies = {f"{name}_tendency": G for name, G in self.tendencies.items()}
        return {"last_dt": self.last_dt, **tendencies, **(self.auxiliary or {})}

    def outputs(self) -> dict[str, Parameter]:
        """Return the fields that can be written to a file or used in an objective.

        Returns
        -------
        dict of str to Parameter
            The state, the closures' diagnostics, `w`, `density`, `potential_density`,
            `mixed_layer_depth`, `barotropic_streamfunction`, `overturning_streamfunction` and
            `eddy_overturning_streamfunction`. The `value` of a diagnostic is a function that
            computes it.
        """
        state, closures = super().outputs(), diagnostic_outputs(self.closure, self._closure_field)
        return state | {n: p for n, p in (self._diagnostics() | closures).items() if n not in state}

    def default_outputs(self) -> list[str]:
        """Return the names of the outputs that are written if none are named: the state and `w`."""
        return [*self.state(), "w"]

    def _diagnostics(self) -> dict[str, Parameter]:
        grid = self.grid
        table = {
            "w": Parameter(lambda: self.w, "m s-1", "upward velocity"),
            "barotropic_streamfunction": Parameter(
                self._barotropic_streamfunction, *streamfunction.LABELS
            ),
            "overturning_streamfunction": Parameter(
                lambda: diagnostics.overturning(grid, Flow(self.u, self.v), self._eddies()),
                _SVERDRUP,
                "residual overturning streamfunction",
            ),
            "eddy_overturning_streamfunction": Parameter(
                lambda: diagnostics.overturning(grid, None, self._eddies()),
                _SVERDRUP,
                "eddy overturning streamfunction",
            ),
        }
        if self.tracers.keys().isdisjoint("TS"):
            return table

        def of_seawater(compute: Callable[..., Field], *args: object) -> Callable[[], Field]:
            return lambda: compute(grid, *args, self._states().seawater)

        return table | {
            "density": Parameter(
                of_seawater(diagnostics.density, density_anomaly), "kg m-3", "in-situ density"
            ),
            "potential_density": Parameter(
                of_seawater(diagnostics.density, potential_density_anomaly),
                "kg m-3",
                "potential density",
            ),
            "mixed_layer_depth": Parameter(
                of_seawater(diagnostics.mixed_layer_depth), "m", "mixed-layer depth"
            ),
        }

    def _states(self) -> StateBuilder:
        """Return a builder of the closures' state, with the forcing of the present time."""
        states = StateBuilder(self, interpolator := TimeInterpolator())
        interpolate_in_time(interpolator.at(self.time))
        return states

    def _diagnosed(self, states: StateBuilder) -> State:
        return states.closures.diagnose(states.at(float(self.time)).state)

    def _closure_field(self, name: str) -> Field:
        states = self._states()
        return states.closures.diagnostic_field(states.at(float(self.time)).state, name)

    def _eddies(self) -> Array | None:
        if not any(member(closure, "eddy_streamfunction") for closure in self.closure):
            return None
        states = self._states()
        terms = states.closures.terms("eddy_streamfunction", self._diagnosed(states))
        return diagnostics.eddy_streamfunction(self.grid, terms)

    def _barotropic_streamfunction(self) -> Field:
        eastward = stepping.depth_integral(self.grid, Flow(self.u, self.v)).u * self.grid.metrics.dy
        return streamfunction.barotropic_streamfunction(self.grid.surface, eastward)

    def set(self, /, **values: FieldLike) -> None:
        """Overwrite some of the prognostic fields in place.

        The previous tendencies no longer apply, so the next step is forward Euler.

        Parameters
        ----------
        **values : float, array, callable or xarray.DataArray
            New values of `u` and `v` in m s⁻¹, of `eta` in m, or of tracers by name, in any form
            that `Field.set` takes.

        Raises
        ------
        TypeError
            If a name is not in the state.
        ValueError
            If a value is not finite or does not fit the grid. The model is then unchanged.
        """
        super().set(**values)
        self.last_dt = 0.0

    @property
    def w(self) -> Field:
        """The upward velocity on top faces in m s⁻¹, as a new `Field` computed from continuity."""
        grid = self.grid
        flow = Flow(Field(grid, U_FACE, self.u), Field(grid, V_FACE, self.v))
        upward = integrate_columns(grid, integrate_continuity, flow)
        return Field(grid, W_FACE, upward / grid.metrics.area_c.local[:, None])

    def relief(self) -> dict[str, Parameter]:
        """Return the topography, which is saved with the model's results.

        Returns
        -------
        dict of str to Parameter
            The `depth` of the sea floor in m, as the grid's partial cells represent it.
        """
        floor = Field(self.grid.surface, CENTER, self.grid.thicknesses().sum(axis=0))
        return {"depth": Parameter(floor, "m", "sea-floor depth")}

    def kinetic_energy(self) -> Array:
        """Return the kinetic energy of the horizontal flow per unit mass.

        Returns
        -------
        Array
            `(u² + v²) / 2` at the centre of each cell, in m² s⁻².
        """
        return compute_kinetic_energy(self.u, self.v)

    def energy_weights(self) -> dict[str, Any]:
        """Return the weights of the energy norm of a small perturbation.

        Returns
        -------
        dict
            1 for `u` and for `v`, and `gravity` over the mean depth for `eta`. If the sea is stably
            stratified, `T` and `S` have their available potential energy: the square of the
            buoyancy of a unit change, over the mean N².
        """
        grid, gravity, wet = self.grid, host_value(self.gravity), self.grid.is_wet()
        depth = (grid.volumes() * wet).sum() / (grid.areas() * wet[0]).sum()
        weights = super().energy_weights() | {"eta": gravity / depth}
        if self.seawater() is None:
            return weights

        def buoyancy(**tracers: FieldLike) -> Any:
            density = host_value(self.with_parameters(**tracers).field("potential_density"))
            return density.astype(float) * (-gravity / host_value(self.density))

        start, areas = buoyancy(), grid.areas() * wet[1:]
        if (rise := (-np.diff(start, axis=0) * areas).sum()) > 0:
            squared_frequency = rise / (-np.diff(grid.nodes()[0]) @ areas.sum(axis=(1, 2)))
            for name in (name for name in "TS" if name in self.tracers):
                change = buoyancy(**{name: self.tracers[name] + 1}) - start
                weights[name] = np.mean(change[wet] ** 2) / squared_frequency
        return weights

    def seawater(self) -> Seawater | None:
        """Return the inputs from which kernels compute the density.

        Returns
        -------
        Seawater or None
            The equation of state and its inputs, or None if the model has neither `T` nor `S`.
        """
        T, S = self.tracers.get("T"), self.tracers.get("S")
        if T is None and S is None:
            return None
        options = (self.auxiliary or {}).get("sea_pressure"), self.numerics.stratification
        return Seawater(self.equation_of_state, T, S, self.gravity, self.density, *options)

    @leaving_the_tape("max_stable_dt")
    def max_stable_dt(self, acceleration: float = 1.0) -> float:
        """Estimate the longest stable time step for the current state.

        The estimate covers rotation, internal waves, explicit mixing, linear drag, restoring and a
        fixed number of surface substeps. It ignores advection, so a fast flow needs a shorter step.

        Parameters
        ----------
        acceleration : float, default 1
            The ratio of a `Simulation`'s `dt` to its `momentum_dt`.

        Returns
        -------
        float
            The time step in s.
        """
        model = detached(self) if is_active(self) else self
        states = model._states()
        return stability.max_stable_dt(model, states, model._diagnosed(states), acceleration)

    def _invalid_cells(self) -> dict[str, Mask]:
        # An unstable run takes many steps to overflow. Stop it before it writes nonsense to files.
        fast = {
            f"{name} is over {_MAX_SPEED} m/s": np.abs(host_view(field)) > _MAX_SPEED
            for name, field in (("u", self.u), ("v", self.v))
        }
        return super()._invalid_cells() | fast

    def stepper(self, max_dt: float, acceleration: float = 1.0) -> Stepper:
        """Build the function that takes one time step. `Simulation` calls this.

        Parameters
        ----------
        max_dt : float
            The longest step that the function will be asked to take, in s.
        acceleration : float, default 1
            The factor by which momentum's step is shorter.

        Returns
        -------
        callable
            `step(time, dt)` advances the state in place, but not the clock. It is valid only for
            the parameters as they are now.
        """
        self._mask_and_fill_halos()
        return stepping.stepper(self, max_dt, acceleration)

    def _face_transports(self) -> tuple[Any, Any, Any]:
        """Return the operators of the eastward and northward volume transport, and their input."""
        return transport_x, transport_y, Flow(self.u, self.v)

    def eastward_transport(self, rows: range, column: int) -> Array:
        """Return the eastward volume transport through a north-south section.

        Parameters
        ----------
        rows : range
            The rows `j` that the section spans.
        column : int
            The column `i` along whose western faces the section runs.

        Returns
        -------
        Array
            The transport over the whole depth in m³ s⁻¹, as a scalar that can be differentiated.
        """
        cells = range(self.grid.shape[0]), rows, range(column, column + 1)
        return self.grid.total(sum_over_cells, cells, transport_x, Flow(self.u, self.v))

    def northward_transport(
        self, levels: range, row: int, columns: range, eddies: bool = False
    ) -> Array:
        """Return the northward volume transport through an east-west section.

        Parameters
        ----------
        levels : range
            The levels `k` that the section spans.
        row : int
            The row `j` along whose southern faces the section runs.
        columns : range
            The columns `i` that the section spans.
        eddies : bool, default False
            Whether to add the transport by a closure's eddies.

        Returns
        -------
        Array
            The transport in m³ s⁻¹, as a scalar that can be differentiated.
        """
        cells, flow = (levels, range(row, row + 1), columns), Flow(self.u, self.v)
        eddy_part = self._eddies() if eddies else None
        return self.grid.total(
            sum_over_cells, cells, diagnostics.residual_transport, flow, eddy_part
        )
