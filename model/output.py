"""Snapshots or means on a schedule, in one NetCDF file that xgcm can read.

A record is appended, and only then counted in the header. So the file is whole at every moment.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..ad import stop_gradient
from ..kernels.parallel.ranks import Ranks
from .base import Model
from .classic import COUNT_AT, WORD, ClassicFile
from .fields import Field
from .grids import CENTER, U_FACE, V_FACE, Grid
from .writers import Writer, on_first_rank, replace_file, reporting_failure, write_chunks

if TYPE_CHECKING:
    from .simulation import Simulation

FORMAT_VERSION = 1


class NetCDFWriter(Writer):
    """A callback that writes `fields`, by default all the model's `outputs()`, every `interval`.

    With `mean`, each record is the mean since the last, and the end of a run ends one. A model
    carries on in its own file, from its present time. Any other is kept, unless told to
    `overwrite`.
    """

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
        self._sums: dict[str, Field] = {}
        self._since = self._summed_to = np.nan

    def start(self, simulation: Simulation) -> None:
        model = simulation.model
        known = model.outputs()
        if unknown := [name for name in self._wanted or () if name not in known]:
            raise ValueError(f"the model has no field `{unknown[0]}`; it has {', '.join(known)}")
        super().start(simulation)
        ranks, first = model.grid.arch.ranks, self._record(model, self._fields(model))
        self._records = ranks.once(lambda: self._records_so_far(first.header, model.time))
        if self._records is None and ranks.once(self.path.exists) and not self._overwrite:
            raise FileExistsError(f"{self.path} exists, and is not from this run; it is left alone")
        self._sums, self._since, self._summed_to = {}, model.time, model.time
        if self._records is None and not self._is_mean:
            self._append(first, ranks)

    def __call__(self, model: Model) -> None:
        if self._is_mean:
            for name, field in self._fields(model).items():
                if name not in self._sums:
                    self._sums[name] = Field(field.grid, field.location)
                self._sums[name] += field * (model.time - self._summed_to)
        self._summed_to = model.time
        if self._is_due(model) or (self._is_mean and model.time == self._stop_time):
            for total in self._sums.values():
                total /= model.time - self._since
            self._append(
                self._record(model, self._sums or self._fields(model)), model.grid.arch.ranks
            )
            self._sums, self._since = {}, model.time

    def _fields(self, model: Model) -> dict[str, Field]:
        outputs = model.outputs()
        values = {name: outputs[name].value for name in self._wanted or outputs}
        return {name: stop_gradient(v() if callable(v) else v) for name, v in values.items()}

    def _record(self, model: Model, fields: Mapping[str, Field]) -> ClassicFile:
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
            ends = [float(self._since), float(model.time)]
            coordinates["time"] = "time", [np.mean(ends)], clock | {"bounds": "time_bounds"}
            coordinates["time_bounds"] = ("time", "ends"), [ends]
        else:
            coordinates["time"] = "time", [float(model.time)], clock
        attributes = {
            "Conventions": "CF-1.8",
            "undertow_output_version": FORMAT_VERSION,
            "run_id": model.run_id,
        }
        return ClassicFile(xr.Dataset(variables, coordinates, attributes), model.grid, "time")

    def _records_so_far(self, header: bytes, time: float) -> int | None:
        """If the file is one that this would have written: how many are not from later times."""
        import xarray as xr

        if not self.path.is_file():
            return None
        with self.path.open("rb") as file:
            found, after = file.read(len(header)), COUNT_AT + WORD.size
        if found[after:] != header[after:]:
            return None
        with xr.open_dataset(self.path, engine="netcdf4", decode_cf=False) as dataset:
            ends = dataset.time_bounds[:, 1] if self._is_mean else dataset.time
            return int((ends <= time).sum())

    def _append(self, new: ClassicFile, ranks: Ranks) -> None:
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
