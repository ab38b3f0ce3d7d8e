"""Describe how the model fits each misfit's observations, as variables of the tuning result."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.experiments.experiment import Experiment
from undertow.experiments.objectives.misfits import Misfit
from undertow.model.core.types import Floats

if TYPE_CHECKING:
    import xarray as xr


class Fit:
    """The observations that one misfit uses, over all ranks, under a prefix such as `fit_1`."""

    def __init__(
        self, prefix: str, misfit: Misfit, experiment: Experiment, is_held_out: bool
    ) -> None:
        run = experiment.spun_up()
        self.prefix, self._title, used = prefix, misfit.title(run.model), misfit._selection(run)
        table = np.vstack([used.values, used.errors, used.points.times, used.positions])
        self._order: Any = slice(None)
        if not misfit._is_scattered:
            # Put the points in the grid's own order, however it is divided among ranks.
            table = np.hstack(experiment.ranks.allgather(table))
            self._order = np.lexsort([*table[3:5], *-table[5:], np.nan_to_num(table[2])])
        self._observed, self._errors, times, *positions = table[:, self._order]
        self._dropped, output = used.dropped, run.model.outputs()[misfit.field]
        self._units, self._meaning = output.units, output.meaning
        self._labels = {
            "term": self._title,
            "case": experiment.title,
            "field": misfit.field,
            "held_out": int(is_held_out),
            "gridded": int(not misfit._is_scattered),
        }
        grid, epoch, self._axis = run.model.grid, run.model.epoch, f"{prefix}_observation"
        names = ("longitude", "latitude") if grid.is_spherical else ("x", "y")
        labels = [
            {"units": attributes["units"], "long_name": name}
            | ({"standard_name": name} if grid.is_spherical else {})
            for name, attributes in zip(names, grid.axis_attributes[::-1], strict=True)
        ]
        labels.append(
            {"units": "m", "long_name": "height", "standard_name": "height", "positive": "up"}
        )
        self._coordinates = {
            f"{prefix}_{name}": (self._axis, values, attributes)
            for name, values, attributes in zip("xyz", positions, labels, strict=False)
        }
        if not np.isnan(times).all():
            clock = {"units": "s", "long_name": "time"}
            if epoch:
                clock |= {"units": epoch.units, "calendar": epoch.calendar, "standard_name": "time"}
            self._coordinates[f"{prefix}_time"] = self._axis, times, clock

    def dataset(self, before: Floats, after: Floats | None, squares: Floats) -> xr.Dataset:
        """Return the fit, from the first and last residuals and each iteration's sum of squares."""
        import xarray as xr

        def labelled(axis: Any, values: Any, meaning: str, units: str = "1", **more: Any) -> Any:
            return axis, values, {"units": units, "long_name": meaning, **more}

        axis, units, meaning, count = self._axis, self._units, self._meaning, len(self._observed)
        after = np.full(count, np.nan) if after is None else after  # a held-out run blew up
        variables = {
            "observed": labelled(
                axis, self._observed, f"observed {meaning}", units, **self._labels
            ),
            "error": labelled(axis, self._errors, f"error of the observed {meaning}", units),
            "chi_squared": labelled(
                "iteration", squares / count, f"chi-squared per observation of {self._title}"
            ),
            "used": labelled((), np.int32(count), "observations used"),
            "dropped": labelled(
                (),
                np.int32(sum(self._dropped.values())),
                "observations left out",
                reasons=json.dumps(self._dropped),
            ),
        }
        for when, residuals in (("before", before[self._order]), ("after", after[self._order])):
            values = self._observed + self._errors * residuals
            variables[when] = labelled(axis, values, f"modelled {meaning} {when} tuning", units)
            variables[f"residual_{when}"] = labelled(
                axis, residuals, f"normalised residual {when} tuning"
            )
        return xr.Dataset(
            {f"{self.prefix}_{k}": v for k, v in variables.items()}, self._coordinates
        )
