"""Record the adjoint during the reverse sweep.

That gives the adjoint state at each lag, and splits the gradient of a forcing into time bins.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow import ad
from undertow.experiments.core.units import divide_units
from undertow.model import DAY, Field, Simulation
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.types import Floats
from undertow.model.fields.time_series import fields_in
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only

if TYPE_CHECKING:
    import xarray as xr

_NORM_SAMPLES = 40
# Growth by more than this factor over the second half of the lags counts as exponential. For
# comparison, cubic growth gives a factor of 8.
_EXPONENTIAL_GROWTH = 15


def cell_sizes(field: Field) -> tuple[str, str, Floats]:
    """Return "area" or "volume", its units, and that size of each cell, with NaN on land."""
    grid, location = field.grid, field.location
    sizes = grid.volumes(location) if grid.z_faces else grid.areas(location)
    kind = ("volume", grid.vertical.volume_units) if grid.z_faces else ("area", "m2")
    return *kind, np.where(grid.is_wet(location), sizes, np.nan)


class AdjointProbe:
    """A callback that records the adjoint state, and the gradient of some `forcing`, over time.

    At chosen steps of the reverse sweep, it reads the adjoint state and the gradient that the
    forcing has accumulated so far. Differences of the latter give the gradient in each bin.
    """

    def __init__(self, simulation: Simulation, forcing: Sequence[str], bins: int) -> None:
        steps, model = simulation.steps_left, simulation.model
        self._model, self._forcing, self._step = model, forcing, 0
        self._edges, self._samples = (
            np.unique(np.linspace(0, steps, min(n, steps) + 1).round().astype(int)).tolist()
            for n in (bins, _NORM_SAMPLES)
        )
        self._simulation, self._probed_steps = simulation, {*self._edges, *self._samples}
        self._is_edge = set(self._edges).__contains__
        self._adjoints: dict[tuple[str, int], Floats] = {}
        self._squares: dict[tuple[str, int], float] = {}
        self._derived = [name for name in model.controls() if name not in model.parameters()]
        self._sizes = {name: cell_sizes(field)[2] for name, field in model.state().items()}

    def start(self, simulation: Simulation) -> None:
        """Probe the initial state, as step 0."""
        self._step = -1
        self(simulation.model)

    @read_only  # it refills the halos itself, so the model has nothing to redo
    def __call__(self, model: Model) -> None:
        """Ask for the cotangents, if this step is a bin's edge or a sample of the norm."""
        self._step += 1
        if self._step in self._probed_steps:
            names = self._forcing if self._is_edge(self._step) else ()
            table = model.parameters() if names else {}
            forcing = {name: fields_in(table[name].value) for name in names}
            ad.observe_cotangents(self._store_adjoints, (model.state(), forcing, self._step))
            for field in model.state().values():
                fill_halos(field.grid, field)  # its adjoint adds the halo to the interior
            model.note_write()  # so that the rest of the run depends on the fields

    def _store_adjoints(
        self, seen: tuple[dict[str, Field], dict[str, Sequence[Field]], int]
    ) -> None:
        state, forcing, step = seen
        for name, field in state.items():
            values, sizes = field.to_numpy(), self._sizes[name]
            with np.errstate(all="ignore"):
                self._squares[name, step] = np.nansum(values**2 / sizes)
            if self._is_edge(step):
                self._adjoints[name, step] = values
        for name, records in forcing.items():
            self._adjoints[name, step] = np.sum([record.to_numpy() for record in records], axis=0)

    def _stack_adjoints(self, name: str, like: Field, steps: list[int], axis: str) -> xr.DataArray:
        import xarray as xr

        coordinates = like.grid.coordinates(like.location)
        maps = [self._adjoints.get((name, step), np.zeros(like.shape)) for step in steps]
        values = np.where(like.grid.is_wet(like.location), maps, np.nan)
        return xr.DataArray(values, coordinates, (axis, *coordinates))

    def _add_derived_adjoints(self) -> None:
        """Find the adjoint of each control that is computed from the state, such as a wind."""
        model = self._model
        zeros = {name: Field(model.grid) for name in self._derived}
        changed, pullback = ad.vjp(lambda changes: model.state_change(**changes), zeros)
        for step in self._edges:
            (found,) = pullback({name: self._adjoints.get((name, step)) for name in changed})
            self._adjoints |= {(name, step): field.to_numpy() for name, field in found.items()}

    def variables(self, units: str) -> dict[str, Any]:
        """Return the records as dataset variables, after the sweep. `units` are those of J."""
        edges, samples, table = self._edges, self._samples[::-1], self._model.controls()
        if self._derived:
            self._add_derived_adjoints()
        times, sampled = (self._simulation._times_after(steps) for steps in (edges, samples))
        bounds = np.transpose([times[:-1], times[1:]])
        lag = {"units": "day", "long_name": "time before the end of the run"}
        variables: dict[str, Any] = {
            "lag": ("lag", (times[-1] - times[::-1]) / DAY, lag),
            "norm_lag": ("norm_lag", (times[-1] - sampled) / DAY, lag),
        }
        for name in (*self._model.state(), *self._derived):
            field, own_units, meaning, *_ = table[name]
            measure, unit, sizes = cell_sizes(field)
            labels = {
                "units": divide_units(units, own_units, unit),
                "long_name": f"derivative of J with respect to {meaning}, per unit {measure}",
            }
            adjoint = self._stack_adjoints(name, field, edges[::-1], "lag") / sizes
            variables[f"adjoint_{name}"] = adjoint.assign_attrs(
                labels, state_name=meaning, state_units=own_units
            )
            if name in self._derived:
                continue
            squares = [self._squares.get((name, step), 0.0) for step in samples]
            *squares, total = field.arch.ranks.sum(np.array([*squares, np.nansum(sizes)]))
            norms = np.sqrt(np.divide(squares, total or 1))
            rms = {"long_name": f"root mean square of adjoint_{name}"}
            variables[f"adjoint_{name}_norm"] = "norm_lag", norms, labels | rms
        for name in self._forcing:
            value, own_units, meaning, *_ = table[name]
            (measure, unit, sizes) = cell_sizes(field := fields_in(value)[0])
            raw = -self._stack_adjoints(name, field, edges, "time").diff("time")
            lengths = np.diff(bounds).reshape(-1, *(1,) * field.ndim)
            long_name = f"derivative of J with respect to {meaning} during a time bin"
            variables[f"dJ_d{name}_by_time"] = raw.assign_attrs(
                units=divide_units(units, own_units), long_name=long_name
            )
            variables[f"dJ_d{name}_by_time_density"] = (raw / sizes / lengths).assign_attrs(
                units=divide_units(units, own_units, unit, "s"),
                long_name=f"{long_name}, per unit {measure} and time",
            )
            variables["time"] = "time", bounds.mean(axis=1), {"units": "s", "bounds": "time_bounds"}
            variables["time_bounds"] = ("time", "ends"), bounds
        return variables


def describe_adjoint_growth(result: xr.Dataset) -> str | None:
    """Return a warning if most of the adjoint's non-zero fields grow exponentially to the start.

    The e-folding time is then stored in the result's attribute `adjoint_e_folding_days`.
    """
    lags = result.norm_lag.to_numpy()
    middle, late = len(lags) // 2, 3 * len(lags) // 4
    norms = [v.to_numpy() for v in result.values() if v.dims == ("norm_lag",) and v[middle] > 0]
    growths = [n[-1] / n[middle] for n in norms if (n[-1] / n[late]) ** 2 > _EXPONENTIAL_GROWTH]
    growths = [growth for growth in growths if growth > _EXPONENTIAL_GROWTH]
    if 2 * len(growths) > len(norms):
        growth = np.median(growths)
        days = result.attrs["adjoint_e_folding_days"] = (lags[-1] - lags[middle]) / np.log(growth)
        return (
            f"the adjoint grows exponentially, by a factor of e every {days:.3g} days. The flow "
            "is unstable or chaotic, so this gradient holds only for tiny changes; shorten the "
            "run, or raise the viscosity"
        )
    return None
