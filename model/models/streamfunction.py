"""The barotropic streamfunction of an ocean model."""

from __future__ import annotations

from undertow.kernels import Array, index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model.core.locations import CORNER
from undertow.model.fields.field import Field
from undertow.model.grids import Grid

TO_SVERDRUPS = 1e-6
LABELS = "1e6 m3 s-1", "barotropic streamfunction"


@kernel
def place_in_whole(whole: KernelArray, transports: KernelArray) -> None:
    """Copy a tile's transports into its part of the whole grid."""
    whole[index()] = transports[index()]


@kernel
def integrate_northward(streamfunction: KernelArray, transports: KernelArray) -> None:
    """Subtract the eastward transports from the southern edge on, in Sv."""
    i, total = index(), 0.0
    for j in range(transports.shape[0]):
        streamfunction[j, i] = total * TO_SVERDRUPS
        total -= transports[j, i]


def barotropic_streamfunction(surface: Grid, transports: Array) -> Field:
    """Return the streamfunction at corners, given the transport through each western face.

    It is 0 on the southern edge, and the flow goes clockwise around its maxima.
    """
    local, shape = surface.arch.local, surface.tile.whole
    whole, streamfunction = local.zeros(shape, surface.dtype), local.zeros(shape, surface.dtype)
    launch(local, None, surface.shape, place_in_whole, surface.tile.own(whole), transports)
    launch(
        local,
        None,
        shape[1],
        integrate_northward,
        streamfunction,
        surface.arch.sum_over_ranks(whole),
    )
    return Field(surface, CORNER, streamfunction)
