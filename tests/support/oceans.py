"""Set-ups that several test files share."""

import numpy as np

from undertow.kernels import CPU
from undertow.model import (
    LatitudeLongitudeGrid,
    QuadraticDrag,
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
