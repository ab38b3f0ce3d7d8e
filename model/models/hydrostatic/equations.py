"""The tendencies of the hydrostatic model, assembled from its components as kernel launches.

`G` is a tendency, as in MITgcm and Oceananigans.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from undertow.kernels import Array
from undertow.model.core.locations import CENTER, U_FACE, V_FACE
from undertow.model.core.types import Number, State
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.models.terms import Term, add_to, on_interfaces, sum_terms, tabulate, total
from undertow.model.operators import (
    delta_x_c,
    delta_y_c,
    delta_z_c,
    mean_x_c,
    mean_x_f,
    mean_y_c,
    mean_y_f,
    times,
)
from undertow.model.operators.transports import Flow
from undertow.model.physics.advection.flux_divergence import advection
from undertow.model.physics.closures.diffusivity import horizontal_diffusion
from undertow.model.physics.forcing.surface_flux import surface_flux_tendency
from undertow.model.physics.protocol import FLUXES
from undertow.model.physics.seawater.buoyancy import integrate_pressure

from . import momentum
from .configuration import HydrostaticConfiguration
from .state import StateBuilder, integrate_columns
from .vertical import VerticalDiffusion


def _flux_x(k: int, j: int, i: int, grid: LevelMetrics, terms: Sequence[Term]) -> Number:
    h = grid.h_u[k, j, i]
    return total(k, j, i, grid, terms) * h if h > 0 else 0


def _flux_y(k: int, j: int, i: int, grid: LevelMetrics, terms: Sequence[Term]) -> Number:
    h = grid.h_v[k, j, i]
    return total(k, j, i, grid, terms) * h * grid.dx_f[j] if h > 0 else 0


def flux_convergence(
    k: int, j: int, i: int, grid: LevelMetrics, fluxes: Sequence[Sequence[Term]]
) -> Number:
    """Return the tendency from the closures' fluxes along x, y and z, which stop at boundaries."""
    here, (along_x, along_y, along_z) = (k, j, i, grid), fluxes
    sideways = grid.dy * delta_x_c(*here, _flux_x, along_x) + delta_y_c(*here, _flux_y, along_y)
    outflow = sideways * (1 / grid.area_c[j]) + delta_z_c(*here, on_interfaces, along_z)
    return -outflow * grid.rh_c[k, j, i]


class Equations:
    """The right-hand sides of a hydrostatic model, for one run.

    It copies what it needs and does not keep the model. Otherwise a `program` that uses it would
    see the model's clock change, and could not be replayed.
    """

    def __init__(self, model: HydrostaticConfiguration, states: StateBuilder) -> None:
        self._grid, self._closures = model.grid, states.closures
        self._tracers, self._own = (
            tuple(model.tracers),
            tuple(model.tendencies)[2 + len(model.tracers) :],
        )
        self._scheme, self._drag = model.advection, model.drag
        self._friction = momentum.Friction(model.walls, model.numerics.viscous_thickness)
        self._f = None if model.coriolis_scheme else states.coriolis
        self._has_wind = model.wind_stress is not None
        self._has_heat_flux = model.heat_flux is not None
        self._has_freshwater_flux = model.freshwater_flux is not None
        self.vertical = VerticalDiffusion(self._grid, self._closures, self._tracers)

    def tendencies(self, state: State, flow: Flow, buoyancy: Array | None) -> dict[str, Array]:
        """Return the explicit tendency of each stepped field by name, apart from its forcing."""
        grid, closures = self._grid, self._closures
        pressure = (
            None if buoyancy is None else integrate_columns(grid, integrate_pressure, buoyancy)
        )
        tendencies = {name: self._acceleration(name, state, flow, pressure) for name in "uv"}
        for name in self._tracers:
            c = getattr(state, name)
            terms: list[Term] = [(advection, self._scheme, flow, c)]
            if closures.has("horizontal_diffusivity", name):
                diffusivity = closures.coefficient("horizontal_diffusivity", state, name, CENTER)
                terms += [(horizontal_diffusion, c, diffusivity)]
            tendencies[name] = G = sum_terms(grid, terms)
            fluxes = tuple(tuple(closures.terms(flux, state, name)) for flux in FLUXES)
            terms = [(flux_convergence, fluxes)] if any(fluxes) else []
            terms += self.vertical.explicit_terms(state, name)
            add_to(G, grid, [*terms, *closures.terms("tendency", state, name)])
        for name in self._own:
            tendencies[name] = G = grid.arch.zeros(getattr(state, name).shape, grid.dtype)
            add_to(G, grid, closures.terms("tendency", state, name))
        return tendencies

    def _acceleration(self, name: str, state: State, flow: Flow, pressure: Array | None) -> Array:
        grid, axis = self._grid, "uv".index(name)
        velocity, other = flow[axis], flow[1 - axis]
        terms: list[Term] = [((momentum.advection_u, momentum.advection_v)[axis], flow)]
        if self._f is not None:
            terms += [((momentum.coriolis_u, momentum.coriolis_v)[axis], other, self._f)]
        if pressure is not None:
            terms += [((momentum.pressure_u, momentum.pressure_v)[axis], pressure)]
        G = sum_terms(grid, terms)

        terms = self._horizontal_friction(name, state) + self.vertical.explicit_terms(state, name)
        if self._drag:
            rh = (grid.metrics.rh_u, grid.metrics.rh_v)[axis]
            across = (mean_x_f, mean_y_c) if name == "u" else (mean_y_f, mean_x_c)
            terms += [(momentum.bottom_drag, self._drag, velocity, rh, *across, other)]
        add_to(G, grid, [*terms, *self._closures.terms("tendency", state, name)])
        return G

    def _horizontal_friction(self, name: str, state: State) -> list[Term]:
        closures, velocity, options = self._closures, getattr(state, name), self._friction
        laplacian: Callable[..., Number] = (
            momentum.laplacian_u if name == "u" else momentum.laplacian_v
        )
        terms: list[Term] = []
        inside: list[Term] = []  # what a second Laplacian acts on
        is_biharmonic = closures.has("biharmonic_viscosity", name)
        if is_biharmonic:
            viscosity = closures.coefficient("biharmonic_viscosity", state, name, CENTER)
            mean = mean_x_f if name == "u" else mean_y_f
            inside += [
                (momentum.biharmonic_potential, mean, viscosity, laplacian, velocity, options)
            ]
        if closures.has("horizontal_viscosity", name):
            viscosity = closures.coefficient("horizontal_viscosity", state, name, CENTER)
            if getattr(viscosity, "ndim", 0):
                terms += [(laplacian, velocity, options, viscosity)]
            elif is_biharmonic:  # so that one Laplacian serves both
                inside += [(times, viscosity, velocity)]
            else:
                terms += [(times, viscosity, laplacian, velocity, options)]
        if inside:
            potential = tabulate(self._grid, U_FACE if name == "u" else V_FACE, inside)
            terms += [(laplacian, potential, options)]
        return terms

    def is_forced(self, name: str, state: State) -> bool:
        """Return whether `add_forcing` would add anything for a field."""
        return bool(self._surface_fluxes(name, state)) or self._closures.has("forcing", name)

    def add_forcing(self, G: Array, name: str, state: State) -> None:
        """Add the surface fluxes and the `forcing` of a field to its tendency."""
        at_surface = self._closures.terms("forcing", state, name, is_at_surface=True)
        add_to(G, self._grid, [*self._surface_fluxes(name, state), *at_surface], levels=1)
        add_to(G, self._grid, self._closures.terms("forcing", state, name, is_at_surface=False))

    def _surface_fluxes(self, name: str, state: State) -> list[Term]:
        metrics, density = self._grid.metrics, state.reference_density
        if name == "u" and self._has_wind:
            return [(surface_flux_tendency, metrics.rh_u, state.taux, density)]
        if name == "v" and self._has_wind:
            return [(surface_flux_tendency, metrics.rh_v, state.tauy, density)]
        if name == "T" and self._has_heat_flux:
            flux = surface_flux_tendency, metrics.rh_c, state.heat_flux
            return [(*flux, density, state.heat_capacity, -1)]
        if name == "S" and self._has_freshwater_flux:
            # The volume stays the same, so the salt that evaporation would leave behind is added.
            return [(times, state.S, surface_flux_tendency, metrics.rh_c, state.freshwater_flux)]
        return []
