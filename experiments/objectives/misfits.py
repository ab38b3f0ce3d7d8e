"""The misfit to observations, on a grid or scattered."""

from __future__ import annotations

import dataclasses
import logging
import os
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from ...kernels import Array
from ...kernels.parallel.ranks import ALONE
from ...model import Field, Simulation, TimeSeries, regrid
from ...model.arrays import Floats
from ...model.base import Model
from ...model.grids import Grid
from .base import Box, Objective, Tracker
from .places import are_in_the_sea
from .sampling import Points, Sampler, column, is_in_run, scattered

log = logging.getLogger("undertow")
_MOST_POINTS_TO_DRAW = 400
_Usable: TypeAlias = tuple[Points, Floats, Floats]  # with their values and errors


def _depth_of_a_map(values: Any) -> float | None:
    """None if it has levels. One that does not say is of the surface."""
    if not hasattr(values, "dims"):
        return 0.0 if not callable(values) and np.ndim(values) == 2 else None
    if (values := values.squeeze()).ndim != 2:
        return None
    heights = [values[name] for name in ("z", "z_w", "depth", "lev") if name in values.coords]
    return next((abs(float(z)) for z in heights if not z.ndim), 0.0)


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
            points, values = scattered(table, field), column(table, "value")
            errors = np.where(np.isnan(own := column(table, "error", np.nan)), self.error, own)
            ranks, is_in_sea = ALONE, are_in_the_sea(field.grid, points.weights)
        else:
            points, values, errors = self._gridded(field)
            ranks, is_in_sea = field.arch.ranks, np.ones(len(values), bool)
        reasons = {
            "missing": ~np.isfinite(values),
            "not in the sea": ~is_in_sea,
            "from outside the run's time": ~is_in_run(points.times, simulation),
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

    def _gridded(self, field: Field) -> _Usable:
        data, wet = self.observations, field.grid.is_wet(field.location)
        if isinstance(data, TimeSeries):
            times, records = data.times, data.records
        elif "time" in getattr(data, "dims", ()):
            times = column({"x": data.time, "time": data.time}, "time")
            records = data.transpose("time", ...)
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
        points = Points(cells, np.ones(cells.shape[:2]), np.repeat(times, wet.sum()))
        values = np.concatenate([in_the_sea(record) for record in records])
        return points, values, np.tile(in_the_sea(self.error), len(times))
