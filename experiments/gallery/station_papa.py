"""A year at Ocean Station Papa. Which constants make the mixed layer match the mooring?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from undertow.experiments import Control, Experiment, Misfit, datasets
from undertow.kernels import CPU, Architecture
from undertow.model import (
    DAY,
    JMD95,
    FPlane,
    HydrostaticModel,
    Numerics,
    RectilinearGrid,
    Simulation,
    Sunlight,
    SurfaceFlux,
    TimeSeries,
    TKEMixing,
    WindStress,
    constant,
)

START = np.datetime64("2012-03-21T12:00")
DENSITY, HEAT_CAPACITY, SALINITY = 1025.0, 3994.0, 32.6
DEPTHS = [1, 5, 25, 30, 37, 45, 60, 80, 120, 150]  # m, of the sensors that last all year
SPREADS = {"c_k": 0.7, "c_eps": 0.7, "alpha": 0.7, "background_diffusivity": 1, "blue_length": 0.3}


@dataclass(frozen=True, eq=False, kw_only=True)
class Measured(TimeSeries):
    """A series that is its second record times a table of measurements. Its first record is 0.

    A plain `TimeSeries` has a field for each hour, and copying those takes longer than the run.
    """

    seconds: Any = constant(labels=True)
    values: Any = constant(labels=True)

    def around(self, time: float) -> tuple[Any, Any, float]:
        """Return the two records, and the measurement at `time` as the weight of the second."""
        return self.records[0], self.records[1], float(np.interp(time, self.seconds, self.values))


def experiment(
    days: float = 360,
    fitted_days: float = 240,
    error: float = 0.5,
    dt: float = 1800,
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build a 200 m column at 50°N, 145°W, forced by the mooring's fluxes from 21 March 2012.

    The controls are four constants of `TKEMixing`, the decay length of blue light, and a steady
    upward `heat_flux` in W m⁻² that corrects the measured one.

    Parameters
    ----------
    days : float, default 360
        The length of the run, in days. The data lasts for 366.
    fitted_days : float, default 240
        The day of the last profile to fit. Later profiles are held out.
    error : float, default 0.5
        The error of one temperature, in K, which stands mostly for what a column cannot represent.
    dt : float, default 1800
        The time step, in s.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 1 GB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the misfit to the temperature at ten depths, every tenth day.
    """
    if not 10 <= min(days, fitted_days) <= days <= 366:
        raise ValueError(
            f"the first profile is on day 10 and the data ends on day 366, so days={days:g} and "
            f"fitted_days={fitted_days:g} cannot be used"
        )

    def series(name: str, factor: float = 1, column: int = 0) -> TimeSeries:
        table = datasets.papa_fluxes(name)
        seconds = (table.index.to_numpy() - START) / np.timedelta64(1, "s")
        values = table.to_numpy(float)[:, column]
        return Measured(seconds[[0, -1]], [0.0, factor], seconds=seconds, values=values)

    def initial(profiles: Any) -> Any:
        first = profiles[profiles.date == START]
        return lambda x, y, z: np.interp(-z, first.depth, first.value)

    T, S = datasets.papa_profiles("t_prof"), datasets.papa_profiles("s_prof")
    box: dict[str, Any] = {"x": (0, 1e4), "y": (0, 1e4), "topology": ("periodic", "periodic")}
    model = HydrostaticModel(
        RectilinearGrid(arch, (40, 1, 1), z=(-200, 0), **box),
        tracers={"T": initial(T), "S": initial(S)},
        equation_of_state=JMD95(),
        coriolis=FPlane(1.119e-4),
        closure=TKEMixing(),
        wind_stress=WindStress(series("momentum_flux"), series("momentum_flux", column=1)),
        heat_flux=0.0,
        forcing={
            "T": [
                SurfaceFlux(series("heat_flux", -1 / (DENSITY * HEAT_CAPACITY))),
                Sunlight(series("swr"), water_type="IB"),
            ],
            "S": SurfaceFlux(series("emp", -SALINITY * 1e-3 / 3600)),
        },
        numerics=Numerics(stratification="below", tracer_forcing="forward"),
        gravity=9.81,
        density=DENSITY,
        heat_capacity=HEAT_CAPACITY,
    )

    day = (T.date - START) / np.timedelta64(1, "D")
    table = T.assign(x=5e3, y=5e3, z=-T.depth, time=day * DAY)
    table = table[T.depth.isin(DEPTHS) & (day % 10 == 0) & (day > 0) & (day <= days)]
    fitted, later = (table[(table.time <= fitted_days * DAY) == side] for side in (True, False))

    def misfit(rows: Any, name: str) -> Misfit:
        columns = {key: rows[key].to_numpy() for key in ("x", "y", "z", "time", "value")}
        return Misfit("T", columns, error=error, name=name)

    # Each control may move by three times its prior.
    controls = []
    for name, spread in SPREADS.items():
        low, high = float(model.parameters()[name].value) * np.exp([-3 * spread, 3 * spread])
        controls.append(Control(name, log=True, prior=spread, bounds=(low, high)))
    return Experiment(
        title="Station Papa",
        simulation=Simulation(
            model, dt=dt, stop_time=days * DAY, snapshots=snapshots, start_date=START
        ),
        objective=misfit(fitted, "misfit to the mooring"),
        held_out=misfit(later, "misfit on the later days") if len(later) else None,
        controls=[*controls, Control("heat_flux", uniform=True, prior=30, bounds=(-90, 90))],
        iterations=15,
        credit=datasets.PAPA_CREDIT,
    )
