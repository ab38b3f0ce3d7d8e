"""Arakawa C grids, with land.

Cell `(j, i)` has its tracer at the centre, `u` on its western face, `v` on its southern face and
vorticity at its south-west corner. On a bounded axis, face 0 is a wall, and the far wall is the
first halo cell.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..kernels import Array
from ..kernels.architectures import Architecture

EARTH_RADIUS = 6.37122e6  # m
HALO = 2
Floats = NDArray[np.float64]

# Where a field lives in a cell, in array order: (y, x).
CENTER, U_FACE = ("center", "center"), ("center", "face")
V_FACE, CORNER = ("face", "center"), ("face", "face")


class Metrics(NamedTuple):
    """What kernels know of a grid. Lengths vary only with `j`: `_c` at centres, `_f` at faces."""

    dx_c: Array
    dx_f: Array
    dy: float
    area_c: Array
    area_f: Array
    y_f: Array
    wet: Array  # 1 in the sea, 0 on land and beyond walls


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Grid:
    """What the two kinds of grid share. Everything is in array order, `(y, x)`."""

    axis_names: ClassVar[tuple[str, str]]
    axis_attributes: ClassVar[tuple[dict[str, str], dict[str, str]]]

    arch: Architecture
    shape: tuple[int, int]
    bounds: tuple[tuple[float, float], tuple[float, float]]
    topology: tuple[str, str]
    dtype: np.dtype[Any]
    metrics: Metrics

    def _build(
        self, arch: Architecture, shape: Any, bounds: Any, topology: Any, land: Any, dtype: Any
    ) -> None:
        if np.shape(shape) != (2,) or not all(
            isinstance(n, int | np.integer) and n > 0 for n in shape
        ):
            raise ValueError(f"shape must be two positive integers, (ny, nx), not {shape!r}")
        for name, ends in zip(self.axis_names, bounds, strict=True):
            if np.shape(ends) != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
                raise ValueError(f"{name} must be a pair of increasing edges, not {ends!r}")
        if len(topology) != 2 or not set(topology) <= {"periodic", "bounded"}:
            raise ValueError(
                f"topology must be 'periodic' or 'bounded' for y and x, not {topology!r}"
            )
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float64 or float32, not {dtype!r}")
        vars(self).update(
            arch=arch,
            shape=tuple(map(int, shape)),
            bounds=tuple((float(low), float(high)) for low, high in bounds),
            topology=tuple(topology),
            dtype=np.dtype(dtype),
        )
        vars(self).update(metrics=self._metrics(land))

    def _lengths(self, y: Floats) -> tuple[Floats, float, Floats]:
        """`dx`, `dy` and the area of cells that are centred on `y`."""
        raise NotImplementedError

    def _metrics(self, land: ArrayLike | Callable[..., Any] | None) -> Metrics:
        if callable(land):
            land = land(*np.meshgrid(*self.nodes(CENTER)[::-1]))
        wet = np.ones(self.shape) if land is None else 1.0 - np.asarray(land, bool)
        if wet.shape != self.shape:
            raise ValueError(f"land must have the grid's shape {self.shape}, not {wet.shape}")
        if not wet.any():
            raise ValueError("every cell of the grid is land")
        for axis, topology in enumerate(self.topology):
            widths = [(HALO, HALO) if a == axis else (0, 0) for a in range(2)]
            wet = np.pad(wet, widths, "wrap") if topology == "periodic" else np.pad(wet, widths)

        def with_halo(values: Floats) -> Array:
            interior = tuple(n - 2 * HALO for n in values.shape)
            return self.arch.zeros(interior, self.dtype, HALO).untracked_fill(values, halo=True)

        rows = np.arange(-HALO, self.shape[0] + HALO)
        y_f = self.bounds[0][0] + self.spacing[0] * (
            rows % self.shape[0] if self.is_periodic(0) else rows
        )
        (dx_c, dy, area_c), (dx_f, _, area_f) = (
            self._lengths(y_f + self.spacing[0] / 2),
            self._lengths(y_f),
        )
        arrays = {
            "dx_c": dx_c,
            "dx_f": dx_f,
            "area_c": area_c,
            "area_f": area_f,
            "y_f": y_f,
            "wet": wet,
        }
        return Metrics(dy=dy, **{name: with_halo(values) for name, values in arrays.items()})

    @property
    def spacing(self) -> tuple[float, float]:
        """The size of a cell, in the units of the coordinates."""
        (south, north), (west, east) = self.bounds
        return (north - south) / self.shape[0], (east - west) / self.shape[1]

    def is_periodic(self, axis: int) -> bool:
        return self.topology[axis] == "periodic"

    def nodes(self, location: tuple[str, str] = CENTER) -> tuple[Floats, Floats]:
        """The 1-D coordinates `(y, x)` of the points at a location."""
        y, x = (
            low + step * (np.arange(n) + (0.5 if place == "center" else 0))
            for (low, _), step, n, place in zip(
                self.bounds, self.spacing, self.shape, location, strict=True
            )
        )
        return y, x

    def dimensions(self, location: tuple[str, str] = CENTER) -> tuple[str, str]:
        """The names of those coordinates in xarray, such as `("lat", "lon_u")`."""
        y, x = self.axis_names
        return y + "_v" * (location[0] == "face"), x + "_u" * (location[1] == "face")

    def is_wet(self, location: tuple[str, str] = CENTER) -> NDArray[np.bool_]:
        """Where every cell that touches a point is sea."""
        wet = self.metrics.wet.to_numpy(halo=True) > 0
        for axis, place in enumerate(location):
            wet = wet & np.roll(wet, 1, axis) if place == "face" else wet
        return wet[HALO:-HALO, HALO:-HALO]

    def areas(self, location: tuple[str, str] = CENTER) -> Floats:
        """The area around each point, in m2."""
        by_row = self.metrics.area_c if location[0] == "center" else self.metrics.area_f
        return np.broadcast_to(by_row.to_numpy()[:, None], self.shape).astype(float)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # It never changes, and fields recognise their grid by identity.

    def __repr__(self) -> str:
        axes = ", ".join(
            f"{name}={ends}" for name, ends in zip(self.axis_names, self.bounds, strict=True)
        )
        return f"{type(self).__name__}(shape={self.shape}, {axes}, topology={self.topology})"


class RectilinearGrid(Grid):
    """Equal rectangles on a plane. `x` and `y` are the edges of the domain, in metres.

    `shape` and `topology` are for `(y, x)`. `land` is a boolean array or a function of `(x, y)`.
    """

    axis_names = "y", "x"
    axis_attributes = {"units": "m"}, {"units": "m"}

    def __init__(
        self,
        arch: Architecture,
        shape: tuple[int, int],
        *,
        x: tuple[float, float],
        y: tuple[float, float],
        topology: tuple[str, str] = ("bounded", "bounded"),
        land: ArrayLike | Callable[..., Any] | None = None,
        dtype: Any = np.float64,
    ) -> None:
        self._build(arch, shape, (y, x), topology, land, dtype)

    def _lengths(self, y: Floats) -> tuple[Floats, float, Floats]:
        dy, dx = self.spacing
        return np.full_like(y, dx), dy, np.full_like(y, dx * dy)


class LatitudeLongitudeGrid(Grid):
    """Equal angles on a sphere, short of the poles. The edges are in degrees.

    It is periodic in longitude if that spans 360°, unless `topology` says otherwise. `land` is a
    boolean array or a function of `(longitude, latitude)`.
    """

    axis_names = "lat", "lon"
    axis_attributes = (
        {"units": "degrees_north", "standard_name": "latitude"},
        {"units": "degrees_east", "standard_name": "longitude"},
    )
    radius: float

    def __init__(
        self,
        arch: Architecture,
        shape: tuple[int, int],
        *,
        longitude: tuple[float, float],
        latitude: tuple[float, float],
        topology: tuple[str, str] | None = None,
        land: ArrayLike | Callable[..., Any] | None = None,
        radius: float = EARTH_RADIUS,
        dtype: Any = np.float64,
    ) -> None:
        span = float(np.ptp(longitude))
        topology = topology or ("bounded", "periodic" if np.isclose(span, 360) else "bounded")
        if (
            np.abs(latitude).max() >= 90
            or span > 360.000001
            or topology[0] == "periodic"
            or not radius > 0
        ):
            raise ValueError(
                "a latitude-longitude grid needs walls short of the poles, at most 360° of "
                f"longitude and a positive radius, not latitude={latitude}, longitude={longitude}, "
                f"topology={topology}, radius={radius}"
            )
        vars(self).update(radius=float(radius))
        self._build(arch, shape, (latitude, longitude), topology, land, dtype)

    def _lengths(self, y: Floats) -> tuple[Floats, float, Floats]:
        dlat, dlon = np.radians(self.spacing)
        # Halo rows may lie past a pole. They are land, and only need lengths that are not zero.
        cosine = np.maximum(np.cos(np.radians(y)), 1e-6)
        area = self.radius**2 * dlon * 2 * np.sin(dlat / 2) * cosine
        return self.radius * dlon * cosine, float(self.radius * dlat), area
