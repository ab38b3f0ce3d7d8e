"""The viscous drag of a sea floor at which the flow stops."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from undertow.model.core.parameters import NOT_NEGATIVE, host_value, parameter
from undertow.model.core.types import Floats, Number, State
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators import level_thickness


@dataclass(frozen=True)
class NoSlipFloor:
    """Viscous drag on the lowest wet cell, as if the flow stopped half a level below its centre.

    This is MITgcm's `no_slip_bottom`. It is stepped explicitly. Pass it as a `closure` of
    `HydrostaticModel`. For a turbulent boundary layer, choose `QuadraticDrag`.

    Parameters
    ----------
    viscosity : float
        The vertical viscosity at the floor, in m² s⁻¹. Among the model's parameters it is called
        `floor_viscosity`.
    """

    applies_to = "u", "v"

    viscosity: Number = parameter(
        "m2 s-1", "viscosity at the floor", NOT_NEGATIVE, name="floor_viscosity"
    )

    def tendency(
        self, k: int, j: int, i: int, grid: LevelMetrics, state: State, name: str
    ) -> Number:
        """Return the acceleration of `u` or `v`, as `name` says, which is 0 above the floor."""
        rh, is_last = grid.rh_u if name == "u" else grid.rh_v, k + 1 == len(grid.z_c)
        distance = level_thickness(k, j, i, grid) if is_last else grid.dz_f[k + 1]
        rate = (2 * self.viscosity / distance) * rh[k, j, i]
        return -rate * getattr(state, name)[k, j, i] if rh[k + 1, j, i] == 0 else 0

    def damping_rate(self, grid: Grid) -> Floats:
        """Return a bound on the rate at which the drag slows each cell of `grid`, in s⁻¹."""
        h, dz = grid.thicknesses(), -np.diff(grid.z_faces)[:, None, None]
        is_lowest = (h > 0) & (np.append(h[1:], 0 * h[:1], axis=0) == 0)
        rates: Floats = 4 * host_value(self.viscosity) / (h * dz)[is_lowest]
        return rates
