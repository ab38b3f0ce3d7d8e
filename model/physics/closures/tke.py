"""The turbulent-kinetic-energy closure of Gaspar, Grégoris and Lefevre (1990)."""

from __future__ import annotations

import math
from dataclasses import dataclass

from undertow.kernels import index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model.core.locations import W_FACE
from undertow.model.core.parameters import NOT_NEGATIVE, POSITIVE, constant, parameter, prognostic
from undertow.model.core.types import FieldLike, Number, State
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators import (
    at,
    is_interface,
    level_thickness,
    mean_x_c,
    mean_x_f,
    mean_y_c,
    mean_y_f,
    shear_squared,
)
from undertow.model.physics.protocol import diagnostic

_TINY = 2.23e-16  # s-2, the floor of the squared stratification and shear


@dataclass(frozen=True, kw_only=True)
class TKEMixing:
    """Vertical mixing from a prognostic turbulent kinetic energy, which makes a mixed layer.

    This is the closure of Gaspar, Grégoris and Lefevre (1990), as MITgcm's `ggl90` steps it with
    `mxlMaxFlag = 3`. Shear and convection make the energy `e`, and the viscosity is
    `c_k * l * sqrt(e)`, with a mixing length `l` that the stratification and the boundaries limit.
    It includes a background and mixes unstable water, so it replaces both `VerticalMixing` and
    `ConvectiveAdjustment`. Pass it as a `closure` of `HydrostaticModel`.

    Keep `alpha` large and levels a few metres thick if you need gradients over months. With
    `alpha = 1` and 1 m levels, they describe only tiny changes.

    Parameters
    ----------
    c_k : float, default 0.1
        The dimensionless constant of the viscosity.
    c_eps : float, default 0.7
        The dimensionless constant of the dissipation, which is `c_eps * e**1.5 / l`.
    alpha : float, default 30
        The diffusivity of the energy, as a multiple of the viscosity.
    surface_factor : float, default 3.75
        The energy at the surface, as a multiple of the wind stress over the density.
    background_viscosity : float, array, callable or xarray.DataArray, default 1e-4
        The least vertical viscosity, in m² s⁻¹.
    background_diffusivity : float, array, callable or xarray.DataArray, default 1e-5
        The least vertical diffusivity, in m² s⁻¹.
    max_diffusivity : float, default 100
        The greatest viscosity and diffusivity, in m² s⁻¹.
    min_tke, min_surface_tke : float, default 1e-7 and 1e-4
        The least energy below the surface and at it, in m² s⁻².
    min_length : float, default 0.01
        The mixing length at the surface and the floor, and the least dissipation length, in m.
    tke : float, array, callable or xarray.DataArray, default 0
        The initial energy on top faces, in m² s⁻². Less than `min_tke` counts as that.

    Raises
    ------
    ValueError
        If one of the least or greatest values is not positive.

    Examples
    --------
    >>> from undertow.model import TKEMixing
    >>> mixed_layer = TKEMixing(background_diffusivity=3e-6)
    """

    c_k: Number = parameter("1", "constant of the turbulent viscosity", NOT_NEGATIVE, default=0.1)
    c_eps: Number = parameter("1", "constant of the dissipation", NOT_NEGATIVE, default=0.7)
    alpha: Number = parameter("1", "diffusivity of TKE over viscosity", NOT_NEGATIVE, default=30.0)
    surface_factor: Number = parameter(
        "1", "surface TKE over the squared friction velocity", POSITIVE, default=3.75
    )
    background_viscosity: FieldLike = parameter(
        "m2 s-1", "background vertical viscosity", NOT_NEGATIVE, location=W_FACE, default=1e-4
    )
    background_diffusivity: FieldLike = parameter(
        "m2 s-1", "background vertical diffusivity", NOT_NEGATIVE, location=W_FACE, default=1e-5
    )
    max_diffusivity: float = constant(default=100.0)
    min_tke: float = constant(default=1e-7)
    min_surface_tke: float = constant(default=1e-4)
    min_length: float = constant(default=0.01)
    tke: FieldLike = prognostic("m2 s-2", "turbulent kinetic energy", W_FACE)

    def __post_init__(self) -> None:
        for name in ("max_diffusivity", "min_tke", "min_surface_tke", "min_length"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be positive, not {getattr(self, name)}")

    def _energy(self, k: int, j: int, i: int, state: State) -> Number:
        energy = state.tke[k, j, i]
        return self.min_tke if energy < self.min_tke else energy

    def _buoyancy_length(self, k: int, j: int, i: int, grid: LevelMetrics, state: State) -> Number:
        stratification = max(at(k, j, i, grid, state.stratification), _TINY)
        return math.sqrt(2 * self._energy(k, j, i, state) / stratification)

    @diagnostic("m", "mixing length as limited from above", W_FACE, scope="column")
    def downward_length(
        self, j: int, i: int, grid: LevelMetrics, state: State, out: KernelArray
    ) -> None:
        """Write the length that grows from the surface by no more than the distance."""
        length = self.min_length
        for k in range(1, out.shape[0]):
            farthest = length + level_thickness(k - 1, j, i, grid)
            out[k, j, i] = length = min(self._buoyancy_length(k, j, i, grid, state), farthest)

    @diagnostic("m", "mixing length", W_FACE, scope="column")
    def mixing_length(
        self, j: int, i: int, grid: LevelMetrics, state: State, out: KernelArray
    ) -> None:
        """Write the lesser of the downward length and the one that grows from the floor."""
        length = self.min_length
        for k in range(out.shape[0] - 1, 0, -1):
            farthest = length + level_thickness(k, j, i, grid)
            length = min(self._buoyancy_length(k, j, i, grid, state), farthest)
            length = length if grid.h_c[k, j, i] > 0 else 0
            out[k, j, i] = min(length, state.downward_length[k, j, i])

    @diagnostic("m2 s-1", "turbulent viscosity", W_FACE)
    def turbulent_viscosity(
        self, k: int, j: int, i: int, grid: LevelMetrics, state: State
    ) -> Number:
        """Return the viscosity before its limits, on a top face."""
        return self.c_k * state.mixing_length[k, j, i] * math.sqrt(self._energy(k, j, i, state))

    @diagnostic("s-2", "squared vertical shear", W_FACE)
    def squared_shear(self, k: int, j: int, i: int, grid: LevelMetrics, state: State) -> Number:
        """Return the squared shear on a top face."""
        return shear_squared(k, j, i, grid, state.u, state.v)

    def _prandtl_number(self, k: int, j: int, i: int, grid: LevelMetrics, state: State) -> Number:
        richardson = at(k, j, i, grid, state.stratification) / (
            state.squared_shear[k, j, i] + _TINY
        )
        return min(max(5 * richardson, 1), 10)

    def _limited(
        self, k: int, j: int, i: int, grid: LevelMetrics, value: Number, *least: Number
    ) -> Number:
        return max(min(value, self.max_diffusivity), at(k, j, i, grid, *least))

    def _at_least(
        self, k: int, j: int, i: int, grid: LevelMetrics, state: State, least: FieldLike
    ) -> Number:
        return max(state.turbulent_viscosity[k, j, i], at(k, j, i, grid, least))

    def vertical_viscosity(
        self, k: int, j: int, i: int, grid: LevelMetrics, state: State, name: str
    ) -> Number:
        """Return the viscosity above a point of `u` or `v`, as `name` says, in m² s⁻¹."""
        mean = mean_x_f if name == "u" else mean_y_f
        viscosity = mean(k, j, i, grid, self._at_least, state, self.background_diffusivity)
        return self._limited(k, j, i, grid, viscosity, mean, self.background_viscosity)

    def vertical_diffusivity(
        self, k: int, j: int, i: int, grid: LevelMetrics, state: State
    ) -> Number:
        """Return the diffusivity of the tracers on a top face, in m² s⁻¹."""
        diffusivity = state.turbulent_viscosity[k, j, i] / self._prandtl_number(
            k, j, i, grid, state
        )
        return self._limited(k, j, i, grid, diffusivity, self.background_diffusivity)

    def _conductance(self, k: int, j: int, i: int, grid: LevelMetrics, state: State) -> Number:
        """Return the diffusivity of the energy over a cell's thickness, at the cell's centre."""
        above, below = [
            self._at_least(face, j, i, grid, state, self.background_viscosity)
            for face in (k, k + 1)
        ]
        above, below = above if k > 0 else below, below if grid.h_c[k + 1, j, i] > 0 else above
        return self.alpha * 0.5 * (above + below) * grid.rh_c[k, j, i]

    def _row(
        self, k: int, j: int, i: int, grid: LevelMetrics, state: State, dt: Number
    ) -> tuple[Number, ...]:
        """Return a face's couplings to those above and below, its decay and its right side."""
        here, energy = (k, j, i, grid), self._energy(k, j, i, state)
        fractions = [
            min(grid.h_c[n, j, i] / level_thickness(n, j, i, grid), 0.5) for n in (k - 1, k)
        ]
        scale = dt / (grid.dz_f[k] * sum(fractions))
        above, below = [scale * self._conductance(n, j, i, grid, state) for n in (k - 1, k)]
        product = state.mixing_length[k, j, i] * state.downward_length[k, j, i]
        decay = dt * self.c_eps * math.sqrt(energy) / max(math.sqrt(product), self.min_length)
        damping = at(*here, state.stratification) / self._prandtl_number(*here, state)
        viscosity = self._at_least(*here, state, self.background_viscosity)
        return (
            above,
            below,
            decay,
            energy + dt * viscosity * (state.squared_shear[k, j, i] - damping),
        )

    def _surface_energy(self, j: int, i: int, grid: LevelMetrics, state: State) -> Number:
        stress = math.sqrt(
            mean_x_c(0, j, i, grid, state.taux) ** 2 + mean_y_c(0, j, i, grid, state.tauy) ** 2
        )
        return max(self.min_surface_tke, self.surface_factor * stress / state.reference_density)

    def after_step(self, grid: Grid, state: State, dt: Number) -> None:
        """Advance the energy by `dt`. Its production is explicit, and the rest is implicit."""
        ratios, offsets, *rows = (grid.arch.zeros(grid.shape, grid.dtype) for _ in range(6))
        system = tuple(rows), self, grid.metrics, state
        # Within the loop of `_eliminate`, this would take more registers than a GPU's thread has.
        launch(grid.arch, grid, "xyz", _assemble, *system, dt)
        launch(grid.arch, grid, "xy", _eliminate, ratios, offsets, *system)
        launch(grid.arch, grid, "xy", _substitute, state.tke, ratios, offsets, self.min_tke)


@kernel
def _assemble(
    rows: tuple[KernelArray, ...], closure: TKEMixing, grid: LevelMetrics, state: State, dt: Number
) -> None:
    """Write the row of the tridiagonal system for each face that is in the water."""
    k, j, i = index()
    if is_interface(k, j, i, grid):
        for row, value in zip(rows, closure._row(k, j, i, grid, state, dt), strict=True):
            row[k, j, i] = value


@kernel
def _eliminate(
    ratios: KernelArray,
    offsets: KernelArray,
    rows: tuple[KernelArray, ...],
    closure: TKEMixing,
    grid: LevelMetrics,
    state: State,
) -> None:
    """Write the energy on each face as `offset + ratio * (the energy on the face below)`."""
    j, i = index()
    ratio, offset = 0.0, closure._surface_energy(j, i, grid, state)
    offsets[0, j, i] = offset
    for k in range(1, ratios.shape[0]):
        above, below, decay, right = [row[k, j, i] for row in rows]
        pivot = 1 / (1 + decay + below + above * (1 - ratio))
        ratio, offset = below * pivot, (right + above * offset) * pivot
        if not is_interface(k, j, i, grid):
            ratio, offset = 0.0, closure.min_tke
        ratios[k, j, i], offsets[k, j, i] = ratio, offset


@kernel
def _substitute(tke: KernelArray, ratios: KernelArray, offsets: KernelArray, least: float) -> None:
    j, i = index()
    energy = least
    for k in range(tke.shape[0] - 1, -1, -1):
        energy = offsets[k, j, i] + ratios[k, j, i] * energy
        tke[k, j, i] = max(energy, least)
