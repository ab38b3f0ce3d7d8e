"""Restart files let a run stop and later resume with bit-identical results."""

from __future__ import annotations

import json
import os
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.kernels import Array
from undertow.kernels.extend import Recorder, current_recorder, warn
from undertow.model.core.dates import Epoch
from undertow.model.core.detaching import detached, is_active, leaving_the_tape
from undertow.model.core.errors import InputFileError
from undertow.model.fields.field import Field
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only
from undertow.model.models.dating import time_on_clock

from .files import open_netcdf
from .gathering import horizontal_axes
from .means import PartialMean, partial_means
from .netcdf3 import NetCDF3File
from .writers import SimulationLike, Writer, replace_file

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2
# A tracer's name cannot contain a hyphen, so names with these prefixes never clash with one.
_STATE_PREFIX, _MEAN_PREFIX = "state-", "mean-"

# For each tape, the states being differentiated that a `RestartWriter` has saved. Loading one cuts
# the gradient, so `load_restart` warns. They are identified by `(run_id, iteration)` and not by
# path, because a file can be copied or renamed.
_saved_active_states: weakref.WeakKeyDictionary[Recorder, set[tuple[str, int]]]
_saved_active_states = weakref.WeakKeyDictionary()


def _restart_variables(model: Model) -> dict[str, Any]:
    """Return the model's state, history and clock, by their names in the file."""
    rest = {**model.history(), "time": model.time, "iteration": model.iteration}
    faces = ("face",) * len(model.grid.shape)
    reserved_names = {*rest, *model.grid.dimensions(), *model.grid.dimensions(faces)}
    state = {
        _STATE_PREFIX + name if name in reserved_names else name: field
        for name, field in model.state().items()
    }
    return state | rest


def _to_netcdf_variable(value: Any) -> Any:
    if isinstance(value, Field):
        return value.to_xarray()
    if isinstance(value, Array):
        return [f"axis_{n}" for n in range(value.ndim)], value.to_numpy()
    return float(value)


@leaving_the_tape("save_restart")
def save_restart(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model's state to a restart file, from which `load_restart` can resume it.

    The file holds the prognostic fields, the time stepper's history, the clock and its date, the
    `run_id` and any unfinished time means of a `NetCDFWriter`. It does not hold the parameters. To
    save on a schedule during a run, use `RestartWriter`.

    Parameters
    ----------
    model : Model
        The model to save. Under MPI, every rank must call this, and rank 0 writes one file.
    path : str or path-like
        The NetCDF file to write, in a folder that exists. An existing file is replaced
        atomically, so a kill or a full disk leaves the old one intact.

    Raises
    ------
    OSError
        If the file cannot be written.

    Notes
    -----
    Gradients do not pass through a file, so saving a state that is being differentiated gives a
    warning. If that is intended, save `ad.stop_gradient(model)`. See `load_restart` for an example.
    """
    import xarray as xr

    contents, spans = _restart_variables(model), []
    for n, (writer, (since, until, integrals)) in enumerate(partial_means(model).items()):
        spans.append((writer, since, until))
        for name, values in integrals.items():
            if not isinstance(values, Field):  # no writer has resumed it since it was loaded
                values = Field((like := model.field(name)).grid, like.location, values)
            contents[f"{_MEAN_PREFIX}{n}-{name}"] = values
    variables = {name: _to_netcdf_variable(detached(value)) for name, value in contents.items()}
    # Write version 1 whenever it can hold everything, so that older releases can read the file.
    needs_version_2 = (
        spans or model.epoch or any(name.startswith(_STATE_PREFIX) for name in contents)
    )
    attributes = {
        "undertow_restart_version": FORMAT_VERSION if needs_version_2 else 1,
        **({"partial_means": json.dumps(spans)} if spans else {}),
        **(model.epoch.attributes if model.epoch else {}),
        "model": type(model).__name__,
        "grid": repr(model.grid),
        "run_id": model.run_id,
    }
    file = NetCDF3File(xr.Dataset(variables, attrs=attributes), model.grid)
    replace_file(Path(path).expanduser(), file.whole(), model.grid.arch.ranks)
    if recorder := current_recorder():
        _saved_active_states.get(recorder, set()).discard((model.run_id, model.iteration))


def load_restart(model: Model, path: str | os.PathLike[str]) -> None:
    """Set a model's state, history and clock from a restart file, in place.

    The file holds no parameters, so build the model as it was built before. With the same time
    step, a run that is stopped after a whole step and resumed has the same bits as an unbroken one.
    A dated state keeps its date, on the clock of the model's `start_date` if it has one. A state
    that was saved with other schemes, such as without `CDScheme`, is loaded with a warning.

    Parameters
    ----------
    model : Model
        A model of the same class, grid, coasts and tracers as the saved one. Under MPI, every
        rank must call this, and each reads its own tile.
    path : str or path-like
        A file written by `save_restart` or `RestartWriter`.

    Raises
    ------
    ValueError
        If the file is missing, damaged or from a newer Undertow, or does not fit the model. The
        model is then unchanged.

    Examples
    --------
    >>> import tempfile
    >>> from undertow.kernels import CPU
    >>> from undertow.model import RectilinearGrid, ShallowWaterModel, load_restart, save_restart
    >>> grid = RectilinearGrid(CPU(), (4, 5), x=(0, 1e6), y=(0, 1e6))
    >>> first, second = ShallowWaterModel(grid, depth=100), ShallowWaterModel(grid, depth=100)
    >>> first.time = 3600.0
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_restart(first, f"{folder}/restart.nc")
    ...     load_restart(second, f"{folder}/restart.nc")
    >>> second.time
    3600.0
    """
    path, contents = Path(path).expanduser(), _restart_variables(model)
    grid = model.grid
    with open_netcdf(path) as lazy:
        horizontal, tile = horizontal_axes(grid, lazy.dims), grid.tile
        fits = all(lazy.sizes[name] == tile.whole[axis] for name, axis in horizontal.items())
        saved = lazy.isel(
            {name: tile.window[axis] for name, axis in horizontal.items() if fits}
        ).load()
    optional = set(model.optional_history) - model.state().keys()
    unshared = optional & (contents.keys() ^ set(saved.data_vars))
    saved = saved.drop_vars(unshared, errors="ignore")
    contents = {name: value for name, value in contents.items() if name not in unshared}
    for problem in filter(
        None, grid.arch.ranks.allgather(_describe_mismatch(saved, model, contents))
    ):
        raise InputFileError(f"cannot restart from {path}: {problem}")
    if unshared:
        warn(
            f"{path} was written with another `coriolis_scheme` or `numerics` than this model's, "
            "so the run takes the file's state, and starts with a forward Euler step"
        )
        saved["last_dt"] = 0.0
    epoch, time = Epoch.from_attributes(saved.attrs), float(saved["time"])
    if epoch and model.epoch:
        saved["time"] = time_on_clock(time, epoch, model.epoch)
    model.epoch = model.epoch or epoch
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
        prefix = f"{_MEAN_PREFIX}{n}-"
        names = [str(name) for name in saved.data_vars if str(name).startswith(prefix)]
        integrals = {name.removeprefix(prefix): saved[name].to_numpy() for name in names}
        means[writer] = PartialMean(since, until, integrals)
    state = model.run_id, model.iteration
    if (recorder := current_recorder()) and state in _saved_active_states.get(recorder, ()):
        warn(
            f"{path} was written under this gradient, and a file takes values off the tape, so the "
            "gradient leaves out the run that led to it. If that is meant, write it with "
            "`save_restart(ad.stop_gradient(model), path)`"
        )


def _describe_mismatch(saved: xr.Dataset, model: Model, contents: dict[str, Any]) -> str | None:
    """Return why the saved dataset does not fit the model, or None if it does."""
    if (version := saved.attrs.get("undertow_restart_version")) is None:
        return "it is not a restart file"
    if version not in range(1, FORMAT_VERSION + 1):
        return f"its format is version {version}, which needs a newer Undertow"
    if saved.attrs.get("model") != type(model).__name__:
        return f"it is from a {saved.attrs.get('model')}"
    stored = {name for name in map(str, saved.data_vars) if not name.startswith(_MEAN_PREFIX)}
    if different := sorted(contents.keys() ^ stored):
        return (
            f"only {'the model' if different[0] in contents else 'it'} has `{different[0]}`. The "
            "two need the same tracers, and the same prognostic fields in their closures"
        )
    for name, field in contents.items():
        if not isinstance(field, Field):
            if saved[name].shape != np.shape(field):
                return f"its `{name}` has the shape {saved[name].shape}, not {np.shape(field)}"
            continue
        grid, data = field.grid, saved[name]
        if data.shape != grid.shape or data.dims != grid.dimensions(field.location):
            return f"its grid is {dict(data.sizes)}, and the model's is {grid}"
        nodes = zip(data.dims, grid.nodes(field.location), strict=True)
        if not all(np.allclose(data[axis], expected, rtol=1e-9) for axis, expected in nodes):
            return f"its coordinates are not those of {grid}"
        if (np.isfinite(data.to_numpy()) != grid.is_wet(field.location)).any():
            return f"`{name}` has other coasts, or is NaN in the sea"
    is_same = saved.attrs.get("grid") == repr(model.grid)
    return None if is_same else f"it is on {saved.attrs.get('grid')}, not {model.grid}"


class RestartWriter(Writer):
    """A callback that replaces one restart file on a schedule, and at the end of the run.

    Put it among the `callbacks` of a `Simulation`, and resume with `load_restart`. After each step
    it runs last among the callbacks. It does not save a state that has blown up, so the file keeps
    the last good one. Use `save_restart` to save once, and `NetCDFWriter` for output to analyse.

    Parameters
    ----------
    path : str or path-like
        The file to write. It is replaced atomically, and missing parent folders are created.
    interval : float
        The model time between saves, in s. The file is written at the first step that reaches
        each multiple of it.

    Raises
    ------
    ValueError
        If `interval` is not finite, or is less than 1e-12 s.

    Examples
    --------
    >>> from undertow.model import DAY, RestartWriter
    >>> monthly = RestartWriter("restart.nc", 30 * DAY)
    >>> monthly.path.name
    'restart.nc'
    """

    def start(self, simulation: SimulationLike) -> None:
        """Start the schedule, and save the initial state if there is no file yet.

        `Simulation.run` calls this before any step, and before any output is written.

        Parameters
        ----------
        simulation : Simulation
            The simulation that is about to run.
        """
        super().start(simulation)
        if not simulation.model.grid.arch.ranks.run_on_root(self.path.exists):
            self._save(simulation.model)

    @read_only
    def __call__(self, model: Model) -> None:
        """Save the model if a save is due or the run has ended."""
        # A run that has blown up must not take the place of the last good state.
        if (self._is_due(model) or model.time == self._stop_time) and not model.describe_blow_up():
            self._save(model)

    @leaving_the_tape(None)
    def _save(self, model: Model) -> None:
        save_restart(model, self.path)
        if (recorder := current_recorder()) and is_active(model.state()):
            _saved_active_states.setdefault(recorder, set()).add((model.run_id, model.iteration))
