"""Smooth a field horizontally, around land and not across it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.core.locations import Location
from undertow.model.core.types import Floats, Mask
from undertow.model.grids import Grid

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator


def implicit_diffusion(
    grid: Grid, location: Location, wet: Mask, length: Callable[[Floats], Any]
) -> tuple[Callable[[Floats], Floats], Floats]:
    """Return a solver of `areas * (1 - length² ∇²) y = b` on the `wet` points, and their areas.

    `length(spacing)` is in m, for points that far apart. Nothing diffuses through a coast, or from
    one level to another.
    """
    from scipy import sparse
    from scipy.sparse.linalg import splu

    count, areas = int(wet.sum()), np.broadcast_to(grid.whole.areas(location), wet.shape)
    # Number the sea points in order, and mark land with -1.
    indices, dy = np.where(wet, np.cumsum(wet).reshape(wet.shape) - 1, -1), grid.metrics.dy
    matrix = sparse.diags(areas[wet])
    for axis, distances in ((-2, dy), (-1, areas / dy)):
        neighbours = np.roll(indices, 1, axis)
        if not grid.is_periodic(axis):
            np.moveaxis(neighbours, axis, 0)[0] = -1
        is_joined = wet & (neighbours >= 0)
        identity = sparse.identity(count, format="csr")
        difference = identity[indices[is_joined]] - identity[neighbours[is_joined]]
        matrix += (
            difference.T
            @ sparse.diags((length(distances) ** 2 * areas / distances**2)[is_joined])
            @ difference
        )
    return splu(matrix.tocsc()).solve, areas[wet]


def smoothing_operator(grid: Grid, location: Location, length: float) -> LinearOperator:
    """Return the operator `(1 - length² ∇²)⁻¹` on a vector of the sea points.

    `length` is in m. The operator is scaled so that white noise keeps its standard deviation on
    average.
    """
    from scipy.sparse.linalg import LinearOperator

    solve, weights = implicit_diffusion(grid, location, grid.whole_sea(location), lambda _: length)
    count = len(weights)
    # Estimate from random samples how much the solve damps white noise, and undo that.
    noise = np.random.default_rng(0).normal(size=(count, 16))
    weights = weights / solve(weights[:, None] * noise).std()
    return LinearOperator(
        (count, count),
        matvec=lambda x: solve(weights * x.ravel()),
        rmatvec=lambda y: weights * solve(y.ravel()),
        dtype=float,
    )
