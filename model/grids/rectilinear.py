"""Grids on a plane."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from undertow.kernels import Architecture
from undertow.model.core.types import Floats

from .building import BuiltGrid


class RectilinearGrid(BuiltGrid):
    """Equal rectangles on a plane. `x` and `y` are the edges of the domain, in metres.

    `topology` is for `(y, x)`. `land` is a boolean array or a function of `(x, y)`.

    With a `shape` of `(nz, ny, nx)`, `z` is `(-depth, 0)` or the faces of the levels. `depth` is
    the sea floor: an array, a function of `(x, y)` or a `DataArray`. The cells on it are partial,
    but no thinner than the `thinnest` share of their level.
    """

    description = "a RectilinearGrid"
    axis_names = "y", "x"
    axis_attributes = {"units": "m"}, {"units": "m"}

    def __init__(
        self,
        arch: Architecture,
        shape: tuple[int, ...],
        *,
        x: tuple[float, float],
        y: tuple[float, float],
        topology: tuple[str, ...] = ("bounded", "bounded"),
        land: ArrayLike | Callable[..., Any] | None = None,
        z: ArrayLike | None = None,
        depth: Any = None,
        thinnest: ArrayLike = 0.2,
        dtype: Any = np.float64,
    ) -> None:
        tile = self._build(arch, shape, (y, x), topology, dtype)
        self._fill(arch, tile, shape, land, z, depth, thinnest)

    def _lengths(self, y: Floats) -> tuple[Floats, float, Floats]:
        dy, dx = self.spacing
        return np.full_like(y, dx), dy, np.full_like(y, dx * dy)
