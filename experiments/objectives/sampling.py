"""Sample a field of a running model at given positions and times."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from undertow.experiments.core.copies import simulation_copy
from undertow.kernels import Array, index, kernel
from undertow.kernels.extend import KernelArray, warn
from undertow.model import Field, Simulation
from undertow.model.core.errors import require_instance
from undertow.model.core.types import Floats, Mask
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only
from undertow.model.models.dating import observation_times

from .base import Window, WindowLike
from .stencils import interpolation_weights, is_in_sea

#: Columns by name: a dict of arrays, a `pandas.DataFrame` or an `xarray.Dataset`.
Table: TypeAlias = Any

_UNTIMED = -2  # the step number that stands for the group of points that have no time


class Points(NamedTuple):
    """The cells, interpolation weights and time of each observation.

    A time of NaN stands for the mean over the objective's window.
    """

    cells: NDArray[np.int64]
    weights: Floats
    times: Floats

    def select(self, indices: NDArray[np.intp]) -> Points:
        """Return the points at `indices`, in that order."""
        return Points(self.cells[indices], self.weights[indices], self.times[indices])


def read_column(table: Table, name: str, default: float | None = None) -> Floats:
    """Return a column as a flat array of floats. Without a `default`, the column must exist."""
    if name not in table and default is None:
        raise ValueError(f"scattered observations need a column `{name}`")
    values = np.asarray(table[name] if name in table else default)  # noqa: SIM401
    if values.dtype.kind not in "fiu":
        raise ValueError(f"the column `{name}` must hold numbers")
    return np.broadcast_to(values, np.shape(table["x"])).astype(float).ravel()


def on_model_clock(table: Table, model: Model) -> tuple[Table, float | None]:
    """Return a table with its times on the model's clock, and their period if they repeat."""
    if "time" not in table:
        return table, None
    attributes = getattr(table["time"], "attrs", {})
    times = observation_times(model, table["time"], attributes)
    # Joining tables with pandas drops the date that their seconds count from.
    is_unlabelled = hasattr(table, "iloc") and "start_date" not in attributes
    if model.epoch and is_unlabelled and not times.epoch and np.isfinite(times.seconds).any():
        warn(
            "the table's times have no dates, and are taken as seconds from the start_date. To "
            "join files and keep their dates, give `read_observations` a list"
        )
    names = [name for name in ("x", "y", "z", "value", "error") if name in table]
    return {name: table[name] for name in names} | {"time": times.seconds}, times.period


def read_positions(table: Table) -> tuple[Floats, Floats, Floats]:
    """Return the columns `x`, `y` and `z` of a table. `z` is 0 if it is absent."""
    return read_column(table, "x"), read_column(table, "y"), read_column(table, "z", 0.0)


def locate_points(table: Table, field: Field) -> Points:
    """Find the cells and weights that interpolate `field` to each row of a table."""
    cells, weights = interpolation_weights(field.grid, field.location, *read_positions(table))
    return Points(cells, weights, read_column(table, "time", np.nan))


def is_in_run(times: Floats, simulation: Simulation) -> Mask:
    """Return whether each time lies within the run. A time of NaN does."""
    tolerance = 1e-6 * simulation.dt
    return ~(
        (times < simulation.model.time - tolerance) | (times > simulation.stop_time + tolerance)
    )


@kernel
def add_samples(
    samples: KernelArray,
    c: KernelArray,
    stencils: tuple[KernelArray, KernelArray],
    time_weights: KernelArray,
    scale: float,
    first: int,
    count: int,
) -> None:
    """Add weighted interpolations of `c` to the `count` samples that start at `first`."""
    if index() < count:
        (cells, weights), n, total = stencils, first + index(), 0.0
        for corner in range(weights.shape[1]):
            total += weights[n, corner] * c[tuple([cells[n, corner, a] for a in range(c.ndim)])]
        samples[n] += scale * time_weights[n] * total


def _fractional_steps(times: Floats, simulation: Simulation) -> Floats:
    """Return how many steps into the run each time lies, with the fraction of the next step."""
    elapsed = np.nan_to_num(times - simulation.model.time) / simulation.dt
    before = np.floor(elapsed).clip(0, max(simulation.steps_left - 1, 0))
    start, stop = simulation._times_after(before), simulation._times_after(before + 1)
    fraction = (times - start) / np.where(stop > start, stop - start, np.inf)
    return np.asarray(before + fraction.clip(0, 1))


def _round_up(count: int) -> int:
    """Round up to three significant bits, since each new launch range needs a new plan."""
    unit = 1 << max(count.bit_length() - 3, 0)
    return -(-count // unit) * unit


class Sampler:
    """A callback that fills `samples` with a field's values at points that are sorted by time.

    It interpolates linearly between steps. A point without a time gets the mean over the window.
    """

    def __init__(
        self, name: str, points: Points, window: WindowLike, simulation: Simulation
    ) -> None:
        model, self._name, self._step = simulation.model, name, 0
        self._arch, self._window = model.grid.arch.local, Window(window, simulation)
        before, fraction = np.divmod(_fractional_steps(points.times, simulation), 1)
        steps = np.nan_to_num(before, nan=_UNTIMED).astype(int)
        keys, *spans = (a.tolist() for a in np.unique(steps, return_index=True, return_counts=True))
        # A group is the points between one step and the next, as (first point, count). Every
        # rank has every group, even if empty, because all ranks take part in computing a field.
        self._groups = {key: (0, 0) for own in model.grid.arch.ranks.allgather(keys) for key in own}
        self._groups.update(zip(keys, zip(*spans, strict=True), strict=True))
        self._stencils = self._arch.array(points.cells), self._arch.array(points.weights)
        fraction = np.nan_to_num(fraction)
        # The weights of the state after a point's time, and of the state before it.
        self._time_weights = self._arch.array(fraction), self._arch.array(1 - fraction)
        self.samples = self._arch.zeros(len(fraction))

    def start(self, simulation: Simulation) -> None:
        """Add the initial state's part to the points that lie within the first step."""
        self._add_timed(simulation.model)

    @read_only
    def __call__(self, model: Model) -> None:
        """Add this state's part to the points in the steps on either side, and in the window."""
        self._step += 1
        self._add_timed(model)
        if weight := self._window.weight(model.time):
            self._add(model, _UNTIMED, self._time_weights[1], weight)

    def _add_timed(self, model: Model) -> None:
        for step, time_weights in enumerate(self._time_weights, self._step - 1):
            self._add(model, step, time_weights, 1.0)

    def _add(self, model: Model, group: int, time_weights: Array, scale: float) -> None:
        if span := self._groups.get(group):
            args = self.samples, model.field(self._name), self._stencils, time_weights, scale, *span
            add_samples(self._arch)(*args, ndrange=_round_up(span[1]))


def observe(simulation: Simulation, field: str, table: Table) -> Floats:
    """Run a copy of a simulation, and sample a field at the positions and times of a table.

    This makes the synthetic observations of a twin experiment. It interpolates as `Misfit` does,
    linearly in space and between steps. The simulation's own model is not changed.

    Parameters
    ----------
    simulation : Simulation
        The run to observe. Its writers are left out.
    field : str
        Any name in `model.outputs()`.
    table : dict of arrays or DataFrame
        The columns `x` and `y` are in degrees on a sphere and in m on a plane. The optional `z`
        is a height or a positive depth in m, by default 0. The optional `time` is in s on the
        model's clock, or holds dates. A row without a time is sampled at the end of the run.

    Returns
    -------
    numpy.ndarray
        One value for each row, in the field's units. It is NaN for a row that is on land, off the
        grid or outside the run.
    """
    require_instance(simulation, Simulation, "simulation", "a `Simulation`")
    table, _ = on_model_clock(table, simulation.model)
    points = locate_points(table, simulation.model.field(field))
    order, values = np.argsort(points.times, kind="stable"), np.empty(len(points.times))
    grid = simulation.model.grid
    is_known = is_in_sea(grid, points.weights) & is_in_run(points.times, simulation)
    sampler = Sampler(field, points.select(order), 0.0, simulation)
    with simulation_copy(simulation, {}, [sampler]) as copy:
        copy.run()
    values[order] = grid.arch.sum_over_ranks(sampler.samples).to_numpy()
    return np.where(is_known, values, np.nan)
