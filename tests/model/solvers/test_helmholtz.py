"""The solver of the implicit free surface, against a direct solve."""

import numpy as np
import pytest

from undertow.model import LatitudeLongitudeGrid
from undertow.model.solvers import helmholtz


@pytest.mark.parametrize("tolerance", [1e-4, 1e-10])
def test_a_stiff_solve_near_the_poles_is_short_and_meets_its_tolerance(
    arch, tolerance, monkeypatch
):
    random, (ny, nx), stiffness = np.random.default_rng(0), (20, 24), 2e10
    depth = random.uniform(-500, 4000, (ny, nx))
    grid = LatitudeLongitudeGrid(
        arch, (1, ny, nx), longitude=(0, 360), latitude=(-88, 88), z=(-4000, 0), depth=depth
    )
    metrics, area = grid.metrics, np.broadcast_to(grid.surface.areas(), (ny, nx)).ravel()
    west = metrics.depth_u.to_numpy() * metrics.dy / metrics.dx_c.to_numpy()[:, None]
    south = metrics.depth_v.to_numpy() * metrics.dx_f.to_numpy()[:, None] / metrics.dy
    cells, coupling = np.arange(ny * nx).reshape(ny, nx), np.zeros((ny * nx, ny * nx))
    coupling[cells, np.roll(cells, 1, 1)], coupling[cells, np.roll(cells, 1, 0)] = west, south
    coupling = stiffness * (coupling + coupling.T)
    diagonal = area + coupling.sum(axis=1)

    ratios, weights = [], helmholtz._chebyshev_weights
    monkeypatch.setattr(
        helmholtz, "_chebyshev_weights", lambda r, t: ratios.append(r) or weights(r, t)
    )
    b = area * random.normal(1, 1, ny * nx)
    expected = np.linalg.solve(np.diag(diagonal) - coupling, b)
    solve = helmholtz.helmholtz_solver(grid, stiffness, tolerance)
    error = solve(arch.array(b.reshape(ny, nx)), stiffness).to_numpy().ravel() - expected
    assert diagonal @ error**2 < tolerance**2 * (diagonal @ expected**2)

    radius = np.linalg.eigvalsh(coupling / np.sqrt(np.outer(diagonal, diagonal))).max()
    least, plain = radius / (1 - radius), (diagonal / area).max() - 1
    assert least < ratios[-1] < min(2 * least, plain / 2)
