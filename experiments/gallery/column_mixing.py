"""A column that is cooled from above. Can its two diffusivities be found from three profiles?"""

import numpy as np

from undertow.experiments import Control, Experiment, Misfit, observe
from undertow.kernels import CPU, Architecture
from undertow.model import (
    DAY,
    ConvectiveAdjustment,
    FPlane,
    HydrostaticModel,
    LinearEquationOfState,
    RectilinearGrid,
    Simulation,
    SurfaceFlux,
    VerticalMixing,
)

TRUTH = {"convective_diffusivity": 1.0, "diffusivity": 1e-4}  # m2 s-1
GRAVITY, EXPANSION = 9.81, 2e-4
BUOYANCY_OF_A_DEGREE = GRAVITY * EXPANSION


def experiment(
    days: float = 0.5,
    convective_diffusivity: float = 0.1,
    diffusivity: float = 1e-3,
    dt: float = 10,
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build a twin experiment on a 64 m column, whose true diffusivities are `TRUTH`.

    Parameters
    ----------
    days : float, default 0.5
        The length of the run, in days.
    convective_diffusivity : float, default 0.1
        The first guess of the diffusivity where the column is unstable, in m² s⁻¹.
    diffusivity : float, default 1e-3
        The first guess of the background vertical diffusivity, in m² s⁻¹.
    dt : float, default 10
        The time step, in s.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 1 GB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the misfit to three temperature profiles from a run with the true values.
    """
    periodic = "periodic", "periodic"
    grid = RectilinearGrid(arch, (32, 1, 1), x=(0, 1), y=(0, 1), z=(-64, 0), topology=periodic)
    model = HydrostaticModel(
        grid,
        tracers={"T": lambda x, y, z: 10 + 1e-6 * z / BUOYANCY_OF_A_DEGREE},
        equation_of_state=LinearEquationOfState(EXPANSION),
        gravity=GRAVITY,
        coriolis=FPlane(1e-4),
        forcing={"T": SurfaceFlux(1e-8 / BUOYANCY_OF_A_DEGREE), "u": SurfaceFlux(-1e-5)},
        vertical_mixing=VerticalMixing(viscosity=1e-3, diffusivity=diffusivity),
        convection=ConvectiveAdjustment(convective_diffusivity, ramp=1e-7),
    )

    def simulation(model: HydrostaticModel) -> Simulation:
        return Simulation(model, dt=dt, stop_time=days * DAY, snapshots=snapshots)

    z, time = (a.ravel() for a in np.meshgrid(grid.nodes()[0], np.linspace(0, days * DAY, 4)[1:]))
    profiles = {"x": 0 * z, "y": 0 * z, "z": z, "time": time}
    profiles["value"] = observe(simulation(model.with_parameters(**TRUTH)), "T", profiles)
    return Experiment(
        title="Column mixing",
        simulation=simulation(model),
        objective=Misfit("T", profiles, error=1e-4),
        controls=[
            Control("convective_diffusivity", log=True, bounds=(1e-3, 1e2)),
            Control("diffusivity", log=True, uniform=True, bounds=(1e-7, 1e-1)),
        ],
        iterations=35,
        truth=TRUTH,
    )
