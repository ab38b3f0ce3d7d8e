"""The misfit to observations, on a grid or scattered."""

from __future__ import annotations

import dataclasses
import logging
import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...kernels import Array, KernelParameters, index, kernel
from ...kernels.parallel.ranks import ALONE
from ...model import Field, Simulation, TimeSeries, regrid
from ...model.base import Model
from ...model.grids import Grid
from ...model.levels import Floats
from ...model.writers import Writer
from .base import Box, Objective, Tracker, Window, field_of
from .places import are_in_the_sea, around_points

log = logging.getLogger("undertow")
_MOST_POINTS_TO_DRAW = 400


class _Points(NamedTuple):
    """For each observation. A time of NaN stands for the mean over the window."""

    cells: NDArray[np.int64]
    weights: Floats
    times: Floats

    def only(self, chosen: Any) -> _Points:
        return _Points(*(part[chosen] for part in self))


def _column(table: Any, name: str, default: float | None = None) -> Floats:
    if name not in table and default is None:
        raise ValueError(f"scattered observations need a column `{name}`")
    values = np.asarray(table[name] if name in table else default)  # noqa: SIM401
    if values.dtype.kind not in "fiu":
        raise ValueError(f"the column `{name}` must hold numbers, and times must be in seconds")
    return np.broadcast_to(values, np.shape(table["x"])).astype(float).ravel()


def _scattered(table: Any, field: Field) -> _Points:
    place = _column(table, "x"), _column(table, "y"), _column(table, "z", 0.0)
    cells, weights = around_points(field.grid, field.location, *place)
    return _Points(cells, weights, _column(table, "time", np.nan))


def _depth_of_a_map(values: Any) -> float | None:
    """None if it has levels. One that does not say is of the surface."""
    if not hasattr(values, "dims"):
        return 0.0 if not callable(values) and np.ndim(values) == 2 else None
    if (values := values.squeeze()).ndim != 2:
        return None
    heights = [values[name] for name in ("z", "z_w", "depth", "lev") if name in values.coords]
    return next((abs(float(z)) for z in heights if not z.ndim), 0.0)


def _is_in_run(times: Floats, simulation: Simulation) -> NDArray[np.bool_]:
    slack = 1e-6 * simulation.dt
    return ~((times < simulation.model.time - slack) | (times > simulation.stop_time + slack))


@kernel
def add_samples(samples: Any, c: Any, cells: Any, weights: Any, shares: Any, scale: float) -> None:
    n, total = index(), 0.0
    for corner in range(weights.shape[1]):
        total += weights[n, corner] * c[tuple([cells[n, corner, a] for a in range(c.ndim)])]
    samples[n] += scale * shares[n] * total


class _Sampler:
    """A callback that finds a field at some points, linearly between steps. They are in order."""

    def __init__(self, name: str, points: _Points, window: float, simulation: Simulation) -> None:
        model, self._name, self._step = simulation.model, name, 0
        self._arch, self._window = model.grid.arch.local, Window(window, simulation)
        steps = np.arange(simulation.steps_left + 1)
        times = np.minimum(model.time + simulation.dt * steps, simulation.stop_time)
        before, beyond = np.divmod(np.interp(points.times, times, steps), 1)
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
            args = self.samples, field_of(model, self._name), *self._places, shares, scale
            points = KernelParameters(range(*self._starts[group : group + 2]))
            add_samples(self._arch)(*args, ndrange=points)


class _Comparison(_Sampler):
    """Each rank has its part of every scattered sample, but only its own gridded ones."""

    values: Array
    errors: Array
    add_up: Callable[[Array], Array]
    is_scattered: bool

    @property
    def value(self) -> Array:
        samples = self.add_up(self.samples) if self.is_scattered else self.samples
        total: Array = (((samples - self.values) / self.errors) ** 2).sum()
        return total if self.is_scattered else self.add_up(total)


@dataclass(frozen=True, eq=False)
class Misfit(Objective):
    """The sum of `((model - observed) / error)**2` over the observations that are not missing.

    `observations` is anything that `Field.set` takes, with NaN for gaps; a `TimeSeries` of those,
    or a `DataArray` with `time`; or a table with the columns `x`, `y` and `value`, and perhaps `z`,
    `time` and `error`. One with a time is compared then, and any other with the mean over `window`.
    """

    field: str
    observations: Any = dataclasses.field(repr=False)
    _: KW_ONLY
    error: Any = 1.0
    _known: dict[Any, Any] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.observations, str | os.PathLike):
            raise ValueError("read the file first, with `read_observations` or `read_field`")

    def labels(self, model: Model) -> tuple[str, str]:
        return "1", f"misfit in {model.outputs()[self.field].meaning}"

    @property
    def _is_scattered(self) -> bool:
        return hasattr(self.observations, "keys")

    def outlines(self, grid: Grid) -> list[Box]:
        if not self._is_scattered:
            return []
        sites = np.unique([_column(self.observations, name) for name in "xxyy"], axis=1).T
        return sites.tolist() if len(sites) <= _MOST_POINTS_TO_DRAW else []

    def tracker(self, simulation: Simulation) -> Tracker:
        model, arch = simulation.model, simulation.model.grid.arch
        if (run := (model.grid, model.time, simulation.stop_time)) not in self._known:
            self._known[run] = self._usable(simulation)
        points, values, errors = self._known[run]
        comparison = _Comparison(self.field, points, self.window, simulation)
        comparison.values, comparison.errors = map(arch.local.array, (values, errors))
        comparison.add_up, comparison.is_scattered = arch.sum_over_ranks, self._is_scattered
        return comparison

    def _usable(self, simulation: Simulation) -> tuple[_Points, Floats, Floats]:
        field, table = field_of(simulation.model, self.field), self.observations
        if self._is_scattered:
            points, values = _scattered(table, field), _column(table, "value")
            errors = np.where(np.isnan(own := _column(table, "error", np.nan)), self.error, own)
            ranks, is_in_sea = ALONE, are_in_the_sea(field.grid, points.weights)
        else:
            points, values, errors = self._gridded(field)
            ranks, is_in_sea = field.arch.ranks, np.ones(len(values), bool)
        reasons = {
            "missing": ~np.isfinite(values),
            "not in the sea": ~is_in_sea,
            "from outside the run's time": ~_is_in_run(points.times, simulation),
        }
        (kept,) = np.nonzero(~np.any([*reasons.values()], axis=0))
        count, *counts = ranks.sum(np.array([kept.size, *map(np.sum, reasons.values())]))
        unused = ", ".join(f"{n} are {why}" for why, n in zip(reasons, counts, strict=True) if n)
        if not count:
            raise ValueError(
                f"no observation of {self.field} can be used: {unused or 'none given'}"
            )
        if not (errors[kept] > 0).all():
            raise ValueError(f"the errors of the observations of {self.field} must be positive")
        if unused:
            log.info("using %d observations of %s: %s", count, self.field, unused)
        kept = kept[np.argsort(points.times[kept], kind="stable")]
        return points.only(kept), values[kept], errors[kept]

    def _gridded(self, field: Field) -> tuple[_Points, Floats, Floats]:
        data, wet = self.observations, field.grid.is_wet(field.location)
        if isinstance(data, TimeSeries):
            times, records = data.times, data.records
        elif "time" in getattr(data, "dims", ()):
            times, records = (
                _column({"x": data.time, "time": data.time}, "time"),
                data.transpose("time", ...),
            )
        else:
            times, records = [np.nan], [data]

        def in_the_sea(values: Any) -> Floats:
            if hasattr(values, "dims"):
                values = regrid(values, field.grid, field.location, fill=False)
            return Field(field.grid, field.location, values).to_numpy()[wet].astype(float)

        if field.grid.z_faces and (depth := _depth_of_a_map(records[0])) is not None:
            level = np.abs(field.grid.nodes(field.location)[0] + depth).argmin()
            log.info("comparing the map of %s with level %d alone", self.field, level)
            wet[np.arange(len(wet)) != level] = False
        cells = np.tile(np.argwhere(wet)[:, None], (len(times), 1, 1))
        points = _Points(cells, np.ones(cells.shape[:2]), np.repeat(times, wet.sum()))
        values = np.concatenate([in_the_sea(record) for record in records])
        return points, values, np.tile(in_the_sea(self.error), len(times))


def observe(simulation: Simulation, field: str, table: Any) -> Floats:
    """What a copy of the run gives at a table's `x`, `y`, `z` and `time`; NaN off the sea."""
    simulation = dataclasses.replace(simulation, model=simulation.model.with_parameters())
    points = _scattered(table, field_of(simulation.model, field))
    order, found = np.argsort(points.times, kind="stable"), np.empty(len(points.times))
    grid = simulation.model.grid
    is_known = are_in_the_sea(grid, points.weights) & _is_in_run(points.times, simulation)
    sampler = _Sampler(field, points.only(order), 0.0, simulation)
    own = [callback for callback in simulation.callbacks if not isinstance(callback, Writer)]
    dataclasses.replace(simulation, callbacks=[*own, sampler]).run()
    found[order] = grid.arch.sum_over_ranks(sampler.samples).to_numpy()
    return np.where(is_known, found, np.nan)
