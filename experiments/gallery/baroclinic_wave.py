"""A baroclinic wave grows on a westerly jet. What earlier state deepens its cyclone?"""

import math

import numpy as np

from undertow.experiments import Experiment, Measure
from undertow.kernels import CPU, Architecture
from undertow.model import (
    DAY,
    GaussianGrid,
    Hyperdiffusion,
    PrimitiveEquationModel,
    Simulation,
    SphericalCoriolis,
)
from undertow.model.core.types import Floats

# The set-up is that of Jablonowski and Williamson (2006).
ROTATION, GRAVITY, GAS_CONSTANT, SPEED = 7.292e-5, 9.80616, 1004 * 2 / 7, 35.0
DIFFUSION = {21: 2e16, 31: 2e16, 42: 1e16, 85: 1e15, 170: 1e14, 340: 1e13}  # m⁴ s⁻¹


def bell(grid: GaussianGrid, longitude: float, latitude: float, radius: float) -> Floats:
    """Return a map of a Gaussian bell around a point in degrees. Its `radius` is in radians."""
    lat, lon = np.meshgrid(*map(np.radians, grid.surface.nodes()), indexing="ij")
    y, x = math.radians(latitude), math.radians(longitude)
    cosine = math.sin(y) * np.sin(lat) + math.cos(y) * np.cos(lat) * np.cos(lon - x)
    return np.asarray(np.exp(-((np.arccos(cosine.clip(-1, 1)) / radius) ** 2)))


def balanced_jet(grid: GaussianGrid) -> tuple[Floats, Floats, Floats]:
    """Return the eastward wind, the temperature and the orography of the steady state."""
    sigma, lat = grid.nodes()[0][:, None, None], np.radians(grid.nodes()[1])[:, None]
    sine, cosine, phase = np.sin(lat), np.cos(lat), (sigma - 0.252) * np.pi / 2
    core, at_ground = (SPEED * np.cos(angle) ** 1.5 for angle in (phase, 0.748 * np.pi / 2))
    centrifugal = 10 / 63 - 2 * sine**6 * (cosine**2 + 1 / 3)
    coriolis = grid.radius * ROTATION * (1.6 * cosine**3 * (sine**2 + 2 / 3) - np.pi / 4)
    mean = 288 * sigma ** (0.005 * GAS_CONSTANT / GRAVITY) + 4.8e5 * (0.2 - sigma).clip(0) ** 5
    shear = 0.75 * SPEED * np.pi * sigma / GAS_CONSTANT * np.sin(phase) * np.sqrt(np.cos(phase))
    temperature = mean + shear * (2 * core * centrifugal + coriolis)
    orography = at_ground * (at_ground * centrifugal + coriolis) / GRAVITY
    return core * np.sin(2 * lat) ** 2, temperature, orography


def experiment(
    days: float = 6,
    truncation: int = 42,
    levels: int = 24,
    bump: float = 1,
    diffusion: float | None = None,
    dt: float | None = None,
    precision: str = "float64",
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build a balanced jet, with a bump in its wind that grows into a train of cyclones.

    Parameters
    ----------
    days : float, default 6
        The length of the run, in days.
    truncation : int, default 42
        The triangular spectral truncation.
    levels : int, default 24
        The number of sigma levels.
    bump : float, default 1
        The amplitude of the bump in the eastward wind, in m s⁻¹. With 0 the jet is steady.
    diffusion : float, optional
        The coefficient of ∇⁴, in m⁴ s⁻¹. By default it falls with the truncation, as in
        `DIFFUSION`.
    dt : float, optional
        The time step, in s. By default it is 1200 up to T42, and shorter beyond.
    precision : {"float64", "float32"}, default "float64"
        The precision of the fields.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 1 GB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the final vorticity of the lowest level, averaged around the cyclone, in s⁻¹.
    """
    grid = GaussianGrid(arch, truncation, levels=levels, dtype=precision)
    if diffusion is None:
        diffusion = np.exp(np.interp(np.log(truncation), *np.log([*DIFFUSION.items()]).T))
    if not diffusion >= 0:
        raise ValueError(f"diffusion must not be negative, but it is {diffusion:g}")
    rate = diffusion * (truncation * (truncation + 1) / grid.radius**2) ** 2
    u, temperature, orography = balanced_jet(grid)
    model = PrimitiveEquationModel(
        grid,
        gravity=GRAVITY,
        gas_constant=GAS_CONSTANT,
        coriolis=SphericalCoriolis(ROTATION),
        hyperdiffusion=Hyperdiffusion(float(1 / rate), power=2) if rate else None,
        orography=orography,
        temperature=temperature,
    )
    model.set(u=u + bump * bell(grid, 20, 40, 0.1))

    # The cyclone is at 146E 48N on day 6. It moves east with the jet, and then north.
    track = 146 + 22 * (days - 6), float(np.interp(days, (6, 9), (48, 58)))
    weights = bell(grid, *track, 0.15) * grid.areas()
    around_it = arch.array(weights / weights.sum())
    return Experiment(
        title="Baroclinic wave",
        simulation=Simulation(
            model,
            dt=3600 / max(3, math.ceil(truncation / 15)) if dt is None else dt,
            stop_time=days * DAY,
            snapshots=snapshots,
        ),
        objective=Measure(
            lambda model: (model.vorticity[levels - 1] * around_it).sum(),
            units="s-1",
            name="vorticity of the cyclone",
        ),
        controls=("u", "v", "temperature", "surface_pressure"),
    )
