"""What regridding needs to know of the grid that it maps data onto.

Grids regrid their own land masks and depths, so this folder cannot import them.
"""

from __future__ import annotations

from typing import Any, ClassVar, Protocol

from undertow.model.core.locations import Location
from undertow.model.core.types import Floats, Mask


class TargetTile(Protocol):
    """A target tile is one rank's rectangle of a target grid."""

    def own(self, values: Any) -> Any:
        """Return this rank's part of values that cover the whole grid."""


class TargetGrid(Protocol):
    """A target grid is one that data can be regridded onto. Every `Grid` follows this protocol."""

    is_spherical: ClassVar[bool]
    axis_names: ClassVar[tuple[str, str]]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of this rank's cells along each axis."""

    @property
    def bounds(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The outer edges of the whole grid along y and x."""

    @property
    def spacing(self) -> tuple[float, float]:
        """The typical size of a cell along y and x, in the units of the coordinates."""

    @property
    def z_faces(self) -> tuple[float, ...]:
        """The heights of the faces between levels, from the surface down. Empty without levels."""

    @property
    def vertical(self) -> Any:
        """The vertical coordinate, whose `name` is "z" unless the grid is an atmosphere's."""

    @property
    def tile(self) -> TargetTile:
        """The rectangle of the grid that belongs to this rank."""

    @property
    def whole(self) -> TargetGrid:
        """The surface grid that covers the tiles of all ranks."""

    def is_periodic(self, axis: int) -> bool:
        """Return whether an axis wraps around."""

    def place(self, location: Location) -> Location:
        """Return a location with an entry for each axis."""

    def nodes(self, location: Location) -> tuple[Floats, ...]:
        """Return the 1-D coordinates of the points at a location, for each axis."""

    def extents(self, location: Location, axis: int) -> tuple[Floats, Floats]:
        """Return where the cell around each point starts and ends, along y (0) or x (1)."""

    def is_wet(self, location: Location) -> Mask:
        """Return the mask of the points at a location that lie in the sea."""
