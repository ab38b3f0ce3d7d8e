"""`NetCDFWriter` writes snapshots or time means to one NetCDF file that xgcm can read.

A record is appended first, and only then counted in the header. The file is therefore valid at
every moment, even if the process is killed or the disk fills.
"""

from __future__ import annotations

import functools
import itertools
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from undertow.ad import stop_gradient
from undertow.kernels.extend import Ranks, warn
from undertow.model.core.constants import DAY
from undertow.model.core.detaching import is_active
from undertow.model.core.locations import CENTER, U_FACE, V_FACE
from undertow.model.fields.field import Field
from undertow.model.grids import Grid
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only
from undertow.model.models.terms import add_to
from undertow.model.operators import times

from .conventions import with_cf_labels
from .means import PartialMean, partial_means
from .netcdf3 import INT32, RECORD_COUNT_OFFSET, NetCDF3File
from .writers import (
    SimulationLike,
    Writer,
    replace_file,
    reporting_failure,
    write_chunks,
    write_on_root,
)

FORMAT_VERSION = 1


class NetCDFWriter(Writer):
    """A callback that writes snapshots or time means of a model's fields to a NetCDF file.

    Put it among the `callbacks` of a `Simulation`. Use it for output to analyse, and
    `RestartWriter` for a state to resume from.

    Parameters
    ----------
    path : str or path-like
        The file to write. Missing parent folders are created when the run starts.
    interval : float
        The model time between records, in s. A record is written at the first step that reaches
        each multiple of it.
    fields : str or sequence of str, optional
        The names of the fields to write, from `model.outputs()`. By default they are
        `model.default_outputs()`.
    mean : bool, default False
        If false, write snapshots, beginning with the initial state. If true, write the mean of
        the states after each step since the last record, with `time_bounds`. The end of a run
        also ends a mean.
    overwrite : bool, default False
        Replace an existing file that is from another run or has other fields. Otherwise the run
        raises `FileExistsError` and leaves such a file alone.

    Raises
    ------
    ValueError
        If `interval` is not finite, or is less than 1e-12 s.

    Notes
    -----
    The model that wrote a file, or one that has loaded its restart, continues in that file from
    its present time, and replaces any later records.

    The file is classic NetCDF with 64-bit offsets. `time` is in seconds, since the simulation's
    `start_date` if it has one, and land is NaN. Cell areas, thicknesses and the depth or orography
    are coordinates, and the axes have the COMODO attributes that `xgcm.Grid` reads.

    Examples
    --------
    >>> from undertow.model import DAY, NetCDFWriter
    >>> daily_means = NetCDFWriter("means.nc", DAY, fields=["u", "v"], mean=True)
    >>> daily_means.path.name
    'means.nc'
    """

    _name = ""  # the key of this writer's mean in `partial_means`
    _has_released_header = False  # whether the file was begun by release 0.1.0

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
        self._records: int | None = None  # the number in the file, or None before it is created

    def _check_existing_file(self, model: Model) -> None:
        self._existing_record_times(model)

    def start(self, simulation: SimulationLike) -> None:
        """Begin a new file, or find where to continue in the model's own.

        `Simulation.run` calls this before any step. If the model comes from a restart that is one
        step ahead of the file, the writer catches up with that step.

        Parameters
        ----------
        simulation : Simulation
            The simulation that is about to run.

        Raises
        ------
        FileExistsError
            If the file is from another run, and `overwrite` is false.
        ValueError
            If the model lacks one of `fields`, or a field has the name of a coordinate.
        """
        super().start(simulation)
        model, ends = simulation.model, self._existing_record_times(simulation.model)
        mean = self._resume_mean(simulation) if self._is_mean else None
        covered_until = mean.until if mean else model.time
        kept = [end for end in ends or () if end <= covered_until]
        self._records = None if ends is None else len(kept)
        if mean and kept and kept[-1] < mean.since:
            warn(
                f"the means in {self.path} leave out days {kept[-1] / DAY:g} to "
                f"{mean.since / DAY:g}, of which the model has no record"
            )
        elif kept and not mean:
            covered_until = max(kept[-1], model.time - simulation.dt)
        if ends is None and not mean:
            self._append(
                self._make_record(model, self._output_fields(model)), model.grid.arch.ranks
            )
        elif covered_until < model.time:
            # The last run stopped after saving a restart, but before this writer saw that step.
            self._intervals = self._count_intervals(covered_until)
            self(model)

    def _resume_mean(self, simulation: SimulationLike) -> PartialMean:
        """Return the unfinished mean if it reaches to within a step of now, or else a new one."""
        self._name, now = self._mean_key(simulation), simulation.model.time
        mean = (means := partial_means(simulation.model)).get(self._name)
        if mean is None or not 0 <= now - mean.until <= simulation.dt * (1 + 1e-6):
            mean = means[self._name] = PartialMean(now, now, {})
        return mean

    def _mean_key(self, simulation: SimulationLike) -> str:
        """Identify this writer across runs. The folder is left out, so results can be moved."""
        earlier = itertools.takewhile(lambda callback: callback is not self, simulation.callbacks)
        same_name_count = sum(
            isinstance(c, NetCDFWriter) and c.path.name == self.path.name for c in earlier
        )
        return json.dumps([self.path.name, same_name_count, float(self.interval), self._wanted])

    @read_only
    def __call__(self, model: Model) -> None:
        """Add the latest step to the mean, if there is one, and write a record if one is due."""
        is_due, ranks = self._is_due(model), model.grid.arch.ranks
        if not self._is_mean:
            if is_due:
                self._append(self._make_record(model, self._output_fields(model)), ranks)
            return
        # Remove the mean while updating it, so an interruption cannot leave it half updated.
        since, until, sums = (means := partial_means(model)).pop(self._name)
        for name, field in self._output_fields(model).items():
            if not isinstance(sums.get(name), Field):
                sums[name] = Field(field.grid, field.location, sums.get(name))
            add_to(sums[name], field.grid, [(times, float(model.time - until), field)])
        if is_due or model.time == self._stop_time:
            for total in sums.values():
                total /= model.time - since
            self._append(self._make_record(model, sums, since), ranks)
            since, sums = model.time, {}
        means[self._name] = PartialMean(since, model.time, sums)

    def _output_fields(self, model: Model) -> dict[str, Field]:
        outputs = model.outputs()
        values = {name: outputs[name].value for name in self._wanted or model.default_outputs()}
        fields = {name: v() if callable(v) else v for name, v in values.items()}
        return {name: stop_gradient(f) if is_active(f) else f for name, f in fields.items()}

    def _make_record(
        self, model: Model, fields: Mapping[str, Field], since: float = 0
    ) -> NetCDF3File:
        import xarray as xr

        outputs, method = model.outputs(), f"time: {'mean' if self._is_mean else 'point'}"
        variables = {
            name: field.to_xarray(
                units=outputs[name].units, long_name=outputs[name].meaning, cell_methods=method
            ).expand_dims("time")
            for name, field in fields.items()
        }
        coordinates, time_attributes = _grid_coordinates(model), {"units": "s", "axis": "T"}
        if self._is_mean:
            ends = [float(since), float(model.time)]
            coordinates["time"] = (
                "time",
                [np.mean(ends)],
                time_attributes | {"bounds": "time_bounds"},
            )
            coordinates["time_bounds"] = ("time", "ends"), [ends]
        else:
            coordinates["time"] = "time", [float(model.time)], time_attributes
        if clashes := sorted(variables.keys() & coordinates.keys()):
            raise ValueError(
                f"`{clashes[0]}` is the name of a coordinate in {self.path}, so the tracer cannot "
                "be written there; give it another name, or leave it out of `fields`"
            )
        attributes = {"undertow_output_version": FORMAT_VERSION, "run_id": model.run_id}
        dataset = xr.Dataset(variables, coordinates, attributes)
        if self._has_released_header:
            dataset.attrs = {"Conventions": "CF-1.8"} | attributes
        else:
            dataset = with_cf_labels(dataset, model.epoch)
        return NetCDF3File(dataset, model.grid, "time")

    def _existing_record_times(self, model: Model) -> list[float] | None:
        """Return the end time of each record in the model's own file, or None if it has none.

        Another run's file is an error, unless it may be overwritten.
        """
        known, ranks = model.outputs(), model.grid.arch.ranks
        if unknown := [name for name in self._wanted or () if name not in known]:
            raise ValueError(f"the model has no field `{unknown[0]}`; it has {', '.join(known)}")
        fields = self._output_fields(model)
        # Records are appended after the header, so a file keeps the header that it began with.
        for is_released in (False, True):
            self._has_released_header = is_released
            header = self._make_record(model, fields).header
            ends = ranks.run_on_root(functools.partial(self._read_record_times, header))
            if ends is not None or model.epoch or not ranks.run_on_root(self.path.exists):
                break
        self._has_released_header &= ends is not None
        if ends is None and ranks.run_on_root(self.path.exists) and not self._overwrite:
            raise FileExistsError(f"{self.path} exists, and is not from this run; it is left alone")
        return ends

    def _read_record_times(self, header: bytes) -> list[float] | None:
        """Return the end time of each record, or None unless the file has this header."""
        import xarray as xr

        if not self.path.is_file():
            return None
        with self.path.open("rb") as file:
            found, after = file.read(len(header)), RECORD_COUNT_OFFSET + INT32.size
        # Compare all that follows the number of records, which includes the `run_id`.
        if found[after:] != header[after:]:
            return None
        with xr.open_dataset(self.path, engine="netcdf4", decode_cf=False) as dataset:
            ends = dataset.time_bounds[:, 1] if self._is_mean else dataset.time
            return [*map(float, ends.to_numpy())]

    def _append(self, new: NetCDF3File, ranks: Ranks) -> None:
        count, chunks = self._records or 0, new.record_chunks()
        start = new.first_record_offset + count * new.record_size

        def write() -> None:
            with reporting_failure(self.path), self.path.open("r+b") as file:
                # Set the count, write the record, and then raise the count. The first of these
                # drops any records that are later than the restart that the model came from.
                for offset, part in (
                    (RECORD_COUNT_OFFSET, [INT32.pack(count)]),
                    (start, chunks),
                    (RECORD_COUNT_OFFSET, [INT32.pack(count + 1)]),
                ):
                    file.seek(offset)
                    write_chunks(file, part)
                file.truncate(start + new.record_size)

        if self._records is None:
            replace_file(self.path, new.whole(), ranks)
        else:
            write_on_root(ranks, write, chunks)
        self._records = count + 1


def _grid_coordinates(model: Model) -> dict[str, Any]:
    """Return every axis at centres and faces, the cells' areas and thicknesses, and the relief."""
    grid: Grid = model.grid
    surface = grid.surface
    coordinates, locations = grid.coordinates(CENTER), {"": CENTER}
    if grid.is_staggered:
        coordinates |= grid.coordinates(("face",) * len(grid.shape))
        locations |= {"_u": U_FACE, "_v": V_FACE}
    for suffix, location in locations.items():
        coordinates[f"area{suffix}"] = (
            surface.dimensions(location),
            grid.areas(location),
            {"units": "m2"},
        )
        if grid.z_faces:
            h, unit = grid.thicknesses(location), grid.vertical.attributes["units"]
            coordinates[f"thickness{suffix}"] = grid.dimensions(location), h, {"units": unit}
    for name, (field, units, *_) in model.relief().items():
        coordinates[name] = surface.dimensions(), stop_gradient(field).to_numpy(), {"units": units}
    return coordinates
