"""`read_table` splits delimited text, as spreadsheets save it, into columns that parse numbers."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.io.files import read_bytes

_SEPARATORS = ",;\t| "
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
_MISSING = re.compile(r"|[-?.\u2013\u2014]+|#?n/?[ad]|nan|nat|null|none|missing|#\S+[!?]", re.I)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I)
# A number with thousands separators. It is formatted with the separator and the decimal mark.
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(\{}\d{{3}})+(\{}\d*)?"


@dataclass
class Column:
    """One column of a table, as text.

    `cells` has an empty string for a missing value, and `lines` has each cell's line number in the
    file. The heading is split into a lower-case `name` and its `units`.
    """

    path: Path
    heading: str
    lines: list[int] = field(default_factory=list)
    cells: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Units come in brackets, or after a comma, a slash or "in".
        parts = re.match(r"(.*?)\s*(?:[(\[](.*)[)\]]|(?:[,/]| in )(.*))?$", self.heading, re.S)
        assert parts is not None
        self.name = " ".join(re.sub(r"[_.#%]", " ", parts[1].lower()).split())
        self.units = (parts[2] or parts[3] or "").strip()

    def cell_error(self, row: int, problem: str) -> InputFileError:
        """Return an error that quotes a cell and its line, followed by `problem`."""
        line, cell = self.lines[row], self.cells[row]
        return InputFileError(f"{self.path}, line {line}: `{self.heading}` is {cell!r}, {problem}")

    @property
    def is_numeric(self) -> bool:
        """Whether the column has values, and at least half of them look like numbers."""
        cells = [re.sub(r"[.,]", "", _normalise_number(cell)) for cell in self.cells if cell]
        return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= max(len(cells), 1)

    def decimal_marks(self) -> set[str]:
        """Return which of "." and "," appear where they cannot be thousands separators."""
        return {
            marks[-1]
            for cell in map(_normalise_number, self.cells)
            if (marks := re.findall("[.,]", cell))
            and marks.count(marks[-1]) == 1
            and not re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell)
        }

    def numbers(self, decimal: str) -> Floats:
        """Parse the cells with this decimal mark, giving NaN for those that are missing."""
        thousands = "," if decimal == "." else "."
        grouped = re.compile(_GROUPED.format(thousands, decimal))
        values = np.full(len(self.cells), np.nan)
        for row, cell in enumerate(map(_normalise_number, self.cells)):
            if not cell:
                continue
            if grouped.fullmatch(cell):
                cell = cell.replace(thousands, "")
            if thousands in cell or not _NUMBER.fullmatch(cell := cell.replace(decimal, ".")):
                raise self.cell_error(
                    row, f"which is not a number with the decimal mark {decimal!r}"
                )
            values[row] = float(cell)
        return values


def _normalise_number(cell: str) -> str:
    """Remove spaces and apostrophes that group digits, and use the ASCII minus sign."""
    cell = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}\b)|^'", "", cell)
    return cell.replace("\u2212", "-").replace("\u2013", "-")


def read_table(
    path: Path, is_header: Callable[[list[Column]], bool], required_headings: str
) -> list[Column]:
    """Return the columns under the first row that satisfies `is_header`.

    Each separator is tried on the first 200 lines. `required_headings` describes the header, for
    the error that is raised if there is none.
    """
    lines = _read_text(path).splitlines(keepends=True)
    headers = []
    for separator in _SEPARATORS:
        for line, cells in _split_rows(lines[:200], separator):
            if is_header([Column(path, cell) for cell in cells]):
                headers.append((separator == " ", line, separator, cells))
                break
    if not headers:
        raise InputFileError(f"{path} has no row of headings with {required_headings}")
    # Take the earliest header, and split at spaces only if no other separator gives one.
    _, start, separator, headings = min(headers)
    columns = [Column(path, heading) for heading in headings]
    for line, cells in _split_rows(lines, separator):
        if line <= start or cells == headings or re.match(r"#(\s|$|[a-z]{2})", cells[0]):
            continue
        if any(cells[len(columns) :]):
            raise InputFileError(
                f"{path}, line {line}: there are {len(cells)} cells under {len(columns)} headings"
                + "; decimal commas need quotes, or another separator" * (separator == ",")
            )
        if not any(_NUMBER.match(_normalise_number(cell).replace(",", ".")) for cell in cells):
            _handle_text_row(columns, cells, line)
            continue
        if len(cells) < len(columns) and separator == " ":
            raise InputFileError(f"{path}, line {line}: a cell is missing; write NaN for it")
        for column, cell in zip(columns, cells + [""] * len(columns), strict=False):
            column.lines.append(line)
            column.cells.append("" if _MISSING.fullmatch(cell) else cell)
    return [column for column in columns if column.name]


def _handle_text_row(columns: list[Column], cells: list[str], line: int) -> None:
    """Take a row without numbers as units if it precedes the data, and otherwise skip it."""
    if columns[0].cells or not any(cells[1:]):
        log.info("skipping line %d of %s, which has no numbers", line, columns[0].path.name)
        return
    for column, cell in zip(columns, cells, strict=False):
        if not _MISSING.fullmatch(cell := cell.strip("()[]")):
            column.units = column.units or cell


def _read_text(path: Path) -> str:
    """Decode the file, detecting its encoding, and normalise look-alike characters."""
    from charset_normalizer import from_bytes

    raw = read_bytes(path)
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"CDF\x01", b"CDF\x02", b"\x89HDF")):
        raise InputFileError(f"{path} is a workbook or NetCDF, not text; save the table as CSV")
    if (text := from_bytes(raw, cp_isolation=_ENCODINGS, threshold=1).best()) is None:
        raise InputFileError(f"{path} is not text; save the table as CSV in UTF-8")
    plain = str(text).translate(str.maketrans("º\u2033", '°"', "\ufeff\x1a"))
    return unicodedata.normalize("NFKC", plain)


def _split_rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each row that is not empty."""
    if separator == " ":
        # Units in brackets stay with their heading.
        lines = [re.sub(r"\s+(?=[(\[])", "", " ".join(line.lstrip("#%").split())) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputFileError(f"cannot read line {reader.line_num} of the table: {error}") from None
