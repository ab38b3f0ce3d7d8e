"""`read_observations` reads point observations from CSV, and finds the column of their values."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.io.files import PathSpec, Source
from undertow.model.regridding import units

from .dates import DateLike
from .quantities import QUANTITIES, Quantity, get_quantity
from .roles import ObservationTable, column_role
from .tables import Column, read_table

if TYPE_CHECKING:
    import pandas as pd

_KNOWN_UNITS = {"": 1.0} | units.DEPTHS | units.DURATIONS | units.WATER_FLUXES | units.STRESSES
_KNOWN_UNITS |= units.HEAT_FLUXES | units.TEMPERATURES | units.SALINITIES
_HEADING_SUFFIX = r"(deg(rees?)? ?)?(e|w|n|s|east|west|north|south)|utc|dd"


def read_observations(
    path: PathSpec,
    quantity: str | None = None,
    *,
    start: DateLike | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read point observations from a CSV file into a table with standard columns.

    The separator, decimal mark, encoding and row of headings are detected. Units may follow a
    heading, as in `Temp (K)` or `depth_m`, or be in the row below it. Every assumption is logged to
    the `undertow` logger at the level INFO.

    Parameters
    ----------
    path : str or path-like
        `FILE`, or `FILE:COLUMN` to name the column of values. The table needs columns for
        longitude and latitude, or for x and y.
    quantity : str, optional
        What was observed, such as "temperature", from the choices of `read_field`. It selects
        the column of values and converts its units. By default, the values are left as they
        are, and come from the column `value` or from the only other numeric column.
    start : str or datetime, optional
        The date of model time 0. By default, the earliest date in the file. A date without a
        time zone is in UTC.
    dayfirst : bool, optional
        Whether 01/02/2024 is the first of February. By default, this is inferred from the
        heading or from the other dates.
    decimal : {".", ","}, optional
        The decimal mark. By default, it is inferred from the numbers in the file.

    Returns
    -------
    pandas.DataFrame
        One row for each observation that has a position, a value and, if there are times, a
        time. The columns are:

        - `x`, `y`: longitude and latitude in degrees, in the file's range, or x and y in m.
        - `z`: the negative height in m, or 0 if the file has no depth or pressure.
        - `value`: the observation.
        - `error`: its uncertainty in the same units, or NaN if the file has none.
        - `time`: seconds since `start`, or NaN if the file has no times. Plain numbers are
          model time, in seconds unless the heading has other units.

    Raises
    ------
    ValueError
        If the file is unreadable or ambiguous, or has a bad cell, whose line is then given.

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
    source, kind = Source.parse(path), None if quantity is None else get_quantity(quantity)
    columns = read_table(source.path, _has_positions, "longitude and latitude, or x and y")
    if not columns[0].cells:
        raise InputFileError(f"{source.path} has headings, but no observations")
    for column in columns:
        _split_units(column)
    value = _value_column(columns, source, kind)
    table = ObservationTable([column for column in columns if column is not value], value, decimal)

    x, y = table.positions()
    values, errors = table.measurements(kind, source)
    frame = pd.DataFrame(
        {"x": x, "y": y, "z": table.heights(), "value": values, "error": errors}
        | {"time": table.times(start, dayfirst)}
    )
    needed = ["x", "y", "z", "value"] + ["time"] * bool(frame["time"].notna().any())
    complete = frame.dropna(subset=needed).reset_index(drop=True)
    if complete.empty:
        raise InputFileError(f"no row of {source.path} has a position and a value")
    if dropped := len(frame) - len(complete):
        log.info("dropping %d rows of %s that lack a place, time or value", dropped, source.path)
    return complete


def _split_units(column: Column) -> None:
    """Move the units at the end of a heading such as `depth_m` to `column.units`."""
    words = column.name.split()
    for count in range(1, 0 if column.units else len(words)):
        suffix = " ".join(words[count:])
        if units.canonical(suffix) in _KNOWN_UNITS or re.fullmatch(_HEADING_SUFFIX, suffix):
            column.name, column.units = " ".join(words[:count]), suffix
            return


def _has_positions(columns: list[Column]) -> bool:
    """Return whether these headings name a horizontal position and at least one more column."""
    for column in columns:
        _split_units(column)
    roles = set(map(column_role, columns))
    return len(columns) > 2 and ({"lon", "lat"} <= roles or {"x", "y"} <= roles)


def _value_column(columns: list[Column], source: Source, quantity: Quantity | None) -> Column:
    """Return the column that is named, or matches the quantity, or is the only one left."""
    unassigned = [column for column in columns if column_role(column) is None]
    numeric = [column for column in unassigned if column.is_numeric]
    if source.variable is not None:
        wanted = Column(source.path, source.variable)
        _split_units(wanted)
        found = [column for column in columns if column.heading.lower() == wanted.heading.lower()]
        found = found or [column for column in columns if column.name == wanted.name]
    else:
        candidates = columns if quantity is QUANTITIES["depth"] else unassigned
        others = [
            c for c in numeric if not any(_matches_quantity(c, q) for q in QUANTITIES.values())
        ]
        found = (
            [column for column in candidates if quantity and _matches_quantity(column, quantity)]
            or [column for column in unassigned if re.fullmatch("value|obs(erv.*)?", column.name)]
            or (others if quantity else numeric)
        )
    if len(found) != 1:
        headings = ", ".join(column.heading for column in found or columns)
        what = f"`{source.variable}`" if source.variable else "the observations"
        raise InputFileError(
            f"cannot tell which column of {source.path} holds {what}; it has "
            f"{headings}. Name it after a colon, as FILE:COLUMN"
        )
    log.info("taking `%s` in %s as the observations", found[0].heading, source.path.name)
    return found[0]


def _matches_quantity(column: Column, quantity: Quantity) -> bool:
    return any(quantity.match_score(column.name, {"long_name": column.name}))
