"""Build the square roots of a prior's correlations: along levels, in depth and in time.

Each maps independent numbers of unit variance to correlated ones that still have unit variance.
The horizontal one is a diffusion operator (Weaver and Courtier 2001), which goes around land.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from undertow.model.core.locations import Location
from undertow.model.core.types import Floats, Mask
from undertow.model.grids import Grid

from .smoothing import implicit_diffusion

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

_DIFFUSION_STEPS = 4
_UNCORRELATED = 4  # scales apart, where the correlation is 0.004
_NUGGET = 1e-6  # keeps a Gaussian correlation matrix positive definite
_NUMBERS_AT_ONCE = 2_000_000


def gaussian_root(positions: Floats, scale: float, period: float | None = None) -> Floats:
    """Return the lower-triangular root of the Gaussian correlation between points on a line."""
    distances = positions[:, None] - positions
    if period:  # chords keep the correlation valid on a circle, where arcs do not
        distances = period / np.pi * np.sin(np.pi * distances / period)
    correlation = np.exp(-0.5 * (distances / scale) ** 2) + _NUGGET * np.eye(len(positions))
    return np.asarray(np.linalg.cholesky(correlation / (1 + _NUGGET)))


@functools.cache
def _calibration() -> tuple[Floats, Floats]:
    """Tabulate correlation scales in cells, and the length of diffusion over each of those."""
    lengths, cosines = np.geomspace(0.01, 3, 30), np.cos(np.pi * (np.arange(64) + 0.5) / 64)
    laplacian = 4 - 2 * cosines - 2 * cosines[:, None]
    spectra = (1 + lengths[:, None, None] ** 2 * laplacian) ** (-2 * _DIFFUSION_STEPS)
    neighbours = (spectra * cosines).sum(axis=(1, 2)) / spectra.sum(axis=(1, 2))
    scales = (-2 * np.log(neighbours)) ** -0.5
    return scales, lengths / scales


def _diffusion_length(scale: float, spacing: Floats) -> Floats:
    """Return the length of a step of diffusion that correlates neighbours as a Gaussian would."""
    return np.asarray(scale * np.interp(scale / spacing, *_calibration()))


class _LevelRoot:
    """The root of the horizontal correlation between the wet points of one level."""

    def __init__(self, grid: Grid, location: Location, wet: Mask, length: float) -> None:
        self._solve, areas = implicit_diffusion(
            grid, location, wet, functools.partial(_diffusion_length, length)
        )
        self._areas, self._norms = areas[:, None], np.ones((len(areas), 1))
        # Diffusion piles variance up at coasts, so measure it at each point and divide by it.
        # Points too far apart to be correlated share one probe.
        colours = np.unique(_colours(grid, location, length)[wet], return_inverse=True)[1]
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(areas), 1))
        variances, batch = np.zeros(len(areas)), max(1, _NUMBERS_AT_ONCE // len(areas))
        for first in range(0, count := colours.max() + 1, batch):
            probes = signs * (colours[:, None] == np.arange(first, min(first + batch, count)))
            variances += (self.apply(probes) ** 2).sum(axis=1)
        self._norms = np.sqrt(variances)[:, None]

    def apply(self, columns: Floats) -> Floats:
        columns = columns / np.sqrt(self._areas)
        for _ in range(_DIFFUSION_STEPS):
            columns = self._solve(self._areas * columns)
        return columns / self._norms

    def transpose(self, columns: Floats) -> Floats:
        columns = columns / self._norms
        for _ in range(_DIFFUSION_STEPS):
            columns = self._areas * self._solve(columns)
        return columns / np.sqrt(self._areas)


def _colours(grid: Grid, location: Location, length: float) -> Floats:
    """Number the points of a map so that any two with the same number are uncorrelated."""
    (ny, nx), dy = grid.tile.whole, grid.metrics.dy
    widths = grid.whole.areas(location)[:, 0] / dy

    def along(count: int, spacing: float) -> Floats:
        # Each part is at least the wanted distance long, so this holds across a seam too.
        parts = max(1, int(count // np.ceil(_UNCORRELATED * length / max(spacing, 1e-9 * dy))))
        return np.concatenate([np.arange(len(p)) for p in np.array_split(np.arange(count), parts)])

    return np.array([j * nx + along(nx, dx) for j, dx in zip(along(ny, dy), widths, strict=True)])


def correlation_root(
    grid: Grid, location: Location, length: float | None, depth: float | None
) -> LinearOperator:
    """Return the root of the correlation between sea points, for scales in m that may be None."""
    from scipy.sparse.linalg import LinearOperator

    wet = grid.whole_sea(location).reshape(-1, *grid.tile.whole)
    count, ends = int(wet.sum()), np.cumsum(wet.sum(axis=(1, 2)))[:-1]
    # Being triangular, this mixes only the levels above a point into it, and those are all wet.
    vertical = gaussian_root(grid.nodes(location)[0], depth) if depth else None

    @functools.cache
    def level_root(mask: bytes) -> _LevelRoot:
        return _LevelRoot(
            grid, location, np.frombuffer(mask, bool).reshape(wet[0].shape), length or 0
        )

    roots = [level_root(level.tobytes()) if length and level.any() else None for level in wet]

    def mix_levels(columns: Floats, is_transposed: bool) -> Floats:
        if vertical is None:
            return columns
        full = np.zeros((*wet.shape, columns.shape[1]))
        full[wet] = columns
        return np.asarray(np.tensordot(vertical.T if is_transposed else vertical, full, 1)[wet])

    def apply(columns: Floats) -> Floats:
        levels = np.split(mix_levels(columns.reshape(count, -1), False), ends)
        return np.concatenate([r.apply(c) if r else c for r, c in zip(roots, levels, strict=True)])

    def transpose(columns: Floats) -> Floats:
        pairs = zip(roots, np.split(columns.reshape(count, -1), ends), strict=True)
        return mix_levels(np.concatenate([r.transpose(c) if r else c for r, c in pairs]), True)

    return LinearOperator((count, count), apply, transpose, apply, float, transpose)
