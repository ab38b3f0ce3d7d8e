"""The stress of the wind on the sea surface."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.locations import U_FACE, V_FACE
from undertow.model.core.parameters import parameter
from undertow.model.core.types import FieldLike


@dataclass(frozen=True)
class WindStress:
    """The stress that the wind exerts on the sea surface.

    It accelerates a layer of thickness `h` by `stress / (density * h)`. That layer is the whole
    depth in `ShallowWaterModel`, and the top level in `HydrostaticModel`. To read a stress from a
    file, use `read_wind_stress`.

    Parameters
    ----------
    taux : float, array, callable, xarray.DataArray or TimeSeries, default 0
        The eastward stress in N m⁻², on u faces. A function takes `(x, y)`. A `TimeSeries`, or a
        `DataArray` with a time dimension, varies in time.
    tauy : float, array, callable, xarray.DataArray or TimeSeries, default 0
        The northward stress in N m⁻², on v faces, in the same forms.

    Examples
    --------
    The wind that drives a single gyre in a basin 1000 km long:

    >>> import numpy as np
    >>> from undertow.model import WindStress
    >>> wind = WindStress(taux=lambda x, y: -0.1 * np.cos(np.pi * y / 1e6))
    """

    taux: FieldLike = parameter(
        "N m-2", "eastward wind stress", location=U_FACE, surface=True, forcing=True, default=0.0
    )
    tauy: FieldLike = parameter(
        "N m-2", "northward wind stress", location=V_FACE, surface=True, forcing=True, default=0.0
    )
