"""A model's parts, put together as the launches of its right-hand sides.

A term is a tuple of an operator and its arguments. The terms of one launch are added in one kernel.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from undertow.kernels import Array, KernelParameters, index, kernel, launch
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
from undertow.model.physics.forcing.base import ForcingContext, state_class, term_tendency
from undertow.model.physics.forcing.surface_flux import surface_input
from undertow.model.physics.seawater.buoyancy import integrate_pressure
from undertow.model.solvers import tridiagonal

from . import momentum
from .configuration import HydrostaticConfiguration


@kernel
def store_terms(out: Any, grid: LevelMetrics, terms: Any) -> None:
    k, j, i = index()
    first, *others = [at(k, j, i, grid, *term) for term in terms]
    out[k, j, i] = sum(others, first)


@kernel
def add_terms(out: Any, grid: LevelMetrics, terms: Any) -> None:
    k, j, i = index()
    out[k, j, i] = sum([at(k, j, i, grid, *term) for term in terms], out[k, j, i])


@kernel
def tabulate_coriolis(f: Any, grid: LevelMetrics, rotation: Any) -> None:
    f[index()] = rotation.at(grid.y_c[index()])


def coriolis_table(grid: Grid, rotation: Any) -> Array:
    """`f` at the centres of the rows, and of the row to their south."""
    f, rows = grid.arch.zeros(grid.shape[1], grid.dtype, 1), range(-1, grid.shape[1])
    launch(grid.arch, None, KernelParameters(rows), tabulate_coriolis, f, grid.metrics, rotation)
    return f


def computed(grid: Grid, terms: Sequence[Any], halo: Any = 0) -> Array:
    out = grid.arch.zeros(grid.shape, grid.dtype, halo)
    launch(grid.arch, grid, "xyz", store_terms, out, grid.metrics, tuple(terms))
    return out


def over_columns(grid: Grid, k: Any, *args: Any) -> Array:
    """The momentum equations need these a cell to the west and south too."""
    out = grid.arch.zeros(grid.shape, grid.dtype, 1)
    columns = KernelParameters(*(range(-1, n) for n in grid.surface.shape))
    launch(grid.arch, None, columns, k, out, grid.metrics, *args)
    return out


class Equations:
    """Made for one run. It holds no model, so that a program sees no clock change."""

    def __init__(self, model: HydrostaticConfiguration, present: TimeInterpolator) -> None:
        grid = self._grid = model.grid
        metrics, vertical = grid.metrics, model.vertical_mixing
        self._state = model.state()
        self.fields = {name: field for name, field in self._state.items() if name != "eta"}
        self.rh = dict.fromkeys(self.fields, metrics.rh_c) | {"u": metrics.rh_u, "v": metrics.rh_v}
        self._tracers, self._water = tuple(model.tracers), model.water()
        self._scheme, self._walls, self._drag = model.advection, model.walls, model.drag
        self._viscosity, self._biharmonic = model.viscosity, model.biharmonic_viscosity
        self._diffusivity = model.horizontal_diffusivity
        self._convection = model.convection if self._water else None
        self._forcing = {n: tuple(map(present.of, terms)) for n, terms in model.forcing.items()}
        self._inputs = _surface_inputs(model, present)

        self._f = coriolis_table(grid, model.coriolis) if model.coriolis else None
        self._background = [(vertical.diffusivity,)] if vertical and self._tracers else []
        self._friction = {n: self._conductances(n, (vertical.viscosity,)) for n in "uv" if vertical}
        self._is_friction_explicit = bool(vertical and vertical.explicit_viscosity)

    def _conductances(self, name: str, *parts: Any) -> Array | None:
        rh = self.rh.get(name, self._grid.metrics.rh_c)
        return computed(self._grid, [(conductance, rh, *parts)], (1, 0, 0)) if parts else None

    def tracer_conductances(self) -> Array | None:
        convective = convective_diffusivity, self._convection, self._water
        return self._conductances("", *self._background, *[convective] * bool(self._convection))

    def tendencies(self, time: Number) -> dict[str, Array]:
        grid, u, v = self._grid, self.fields["u"], self.fields["v"]
        flow = Flow(u, v, over_columns(grid, integrate_continuity, Flow(u, v)))
        pressure = over_columns(grid, integrate_pressure, self._water) if self._water else None
        found = {name: self._acceleration(name, flow, pressure) for name in "uv"}
        for name in self._tracers:
            terms: list[Any] = [(advection, self._scheme, flow, self.fields[name])]
            if diffusivity := self._diffusivity:
                terms += [(times, diffusivity.coefficient, horizontal_diffusion, self.fields[name])]
            found[name] = computed(grid, terms)
        for name, G in found.items():
            self._force(name, G, time)
        return found

    def _acceleration(self, name: str, flow: Flow, pressure: Array | None) -> Array:
        velocity, rh, axis = self.fields[name], self.rh[name], "uv".index(name)
        other, laplacian = flow[1 - axis], (momentum.laplacian_u, momentum.laplacian_v)[axis]
        terms: list[Any] = [((momentum.advection_u, momentum.advection_v)[axis], flow)]
        if self._f is not None:
            terms += [((momentum.coriolis_u, momentum.coriolis_v)[axis], other, self._f)]
        if pressure is not None:
            terms += [((momentum.pressure_u, momentum.pressure_v)[axis], pressure)]
        G = computed(self._grid, terms)

        terms = []
        if self._biharmonic:
            terms += [(laplacian, self._to_smooth(velocity, laplacian), self._walls)]
        elif self._viscosity:
            terms += [(times, self._viscosity.coefficient, laplacian, velocity, self._walls)]
        if self._is_friction_explicit:
            terms += [(momentum.vertical_friction, velocity, rh, self._friction[name])]
        if self._drag:
            across = (mean_x_f, mean_y_c) if name == "u" else (mean_y_f, mean_x_c)
            terms += [(momentum.bottom_drag, self._drag, velocity, rh, *across, other)]
        self._add(G, terms)
        return G

    def _to_smooth(self, velocity: Array, laplacian: Any) -> Array:
        """The field whose Laplacian is both kinds of friction at once."""
        assert self._biharmonic
        terms = [(times, -1, times, self._biharmonic.coefficient, laplacian, velocity, self._walls)]
        plain = [(times, self._viscosity.coefficient, velocity)] if self._viscosity else []
        field = computed(self._grid, [*terms, *plain], self._grid.halo)
        fill_halos(self._grid, field)
        return field

    def _force(self, name: str, G: Array, time: Number) -> None:
        field, point = self.fields[name], state_class(tuple(self._state))
        locations = tuple(part.location for part in self._state.values())
        state = point(*self._state.values())
        forced = ForcingContext(field, self.rh[name], field.location, time, state, locations, point)
        terms = [(term_tendency, term, forced) for term in self._forcing.get(name, ())]
        at_the_surface = [term for term in terms if term[1].is_at_the_surface]
        self._add(G, [*self._inputs.get(name, ()), *at_the_surface], levels=1)
        self._add(G, [term for term in terms if not term[1].is_at_the_surface])

    def _add(self, G: Array, terms: Sequence[Any], levels: int | None = None) -> None:
        grid = self._grid
        cells = levels or grid.shape[0], *grid.surface.shape
        if terms:
            launch(grid.arch, None, cells, add_terms, G, grid.metrics, tuple(terms))

    def mix_vertically(self, of_tracers: Array | None, dt: Number) -> None:
        groups = [(self._tracers, of_tracers)]
        groups += [((n,), c) for n, c in self._friction.items() if not self._is_friction_explicit]
        grid, arch = self._grid, self._grid.arch
        for names, conductances in groups:
            if conductances is None:
                continue
            pivots, system = (
                arch.zeros(grid.shape, grid.dtype),
                (self.rh[names[0]], conductances, dt),
            )
            launch(arch, grid, "xy", tridiagonal.eliminate, pivots, *system)
            for c in (self.fields[name] for name in names):
                work = arch.zeros(grid.shape, grid.dtype)
                launch(arch, grid, "xy", tridiagonal.substitute_down, work, c, pivots, *system)
                launch(arch, grid, "xy", tridiagonal.substitute_up, c, work, pivots, *system)


def _surface_inputs(
    model: HydrostaticConfiguration, present: TimeInterpolator
) -> dict[str, list[Any]]:
    """The terms for the wind, heat and fresh water."""
    metrics, terms = model.grid.metrics, dict[str, list[Any]]()
    if model.wind_stress:
        wind = present.of(model.wind_stress)
        terms["u"] = [(surface_input, metrics.rh_u, wind.taux, model.density)]
        terms["v"] = [(surface_input, metrics.rh_v, wind.tauy, model.density)]
    if model.heat_flux is not None:
        heat = surface_input, metrics.rh_c, present.field(model.heat_flux), model.density
        terms["T"] = [(*heat, model.heat_capacity, -1)]
    if model.freshwater_flux is not None:
        # The volume stays the same, so the salt that evaporation would leave behind is added.
        water = surface_input, metrics.rh_c, present.field(model.freshwater_flux)
        terms["S"] = [(times, model.tracers["S"], *water)]
    return terms
