"""The stability limit of Adams-Bashforth, from the model's fastest oscillation and damping."""

from __future__ import annotations

import numpy as np

from undertow.model.core.locations import CENTER, U_FACE, V_FACE
from undertow.model.core.parameters import host_value
from undertow.model.core.types import Floats, Number, State
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.models.closures import Closures
from undertow.model.models.terms import sum_terms
from undertow.model.physics.drag import LinearDrag

from .configuration import HydrostaticConfiguration
from .free_surface import SplitExplicitFreeSurface
from .state import StateBuilder
from .vertical import VerticalDiffusion

# With the default offset, an oscillation grows if a step advances it by more radians than this.
_MAX_PHASE_PER_STEP = 0.5
_LOCATIONS = {"u": U_FACE, "v": V_FACE}


def max_stable_dt(
    model: HydrostaticConfiguration, states: StateBuilder, state: State, acceleration: float
) -> float:
    """Return an estimate of the longest stable time step in s, ignoring advection.

    Momentum takes a step that is shorter by the factor `acceleration`.
    """
    grid, closures = model.grid, states.closures
    f = host_value(state.coriolis if states.coriolis is None else states.coriolis)[:, None]
    waves = (
        _squared_wave_speed(model, state, is_sharp=acceleration > 1) * grid.wavenumbers_squared()
    )
    frequency = np.sqrt((f / acceleration) ** 2 + waves / acceleration)
    vertical = VerticalDiffusion(grid, closures, tuple(model.tracers))
    damping = [
        (_damping_rate(model, closures, vertical, state, name) + closures.damping_rate(name))
        / (acceleration if name in _LOCATIONS else 1)
        for name in model.tendencies
    ]
    rates = [
        grid.greatest(frequency, grid.surface.is_wet()) / _MAX_PHASE_PER_STEP,
        max(damping) * (1 + model.ab2_offset),
    ]
    if model.coriolis_scheme:
        # The scheme extrapolates the Coriolis force, which uses up part of friction's limit.
        friction = max(damping[:2]) * (1 + model.ab2_offset)
        turning = grid.greatest(np.abs(f) * grid.surface.is_wet()) / acceleration
        rates.append(
            friction / 2 + np.sqrt(friction**2 / 4 + (0.5 + model.ab2_offset) * turning**2)
        )
    if isinstance(model.free_surface, SplitExplicitFreeSurface):
        gravity = host_value(model.gravity) / acceleration
        rates.append(1 / model.free_surface.max_stable_dt(grid, gravity))
    return float(1 / max(*rates, 1e-300))


def _thin_face_wavenumber(k: int, j: int, i: int, grid: LevelMetrics, name: str) -> Number:
    """Return the squared wavenumber that friction sees at a thin face between thick cells.

    It is the diagonal of the Laplacian, with the second-order correction from the faces in line.
    """
    h, rh = (grid.h_u, grid.rh_u) if name == "u" else (grid.h_v, grid.rh_v)
    (dj, di), spacings = ((0, 1) if name == "u" else (1, 0)), (grid.dy, grid.dx_c[j])
    behind, ahead = grid.h_c[k, j - dj, i - di], grid.h_c[k, j, i]
    coupling = behind**2 * rh[k, j - dj, i - di] + ahead**2 * rh[k, j + dj, i + di]
    along = (behind + ahead) * rh[k, j, i] + coupling / (behind + ahead)
    is_thin = 0 < h[k, j, i] < max(behind, ahead)
    return along / spacings[di] ** 2 + 4 / spacings[dj] ** 2 if is_thin else 0


def _damping_rate(
    model: HydrostaticConfiguration,
    closures: Closures,
    vertical: VerticalDiffusion,
    state: State,
    name: str,
) -> float:
    """Return the highest rate at which explicit mixing and linear drag damp a field, in s⁻¹."""
    if name not in _LOCATIONS and name not in model.tracers:
        return 0.0
    grid, is_velocity = model.grid, name in _LOCATIONS

    def coefficient(role: str) -> Floats | float:
        if not closures.has(role, name):
            return 0.0
        return host_value(closures.coefficient(role, state, name, CENTER))

    k2 = grid.wavenumbers_squared()
    if is_velocity:
        # A channel one cell wide has no waves across it, but its no-slip walls still damp the flow.
        widths = grid.metrics.dy, float(grid.whole.metrics.dx_c.to_numpy().min())
        for axis, width in enumerate(widths, 1):
            is_narrow = grid.shape[axis] == 1 and not grid.is_periodic(axis)
            k2 = k2 + (4 / width**2 if is_narrow and model.walls == "no-slip" else 0)
        if model.numerics.viscous_thickness == "center":
            thin = sum_terms(grid, [(_thin_face_wavenumber, name)])
            k2 = np.maximum(k2, host_value(thin))
        sideways = k2 * (
            coefficient("horizontal_viscosity") + coefficient("biharmonic_viscosity") * k2
        )
    else:
        sideways = k2 * coefficient("horizontal_diffusivity")
    rate = grid.greatest(sideways, grid.surface.is_wet())

    role = "vertical_viscosity" if is_velocity else "vertical_diffusivity"
    has_drag, is_mixed = (
        is_velocity and isinstance(model.drag, LinearDrag),
        closures.has(role, name, is_explicit=True),
    )
    if not (has_drag or is_mixed):
        return rate
    h = grid.thicknesses(_LOCATIONS.get(name, CENTER))
    speed = np.zeros(grid.shape)  # in m s-1; a rate is a speed over a cell's thickness
    if is_mixed:
        conductances = host_value(vertical.conductances(state, name, True))
        speed += 2 * (conductances + np.roll(conductances, -1, axis=0))
    if has_drag and model.drag:
        speed += host_value(model.drag.coefficient) * (np.append(h[1:], 0 * h[:1], axis=0) == 0)
    return rate + grid.greatest(speed[h > 0] / h[h > 0])


def _squared_wave_speed(model: HydrostaticConfiguration, state: State, is_sharp: bool) -> Floats:
    """Return a bound for the first baroclinic mode in each column, which is exact for two layers.

    The plain bound is the sum of the squared speeds of all the modes, and leaves room for the flow.
    An accelerated run lives close to its limit, so it takes the root of the sum of their squares.
    """
    grid = model.grid
    z, floor = grid.metrics.z_f.to_numpy()[:, None, None], grid.thicknesses().sum(axis=0)
    jumps = host_value(state.stratification) * grid.metrics.dz_f.to_numpy()[:, None, None]
    # These are the traces of the operator of the vertical modes, and of its square.
    above, below = -z * np.maximum(jumps, 0), np.maximum(floor + z, 0) / np.maximum(floor, 1e-300)
    if not is_sharp:
        return np.asarray((above * below).sum(axis=0))
    shallower = np.cumsum(-z * above, axis=0) + z * above
    off_diagonal = 2 * shallower * np.maximum(jumps, 0) * below**2
    return np.asarray(np.sqrt(((above * below) ** 2 + off_diagonal).sum(axis=0)))
