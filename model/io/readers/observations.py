"""Point observations from CSV: finding the headings, and the column that holds the values."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.io.files import PathSpec, Source
from undertow.model.regridding import units

from .quantities import QUANTITIES, Quantity, quantity_named
from .roles import ColumnsByRole, role_of
from .tables import Column, read_table

if TYPE_CHECKING:
    import pandas as pd

_KNOWN_UNITS = {"": 1.0} | units.DEPTHS | units.DURATIONS | units.WATER_FLUXES | units.STRESSES
_KNOWN_UNITS |= units.HEAT_FLUXES | units.TEMPERATURES | units.SALINITIES
_SUFFIX = r"(deg(rees?)? ?)?(e|w|n|s|east|west|north|south)|utc|dd"


def read_observations(
    path: PathSpec,
    quantity: str | None = None,
    *,
    start: Any = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """A CSV table, `FILE` or `FILE:COLUMN`, as `x`, `y`, `z`, `value`, `error` and `time`.

    `quantity` is as in `read_field`. `z` is negative, and 0 if absent; `error` and `time` are NaN
    if absent. Dates become seconds since `start`, by default the earliest. `dayfirst` and
    `decimal` ("." or ",") settle what the file leaves ambiguous.
    """
    import pandas as pd

    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.', ',' or None, not {decimal!r}")
    source, kind = Source.parse(path), None if quantity is None else quantity_named(quantity)
    columns = read_table(source.path, _has_positions, "longitude and latitude, or x and y")
    if not columns[0].cells:
        raise InputFileError(f"{source.path} has headings, but no observations")
    for column in columns:
        _split_units(column)
    value = _value_column(columns, source, kind)
    table = ColumnsByRole([column for column in columns if column is not value], value, decimal)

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
    """Takes the units off a heading such as `depth_m`."""
    words = column.name.split()
    for count in range(1, 0 if column.units else len(words)):
        suffix = " ".join(words[count:])
        if units.canonical(suffix) in _KNOWN_UNITS or re.fullmatch(_SUFFIX, suffix):
            column.name, column.units = " ".join(words[:count]), suffix
            return


def _has_positions(columns: list[Column]) -> bool:
    for column in columns:
        _split_units(column)
    roles = set(map(role_of, columns))
    return len(columns) > 2 and ({"lon", "lat"} <= roles or {"x", "y"} <= roles)


def _value_column(columns: list[Column], source: Source, kind: Quantity | None) -> Column:
    free = [column for column in columns if role_of(column) is None]
    numeric = [column for column in free if column.is_numeric]
    if source.variable is not None:
        wanted = Column(source.path, source.variable)
        _split_units(wanted)
        found = [column for column in columns if column.heading.lower() == wanted.heading.lower()]
        found = found or [column for column in columns if column.name == wanted.name]
    else:
        among = columns if kind is QUANTITIES["depth"] else free
        others = [c for c in numeric if not any(_is(c, q) for q in QUANTITIES.values())]
        found = (
            [column for column in among if kind and _is(column, kind)]
            or [column for column in free if re.fullmatch("value|obs(erv.*)?", column.name)]
            or (others if kind else numeric)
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


def _is(column: Column, kind: Quantity) -> bool:
    return any(kind.likeness(column.name, {"long_name": column.name}))
