"""List the standard figures of a result of `tune`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from undertow.experiments.plots.fits import fit
from undertow.experiments.plots.parts.captions import name_of
from undertow.experiments.plots.parts.dimensions import dimension, has_maps
from undertow.experiments.plots.parts.reductions import is_steady
from undertow.experiments.plots.parts.terms import Term
from undertow.experiments.plots.residuals import has_residual_map, residual_histogram, residual_map
from undertow.experiments.plots.tuning import (
    draw_control,
    increment,
    parameters,
    scalar_controls,
    tuning_progress,
)

from .picture import Picture

if TYPE_CHECKING:
    import xarray as xr


def tuning_pictures(history: xr.Dataset) -> Iterator[Picture]:
    """Yield the progress of tuning, each control's change and error, and each term's fit."""
    yield Picture("tuning", "The cost at each iteration", tuning_progress, (history,))
    if scalars := [name for name in scalar_controls(history) if not history[name].ndim]:
        is_extra = not any(f"{name}_std" in history for name in scalars)
        caption = "The controls before and after tuning"
        yield Picture("parameters", caption, parameters, (history,), is_extra=is_extra)
    for name in (name for name in history.controls.split() if history[name].ndim):
        yield from _field_pictures(history, name)
    for prefix in history.attrs.get("fits", "").split():
        yield from _fit_pictures(history, prefix)


def _field_pictures(history: xr.Dataset, name: str) -> Iterator[Picture]:
    tuned, meaning = history[name], name_of(history[name])
    caption = f"The change that tuning has made to {meaning}"
    yield Picture(f"{name}_change", caption, increment, (history, name))
    varies = {
        "time": not is_steady(tuned - history[f"{name}_start"]),
        "depth": dimension(tuned, "z") is not None,
    }
    for against in (key for key in varies if varies[key] and has_maps(tuned)):
        stem, options = f"{name}_change_by_{against}", {"against": against}
        yield Picture(stem, f"{caption}, by {against}", increment, (history, name), options)
    if f"{name}_truth" in history:
        error = (tuned - history[f"{name}_truth"]).rename(f"{name}_error")
        error.attrs = {"long_name": f"tuned {meaning} minus the truth", "units": tuned.units}
        yield Picture(f"{name}_error", "The error that remains", draw_control, (error, history))
    if (key := f"{name}_error_reduction") in history:
        reduction = (100 * history[key]).rename(key)
        reduction.attrs = {"long_name": f"reduction of the prior error in {meaning}", "units": "%"}
        caption = "Where the data has reduced the standard deviation, as a part of the prior's"
        yield Picture(key, caption, draw_control, (reduction, history), {"center": False})


def _fit_pictures(history: xr.Dataset, prefix: str) -> Iterator[Picture]:
    arguments = history, int(prefix.removeprefix("fit_"))
    data, caption = Term(*arguments), "The model and the observations, before and after tuning"
    yield Picture(prefix, caption, fit, arguments, is_extra=True)
    if data.count("x", "y") == 1 and data.count("time") > 3:
        options = {"against": "time"} | ({"depth": 0} if "z" in data else {})
        yield Picture(f"{prefix}_series", caption, fit, arguments, options, is_extra=True)
    caption = "The residuals, in units of the observations' errors"
    yield Picture(f"{prefix}_histogram", caption, residual_histogram, arguments, is_extra=True)
    if has_residual_map(data):
        yield Picture(f"{prefix}_residuals", caption, residual_map, arguments, is_extra=True)
