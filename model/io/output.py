"""Snapshots or means on a schedule, in one NetCDF file that xgcm can read.

A record is appended, and only then counted in the header. So the file is whole at every moment.
"""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from undertow.ad import stop_gradient
from undertow.kernels.extend import Ranks, warn
from undertow.model.core.constants import DAY
from undertow.model.core.locations import CENTER, U_FACE, V_FACE
from undertow.model.fields.field import Field
from undertow.model.grids import Grid
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only

from .means import PartialMean, partial_means
from .netcdf3 import COUNT_AT, WORD, NetCDF3File
from .writers import (
    SimulationLike,
    Writer,
    on_first_rank,
    replace_file,
    reporting_failure,
    write_chunks,
)

FORMAT_VERSION = 1


class NetCDFWriter(Writer):
    """A callback that writes `fields`, by default all the model's `outputs()`, every `interval`.

    With `mean`, each record is the mean since the last, and the end of a run ends one. A model
    carries on in its own file, from its present time. Any other is kept, unless told to
    `overwrite`.
    """

    _name = ""  # what a restart calls this writer's mean

    def __init__(
        self,
        path: str | os.PathLike[str],
        interval: float,
        *,
        fields: Sequence[str] | None = None,
        mean: bool = False,
        overwrite: bool = False,
    ) -> None:
        super().__init__(path, interval)
        self._wanted = (
            [fields] if isinstance(fields, str) else None if fields is None else [*fields]
        )
        self._is_mean, self._overwrite = mean, overwrite
        self._records: int | None = None  # None until there is a file of ours

    def _inspect(self, model: Model) -> None:
        self._ends_of_records(model)

    def start(self, simulation: SimulationLike) -> None:
        """Carry on in the file. The model may come from a restart that is a step ahead of it."""
        super().start(simulation)
        model, ends = simulation.model, self._ends_of_records(simulation.model)
        mean = self._resumed_mean(simulation) if self._is_mean else None
        seen = mean.until if mean else model.time
        kept = [end for end in ends or () if end <= seen]
        self._records = None if ends is None else len(kept)
        if mean and kept and kept[-1] < mean.since:
            warn(
                f"the means in {self.path} leave out days {kept[-1] / DAY:g} to "
                f"{mean.since / DAY:g}, of which the model has no record"
            )
        elif kept and not mean:
            seen = max(kept[-1], model.time - simulation.dt)
        if ends is None and not mean:
            self._append(self._record(model, self._fields(model)), model.grid.arch.ranks)
        elif seen < model.time:
            self._intervals = self._count(seen)
            self(model)

    def _resumed_mean(self, simulation: SimulationLike) -> PartialMean:
        """The one that was under way, if it reaches to within a step of now, or else a new one."""
        self._name, now = self._name_in(simulation), simulation.model.time
        mean = (means := partial_means(simulation.model)).get(self._name)
        if mean is None or not 0 <= now - mean.until <= simulation.dt * (1 + 1e-6):
            mean = means[self._name] = PartialMean(now, now, {})
        return mean

    def _name_in(self, simulation: SimulationLike) -> str:
        """It leaves out the folder, so that results can be moved before they are resumed."""
        earlier = itertools.takewhile(lambda callback: callback is not self, simulation.callbacks)
        twins = sum(isinstance(c, NetCDFWriter) and c.path.name == self.path.name for c in earlier)
        return json.dumps([self.path.name, twins, float(self.interval), self._wanted])

    @read_only
    def __call__(self, model: Model) -> None:
        is_due, ranks = self._is_due(model), model.grid.arch.ranks
        if not self._is_mean:
            if is_due:
                self._append(self._record(model, self._fields(model)), ranks)
            return
        # It is taken out meanwhile, so that an interruption cannot leave half an update there.
        since, until, sums = (means := partial_means(model)).pop(self._name)
        for name, field in self._fields(model).items():
            if not isinstance(sums.get(name), Field):
                sums[name] = Field(field.grid, field.location, sums.get(name))
            sums[name] += field * (model.time - until)
        if is_due or model.time == self._stop_time:
            for total in sums.values():
                total /= model.time - since
            self._append(self._record(model, sums, since), ranks)
            since, sums = model.time, {}
        means[self._name] = PartialMean(since, model.time, sums)

    def _fields(self, model: Model) -> dict[str, Field]:
        outputs = model.outputs()
        values = {name: outputs[name].value for name in self._wanted or outputs}
        return {name: stop_gradient(v() if callable(v) else v) for name, v in values.items()}

    def _record(self, model: Model, fields: Mapping[str, Field], since: float = 0) -> NetCDF3File:
        import xarray as xr

        labels, method = model.outputs(), f"time: {'mean' if self._is_mean else 'point'}"
        variables = {
            name: field.to_xarray(
                units=labels[name].units, long_name=labels[name].meaning, cell_methods=method
            ).expand_dims("time")
            for name, field in fields.items()
        }
        coordinates, clock = _grid_coordinates(model), {"units": "s", "axis": "T"}
        if self._is_mean:
            ends = [float(since), float(model.time)]
            coordinates["time"] = "time", [np.mean(ends)], clock | {"bounds": "time_bounds"}
            coordinates["time_bounds"] = ("time", "ends"), [ends]
        else:
            coordinates["time"] = "time", [float(model.time)], clock
        if taken := sorted(variables.keys() & coordinates.keys()):
            raise ValueError(
                f"`{taken[0]}` is the name of a coordinate in {self.path}, so the tracer cannot be "
                "written there; give it another name, or leave it out of `fields`"
            )
        attributes = {
            "Conventions": "CF-1.8",
            "undertow_output_version": FORMAT_VERSION,
            "run_id": model.run_id,
        }
        return NetCDF3File(xr.Dataset(variables, coordinates, attributes), model.grid, "time")

    def _ends_of_records(self, model: Model) -> list[float] | None:
        """Those in the model's own file, or None if it has none. Another run's file is refused."""
        known, ranks = model.outputs(), model.grid.arch.ranks
        if unknown := [name for name in self._wanted or () if name not in known]:
            raise ValueError(f"the model has no field `{unknown[0]}`; it has {', '.join(known)}")
        header = self._record(model, self._fields(model)).header
        ends = ranks.once(lambda: self._ends_if_it_has(header))
        if ends is None and ranks.once(self.path.exists) and not self._overwrite:
            raise FileExistsError(f"{self.path} exists, and is not from this run; it is left alone")
        return ends

    def _ends_if_it_has(self, header: bytes) -> list[float] | None:
        import xarray as xr

        if not self.path.is_file():
            return None
        with self.path.open("rb") as file:
            found, after = file.read(len(header)), COUNT_AT + WORD.size
        if found[after:] != header[after:]:
            return None
        with xr.open_dataset(self.path, engine="netcdf4", decode_cf=False) as dataset:
            ends = dataset.time_bounds[:, 1] if self._is_mean else dataset.time
            return [*map(float, ends.to_numpy())]

    def _append(self, new: NetCDF3File, ranks: Ranks) -> None:
        count, chunks = self._records or 0, new.record()
        start = new.first_record + count * new.record_size

        def write() -> None:
            with reporting_failure(self.path), self.path.open("r+b") as file:
                # The first write drops any records from beyond a restart.
                for place, part in (
                    (COUNT_AT, [WORD.pack(count)]),
                    (start, chunks),
                    (COUNT_AT, [WORD.pack(count + 1)]),
                ):
                    file.seek(place)
                    write_chunks(file, part)
                file.truncate(start + new.record_size)

        if self._records is None:
            replace_file(self.path, new.whole(), ranks)
        else:
            on_first_rank(ranks, write, chunks)
        self._records = count + 1


def _grid_coordinates(model: Model) -> dict[str, Any]:
    """Every axis at centres and at faces, and the metrics of the cells."""
    grid: Grid = model.grid
    surface = grid.surface
    found, places = grid.coordinates(CENTER), {"": CENTER}
    if grid.is_staggered:
        found |= grid.coordinates(("face",) * len(grid.shape))
        places |= {"_u": U_FACE, "_v": V_FACE}
    for suffix, location in places.items():
        found[f"area{suffix}"] = surface.dimensions(location), grid.areas(location), {"units": "m2"}
        if grid.z_faces:
            h = grid.thicknesses(location)
            found[f"thickness{suffix}"] = grid.dimensions(location), h, {"units": "m"}
    for name, (field, units, *_) in model.relief().items():
        found[name] = surface.dimensions(), stop_gradient(field).to_numpy(), {"units": units}
    return found
