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
    nx: int = 48,
    nz: int = 32,
    wind: float = 0.2,
    diffusivity: float = 5e-5,
    dt: float | None = None,
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build a periodic channel of 1000 by 2000 km, driven by wind and a surface heat flux.

    Parameters
    ----------
    days : float, default 2
        The length of the run, in days.
    nx : int, default 48
        The number of cells along x. There are twice as many along y. The full size is 80.
    nz : int, default 32
        The number of levels.
    wind : float, default 0.2
        The strongest wind stress, in N m⁻².
    diffusivity : float, default 5e-5
        The vertical diffusivity, in m² s⁻¹.
    dt : float, optional
        The time step, in s. By default it is `150 * 80 / nx`, and at most 1200.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 1 GB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the transport through the gap over the last day, in Sv.
    """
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
