"""The stability limit of Adams-Bashforth, from the model's fastest oscillation and damping."""

from __future__ import annotations

from typing import Any

import numpy as np

from undertow.model.core.locations import U_FACE, V_FACE
from undertow.model.core.parameters import host_value, parameters_of, with_parameters
from undertow.model.core.types import Floats
from undertow.model.physics.closures.biharmonic_viscosity import BiharmonicViscosity
from undertow.model.physics.closures.diffusivity import Diffusivity
from undertow.model.physics.closures.viscosity import Viscosity
from undertow.model.physics.drag import LinearDrag
from undertow.model.physics.seawater.buoyancy import SeawaterBuoyancy

from .configuration import HydrostaticConfiguration
from .equations import coriolis_table
from .free_surface import SplitExplicitFreeSurface

# With the default offset, an oscillation grows if a step advances it by more radians than this.
_MAX_PHASE_PER_STEP = 0.5


def max_stable_dt(model: HydrostaticConfiguration) -> float:
    """Return an estimate of the longest stable time step in s, ignoring advection."""
    grid = model.grid
    f = host_value(coriolis_table(grid, model.coriolis))[:, None] if model.coriolis else 0
    frequency = np.sqrt(f**2 + _internal_wave_speed(model) ** 2 * grid.wavenumbers_squared())
    rates = [
        grid.greatest(frequency, grid.surface.is_wet()) / _MAX_PHASE_PER_STEP,
        _max_damping_rate(model) * (1 + model.ab2_offset),
    ]
    if isinstance(model.free_surface, SplitExplicitFreeSurface):
        rates.append(1 / model.free_surface.max_stable_dt(grid, model.gravity))
    return float(1 / max(*rates, 1e-300))


def _coefficient(
    closure: Viscosity | BiharmonicViscosity | Diffusivity | LinearDrag | None,
) -> float:
    return float(host_value(closure.coefficient)) if closure else 0.0


def _max_damping_rate(model: HydrostaticConfiguration) -> float:
    """Return the highest damping rate among the explicit terms, in s⁻¹."""
    grid, vertical = model.grid, model.vertical_mixing
    k2 = grid.greatest(grid.wavenumbers_squared(), grid.surface.is_wet())
    widths = grid.metrics.dy, float(grid.whole.metrics.dx_c.to_numpy().min())
    # A channel one cell wide has no waves across it, but its no-slip walls still damp the flow.
    narrow = [
        w
        for axis, w in enumerate(widths, 1)
        if grid.shape[axis] == 1 and not grid.is_periodic(axis)
    ]
    momentum_k2 = k2 + sum(4 / width**2 for width in narrow if model.walls == "no-slip")
    friction = momentum_k2 * (
        _coefficient(model.viscosity) + _coefficient(model.biharmonic_viscosity) * momentum_k2
    )
    speeds = np.zeros(grid.shape[0])  # in m s-1; a rate is a speed over a cell's thickness
    if vertical and vertical.explicit_viscosity:
        conductances = 2 * float(host_value(vertical.viscosity)) / grid.metrics.dz_f.to_numpy()[1:]
        speeds += np.append(0, conductances) + np.append(conductances, 0)
    drag = _coefficient(model.drag) if isinstance(model.drag, LinearDrag) else 0
    rates = [_coefficient(model.horizontal_diffusivity) * k2]
    for h in map(grid.thicknesses, (U_FACE, V_FACE)):
        is_lowest = np.append(h[1:], 0 * h[:1], axis=0) == 0
        speed = speeds[:, None, None] + drag * is_lowest
        rates.append(friction + grid.greatest(speed[h > 0] / h[h > 0]))
    terms = [term for terms in model.forcing.values() for term in terms]
    return max(
        rates + [grid.greatest(host_value(term.rate)) for term in terms if hasattr(term, "rate")]
    )


def _internal_wave_speed(model: HydrostaticConfiguration) -> Floats | float:
    """Return a bound on the first baroclinic mode's speed in each column, exact for two layers."""
    if (seawater := model.buoyancy_model()) is None:
        return 0.0
    grid = model.grid
    values = {n: host_value(p.value) for n, p in parameters_of(seawater.equation).items()}
    inputs: list[Any] = [x if x is None else host_value(x) for x in seawater[1:]]
    on_host = SeawaterBuoyancy(with_parameters(seawater.equation, values), *inputs)
    z, floor = grid.metrics.z_f.to_numpy()[1:, None, None], grid.thicknesses().sum(axis=0)
    jumps = on_host.buoyancy(np.s_[:-1], z) - on_host.buoyancy(np.s_[1:], z)
    equivalent_depths = -z * np.maximum(floor + z, 0) / np.maximum(floor, 1e-300)
    speeds: Floats = np.sqrt((np.maximum(jumps, 0) * equivalent_depths).sum(axis=0))
    return speeds
