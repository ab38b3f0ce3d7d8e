"""Define the objectives that are volume transports through sections."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from undertow.experiments.core.units import SVERDRUP
from undertow.model import U_FACE, V_FACE
from undertow.model.core.types import Floats, Mask
from undertow.model.grids import Grid, SphericalGrid
from undertow.model.models.base import Model

from .base import Box, Diagnostic, Objective

_TO_SVERDRUPS = 1e-6  # from m3 s-1


def _eastward_offset(grid: Grid, xs: Floats, x: float) -> Floats:
    """Return how far east of `x` each of `xs` lies, the short way round on a sphere."""
    return (xs - x + 180) % 360 - 180 if isinstance(grid, SphericalGrid) else xs - x


def _wet_span(wet: Mask, middle: int) -> range:
    """Return the unbroken range of wet cells around `middle`. It is empty if that is land."""
    coasts = np.flatnonzero(~wet)
    before, after = coasts[coasts <= middle], coasts[coasts >= middle]
    return range(before.max(initial=-1) + 1, after.min(initial=len(wet)))


def _no_sea_error(grid: Grid, x: float, y: float | tuple[float, float]) -> ValueError:
    y_name, x_name = grid.axis_names
    return ValueError(f"the section at {x_name} {x}, {y_name} {y} crosses no sea on this grid")


def coast_to_coast(grid: Grid, x: float, y: float) -> tuple[int, range]:
    """Return the row of southern faces nearest `y`, and its unbroken wet columns around `x`."""
    (ys, xs), n = grid.whole.nodes(V_FACE), grid.whole.shape[-1]
    north, east = np.abs(ys - y), np.abs(_eastward_offset(grid, xs, x))
    row, middle = int(north.argmin()), int(east.argmin())
    wet = grid.whole.is_wet(V_FACE)[row]
    if not wet[middle] or north[row] > grid.spacing[0] or east[middle] > grid.spacing[1]:
        raise _no_sea_error(grid, x, y)
    # Roll a periodic row so that it starts on land, if it has any.
    seam = int(wet.argmin()) if grid.is_periodic(-1) else 0
    columns = _wet_span(np.roll(wet, -seam), (middle - seam) % n)
    first = (columns.start + seam) % n
    return row, range(first, first + len(columns))


@dataclass(frozen=True, eq=False)
class SectionTransport(Objective):
    """The eastward volume transport through a north-south section, in Sv (10⁶ m³ s⁻¹).

    The section covers the whole depth. For a depth range or another line, use `VolumeTransport`.

    Parameters
    ----------
    x : float
        The section's position, in degrees east on a sphere and in m on a plane. The nearest line
        of cell faces is used.
    y : float or (float, float)
        The section's two ends, or one point from which it runs to the coast in each direction, in
        degrees north or in m.
    window : float or pair of dates, default 0
        J is the mean over this many seconds at the end of the run, or the final value if it is 0.
        A window longer than the run covers the whole run.
    name : str, default ""
        What J is called in results and pictures. By default a name is made up for it.

    Examples
    --------
    >>> from undertow.experiments import SectionTransport
    >>> from undertow.model import DAY
    >>> drake_passage = SectionTransport(-68, -60, window=DAY)
    """

    x: float
    y: float | tuple[float, float]

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the units of a sverdrup and the name "eastward transport", for any `model`."""
        return SVERDRUP, "eastward transport"

    def faces(self, grid: Grid) -> tuple[range, int]:
        """Find the western cell faces that make up the section.

        Parameters
        ----------
        grid : Grid
            The model's grid. The indices are those of the whole grid, not of a rank's tile.

        Returns
        -------
        rows : range
            The section's indices along y.
        column : int
            Its index along x.

        Raises
        ------
        ValueError
            If `x` or `y` has the wrong shape, or the section crosses no sea.
        """
        if np.ndim(self.x) or np.shape(self.y) not in ((), (2,)):
            raise ValueError("a section runs north at one `x`, from one `y` or between two")
        ys, xs = grid.whole.nodes(U_FACE)
        distance = np.abs(_eastward_offset(grid, xs, self.x))
        column = int(distance.argmin())
        wet = grid.whole.is_wet(U_FACE)[:, column] & (distance[column] <= grid.spacing[1])
        if np.ndim(self.y):
            rows = range(*np.searchsorted(ys, np.sort(self.y)))
        elif np.abs(ys - self.y).min() > grid.spacing[0]:
            rows = range(0)
        else:
            rows = _wet_span(wet, int(np.abs(ys - self.y).argmin()))
        if not wet[rows.start : rows.stop].any():
            raise _no_sea_error(grid, self.x, self.y)
        return rows, column

    def diagnostic(self, model: Model) -> Diagnostic:
        """Return a function that computes the transport in Sv, on the grid of `model`."""
        faces = self.faces(model.grid)
        return lambda model: model.eastward_transport(*faces) * _TO_SVERDRUPS

    def outlines(self, grid: Grid) -> list[Box]:
        """Return the section on `grid` as one box of no width."""
        (rows, column), (ys, xs) = self.faces(grid), grid.whole.nodes(U_FACE)
        half = grid.spacing[0] / 2
        return [[xs[column], xs[column], ys[rows[0]] - half, ys[rows[-1]] + half]]


@dataclass(frozen=True, eq=False)
class Overturning(Objective):
    """The northward volume transport above a depth, from coast to coast, in Sv (10⁶ m³ s⁻¹).

    This is the meridional overturning streamfunction of one basin, at one latitude and depth. It
    needs a grid with levels. For an eastward transport, use `SectionTransport`.

    Parameters
    ----------
    x : float
        A point in the basin, in degrees east on a sphere and in m on a plane. The section runs
        from there to the coast in each direction.
    y : float
        The section's position, in degrees north or in m. The nearest line of cell faces is used.
    depth : float, default 1000
        The depth of the section's lower edge, in m. The nearest face between levels is used.
    eddies : bool, default False
        Whether to add the transport by a closure's eddies, which gives the residual overturning.
    window : float or pair of dates, default 0
        J is the mean over this many seconds at the end of the run, or the final value if it is 0.
        A window longer than the run covers the whole run.
    name : str, default ""
        What J is called in results and pictures. By default a name is made up for it.

    Examples
    --------
    >>> from undertow.experiments import Overturning
    >>> atlantic = Overturning(-45, 26, depth=1000)
    """

    x: float
    y: float
    _: KW_ONLY
    depth: float = 1000.0
    eddies: bool = False

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the units of a sverdrup and the name "northward overturning", for any `model`."""
        return SVERDRUP, "northward overturning"

    def faces(self, grid: Grid) -> tuple[range, int, range]:
        """Find the southern cell faces that make up the section.

        Parameters
        ----------
        grid : Grid
            The model's grid. The indices are those of the whole grid, not of a rank's tile.

        Returns
        -------
        levels : range
            The section's levels, from the top.
        row : int
            Its index along y.
        columns : range
            Its indices along x, which run past the last column if it crosses a periodic seam.

        Raises
        ------
        ValueError
            If the grid has no levels, or `x` and `y` are not one point in the sea.
        """
        if not grid.z_faces:
            raise ValueError("an overturning needs a grid with levels")
        if np.ndim(self.x) or np.ndim(self.y):
            raise ValueError("an overturning takes one point, and runs from it to each coast")
        levels = range(1 + int(np.abs(np.add(grid.z_faces[1:], abs(self.depth))).argmin()))
        return levels, *coast_to_coast(grid, self.x, self.y)

    def diagnostic(self, model: Model) -> Diagnostic:
        """Return a function that computes the transport in Sv, on the grid of `model`."""
        (levels, row, columns), n = self.faces(model.grid), model.grid.whole.shape[-1]
        unwrapped, wrapped = range(columns.start, min(columns.stop, n)), range(columns.stop - n)

        def transport(model: Any) -> Any:
            total = model.northward_transport(levels, row, unwrapped, self.eddies)
            if wrapped:
                total += model.northward_transport(levels, row, wrapped, self.eddies)
            return total * _TO_SVERDRUPS

        return transport

    def outlines(self, grid: Grid) -> list[Box]:
        """Return the section on `grid` as one box of no height."""
        (_, row, columns), y = self.faces(grid), grid.whole.nodes(V_FACE)[0]
        west, east = (
            grid.bounds[1][0] + i * grid.spacing[1] for i in (columns.start, columns.stop)
        )
        return [[west, east, y[row], y[row]]]
