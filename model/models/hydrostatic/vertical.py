"""Vertical viscosity and diffusion, with the coefficients that a model's closures give."""

from __future__ import annotations

from collections.abc import Sequence

from undertow.kernels import Array, launch
from undertow.kernels.extend import KernelArray
from undertow.model.core.locations import W_FACE
from undertow.model.core.types import Number, State
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.models.closures import Closures
from undertow.model.models.terms import Term, on_interfaces, sum_terms, tabulate, total
from undertow.model.operators import delta_z_c, delta_z_f, mean_x_f, mean_y_f, times
from undertow.model.solvers import tridiagonal

#: Fields that share their conductances, with those.
Group = tuple[tuple[str, ...], Array]


def conductance(
    k: int, j: int, i: int, grid: LevelMetrics, rh: KernelArray, terms: Sequence[Term]
) -> Number:
    """Return the sum of some coefficients over the distance between levels, on a top face.

    It is 0 at the surface and the floor. `rh` is the reciprocal thickness of the cells.
    """
    return total(k, j, i, grid, terms) * (1 / grid.dz_f[k]) if k > 0 and rh[k, j, i] > 0 else 0


def explicit_diffusion(
    k: int,
    j: int,
    i: int,
    grid: LevelMetrics,
    c: KernelArray,
    rh: KernelArray,
    conductances: KernelArray,
) -> Number:
    """Return the tendency of a field by explicit vertical diffusion."""
    return delta_z_c(k, j, i, grid, times, conductances, delta_z_f, c) * rh[k, j, i]


def _role(name: str) -> str:
    return "vertical_viscosity" if name in ("u", "v") else "vertical_diffusivity"


class VerticalDiffusion:
    """The vertical mixing of `u`, `v` and the tracers, for one run."""

    def __init__(self, grid: Grid, closures: Closures, tracers: Sequence[str]) -> None:
        self._grid, self._closures = grid, closures
        metrics = grid.metrics
        self._rh = dict.fromkeys(tracers, metrics.rh_c) | {"u": metrics.rh_u, "v": metrics.rh_v}
        self._implicit_groups = closures.groups("vertical_diffusivity", tracers, is_explicit=False)
        self._implicit_groups += [
            (n,) for n in "uv" if closures.has(_role(n), n, is_explicit=False)
        ]
        explicit = [n for n in self._rh if closures.has(_role(n), n, is_explicit=True)]
        wanted = [(group[0], False) for group in self._implicit_groups] + [
            (n, True) for n in explicit
        ]
        self._steady: dict[tuple[str, bool], Array] = {}
        self._steady = {
            (name, is_explicit): self.conductances(None, name, is_explicit)
            for name, is_explicit in wanted
            if not closures.has(_role(name), name, is_explicit=is_explicit, is_steady=False)
        }
        self._steady_factors = {
            name: self._new_factors() for name, is_explicit in self._steady if not is_explicit
        }

    def conductances(self, state: State, name: str, is_explicit: bool) -> Array:
        """Return a field's explicit or implicit coefficient over the distance between levels."""
        if (name, is_explicit) in self._steady:
            return self._steady[name, is_explicit]
        closures, role = self._closures, _role(name)
        terms = closures.terms(role, state, name, is_explicit=is_explicit)
        if name in ("u", "v"):
            # A viscosity lies above centres, unless it is a number or is asked for by name.
            is_placed = [
                len(term) == 3 or (len(term) == 1 and not getattr(term[0], "ndim", 0))
                for term in terms
            ]
            at_centres = tuple(t for t, placed in zip(terms, is_placed, strict=True) if not placed)
            terms = [term for term, placed in zip(terms, is_placed, strict=True) if placed]
            if at_centres:
                viscosity = tabulate(self._grid, W_FACE, [(on_interfaces, at_centres)])
                terms.append((mean_x_f if name == "u" else mean_y_f, viscosity))
        return sum_terms(self._grid, [(conductance, self._rh[name], tuple(terms))], (1, 0, 0))

    def explicit_terms(self, state: State, name: str) -> list[Term]:
        """Return the term for the part of a field's mixing that is stepped explicitly, if any."""
        if not self._closures.has(_role(name), name, is_explicit=True):
            return []
        conductances = self.conductances(state, name, True)
        return [(explicit_diffusion, getattr(state, name), self._rh[name], conductances)]

    def implicit_groups(self, state: State) -> list[Group]:
        """Return what `mix` needs. Call it before the step changes the state."""
        return [
            (group, self.conductances(state, group[0], False)) for group in self._implicit_groups
        ]

    def set_step(self, dt: float, momentum_dt: float) -> None:
        """Factor the matrices that do not follow the state. Call it whenever the step changes."""
        for name, factors in self._steady_factors.items():
            system = self._system(name, self._steady[name, False], dt, momentum_dt)
            launch(self._grid.arch, self._grid, "xy", tridiagonal.eliminate, *factors, *system)

    def mix(self, state: State, groups: Sequence[Group], dt: Number, momentum_dt: Number) -> None:
        """Diffuse the fields in place, by one backward Euler step."""
        grid, arch = self._grid, self._grid.arch
        for names, conductances in groups:
            system = self._system(names[0], conductances, dt, momentum_dt)
            if (factors := self._steady_factors.get(names[0])) is None:
                factors = self._new_factors()
                launch(arch, grid, "xy", tridiagonal.eliminate, *factors, *system)
            pivots, ratios = factors
            for c in (getattr(state, name) for name in names):
                work = arch.zeros(grid.shape, grid.dtype)
                launch(arch, grid, "xy", tridiagonal.substitute_down, work, c, pivots, *system)
                launch(arch, grid, "xy", tridiagonal.substitute_up, c, work, ratios)

    def _new_factors(self) -> tuple[Array, Array]:
        grid = self._grid
        return grid.arch.zeros(grid.shape, grid.dtype), grid.arch.zeros(grid.shape, grid.dtype)

    def _system(
        self, name: str, conductances: Array, dt: Number, momentum_dt: Number
    ) -> tuple[Array, Array, Number]:
        return self._rh[name], conductances, momentum_dt if name in ("u", "v") else dt
