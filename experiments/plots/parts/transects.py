"""A `Transect` lays a field out along one horizontal axis, or along any line across its grid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from undertow.model.core.constants import EARTH_RADIUS
from undertow.model.core.types import Floats

from .dimensions import (
    arranged,
    cell_edges,
    dimension,
    format_position,
    is_periodic,
    kind_of,
    unwrapped,
)
from .plane import nearest

if TYPE_CHECKING:
    import xarray as xr

_SAMPLES = 1000  # along a line, to find the cells that it crosses


class Transect:
    """The horizontal axis of a section or a Hovmöller diagram of `field`.

    It follows the line through the points `along`, or else the field's one horizontal dimension.

    Attributes
    ----------
    name : str
        The coordinate along the axis: one of the field's, or "distance", in m.
    note : str
        Where the line runs, in words.
    """

    def __init__(self, field: xr.DataArray, along: Sequence[Sequence[float]] | None) -> None:
        self._field, self._has_line, self.note = field, along is not None, ""
        if along is None:
            self.name = str(field.dims[-1])
            return
        y_name, x_name = map(str, field.dims[-2:])
        corners = np.array(along, float)
        if corners.ndim != 2 or corners.shape[1] != 2 or not np.ptp(corners, axis=0).any():
            raise ValueError(f"along must be two or more different points (x, y), not {along!r}")
        is_spherical = x_name.startswith("lon")
        if is_spherical and abs(corners[1, 0] - corners[0, 0]) != 360:
            corners[:, 0] = np.unwrap(corners[:, 0], period=360)
        lengths = np.r_[0, np.hypot(*np.diff(corners, axis=0).T).cumsum()]
        steps = np.linspace(0, lengths[-1], 2 * _SAMPLES + 1)
        x, y = (np.interp(steps, lengths, corners[:, axis]) for axis in (0, 1))
        self._x, self._y = x[1::2], y[1::2]
        for name, points in ((x_name, self._x), (y_name, self._y)):
            _check_within(field[name], points)
        places = [f"{format_position(y_name, y)} {format_position(x_name, x)}" for x, y in corners]
        self.note = f"From {' to '.join(places)}"
        dx, dy = np.diff(x[::2]), np.diff(y[::2])
        if not dy.any() and abs(np.sign(dx).sum()) == _SAMPLES:
            self.name, self._edges = x_name, x[::2]
            self.note = f"Along {format_position(y_name, y[0])}"
        elif not dx.any() and abs(np.sign(dy).sum()) == _SAMPLES:
            self.name, self._edges = y_name, y[::2]
            self.note = f"Along {format_position(x_name, x[0])}"
        else:
            if is_spherical:
                metres = np.radians(EARTH_RADIUS)
                dx, dy = metres * dx * np.cos(np.radians(self._y)), metres * dy
            self.name, self._edges = "distance", np.r_[0, np.hypot(dx, dy).cumsum()]

    def arrange(self, field: xr.DataArray, first: str, wanted: str) -> xr.DataArray:
        """Check that another field suits this transect, with a first dimension of this kind."""
        return arranged(field, f"{first} {'y x' if self._has_line else kind_of(self.name)}", wanted)

    def cells(self, field: xr.DataArray) -> tuple[Floats, Floats]:
        """Return the edges of the cells along the transect, and their values on a last axis."""
        if not self._has_line:
            nodes = field[field.dims[-1]].to_numpy().astype(float)
            if self.name.startswith("lon"):
                own = unwrapped(self._field[self.name].to_numpy())
                nodes = (nodes - (west := cell_edges(np.sort(own))[0] - 1e-6)) % 360 + west
            return cell_edges(np.sort(nodes)), field.to_numpy()[..., np.argsort(nodes)]
        j, i = (
            nearest(field[name].to_numpy(), points, name)
            for name, points in zip(field.dims[-2:], (self._y, self._x), strict=True)
        )
        starts = np.flatnonzero(np.r_[True, (np.diff(j) != 0) | (np.diff(i) != 0)])
        return self._edges[np.r_[starts, -1]], field.to_numpy()[..., j[starts], i[starts]]

    def floor(self, depth: xr.DataArray) -> tuple[Floats, Floats] | None:
        """Return the edges of the cells and the depth of each, unless the field is a mean."""
        if self._has_line:
            return self.cells(depth)
        across = "y" if kind_of(self.name) == "x" else "x"
        chosen = [c for n, c in self._field.coords.items() if kind_of(n) == across and not c.ndim]
        if not chosen:
            return None
        name = dimension(depth, across)
        nodes, place = depth[name].to_numpy(), float(chosen[0])
        # A face is as deep as the shallower of the two cells that share it.
        shift = np.ptp(nodes[:2]) / 2 * (chosen[0].name != name)
        sides = nearest(nodes, np.array([place - shift, place + shift]), name)
        return self.cells(depth.isel({name: sides}).min(name, skipna=False))


def _check_within(nodes: xr.DataArray, points: Floats) -> None:
    """Raise if a point is more than a cell beyond the nodes along one dimension."""
    name, values = str(nodes.name), nodes.to_numpy().astype(float)
    if name.startswith("lon"):
        if is_periodic(values):
            return
        values = unwrapped(values)
        points = (points - values.mean() + 180) % 360 + values.mean() - 180
    low, high = cell_edges(np.sort(values))[[0, -1]]
    slack = (high - low) / len(values) / 2
    if not ((low - slack <= points) & (points <= high + slack)).all():
        ends = " to ".join(format_position(name, end) for end in (low, high))
        raise ValueError(f"the line leaves the field, which runs from {ends}")
