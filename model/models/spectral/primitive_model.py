"""The model of a dry atmosphere with levels, over the whole sphere."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from undertow.kernels import Array, launch
from undertow.model.core.constants import EARTH_GRAVITY, REFERENCE_PRESSURE
from undertow.model.core.parameters import (
    POSITIVE,
    Parameter,
    constant,
    host_value,
    parameter,
    parts_by_key,
    prognostic_fields,
)
from undertow.model.core.types import FieldLike, Mask, Number
from undertow.model.fields.field import Field
from undertow.model.fields.time_series import TimeInterpolator, interpolate_in_time
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.models.closures import diagnostic_outputs, placed_closures, placed_forcing
from undertow.model.physics.protocol import COEFFICIENTS, FLUXES, member
from undertow.model.timesteppers.stepper import Stepper
from undertow.model.transforms.spherical import new_spectra, truncated

from .base import SpectralModel
from .column_physics import FORCED, SUPPLIED, ColumnPhysics
from .pressure_levels import in_units, on_sigma_levels, to_pressure_levels
from .primitive_equations import Flow, PrimitiveEquations
from .stepping import leapfrog_stepper
from .vertical import Column, build_column, integrate_geopotential

_UNITS = {"u": "m s-1", "v": "m s-1", "temperature": "K", "surface_pressure": "Pa"}
_ON_PRESSURE = "vorticity", "divergence", "temperature", "u", "v", "geopotential_height"


@dataclass(eq=False, repr=False)
class PrimitiveEquationModel(SpectralModel):
    """A dry, hydrostatic atmosphere over the whole sphere, in spherical harmonics and sigma levels.

    Choose it for baroclinic waves, storm tracks and idealised climates. The state is the
    `vorticity`, the `divergence`, the `temperature` and the `surface_pressure`, and the wind `u`
    and `v` is computed from it. Advance it with `Simulation`.

    A component that is None is left out of the equations. Every input in `controls()` can be
    differentiated. Fields take any form that `Field.set` does, such as a function of
    `(lon, lat, sigma)`, or a `DataArray` on pressure levels. The model sees only the part of a
    field that the truncation resolves.

    Parameters
    ----------
    grid : GaussianGrid
        The grid, which must have `levels`.
    coriolis : SphericalCoriolis, optional
        The rotation. By default the sphere does not rotate.
    hyperdiffusion : Hyperdiffusion, optional
        Damping of the shortest waves of the wind and the temperature, along sigma surfaces.
    viscosity : Viscosity, optional
        Laplacian damping of the same fields.
    closure : closure or sequence of closures, optional
        Column physics, such as `HeldSuarez()`. A closure may have a `tendency` for "u", "v" and
        "temperature", diagnostics, fields of its own, `before_step`, `after_step` and
        `damping_rate`, but no mixing coefficients or fluxes.
    forcing : dict, optional
        For "u", "v" or "temperature", a `Relaxation`, a `Forcing`, or a sequence of them.
    timestepper : Leapfrog, default Leapfrog()
        The settings of the time step and its filter.
    orography : float, array, callable or xarray.DataArray, optional
        The height of the ground in m. By default the ground is flat.
    gravity : float, default 9.80616
        The gravitational acceleration in m s⁻².
    gas_constant : float, default 1004 * 2 / 7
        The gas constant of the air in J kg⁻¹ K⁻¹. It is not differentiated.
    heat_capacity : float, default 1004
        The specific heat at constant pressure in J kg⁻¹ K⁻¹. It is not differentiated.
    reference_temperature : float, default 300
        The temperature in K about which gravity waves are implicit. Keep it near the highest.
    pressure_levels : sequence of float, default ()
        Pressures in Pa. With them, `outputs()` also has `<name>_on_pressure` for the vorticity,
        the divergence, the temperature, `u`, `v` and `geopotential_height`.
    vorticity, divergence : float, array, callable or xarray.DataArray, default 0
        The initial values in s⁻¹. To start from a wind, call `set(u=..., v=...)`.
    temperature : float, array, callable or xarray.DataArray, default 288
        The initial temperature in K.
    surface_pressure : float, array, callable or xarray.DataArray, default 1e5
        The initial surface pressure in Pa. Over orography, give one that is in balance with it.
    time : float, default 0
        The time on the model's clock, in s. A run advances it.
    iteration : int, default 0
        The number of steps taken so far.
    run_id : str, optional
        An identifier that tells this run's files from those of other runs. By default it is random.
    epoch : optional
        The date of time 0, which `Simulation` sets from its `start_date`.
    spectra_before, spectra : Array, optional
        The state's coefficients at leapfrog's two time levels. The model maintains them.
    last_dt : float, default 0
        The length of the previous step in s, or 0 if there is none. The model maintains it.

    Raises
    ------
    TypeError
        If a component is of the wrong class.
    ValueError
        If the grid does not suit the model or a component, or if a value is out of range, is not
        finite or does not fit the grid.

    Examples
    --------
    >>> from undertow.kernels import CPU
    >>> from undertow.model import GaussianGrid, HeldSuarez, PrimitiveEquationModel
    >>> model = PrimitiveEquationModel(GaussianGrid(CPU(), 7, levels=4), closure=HeldSuarez())
    >>> model.temperature.to_xarray().dims
    ('sigma', 'lat', 'lon')
    """

    primary_field = "surface_pressure"
    density = 1.0  # `kinetic_energy` includes the mass
    _state_names = "vorticity", "divergence", "temperature", "surface_pressure"
    _max_phase_per_step = 1.0  # the fastest wind fills only a thin layer

    _: KW_ONLY
    closure: Any = ()
    forcing: Mapping[str, Any] = parts_by_key(lambda n: _UNITS.get(n, "1"), default_factory=dict)
    orography: FieldLike = parameter("m", "height of the ground", default=None)
    gravity: Number = parameter(
        "m s-2", "gravitational acceleration", POSITIVE, default=EARTH_GRAVITY
    )
    gas_constant: float = constant(default=1004 * 2 / 7)
    heat_capacity: float = constant(default=1004.0)
    reference_temperature: float = constant(default=300.0)
    pressure_levels: Sequence[float] = constant(default=())
    divergence: FieldLike = parameter("s-1", "divergence", default=0.0)
    temperature: FieldLike = parameter("K", "temperature", POSITIVE, default=288.0)
    surface_pressure: FieldLike = parameter(
        "Pa", "surface pressure", POSITIVE, default=REFERENCE_PRESSURE
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (grid := self.grid).vertical.name != "sigma":
            raise ValueError("PrimitiveEquationModel needs a grid with `levels`")
        for name in ("gas_constant", "heat_capacity", "reference_temperature"):
            if not (isinstance(value := getattr(self, name), Real) and 0 < float(value) < np.inf):
                raise ValueError(f"{name} must be a positive number, not {value!r}")
            setattr(self, name, float(value))
        if np.size(self.pressure_levels):
            self.pressure_levels = tuple(
                grid.at_pressures(self.pressure_levels).nodes()[0].tolist()
            )
        if self.orography is not None:
            self.orography = Field(grid.surface, values=in_units(self.orography, "orography", "m"))
        state = self._converted({name: getattr(self, name) for name in self._state_names})
        for name, values in state.items():
            setattr(
                self,
                name,
                Field(grid.surface if name == "surface_pressure" else grid, values=values),
            )
        self._allocate_spectra()
        self._place_physics()
        self._check_parameters()

    def _converted(self, values: Mapping[str, FieldLike]) -> dict[str, FieldLike]:
        """Return new values of the state with labelled data in the model's units and levels."""
        converted = {n: in_units(v, n, _UNITS[n]) if n in _UNITS else v for n, v in values.items()}
        if any(hasattr(value, "dims") for value in converted.values()):
            given = converted.get("surface_pressure", self.surface_pressure)
            if not (host_value(pressure := Field(self.grid.surface, values=given)) > 0).all():
                raise ValueError("surface_pressure must be positive")
            for name in converted.keys() - {"surface_pressure"}:
                converted[name] = on_sigma_levels(self.grid, converted[name], pressure)
        return converted

    def _place_physics(self) -> None:
        taken = *self._state_names, *_ON_PRESSURE, *SUPPLIED, "sigma", "orography"
        self.closure = placed_closures(self.closure, self.grid, taken)
        forced = dict.fromkeys(FORCED, self.field("temperature")) | prognostic_fields(*self.closure)
        self.forcing = placed_forcing(self.forcing, forced)
        parts = [*self.closure, *(term for terms in self.forcing.values() for term in terms)]
        for part in parts:
            for name in (*COEFFICIENTS, *FLUXES, "eddy_streamfunction", "at_surface"):
                if (value := member(part, name)) is not None and value is not False:
                    raise ValueError(
                        f"{type(part).__name__} has `{name}`, which only an ocean uses; in the "
                        "atmosphere, write the term as a `tendency`"
                    )
        if parts and not self.timestepper.robert:
            raise ValueError("leapfrog is unstable with column physics, unless `robert` is above 0")
        self._physics(TimeInterpolator())  # this checks what each closure applies to

    def state(self) -> dict[str, Field]:
        """Return the prognostic fields, including those of the closures, by name.

        Returns
        -------
        dict of str to Field
            The model's own fields, not copies.
        """
        return super().state() | prognostic_fields(*self.closure)

    def set(self, **values: FieldLike) -> None:
        """Overwrite the wind or some of the prognostic fields, and restart leapfrog.

        Parameters
        ----------
        **values : float, array, callable or xarray.DataArray
            New values of the fields in `state()`, or of `u` and `v` in m s⁻¹. A `DataArray` is
            converted from the units that it declares. If it has a dimension whose units are a
            pressure, it is interpolated to the levels over the new `surface_pressure`.

        Raises
        ------
        TypeError
            If a name is not one of those.
        ValueError
            If a value is invalid, or the wind is given together with its vorticity or divergence.
        """
        super().set(**self._converted(values))

    def outputs(self) -> dict[str, Parameter]:
        """Return the fields that can be written to a file or used in an objective.

        Returns
        -------
        dict of str to Parameter
            The state, `u`, `v`, `geopotential_height`, the closures' diagnostics, and any fields
            on pressure levels. The `value` of each that is not in the state is a function.
        """
        table = super().outputs() | diagnostic_outputs(self.closure, self._diagnostic)
        table["geopotential_height"] = Parameter(self._height, "m", "geopotential height")
        for name in _ON_PRESSURE if self.pressure_levels else ():
            _, units, meaning, *_ = table[name]
            compute = functools.partial(self._on_pressure, name)
            table[f"{name}_on_pressure"] = Parameter(compute, units, meaning)
        return table

    def default_outputs(self) -> list[str]:
        """Return the names of the state, the wind, and any fields on pressure levels."""
        on_pressure = [f"{name}_on_pressure" for name in _ON_PRESSURE if self.pressure_levels]
        return [*self.state(), "u", "v", *on_pressure]

    def _on_pressure(self, name: str) -> Field:
        target, is_height = self.grid.at_pressures(self.pressure_levels), name.endswith("height")
        return to_pressure_levels(
            target, self.field(name), self.surface_pressure, extrapolates=is_height
        )

    def _height(self) -> Field:
        grid = self.grid
        args = (out := grid.arch.zeros(grid.shape, grid.dtype)), self.temperature, self._column()
        launch(grid.arch, None, grid.surface.shape, integrate_geopotential, *args)
        ground = 0.0 if self.orography is None else truncated(grid, self.orography)
        return Field(grid, values=out / self.gravity + ground)

    def _diagnostic(self, name: str) -> Field:
        physics = self._physics(interpolator := TimeInterpolator())
        assert physics is not None
        interpolate_in_time(interpolator.at(self.time))
        return physics.diagnostic_field(name, float(self.time))

    def kinetic_energy(self) -> Array:
        """Return the kinetic energy per unit of area and of sigma.

        Returns
        -------
        Array
            `(u² + v²) / 2` times the surface pressure over gravity, in J m⁻².
        """
        u, v = self.wind()
        energy: Array = (u**2 + v**2) * self.surface_pressure * (0.5 / self.gravity)
        return energy

    def energy_weights(self) -> dict[str, Any]:
        """Return the weights of the dry total-energy norm of a small perturbation.

        Returns
        -------
        dict
            Those of `u`, `v`, the temperature and the surface pressure, about 300 K.
        """
        temperature, pressure = 300.0, host_value(self.surface_pressure).astype(float)
        return super().energy_weights() | {
            "temperature": self.heat_capacity / temperature,
            "surface_pressure": self.gas_constant * temperature / pressure**2,
        }

    def _column(self) -> Column:
        kappa = self.gas_constant / self.heat_capacity
        return build_column(self.grid, self.gas_constant, kappa, self.reference_temperature)

    def _physics(self, interpolator: TimeInterpolator) -> ColumnPhysics | None:
        if not (self.closure or self.forcing):
            return None
        kappa = self.gas_constant / self.heat_capacity
        return ColumnPhysics(
            self.grid, self.state(), self.closure, self.forcing, kappa, interpolator
        )

    def _computational_growth(self) -> float:
        physics = self._physics(interpolator := TimeInterpolator())
        interpolate_in_time(interpolator.at(self.time))
        return max(map(physics.closures.damping_rate, FORCED)) if physics else 0.0

    def stepper(self, max_dt: float) -> Stepper:
        """Build the function that takes one time step. `Simulation` calls this.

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
        grid: GaussianGrid = self.grid
        equations = PrimitiveEquations(
            grid,
            tuple(getattr(self, name) for name in self._state_names),
            Flow.zeros(grid),
            self._column(),
            self._coriolis_by_row(),
            self.gravity,
            self.orography,
            new_spectra(grid, 1),
            physics := self._physics(interpolator := TimeInterpolator()),
        )
        step = leapfrog_stepper(
            self, equations, self._damping(), interpolator, starts_by_midpoint=False
        )
        return physics.with_hooks(step, interpolator, self.note_write) if physics else step

    def _invalid_cells(self) -> dict[str, Mask]:
        is_frozen = host_value(self.temperature) <= 0
        return super()._invalid_cells() | {"the temperature is not positive": is_frozen}
