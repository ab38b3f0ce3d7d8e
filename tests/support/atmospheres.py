"""Small spectral models with every part."""

import numpy as np

from undertow.model import (
    DAY,
    BarotropicModel,
    GaussianGrid,
    Hyperdiffusion,
    Leapfrog,
    Relaxation,
    SpectralShallowWaterModel,
    SphericalCoriolis,
    TimeSeries,
    Viscosity,
)


def _parts(grid):
    noise = np.random.default_rng(0).normal
    return noise, {
        "coriolis": SphericalCoriolis(),
        "hyperdiffusion": Hyperdiffusion(),
        "viscosity": Viscosity(1e6),
        "vorticity": 2e-5 * noise(size=grid.shape),
        "forcing": {
            "u": Relaxation(TimeSeries([0, 4000], [10.0, noise(size=grid.shape)]), 1 / DAY),
            "vorticity": Relaxation(1e-5 * noise(size=grid.shape), lambda x, y: y**2 / 8100 / DAY),
        },
    }


def busy_barotropic(arch, dtype=np.float64):
    grid = GaussianGrid(arch, 7, dtype=dtype)
    return BarotropicModel(grid, **_parts(grid)[1])


def busy_atmosphere(arch, dtype=np.float64):
    noise, parts = _parts(grid := GaussianGrid(arch, 7, dtype=dtype))
    parts["forcing"] |= {"v": Relaxation(1.0, 1 / DAY), "eta": Relaxation(30.0, 1 / DAY)}
    return SpectralShallowWaterModel(
        grid,
        orography=500 * noise(size=grid.shape),
        divergence=4e-6 * noise(size=grid.shape),
        eta=200 * noise(size=grid.shape),
        timestepper=Leapfrog(implicit=0.6),
        **parts,
    )
