"""These functions tie a model's clock to dates, and line up its inputs and observations by them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from undertow.kernels.extend import structs, warn
from undertow.model.core.dates import DateLike, Epoch, is_date
from undertow.model.fields.time_series import TimeSeries
from undertow.model.regridding.times import TimeAxis, decode_times

from .base import Model

_ROUND_OFF = 1e-2  # s


def _dated_series(model: Model) -> dict[str, TimeSeries]:
    values = {name: parameter.value for name, parameter in model.parameters().items()}
    return {name: v for name, v in values.items() if isinstance(v, TimeSeries) and v.epoch}


def time_on_clock(time: float, own: Epoch, other: Epoch) -> float:
    """Return the time of a model's state on another clock, which must have the same calendar."""
    if own.calendar != other.calendar:
        raise ValueError(
            f"the state is from a run in the {own.calendar} calendar, not the {other.calendar} one"
        )
    return time if own == other else float(other.convert(time, own))


def line_up(model: Model, start_date: DateLike | None, calendar: str | None) -> None:
    """Make `start_date` the model's time 0, and move its dated inputs to that clock, in place.

    Without a `start_date`, the model keeps any that it has. A state that has been stepped keeps its
    date, so its time changes with the clock.
    """
    if start_date is not None:
        inherited = model.epoch.calendar if model.epoch and model.iteration else None
        epoch = Epoch.parse(start_date, calendar or getattr(start_date, "calendar", inherited))
        time = model.time
        if model.epoch and model.iteration:
            time = time_on_clock(time, model.epoch, epoch)
        if time < -_ROUND_OFF:
            raise ValueError(
                f"the model's state is of {epoch.date_at(time)}, before the start_date, "
                f"{epoch.date}"
            )
        if epoch != model.epoch:
            model.epoch, model.time = epoch, time
    elif calendar is not None:
        raise ValueError("a calendar needs a start_date")
    if model.epoch is None:
        return
    moved = {
        id(series): series._on_clock(model.epoch, name)
        for name, series in _dated_series(model).items()
        if series.epoch != model.epoch
    }
    replaced: list[object] = []

    def replace(leaf: Any) -> Any:
        replaced.extend([leaf] if id(leaf) in moved else [])
        return moved.get(id(leaf), leaf)

    for name, part in [*vars(model).items()] if moved else ():
        count, new = len(replaced), structs.mapped(replace, part, lambda leaf: id(leaf) in moved)
        if len(replaced) > count:
            setattr(model, name, new)


def as_seconds(model: Model, time: float | DateLike, what: str) -> float:
    """Return a date as a time on the model's clock, and a number unchanged."""
    if not is_date(time):
        return time
    if model.epoch is None:
        raise ValueError(
            f"{what} is taken for the date {time}, so the simulation needs a start_date; "
            "without one, give a number of seconds"
        )
    return model.epoch.seconds_at(time)


def check_coverage(model: Model, stop_time: float) -> None:
    """Raise unless every dated input covers the run. Without dates, warn if their starts differ."""
    inputs = {name: series for name, series in _dated_series(model).items() if not series.period}
    if (epoch := model.epoch) is None:
        _warn_of_other_starts({name: series.epoch for name, series in inputs.items()})
        return
    for name, series in inputs.items():
        first, last = series.times[0] - series.margin, series.times[-1] + series.margin
        if model.time < first - _ROUND_OFF or stop_time > last + _ROUND_OFF:
            raise ValueError(
                f"the data for {name} covers {epoch.describe(first, last)}, but the run is from "
                f"{epoch.describe(model.time, stop_time)}"
            )


def _warn_of_other_starts(epochs: Mapping[str, Epoch | None]) -> None:
    dates = {name: epoch.date for name, epoch in epochs.items() if epoch}
    if len({*dates.values()}) > 1:
        warn(
            f"time 0 is {', and '.join(f'{date} for {name}' for name, date in dates.items())}. To "
            "line these up by date, give the simulation a start_date"
        )


def observation_times(model: Model, values: Any, attributes: Mapping[Any, Any]) -> TimeAxis:
    """Put the times of observations on the model's clock. Numbers without units are seconds.

    A time that is missing stays NaN, and a date that the model's calendar lacks becomes -inf.
    """
    values, attributes = np.asarray(values), {"units": "s"} | dict(attributes)
    is_numbers = values.dtype.kind in "fiu"
    if not is_numbers and model.epoch is None:
        raise ValueError("times must be in seconds, unless the simulation has a start_date")
    if (times := decode_times(values, attributes, "the observations")) is None:
        raise ValueError(f"the observations' times are in {attributes['units']}, which is no time")
    if model.epoch:
        moved = times.on_clock(model.epoch)
        is_lost = np.isnan(moved.seconds) & ~np.isnan(times.seconds)
        return moved._replace(seconds=np.where(is_lost, -np.inf, moved.seconds))
    if times.epoch and not times.period:
        times = times if "start_date" in attributes else times.from_first()
        inputs = {name: s.epoch for name, s in _dated_series(model).items() if not s.period}
        _warn_of_other_starts(inputs | {"the observations": times.epoch})
    return times
