"""Stopping a run, and resuming it to the last bit."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..ad import stop_gradient
from ..kernels import Array
from .base import Model
from .classic import ClassicFile
from .fields import Field
from .files import InputFileError, opened
from .gathering import horizontal_axes
from .writers import Writer, replace_file

if TYPE_CHECKING:
    import xarray as xr

    from .simulation import Simulation

FORMAT_VERSION = 1


def _contents(model: Model) -> dict[str, Any]:
    return {**model.state(), **model.history(), "time": model.time, "iteration": model.iteration}


def _stored(value: Any) -> Any:
    if isinstance(value, Field):
        return value.to_xarray()
    if isinstance(value, Array):
        return [f"axis_{n}" for n in range(value.ndim)], value.to_numpy()
    return float(value)


def save_restart(model: Model, path: str | os.PathLike[str]) -> None:
    """Write the state, its history and the clock. The parameters stay with the script."""
    import xarray as xr

    variables = {name: _stored(stop_gradient(value)) for name, value in _contents(model).items()}
    attributes = {
        "undertow_restart_version": FORMAT_VERSION,
        "model": type(model).__name__,
        "grid": repr(model.grid),
        "run_id": model.run_id,
    }
    file = ClassicFile(xr.Dataset(variables, attrs=attributes), model.grid)
    replace_file(Path(path).expanduser(), file.whole(), model.grid.arch.ranks)


def load_restart(model: Model, path: str | os.PathLike[str]) -> None:
    """Put a model of the same kind, grid and tracers where the saved one was, or leave it be."""
    path, contents = Path(path).expanduser(), _contents(model)
    grid = model.grid
    with opened(path) as lazy:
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


def _mismatch(saved: xr.Dataset, model: Model, contents: dict[str, Any]) -> str | None:
    if (version := saved.attrs.get("undertow_restart_version")) is None:
        return "it is not a restart file"
    if version != FORMAT_VERSION:
        return f"its format is version {version}, which needs a newer Undertow"
    if saved.attrs.get("model") != type(model).__name__:
        return f"it is from a {saved.attrs.get('model')}"
    if different := sorted(contents.keys() ^ set(map(str, saved.data_vars))):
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

    def start(self, simulation: Simulation) -> None:
        super().start(simulation)
        if not simulation.model.grid.arch.ranks.once(self.path.exists):
            save_restart(simulation.model, self.path)

    def __call__(self, model: Model) -> None:
        # A run that has blown up must not take the place of the last good state.
        if (self._is_due(model) or model.time == self._stop_time) and not model.fault():
            save_restart(model, self.path)
