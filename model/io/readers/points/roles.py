"""A `Table` gives each column a role, such as "lon" or "error", and records which ones are used.

The user's word comes first, then a column's attributes, and then its heading.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from undertow.kernels.extend import warn
from undertow.model.core.errors import InputFileError
from undertow.model.core.types import Floats, Mask
from undertow.model.io.readers.flags import is_flagged_bad
from undertow.model.io.readers.missing_values import mask_invalid
from undertow.model.io.readers.quantities import QUANTITIES, Quantity, describe
from undertow.model.regridding import units

from .columns import Column

_SAMPLE = r"(sample|sampling|sensor|instrument|measurement|obs|observation|ctd|event)"
_FLAG_WORDS = r"\b(qc|qf|qv|q?flags?( w)?|quality( level)?|wodflag|odv|seadatanet|argo|woce)\b"
# Patterns for the names of each role. A later pattern is more specific, and wins over an earlier.
_NAMES = {
    "flag": [r"(.* )?(qc|qf|qv|q?flags?|wodflag|quality)( .*)?"],
    "error": [r"(.* )?(err|error|std|stdev|std dev|sd|uncertainty|standard deviation)( .*)?|sigma"],
    "lon": [r"(\w+ |decimal)(lon|longitude)", r"lon|long|lng|longitude"],
    "lat": [r"(\w+ |decimal)(lat|latitude)", r"lat|latitude"],
    "x": [r"x|easting"],
    "y": [r"y|northing"],
    "z": [r"height", r"z|dep(th|h|sm)?", rf"{_SAMPLE} ?depth|depth (water|below surface)"],
    "pressure": [
        r"pres adjusted",
        r"pres|press|pressure|prdm",
        r"ctd ?pr(e?s|essure)|sea pressure",
    ],
    "date": [rf"({_SAMPLE} ?|utc )?date|date ?time|time ?stamp"],
    "time": [rf"({_SAMPLE}|valid|utc|gmt|iso|elapsed|model) ?time|juld|hh:?mm(:?ss)?", r"time"],
    "year": [r"year|yr|yy|yyyy"],
    "month": [r"month|mo|mon|mm"],
    "day": [r"days?|dd|dy"],
    "day_of_year": [r"doy|yday|year ?day|day of year"],
    "hour": [r"hours?|hh|hr"],
    "minute": [r"minutes?"],
    "second": [r"seconds?|ss"],
    "label": [r"(.* )?(id|station|cast|cruise|platform|name|no|number|index|mode)"],
}
_STANDARD_NAMES = {
    "lon": r"longitude",
    "lat": r"latitude",
    "x": r"projection_x_coordinate",
    "y": r"projection_y_coordinate",
    "z": r"depth|altitude|height",
    "pressure": r"sea_water_pressure(_due_to_sea_water)?",
    "time": r"time",
    "flag": r"(.* )?(status_flag|.*quality_flag)",
    "error": r".* standard_error",
}
_UNITS = {"lon": r"degrees?_e(ast)?", "lat": r"degrees?_n(orth)?", "time": r".* since .*"}
_UNITS["pressure"] = r"d(eci)?bars?"
_DATE_FORMAT = r"(y+|yr|year|m+|mon|d+|day)([-/.](y+|yr|year|m+|mon|d+|day)){2}([t ]hh.*)?"
_SYNONYMS = {"longitude": "lon", "latitude": "lat", "depth": "z"}
ROLES = [*(role for role in _NAMES if role != "label"), "value", "salinity"]
TIME_ROLES = "date", "time", "year", "month", "day", "day_of_year", "hour", "minute", "second"

# Words that suggest that a column places an observation, and words that clear it of that.
_MIGHT_BE = {
    "depth": r"^[dhp] *$|dep(th|h\b)|\bpres|prs|(?<!sea )level"
    r"|altitude|elevation|height|tiefe|prof[ou]nd",
    "time": r"^t *$|^tz|zone|time|dat(e\b|um)|hour|\bdays?\b|year|month"
    r"|\bjul|\bmjd|utc|gmt|epoch|zeit|fecha",
}
_HARMLESS = (
    r"\bbot|floor|mixed|secchi|wave|wvht|tide|\bvis|\bair|atm|baro|creation|update|reference"
)


def _rank_role(column: Column) -> tuple[str | None, tuple[int, ...]]:
    """Return a column's likeliest role, and a rank that is higher if it has a better claim."""
    attributes = column.attributes
    standard, is_listed = str(attributes.get("standard_name", "")), attributes.get("is_coordinate")
    for role, pattern in _STANDARD_NAMES.items():
        if re.fullmatch(pattern, standard):
            return role, (2, bool(is_listed), not is_adjusted(column))
    if "flag_meanings" in attributes:
        return "flag", (2,)
    if re.match(r"air_|sea_floor|surface_air", standard):
        return None, ()
    if re.fullmatch(_DATE_FORMAT, column.heading.strip("# "), re.I):
        return "date", (0, 1)
    if axis := {"Z": "z", "T": "time"}.get(str(attributes.get("axis"))):
        return axis, (1, bool(is_listed))
    for role, patterns in _NAMES.items():
        if tiers := [n for n, names in enumerate(patterns, 1) if re.fullmatch(names, column.name)]:
            return role, (int(bool(is_listed)), 0, tiers[-1])
    for role, pattern in _UNITS.items():
        if re.fullmatch(pattern, column.units, re.I):
            return role, (int(bool(is_listed)), 0, 0)
    return ("time", (0,)) if not column.is_text and column.data.dtype.kind == "M" else (None, ())


def guess_role(column: Column) -> str | None:
    """Return the role that a column's attributes or heading suggest, or None."""
    return _rank_role(column)[0]


def is_adjusted(column: Column) -> bool:
    """Return whether a column holds Argo's calibrated values of another."""
    return column.name.endswith(" adjusted")


def matches_quantity(column: Column, quantity: Quantity) -> bool:
    """Return whether a column is named for a quantity, with or without a depth, as in `temp_5m`."""
    name = re.sub(r" (at )?\d+( \d+)? ?m$", "", column.name)
    return any(quantity.match_score(name, {"long_name": name} | column.attributes))


def check_choices(columns: Mapping[Any, Any] | None) -> dict[str, Any]:
    """Return the `columns` argument by role. It may be given by heading too, as pandas renames."""
    known = {*ROLES, *_SYNONYMS}
    if not isinstance(chosen := {} if columns is None else columns, Mapping):
        raise TypeError(f'columns must be a dict, such as {{"z": "Tiefe"}}, not {columns!r}')
    if not chosen.keys() <= known and {*chosen.values()} <= known:
        chosen = {role: heading for heading, role in chosen.items()}
    if unknown := chosen.keys() - known:
        raise ValueError(f"columns takes the roles {', '.join(ROLES)}, not {unknown.pop()!r}")
    return {_SYNONYMS.get(role, role): heading for role, heading in chosen.items()}


def find_named(columns: list[Column], heading: str | int) -> list[Column]:
    """Return the columns with this position or heading. The units and the case may differ."""
    if not isinstance(heading, str):
        return columns[heading : heading + 1]
    name = Column(columns[0].path, heading).name
    return (
        [column for column in columns if column.heading == heading]
        or [column for column in columns if column.heading.lower() == heading.lower()]
        or [column for column in columns if column.name == name]
    )


class Table:
    """Columns with their roles. `chosen` maps a role to the user's heading for it, or to None.

    `used` has the role of each column that has been read, and `flagged` marks the rows that
    quality flags have rejected. `decimal` and `good_flags` are as in `read_observations`.
    """

    def __init__(
        self,
        columns: list[Column],
        chosen: Mapping[str, Any],
        decimal: str | None,
        good_flags: Collection[object] | None,
    ) -> None:
        self.columns, self.path = columns, columns[0].path
        self.chosen, self._decimal, self._good_flags = chosen, decimal, good_flags
        self.used: dict[Column, str] = {}
        self.flagged: Mask | bool = False
        self._ranks = {column: _rank_role(column) for column in columns}
        for before, column in itertools.pairwise(columns):
            if column.name in ("mm", "mn", "min") and self.role(before) == "hour":
                self._ranks[column] = "minute", (0,)
            if column.name == "sec" and self.role(before) == "minute":
                self._ranks[column] = "second", (0,)
        for role, heading in chosen.items():
            if heading is not None:
                self.assign(self.named(heading), role)

    def named(self, heading: str | int) -> Column:
        """Return the one column with this heading or position, or raise an error."""
        if len(found := find_named(self.columns, heading)) != 1:
            raise InputFileError(
                f"cannot tell which column of {self.path} holds `{heading}`; it has "
                + ", ".join(column.heading for column in found or self.columns)
            )
        return found[0]

    def assign(self, column: Column, role: str) -> None:
        """Give a column a role, in place of the one that was guessed."""
        self._ranks[column] = role, (3,)

    def role(self, column: Column) -> str | None:
        """Return the role of a column, or None."""
        return self._ranks[column][0]

    def with_role(self, role: str | None) -> list[Column]:
        """Return the columns with a role, unless the user has said that the table has none."""
        is_denied = self.chosen.get(str(role), "") is None
        return [] if is_denied else [c for c in self.columns if self.role(c) == role]

    def find(self, role: str) -> Column | None:
        """Return the column with the best claim to a role. A tie is an error."""
        columns = [c for c in self.with_role(role) if c.sample] or self.with_role(role)
        best = [c for c in columns if self._ranks[c] == max(self._ranks[o] for o in columns)]
        if any(column.cells != best[0].cells for column in best[1:]):
            raise InputFileError(
                f"{self.path.name} has both {' and '.join(f'`{c.heading}`' for c in best)}; choose "
                f"one with columns={{{role!r}: {best[0].heading!r}}}"
            )
        return best[0] if best else None

    def numbers(self, column: Column, is_small: bool = False) -> Floats:
        """Parse a column as numbers, inferring its decimal mark from the table if need be.

        `is_small` says that the values are below a thousand, so that 1,234 must be a decimal.
        """
        if decimal := self._decimal or min(column.decimal_marks, default=None):
            return column.numbers(decimal)
        if not (marked := column.is_text and re.search("[.,]", column.text)):
            return column.numbers(".")
        mark, text = marked[0], column.text
        marks = {m for other in self.columns if other.is_numeric for m in other.decimal_marks}
        # Beside whole numbers, a spreadsheet would have written the decimal 1,200 as 1,2.
        looks_grouped = re.search(r"(?m)^\d+$", text) and re.search(r"(?m)[.,]\d*0$", text)
        matches_other_columns = marks == {mark} or (mark == "." and not marks)
        if is_small or (matches_other_columns and not looks_grouped):
            return column.numbers(mark)
        if len(marks) == 1 and not matches_other_columns and self.role(column) != "value":
            return column.numbers(*marks)
        raise column.cell_error(
            text.count("\n", 0, marked.start()),
            f"where {mark!r} could mark decimals or thousands. Pass decimal='.' or ','",
        )

    def measured(self, column: Column, is_small: bool = False) -> tuple[Floats, Mask]:
        """Return a column's numbers, with NaN where invalid, and where its flags reject them.

        Where Argo has adjusted the values, those are taken, unless the user named this column.
        """
        values = mask_invalid(self.numbers(column, is_small), column.attributes, column.label)
        is_bad = self.is_bad(column) | np.zeros(values.shape, bool)
        twins = [other for other in self.columns if other.name == f"{column.name} adjusted"]
        if not twins or (role := self.role(column)) in self.chosen:
            return values, is_bad
        self.used[twins[0]] = str(role)
        adjusted, is_bad_adjusted = self.measured(twins[0], is_small)
        if modes := [other for other in self.columns if other.name == "data mode"]:
            self.used[modes[0]] = "flag"
            rows = np.isin(modes[0].cells, ("A", "D"))
        else:
            is_missing = np.isnan(adjusted)
            rows = ~is_missing | (is_bad_adjusted & ~is_missing.all())
        return np.where(rows, adjusted, values), np.where(rows, is_bad_adjusted, is_bad)

    def is_bad(self, column: Column) -> Mask | bool:
        """Return where the quality flags of a column reject it."""
        is_bad: Mask | bool = False
        for flag in self.with_role("flag"):
            if self._is_flag_of(flag, column):
                self.used[flag] = "flag"
                flags = np.array(flag.cells, object) if flag.is_text else flag.data
                details = flag.heading, flag.attributes, flag.label, self._good_flags
                is_bad = is_bad | is_flagged_bad(flags, *details)
        return is_bad

    def _is_flag_of(self, flag: Column, column: Column) -> bool:
        role = self.role(column)
        if role == "value" and "flag" in self.chosen:
            return flag is self.named(self.chosen["flag"])
        if flag.heading in str(column.attributes.get("ancillary_variables", "")).split():
            return True
        owner = " ".join(re.sub(_FLAG_WORDS, " ", flag.name).split())
        if any(owner == other.name for other in self.columns):
            return owner == column.name
        if owner in ("position", "time", "date"):
            return role == "lon" if owner == "position" else role in ("time", "date")
        if owner:
            stand_in, quantities = Column(flag.path, owner), QUANTITIES.values()
            return any(
                matches_quantity(stand_in, q) and matches_quantity(column, q) for q in quantities
            )
        # A flag with no name of its own follows its column, as in ODV, or else is for the row.
        if flag.name[:2] in ("qv", "qf") or sum(c.name == flag.name for c in self.columns) > 1:
            return self.columns.index(flag) == self.columns.index(column) + 1
        return role == "value"

    def ignored(self) -> list[Column]:
        """Return the columns that have not been read."""
        return [column for column in self.columns if column not in self.used and column.name]

    def warn_of_ignored(self, has_repeats: bool) -> None:
        """Warn of each ignored column that might be a depth or a time.

        `has_repeats` says that rows share a place and a time, which another column may tell apart.
        """
        found = {"depth": {"z", "pressure"}, "time": {*TIME_ROLES}}
        # A role that the user or the attributes have given leaves no doubt.
        sure = {role for column, role in self.used.items() if self._ranks[column][1] >= (2,)}
        is_settled = {kind: bool(roles & {*sure, *self.chosen}) for kind, roles in found.items()}
        is_placed = {kind: bool(roles & {*self.used.values()}) for kind, roles in found.items()}
        for column in self.ignored():
            doubt = self._might_be(column, is_placed, has_repeats)
            if doubt and not all(is_settled[kind] for kind in doubt.split(" or a ")):
                role = "time" if doubt == "time" else "z"
                warn(
                    f"{column.label} is ignored, but it might be a {doubt}. If so, pass columns="
                    f"{{{role!r}: {column.heading!r}}}; if not, name the right column, or None"
                )

    def _might_be(
        self, column: Column, is_placed: dict[str, bool], has_repeats: bool
    ) -> str | None:
        role, words = self.role(column), describe(column.name, column.attributes)
        others = (q for name, q in QUANTITIES.items() if name not in ("depth", "orography"))
        is_known = column.heading != "t" and any(matches_quantity(column, q) for q in others)
        if role in ("flag", "error", "unused") or is_known or re.search(_HARMLESS, words):
            return None
        if column.is_text and not column.sample:
            return None
        if role == "label" and not re.search("level", words):
            return None
        if role in TIME_ROLES or (
            kinds := [k for k, w in _MIGHT_BE.items() if re.search(w, words)]
        ):
            return "time" if role in TIME_ROLES else kinds[0]
        is_vertical = units.factor(column.units, "m") or units.factor(column.units, "dbar") == 1
        if role in ("z", "pressure") or (is_vertical and not is_placed["depth"]):
            return "depth"
        dated = r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}\b|\d\d?:\d\d"
        if column.is_text and re.match(dated, column.sample[0]):
            return "time"
        is_varied = role is None and column.is_numeric and len({*column.sample}) > 1
        return "depth or a time" if has_repeats and is_varied else None
