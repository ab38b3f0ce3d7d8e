"""Define the transports of volume, heat and fresh water through any section."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from undertow.experiments.core.units import SVERDRUP
from undertow.kernels import Array, atomic_add, index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model import U_FACE, V_FACE
from undertow.model.core.types import Floats
from undertow.model.grids import Grid
from undertow.model.grids.metrics import Metrics
from undertow.model.models.base import Model
from undertow.model.operators import mean_x_f, mean_y_f

from .base import Box, Diagnostic, Objective
from .sections import coast_to_coast
from .stencils import Edges, axis_limits, is_on_grid, thicknesses_between, wrap

#: The x and y of a point, in the grid's coordinates.
Point: TypeAlias = tuple[float, float]


@kernel
def add_transports(
    total: KernelArray,
    grid: Metrics,
    faces: tuple[KernelArray, KernelArray],
    operators: tuple[Any, Any, Any],
    carried: tuple[KernelArray, float] | None,
) -> None:
    """Add one face's weighted transport, of volume or of a tracer less its reference value."""
    (cells, weights), n = faces, index()
    k, j, i = cells[n, 0], cells[n, 1], cells[n, 2]
    transport, mean, inputs = operators
    flux = weights[n] * transport(k, j, i, grid, inputs)
    if carried is not None:
        flux *= mean(k, j, i, grid, carried[0]) - carried[1]
    atomic_add(total, (), flux)


def _staircase(grid: Grid, start: Point, end: Point) -> tuple[Floats, Floats]:
    """Return the signs of the western and southern faces along a line, over the whole grid.

    The line runs between the corners nearest to its ends, and a flow to its left is positive.
    """
    (ny, nx), (dy, dx), ((south, _), (west, _)) = grid.tile.whole, grid.spacing, grid.bounds
    (i, j), (last_i, last_j) = (
        (math.floor((x - west) / dx + 0.5), math.floor((y - south) / dy + 0.5))
        for x, y in (start, end)
    )
    # Ties are settled from the south-west, so that a line and its reverse have the same faces.
    sign = 1 if (i, j) <= (last_i, last_j) else -1
    (i, j), (last_i, last_j) = sorted([(i, j), (last_i, last_j)])
    counts, north = (last_i - i, abs(last_j - j)), 1 if last_j > j else -1
    # Each step along x or y is taken when the straight line passes the middle of it.
    steps = sorted(
        ((n + 0.5) / count, axis) for axis, count in enumerate(counts) for n in range(count)
    )
    signs = np.zeros((2, ny, nx))
    for _, is_along_y in steps:
        row = j + min(north, 0) * is_along_y
        # A face on a far wall wraps round to the near wall, which is as dry.
        signs[1 - is_along_y, row % ny, i % nx] += -north * sign if is_along_y else sign
        i, j = (i, j + north) if is_along_y else (i + 1, j)
    return signs[0], signs[1]


@dataclass(frozen=True, kw_only=True, eq=False)
class _Transport(Objective):
    """The base class of transports through a section that follows the faces of cells."""

    x: float | Edges = None
    y: float | Edges = None
    start: Point | None = None
    end: Point | None = None
    z: Edges = None

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.x, self.y, self.start, self.end
        shapes = [None if value is None else np.shape(value) for value in given]
        lines = [None, ()], [(), ()], [(2,), ()], [(), (2,)], [(), None]
        if shapes not in ([None, None, (2,), (2,)], *([*line, None, None] for line in lines)):
            raise ValueError(
                "a section is one `y` with perhaps `x`, one `x` with perhaps a pair `y`, or two "
                "points `start=(x, y)` and `end=(x, y)`"
            )
        if not all(np.isfinite(value).all() for value in given if value is not None):
            raise ValueError("the position of a section must be finite")

    @property
    def _direction(self) -> str:
        if self.start is not None:
            return "cross-section"
        return "northward" if self.y is not None and not np.ndim(self.y) else "eastward"

    def _ends(self, grid: Grid) -> tuple[Point, Point]:
        """Return the two ends, in the order that has the positive direction on the left."""
        x: Any = self.x
        y: Any = self.y
        if self.start is not None and self.end is not None:
            (x0, y0), (x1, y1) = self.start, self.end
            if grid.is_spherical and grid.is_periodic(-1):  # go the short way round
                x1 = x0 + (x1 - x0 + 180) % 360 - 180
            elif grid.is_spherical:
                x0, x1 = wrap(grid, 1, np.array([x0, x1]))
        elif self._direction == "eastward":
            (x0, x1), (y1, y0) = (x, x), axis_limits(grid, 0, y)
        elif x is None or np.ndim(x):
            (x0, x1), (y0, y1) = axis_limits(grid, 1, x), (y, y)
        else:
            row, columns = coast_to_coast(grid, x, y)
            x0, x1 = grid.bounds[1][0] + grid.spacing[1] * np.array([columns.start, columns.stop])
            y0 = y1 = grid.bounds[0][0] + grid.spacing[0] * row
        if not is_on_grid(grid.surface, np.array([x0, x1]), np.array([y0, y1]), np.zeros(2)).all():
            raise ValueError(
                f"the section from ({x0:g}, {y0:g}) to ({x1:g}, {y1:g}) does not lie within {grid}"
            )
        shift = float(wrap(grid, 1, np.array(x0))) - x0 if grid.is_spherical else 0
        return (x0 + shift, y0), (x1 + shift, y1)

    def outlines(self, grid: Grid) -> list[Box]:
        """Return the section on `grid` as one box of no width or, if it slants, as its two ends."""
        (x0, y0), (x1, y1) = self._ends(grid)
        if x0 == x1 or y0 == y1:
            return [[min(x0, x1), max(x0, x1), min(y0, y1), max(y0, y1)]]
        return [[x0, x0, y0, y0], [x1, x1, y1, y1]]

    def _transport(self, model: Model) -> Callable[..., Array]:
        """Return a function of the model and what is `carried`, as `add_transports` takes that."""
        grid, sides = model.grid, []
        if not hasattr(model, "_face_transports"):
            raise ValueError(f"{type(self).__name__} needs a model on a C grid")
        if self.z is not None and not grid.z_faces:
            raise ValueError("a range of `z` needs a grid with levels")
        for location, signs in zip(
            (U_FACE, V_FACE), _staircase(grid, *self._ends(grid)), strict=True
        ):
            weights = grid.tile.own(signs) * grid.is_wet(location)
            if self.z is not None:
                inside = thicknesses_between(grid, location, self.z)
                whole = grid.thicknesses(location)
                weights = weights * inside / np.where(whole > 0, whole, 1)
            weights = weights.reshape(-1, *weights.shape[-2:])
            sides.append((np.argwhere(weights), weights[weights != 0]))
        if not grid.arch.ranks.any(any(len(cells) for cells, _ in sides)):
            raise ValueError("the section crosses no sea on this grid, or is shorter than a cell")
        arch = grid.arch.local
        faces = [tuple(map(arch.array, side)) for side in sides]

        def transport(model: Any, carried: tuple[Array, float] | None = None) -> Array:
            total, (*operators, inputs) = grid.arch.zeros(()), model._face_transports()
            for side, operator, mean in zip(faces, operators, (mean_x_f, mean_y_f), strict=True):
                arguments = total, grid.metrics, side, (operator, mean, inputs), carried
                launch(grid.arch, None, side[1].shape, add_transports, *arguments)
            return grid.arch.sum_over_ranks(total)

        return transport


@dataclass(frozen=True, kw_only=True, eq=False)
class VolumeTransport(_Transport):
    """The volume transport through a section, in Sv (10⁶ m³ s⁻¹).

    The section follows the nearest faces of cells, so sections that close a box conserve volume.
    Positions are in degrees on a sphere and in m on a plane. Give either `x` and `y`, or `start`
    and `end`.

    Parameters
    ----------
    x, y : float or (float, float), optional
        With one `y`, the transport is northward: through the whole line of latitude, through its
        part from west to east between a pair `x`, or from coast to coast around one `x`. With one
        `x` and no `y`, or a pair `y`, it is eastward through that meridian.
    start, end : (float, float), optional
        The `(x, y)` of two ends, joined by a line that is straight in those coordinates, the short
        way round a globe. A flow to the left is positive: northward if the line runs east.
    z : (float, float), optional
        A range of heights, or of positive depths, in m. A cell counts by the part of it that is
        inside. By default the section covers the whole depth.
    window : float or pair of dates, default 0
        J is the mean over this many seconds at the end of the run, or the final value if it is 0.
    name : str, default ""
        What J is called in results and pictures. By default a name is made up for it.

    Examples
    --------
    >>> from undertow.experiments import VolumeTransport
    >>> gulf_stream = VolumeTransport(y=26, x=(-82, -70), z=(0, 1000))
    >>> greenland_to_scotland = VolumeTransport(start=(-43, 60), end=(-5, 57))
    """

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the units of a sverdrup and a name with the direction, for any `model`."""
        return SVERDRUP, f"{self._direction} transport"

    def diagnostic(self, model: Model) -> Diagnostic:
        """Return a function that computes the transport in Sv, on the grid of `model`."""
        transport = self._transport(model)
        return lambda model: transport(model) * 1e-6


@dataclass(frozen=True, kw_only=True, eq=False)
class HeatTransport(_Transport):
    """The heat that the resolved flow carries through a section, in PW (10¹⁵ W).

    It is the integral of `density * heat_capacity * (T - reference)` times the volume transport,
    with `T` as the mean of the cells beside each face. Diffusion and a closure's eddies are not
    included.

    Parameters
    ----------
    x, y, start, end, z : optional
        The section and its positive direction, as for `VolumeTransport`.
    reference : float, default 0
        The reference temperature in °C. It matters only if there is a net flow through the section.
    window : float or pair of dates, default 0
        J is the mean over this many seconds at the end of the run, or the final value if it is 0.
    name : str, default ""
        What J is called in results and pictures. By default a name is made up for it.

    Examples
    --------
    >>> from undertow.experiments import HeatTransport
    >>> atlantic = HeatTransport(x=-45, y=26)
    """

    reference: float = 0.0

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the units "PW" and a name with the direction, for any `model`."""
        return "PW", f"{self._direction} heat transport"

    def diagnostic(self, model: Model) -> Diagnostic:
        """Return a function that computes the transport in PW, on the grid of `model`."""
        model.field("T")  # which raises if there is none
        transport = self._transport(model)

        def heat(model: Any) -> Any:
            flux = transport(model, (model.field("T"), float(self.reference)))
            return flux * model.density * model.heat_capacity * 1e-15

        return heat


@dataclass(frozen=True, kw_only=True, eq=False)
class FreshwaterTransport(_Transport):
    """The fresh water that the resolved flow carries through a section, in Sv (10⁶ m³ s⁻¹).

    It is the integral of `(reference - S) / reference` times the volume transport, with `S` as the
    mean of the cells beside each face. Diffusion and a closure's eddies are not included.

    Parameters
    ----------
    x, y, start, end, z : optional
        The section and its positive direction, as for `VolumeTransport`.
    reference : float, default 35
        The reference salinity in g kg⁻¹.
    window : float or pair of dates, default 0
        J is the mean over this many seconds at the end of the run, or the final value if it is 0.
    name : str, default ""
        What J is called in results and pictures. By default a name is made up for it.

    Examples
    --------
    >>> from undertow.experiments import FreshwaterTransport
    >>> south_atlantic = FreshwaterTransport(x=-20, y=-34, reference=34.8)
    """

    reference: float = 35.0

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the units of a sverdrup and a name with the direction, for any `model`."""
        return SVERDRUP, f"{self._direction} fresh-water transport"

    def diagnostic(self, model: Model) -> Diagnostic:
        """Return a function that computes the transport in Sv, on the grid of `model`."""
        if not 0 < (reference := float(self.reference)) < math.inf:
            raise ValueError(f"the reference salinity must be positive, not {reference:g}")
        model.field("S")  # which raises if there is none
        transport = self._transport(model)
        return lambda model: transport(model, (model.field("S"), reference)) * (-1e-6 / reference)
