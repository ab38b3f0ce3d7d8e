"""The tendencies of the hydrostatic model, assembled from its components as kernel launches.

A term is a tuple of an operator and its arguments. One kernel sums several terms, so that they need
no temporary arrays. `G` is a tendency, as in MITgcm and Oceananigans.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from undertow.kernels import Array, KernelParameters, index, kernel, launch
from undertow.kernels.extend import ArrayTree, Kernel, KernelArray
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.types import Number
from undertow.model.fields.time_series import TimeInterpolator
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import at, mean_x_c, mean_x_f, mean_y_c, mean_y_f, times
from undertow.model.operators.transports import Flow, integrate_continuity
from undertow.model.physics.advection.flux_divergence import advection
from undertow.model.physics.closures.convective_adjustment import convective_diffusivity
from undertow.model.physics.closures.diffusivity import horizontal_diffusion
from undertow.model.physics.closures.vertical_mixing import conductance
from undertow.model.physics.coriolis import Coriolis
from undertow.model.physics.forcing.base import ForcingContext, state_class, term_tendency
from undertow.model.physics.forcing.surface_flux import surface_flux_tendency
from undertow.model.physics.seawater.buoyancy import integrate_pressure
from undertow.model.solvers import tridiagonal

from . import momentum
from .configuration import HydrostaticConfiguration
from .momentum import Term


@kernel
def store_terms(out: KernelArray, grid: LevelMetrics, terms: Sequence[Term]) -> None:
    """Write the sum of the terms to `out`."""
    k, j, i = index()
    first, *others = [at(k, j, i, grid, *term) for term in terms]
    out[k, j, i] = sum(others, first)


@kernel
def add_terms(out: KernelArray, grid: LevelMetrics, terms: Sequence[Term]) -> None:
    """Add the sum of the terms to `out`."""
    k, j, i = index()
    out[k, j, i] = sum([at(k, j, i, grid, *term) for term in terms], out[k, j, i])


@kernel
def tabulate_coriolis(f: KernelArray, grid: LevelMetrics, coriolis: Coriolis) -> None:
    """Write the Coriolis parameter at the centre of each row to `f`."""
    f[index()] = coriolis.at(grid.y_c[index()])


def coriolis_table(grid: Grid, coriolis: Coriolis) -> Array:
    """Return the Coriolis parameter at the centre of each row, and of one halo row to the south."""
    f, rows = grid.arch.zeros(grid.shape[1], grid.dtype, 1), range(-1, grid.shape[1])
    launch(grid.arch, None, KernelParameters(rows), tabulate_coriolis, f, grid.metrics, coriolis)
    return f


def sum_terms(grid: Grid, terms: Sequence[Term], halo: int | tuple[int, ...] = 0) -> Array:
    """Return a new array that holds the sum of the terms in every cell."""
    out = grid.arch.zeros(grid.shape, grid.dtype, halo)
    launch(grid.arch, grid, "xyz", store_terms, out, grid.metrics, tuple(terms))
    return out


def integrate_columns(grid: Grid, integrate: Kernel, *args: ArrayTree) -> Array:
    """Launch a kernel that integrates each column, and return the array that it fills.

    The launch includes one halo cell to the west and south, which the momentum equations read.
    """
    out = grid.arch.zeros(grid.shape, grid.dtype, 1)
    columns = KernelParameters(*(range(-1, n) for n in grid.surface.shape))
    launch(grid.arch, None, columns, integrate, out, grid.metrics, *args)
    return out


class Equations:
    """The right-hand sides and the vertical mixing of a hydrostatic model, for one run.

    It copies what it needs and does not keep the model. Otherwise a `program` that uses it would
    see the model's clock change, and could not be replayed.
    """

    def __init__(self, model: HydrostaticConfiguration, interpolator: TimeInterpolator) -> None:
        grid = self._grid = model.grid
        metrics, vertical = grid.metrics, model.vertical_mixing
        self._state = model.state()
        self.fields = {name: field for name, field in self._state.items() if name != "eta"}
        self.rh = dict.fromkeys(self.fields, metrics.rh_c) | {"u": metrics.rh_u, "v": metrics.rh_v}
        self._tracers, self._seawater = tuple(model.tracers), model.buoyancy_model()
        self._scheme, self._walls, self._drag = model.advection, model.walls, model.drag
        self._viscosity, self._biharmonic = model.viscosity, model.biharmonic_viscosity
        self._diffusivity = model.horizontal_diffusivity
        self._convection = model.convection if self._seawater else None
        self._forcing = {
            n: tuple(map(interpolator.of, terms)) for n, terms in model.forcing.items()
        }
        self._surface_fluxes = _surface_flux_terms(model, interpolator)

        self._f = coriolis_table(grid, model.coriolis) if model.coriolis else None
        self._background_diffusivity = (
            [(vertical.diffusivity,)] if vertical and self._tracers else []
        )
        self._viscous_conductances = {
            n: self._conductances(self.rh[n], (vertical.viscosity,)) for n in "uv" if vertical
        }
        self._is_friction_explicit = bool(vertical and vertical.explicit_viscosity)

    def _conductances(self, rh: Array, *parts: Term) -> Array | None:
        return sum_terms(self._grid, [(conductance, rh, *parts)], (1, 0, 0)) if parts else None

    def tracer_conductances(self) -> Array | None:
        """Return the tracers' vertical diffusivity over the level spacing, if there is any."""
        terms: list[Term] = [*self._background_diffusivity]
        if self._convection:
            terms += [(convective_diffusivity, self._convection, self._seawater)]
        return self._conductances(self._grid.metrics.rh_c, *terms)

    def tendencies(self, time: Number) -> dict[str, Array]:
        """Return the explicit tendencies of `u`, `v` and the tracers by name, for the state now."""
        grid, u, v = self._grid, self.fields["u"], self.fields["v"]
        flow = Flow(u, v, integrate_columns(grid, integrate_continuity, Flow(u, v)))
        pressure = (
            integrate_columns(grid, integrate_pressure, self._seawater) if self._seawater else None
        )
        tendencies = {name: self._acceleration(name, flow, pressure) for name in "uv"}
        for name in self._tracers:
            terms: list[Term] = [(advection, self._scheme, flow, self.fields[name])]
            if diffusivity := self._diffusivity:
                terms += [(times, diffusivity.coefficient, horizontal_diffusion, self.fields[name])]
            tendencies[name] = sum_terms(grid, terms)
        for name, G in tendencies.items():
            self._add_forcing(name, G, time)
        return tendencies

    def _acceleration(self, name: str, flow: Flow, pressure: Array | None) -> Array:
        velocity, rh, axis = self.fields[name], self.rh[name], "uv".index(name)
        other, laplacian = flow[1 - axis], (momentum.laplacian_u, momentum.laplacian_v)[axis]
        terms: list[Term] = [((momentum.advection_u, momentum.advection_v)[axis], flow)]
        if self._f is not None:
            terms += [((momentum.coriolis_u, momentum.coriolis_v)[axis], other, self._f)]
        if pressure is not None:
            terms += [((momentum.pressure_u, momentum.pressure_v)[axis], pressure)]
        G = sum_terms(self._grid, terms)

        terms = []
        if self._biharmonic:
            terms += [(laplacian, self._friction_potential(velocity, laplacian), self._walls)]
        elif self._viscosity:
            terms += [(times, self._viscosity.coefficient, laplacian, velocity, self._walls)]
        if self._is_friction_explicit:
            terms += [(momentum.vertical_friction, velocity, rh, self._viscous_conductances[name])]
        if self._drag:
            across = (mean_x_f, mean_y_c) if name == "u" else (mean_y_f, mean_x_c)
            terms += [(momentum.bottom_drag, self._drag, velocity, rh, *across, other)]
        self._add(G, terms)
        return G

    def _friction_potential(self, velocity: Array, laplacian: Callable[..., Number]) -> Array:
        """Return the field whose Laplacian is the sum of the biharmonic and Laplacian friction."""
        assert self._biharmonic
        terms = [(times, -1, times, self._biharmonic.coefficient, laplacian, velocity, self._walls)]
        plain = [(times, self._viscosity.coefficient, velocity)] if self._viscosity else []
        field = sum_terms(self._grid, [*terms, *plain], self._grid.halo)
        fill_halos(self._grid, field)
        return field

    def _add_forcing(self, name: str, G: Array, time: Number) -> None:
        field, state_type = self.fields[name], state_class(tuple(self._state))
        locations = tuple(part.location for part in self._state.values())
        state = state_type(*self._state.values())
        context = ForcingContext(
            field, self.rh[name], field.location, time, state, locations, state_type
        )
        terms = [(term_tendency, term, context) for term in self._forcing.get(name, ())]
        at_the_surface = [term for term in terms if term[1].is_at_the_surface]
        self._add(G, [*self._surface_fluxes.get(name, ()), *at_the_surface], levels=1)
        self._add(G, [term for term in terms if not term[1].is_at_the_surface])

    def _add(self, G: Array, terms: Sequence[Term], levels: int | None = None) -> None:
        grid = self._grid
        cells = levels or grid.shape[0], *grid.surface.shape
        if terms:
            launch(grid.arch, None, cells, add_terms, G, grid.metrics, tuple(terms))

    def mix_vertically(self, tracer_conductances: Array | None, dt: Number) -> None:
        """Diffuse the tracers and any implicit friction in place, by one backward Euler step."""
        groups = [(self._tracers, tracer_conductances)]
        groups += [
            ((n,), c)
            for n, c in self._viscous_conductances.items()
            if not self._is_friction_explicit
        ]
        grid, arch = self._grid, self._grid.arch
        for names, conductances in groups:
            if conductances is None:
                continue
            pivots = arch.zeros(grid.shape, grid.dtype)
            system = self.rh[names[0]], conductances, dt
            launch(arch, grid, "xy", tridiagonal.eliminate, pivots, *system)
            for c in (self.fields[name] for name in names):
                work = arch.zeros(grid.shape, grid.dtype)
                launch(arch, grid, "xy", tridiagonal.substitute_down, work, c, pivots, *system)
                launch(arch, grid, "xy", tridiagonal.substitute_up, c, work, pivots, *system)


def _surface_flux_terms(
    model: HydrostaticConfiguration, interpolator: TimeInterpolator
) -> dict[str, list[Term]]:
    """Return the terms for the wind stress, heat flux and fresh-water flux, by field."""
    metrics, terms = model.grid.metrics, dict[str, list[Term]]()
    if model.wind_stress:
        wind = interpolator.of(model.wind_stress)
        terms["u"] = [(surface_flux_tendency, metrics.rh_u, wind.taux, model.density)]
        terms["v"] = [(surface_flux_tendency, metrics.rh_v, wind.tauy, model.density)]
    if model.heat_flux is not None:
        heat = (
            surface_flux_tendency,
            metrics.rh_c,
            interpolator.field(model.heat_flux),
            model.density,
        )
        terms["T"] = [(*heat, model.heat_capacity, -1)]
    if model.freshwater_flux is not None:
        # The volume stays the same, so the salt that evaporation would leave behind is added.
        fresh_water = surface_flux_tendency, metrics.rh_c, interpolator.field(model.freshwater_flux)
        terms["S"] = [(times, model.tracers["S"], *fresh_water)]
    return terms
