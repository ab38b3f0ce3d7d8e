"""A `Column` holds one quantity of every row, as text or as an array, and parses its numbers.

Text is kept as one string with a line for each cell. A pattern then checks a million cells in one
call, and the table takes little more memory than its file.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from undertow.model.core.errors import InputFileError
from undertow.model.core.types import Floats
from undertow.model.io.readers.quantities import QUANTITIES
from undertow.model.regridding import units
from undertow.model.regridding.times import step_length

MISSING = r"[-?.\u2013\u2014]+|#?n/?[ad]|nan|nat|null|none|missing|mm|#\S+[!?]"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_DIRECTION = r"(deg(rees?)? ?)?(e|w|n|s|east|west|north|south)|utc|gmt|dd|deg(rees?)?"
_ROWS_TO_SAMPLE = 1000


@dataclass(eq=False)
class Column:
    """One column of a table, or one variable of a dataset.

    `data` is text with a line for each cell, or else an array. `lines` has each row's line number
    in a text file. The heading is split into a lower-case `name` and its `units`, unless the
    `attributes` give those.
    """

    path: Path
    heading: str
    data: Any = ""
    lines: Sequence[int] | None = None
    attributes: dict[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Units come in brackets, or after a comma, a slash or "in".
        heading = re.sub(r"(?i)(date) ?/ ?(time)", r"\1 \2", self.heading)
        parts = re.match(r"(.*?)\s*(?:[(\[](.*)[)\]]|(?:[,/]| in )(.*))?$", heading, re.S)
        assert parts is not None
        words = re.sub(r"[_.#%]|:(?!mm)", " ", parts[1]).split()
        self.units = str(self.attributes.get("units", parts[2] or parts[3] or "")).strip()
        for count in range(1, 0 if self.units or len(words) > 6 else len(words)):
            if _is_unit(suffix := " ".join(words[count:]), " ".join(words[:count])):
                words, self.units = words[:count], suffix
                break
        self.name = " ".join(words).lower()

    def cell_error(self, row: int, problem: str) -> InputFileError:
        """Return an error that quotes a cell and its line, followed by `problem`."""
        place = f"row {row}" if self.lines is None else f"line {self.lines[row]}"
        cell = self.cells[row]
        return InputFileError(f"{self.path}, {place}: `{self.heading}` is {cell!r}, {problem}")

    @property
    def label(self) -> str:
        """How messages refer to the column."""
        return f"`{self.heading}` in {self.path.name}"

    @property
    def is_text(self) -> bool:
        """Whether the column holds text that must be parsed."""
        return isinstance(self.data, str)

    @cached_property
    def text(self) -> str:
        """The cells, a line each, with an empty line for a missing value."""
        text = self.data if self.is_text else "\n".join(map(str, self.data.tolist()))
        if " " in text or "\t" in text:
            text = "\n".join(map(str.strip, text.split("\n")))
        return re.sub(rf"(?im)^(?:{MISSING})$", "", text)

    @property
    def cells(self) -> list[str]:
        """The text of each cell, which is empty for a missing value."""
        return self.text.split("\n")

    @cached_property
    def sample(self) -> list[str]:
        """Some of the first cells that are not missing."""
        if not self.is_text:
            known = self.data[self.data == self.data][:_ROWS_TO_SAMPLE]
            return [f"{v:.15g}" if isinstance(v, float) else str(v) for v in known.tolist()]
        cells = re.finditer(rf"(?im)^[ \t]*(?!(?:{MISSING})[ \t]*$)(\S.*)", self.data)
        return [cell[1].strip() for _, cell in zip(range(_ROWS_TO_SAMPLE), cells, strict=False)]

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the column has values, and at least half of them look like numbers."""
        if not self.is_text:
            return bool(self.data.dtype.kind in "fiu")
        cells = [re.sub(r"[.,]", "", _normalise_numbers(cell)) for cell in self.sample]
        return 2 * sum(bool(re.fullmatch(_NUMBER, cell)) for cell in cells) >= max(len(cells), 1)

    @cached_property
    def decimal_marks(self) -> set[str]:
        """Which of "." and "," appear where they cannot be thousands separators."""
        text = _normalise_numbers(self.data) if self.is_text else ""
        pattern = r"(?m)^(?! *[-+]?[1-9]\d{{0,2}}[.,]\d{{3}} *$)[^{0}\n]*\d[^{0}\n]*[{0}][^.,\n]*$"
        return {
            m for m in ".," if m in text and re.search(pattern.format(m) + rf"|^[-+]?[{m}]\d", text)
        }

    def numbers(self, decimal: str) -> Floats:
        """Parse the cells with this decimal mark, giving NaN for those that are missing."""
        if not self.is_text:
            if not self.is_numeric:
                raise self.cell_error(0, "which is not a number")
            return np.array(self.data, float)
        text, thousands = _normalise_numbers(self.text), "," if decimal == "." else "."
        if thousands in text:
            grouped = rf"(?m)^[-+]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?$"
            text = re.sub(grouped, lambda number: number[0].replace(thousands, ""), text)
        text = text.translate(str.maketrans(thousands + decimal, "?."))
        if wrong := re.search(rf"(?m)^(?!(?:{_NUMBER})?$)", text):
            row = text.count("\n", 0, wrong.start())
            raise self.cell_error(row, f"which is not a number with the decimal mark {decimal!r}")
        return np.array([cell or "nan" for cell in text.split("\n")], float)

    def with_cells(self, cells: Sequence[str]) -> Column:
        """Return a column with the same heading and lines, and other text."""
        return Column(self.path, self.heading, join_cells(cells), self.lines, {"units": self.units})


def join_cells(cells: Sequence[str]) -> str:
    """Return the text that a `Column` holds for these cells."""
    text = "\n".join(cells)
    if text.count("\n") >= len(cells):  # A quoted cell may span lines.
        return "\n".join(cell.replace("\n", " ") for cell in cells)
    return text


def from_array(path: Path, heading: str, values: Any, attributes: dict[Any, Any]) -> Column:
    """Return a column for an array of numbers, dates or text."""
    if values.dtype.kind in "OSU" and not hasattr(values[0], "calendar"):
        cells = values.tolist()
        values = join_cells(
            [c.decode("latin-1") if isinstance(c, bytes) else str(c) for c in cells]
        )
    return Column(path, heading, values, None, attributes)


def _is_unit(suffix: str, name: str) -> bool:
    """Return whether the end of a heading such as `depth_m` is its units."""
    if re.search(r"\d$|flag$", name, re.I) or not re.match(r"[^\W\d]|°", suffix):
        return False
    if re.fullmatch(_DIRECTION, suffix, re.I):
        return True
    if step_length(suffix):
        return bool(re.search("time|elapsed", name, re.I))
    is_pressure = units.factor(suffix, "Pa")
    return bool(is_pressure) or any(q.accepts_units(suffix) for q in QUANTITIES.values())


def _normalise_numbers(text: str) -> str:
    """Remove spaces and apostrophes that group digits, and use the ASCII minus sign."""
    if any(letter in text for letter in " '\u2019"):
        text = re.sub(r"(?m)(?<=\d)[ '\u2019](?=\d{3}\b)|^'", "", text)
    return text.replace("\u2212", "-").replace("\u2013", "-")
