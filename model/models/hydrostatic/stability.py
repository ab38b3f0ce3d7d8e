"""The longest step that Adams-Bashforth can take, from the fastest damping and oscillation."""

from __future__ import annotations

from typing import Any

import numpy as np

from undertow.model.core.locations import U_FACE, V_FACE
from undertow.model.core.parameters import host_value, parameters_of, with_parameters
from undertow.model.core.types import Floats
from undertow.model.physics.drag import LinearDrag
from undertow.model.physics.seawater.buoyancy import Water

from .configuration import HydrostaticConfiguration
from .equations import coriolis_table
from .free_surface import SplitExplicitFreeSurface

_RADIANS_A_STEP = 0.5  # beyond this an oscillation grows, with the usual offset


def max_stable_dt(model: HydrostaticConfiguration) -> float:
    grid = model.grid
    f = host_value(coriolis_table(grid, model.coriolis))[:, None] if model.coriolis else 0
    frequency = np.sqrt(f**2 + _wave_speed(model) ** 2 * grid.wavenumbers_squared())
    rates = [
        grid.greatest(frequency, grid.surface.is_wet()) / _RADIANS_A_STEP,
        _damping(model) * (1 + model.ab2_offset),
    ]
    if isinstance(model.free_surface, SplitExplicitFreeSurface):
        rates.append(1 / model.free_surface.max_stable_dt(grid, model.gravity))
    return float(1 / max(*rates, 1e-300))


def _coefficient(part: Any) -> float:
    return float(host_value(part.coefficient)) if part else 0.0


def _damping(model: HydrostaticConfiguration) -> float:
    """The fastest rate among the explicit terms."""
    grid, vertical = model.grid, model.vertical_mixing
    k2 = grid.greatest(grid.wavenumbers_squared(), grid.surface.is_wet())
    widths = grid.metrics.dy, float(grid.whole.metrics.dx_c.to_numpy().min())
    # No-slip walls rub on a channel of one cell, which has no waves across it.
    narrow = [
        w
        for axis, w in enumerate(widths, 1)
        if grid.shape[axis] == 1 and not grid.is_periodic(axis)
    ]
    shear = k2 + sum(4 / width**2 for width in narrow if model.walls == "no-slip")
    friction = shear * (
        _coefficient(model.viscosity) + _coefficient(model.biharmonic_viscosity) * shear
    )
    speeds = np.zeros(grid.shape[0])  # each acts over a cell's thickness
    if vertical and vertical.explicit_viscosity:
        across = 2 * float(host_value(vertical.viscosity)) / grid.metrics.dz_f.to_numpy()[1:]
        speeds += np.append(0, across) + np.append(across, 0)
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


def _wave_speed(model: HydrostaticConfiguration) -> Floats | float:
    """A bound on that of the first internal mode in each column, exact for two layers."""
    if (water := model.water()) is None:
        return 0.0
    grid, values = (
        model.grid,
        {n: host_value(p.value) for n, p in parameters_of(water.equation).items()},
    )
    on_host = Water(
        with_parameters(water.equation, values),
        *(x if x is None else host_value(x) for x in water[1:]),
    )
    z, floor = grid.metrics.z_f.to_numpy()[1:, None, None], grid.thicknesses().sum(axis=0)
    jumps = on_host.buoyancy(np.s_[:-1], z) - on_host.buoyancy(np.s_[1:], z)
    depths = -z * np.maximum(floor + z, 0) / np.maximum(floor, 1e-300)
    speeds: Floats = np.sqrt((np.maximum(jumps, 0) * depths).sum(axis=0))
    return speeds
