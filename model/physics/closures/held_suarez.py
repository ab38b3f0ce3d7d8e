"""The idealised climate forcing of Held and Suarez (1994)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from undertow.model.core.constants import DAY
from undertow.model.core.parameters import NOT_NEGATIVE, POSITIVE, host_value, parameter
from undertow.model.core.types import Number, State
from undertow.model.grids import Grid
from undertow.model.operators import at

_BELOW_ONE = 0.0, math.nextafter(1, 0)


@dataclass(frozen=True)
class HeldSuarez:
    """Cooling towards a radiative equilibrium, and friction near the ground.

    Pass it as the `closure` of `PrimitiveEquationModel`. The defaults are those of Held and Suarez
    (1994, Bull. Amer. Meteor. Soc. 75, 1825). Each is a parameter of the model, and may be a field.

    Parameters
    ----------
    friction_rate : float, default 1 / DAY
        The rate of Rayleigh friction at the ground, in s⁻¹.
    cooling_rate : float, default 1 / (40 * DAY)
        The rate of relaxation of the temperature above the boundary layer, in s⁻¹.
    surface_cooling_rate : float, default 1 / (4 * DAY)
        That rate at the ground on the equator, in s⁻¹.
    boundary_layer_top : float, default 0.7
        The sigma at which the boundary layer ends.
    equator_temperature : float, default 315
        The equilibrium temperature on the equator at 1000 hPa, in K.
    meridional_contrast : float, default 60
        How much colder the poles are, in K.
    vertical_contrast : float, default 10
        The rise of potential temperature over one scale height on the equator, in K.
    stratosphere_temperature : float, default 200
        The lowest equilibrium temperature, in K.

    Examples
    --------
    >>> from undertow.model import HeldSuarez
    >>> warmer_poles = HeldSuarez(meridional_contrast=40)
    """

    friction_rate: Number = parameter("s-1", "surface friction", NOT_NEGATIVE, default=1 / DAY)
    cooling_rate: Number = parameter(
        "s-1", "cooling rate aloft", NOT_NEGATIVE, default=1 / (40 * DAY)
    )
    surface_cooling_rate: Number = parameter(
        "s-1", "cooling rate at the ground", NOT_NEGATIVE, default=1 / (4 * DAY)
    )
    boundary_layer_top: Number = parameter(
        "1", "sigma at the top of the boundary layer", _BELOW_ONE, default=0.7
    )
    equator_temperature: Number = parameter(
        "K", "equilibrium temperature at the equator", POSITIVE, default=315.0
    )
    meridional_contrast: Number = parameter("K", "equator-to-pole contrast", default=60.0)
    vertical_contrast: Number = parameter("K", "vertical contrast", default=10.0)
    stratosphere_temperature: Number = parameter(
        "K", "equilibrium temperature of the stratosphere", POSITIVE, default=200.0
    )

    def tendency(self, k: int, j: int, i: int, grid: Any, state: State, name: str) -> Number:
        """Return the tendency of "u", "v" or "temperature" at one point."""

        def here(value: Number) -> Number:
            return at(k, j, i, grid, value)

        top = here(self.boundary_layer_top)
        depth = max(0, (grid.sigma[k] - top) / (1 - top))
        if name != "temperature":
            return -here(self.friction_rate) * depth * here(getattr(state, name))
        cosine2 = math.cos(math.radians(grid.y_c[j])) ** 2
        potential = (
            here(self.equator_temperature)
            - here(self.meridional_contrast) * (1 - cosine2)
            - here(self.vertical_contrast) * cosine2 * here(state.log_pressure)
        )
        equilibrium = max(here(self.stratosphere_temperature), potential * here(state.exner))
        aloft = here(self.cooling_rate)
        rate = aloft + (here(self.surface_cooling_rate) - aloft) * depth * cosine2**2
        return rate * (equilibrium - here(state.temperature))

    def damping_rate(self, grid: Grid) -> float:
        """Return the highest of its rates, which limits the time step, on any `grid`."""
        rates = self.friction_rate, self.cooling_rate, self.surface_cooling_rate
        return max(float(host_value(rate).max()) for rate in rates)
