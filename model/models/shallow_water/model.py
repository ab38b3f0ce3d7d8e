"""The `ShallowWaterModel` class: one layer of water with a free surface, on a C grid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from undertow.kernels import Array, KernelParameters, configure_kernel, launch
from undertow.kernels.extend import steady_program
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.constants import EARTH_GRAVITY
from undertow.model.core.dates import Epoch
from undertow.model.core.detaching import detached, is_active, leaving_the_tape
from undertow.model.core.errors import require_instance
from undertow.model.core.locations import CENTER, CORNER, U_FACE, V_FACE
from undertow.model.core.parameters import (
    POSITIVE,
    Parameter,
    constant,
    host_value,
    host_view,
    parameter,
    parts_by_key,
    prognostic_fields,
)
from undertow.model.core.types import FieldLike, Mask, Number, State
from undertow.model.fields.energy import compute_kinetic_energy
from undertow.model.fields.field import Field
from undertow.model.fields.placement import place_inputs
from undertow.model.fields.time_series import Interpolation, TimeInterpolator, interpolate_in_time
from undertow.model.grids import Grid
from undertow.model.models import streamfunction
from undertow.model.models.base import Model, new_run_id
from undertow.model.models.closures import (
    Closures,
    diagnostic_outputs,
    placed_closures,
    placed_forcing,
)
from undertow.model.models.terms import add_to, sum_terms, tabulate
from undertow.model.operators import times
from undertow.model.physics.closures.viscosity import Viscosity
from undertow.model.physics.coriolis import Coriolis
from undertow.model.physics.drag import BottomDrag
from undertow.model.physics.forcing.wind import WindStress
from undertow.model.physics.protocol import COEFFICIENTS, FLUXES
from undertow.model.timesteppers.stepper import Stepper

from .equations import (
    StepInputs,
    copy_interior,
    prepare_corners,
    step_eta,
    step_u,
    step_v,
    sum_transport_x,
    transport_x,
    transport_y,
)

_STATE = {"u": U_FACE, "v": V_FACE, "eta": CENTER}
# What the closures' state holds besides the prognostic fields and their own diagnostics.
_SUPPLIED = "time", "depth", "taux", "tauy", "gravity", "reference_density"
_NEED_LEVELS = (
    *(n for n in COEFFICIENTS if n != "horizontal_viscosity"),
    *FLUXES,
    "eddy_streamfunction",
)


def _units(name: str) -> str:
    return {"u": "m s-1", "v": "m s-1", "eta": "m"}.get(name, "1")


@dataclass(eq=False, repr=False)
class ShallowWaterModel(Model):
    """One layer of water of uniform density, with a free surface, coasts and a sea floor.

    Choose it for wind-driven gyres, storm surges and other depth-averaged flow. For stratification
    or tracers, use `HydrostaticModel`. For a whole sphere without coasts, use
    `SpectralShallowWaterModel`. The state is `u`, `v` and `eta`. Advance it with `Simulation`.

    A component that is None is left out of the equations. Every input in `parameters()` can be
    differentiated, and the gradient with respect to a model has the same structure as the model.
    Inputs that vary in space take any form that `Field.set` does, such as a function of `(x, y)`.

    Parameters
    ----------
    grid : RectilinearGrid or LatitudeLongitudeGrid
        A grid without levels. It also defines the land.
    depth : float, array, callable or xarray.DataArray
        The resting depth in m. It must be positive in every cell that is not land.
    coriolis : FPlane, BetaPlane or SphericalCoriolis, optional
        The rotation.
    wind_stress : WindStress, optional
        The stress on the surface.
    drag : LinearDrag or QuadraticDrag, optional
        The drag on the sea floor.
    viscosity : Viscosity, optional
        Horizontal friction. In the nonlinear equations, a fast flow needs a viscosity of about its
        speed times the speed of gravity waves times the time step.
    closure : closure or sequence of closures, optional
        Further schemes for unresolved motion. They may give a `horizontal_viscosity` or a
        `tendency`, and have fields of their own. The manual's page "Closures and other components"
        says how.
    forcing : dict, optional
        Further sources and sinks of "u", "v" or "eta", stepped by forward Euler. Each value is a
        `Sponge`, a `Forcing`, a function `f(x, y, z, t, state)` in which `z` is 0, your own object
        with a method `tendency`, or a list of these.
    walls : {"free-slip", "no-slip"}, default "free-slip"
        The condition on the flow along walls and coasts.
    linear : bool, default False
        Drop the advection of momentum, and use the resting depth as the thickness of the layer.
    gravity : float, default 9.80616
        The gravitational acceleration in m s⁻². Give the reduced gravity for a layer that lies over
        a deep one at rest.
    density : float, default 1025
        The density of the water in kg m⁻³.
    u, v : float, array, callable or xarray.DataArray, default 0
        The initial eastward and northward velocity in m s⁻¹.
    eta : float, array, callable or xarray.DataArray, default 0
        The initial height of the surface in m.
    time : float, default 0
        The time on the model's clock, in s. A run advances it.
    iteration : int, default 0
        The number of steps taken so far.
    run_id : str, optional
        An identifier that tells this run's files from those of other runs. By default it is random.
    epoch : optional
        The date of time 0, which `Simulation` sets from its `start_date`.

    Attributes
    ----------
    u, v, eta : Field
        The current velocity and surface height.

    Raises
    ------
    TypeError
        If a component is of the wrong class.
    ValueError
        If the grid does not suit the model or a component, or if a value is out of range, is not
        finite or does not fit the grid.

    Notes
    -----
    With the thickness `h = depth + eta`, the relative vorticity `zeta` and the kinetic energy
    `K = |u|² / 2`, the equations are::

        d(eta)/dt = -div(h u)
        du/dt = -(f + zeta) k x u - grad(g eta + K) + (wind + drag + viscous stress) / (density h)

    The step is forward-backward and explicit in gravity waves, which limit its length. Cells cannot
    dry out: in the nonlinear equations, a surface below the sea floor stops the run. The manual's
    page "Shallow-water equations" gives the discrete form.

    Examples
    --------
    >>> from undertow.kernels import CPU
    >>> from undertow.model import BetaPlane, LinearDrag, RectilinearGrid, ShallowWaterModel
    >>> grid = RectilinearGrid(CPU(), (16, 16), x=(0, 1e6), y=(0, 1e6))
    >>> model = ShallowWaterModel(grid, depth=1000, coriolis=BetaPlane(), drag=LinearDrag(1e-3))
    >>> list(model.parameters())
    ['depth', 'f0', 'beta', 'drag', 'gravity', 'density', 'u', 'v', 'eta']
    >>> model.with_parameters(drag=2e-3).drag
    LinearDrag(coefficient=0.002)
    """

    default_cfl = 0.9

    grid: Grid = constant()
    _: KW_ONLY
    depth: FieldLike = parameter("m", "sea-floor depth", POSITIVE)
    coriolis: Coriolis | None = None
    wind_stress: WindStress | None = None
    drag: BottomDrag | None = None
    viscosity: Viscosity | None = None
    walls: str = constant(default="free-slip")
    linear: bool = constant(default=False)
    gravity: Number = parameter(
        "m s-2", "gravitational acceleration", POSITIVE, default=EARTH_GRAVITY
    )
    density: Number = parameter("kg m-3", "density of the water", POSITIVE, default=1025.0)
    u: FieldLike = parameter("m s-1", "eastward velocity", default=0.0)
    v: FieldLike = parameter("m s-1", "northward velocity", default=0.0)
    eta: FieldLike = parameter("m", "sea-surface height", default=0.0)
    time: float = constant(default=0.0)
    iteration: int = constant(default=0)
    run_id: str = constant(default_factory=new_run_id)
    epoch: Epoch | None = constant(default=None)
    closure: Any = ()
    forcing: Mapping[str, Any] | None = parts_by_key(_units, default=None)

    def __post_init__(self) -> None:
        require_instance(self.grid, Grid, "grid", "a grid, such as a `RectilinearGrid`")
        if not self.grid.is_staggered:
            raise ValueError(
                "this model needs a C grid; on a GaussianGrid, use SpectralShallowWaterModel"
            )
        if self.grid.z_faces:
            raise ValueError("shallow water needs a grid without levels, such as `grid.surface`")
        self._check_components()
        for name, location in {"depth": CENTER, **_STATE}.items():
            setattr(self, name, Field(self.grid, location, getattr(self, name)))
        self.wind_stress = place_inputs(self.wind_stress, self.grid)
        self.viscosity = place_inputs(self.viscosity, self.grid)
        taken = *_SUPPLIED, "barotropic_streamfunction"
        self.closure = placed_closures(self.closure, self.grid, taken, _NEED_LEVELS)
        self.forcing = placed_forcing(self.forcing, self.state()) or None
        self._check_parameters()

    def state(self) -> dict[str, Field]:
        """Return the prognostic fields by name: `u`, `v`, `eta` and the closures' own.

        Returns
        -------
        dict of str to Field
            The model's own fields, not copies.
        """
        return {name: getattr(self, name) for name in _STATE} | prognostic_fields(*self.closure)

    def outputs(self) -> dict[str, Parameter]:
        """Return the fields that can be written to a file or used in an objective.

        Returns
        -------
        dict of str to Parameter
            The state, the closures' diagnostics and `barotropic_streamfunction`. The `value` of a
            diagnostic is a function that computes it.
        """
        flow = Parameter(self._barotropic_streamfunction, *streamfunction.LABELS)
        closures = diagnostic_outputs(self.closure, self._closure_field)
        return super().outputs() | {"barotropic_streamfunction": flow} | closures

    def default_outputs(self) -> list[str]:
        """Return the names of the outputs that are written if none are named: the state."""
        return [*self.state()]

    def _barotropic_streamfunction(self) -> Field:
        transports = sum_terms(self.grid, [(transport_x, self._state_inputs())])
        return streamfunction.barotropic_streamfunction(self.grid, transports)

    def _closures(self, interpolator: TimeInterpolator) -> tuple[Closures, dict[str, Any]]:
        """Return the closures for a run, and what the model supplies to their state."""
        given, wind = (
            (*filter(None, [self.viscosity]), *self.closure),
            interpolator.of(self.wind_stress),
        )
        closures = Closures(self.grid, self.state(), ("u", "v"), given, self.forcing, interpolator)
        stresses = (wind.taux, wind.tauy) if wind else (0.0, 0.0)
        values = self.time, self.depth, *stresses, self.gravity, self.density
        return closures, dict(zip(_SUPPLIED, values, strict=True))

    def _present_state(self) -> tuple[Closures, State]:
        closures, supplied = self._closures(interpolator := TimeInterpolator())
        interpolate_in_time(interpolator.at(self.time))
        return closures, closures.state(supplied | {"time": float(self.time)})

    def _closure_field(self, name: str) -> Field:
        closures, state = self._present_state()
        return closures.diagnostic_field(state, name)

    def relief(self) -> dict[str, Parameter]:
        """Return the topography, which is saved with the model's results.

        Returns
        -------
        dict of str to Parameter
            The `depth` of the sea floor in m.
        """
        return {"depth": self.parameters()["depth"]}

    def kinetic_energy(self) -> Array:
        """Return the kinetic energy per unit area, divided by the density.

        Returns
        -------
        Array
            `(u² + v²) / 2` times the thickness at the centre of each cell, in m³ s⁻².
        """
        thickness = self.depth if self.linear else self.depth + self.eta
        energy: Array = compute_kinetic_energy(self.u, self.v) * thickness
        return energy

    def energy_weights(self) -> dict[str, Any]:
        """Return the weights of the energy norm of a small perturbation.

        Returns
        -------
        dict
            The depth at `u` and at `v`, and `gravity` for `eta`, each over the mean depth.
        """
        grid, depth = self.grid, host_value(self.depth)
        mean = np.average(depth, weights=grid.areas() * grid.is_wet())
        u, v = ((depth + np.roll(depth, 1, axis)) / (2 * mean) for axis in (1, 0))
        return {"u": u, "v": v, "eta": host_value(self.gravity) / mean}

    @leaving_the_tape("max_stable_dt")
    def max_stable_dt(self) -> float:
        """Return the longest time step that gravity waves, rotation, viscosity and restoring allow.

        It ignores advection, so a fast flow needs a shorter step.

        Returns
        -------
        float
            The time step in s.
        """
        wet, k2 = self.grid.is_wet(), self.grid.wavenumbers_squared() / 4
        h = host_value(self.depth) + (0 if self.linear else np.maximum(host_value(self.eta), 0))
        closures, state = (detached(self) if is_active(self) else self)._present_state()
        damping = np.full(wet.shape, max(map(closures.damping_rate, self.state())) / 4)
        for name in (name for name in "uv" if closures.has("horizontal_viscosity", name)):
            viscosity = closures.coefficient(
                "horizontal_viscosity", closures.diagnose(state), name, CENTER
            )
            damping = np.maximum(damping, host_value(viscosity) * k2)
        waves = host_value(self.gravity) * h * k2
        fastest = self.grid.greatest(damping + np.sqrt(damping**2 + waves), wet)
        half_f = self.grid.greatest(np.abs(host_value(self._step_inputs().coriolis))) / 2
        return float(1 / max(fastest, half_f, 1e-300))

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
        return self.grid.total(
            sum_transport_x, (rows, range(column, column + 1)), self._state_inputs()
        )

    def _face_transports(self) -> tuple[Any, Any, Any]:
        """Return the operators of the eastward and northward volume transport, and their input."""
        return transport_x, transport_y, self._state_inputs()

    def _state_inputs(self) -> StepInputs:
        return StepInputs(
            self.u, self.v, self.eta, self.depth, "linear" if self.linear else "nonlinear"
        )

    def _step_inputs(self) -> StepInputs:
        """Build the inputs anew, so that they follow the current parameters and their gradients."""
        grid = self.grid
        inputs = self._state_inputs()._replace(
            gravity=self.gravity,
            density=self.density,
            drag=self.drag,
            coriolis=Field(grid, CORNER),
            wet_fraction=Field(grid, CORNER),
            slip=Field(grid, CORNER),
            viscous_depth=Field(grid, CORNER),
        )
        corners = KernelParameters(*(range(n + 1) for n in grid.shape))
        launch(
            grid.arch,
            grid,
            corners,
            prepare_corners,
            grid.metrics,
            inputs,
            self.coriolis,
            self.walls,
        )
        return inputs

    def stepper(self, max_dt: float) -> Stepper:
        """Build the function that takes one time step. `Simulation` calls this.

        A step updates `eta`, then `u`, then `v`, each from the newest values of the others.

        Parameters
        ----------
        max_dt : float
            The longest step that the function will be asked to take, in s.

        Returns
        -------
        callable
            `step(time, dt)` advances the state in place, but not the clock. It is valid only for
            the parameters as they are now.
        """
        grid, interpolator = self.grid, TimeInterpolator()
        self._mask_and_fill_halos()
        (closures, supplied), inputs = self._closures(interpolator), self._step_inputs()
        if self.wind_stress:
            inputs = inputs._replace(taux=supplied["taux"], tauy=supplied["tauy"])
        supplied, own = supplied | {"time": None}, prognostic_fields(*self.closure)
        new = grid.arch.zeros(grid.shape, grid.dtype)
        copy_back, *updates = (
            configure_kernel(grid.arch, grid, "xy", k)[0]
            for k in (copy_interior, step_eta, step_u, step_v)
        )

        fields = {"eta": self.eta, "u": self.u, "v": self.v}

        def source(name: str, state: State) -> Array | None:
            terms = closures.terms("tendency", state, name) + closures.terms("forcing", state, name)
            return tabulate(grid, getattr(state.locations, name), terms) if terms else None

        def with_viscosity(name: str, state: State) -> StepInputs:
            if not closures.has("horizontal_viscosity", name):
                return inputs
            return inputs._replace(
                viscosity=closures.coefficient("horizontal_viscosity", state, name, CENTER)
            )

        @steady_program
        def step(time: float, dt: float, forcing: list[Interpolation]) -> None:
            interpolate_in_time(forcing)
            closures.call("before_step", state := closures.state(supplied | {"time": time}))
            state = closures.diagnose(state)
            sources = {name: source(name, state) for name in (*fields, *own)}
            parts = {name: with_viscosity(name, state) for name in fields}
            for update, (name, field) in zip(updates, fields.items(), strict=True):
                update(new, grid.metrics, parts[name], dt, sources[name])
                copy_back(field, new)
                fill_halos(grid, field)
            for name, field in own.items():
                if sources[name] is not None:
                    add_to(field, grid, [(times, dt, sources[name])])
                    fill_halos(grid, field)
            closures.call("after_step", state, dt)

        return lambda time, dt: step(float(time), dt, interpolator.at(time))

    def _invalid_cells(self) -> dict[str, Mask]:
        faults = super()._invalid_cells()
        if not self.linear:
            dry = self.grid.is_wet() & (host_view(self.depth) + host_view(self.eta) <= 0)
            faults["the surface is below the sea floor, which leads to NaN,"] = dry
        return faults
