"""Stopping a run, and resuming it to the last bit."""

from __future__ import annotations

import json
import os
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.kernels import Array
from undertow.kernels.extend import Recorder, current_recorder, warn
from undertow.model.core.detaching import detached, is_active, leaving_the_tape
from undertow.model.core.errors import InputFileError
from undertow.model.fields.field import Field
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only

from .files import open_netcdf
from .gathering import horizontal_axes
from .means import PartialMean, partial_means
from .netcdf3 import NetCDF3File
from .writers import SimulationLike, Writer, replace_file

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2
# A hyphen is in no tracer's name, so these can be told from any.
_STATE, _MEAN = "state-", "mean-"

# For each differentiation, the active states that a `RestartWriter` has written. They go by run and
# step, because a file can be copied or renamed.
_off_the_tape: weakref.WeakKeyDictionary[Recorder, set[tuple[str, int]]]
_off_the_tape = weakref.WeakKeyDictionary()


def _contents(model: Model) -> dict[str, Any]:
    """By their names in the file."""
    rest = {**model.history(), "time": model.time, "iteration": model.iteration}
    faces = ("face",) * len(model.grid.shape)
    taken = {*rest, *model.grid.dimensions(), *model.grid.dimensions(faces)}
    return {_STATE * (name in taken) + name: c for name, c in model.state().items()} | rest


def _stored(value: Any) -> Any:
    if isinstance(value, Field):
        return value.to_xarray()
    if isinstance(value, Array):
        return [f"axis_{n}" for n in range(value.ndim)], value.to_numpy()
    return float(value)


@leaving_the_tape("save_restart")
def save_restart(model: Model, path: str | os.PathLike[str]) -> None:
    """Write the state, its history and the clock. The parameters stay with the script."""
    import xarray as xr

    contents, spans = _contents(model), []
    for n, (writer, (since, until, integrals)) in enumerate(partial_means(model).items()):
        spans.append((writer, since, until))
        for name, values in integrals.items():
            if not isinstance(values, Field):  # no writer has taken it up since it was loaded
                values = Field((like := model.field(name)).grid, like.location, values)
            contents[f"{_MEAN}{n}-{name}"] = values
    variables = {name: _stored(detached(value)) for name, value in contents.items()}
    # A file that needs nothing of the newer version stays open to older releases.
    is_newer = spans or any(name.startswith(_STATE) for name in contents)
    attributes = {
        "undertow_restart_version": FORMAT_VERSION if is_newer else 1,
        **({"partial_means": json.dumps(spans)} if spans else {}),
        "model": type(model).__name__,
        "grid": repr(model.grid),
        "run_id": model.run_id,
    }
    file = NetCDF3File(xr.Dataset(variables, attrs=attributes), model.grid)
    replace_file(Path(path).expanduser(), file.whole(), model.grid.arch.ranks)
    if recorder := current_recorder():
        _off_the_tape.get(recorder, set()).discard((model.run_id, model.iteration))


def load_restart(model: Model, path: str | os.PathLike[str]) -> None:
    """Put a model of the same kind, grid and tracers where the saved one was, or leave it be."""
    path, contents = Path(path).expanduser(), _contents(model)
    grid = model.grid
    with open_netcdf(path) as lazy:
        across, tile = horizontal_axes(grid, lazy.dims), grid.tile
        fits = all(lazy.sizes[name] == tile.whole[axis] for name, axis in across.items())
        saved = lazy.isel({name: tile.window[axis] for name, axis in across.items() if fits}).load()
    for problem in filter(None, grid.arch.ranks.of_each(_mismatch(saved, model, contents))):
        raise InputFileError(f"cannot restart from {path}: {problem}")
    for name, value in contents.items():
        if isinstance(value, Field):
            value.set(saved[name].to_numpy())
        elif isinstance(value, Array):
            value[...] = saved[name].to_numpy()
        else:
            setattr(model, name, (int if name == "iteration" else float)(saved[name]))
    model.run_id = saved.attrs.get("run_id", model.run_id)
    (means := partial_means(model)).clear()
    for n, (writer, since, until) in enumerate(json.loads(saved.attrs.get("partial_means", "[]"))):
        prefix = f"{_MEAN}{n}-"
        names = [str(name) for name in saved.data_vars if str(name).startswith(prefix)]
        integrals = {name.removeprefix(prefix): saved[name].to_numpy() for name in names}
        means[writer] = PartialMean(since, until, integrals)
    state = model.run_id, model.iteration
    if (recorder := current_recorder()) and state in _off_the_tape.get(recorder, ()):
        warn(
            f"{path} was written under this gradient, and a file takes values off the tape, so the "
            "gradient leaves out the run that led to it. If that is meant, write it with "
            "`save_restart(ad.stop_gradient(model), path)`"
        )


def _mismatch(saved: xr.Dataset, model: Model, contents: dict[str, Any]) -> str | None:
    if (version := saved.attrs.get("undertow_restart_version")) is None:
        return "it is not a restart file"
    if version not in range(1, FORMAT_VERSION + 1):
        return f"its format is version {version}, which needs a newer Undertow"
    if saved.attrs.get("model") != type(model).__name__:
        return f"it is from a {saved.attrs.get('model')}"
    stored = {name for name in map(str, saved.data_vars) if not name.startswith(_MEAN)}
    if different := sorted(contents.keys() ^ stored):
        return f"only {'the model' if different[0] in contents else 'it'} has `{different[0]}`"
    for name, field in contents.items():
        if not isinstance(field, Field):
            if saved[name].shape != np.shape(field):
                return f"its `{name}` has the shape {saved[name].shape}, not {np.shape(field)}"
            continue
        grid, data = field.grid, saved[name]
        if data.shape != grid.shape or data.dims != grid.dimensions(field.location):
            return f"its grid is {dict(data.sizes)}, and the model's is {grid}"
        nodes = zip(data.dims, grid.nodes(field.location), strict=True)
        if not all(np.allclose(data[axis], ours, rtol=1e-9) for axis, ours in nodes):
            return f"its coordinates are not those of {grid}"
        if (np.isfinite(data.to_numpy()) != grid.is_wet(field.location)).any():
            return f"`{name}` has other coasts, or is NaN in the sea"
    is_same = saved.attrs.get("grid") == repr(model.grid)
    return None if is_same else f"it is on {saved.attrs.get('grid')}, not {model.grid}"


class RestartWriter(Writer):
    """A callback that replaces one restart file every `interval`, and at the end of the run."""

    def start(self, simulation: SimulationLike) -> None:
        super().start(simulation)
        if not simulation.model.grid.arch.ranks.once(self.path.exists):
            self._save(simulation.model)

    @read_only
    def __call__(self, model: Model) -> None:
        # A run that has blown up must not take the place of the last good state.
        if (self._is_due(model) or model.time == self._stop_time) and not model.fault():
            self._save(model)

    @leaving_the_tape(None)
    def _save(self, model: Model) -> None:
        save_restart(model, self.path)
        if (recorder := current_recorder()) and is_active(model.state()):
            _off_the_tape.setdefault(recorder, set()).add((model.run_id, model.iteration))
