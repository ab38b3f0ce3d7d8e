"""Tables of text, as spreadsheets save them: their cells, and the numbers in those."""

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
from undertow.model.io.files import contents

_SEPARATORS = ",;\t| "
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
_MISSING = re.compile(r"|[-?.\u2013\u2014]+|#?n/?[ad]|nan|nat|null|none|missing|#\S+[!?]", re.I)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I)
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(\{}\d{{3}})+(\{}\d*)?"


@dataclass
class Column:
    path: Path
    heading: str
    lines: list[int] = field(default_factory=list)
    cells: list[str] = field(default_factory=list)  # empty where missing

    def __post_init__(self) -> None:
        # Units come in brackets, or after a comma, a slash or "in".
        parts = re.match(r"(.*?)\s*(?:[(\[](.*)[)\]]|(?:[,/]| in )(.*))?$", self.heading, re.S)
        assert parts is not None
        self.name = " ".join(re.sub(r"[_.#%]", " ", parts[1].lower()).split())
        self.units = (parts[2] or parts[3] or "").strip()

    def refusal(self, row: int, problem: str) -> InputFileError:
        line, cell = self.lines[row], self.cells[row]
        return InputFileError(f"{self.path}, line {line}: `{self.heading}` is {cell!r}, {problem}")

    @property
    def is_numeric(self) -> bool:
        cells = [re.sub(r"[.,]", "", _bare(cell)) for cell in self.cells if cell]
        return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= max(len(cells), 1)

    def decimal_marks(self) -> set[str]:
        """Those that cannot be separators of thousands."""
        return {
            marks[-1]
            for cell in map(_bare, self.cells)
            if (marks := re.findall("[.,]", cell))
            and marks.count(marks[-1]) == 1
            and not re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell)
        }

    def numbers(self, decimal: str) -> Floats:
        thousands = "," if decimal == "." else "."
        grouped = re.compile(_GROUPED.format(thousands, decimal))
        values = np.full(len(self.cells), np.nan)
        for row, cell in enumerate(map(_bare, self.cells)):
            if not cell:
                continue
            if grouped.fullmatch(cell):
                cell = cell.replace(thousands, "")
            if thousands in cell or not _NUMBER.fullmatch(cell := cell.replace(decimal, ".")):
                raise self.refusal(row, f"which is not a number with the decimal mark {decimal!r}")
            values[row] = float(cell)
        return values


def _bare(cell: str) -> str:
    cell = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}\b)|^'", "", cell)
    return cell.replace("\u2212", "-").replace("\u2013", "-")


def read_table(path: Path, is_header: Callable[[list[Column]], bool], needs: str) -> list[Column]:
    """The columns under the first row that `is_header`, with whichever separator gives one."""
    lines = _text(path).splitlines(keepends=True)
    headers = []
    for separator in _SEPARATORS:
        for line, cells in _rows(lines[:200], separator):
            if is_header([Column(path, cell) for cell in cells]):
                headers.append((separator == " ", line, separator, cells))
                break
    if not headers:
        raise InputFileError(f"{path} has no row of headings with {needs}")
    _, start, separator, headings = min(headers)
    columns = [Column(path, heading) for heading in headings]
    for line, cells in _rows(lines, separator):
        if line <= start or cells == headings or re.match(r"#(\s|$|[a-z]{2})", cells[0]):
            continue
        if any(cells[len(columns) :]):
            raise InputFileError(
                f"{path}, line {line}: there are {len(cells)} cells under {len(columns)} headings"
                + "; decimal commas need quotes, or another separator" * (separator == ",")
            )
        if not any(_NUMBER.match(_bare(cell).replace(",", ".")) for cell in cells):
            _take_note(columns, cells, line)
            continue
        if len(cells) < len(columns) and separator == " ":
            raise InputFileError(f"{path}, line {line}: a cell is missing; write NaN for it")
        for column, cell in zip(columns, cells + [""] * len(columns), strict=False):
            column.lines.append(line)
            column.cells.append("" if _MISSING.fullmatch(cell) else cell)
    return [column for column in columns if column.name]


def _take_note(columns: list[Column], cells: list[str], line: int) -> None:
    """A row without numbers holds the units if it is under the headings, and else a remark."""
    if columns[0].cells or not any(cells[1:]):
        log.info("skipping line %d of %s, which has no numbers", line, columns[0].path.name)
        return
    for column, cell in zip(columns, cells, strict=False):
        if not _MISSING.fullmatch(cell := cell.strip("()[]")):
            column.units = column.units or cell


def _text(path: Path) -> str:
    from charset_normalizer import from_bytes

    raw = contents(path)
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"CDF\x01", b"CDF\x02", b"\x89HDF")):
        raise InputFileError(f"{path} is a workbook or NetCDF, not text; save the table as CSV")
    if (text := from_bytes(raw, cp_isolation=_ENCODINGS, threshold=1).best()) is None:
        raise InputFileError(f"{path} is not text; save the table as CSV in UTF-8")
    plain = str(text).translate(str.maketrans("º\u2033", '°"', "\ufeff\x1a"))
    return unicodedata.normalize("NFKC", plain)


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, with their line numbers."""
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
