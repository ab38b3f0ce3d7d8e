"""Set-ups that several test files share."""

import numpy as np

from undertow.kernels import CPU
from undertow.model import (
    BetaPlane,
    LatitudeLongitudeGrid,
    LinearDrag,
    QuadraticDrag,
    RectilinearGrid,
    ShallowWaterModel,
    SphericalCoriolis,
    Viscosity,
    WindStress,
)


def rough_world(arch=None, dtype=float, **changes):
    """A small periodic ocean in motion, with islands, a rough floor and every kind of physics."""
    random, shape = np.random.default_rng(0), (10, 16)
    land = random.random(shape) < 0.15
    grid = LatitudeLongitudeGrid(
        arch or CPU(), shape, longitude=(0, 360), latitude=(-60, 60), land=land, dtype=dtype
    )
    settings = {
        "depth": random.uniform(50, 4000, shape),
        "coriolis": SphericalCoriolis(),
        "wind_stress": WindStress(*random.normal(0, 0.1, (2, *shape))),
        "drag": QuadraticDrag(),
        "viscosity": Viscosity(1e6),
        "walls": "no-slip",
        "u": random.normal(0, 0.3, shape),
        "v": random.normal(0, 0.3, shape),
        "eta": random.normal(0, 0.5, shape),
    }
    return ShallowWaterModel(grid, **settings | changes)


def plane(arch, dtype=float):
    """A linear model that is periodic both ways."""
    grid = RectilinearGrid(
        arch, (6, 7), x=(0, 4e6), y=(0, 3e6), topology=("periodic", "periodic"), dtype=dtype
    )
    u, v, eta, depth = np.random.default_rng(0).uniform(0.1, 1, (4, 6, 7))
    parts = {"coriolis": BetaPlane(), "drag": LinearDrag(), "viscosity": Viscosity(1e5)}
    return ShallowWaterModel(
        grid,
        depth=1e3 * depth,
        u=u,
        v=v,
        eta=eta,
        wind_stress=WindStress(0.1),
        linear=True,
        **parts,
    )
