"""A field of a running model, at given places and times."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...kernels import Array, KernelParameters, index, kernel
from ...model import Field, Simulation
from ...model.arrays import Floats
from ...model.base import Model
from ...model.writers import without_writers
from .base import Window
from .places import are_in_the_sea, around_points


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


def scattered(table: Any, field: Field) -> Points:
    place = column(table, "x"), column(table, "y"), column(table, "z", 0.0)
    cells, weights = around_points(field.grid, field.location, *place)
    return Points(cells, weights, column(table, "time", np.nan))


def is_in_run(times: Floats, simulation: Simulation) -> NDArray[np.bool_]:
    slack = 1e-6 * simulation.dt
    return ~((times < simulation.model.time - slack) | (times > simulation.stop_time + slack))


@kernel
def add_samples(samples: Any, c: Any, cells: Any, weights: Any, shares: Any, scale: float) -> None:
    n, total = index(), 0.0
    for corner in range(weights.shape[1]):
        total += weights[n, corner] * c[tuple([cells[n, corner, a] for a in range(c.ndim)])]
    samples[n] += scale * shares[n] * total


class Sampler:
    """A callback that finds a field at some points, linearly between steps. They are in order."""

    def __init__(self, name: str, points: Points, window: float, simulation: Simulation) -> None:
        model, self._name, self._step = simulation.model, name, 0
        self._arch, self._window = model.grid.arch.local, Window(window, simulation)
        steps = np.arange(simulation.steps_left + 1)
        before, beyond = np.divmod(np.interp(points.times, simulation.times, steps), 1)
        # Those between steps n and n + 1 start here. NaN sorts last.
        self._starts = [*np.searchsorted(before, [-1, *steps, steps.size]).tolist(), len(before)]
        self._has_any = model.grid.arch.ranks.sum(np.diff(self._starts)) > 0
        self._places = self._arch.array(points.cells), self._arch.array(points.weights)
        beyond = np.nan_to_num(beyond)
        self._shares = self._arch.array(beyond), self._arch.array(1 - beyond)
        self.samples = self._arch.zeros(len(beyond))

    def start(self, simulation: Simulation) -> None:
        self._add_timed(simulation.model)

    def __call__(self, model: Model) -> None:
        self._step += 1
        self._add_timed(model)
        if share := self._window.share(model.time):
            self._add(model, len(self._has_any) - 1, self._shares[1], share)

    def _add_timed(self, model: Model) -> None:
        for n, shares in enumerate(self._shares, self._step):
            self._add(model, n, shares, 1.0)

    def _add(self, model: Model, group: int, shares: Array, scale: float) -> None:
        if self._has_any[group]:  # on any rank, for a computed field takes them all
            args = self.samples, model.field(self._name), *self._places, shares, scale
            points = KernelParameters(range(*self._starts[group : group + 2]))
            add_samples(self._arch)(*args, ndrange=points)


def observe(simulation: Simulation, field: str, table: Any) -> Floats:
    """What a copy of the run gives at a table's `x`, `y`, `z` and `time`; NaN off the sea."""
    simulation = dataclasses.replace(simulation, model=simulation.model.with_parameters())
    points = scattered(table, simulation.model.field(field))
    order, found = np.argsort(points.times, kind="stable"), np.empty(len(points.times))
    grid = simulation.model.grid
    is_known = are_in_the_sea(grid, points.weights) & is_in_run(points.times, simulation)
    sampler = Sampler(field, points.only(order), 0.0, simulation)
    dataclasses.replace(
        simulation, callbacks=[*without_writers(simulation.callbacks), sampler]
    ).run()
    found[order] = grid.arch.sum_over_ranks(sampler.samples).to_numpy()
    return np.where(is_known, found, np.nan)
