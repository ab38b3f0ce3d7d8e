"""A field of a running model, at given places and times."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from undertow.experiments.core.copies import run_on_a_copy
from undertow.kernels import Array, index, kernel
from undertow.model import Field, Simulation
from undertow.model.core.types import Floats
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only

from .base import Window
from .places import are_in_the_sea, around_points

_WINDOW = -2  # in place of a step, for the points that have no time


class Points(NamedTuple):
    """For each observation. A time of NaN stands for the mean over the window."""

    cells: NDArray[np.int64]
    weights: Floats
    times: Floats

    def only(self, chosen: Any) -> Points:
        return Points(*(part[chosen] for part in self))


def column(table: Any, name: str, default: float | None = None) -> Floats:
    if name not in table and default is None:
        raise ValueError(f"scattered observations need a column `{name}`")
    values = np.asarray(table[name] if name in table else default)  # noqa: SIM401
    if values.dtype.kind not in "fiu":
        raise ValueError(f"the column `{name}` must hold numbers, and times must be in seconds")
    return np.broadcast_to(values, np.shape(table["x"])).astype(float).ravel()


def positions(table: Any) -> tuple[Floats, Floats, Floats]:
    return column(table, "x"), column(table, "y"), column(table, "z", 0.0)


def scattered(table: Any, field: Field) -> Points:
    cells, weights = around_points(field.grid, field.location, *positions(table))
    return Points(cells, weights, column(table, "time", np.nan))


def is_in_run(times: Floats, simulation: Simulation) -> NDArray[np.bool_]:
    slack = 1e-6 * simulation.dt
    return ~((times < simulation.model.time - slack) | (times > simulation.stop_time + slack))


@kernel
def add_samples(
    samples: Any, c: Any, places: Any, shares: Any, scale: float, first: int, count: int
) -> None:
    if index() < count:
        (cells, weights), n, total = places, first + index(), 0.0
        for corner in range(weights.shape[1]):
            total += weights[n, corner] * c[tuple([cells[n, corner, a] for a in range(c.ndim)])]
        samples[n] += scale * shares[n] * total


def _in_steps(times: Floats, simulation: Simulation) -> Floats:
    """How many steps into the run each time lies, with its fraction of the next."""
    elapsed = np.nan_to_num(times - simulation.model.time) / simulation.dt
    before = np.floor(elapsed).clip(0, max(simulation.steps_left - 1, 0))
    start, stop = simulation._times_after(before), simulation._times_after(before + 1)
    fraction = (times - start) / np.where(stop > start, stop - start, np.inf)
    return np.asarray(before + fraction.clip(0, 1))


def _rounded_up(count: int) -> int:
    """To three significant bits. Each range is planned afresh, so there have to be few of them."""
    unit = 1 << max(count.bit_length() - 3, 0)
    return -(-count // unit) * unit


class Sampler:
    """A callback that finds a field at some points, linearly between steps. They are in order."""

    def __init__(self, name: str, points: Points, window: float, simulation: Simulation) -> None:
        model, self._name, self._step = simulation.model, name, 0
        self._arch, self._window = model.grid.arch.local, Window(window, simulation)
        before, beyond = np.divmod(_in_steps(points.times, simulation), 1)
        steps = np.nan_to_num(before, nan=_WINDOW).astype(int)
        keys, *spans = (a.tolist() for a in np.unique(steps, return_index=True, return_counts=True))
        # The first point and the number of points that lie between each step and the next. Every
        # rank has every group, because all of them take part in computing a field.
        self._groups = {key: (0, 0) for own in model.grid.arch.ranks.of_each(keys) for key in own}
        self._groups.update(zip(keys, zip(*spans, strict=True), strict=True))
        self._places = self._arch.array(points.cells), self._arch.array(points.weights)
        beyond = np.nan_to_num(beyond)
        self._shares = self._arch.array(beyond), self._arch.array(1 - beyond)
        self.samples = self._arch.zeros(len(beyond))

    def start(self, simulation: Simulation) -> None:
        self._add_timed(simulation.model)

    @read_only
    def __call__(self, model: Model) -> None:
        self._step += 1
        self._add_timed(model)
        if share := self._window.share(model.time):
            self._add(model, _WINDOW, self._shares[1], share)

    def _add_timed(self, model: Model) -> None:
        for step, shares in enumerate(self._shares, self._step - 1):
            self._add(model, step, shares, 1.0)

    def _add(self, model: Model, group: int, shares: Array, scale: float) -> None:
        if span := self._groups.get(group):
            args = self.samples, model.field(self._name), self._places, shares, scale, *span
            add_samples(self._arch)(*args, ndrange=_rounded_up(span[1]))


def observe(simulation: Simulation, field: str, table: Any) -> Floats:
    """What a copy of the run gives at a table's `x`, `y`, `z` and `time`; NaN off the sea."""
    points = scattered(table, simulation.model.field(field))
    order, found = np.argsort(points.times, kind="stable"), np.empty(len(points.times))
    grid = simulation.model.grid
    is_known = are_in_the_sea(grid, points.weights) & is_in_run(points.times, simulation)
    sampler = Sampler(field, points.only(order), 0.0, simulation)
    with run_on_a_copy(simulation, {}, [sampler]) as copy:
        copy.run()
    found[order] = grid.arch.sum_over_ranks(sampler.samples).to_numpy()
    return np.where(is_known, found, np.nan)
