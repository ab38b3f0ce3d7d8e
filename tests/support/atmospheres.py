"""Small spectral models with every part."""

import numpy as np

from undertow.model import (
    DAY,
    BarotropicModel,
    GaussianGrid,
    HeldSuarez,
    Hyperdiffusion,
    Leapfrog,
    PrimitiveEquationModel,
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


def busy_primitive(arch, dtype=np.float64):
    grid, noise = GaussianGrid(arch, 7, levels=3, dtype=dtype), np.random.default_rng(0).normal
    return PrimitiveEquationModel(
        grid,
        coriolis=SphericalCoriolis(),
        hyperdiffusion=Hyperdiffusion(),
        viscosity=Viscosity(1e6),
        closure=HeldSuarez(stratosphere_temperature=210.0),
        forcing={"u": Relaxation(TimeSeries([0, 4000], [10.0, noise(size=grid.shape)]), 1 / DAY)},
        orography=300 * noise(size=grid.surface.shape),
        pressure_levels=(4e4, 7e4),
        vorticity=2e-5 * noise(size=grid.shape),
        divergence=4e-6 * noise(size=grid.shape),
        temperature=230 + 50 * grid.nodes()[0][:, None, None] + 3 * noise(size=grid.shape),
        surface_pressure=1e5 + 1e3 * noise(size=grid.surface.shape),
    )
