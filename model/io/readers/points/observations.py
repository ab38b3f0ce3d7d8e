"""`read_observations` reads point observations from tables and from NetCDF files."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from undertow.kernels.extend import warn
from undertow.model.core.dates import DateLike, Epoch
from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.io.files import Source, SourceLike, read_bytes
from undertow.model.io.readers.missing_values import mask_fill_values
from undertow.model.io.readers.quantities import (
    QUANTITIES,
    Quantity,
    describe,
    get_quantity,
    to_model_units,
    unit_conversion,
)
from undertow.model.io.readers.temperature import to_potential_temperature
from undertow.model.regridding.times import TimeAxis

from .columns import Column
from .dates import read_times
from .positions import read_heights, read_positions, station_rows
from .roles import (
    TIME_ROLES,
    Table,
    check_choices,
    find_named,
    guess_role,
    is_adjusted,
    matches_quantity,
)
from .samples import dataset_columns
from .tables import HeaderTest, frame_columns, read_table

if TYPE_CHECKING:
    import pandas as pd

_SALINITY = QUANTITIES["salinity"]
_NETCDF_SIGNATURES = b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF"


class _Options(NamedTuple):
    quantity: Quantity | None
    chosen: dict[str, Any]
    position: Sequence[float] | None
    units: str | None
    good_flags: Collection[object] | None
    potential_temperature: bool
    dayfirst: bool | None
    decimal: str | None


def read_observations(
    path: SourceLike | Sequence[SourceLike],
    quantity: str | None = None,
    *,
    start: DateLike | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    columns: Mapping[str, str | int | None] | None = None,
    position: Sequence[float] | None = None,
    units: str | None = None,
    good_flags: Collection[object] | None = None,
    potential_temperature: bool = False,
) -> pd.DataFrame:
    """Read point observations into a table with standard columns.

    In text, the separator, decimal mark, encoding and row of headings are detected. Units may
    follow a heading, as in `Temp (K)` or `depth_m`, or be in the row below it. Every guess is
    logged to the `undertow` logger at the level INFO, and a doubtful one gives a warning.

    Parameters
    ----------
    path : str, path-like, DataFrame, Dataset, or a list of those
        A text table, an Argo profile file or a CF discrete-sampling file, as `FILE`, or as
        `FILE:COLUMN` to name the values. The rows of several sources are joined, on one clock.
    quantity : str, optional
        What was observed, such as "temperature", from the choices of `read_field`. It selects
        the column of values and converts its units. By default, the values are left as they
        are, and come from the column `value` or from the only other numeric column.
    start : str or datetime, optional
        The date of time 0 in the result. By default, the earliest date in the file. A simulation
        with a `start_date` needs no `start`. A date without a time zone is in UTC.
    dayfirst : bool, optional
        Whether 01/02/2024 is the first of February. By default, this is inferred from the
        heading or from the other dates.
    decimal : {".", ","}, optional
        The decimal mark. By default, it is inferred from the numbers in the file.
    columns : dict, optional
        The heading of the column for some of the roles "lon", "lat", "x", "y", "z", "pressure",
        "date", "time", "year", "month", "day", "day_of_year", "hour", "minute", "second", "value",
        "error", "flag" and "salinity". None says that there is no such column. In a table without
        headings, give each column's position, from 0.
    position : tuple of float, optional
        The `(lon, lat)` or `(x, y)` of every row, as for a mooring, or `(lon, lat, depth)`.
    units : str, optional
        The units of the values, in place of those that the file gives.
    good_flags : collection, optional
        The only quality flags to accept. By default, those that mean bad or doubtful are rejected.
    potential_temperature : bool, default False
        Convert in-situ temperature to potential temperature, with the salinity beside it.

    Returns
    -------
    pandas.DataFrame
        One row for each good observation that has a position, a value and, if there are times, a
        time. The columns are:

        - `x`, `y`: longitude and latitude in degrees, in the file's range, or x and y in m.
        - `z`: the negative height in m, or 0 if the file has no depth or pressure.
        - `value`: the observation.
        - `error`: its uncertainty in the same units, or NaN if the file has none.
        - `time`: seconds since `start`, or NaN if the file has no times. Plain numbers are
          model time, in seconds unless the heading has other units.

        In its `attrs`, `start_date` is the date of time 0, `used` has the role of each column that
        was read, `ignored` lists the others, and `dropped` counts the rows left out, by reason.

    Raises
    ------
    ValueError
        If the file is unreadable or ambiguous, or has a bad cell, whose line is then given.

    Warns
    -----
    UserWarning
        If an ignored column might be a depth or a time, or a value has no place or time.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> from undertow.model import read_observations
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = Path(folder, "casts.csv")
    ...     with file.open("w") as table:
    ...         print("Date;Lon;Lat;Depth (m);Temp", file=table)
    ...         print("17.01.2024;40,5W;30,25;5;20,1", file=table)
    ...     casts = read_observations(file, "temperature", start="2024-01-16")
    >>> casts.loc[0, ["x", "z", "value", "time"]].tolist()
    [-40.5, -5.0, 20.1, 86400.0]
    """
    import pandas as pd

    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.', ',' or None, not {decimal!r}")
    if potential_temperature and quantity != "temperature":
        raise ValueError('potential_temperature=True needs the quantity "temperature"')
    if position is not None:
        is_numbers = np.shape(position) in ((2,), (3,)) and np.asarray(position).dtype.kind in "fiu"
        if not (is_numbers and np.isfinite(position).all()):
            raise ValueError(f"position must be (lon, lat) or (lon, lat, depth), not {position!r}")
    if not (specs := path if isinstance(path, list | tuple) else [path]):
        raise ValueError("the list of files to read is empty")
    kind, chosen = None if quantity is None else get_quantity(quantity), check_choices(columns)
    options = _Options(
        kind, chosen, position, units, good_flags, potential_temperature, dayfirst, decimal
    )
    frames, epochs = zip(*(_read_one(Source.parse(spec), options) for spec in specs), strict=True)
    if any(epochs) and not all(epochs):
        raise InputFileError("only some of these sources have dates, so they cannot be joined")
    epoch = min(epochs) if all(epochs) else None
    if start is not None:
        epoch = Epoch.parse(
            start if hasattr(start, "calendar") else pd.to_datetime(start, utc=True)
        )
    report: dict[str, Any] = {"used": {}, "ignored": [], "dropped": {}}
    for frame, own in zip(frames, epochs, strict=True):
        report["used"] |= frame.attrs["used"]
        report["ignored"] += [
            name for name in frame.attrs["ignored"] if name not in report["ignored"]
        ]
        for reason, count in frame.attrs["dropped"].items():
            report["dropped"][reason] = report["dropped"].get(reason, 0) + count
        if own and epoch:
            frame["time"] = epoch.convert(frame["time"].to_numpy(), own)
            if frame["time"].isna().any():
                raise InputFileError(
                    f"some dates are not in the {epoch.calendar} calendar of start"
                )
    result = pd.concat(frames, ignore_index=True)
    result.attrs = (epoch.attributes if epoch else {"start_date": None}) | report
    return result


def _read_one(source: Source, options: _Options) -> tuple[pd.DataFrame, Epoch | None]:
    """Read one source. Dates become seconds since the earliest, which is returned too."""
    import pandas as pd

    table, value = _open_table(source, options)
    values, errors = _read_measurements(table, value, source, options)
    if options.position is None:
        x, y, is_spherical = read_positions(table)
    else:
        x, y = (np.full(values.size, float(part)) for part in options.position[:2])
        is_spherical = abs(y[0]) <= 90
    known = pd.Series(y).ffill().fillna(45.0).to_numpy() if is_spherical else 45.0
    if options.position is not None and len(options.position) == 3:
        z: Floats | float = 0 - abs(float(options.position[2]))
    else:
        z = read_heights(table, value, known)
    if options.potential_temperature:
        words, salinity = describe(value.name, value.attributes), _read_salinity(table, source)
        values = to_potential_temperature(values, salinity, z, known, words, value.label)
    times, rows = read_times(table, options.dayfirst), station_rows(table, x)
    seconds = times.seconds if times else np.full(values.size, np.nan)
    seconds = np.where(np.isnan(seconds), seconds[rows], seconds)
    frame = pd.DataFrame(
        {"x": x[rows], "y": y[rows], "z": z, "value": values, "error": errors, "time": seconds}
    )
    frame, dropped = _drop_rows(frame, table, has_times=times is not None)
    place = frame[["x", "y", "z", "time"]]
    is_placed = {"z", "pressure"} & {*table.used.values()} and times
    table.warn_of_ignored(has_repeats=not is_placed and bool(place.duplicated().any()))
    used = {column.heading: role for column, role in table.used.items()}
    ignored = [column.heading for column in table.ignored()]
    log.info(
        "from %s, using %s; ignoring %s; dropping %s",
        source.path.name,
        ", ".join(f"`{heading}` as {role}" for heading, role in used.items()),
        ", ".join(ignored) or "no columns",
        ", ".join(f"{count} rows with {reason}" for reason, count in dropped.items()) or "no rows",
    )
    epoch = None
    if times and times.epoch:
        frame["time"], epoch = TimeAxis(frame["time"].to_numpy(), times.epoch).from_first()[:2]
    frame.attrs = {"used": used, "ignored": ignored, "dropped": dropped}
    return frame, epoch


def _open_table(source: Source, options: _Options) -> tuple[Table, Column]:
    """Return a source's columns with their roles, and the column of values."""
    chosen, value = options.chosen, None
    if source.variable is not None:
        chosen = {"value": source.variable} | chosen
    if hasattr(source.data, "to_xarray"):
        columns = frame_columns(source.data, source.path)
    elif source.data is not None or read_bytes(source.path, 4) in _NETCDF_SIGNATURES:
        named = source._replace(variable=chosen.get("value"))
        columns, value = dataset_columns(named, options.quantity, chosen)
    else:
        columns = _text_columns(source, chosen, options.position is not None)
    table = Table(columns, chosen, options.decimal, options.good_flags)
    if value is None:
        is_named = chosen.get("value") is not None
        value = table.named(chosen["value"]) if is_named else _guess_value(table, options.quantity)
    table.assign(value, "value")
    table.used[value] = "value"
    return table, value


def _text_columns(source: Source, chosen: dict[str, Any], has_position: bool) -> list[Column]:
    names = [name for role, name in chosen.items() if isinstance(name, str) and role != "value"]

    def has_positions(columns: list[Column]) -> bool:
        roles = {*map(guess_role, columns)}
        return len(columns) > 2 and ({"lon", "lat"} <= roles or {"x", "y"} <= roles)

    def has_names(columns: list[Column]) -> bool:
        return bool(names) and all(find_named(columns, name) for name in names)

    def has_times_or_depths(columns: list[Column]) -> bool:
        return has_position and bool({*map(guess_role, columns)} & {*TIME_ROLES, "z", "pressure"})

    tests: list[HeaderTest] = [has_positions, has_names, has_times_or_depths]
    width = max((n + 1 for n in chosen.values() if isinstance(n, int)), default=0)
    if (columns := read_table(source.path, tests, width)) is None:
        raise InputFileError(
            f"{source.path} has no row of headings with "
            f"{', '.join(names) or 'longitude and latitude, or x and y'}. Name its columns, as in "
            "columns={'lon': 'Länge', ...}, or number them from 0 if they have no headings. For "
            "one site, give position=(lon, lat)"
        )
    return columns


def _guess_value(table: Table, quantity: Quantity | None) -> Column:
    """Return the column that matches the quantity, is called `value`, or is the only one left."""
    names = {column.name for column in table.columns}
    free = [
        column
        for column in table.with_role(None)
        if column.name and not (is_adjusted(column) and column.name.split()[0] in names)
    ]
    candidates = free + table.with_role("z") if quantity is QUANTITIES["depth"] else free
    found = [column for column in candidates if quantity and matches_quantity(column, quantity)]
    if quantity and len(found) > 1:
        found = [c for c in found if not c.units or quantity.accepts_units(c.units)] or found
    found = found or [column for column in free if re.fullmatch("value|obs(erv.*)?", column.name)]
    if not found:
        others = QUANTITIES.values() if quantity else ()
        found = [
            c for c in free if c.is_numeric and not any(matches_quantity(c, q) for q in others)
        ]
        if quantity and len(found) == 1:
            warn(
                f"{found[0].label} is taken as the {quantity.meaning}, because it is the only "
                "column left. If that is meant, name it, as FILE:COLUMN"
            )
    if len(found) != 1:
        raise InputFileError(
            f"cannot tell which column of {table.path} holds the observations; it has "
            f"{', '.join(column.heading for column in found or table.columns)}. Name it, as "
            "FILE:COLUMN or with columns={'value': ...}"
        )
    return found[0]


def _read_measurements(
    table: Table, value: Column, source: Source, options: _Options
) -> tuple[Floats, Floats | float]:
    """Return the values and their errors, in the model's units if there is a quantity."""
    quantity = options.quantity
    is_small = quantity in (QUANTITIES["temperature"], _SALINITY)
    values, table.flagged = table.measured(value, is_small)
    values = mask_fill_values(values, value.label)
    if np.isnan(values).all():
        raise InputFileError(f"{value.label} holds only missing values")
    # The units may come with a direction, as in "W/m2, upward", or be a depth, as in "temp (5 m)".
    text = re.sub(r"[,;]? *(positive )?\b(up|down)\w*$|^\d+ ?m$", "", options.units or value.units)
    if quantity is not None:
        attributes = {"long_name": value.heading} | value.attributes | {"units": text}
        good = np.where(table.flagged, np.nan, values)
        converted = to_model_units(good, quantity, value.heading, attributes, source)
        values = np.where(table.flagged, values, converted)
    if (error := _error_column(table, value)) is None:
        return values, np.nan
    table.used[error] = "error"
    errors = mask_fill_values(table.numbers(error, is_small), error.label)
    errors[np.isin(errors, (-9, -99, -999, -9999))] = np.nan
    if (negative := errors < 0).any():
        raise error.cell_error(int(negative.argmax()), "but an error cannot be negative")
    if quantity is not None:
        errors *= unit_conversion(quantity, error.units or text, error.label)[0]
    return values, errors


def _error_column(table: Table, value: Column) -> Column | None:
    """Return the error column that names the value, or else one that names no other column."""
    if "error" in table.chosen:
        return table.find("error")
    errors = table.with_role("error")
    names = [c.name for c in table.columns if c not in errors and c is not value]
    own = [c for c in errors if f" {value.name} " in f" {c.name} "]
    general = [c for c in errors if not any(f" {name} " in f" {c.name} " for name in names)]
    for column in errors:
        if column not in (own or general):
            table.assign(column, "unused")
    return table.find("error")


def _read_salinity(table: Table, source: Source) -> Floats | None:
    found = table.with_role("salinity") or [
        column for column in table.with_role(None) if matches_quantity(column, _SALINITY)
    ]
    if not found:
        return None
    table.assign(column := min(found, key=is_adjusted), "salinity")
    table.used[column] = "salinity"
    values, is_bad = table.measured(column, is_small=True)
    values = np.where(is_bad, np.nan, mask_fill_values(values, column.label))
    return to_model_units(values, _SALINITY, column.heading, {"units": column.units}, source)


def _drop_rows(
    frame: pd.DataFrame, table: Table, has_times: bool
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return the complete and good rows, and how many others there are for each reason."""
    missing = frame.isna()
    reasons = {
        "no value": missing["value"],
        "a bad flag": table.flagged,
        "no position": missing["x"] | missing["y"],
        "no depth": missing["z"],
        "no time": missing["time"] & has_times,
    }
    is_kept, dropped = np.ones(len(frame), bool), {}
    for reason, rows in reasons.items():
        if count := int((is_kept & np.asarray(rows)).sum()):
            dropped[reason] = count
        is_kept &= ~np.asarray(rows)
    summary = [f"{count} with {reason}" for reason, count in dropped.items()]
    if not is_kept.any():
        raise InputFileError(f"no row of {table.path} can be used: it has {', '.join(summary)}")
    if dropped.keys() - {"no value", "a bad flag"}:
        warn(f"rows of {table.path.name} are left out: {', '.join(summary)}")
    return frame[is_kept].reset_index(drop=True), dropped
