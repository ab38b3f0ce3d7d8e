"""Prescribed fluxes through the sea surface, which enter the top level."""

from __future__ import annotations

import math
from dataclasses import dataclass

from undertow.kernels.extend import KernelArray
from undertow.model.core.parameters import parameter
from undertow.model.core.types import FieldLike, Number, State
from undertow.model.grids.metrics import LevelMetrics


@dataclass(frozen=True)
class SurfaceFlux:
    """A prescribed upward flux of a field through the sea surface.

    Pass it in the `forcing` of `HydrostaticModel`. The top level, of thickness `h`, gets the
    tendency `-flux / h`. Choose it for a passive tracer. For heat, fresh water and momentum, the
    model's `heat_flux`, `freshwater_flux` and `wind_stress` take the usual units.

    Parameters
    ----------
    flux : float, array, callable, xarray.DataArray or TimeSeries
        The flux in the field's units times m s⁻¹. It is positive upward, so a positive flux lowers
        the field. A function takes `(x, y)`. For a tracer `dye`, the model's parameter is called
        `dye_flux`.

    Examples
    --------
    Add dye to the sea at a uniform rate:

    >>> from undertow.model import SurfaceFlux
    >>> forcing = {"dye": SurfaceFlux(-1e-6)}
    """

    at_surface = True

    flux: FieldLike = parameter(
        "{units} m s-1", "upward flux of {key}", name="{key}_flux", surface=True, forcing=True
    )

    def tendency(
        self, k: int, j: int, i: int, grid: LevelMetrics, state: State, name: str
    ) -> Number:
        """Return this term's part of the tendency of the field `name`, at one point."""
        rh = grid.rh_u if name == "u" else grid.rh_v if name == "v" else grid.rh_c
        return -self.flux[j, i] * rh[k, j, i]


def surface_flux_tendency(
    k: int,
    j: int,
    i: int,
    grid: LevelMetrics,
    rh: KernelArray,
    flux: KernelArray,
    *divisors: Number,
) -> Number:
    """Return the top level's tendency from a downward `flux` over the product of `divisors`.

    The divisors convert units: a stress, for example, is divided by the density.
    """
    return flux[j, i] * rh[k, j, i] * (1 / math.prod(divisors))
