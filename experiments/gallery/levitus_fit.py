"""MITgcm's estimation of heat flux. What steady correction brings a year closest to Levitus?"""

from typing import Any

import numpy as np

from undertow.experiments import Experiment, Misfit, Penalty, datasets
from undertow.experiments.gallery.global_ocean import FREEZING, four_degree_grid, monthly
from undertow.kernels import CPU, Architecture
from undertow.model import (
    DAY,
    JMD95,
    CDScheme,
    ConvectiveAdjustment,
    Freezing,
    GentMcWilliams,
    HydrostaticModel,
    ImplicitFreeSurface,
    NoSlipFloor,
    Numerics,
    Simulation,
    SphericalCoriolis,
    SurfaceFlux,
    SurfaceRestoring,
    VerticalMixing,
    Viscosity,
    WindStress,
)

DENSITY, HEAT_CAPACITY = 1035.0, 3994.0
MOMENTUM_DT = 1800.0


def tutorial_ocean(arch: Architecture, eddies: GentMcWilliams, **changes: Any) -> HydrostaticModel:
    """Return the 4° ocean of MITgcm's global tutorials, at rest in January, with their wind."""
    T, S = (datasets.four_degree(name)[:15] for name in ("lev_t", "lev_s"))
    parts: dict[str, Any] = {
        "tracers": {"T": np.maximum(T, FREEZING), "S": S},
        "equation_of_state": JMD95(),
        "coriolis": SphericalCoriolis(2 * np.pi / 86164),
        "coriolis_scheme": CDScheme(),
        "viscosity": Viscosity(5e5),
        "walls": "no-slip",
        "vertical_mixing": VerticalMixing(
            viscosity=1e-3, diffusivity=3e-5, explicit_viscosity=True
        ),
        "convection": ConvectiveAdjustment(100.0),
        "closure": (eddies, NoSlipFloor(1e-3), Freezing(FREEZING)),
        "wind_stress": WindStress(monthly("trenberth_taux"), monthly("trenberth_tauy")),
        "numerics": Numerics(stratification="below", viscous_thickness="center"),
        "gravity": 9.81,
        "density": DENSITY,
        "heat_capacity": HEAT_CAPACITY,
    }
    return HydrostaticModel(four_degree_grid(arch), **parts | changes)


def experiment(
    days: float = 360, snapshots: int | None = None, arch: Architecture = CPU()
) -> Experiment:
    """Build MITgcm's `tutorial_global_oce_optim`, with one step a day.

    The control `heat_flux` is a steady correction to NCEP's monthly flux, in W m⁻² and positive
    upward. Momentum advances by only 30 minutes in each step, which distorts fast adjustment.

    Parameters
    ----------
    days : float, default 360
        The length of the run, in days.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 1 GB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the mean squared misfit of the run's mean temperature to Levitus's annual mean in the
        top two levels, plus twice the mean squared correction, each over its expected error.
    """
    ncep = monthly("ncep_qnet")
    ncep = ncep.with_records([flux / (DENSITY * HEAT_CAPACITY) for flux in ncep.records])
    model = tutorial_ocean(
        arch,
        GentMcWilliams(1000.0, taper="dm95"),
        heat_flux=0.0,
        forcing={
            "T": SurfaceFlux(ncep),
            "S": SurfaceRestoring(monthly("lev_sss"), 1 / (180 * DAY)),
        },
        free_surface=ImplicitFreeSurface(1e-11),
    )

    observed = datasets.four_degree("lev_t_an")
    observed[2:] = np.nan
    error = np.fromfile(datasets.fetch("Err_levitus_15layer.bin"), ">f8").reshape(15, 1, 1)
    misfit = Misfit("T", observed, error=error, window=days * DAY, name="misfit to Levitus")

    # MITgcm adds the mean over these cells to twice the mean over the columns.
    cells, columns = (int(model.grid.whole_sea()[:n].sum()) for n in (2, 1))
    flux_error = np.fromfile(datasets.fetch("Err_hflux.bin"), ">f8").reshape(40, 90)
    prior = flux_error * np.sqrt(columns / (2 * cells))
    penalty = Penalty("heat_flux", prior, name="size of the correction")

    return Experiment(
        title="Levitus fit",
        simulation=Simulation(
            model, dt=DAY, momentum_dt=MOMENTUM_DT, stop_time=days * DAY, snapshots=snapshots
        ),
        objective=(misfit + penalty) / cells,
        controls="heat_flux",
        iterations=12,  # later ones spend dozens of gradients to gain almost nothing
        credit=datasets.FOUR_DEGREE_CREDIT,
    )
