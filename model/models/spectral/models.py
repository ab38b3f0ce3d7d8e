"""`BarotropicModel` and `SpectralShallowWaterModel`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from undertow.kernels import Array
from undertow.model.core.constants import EARTH_GRAVITY
from undertow.model.core.detaching import detached, leaving_the_tape
from undertow.model.core.parameters import (
    POSITIVE,
    Parameter,
    constant,
    host_value,
    parameter,
    parts_by_key,
)
from undertow.model.fields.field import Field
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.models.base import Model, as_forcing_mapping, new_run_id
from undertow.model.physics.closures.hyperdiffusion import Hyperdiffusion
from undertow.model.physics.closures.viscosity import Viscosity
from undertow.model.physics.coriolis import SphericalCoriolis
from undertow.model.physics.forcing.relaxation import Relaxation
from undertow.model.timesteppers.leapfrog import Leapfrog
from undertow.model.timesteppers.stepper import Stepper
from undertow.model.transforms.spherical import from_spectral, new_spectra, to_spectral
from undertow.model.transforms.winds import compute_wind, curl_and_divergence

from . import stepping

_RADIANS_A_STEP = 0.8  # the most that the filtered leapfrog can take
_TINY = 1e-100
_UNITS = {"u": "m s-1", "v": "m s-1", "vorticity": "s-1", "divergence": "s-1", "eta": "m"}


@dataclass(eq=False, repr=False)
class SpectralModel(Model):
    """What the two share. `forcing` maps `u`, `v` or a field of the state to a `Relaxation`."""

    default_cfl = 0.65
    primary_field = "vorticity"
    _state_names: ClassVar[tuple[str, ...]]

    grid: GaussianGrid = constant()
    _: KW_ONLY
    coriolis: SphericalCoriolis | None = None
    hyperdiffusion: Hyperdiffusion | None = None
    viscosity: Viscosity | None = None
    forcing: Mapping[str, Any] = parts_by_key(_UNITS.__getitem__, default_factory=dict)
    timestepper: Leapfrog = constant(default=Leapfrog())
    depth: Any = parameter("m", "resting depth of the layer", POSITIVE, default=8500.0)
    density: Any = parameter("kg m-3", "density of the layer", POSITIVE, default=1.2)
    vorticity: Any = parameter("s-1", "relative vorticity", default=0.0)
    time: float = constant(default=0.0)
    iteration: int = constant(default=0)
    run_id: str = constant(default_factory=new_run_id)
    # Leapfrog's two times, and the step between them.
    spectra_before: Any = constant(default=None)
    spectra: Any = constant(default=None)
    last_dt: float = constant(default=0.0)

    def __post_init__(self) -> None:
        if not isinstance(grid := self.grid, GaussianGrid):
            raise ValueError(f"{type(self).__name__} needs a GaussianGrid, not {grid!r}")
        self._require_parts(
            coriolis=(SphericalCoriolis, None),
            hyperdiffusion=(Hyperdiffusion, None),
            timestepper=(Leapfrog,),
        )
        for name in self._state_names:
            setattr(self, name, Field(grid, values=getattr(self, name)))
        blank = new_spectra(grid, len(self._state_names))
        if self.spectra is None or self.spectra.layout != blank.layout:
            self.spectra_before, self.spectra, self.last_dt = blank, blank, 0.0
        self.spectra_before = grid.arch.array(self.spectra_before, blank.halo)
        self.spectra = grid.arch.array(self.spectra, blank.halo)
        self.forcing = {
            n: self._relaxing(n, r) for n, r in as_forcing_mapping(self.forcing).items()
        }
        self._require_physical_values()

    def _relaxing(self, name: str, given: Any) -> tuple[Relaxation]:
        if name not in (known := ("u", "v", *self._state_names)):
            raise ValueError(f"there is no `{name}` to force; the model has {', '.join(known)}")
        part = given[0] if isinstance(given, tuple | list) and len(given) == 1 else given
        if not isinstance(part, Relaxation):
            raise TypeError(f"a forcing of {name} must be one Relaxation(...), not {given!r}")
        if not self.timestepper.robert:
            raise ValueError("leapfrog is unstable with relaxation, unless `robert` is above 0")
        return (part.on(self.grid),)

    def state(self) -> dict[str, Field]:
        return {name: getattr(self, name) for name in self._state_names}

    def history(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("last_dt", "spectra_before", "spectra")}

    def outputs(self) -> dict[str, Parameter]:
        return super().outputs() | {
            "u": Parameter(lambda: self.u, "m s-1", "eastward wind"),
            "v": Parameter(lambda: self.v, "m s-1", "northward wind"),
        }

    def set(self, **values: Any) -> None:
        """Set any of the `state()`, or the wind as `u` and `v`. Leapfrog then starts afresh."""
        if unknown := values.keys() - (known := self.outputs()).keys():
            raise TypeError(f"`set` takes {', '.join(known)}, not {', '.join(sorted(unknown))}")
        if given := {n: Field(self.grid, values=values.pop(n)) for n in "uv" if n in values}:
            if values.keys() - {"eta"}:
                raise ValueError("set the wind, or its vorticity and divergence, but not both")
            for name, component in given.items():
                if not np.isfinite(host_value(component)).all():
                    raise ValueError(f"{name} ({known[name].meaning}) is NaN or infinite")
            wind = (given[name] if name in given else getattr(self, name) for name in "uv")
            values |= zip(self._state_names, curl_and_divergence(self.grid, *wind), strict=False)
        if values:
            super().set(**values)
            self.spectra_before[...] = self.spectra[...] = self.last_dt = 0.0

    def wind(self) -> tuple[Field, Field]:
        """`u` and `v`, from the vorticity and the divergence. They are read-only; use `set`."""
        u, v = compute_wind(self.grid, [*self.state().values()])
        u.buffer.writable = v.buffer.writable = False
        return u, v

    @property
    def u(self) -> Field:
        return self.wind()[0]

    @property
    def v(self) -> Field:
        return self.wind()[1]

    def free_surface(self) -> dict[str, Any]:
        """If there is one: the `gravity`, the `depth`, and the `orography` as it is truncated."""
        return {}

    def thickness(self) -> Any:
        return self.depth

    def kinetic_energy(self) -> Array:
        u, v = self.wind()
        energy: Array = (u**2 + v**2) * (0.5 * self.thickness())
        return energy

    def eastward_transport(self, rows: range, column: int) -> Array:
        """The volume flux, in m3 s-1, through the western edges of some cells of one column."""
        grid, cells = self.grid, slice(rows.start, rows.stop)
        flux, widths = self.u * self.thickness(), grid.radius * np.radians(np.diff(grid.edges(0)))
        total: Array = ((flux[cells, column - 1] + flux[cells, column]) * widths[cells] / 2).sum()
        return total

    @leaving_the_tape("max_stable_dt")
    def max_stable_dt(self) -> float:
        """The longest step, in seconds, that the present flow, rotation and relaxation allow."""
        grid, wavenumber = self.grid, self.grid.truncation / self.grid.radius
        speed = np.hypot(
            *map(host_value, compute_wind(grid, detached([*self.state().values()])))
        ).max()
        rotation_rate = abs(host_value(self.coriolis.rotation_rate)) if self.coriolis else 0
        turning = (rotation_rate + max(rotation_rate, speed * wavenumber)) / _RADIANS_A_STEP
        # Only the filter holds leapfrog's second solution down. That grows at the rate of any
        # relaxation, and at the frequency of the waves on what a layer has beyond twice `depth`.
        growth = max((host_value(part.rate).max() for (part,) in self.forcing.values()), default=0)
        if surface := self.free_surface():
            excess = max(host_value(self.thickness()).max() - 2 * host_value(self.depth), 0)
            growth = max(growth, wavenumber * np.sqrt(host_value(surface["gravity"]) * excess))
        return float(1 / max(turning, 2 * growth / max(self.timestepper.robert, _TINY), _TINY))

    def stepper(self, longest: float) -> Stepper:
        if (least := float(host_value(self.thickness()).min())) <= 0:
            raise ValueError(f"`depth + eta - orography` falls to {least:.4g} m; raise `depth`")
        return stepping.stepper(self)


@dataclass(eq=False, repr=False)
class BarotropicModel(SpectralModel):
    """A flow without divergence over the whole sphere. Its state is the `vorticity`.

    A part left out is absent. `depth` and `density` only scale its energy and transport.
    """

    _state_names = ("vorticity",)


@dataclass(eq=False, repr=False)
class SpectralShallowWaterModel(SpectralModel):
    """One layer over the whole sphere. Its state is the `vorticity`, the `divergence` and `eta`.

    A part left out is absent. The layer is `depth + eta - orography` thick, and the model sees the
    orography as far as its truncation does.
    """

    _state_names = "vorticity", "divergence", "eta"

    _: KW_ONLY
    orography: Any = parameter("m", "height of the ground", default=None)
    gravity: Any = parameter("m s-2", "gravitational acceleration", POSITIVE, default=EARTH_GRAVITY)
    divergence: Any = parameter("s-1", "divergence", default=0.0)
    eta: Any = parameter("m", "height of the surface", default=0.0)

    def __post_init__(self) -> None:
        if self.orography is not None and isinstance(self.grid, GaussianGrid):
            self.orography = Field(self.grid, values=self.orography)
        super().__post_init__()

    def relief(self) -> dict[str, Parameter]:
        return {name: p for name, p in self.parameters().items() if name == "orography"}

    def free_surface(self) -> dict[str, Any]:
        ground = self.orography
        smooth = None if ground is None else from_spectral(self.grid, to_spectral(ground))
        return {"gravity": self.gravity, "depth": self.depth, "orography": smooth}

    def thickness(self) -> Any:
        ground = self.free_surface()["orography"]
        return self.depth + self.eta - (0.0 if ground is None else ground)

    def _faults(self) -> dict[str, NDArray[np.bool_]]:
        is_dry = host_value(self.thickness()) <= 0
        return super()._faults() | {"the surface is below the ground": is_dry}
