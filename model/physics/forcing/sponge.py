"""Sponge layers, which restore a field towards a target at every level."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.parameters import NOT_NEGATIVE, parameter
from undertow.model.core.types import FieldLike

from .restoring import Restoring


@dataclass(frozen=True)
class Sponge(Restoring):
    """Restoring of a field towards a target at every level: `dc/dt = rate * (target - c)`.

    Pass it in the `forcing` of `HydrostaticModel` or `ShallowWaterModel`. Choose it to absorb
    waves, or to hold the stratification beside a wall that stands in for an open boundary.
    `SurfaceRestoring` acts on the top level alone. It is stepped explicitly, so a high rate limits
    the time step.

    Parameters
    ----------
    target : float, array, callable, xarray.DataArray or TimeSeries
        The value to restore towards, in the field's units. A function takes `(x, y, z)`. For `T`,
        the model's parameter is called `T_sponge_target`.
    rate : float, array, callable, xarray.DataArray or TimeSeries
        The reciprocal of the restoring time, in s⁻¹, which must not be negative. Make it 0 outside
        the sponge. For `T`, the model's parameter is called `T_sponge_rate`.

    Examples
    --------
    Restore the temperature to a linear profile north of y = 900 km:

    >>> from undertow.model import DAY, Sponge
    >>> sponge = Sponge(lambda x, y, z: 20 + 0.01 * z, lambda x, y, z: (y > 9e5) / (7 * DAY))
    >>> forcing = {"T": sponge}
    """

    target: FieldLike = parameter(
        "{units}", "target of {key} in the sponge", name="{key}_sponge_target", forcing=True
    )
    rate: FieldLike = parameter(
        "s-1",
        "restoring of {key} in the sponge",
        NOT_NEGATIVE,
        name="{key}_sponge_rate",
        forcing=True,
    )
