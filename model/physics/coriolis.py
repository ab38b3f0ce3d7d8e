"""Rotation schemes, which give the Coriolis parameter `f` as a function of `y`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from undertow.model.core.constants import EARTH_ROTATION
from undertow.model.core.parameters import parameter
from undertow.model.core.types import Number
from undertow.model.grids import Grid, RectilinearGrid, SphericalGrid


@dataclass(frozen=True)
class FPlane:
    """Rotation with the same Coriolis parameter everywhere.

    Choose it for a single column or a small domain. It works on either C grid, but it has no Rossby
    waves over a flat floor and no western boundary currents. Those need `BetaPlane` or
    `SphericalCoriolis`.

    Parameters
    ----------
    f : float, default 1e-4
        The Coriolis parameter in s⁻¹, negative in the southern hemisphere.

    Examples
    --------
    >>> from undertow.model import FPlane
    >>> FPlane(f=-1e-4).at(0.0)
    -0.0001
    """

    grid_kind: ClassVar[type[Grid]] = Grid
    f: Number = parameter("s-1", "Coriolis parameter", default=1e-4)

    def at(self, y: Number) -> Number:
        """Return the Coriolis parameter at a northward coordinate. Kernels call this.

        Parameters
        ----------
        y : float
            The northward coordinate, which is ignored.

        Returns
        -------
        float
            The Coriolis parameter in s⁻¹.
        """
        return self.f


@dataclass(frozen=True)
class BetaPlane:
    """Rotation that varies linearly to the north: `f = f0 + beta * y`.

    Choose it for an idealised basin or channel. It needs a `RectilinearGrid`. On a sphere, use
    `SphericalCoriolis`.

    Parameters
    ----------
    f0 : float, default 1e-4
        The Coriolis parameter in s⁻¹ at `y = 0`, which need not be the middle of the domain.
    beta : float, default 2e-11
        The northward gradient of the Coriolis parameter, in m⁻¹ s⁻¹.

    Examples
    --------
    >>> from undertow.model import BetaPlane
    >>> print(f"{BetaPlane(f0=1e-4, beta=2e-11).at(1e6):.1e}")
    1.2e-04
    """

    grid_kind: ClassVar[type[Grid]] = RectilinearGrid
    f0: Number = parameter("s-1", "Coriolis parameter at y = 0", default=1e-4)
    beta: Number = parameter(
        "m-1 s-1", "northward gradient of the Coriolis parameter", default=2e-11
    )

    def at(self, y: Number) -> Number:
        """Return the Coriolis parameter at a northward coordinate. Kernels call this.

        Parameters
        ----------
        y : float
            The northward coordinate in m.

        Returns
        -------
        float
            The Coriolis parameter in s⁻¹.
        """
        return self.f0 + self.beta * y


@dataclass(frozen=True)
class SphericalCoriolis:
    """Rotation of a sphere: `f = 2 * rotation_rate * sin(latitude)`.

    It needs a `LatitudeLongitudeGrid` or a `GaussianGrid`, and is the only rotation that the
    spectral models take. The horizontal component of the rotation is neglected.

    Parameters
    ----------
    rotation_rate : float, default 7.292e-5
        The angular velocity of the planet in rad s⁻¹. The default is the Earth's.

    Examples
    --------
    >>> from undertow.model import SphericalCoriolis
    >>> print(f"{SphericalCoriolis().at(30.0):.3e}")
    7.292e-05
    """

    grid_kind: ClassVar[type[Grid]] = SphericalGrid
    rotation_rate: Number = parameter("s-1", "rotation rate of the planet", default=EARTH_ROTATION)

    def at(self, y: Number) -> Number:
        """Return the Coriolis parameter at a northward coordinate. Kernels call this.

        Parameters
        ----------
        y : float
            The latitude in degrees.

        Returns
        -------
        float
            The Coriolis parameter in s⁻¹.
        """
        return 2 * self.rotation_rate * math.sin(math.radians(y))


#: Any of the rotation schemes.
Coriolis: TypeAlias = FPlane | BetaPlane | SphericalCoriolis
