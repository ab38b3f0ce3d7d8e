"""Restoring of a field towards a target: the shared tendency, and its use at the surface."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import FieldLike, Number, State
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import at


@dataclass(frozen=True)
class Restoring:
    """The base class of terms whose tendency is `rate * (target - field)`."""

    target: FieldLike
    rate: FieldLike

    def tendency(
        self, k: int, j: int, i: int, grid: LevelMetrics, state: State, name: str
    ) -> Number:
        """Return this term's part of the tendency of the field `name`, at one point."""
        target, rate = at(k, j, i, grid, self.target), at(k, j, i, grid, self.rate)
        return rate * (target - at(k, j, i, grid, getattr(state, name)))

    def damping_rate(self, grid: Grid) -> FieldLike:
        """Return the rate of restoring, which limits the time step, on any `grid`."""
        return self.rate


@dataclass(frozen=True)
class SurfaceRestoring(Restoring):
    """Restoring of the top level of a field towards a target: `dc/dt = rate * (target - c)`.

    Pass it in the `forcing` of `HydrostaticModel`. Choose it to hold the surface temperature or
    salinity near observed values. `SurfaceFlux` prescribes a flux that ignores the state, and
    `Sponge` restores every level. It is stepped explicitly, so a high rate limits the time step.

    Parameters
    ----------
    target : float, array, callable, xarray.DataArray or TimeSeries
        The value to restore towards, in the field's units. It has no levels, so a function takes
        `(x, y)`. For `T`, the model's parameter is called `T_surface_target`.
    rate : float, array, callable, xarray.DataArray or TimeSeries
        The reciprocal of the restoring time, in s⁻¹, which must not be negative. It is a piston
        velocity divided by the thickness of the top level. For `T`, the model's parameter is called
        `T_surface_rate`.

    Examples
    --------
    >>> from undertow.model import DAY, SurfaceRestoring
    >>> restoring = SurfaceRestoring(lambda lon, lat: 30 - 0.4 * abs(lat), rate=1 / (30 * DAY))
    >>> forcing = {"T": restoring}
    """

    at_surface = True

    target: FieldLike = parameter(
        "{units}",
        "target of {key} at the surface",
        name="{key}_surface_target",
        surface=True,
        forcing=True,
    )
    rate: FieldLike = parameter(
        "s-1",
        "surface restoring of {key}",
        NOT_NEGATIVE,
        name="{key}_surface_rate",
        surface=True,
        forcing=True,
    )
