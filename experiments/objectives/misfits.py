"""Define the least-squares misfit to gridded or scattered observations."""

from __future__ import annotations

import dataclasses
import logging
import os
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from undertow.kernels import Array
from undertow.kernels.extend import SINGLE_PROCESS, warn
from undertow.model import DAY, Field, Simulation, TimeSeries, regrid
from undertow.model.core.memory import check_memory
from undertow.model.core.types import FieldLike, Floats
from undertow.model.fields.time_series import time_dimension
from undertow.model.grids import Grid
from undertow.model.models.base import Model
from undertow.model.models.dating import observation_times
from undertow.model.regridding import units

from .base import Box, Objective, Tracker
from .sampling import (
    Points,
    Sampler,
    Table,
    is_in_run,
    locate_points,
    on_model_clock,
    read_column,
    read_positions,
)
from .stencils import is_in_sea, is_on_grid

log = logging.getLogger("undertow")
_MAX_OUTLINED_POINTS = 400
_BYTES_PER_OBSERVATION = 150
_ON_LAND = "on land or under the sea floor"
_Observations: TypeAlias = tuple[Points, Floats, Floats]  # points, values and errors


def _map_depth(values: FieldLike) -> float | None:
    """Return the depth of a 2-D map, which is 0 if it gives none, or None if it is no map."""
    if not hasattr(values, "dims"):
        return 0.0 if not callable(values) and np.ndim(values) == 2 else None
    if (values := values.squeeze()).ndim != 2:
        return None
    heights = [values[name] for name in ("z", "z_w", "depth", "lev") if name in values.coords]
    return next((abs(float(z)) for z in heights if not z.ndim), 0.0)


def _level_in_the_air(values: FieldLike, grid: Grid) -> int:
    """Return the level of an atmosphere on which a 2-D map lies."""
    name, nodes = grid.vertical.name, grid.nodes()[0]
    coordinates = getattr(values, "coords", {})
    if name == "sigma":
        given = [coordinates[name]] if name in coordinates else []
    else:
        scales = ((c, units.factor(c.attrs.get("units", ""), "Pa")) for c in coordinates.values())
        given = [coordinate * scale for coordinate, scale in scales if scale]
    matches = np.flatnonzero(np.isclose(nodes, given[0].item())) if given else range(len(nodes))
    if len(matches) != 1:
        levels = ", ".join(f"{node:g}" for node in nodes)
        raise ValueError(
            f"a map needs a coordinate that gives its {name}, which is one of {levels}"
        )
    return int(matches[0])


def _describe_days(*times: float) -> str:
    return "days " + " to ".join(f"{time / DAY:g}" for time in times)


def _count_on_land(record: FieldLike, field: Field) -> int:
    """Count the values of an array on the grid's own points that lie on land, other than zeros."""
    if not isinstance(record, np.ndarray) or record.shape != field.shape:
        return 0
    values = np.ma.filled(record, 0)[~field.grid.is_wet(field.location)]
    return int(np.count_nonzero(np.nan_to_num(values)))


def _repeat_table(table: Table, period: float, simulation: Simulation) -> dict[str, Floats]:
    """Return a table with its rows repeated every `period` seconds throughout the run."""
    times, rows = _repeat_times(read_column(table, "time"), period, simulation, 1)
    names = [name for name in ("x", "y", "z", "value", "error") if name in table]
    return {name: read_column(table, name)[rows] for name in names} | {"time": times}


def _repeat_times(
    times: Any, period: float, simulation: Simulation, size: int
) -> tuple[Floats, Any]:
    """Return every time in the run at which a periodic record recurs, and that record's index.

    A record that never falls in the run keeps its own time. Each record has `size` observations.
    """
    repeats = len(times) * (simulation.stop_time - simulation.model.time) / period
    nbytes, advice = repeats * size * _BYTES_PER_OBSERVATION, "shorten the run, or compare less"
    check_memory(simulation.model.grid.arch, nbytes, "a misfit that repeats", advice)
    occurrences = []
    for time in times:
        if not np.isfinite(time):
            occurrences.append(np.array([time]))
            continue
        first, last = ((t - time) / period for t in (simulation.model.time, simulation.stop_time))
        candidates = time + period * np.arange(np.floor(first), np.ceil(last) + 1)
        inside = candidates[is_in_run(candidates, simulation)]
        occurrences.append(inside if inside.size else np.array([time]))
    return np.concatenate(occurrences), np.repeat(range(len(occurrences)), [*map(len, occurrences)])


class Selection(NamedTuple):
    """The observations that a run can use, in order of time, and the counts of the others.

    Each rank has every scattered observation, but only its own gridded ones.
    """

    points: Points
    values: Floats
    errors: Floats
    positions: Floats  # rows of x, y and, if the field has levels, the height z
    dropped: dict[str, int]  # by reason, over all ranks


class MisfitTracker(Sampler):
    """A sampler whose `value` is the sum of the squared, normalised residuals.

    Each rank holds a partial sum of every scattered sample, but only its own gridded samples.
    """

    def __init__(self, misfit: Misfit, usable: Selection, simulation: Simulation) -> None:
        super().__init__(misfit.field, usable.points, misfit.window, simulation)
        self._values, self._errors = map(self._arch.array, (usable.values, usable.errors))
        self._all_ranks = simulation.model.grid.arch
        self._is_scattered = misfit._is_scattered

    def _own_residuals(self) -> Array:
        samples = self.samples
        samples = self._all_ranks.sum_over_ranks(samples) if self._is_scattered else samples
        residuals: Array = (samples - self._values) / self._errors
        return residuals

    @property
    def value(self) -> Array:
        """The sum of the squared residuals."""
        total: Array = (self._own_residuals() ** 2).sum()
        return total if self._is_scattered else self._all_ranks.sum_over_ranks(total)

    @property
    def residuals(self) -> Array:
        """Every `(model - observed) / error`, on every rank. Gridded ones go rank by rank."""
        own, ranks = self._own_residuals(), self._all_ranks.ranks
        if self._is_scattered or ranks.count == 1:
            return own
        edges = np.cumsum([0, *ranks.allgather(own.size)]).tolist()
        padded = self._arch.zeros(edges[-1])
        padded[edges[ranks.rank] : edges[ranks.rank + 1]] = own
        return self._all_ranks.sum_over_ranks(padded)


@dataclass(frozen=True, eq=False)
class Misfit(Objective):
    """The sum of `((model - observed) / error)**2` over all usable observations.

    J is dimensionless. This is the usual objective for `tune`.

    Parameters
    ----------
    field : str
        The observed field: any name in `model.outputs()`.
    observations : field-like, TimeSeries, DataArray or table
        The observed values, in the field's units, with NaN for gaps. They take one of these forms:

        - Anything that `Field.set` takes. A 2-D map of a field with levels is compared with the
          level nearest to its `z`, or else with the top level.
        - A `TimeSeries` of those, or a `DataArray` with a dimension `time`.
        - A dict or `DataFrame` with the columns `x`, `y` and `value`, and optionally `z`, `time`
          and `error`. `read_observations` returns one, and `observe` describes the columns.
    error : float or field-like, default 1
        The standard error of an observation, in the field's units. It must be positive. For a
        table it is a number, used where the table's own `error` is absent or NaN.
    window : float or pair of dates, default 0
        Observations without a time are compared with the mean over this many seconds at the end
        of the run, or with the final state if it is 0.
    name : str, default ""
        What J is called in results. By default it is named after the field.

    Notes
    -----
    An observation with a time is compared at that time, by linear interpolation between steps.
    Times are on the model's clock, which includes any spin-up. A series with a `period` is compared
    each time that it repeats. If the simulation has a
    `start_date`, observations with dates are compared at those dates.

    Missing observations are left out. So are those that are infinite, outside the run, outside the
    grid or on land, with a warning that counts each kind. `Experiment` raises `ValueError` if none
    is left.

    Examples
    --------
    >>> from undertow.experiments import Misfit
    >>> gauges = {"x": [1, 29], "y": [35, 25], "time": [3600, 7200], "value": [0.02, -0.01]}
    >>> misfit = Misfit("eta", gauges, error=0.001)
    """

    field: str
    observations: Any = dataclasses.field(repr=False)
    _: KW_ONLY
    error: FieldLike = 1.0
    # The usable observations, cached by grid, start date, start time and stop time.
    _known: dict[Any, Any] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.observations, str | os.PathLike):
            raise ValueError("read the file first, with `read_observations` or `read_field`")

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the units "1", and a name that says which field of `model` is compared."""
        return "1", f"misfit in {model.outputs()[self.field].meaning}"

    @property
    def _is_scattered(self) -> bool:
        return hasattr(self.observations, "keys")

    def outlines(self, grid: Grid) -> list[Box]:
        """Return a table's sites as boxes of no size, if it has at most 400, on any `grid`."""
        if not self._is_scattered:
            return []
        sites = np.unique([read_column(self.observations, name) for name in "xxyy"], axis=1).T
        return sites.tolist() if len(sites) <= _MAX_OUTLINED_POINTS else []

    def tracker(self, simulation: Simulation) -> Tracker:
        """Return a callback that compares one run of `simulation` with the observations."""
        return MisfitTracker(self, self._selection(simulation), simulation)

    def _selection(self, simulation: Simulation) -> Selection:
        model = simulation.model
        if (run := (model.grid, model.epoch, model.time, simulation.stop_time)) not in self._known:
            self._known[run] = self._select_observations(simulation)
        selection: Selection = self._known[run]
        return selection

    def _select_observations(self, simulation: Simulation) -> Selection:
        """Return the usable observations in order of time, and report those left out."""
        field, table = simulation.model.field(self.field), self.observations
        if self._is_scattered:
            table, period = on_model_clock(table, simulation.model)
            if period:
                table = _repeat_table(table, period, simulation)
            points, values = locate_points(table, field), read_column(table, "value")
            errors = np.where(
                np.isnan(table_errors := read_column(table, "error", np.nan)),
                self.error,
                table_errors,
            )
            x, y, z = read_positions(table)
            ranks, on_land, positions = SINGLE_PROCESS, 0, [x, y, -np.abs(z)][: field.ndim]
            misplaced = {
                "outside the grid": ~is_on_grid(field.grid, x, y, z),
                _ON_LAND: ~is_in_sea(field.grid, points.weights),
            }
        else:
            points, values, errors = self._flatten_gridded(field, simulation)
            ranks, misplaced = field.arch.ranks, {_ON_LAND: np.zeros(len(values), bool)}
            nodes = zip(field.grid.nodes(field.location), points.cells[:, 0].T, strict=True)
            positions = [axis[indices] for axis, indices in nodes][::-1]
            on_land = sum(
                _count_on_land(record, field) for record in self._records(simulation.model)[1]
            )
        describe = epoch.describe if (epoch := simulation.model.epoch) else _describe_days
        run = describe(simulation.model.time, simulation.stop_time)
        reasons = {
            "missing": np.isnan(values),
            "infinite": np.isinf(values),
            **misplaced,
            f"outside the run, {run}": ~is_in_run(points.times, simulation),
        }
        # Count each observation under the first reason that applies, or else as usable.
        first = np.argmax([*reasons.values(), np.ones(len(values), bool)], axis=0)
        *counts, count = ranks.sum(np.bincount(first, minlength=len(reasons) + 1))
        counts[[*reasons].index(_ON_LAND)] += on_land
        (kept,) = np.nonzero(first == len(reasons))
        dropped = {why: int(n) for why, n in zip(reasons, counts, strict=True) if n}
        unused = "; ".join(f"{n} {why}" for why, n in dropped.items())
        if not count:
            if epoch and (times := points.times[np.isfinite(points.times)]).size:
                unused += f". They are from {epoch.describe(times.min(), times.max())}"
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
        places = np.array([axis[kept] for axis in positions])
        return Selection(points.select(kept), values[kept], errors[kept], places, dropped)

    def _records(self, model: Model) -> tuple[Any, Any, float | None]:
        """Return the times on the model's clock, the records and the period of gridded data."""
        if isinstance(data := self.observations, TimeSeries):
            times = observation_times(model, data.times, data._axis.attributes)
            return times.seconds, data.records, times.period
        if name := time_dimension(data):
            times = observation_times(model, data[name], data[name].attrs)
            return times.seconds, data.transpose(name, ...), times.period
        if model.epoch and not self.window and "time" in getattr(data, "coords", ()):
            # A single map that has a date is compared at that date.
            times = observation_times(model, np.ravel(data.time), data.time.attrs)
            if times.epoch:
                return times.seconds, [data], times.period
        return [np.nan], [data], None

    def _flatten_gridded(self, field: Field, simulation: Simulation) -> _Observations:
        """Return gridded observations as one point for each sea cell and time."""
        (times, records, period), wet = (
            self._records(simulation.model),
            field.grid.is_wet(field.location),
        )
        record_indices = np.arange(len(times))
        if period:
            times, record_indices = _repeat_times(times, period, simulation, wet.size)

        def sea_values(values: FieldLike) -> Floats:
            if hasattr(values, "dims"):
                values = regrid(values, field.grid, field.location, fill=False)
            return Field(field.grid, field.location, values).to_numpy()[wet].astype(float)

        depth = _map_depth(records[0]) if field.grid.z_faces else None
        if depth is not None and field.grid.vertical.name != "z":
            wet[np.arange(len(wet)) != _level_in_the_air(records[0], field.grid)] = False
        elif depth is not None:
            level = np.abs(field.grid.nodes(field.location)[0] + depth).argmin()
            log.info("comparing the map of %s with level %d alone", self.field, level)
            wet[np.arange(len(wet)) != level] = False
        cells = np.tile(np.argwhere(wet)[:, None], (len(times), 1, 1))
        points = Points(cells, np.ones(cells.shape[:2]), np.repeat(times, wet.sum()))
        values = np.array([sea_values(record) for record in records])[record_indices].ravel()
        return points, values, np.tile(sea_values(self.error), len(times))
