"""Restoring of a field towards a target: the shared tendency, and its use at the surface."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import FieldLike, Number
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import at

from .base import ForcingContext, ForcingTerm


@dataclass(frozen=True)
class Restoring(ForcingTerm):
    """The base class of terms whose tendency is `rate * (target - field)`."""

    _inputs = "target", "rate"

    target: FieldLike
    rate: FieldLike

    def tendency(
        self, k: int, j: int, i: int, grid: LevelMetrics, context: ForcingContext
    ) -> Number:
        """Return this term's contribution to the tendency at one point. Kernels call this.

        Parameters
        ----------
        k, j, i : int
            The level, row and column of the point.
        grid : LevelMetrics
            The metrics of the grid.
        context : ForcingContext
            The forced field, the time and the state of the model.

        Returns
        -------
        float
            The tendency, in the field's units per second.
        """
        target, rate = at(k, j, i, grid, self.target), at(k, j, i, grid, self.rate)
        return rate * (target - context.field[k, j, i])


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

    is_at_the_surface = True

    target: FieldLike = parameter(
        "{units}", "target of {key} at the surface", name="{key}_surface_target", forcing=True
    )
    rate: FieldLike = parameter(
        "s-1", "surface restoring of {key}", NOT_NEGATIVE, name="{key}_surface_rate", forcing=True
    )
