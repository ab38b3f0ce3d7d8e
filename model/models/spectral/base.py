"""What the spectral models share: two time levels of spectra, damping, and a derived wind."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from undertow.kernels import Array
from undertow.model.core.dates import Epoch
from undertow.model.core.detaching import detached, leaving_the_tape
from undertow.model.core.parameters import (
    Parameter,
    constant,
    host_value,
    parameter,
)
from undertow.model.core.types import FieldLike
from undertow.model.fields.field import Field
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.models.base import Model, new_run_id
from undertow.model.physics.closures.hyperdiffusion import Hyperdiffusion
from undertow.model.physics.closures.viscosity import Viscosity
from undertow.model.physics.coriolis import SphericalCoriolis
from undertow.model.timesteppers.leapfrog import Leapfrog
from undertow.model.transforms.spherical import new_spectra
from undertow.model.transforms.winds import compute_wind, curl_and_divergence

_TINY = 1e-100


@dataclass(eq=False, repr=False)
class SpectralModel(Model):
    """The base class of the spectral models, which document its arguments.

    A subclass declares its fields, and builds its `Equations`.
    """

    default_cfl = 0.65
    primary_field = "vorticity"
    has_new_fields = False  # the fields may hold a change that the spectra lack
    _state_names: ClassVar[tuple[str, ...]]  # the fields that have spectra
    # In radians. A faster oscillation grows under filtered leapfrog.
    _max_phase_per_step: ClassVar[float] = 0.8

    grid: GaussianGrid = constant()
    _: KW_ONLY
    coriolis: SphericalCoriolis | None = None
    hyperdiffusion: Hyperdiffusion | None = None
    viscosity: Viscosity | None = None
    timestepper: Leapfrog = constant(default=Leapfrog())
    vorticity: FieldLike = parameter("s-1", "relative vorticity", default=0.0)
    time: float = constant(default=0.0)
    iteration: int = constant(default=0)
    run_id: str = constant(default_factory=new_run_id)
    epoch: Epoch | None = constant(default=None)
    # The coefficients at leapfrog's two time levels, and the step between them.
    spectra_before: Any = constant(default=None)
    spectra: Any = constant(default=None)
    last_dt: float = constant(default=0.0)

    def __post_init__(self) -> None:
        if not isinstance(grid := self.grid, GaussianGrid):
            raise ValueError(f"{type(self).__name__} needs a GaussianGrid, not {grid!r}")
        self._check_components(
            coriolis=(SphericalCoriolis, None),
            hyperdiffusion=(Hyperdiffusion, None),
            timestepper=(Leapfrog,),
        )

    def _allocate_spectra(self) -> None:
        """Give the model its own spectra, once its state is made of fields."""
        grid, maps = self.grid, (getattr(self, name).shape[:-2] for name in self._state_names)
        zeros = new_spectra(grid, sum(map(math.prod, maps)))
        if self.spectra is None or self.spectra.layout != zeros.layout:
            self.spectra_before, self.spectra, self.last_dt = zeros, zeros, 0.0
        self.spectra_before = grid.arch.array(self.spectra_before, zeros.halo)
        self.spectra = grid.arch.array(self.spectra, zeros.halo)

    def state(self) -> dict[str, Field]:
        """Return the prognostic fields by name: `vorticity`, and any others that the model has.

        Returns
        -------
        dict of str to Field
            The model's own fields, not copies.
        """
        return {name: getattr(self, name) for name in self._state_names}

    def history(self) -> dict[str, Any]:
        """Return what leapfrog remembers of earlier steps, which a restart must save.

        Returns
        -------
        dict of str to Array or float
            `last_dt`, `spectra_before` and `spectra`.
        """
        return {name: getattr(self, name) for name in ("last_dt", "spectra_before", "spectra")}

    def outputs(self) -> dict[str, Parameter]:
        """Return the fields that can be written to a file or used in an objective.

        Returns
        -------
        dict of str to Parameter
            The state, `u` and `v`, with their units. The `value` of `u` and of `v` is a function
            that computes it.
        """
        return super().outputs() | {
            "u": Parameter(lambda: self.u, "m s-1", "eastward wind"),
            "v": Parameter(lambda: self.v, "m s-1", "northward wind"),
        }

    def controls(self) -> dict[str, Parameter]:
        """Return everything that `with_parameters` takes, and that an experiment can control.

        Returns
        -------
        dict of str to Parameter
            The `parameters()`, and the wind `u` and `v`.
        """
        outputs, wind = self.outputs(), zip("uv", self.wind(), strict=True)
        return self.parameters() | {name: outputs[name]._replace(value=f) for name, f in wind}

    def state_change(self, **changes: Array) -> dict[str, Array]:
        """Return the change of the vorticity and any divergence that makes a change in the wind.

        Parameters
        ----------
        **changes : Array
            The changes of `u`, of `v` or of both, in m s⁻¹.

        Returns
        -------
        dict of str to Array
            The changes in s⁻¹, by name.
        """
        wind = (changes[name] if name in changes else Field(self.grid) for name in "uv")
        return dict(zip(self._state_names, curl_and_divergence(self.grid, *wind), strict=False))

    def with_parameters(self, /, **values: FieldLike) -> Self:
        """Return an independent copy of the model, with some of its controls replaced.

        Parameters
        ----------
        **values
            The new values, by their names in `controls()`. For `u` or `v`, the change from the
            present wind is added to the copy's vorticity and divergence.

        Returns
        -------
        Model
            The copy, with the same clock and a new `run_id`.

        Raises
        ------
        TypeError
            If the model has no control of a given name.
        ValueError
            If a new value is invalid.
        """
        given = self._take_wind(values)
        copy = super().with_parameters(**values)
        if given:
            wind = dict(zip("uv", self.wind(), strict=True))
            changes = self.state_change(**{name: new - wind[name] for name, new in given.items()})
            for name, change in changes.items():
                (field := getattr(copy, name)).set(field + change)
        return copy

    def _take_wind(self, values: dict[str, FieldLike]) -> dict[str, Field]:
        """Remove `u` and `v` from some new values, and return those that were there as fields."""
        given = {name: Field(self.grid, values=values.pop(name)) for name in "uv" if name in values}
        for name, component in given.items():
            if not np.isfinite(host_value(component)).all():
                raise ValueError(f"{name} ({self.outputs()[name].meaning}) is NaN or infinite")
        return given

    def set(self, **values: FieldLike) -> None:
        """Overwrite the wind or some of the prognostic fields, and restart leapfrog.

        Use this to replace the state. A direct write to a field is instead added to both of
        leapfrog's time levels, which suits a small perturbation.

        Parameters
        ----------
        **values : float, array, callable or xarray.DataArray
            New values of the fields in `state()`, or of `u` and `v` in m s⁻¹, in any form that
            `Field.set` takes. A wind is converted to its vorticity and divergence, and the
            barotropic model drops the divergence. A component that is not given keeps its value.

        Raises
        ------
        TypeError
            If a name is not one of those.
        ValueError
            If a value is not finite or does not fit the grid, or if the wind is given together with
            its vorticity or divergence.
        """
        if unknown := values.keys() - (known := [*self.state(), *"uv"]):
            raise TypeError(f"`set` takes {', '.join(known)}, not {', '.join(sorted(unknown))}")
        if given := self._take_wind(values):
            if values.keys() & {"vorticity", "divergence"}:
                raise ValueError("set the wind, or its vorticity and divergence, but not both")
            wind = (given[name] if name in given else getattr(self, name) for name in "uv")
            values |= zip(self._state_names, curl_and_divergence(self.grid, *wind), strict=False)
        if values:
            super().set(**values)
            self.spectra_before[...] = self.spectra[...] = self.last_dt = 0.0

    def wind(self) -> tuple[Field, Field]:
        """Compute the wind from the vorticity and the divergence.

        Returns
        -------
        u, v : Field
            The eastward and northward wind in m s⁻¹. They are read-only: use `set` to change them.
        """
        u, v = (Field(self.grid, values=a) for a in compute_wind(self.grid, *self._wind_fields()))
        u.buffer.writable = v.buffer.writable = False
        return u, v

    @property
    def u(self) -> Field:
        """The eastward wind in m s⁻¹, as a read-only `Field` computed from the state."""
        return self.wind()[0]

    @property
    def v(self) -> Field:
        """The northward wind in m s⁻¹, as a read-only `Field` computed from the state."""
        return self.wind()[1]

    def _wind_fields(self) -> list[Field]:
        """Return the vorticity, and the divergence if the model has one."""
        return [getattr(self, name) for name in self._state_names[:2]]

    def relief(self) -> dict[str, Parameter]:
        """Return the topography, which is saved with the model's results.

        Returns
        -------
        dict of str to Parameter
            The `orography` in m as it was given, or nothing if the ground is flat.
        """
        return {name: p for name, p in self.parameters().items() if name == "orography"}

    @leaving_the_tape("max_stable_dt")
    def max_stable_dt(self) -> float:
        """Estimate the longest time step that the current wind, rotation and relaxation allow.

        Gravity waves are implicit. They limit the step only if a single layer is somewhere more
        than twice `depth` thick, and then severely.

        Returns
        -------
        float
            The time step in s.
        """
        grid, wavenumber = self.grid, self.grid.truncation / self.grid.radius
        wind = compute_wind(grid, *detached(self._wind_fields()))
        speed = np.hypot(*map(host_value, wind)).max()
        rotation_rate = abs(host_value(self.coriolis.rotation_rate)) if self.coriolis else 0
        frequency = rotation_rate + max(rotation_rate, speed * wavenumber)
        growth = 2 * self._computational_growth() / max(self.timestepper.robert, _TINY)
        return float(1 / max(frequency / self._max_phase_per_step, growth, _TINY))

    def _computational_growth(self) -> float:
        """Return the rate at which leapfrog's computational mode would grow without the filter."""
        raise NotImplementedError

    def _coriolis_by_row(self) -> Array:
        grid = self.grid
        sines = grid.arch.array((2 * np.sin(np.radians(grid.nodes()[-2]))).astype(grid.dtype))
        f: Array = sines * (self.coriolis.rotation_rate if self.coriolis else 0.0)
        return f

    def _damping(self) -> Array:
        """Return the damping rate of each harmonic in s⁻¹, from viscosity and hyperdiffusion."""
        grid, k2 = self.grid, -self.grid.harmonics.laplacian
        rate: Array = k2 * (self.viscosity.coefficient if self.viscosity else 0.0)
        if part := self.hyperdiffusion:
            n = grid.harmonics.degree.to_numpy()
            relative_rates = (n * (n + 1) / (grid.truncation * (grid.truncation + 1))) ** part.power
            rate += grid.arch.array(np.minimum(relative_rates, 1)) / part.time
        return rate

    def note_write(self) -> None:
        """Make the next step add any change in the fields to the spectra."""
        self.has_new_fields = True
