"""Define the objectives that are a mean or a total over a box, or a point value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from undertow.kernels import Array
from undertow.model import CENTER
from undertow.model.core.types import FieldLike, Floats
from undertow.model.grids import Grid
from undertow.model.models.base import Model

from .base import Box, Diagnostic, Objective
from .stencils import (
    Edges,
    axis_limits,
    interpolation_weights,
    is_in_sea,
    mask_weights,
    sizes_in_box,
    z_hint,
)


def _weighted_sum(grid: Grid, weights: Floats) -> Callable[[Array], Array]:
    """Return a function that sums `weights * field`, reading only the weights' bounding box."""
    counted = np.nonzero(weights)
    box = tuple(slice(int(n.min()), int(n.max()) + 1) if n.size else slice(0) for n in counted)
    cropped = grid.arch.local.array(weights[box])
    return lambda field: grid.arch.sum_over_ranks((field.local[box] * cropped).sum())


@dataclass(frozen=True, kw_only=True, eq=False)
class _BoxObjective(Objective):
    """The base class of objectives over a box. A cell counts by the part of it that is inside."""

    x: Edges = None
    y: Edges = None
    z: Edges = None
    mask: FieldLike = field(default=None, repr=False)

    def _sizes(self, grid: Grid, location: tuple[str, ...] = CENTER) -> Floats:
        sizes = sizes_in_box(grid, location, self.x, self.y, self.z)
        if self.mask is not None:
            sizes = sizes * mask_weights(grid, location, self.mask)
            if not grid.arch.ranks.any(sizes.any()):
                raise ValueError(
                    f"the mask leaves no sea in the box x={self.x}, y={self.y}, z={self.z}"
                )
        return sizes

    def outlines(self, grid: Grid) -> list[Box]:
        """Return the box's horizontal edges on `grid`, or no box if neither `x` nor `y` is set."""
        box = [*axis_limits(grid, 1, self.x), *axis_limits(grid, 0, self.y)]
        return [] if self.x is None and self.y is None else [box]


@dataclass(frozen=True, eq=False)
class BoxMean(_BoxObjective):
    """The mean of a field over the sea in a box, weighted by area or by volume.

    J has the field's units. A cell counts by the part of it that is inside the box. Use
    `PointValue` for a single point, and `HeatContent` or `Energy` for a total.

    Parameters
    ----------
    field : str
        Any name in `model.outputs()`, such as "eta" or "T".
    x, y : (float, float), optional
        The box's edges, in degrees on a sphere and in m on a plane. By default it spans the grid.
        On a periodic axis, a pair that runs backwards crosses the seam.
    z : (float, float), optional
        The box's edges as heights, or as positive depths, in m. By default it spans all levels.
        In the atmosphere they are values of sigma, or of pressure in Pa, as the field has.
    mask : array, callable or xarray.DataArray, optional
        The part of each cell to count, as booleans or from 0 to 1, in any form that `Field.set`
        takes at cell centres. A map, or a function of `(x, y)`, applies to every level.
    window : float or pair of dates, default 0
        J is the mean over this many seconds at the end of the run, or the final value if it is 0.
        A window longer than the run covers the whole run.
    name : str, default ""
        What J is called in results and pictures. By default a name is made up for it.

    Examples
    --------
    >>> from undertow.experiments import BoxMean
    >>> from undertow.model import DAY
    >>> west = BoxMean("eta", x=(0, 4), y=(32, 38), window=DAY)
    >>> east = BoxMean("eta", x=(26, 30), y=(32, 38), window=DAY)
    >>> [factor for factor, term in (west - east).terms]
    [1.0, -1.0]
    """

    field: str

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the units of the field in `model`, and a name such as "mean temperature"."""
        _, units, meaning, *_ = model.outputs()[self.field]
        return units, f"mean {meaning}"

    def diagnostic(self, model: Model) -> Diagnostic:
        """Return a function that computes the mean, with weights for the grid of `model`."""
        field = model.field(self.field)
        sizes = self._sizes(field.grid, field.location)
        mean = _weighted_sum(field.grid, sizes / field.arch.ranks.sum(sizes.sum()))
        return lambda model: mean(model.field(self.field))


@dataclass(frozen=True, eq=False)
class HeatContent(_BoxObjective):
    """The heat in a box, in joules, counted from 0 °C.

    It is the volume integral of the tracer `T`, times the model's `density` and `heat_capacity`.

    Parameters
    ----------
    x, y : (float, float), optional
        The box's edges, in degrees on a sphere and in m on a plane. By default it spans the grid.
        On a periodic axis, a pair that runs backwards crosses the seam.
    z : (float, float), optional
        The box's edges as heights, or as positive depths, in m. By default it spans all levels.
    mask : array, callable or xarray.DataArray, optional
        The part of each cell to count, as booleans or from 0 to 1, in any form that `Field.set`
        takes at cell centres. A map, or a function of `(x, y)`, applies to every level.
    window : float or pair of dates, default 0
        J is the mean over this many seconds at the end of the run, or the final value if it is 0.
        A window longer than the run covers the whole run.
    name : str, default ""
        What J is called in results and pictures. By default a name is made up for it.

    Examples
    --------
    >>> from undertow.experiments import HeatContent
    >>> upper_tropics = HeatContent(y=(-20, 20), z=(-700, 0))
    """

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the units "J" (joules) and the name "heat content", for any `model`."""
        return "J", "heat content"

    def diagnostic(self, model: Model) -> Diagnostic:
        """Return a function that computes the heat, with volumes for the grid of `model`."""
        total = _weighted_sum(model.grid, self._sizes(model.field("T").grid))
        return lambda model: total(model.tracers["T"]) * model.density * model.heat_capacity


@dataclass(frozen=True, kw_only=True, eq=False)
class Energy(_BoxObjective):
    """The kinetic energy in a box, in joules, with or without the surface's potential energy.

    Parameters
    ----------
    x, y : (float, float), optional
        The box's edges, in degrees on a sphere and in m on a plane. By default it spans the grid.
        On a periodic axis, a pair that runs backwards crosses the seam.
    z : (float, float), optional
        The box's edges as heights, or as positive depths, in m. By default it spans all levels.
    mask : array, callable or xarray.DataArray, optional
        The part of each cell to count, as booleans or from 0 to 1, in any form that `Field.set`
        takes at cell centres. A map, or a function of `(x, y)`, applies to every level.
    potential : bool, default False
        Add the potential energy of the surface height, which is the integral of
        `density * gravity * eta**2 / 2` over the box's area.
    window : float or pair of dates, default 0
        J is the mean over this many seconds at the end of the run, or the final value if it is 0.
        A window longer than the run covers the whole run.
    name : str, default ""
        What J is called in results and pictures. By default a name is made up for it.

    Examples
    --------
    >>> from undertow.experiments import Energy
    >>> total = Energy(potential=True)
    """

    potential: bool = False

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the units "J" (joules) and the name of the energy, for any `model`."""
        return "J", "energy" if self.potential else "kinetic energy"

    def diagnostic(self, model: Model) -> Diagnostic:
        """Return a function that computes the energy, with weights for the grid of `model`."""
        grid = model.grid
        total = _weighted_sum(grid, self._sizes(grid))
        over_area = _weighted_sum(grid, self._sizes(grid.surface)) if self.potential else total

        def energy(model: Any) -> Any:
            per_density = total(model.kinetic_energy())
            if self.potential:
                per_density += over_area(model.field("eta") ** 2) * (0.5 * model.gravity)
            return per_density * model.density

        return energy


@dataclass(frozen=True, eq=False)
class PointValue(Objective):
    """The value of a field at one point, interpolated linearly from the sea around it.

    J has the field's units. To compare many points with data, use `Misfit`.

    Parameters
    ----------
    field : str
        Any name in `model.outputs()`.
    x, y : float
        The position, in degrees on a sphere and in m on a plane. It must have sea around it.
    z : float, default 0
        The height in m, or a positive depth. A field without levels ignores it. In the atmosphere
        it is sigma, or the pressure in Pa, as the field has.
    window : float or pair of dates, default 0
        J is the mean over this many seconds at the end of the run, or the final value if it is 0.
        A window longer than the run covers the whole run.
    name : str, default ""
        What J is called in results and pictures. By default a name is made up for it.

    Examples
    --------
    >>> from undertow.experiments import PointValue
    >>> mooring = PointValue("T", x=-30, y=26, z=-500)
    """

    field: str
    x: float
    y: float
    z: float = 0.0

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the units of the field in `model`, and a name such as "salinity at a point"."""
        _, units, meaning, *_ = model.outputs()[self.field]
        return units, f"{meaning} at a point"

    def diagnostic(self, model: Model) -> Diagnostic:
        """Return a function that interpolates to the point on the grid of `model`."""
        field, point = model.field(self.field), np.array([[self.x], [self.y], [self.z]], float)
        (cells,), (corner_weights,) = interpolation_weights(field.grid, field.location, *point)
        if not is_in_sea(field.grid, corner_weights[None]):
            medium = "sea" if field.grid.is_staggered else f"air{z_hint(field.grid)}"
            raise ValueError(f"the point x={self.x}, y={self.y}, z={self.z} is not in the {medium}")
        weights = np.zeros(field.shape)
        np.add.at(weights, tuple(cells.T), corner_weights)
        value = _weighted_sum(field.grid, weights)
        return lambda model: value(model.field(self.field))

    def outlines(self, grid: Grid) -> list[Box]:
        """Return the point as one box of no size, on any `grid`."""
        return [[self.x, self.x, self.y, self.y]]
