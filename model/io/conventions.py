"""The labels that the CF conventions ask of Undertow's own files, and the times in those files.

CF has no time axis without a date. So only a dated file claims to follow it, and has version 2.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from undertow.model.core.constants import DAY
from undertow.model.core.dates import Epoch
from undertow.model.regridding.times import decode_dates, decode_times, holds_dates

if TYPE_CHECKING:
    import xarray as xr

DATED_VERSION = 2
_LONG_NAMES = {
    "lat": "latitude",
    "lon": "longitude",
    "z": "height",
    "area": "area of a cell",
    "thickness": "thickness of a cell",
    "iteration": "iteration of the search",
}
_PLACES = {"u": "at u points", "v": "at v points", "w": "at top faces"}


def with_cf_labels(dataset: xr.Dataset, epoch: Epoch | None) -> xr.Dataset:
    """Return a result with a long name on every variable and, given an `epoch`, with dates."""
    dataset = dataset.copy()
    bounds = {variable.attrs.get("bounds") for variable in dataset.variables.values()}
    for key, variable in dataset.variables.items():
        name, attributes = str(key), variable.attrs
        if name in dataset.coords or name in bounds:
            variable.encoding["_FillValue"] = None
        if name in bounds:
            continue
        stem, _, suffix = name.rpartition("_")
        stem, place = (stem, _PLACES[suffix]) if stem and suffix in _PLACES else (name, "")
        words = f"{_LONG_NAMES.get(stem, stem.replace('_', ' '))} {place}".strip()
        attributes.setdefault("long_name", words)
        if epoch and name in dataset.dims and name.endswith("time"):
            attributes.pop("start_date", None)
            attributes.update(units=epoch.units, calendar=epoch.calendar, standard_name="time")
        elif epoch and stem in ("x", "y") and name in dataset.dims:
            attributes["standard_name"] = f"projection_{stem}_coordinate"
        elif epoch and stem == "z" and name in dataset.dims:
            attributes["standard_name"] = "height"
    if epoch:
        versions = [name for name in dataset.attrs if name.startswith("undertow_")]
        dataset.attrs |= dict.fromkeys(versions, DATED_VERSION) | epoch.attributes
        dataset.attrs |= {"Conventions": "CF-1.8", "history": "Written by Undertow"}
        dataset.attrs["title"] = dataset.attrs.get("title") or "Results of Undertow"
    return dataset


def in_seconds(result: xr.Dataset) -> xr.Dataset:
    """Return a result with its times in seconds, even if xarray has decoded them to dates."""
    if (epoch := Epoch.from_attributes(result.attrs)) is None:
        return result
    labels = {"units": epoch.units, "calendar": epoch.calendar}
    restored = {
        name: (variable.dims, dates.on_clock(epoch).seconds, variable.attrs | labels)
        for name, variable in result.variables.items()
        if holds_dates(variable) and (dates := decode_dates(variable.to_numpy()))
    }
    return result.assign(restored)


def describe_time(time: xr.DataArray) -> str:
    """Return one time of a result as its date, or else as in "day 2.5"."""
    found = decode_times(time.to_numpy().reshape(1), {"units": "s"} | time.attrs, "the result")
    if found and found.epoch:
        return found.epoch.describe(found.seconds[0])
    return f"day {float(time) / DAY:.4g}"
