"""The misfit to observations, on a grid or scattered."""

from __future__ import annotations

import dataclasses
import logging
import os
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from undertow.kernels import Array
from undertow.kernels.extend import ALONE, warn
from undertow.model import DAY, Field, Simulation, TimeSeries, regrid
from undertow.model.core.memory import check_memory
from undertow.model.core.types import Floats
from undertow.model.grids import Grid
from undertow.model.models.base import Model

from .base import Box, Objective, Tracker
from .places import are_in_the_sea, are_on_the_grid
from .sampling import Points, Sampler, column, is_in_run, positions, scattered

log = logging.getLogger("undertow")
_MOST_POINTS_TO_DRAW = 400
_BYTES_AN_OBSERVATION = 150
_ON_LAND = "on land or under the sea floor"
_Usable: TypeAlias = tuple[Points, Floats, Floats]  # with their values and errors


def _depth_of_a_map(values: Any) -> float | None:
    """None if it has levels. One that does not say is of the surface."""
    if not hasattr(values, "dims"):
        return 0.0 if not callable(values) and np.ndim(values) == 2 else None
    if (values := values.squeeze()).ndim != 2:
        return None
    heights = [values[name] for name in ("z", "z_w", "depth", "lev") if name in values.coords]
    return next((abs(float(z)) for z in heights if not z.ndim), 0.0)


def _count_on_land(record: Any, field: Field) -> int:
    """Count the values of an array on the grid's own points that lie on land, other than zeros."""
    if not isinstance(record, np.ndarray) or record.shape != field.shape:
        return 0
    values = np.ma.filled(record, 0)[~field.grid.is_wet(field.location)]
    return int(np.count_nonzero(np.nan_to_num(values)))


def _repeated_table(table: Any, period: float, simulation: Simulation) -> dict[str, Floats]:
    times, rows = _repeated(column(table, "time"), period, simulation, 1)
    names = [name for name in ("x", "y", "z", "value", "error") if name in table]
    return {name: column(table, name)[rows] for name in names} | {"time": times}


def _repeated(times: Any, period: float, simulation: Simulation, size: int) -> tuple[Floats, Any]:
    """Every time in the run at which a record recurs, and its record. One that never does stays.

    Each record has `size` observations.
    """
    repeats = len(times) * (simulation.stop_time - simulation.model.time) / period
    nbytes, advice = repeats * size * _BYTES_AN_OBSERVATION, "shorten the run, or compare less"
    check_memory(simulation.model.grid.arch, nbytes, "a misfit that repeats", advice)
    found = []
    for time in times:
        if np.isnan(time):
            found.append(np.array([time]))
            continue
        first, last = ((t - time) / period for t in (simulation.model.time, simulation.stop_time))
        turns = time + period * np.arange(np.floor(first), np.ceil(last) + 1)
        inside = turns[is_in_run(turns, simulation)]
        found.append(inside if inside.size else np.array([time]))
    return np.concatenate(found), np.repeat(range(len(found)), [*map(len, found)])


class _Comparison(Sampler):
    """Each rank has its part of every scattered sample, but only its own gridded ones."""

    def __init__(self, misfit: Misfit, usable: _Usable, simulation: Simulation) -> None:
        points, *observed = usable
        super().__init__(misfit.field, points, misfit.window, simulation)
        self._values, self._errors = map(self._arch.array, observed)
        self._add_up = simulation.model.grid.arch.sum_over_ranks
        self._is_scattered = misfit._is_scattered

    @property
    def value(self) -> Array:
        samples = self._add_up(self.samples) if self._is_scattered else self.samples
        total: Array = (((samples - self._values) / self._errors) ** 2).sum()
        return total if self._is_scattered else self._add_up(total)


@dataclass(frozen=True, eq=False)
class Misfit(Objective):
    """The sum of `((model - observed) / error)**2` over the observations that are not missing.

    `observations` is anything that `Field.set` takes, with NaN for gaps; a `TimeSeries` of those,
    or a `DataArray` with `time`; or a table with the columns `x`, `y` and `value`, and perhaps `z`,
    `time` and `error`. One with a time is compared then, and any other with the mean over `window`.
    A series with a `period` is compared each time that it repeats. Observations outside the run or
    the grid, or on land, are left out with a warning that counts them.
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
        sites = np.unique([column(self.observations, name) for name in "xxyy"], axis=1).T
        return sites.tolist() if len(sites) <= _MOST_POINTS_TO_DRAW else []

    def tracker(self, simulation: Simulation) -> Tracker:
        model = simulation.model
        if (run := (model.grid, model.time, simulation.stop_time)) not in self._known:
            self._known[run] = self._usable(simulation)
        return _Comparison(self, self._known[run], simulation)

    def _usable(self, simulation: Simulation) -> _Usable:
        field, table = simulation.model.field(self.field), self.observations
        if self._is_scattered:
            if period := getattr(table.get("time"), "attrs", {}).get("period"):
                table = _repeated_table(table, period, simulation)
            points, values = scattered(table, field), column(table, "value")
            errors = np.where(np.isnan(own := column(table, "error", np.nan)), self.error, own)
            ranks, on_land = ALONE, 0
            misplaced = {
                "outside the grid": ~are_on_the_grid(field.grid, *positions(table)),
                _ON_LAND: ~are_in_the_sea(field.grid, points.weights),
            }
        else:
            points, values, errors = self._gridded(field, simulation)
            ranks, misplaced = field.arch.ranks, {_ON_LAND: np.zeros(len(values), bool)}
            on_land = sum(_count_on_land(record, field) for record in self._records()[1])
        start, stop = simulation.model.time / DAY, simulation.stop_time / DAY
        reasons = {
            "missing": np.isnan(values),
            "infinite": np.isinf(values),
            **misplaced,
            f"outside the run, days {start:g} to {stop:g}": ~is_in_run(points.times, simulation),
        }
        # Each counts under the first reason that it meets, or last of all as usable.
        first = np.argmax([*reasons.values(), np.ones(len(values), bool)], axis=0)
        *counts, count = ranks.sum(np.bincount(first, minlength=len(reasons) + 1))
        counts[[*reasons].index(_ON_LAND)] += on_land
        (kept,) = np.nonzero(first == len(reasons))
        unused = "; ".join(f"{n} {why}" for why, n in zip(reasons, counts, strict=True) if n)
        if not count:
            raise ValueError(
                f"no observation of {self.field} can be used: {unused or 'none given'}"
            )
        if not (errors[kept] > 0).all():
            raise ValueError(f"the errors of the observations of {self.field} must be positive")
        if unused:
            # NaN is the way to leave a gap on purpose, so gaps alone deserve no warning.
            report = warn if any(counts[1:]) else log.info
            report(f"the misfit uses {count} observations of {self.field}, and leaves out {unused}")
        kept = kept[np.argsort(points.times[kept], kind="stable")]
        return points.only(kept), values[kept], errors[kept]

    def _records(self) -> tuple[Any, Any, float | None]:
        """The times, the records and the period of gridded observations."""
        if isinstance(data := self.observations, TimeSeries):
            return data.times, data.records, data.period
        if "time" in getattr(data, "dims", ()):
            times = column({"x": data.time, "time": data.time}, "time")
            return times, data.transpose("time", ...), data.time.attrs.get("period")
        return [np.nan], [data], None

    def _gridded(self, field: Field, simulation: Simulation) -> _Usable:
        (times, records, period), wet = self._records(), field.grid.is_wet(field.location)
        which = np.arange(len(times))
        if period:
            times, which = _repeated(times, period, simulation, wet.size)

        def in_the_sea(values: Any) -> Floats:
            if hasattr(values, "dims"):
                values = regrid(values, field.grid, field.location, fill=False)
            return Field(field.grid, field.location, values).to_numpy()[wet].astype(float)

        if field.grid.z_faces and (depth := _depth_of_a_map(records[0])) is not None:
            level = np.abs(field.grid.nodes(field.location)[0] + depth).argmin()
            log.info("comparing the map of %s with level %d alone", self.field, level)
            wet[np.arange(len(wet)) != level] = False
        cells = np.tile(np.argwhere(wet)[:, None], (len(times), 1, 1))
        points = Points(cells, np.ones(cells.shape[:2]), np.repeat(times, wet.sum()))
        values = np.array([in_the_sea(record) for record in records])[which].ravel()
        return points, values, np.tile(in_the_sea(self.error), len(times))
