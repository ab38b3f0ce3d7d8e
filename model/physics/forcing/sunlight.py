"""Sunlight that penetrates the sea, and warms it at depth."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass

from undertow.model.core.parameters import POSITIVE, constant, parameter
from undertow.model.core.types import FieldLike, Number, State
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators import delta_z_c

# The red fraction and the two decay lengths in m of Jerlov's types (Paulson and Simpson 1977).
_WATER_TYPES = {
    "I": (0.58, 0.35, 23.0),
    "IA": (0.62, 0.6, 20.0),
    "IB": (0.67, 1.0, 17.0),
    "II": (0.77, 1.5, 14.0),
    "III": (0.78, 1.4, 7.9),
}
_DEEPEST_LIGHT = 200.0  # m


@dataclass(frozen=True)
class Sunlight:
    """Heating by short-wave radiation that decays with depth (Paulson and Simpson 1977).

    The fraction that reaches the depth `d` is `r * exp(-d / red_length) + (1 - r) * exp(-d /
    blue_length)`. What is left at 200 m or at the floor is absorbed there, so no heat is lost. Pass
    it as a `forcing` of `T` in `HydrostaticModel`, and leave it out of the model's `heat_flux`.

    Parameters
    ----------
    flux : float, array, callable, xarray.DataArray or TimeSeries
        The net short-wave flux at the surface in W m⁻². It is positive **downward**, unlike the
        model's `heat_flux`. Among the model's parameters it is called `shortwave_flux`.
    water_type : {"I", "IA", "IB", "II", "III"}, default "IA"
        Jerlov's type, from the clearest water to the murkiest. It sets the next three.
    red_fraction : float, optional
        The fraction `r` of the light that decays quickly.
    red_length, blue_length : float, optional
        The two decay lengths, in m.

    Raises
    ------
    ValueError
        If the water type is unknown.

    Examples
    --------
    >>> from undertow.model import Sunlight
    >>> Sunlight(150.0, water_type="IB").blue_length
    17.0
    """

    flux: FieldLike = parameter(
        "W m-2", "downward short-wave flux", name="shortwave_flux", surface=True, forcing=True
    )
    _: KW_ONLY
    water_type: str = constant(default="IA")
    red_fraction: Number = parameter("1", "red fraction of sunlight", (0.0, 1.0), default=None)
    red_length: Number = parameter("m", "decay length of red light", POSITIVE, default=None)
    blue_length: Number = parameter("m", "decay length of blue light", POSITIVE, default=None)

    def __post_init__(self) -> None:
        if self.water_type not in _WATER_TYPES:
            raise ValueError(
                f"water_type must be one of {', '.join(_WATER_TYPES)}, not {self.water_type!r}"
            )
        names = "red_fraction", "red_length", "blue_length"
        for name, value in zip(names, _WATER_TYPES[self.water_type], strict=True):
            if getattr(self, name) is None:
                vars(self)[name] = value

    def _fraction(self, k: int, j: int, i: int, grid: LevelMetrics) -> Number:
        z, red = grid.z_f[k], self.red_fraction
        left = red * math.exp(z / self.red_length) + (1 - red) * math.exp(z / self.blue_length)
        return left if z >= -_DEEPEST_LIGHT and grid.h_c[k, j, i] > 0 else 0

    def tendency(self, k: int, j: int, i: int, grid: LevelMetrics, state: State) -> Number:
        """Return the warming of one cell, in K s⁻¹."""
        absorbed = self.flux[j, i] * delta_z_c(k, j, i, grid, self._fraction)
        return absorbed * grid.rh_c[k, j, i] * (1 / (state.reference_density * state.heat_capacity))
