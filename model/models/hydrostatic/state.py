"""Building the `state` that the hydrostatic model's equations and closures read in a step."""

from __future__ import annotations

from typing import NamedTuple

from undertow.kernels import Array, KernelParameters, index, kernel, launch
from undertow.kernels.extend import ArrayTree, Kernel, KernelArray
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.locations import W_FACE
from undertow.model.core.types import Number, State
from undertow.model.fields.time_series import TimeInterpolator
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.models.closures import Closures
from undertow.model.models.terms import tabulate
from undertow.model.operators.transports import Flow, integrate_continuity
from undertow.model.physics.coriolis import Coriolis
from undertow.model.physics.seawater.buoyancy import compute_buoyancy, weigh_columns

from .configuration import HydrostaticConfiguration

#: What the state holds besides the prognostic fields and the closures' diagnostics.
SUPPLIED = """time w buoyancy stratification coriolis taux tauy heat_flux freshwater_flux gravity
reference_density heat_capacity""".split()
_PRESSURE_ITERATIONS = 10  # each gains a factor of about 50 in the deepest ocean


@kernel
def tabulate_coriolis(f: KernelArray, grid: LevelMetrics, coriolis: Coriolis) -> None:
    """Write the Coriolis parameter at the centre of each row to `f`."""
    f[index()] = coriolis.at(grid.y_c[index()])


def coriolis_table(grid: Grid, coriolis: Coriolis) -> Array:
    """Return the Coriolis parameter at the centre of each row, and of one halo row on each side."""
    f, rows = grid.arch.zeros(grid.shape[1], grid.dtype, 1), range(-1, grid.shape[1] + 1)
    launch(grid.arch, None, KernelParameters(rows), tabulate_coriolis, f, grid.metrics, coriolis)
    return f


def integrate_columns(grid: Grid, integrate: Kernel, *args: ArrayTree) -> Array:
    """Launch a kernel that integrates each column, and return the array that it fills.

    The launch includes one halo cell to the west and south, which the momentum equations read.
    """
    out = grid.arch.zeros(grid.shape, grid.dtype, 1)
    columns = KernelParameters(*(range(-1, n) for n in grid.surface.shape))
    launch(grid.arch, None, columns, integrate, out, grid.metrics, *args)
    return out


def upward_velocity(k: int, j: int, i: int, grid: LevelMetrics, upward: KernelArray) -> Number:
    """Return `w` on a top face, given the upward transport through it."""
    return upward[k, j, i] / grid.area_c[j]


class StepState(NamedTuple):
    """The closures' `state`, with the flow and the buoyancy that the equations need besides."""

    state: State
    flow: Flow
    buoyancy: Array | None


class StateBuilder:
    """The source of the state for each step of one run. It does not keep the model."""

    def __init__(self, model: HydrostaticConfiguration, interpolator: TimeInterpolator) -> None:
        grid = self._grid = model.grid
        stepped, wind = ("u", "v", *model.tracers), interpolator.of(model.wind_stress)
        self.closures = Closures(
            grid, model.state(), stepped, model.closures(), model.forcing, interpolator
        )
        self.coriolis = coriolis_table(grid, model.coriolis) if model.coriolis else None
        self.seawater = model.seawater()
        fluxes = {
            name: interpolator.field(getattr(model, name))
            for name in ("heat_flux", "freshwater_flux")
        }
        self._supplied = {
            **dict.fromkeys(SUPPLIED),
            **{name: 0.0 if flux is None else flux for name, flux in fluxes.items()},
            "taux": wind.taux if wind else 0.0,
            "tauy": wind.tauy if wind else 0.0,
            "coriolis": grid.arch.zeros(grid.shape[1], grid.dtype, 1)
            if self.coriolis is None
            else self.coriolis,
            "gravity": model.gravity,
            "reference_density": model.density,
            "heat_capacity": model.heat_capacity,
        }
        if model.last_dt == 0 and self.seawater and self.seawater.pressure is not None:
            self.seawater.pressure[...] = 0.0
            for _ in range(_PRESSURE_ITERATIONS):
                self.update_pressure(self.buoyancy()[0])

    def prognostic(self, time: Number) -> State:
        """Return the state without what is computed from it, as `before_step` sees it."""
        return self.closures.state(self._supplied | {"time": time})

    def buoyancy(self) -> tuple[Array, Array]:
        """Return the buoyancy and the stratification, with their halos filled."""
        grid = self._grid
        both = [grid.arch.zeros(grid.shape, grid.dtype, grid.halo) for _ in range(2)]
        if self.seawater:
            # The two share the density of the lower level only if it is compared at its own place.
            is_shared = self.seawater.compared_at == "below"
            for outputs in [both] if is_shared else [(both[0], None), (None, both[1])]:
                launch(
                    grid.arch, grid, "xyz", compute_buoyancy, *outputs, grid.metrics, self.seawater
                )
            for field in both:
                fill_halos(grid, field)
        return both[0], both[1]

    def at(self, time: Number) -> StepState:
        """Return the state with all that the model computes, but not the closures' diagnostics."""
        grid, (buoyancy, stratification) = self._grid, self.buoyancy()
        state = self.prognostic(time)
        upward = integrate_columns(grid, integrate_continuity, Flow(state.u, state.v))
        w = tabulate(grid, W_FACE, [(upward_velocity, upward)])
        computed = {"time": time, "w": w, "buoyancy": buoyancy, "stratification": stratification}
        state = self.closures.state(self._supplied | computed)
        return StepState(state, Flow(state.u, state.v, upward), buoyancy if self.seawater else None)

    def update_pressure(self, buoyancy: Array | None) -> None:
        """Update the pressure in the equation of state, if it follows the water's weight."""
        if self.seawater and self.seawater.pressure is not None:
            grid = self._grid
            args = self.seawater.pressure, grid.metrics, buoyancy, self.seawater
            launch(grid.arch, grid, "xy", weigh_columns, *args)
