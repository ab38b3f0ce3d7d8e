"""A windy, stratified channel with a gap in a wall. What sets the flow through the gap?"""

import numpy as np

from undertow.experiments import Experiment, SectionTransport
from undertow.kernels import CPU, Architecture
from undertow.model import (
    DAY,
    BetaPlane,
    BiharmonicViscosity,
    Centered,
    ConvectiveAdjustment,
    HydrostaticModel,
    LinearDrag,
    RectilinearGrid,
    Simulation,
    Sponge,
    VerticalMixing,
    Viscosity,
    WindStress,
)

LX, LY = 1000e3, 2000e3  # m


def experiment(
    days: float = 2,
    nx: int = 48,  # there are twice as many rows; the full size is 80
    nz: int = 32,
    wind: float = 0.2,  # the strongest stress, N m-2
    diffusivity: float = 5e-5,  # m2 s-1
    dt: float | None = None,  # s; by default 150 at the full size, and in proportion
    snapshots: int | None = None,  # by default, as many as fit in 1 GB
    arch: Architecture = CPU(),
) -> Experiment:
    if nx < 4 or not 1 <= nz <= 10_000:
        raise ValueError(f"nx must be 4 or more and nz from 1 to 10,000, not {nx} and {nz}")
    # With 32 levels the top one is 10 m thick, and each is 1.104 times the one above.
    z = -10 * (1.104 ** np.linspace(0, 32, nz + 1) - 1) / 0.104
    depth, half_wall = -z[-1], max(30e3, 0.51 * LX / nx)
    grid = RectilinearGrid(
        arch,
        (nz, 2 * nx, nx),
        x=(0, LX),
        y=(0, LY),
        z=z,
        topology=("bounded", "periodic"),
        land=lambda x, y: (abs(x - 500e3) < half_wall) & (abs(y - 700e3) > 300e3),
    )
    levels = grid.nodes()[0][:, None, None]
    T = 8 * (np.exp(levels / 1000) - np.exp(-depth / 1000)) / (1 - np.exp(-depth / 1000))
    model = HydrostaticModel(
        grid,
        tracers={"T": T},
        coriolis=BetaPlane(f0=-1e-4, beta=1e-11),
        advection=Centered(),
        wind_stress=WindStress(taux=lambda x, y: wind * np.sin(np.pi * y / LY)),
        heat_flux=lambda x, y: 10 * np.cos(3 * np.pi * y / LY) * (y < 5 * LY / 6),
        forcing={"T": Sponge(T, rate=lambda x, y, z: (y > LY - 100e3) / (7 * DAY))},
        drag=LinearDrag(float(depth) / (30 * DAY)),
        viscosity=Viscosity(500.0),
        biharmonic_viscosity=BiharmonicViscosity(1e11),
        vertical_mixing=VerticalMixing(viscosity=3e-3, diffusivity=diffusivity),
        convection=ConvectiveAdjustment(0.1, ramp=1e-6),
    )
    return Experiment(
        title="Re-entrant channel",
        simulation=Simulation(
            model,
            dt=min(150 * 80 / nx, 1200) if dt is None else dt,
            stop_time=days * DAY,
            snapshots=snapshots,
        ),
        objective=SectionTransport(500e3, 700e3, window=DAY, name="transport through the gap"),
        controls=("T", "taux", "tauy", "heat_flux", "diffusivity"),
    )
