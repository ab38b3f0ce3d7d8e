"""Linear relaxation of a spectral model's field towards a target."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import FieldLike

from .restoring import Restoring


@dataclass(frozen=True)
class Relaxation(Restoring):
    """Linear relaxation of a field of a spectral model: `dx/dt = rate * (target - x)`.

    Pass it in the model's `forcing`, under "u", "v" or the name of a field of the state. With a
    target of 0 for the wind it is Rayleigh friction, and for `eta` it is Newtonian cooling. It is
    stepped explicitly, so a high rate limits the time step. For `HydrostaticModel`, use `Sponge` or
    `SurfaceRestoring`.

    Parameters
    ----------
    target : float, array, callable, xarray.DataArray or TimeSeries
        The value to relax towards, in the field's units. A function takes `(lon, lat)` in degrees.
        For `eta`, the model's parameter is called `eta_target`.
    rate : float, array, callable, xarray.DataArray or TimeSeries
        The reciprocal of the relaxation time, in s⁻¹, which must not be negative. For `eta`, the
        model's parameter is called `eta_rate`.

    Examples
    --------
    >>> from undertow.model import DAY, Relaxation
    >>> friction = Relaxation(target=0.0, rate=1 / (10 * DAY))
    >>> forcing = {"u": friction, "v": friction}
    """

    target: FieldLike = parameter("{units}", "target of {key}", name="{key}_target", forcing=True)
    rate: FieldLike = parameter(
        "s-1", "relaxation of {key}", NOT_NEGATIVE, name="{key}_rate", forcing=True
    )
