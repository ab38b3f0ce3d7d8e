"""The divergence and the strain rates that closures use, against analytic flows on a sphere."""

import numpy as np

from undertow.kernels import CPU
from undertow.model import CORNER, LatitudeLongitudeGrid, ShallowWaterModel, diagnostic, operators

RADIUS = 6e6


class Kinematics:
    @diagnostic("s-1", "divergence")
    def divergence(self, k, j, i, grid, state):
        return operators.divergence(k, j, i, grid, state.u, state.v)

    @diagnostic("s-1", "tension")
    def tension(self, k, j, i, grid, state):
        return operators.tension_strain(k, j, i, grid, state.u, state.v)

    @diagnostic("s-1", "shear", CORNER)
    def shear(self, k, j, i, grid, state):
        return operators.shear_strain(k, j, i, grid, state.u, state.v)


def test_only_the_flow_beyond_a_rigid_rotation_is_strained():
    """A rotation about an axis through the equator, plus 1 m/s to the east and 2 to the north."""
    grid = LatitudeLongitudeGrid(
        CPU(), (60, 180), longitude=(0, 360), latitude=(-60, 60), radius=RADIUS
    )
    model = ShallowWaterModel(
        grid,
        depth=100,
        u=lambda x, y: 1 + np.sin(np.radians(y)) * np.cos(np.radians(x)),
        v=lambda x, y: 2 - np.sin(np.radians(x)),
        closure=Kinematics(),
    )
    for name, factor in {"divergence": -2, "tension": -2, "shear": 1}.items():
        field = model.field(name)
        expected = factor * np.tan(np.radians(grid.nodes(field.location)[0]))[:, None]
        assert np.abs(RADIUS * field.to_numpy() - expected)[1:-1].max() < 0.01, name
