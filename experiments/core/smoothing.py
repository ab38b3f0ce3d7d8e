"""Smoothing a field along its levels, around land and not across it."""

from __future__ import annotations

from typing import Any

import numpy as np

from undertow.model.core.locations import Location
from undertow.model.grids import Grid


def smoother(grid: Grid, location: Location, length: float) -> Any:
    """`(1 - length² ∇²)⁻¹` on the points in the sea, scaled so as to keep the size of noise."""
    from scipy import sparse
    from scipy.sparse.linalg import LinearOperator, splu

    wet = grid.whole_sea(location)
    count, areas = int(wet.sum()), np.broadcast_to(grid.whole.areas(location), wet.shape)
    numbers, dy = np.where(wet, np.cumsum(wet).reshape(wet.shape) - 1, -1), grid.metrics.dy
    matrix = sparse.diags(areas[wet])
    for axis, distances in ((-2, dy), (-1, areas / dy)):
        others = np.roll(numbers, 1, axis)
        if not grid.is_periodic(axis):
            np.moveaxis(others, axis, 0)[0] = -1
        is_joined = wet & (others >= 0)
        points = sparse.identity(count, format="csr")
        difference = points[numbers[is_joined]] - points[others[is_joined]]
        matrix += (
            difference.T @ sparse.diags((length**2 * areas / distances**2)[is_joined]) @ difference
        )
    solve, weights = splu(matrix.tocsc()).solve, areas[wet]
    noise = np.random.default_rng(0).normal(size=(count, 16))
    weights = weights / solve(weights[:, None] * noise).std()
    return LinearOperator(
        (count, count),
        matvec=lambda x: solve(weights * x.ravel()),
        rmatvec=lambda y: weights * solve(y.ravel()),
        dtype=float,
    )
