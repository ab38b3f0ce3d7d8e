"""The models of one layer over the whole sphere: barotropic and shallow water."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from undertow.kernels import Array
from undertow.model.core.constants import EARTH_GRAVITY
from undertow.model.core.parameters import (
    POSITIVE,
    host_value,
    parameter,
    parts_by_key,
)
from undertow.model.core.types import FieldLike, Mask, Number
from undertow.model.fields.field import Field
from undertow.model.fields.placement import place_inputs
from undertow.model.fields.time_series import TimeInterpolator
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.models.base import as_forcing_mapping
from undertow.model.physics.forcing.relaxation import Relaxation
from undertow.model.timesteppers.stepper import Stepper
from undertow.model.transforms.spherical import truncated

from .base import SpectralModel
from .layer_equations import LayerEquations, StepParameters
from .stepping import leapfrog_stepper

_UNITS = {"u": "m s-1", "v": "m s-1", "vorticity": "s-1", "divergence": "s-1", "eta": "m"}


@dataclass(eq=False, repr=False)
class LayerModel(SpectralModel):
    """The base class of `BarotropicModel` and `SpectralShallowWaterModel`.

    Those classes document its arguments.
    """

    _: KW_ONLY
    forcing: Mapping[str, Any] = parts_by_key(_UNITS.__getitem__, default_factory=dict)
    depth: Number = parameter("m", "resting depth of the layer", POSITIVE, default=8500.0)
    density: Number = parameter("kg m-3", "density of the layer", POSITIVE, default=1.2)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.grid.z_faces:
            raise ValueError(f"{type(self).__name__} has one layer, so its grid takes no `levels`")
        for name in self._state_names:
            setattr(self, name, Field(self.grid, values=getattr(self, name)))
        self._allocate_spectra()
        self.forcing = {
            n: self._checked_relaxation(n, r) for n, r in as_forcing_mapping(self.forcing).items()
        }
        self._check_parameters()

    def _checked_relaxation(self, name: str, given: object) -> tuple[Relaxation]:
        """Check the forcing that was given for one field, and put it on the grid."""
        if name not in (known := ("u", "v", *self._state_names)):
            raise ValueError(f"there is no `{name}` to force; the model has {', '.join(known)}")
        part = given[0] if isinstance(given, tuple | list) and len(given) == 1 else given
        if not isinstance(part, Relaxation):
            raise TypeError(f"a forcing of {name} must be one Relaxation(...), not {given!r}")
        if not self.timestepper.robert:
            raise ValueError("leapfrog is unstable with relaxation, unless `robert` is above 0")
        return (place_inputs(part, self.grid),)

    def free_surface(self) -> dict[str, Any]:
        """Return the parameters that govern the free surface.

        Returns
        -------
        dict
            `gravity`, `depth` and `orography`, or nothing in the barotropic model.
        """
        return {}

    def thickness(self) -> Number | Array:
        """Return the thickness of the layer.

        Returns
        -------
        float
            The thickness in m, which is `depth` in a model without a free surface.
        """
        return self.depth

    def kinetic_energy(self) -> Array:
        """Return the kinetic energy per unit area, divided by the density.

        Returns
        -------
        Array
            `(u² + v²) / 2` times the thickness in each cell, in m³ s⁻².
        """
        u, v = self.wind()
        energy: Array = (u**2 + v**2) * (0.5 * self.thickness())
        return energy

    def eastward_transport(self, rows: range, column: int) -> Array:
        """Return the eastward volume transport through a north-south section.

        Parameters
        ----------
        rows : range
            The rows `j` that the section spans.
        column : int
            The column `i` along whose western edges the section runs.

        Returns
        -------
        Array
            The transport over the whole depth in m³ s⁻¹, as a scalar that can be differentiated.
        """
        grid, cells = self.grid, slice(rows.start, rows.stop)
        flux, widths = self.u * self.thickness(), grid.radius * np.radians(np.diff(grid.edges(0)))
        total: Array = ((flux[cells, column - 1] + flux[cells, column]) * widths[cells] / 2).sum()
        return total

    def _computational_growth(self) -> float:
        # It grows at the rate of any relaxation, and at the frequency of gravity waves on the
        # thickness beyond twice `depth`.
        growth = max((host_value(part.rate).max() for (part,) in self.forcing.values()), default=0)
        if surface := self.free_surface():
            wavenumber = self.grid.truncation / self.grid.radius
            excess = max(host_value(self.thickness()).max() - 2 * host_value(self.depth), 0)
            growth = max(growth, wavenumber * np.sqrt(host_value(surface["gravity"]) * excess))
        return float(growth)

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
        if (thinnest := float(host_value(self.thickness()).min())) <= 0:
            raise ValueError(
                f"the thickness `depth + eta - orography` must be positive, but it falls to "
                f"{thinnest:.4g} m; raise `depth`"
            )
        interpolator = TimeInterpolator()
        relaxations = {name: interpolator.of(part) for name, (part,) in self.forcing.items()}
        in_order = tuple(map(relaxations.get, ("u", "v", *self._state_names)))
        params = StepParameters(self._coriolis_by_row(), in_order, **self.free_surface())
        equations = LayerEquations.of(self.grid, [*self.state().values()], params)
        return leapfrog_stepper(
            self, equations, self._damping(), interpolator, starts_by_midpoint=True
        )


@dataclass(eq=False, repr=False)
class BarotropicModel(LayerModel):
    """A non-divergent flow over the whole sphere, solved in spherical harmonics.

    Choose it for Rossby waves, jets and two-dimensional turbulence. It has no gravity waves and no
    orography: for those, use `SpectralShallowWaterModel`. The state is the `vorticity`, from which
    the wind `u` and `v` is computed. Advance it with `Simulation`.

    A component that is None is left out of the equations. Every input in `parameters()` can be
    differentiated, and the gradient with respect to a model has the same structure as the model.
    Fields take any form that `Field.set` does, such as a function of `(lon, lat)` in degrees, but
    the model sees only the part of a field that the truncation resolves.

    Parameters
    ----------
    grid : GaussianGrid
        The grid, which sets the truncation and the radius.
    coriolis : SphericalCoriolis, optional
        The rotation. By default the sphere does not rotate.
    hyperdiffusion : Hyperdiffusion, optional
        Damping of the shortest waves, which most nonlinear runs need.
    viscosity : Viscosity, optional
        Laplacian damping of the vorticity.
    forcing : dict of str to Relaxation, optional
        At most one relaxation for each of "u", "v" and "vorticity".
    timestepper : Leapfrog, default Leapfrog()
        The settings of the time step and its filter.
    depth : float, default 8500
        The thickness of the layer in m. It only scales the energy and the transport.
    density : float, default 1.2
        The density of the layer in kg m⁻³. It does not affect the flow, and only scales the energy.
    vorticity : float, array, callable or xarray.DataArray, default 0
        The initial relative vorticity in s⁻¹. To start from a wind, call `set(u=..., v=...)`.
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

    Notes
    -----
    With the relative vorticity `zeta`, the equation is::

        d(zeta)/dt = -div((zeta + f) u) + relaxation - damping

    The manual's page "Spectral equations" gives the discrete form.

    Examples
    --------
    >>> from undertow.kernels import CPU
    >>> from undertow.model import BarotropicModel, GaussianGrid, Hyperdiffusion, SphericalCoriolis
    >>> grid = GaussianGrid(CPU(), truncation=21)
    >>> model = BarotropicModel(grid, coriolis=SphericalCoriolis(), hyperdiffusion=Hyperdiffusion())
    >>> list(model.outputs())
    ['vorticity', 'u', 'v']
    """

    _state_names = ("vorticity",)


@dataclass(eq=False, repr=False)
class SpectralShallowWaterModel(LayerModel):
    """One layer with a free surface over the whole sphere, solved in spherical harmonics.

    Choose it for a global atmosphere with gravity waves or mountains. `BarotropicModel` is cheaper
    and has neither. For an ocean with coasts, use `ShallowWaterModel`. The state is the
    `vorticity`, the `divergence` and `eta`, from which the wind `u` and `v` is computed. Advance it
    with `Simulation`.

    A component that is None is left out of the equations. Every input in `parameters()` can be
    differentiated, and the gradient with respect to a model has the same structure as the model.
    Fields take any form that `Field.set` does, such as a function of `(lon, lat)` in degrees, but
    the model sees only the part of a field that the truncation resolves.

    Parameters
    ----------
    grid : GaussianGrid
        The grid, which sets the truncation and the radius.
    coriolis : SphericalCoriolis, optional
        The rotation. By default the sphere does not rotate.
    hyperdiffusion : Hyperdiffusion, optional
        Damping of the shortest waves, which most nonlinear runs need.
    viscosity : Viscosity, optional
        Laplacian damping of the vorticity, the divergence and `eta`.
    forcing : dict of str to Relaxation, optional
        At most one relaxation for each of "u", "v", "vorticity", "divergence" and "eta".
    timestepper : Leapfrog, default Leapfrog()
        The settings of the time step and its filter.
    depth : float, default 8500
        The resting depth in m. Gravity waves are implicit about this depth, so make it the mean
        thickness of the layer, with `eta` near 0.
    density : float, default 1.2
        The density of the layer in kg m⁻³. It does not affect the flow, and only scales the energy.
    vorticity : float, array, callable or xarray.DataArray, default 0
        The initial relative vorticity in s⁻¹. To start from a wind, call `set(u=..., v=...)`.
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
    orography : float, array, callable or xarray.DataArray, optional
        The height of the ground in m. By default the ground is flat.
    gravity : float, default 9.80616
        The gravitational acceleration in m s⁻².
    divergence : float, array, callable or xarray.DataArray, default 0
        The initial divergence of the wind in s⁻¹.
    eta : float, array, callable or xarray.DataArray, default 0
        The initial height of the surface above its resting level, in m.

    Raises
    ------
    TypeError
        If a component is of the wrong class.
    ValueError
        If the grid does not suit the model or a component, or if a value is out of range, is not
        finite or does not fit the grid.

    Notes
    -----
    With the vorticity `zeta`, the divergence `D`, the kinetic energy `K = |u|² / 2` and the
    thickness `h = depth + eta - orography`, the equations without relaxation and damping are::

        d(zeta)/dt = -div((zeta + f) u)
        dD/dt = curl((zeta + f) u) - laplacian(K + g eta)
        d(eta)/dt = -div(h u)

    The thickness must stay positive. The manual's page "Spectral equations" gives the discrete
    form.

    Examples
    --------
    >>> from undertow.kernels import CPU
    >>> from undertow.model import GaussianGrid, SpectralShallowWaterModel, SphericalCoriolis
    >>> grid = GaussianGrid(CPU(), truncation=21)
    >>> model = SpectralShallowWaterModel(grid, depth=5960, coriolis=SphericalCoriolis())
    >>> list(model.state())
    ['vorticity', 'divergence', 'eta']
    """

    _state_names = "vorticity", "divergence", "eta"

    _: KW_ONLY
    orography: FieldLike = parameter("m", "height of the ground", default=None)
    gravity: Number = parameter(
        "m s-2", "gravitational acceleration", POSITIVE, default=EARTH_GRAVITY
    )
    divergence: FieldLike = parameter("s-1", "divergence", default=0.0)
    eta: FieldLike = parameter("m", "height of the surface", default=0.0)

    def __post_init__(self) -> None:
        if self.orography is not None and isinstance(self.grid, GaussianGrid):
            self.orography = Field(self.grid, values=self.orography)
        super().__post_init__()

    def free_surface(self) -> dict[str, Any]:
        """Return the parameters that govern the free surface.

        Returns
        -------
        dict
            `gravity`, `depth` and `orography`, which is None if the ground is flat.
        """
        return {"gravity": self.gravity, "depth": self.depth, "orography": self.orography}

    def thickness(self) -> Number | Array:
        """Return the thickness of the layer.

        Returns
        -------
        Array
            `depth + eta - orography` in m, with the truncated orography.
        """
        top = self.depth + self.eta
        return top if self.orography is None else top - truncated(self.grid, self.orography)

    def energy_weights(self) -> dict[str, Any]:
        """Return the weights of the energy norm of a small perturbation.

        Returns
        -------
        dict
            1 for `u` and for `v`, and `gravity / depth` for `eta`.
        """
        return super().energy_weights() | {"eta": host_value(self.gravity) / host_value(self.depth)}

    def _invalid_cells(self) -> dict[str, Mask]:
        is_dry = host_value(self.thickness()) <= 0
        return super()._invalid_cells() | {"the surface is below the ground": is_dry}
