"""Delimited text, as spreadsheets and data centres write it, and pandas tables become columns."""

from __future__ import annotations

import csv
import gzip
import itertools
import re
import unicodedata
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.io.files import read_bytes

from .columns import MISSING, Column, from_array, join_cells

#: A test of whether some columns, which have no data yet, are a table's headings.
HeaderTest = Callable[[list[Column]], bool]

_SEPARATORS = ",;\t| "
_MAX_LINES_ABOVE = 200  # other than comments
_CELLS_PER_BLOCK = 100_000
_COMMENT = re.compile(r"\s*(//|#(\s|$|[a-z]{2}|#))")
_NUMBER = re.compile(r"(?:^|\0)\s*['\u2212\u2013+-]?[.,]?\d")  # at the start of a cell
_GOTM_PROFILE = re.compile(r"\s*(\d{4}[-/]\d\d[-/]\d\d\s+\d\d:\d\d:\d\d)\s+\d+\s+[12]\s*")


def frame_columns(frame: Any, path: Path) -> list[Column]:
    """Return the columns of a `DataFrame`, with its index if that is named or holds dates."""
    if frame.empty:
        raise InputFileError(f"{path} has no observations")
    if frame.index.dtype.kind == "M" and not frame.index.name:
        frame = frame.rename_axis("time")
    named = [name for name in frame.index.names if name and name not in frame]
    columns = []
    for heading, series in (frame.reset_index(named) if named else frame).items():
        if (kind := series.dtype.kind) in "fiub":
            values = series.to_numpy(float, na_value=float("nan"))
        elif kind in "mM":
            values = series.to_numpy(f"{kind}8[us]")  # in UTC, if it has a time zone
        else:
            values = series.astype(object).where(series.notna(), "").to_numpy()
        is_read = heading == "time" and "start_date" in frame.attrs
        columns.append(from_array(path, str(heading), values, frame.attrs if is_read else {}))
    return columns


def read_table(path: Path, tests: Iterable[HeaderTest], width: int = 0) -> list[Column] | None:
    """Return the columns under the first row that passes a test, or None if none does.

    The tests are tried in turn. With a `width`, a table of at least that many columns needs no
    headings.
    """
    lines = _read_text(path).splitlines(keepends=True)
    if len(lines) > 1 and _GOTM_PROFILE.fullmatch(lines[0]) and len(lines[1].split()) == 2:
        return _read_rows(path, _flatten_profiles(lines), 0, " ", ["date", "time", "z", "value"])
    found = next(filter(None, (_find_headings(path, lines, test) for test in tests)), None)
    found = found or (_find_first_numbers(path, lines, width) if width else None)
    return found and _read_rows(path, lines, *found)


def _read_text(path: Path) -> str:
    """Decode the file, and normalise look-alike characters."""
    from bs4 import UnicodeDammit

    raw = read_bytes(path)
    try:
        raw = gzip.decompress(raw) if path.suffix.lower() == ".gz" else raw
    except (OSError, EOFError, zlib.error) as error:
        raise InputFileError(f"cannot unpack {path}: {error}") from None
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputFileError(f"{path} is a workbook; save it as CSV, or read it with pandas")
    text = UnicodeDammit(raw, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    plain = text.translate(str.maketrans("º\u2033", '°"', "\ufeff\x1a\0"))
    return unicodedata.normalize("NFKC", plain)


def _flatten_profiles(lines: list[str]) -> list[str]:
    """Copy the date above each of GOTM's profiles to its rows, keeping the line numbers."""
    date, rows = "", []
    for line in lines:
        if start := _GOTM_PROFILE.fullmatch(line):
            date = start[1]
        rows.append("" if start or not line.strip() else f"{date} {line}")
    return rows


def _top_rows(path: Path, lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the cells of each line near the top that could hold the headings."""
    others = 0
    for number, line in enumerate(lines, 1):
        others += not line.startswith(("#", "//"))
        if others > _MAX_LINES_ABOVE:
            return
        if line.strip() and not line.startswith("//"):
            # A heading in quotes may run over several lines.
            last, cells = next(_split_rows(path, lines[number - 1 : number + 9], separator))
            yield number - 1 + last, [cell.strip() for cell in cells]


def _find_headings(
    path: Path, lines: list[str], test: HeaderTest
) -> tuple[int, str, list[str]] | None:
    """Return the last line of the earliest headings, their separator and their text."""
    found: list[tuple[int, str, list[str]]] = []
    for separator in _SEPARATORS:
        if separator == " " and found:  # Split at spaces only if nothing else gives headings.
            break
        for line, cells in _top_rows(path, lines, separator):
            if len(cells) > 1 and test([Column(path, cell) for cell in cells]):
                is_comment = bool(_COMMENT.match(lines[line - 1]))
                # A comment may only mention the headings, so it must be as wide as the data.
                rows = (r for _, r in _split_rows(path, lines[line : line + 200], separator))
                data = (
                    r for r in rows if _NUMBER.search("\0".join(r)) and not _COMMENT.match(r[0])
                )
                if not is_comment or len(next(data, cells)) == len(cells):
                    found.append((line, separator, cells))
                    break
    return min(found, default=None)


def _find_first_numbers(
    path: Path, lines: list[str], width: int
) -> tuple[int, str, list[str]] | None:
    """Return the line above the first wide row of numbers, its separator and numbered headings."""
    for separator in "\t;|, ":
        for line, cells in _top_rows(path, lines, separator):
            count = sum(bool(_NUMBER.match(cell)) for cell in cells)
            if len(cells) >= width and 2 * count >= len(cells) and lines[line - 1][0] not in "#%":
                return line - 1, separator, [f"column {n}" for n in range(len(cells))]
    return None


def _split_rows(
    path: Path, lines: Iterable[str], separator: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each row."""
    if separator == " ":
        # Units in brackets stay with their heading.
        lines = (re.sub(r" (?=[(\[])", "", " ".join(line.split())) for line in lines)
        lines = (re.sub(r"^([#%]) ", r"\1", line) if line[:1] in "#%" else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise InputFileError(f"cannot read {path}, where a quote is not closed: {error}") from None


def _read_rows(
    path: Path, lines: list[str], start: int, separator: str, headings: list[str]
) -> list[Column]:
    """Split the lines after line `start` into columns, leaving out comments and rows of words."""
    count, numbers, cells = len(headings), array("q"), list[str]()
    columns, blocks = [Column(path, h) for h in headings], [list[str]() for _ in headings]

    def store_block() -> None:
        for n, block in enumerate(blocks if cells else ()):
            block.append(join_cells(cells[n::count]))
        cells.clear()

    def is_data(row: list[str], line: int) -> bool:
        text = "\0".join(row)
        is_comment = _COMMENT.match(text) or (separator == " " and text[:1] in "#%")
        if _NUMBER.search(text) and (numbers or not _is_units(row)):
            return not is_comment and (row[0] != headings[0] or [*map(str.strip, row)] != headings)
        if not numbers and (len(row) == count or not is_comment):
            _take_units(columns, row)
        elif text.strip("\0 \t") and not is_comment:
            log.info("skipping line %d of %s, which has no numbers", line, path.name)
        return False

    for offset, row in _split_rows(path, itertools.islice(lines, start, None), separator):
        line = start + offset
        is_plain = numbers and row and row[0][:1].isdigit()  # most rows, which need no patterns
        if not (is_plain or is_data(row, line)):
            continue
        if len(row) != count:
            row = _fit_row(row, count, separator, f"{path}, line {line}")
        cells += row
        numbers.append(line)
        if len(cells) > _CELLS_PER_BLOCK:
            store_block()
    store_block()
    if not numbers:
        raise InputFileError(f"{path} has headings, but no observations")
    for column, block in zip(columns, blocks, strict=True):
        column.data, column.lines = "\n".join(block), numbers
    return columns


def _is_units(row: list[str]) -> bool:
    """Return whether a row holds units, though one of them is a number, as salinity's is."""
    numeric = {cell.strip() for cell in row if _NUMBER.match(cell)}
    has_words = any(re.match(r"\W*(deg|m\b|utc)", cell, re.I) for cell in row)
    return has_words and numeric <= {"1", "1e-3", "0.001"}


def _take_units(columns: list[Column], cells: list[str]) -> None:
    """Take the units from a row of words between the headings and the data."""
    if not any(cells[1:]):
        return
    for column, cell in zip(columns, cells, strict=False):
        cell = cell.strip("()[]# \t")
        if cell != column.heading and (cell == "mm" or not re.fullmatch(MISSING, cell, re.I)):
            column.units = column.units or cell


def _fit_row(row: list[str], count: int, separator: str, place: str) -> list[str]:
    """Give a row one cell for each heading, if only empty cells at its end are amiss."""
    if any(map(str.strip, row[count:])):
        raise InputFileError(
            f"{place}: there are {len(row)} cells under {count} headings"
            + ("; decimal commas need quotes, or another separator" if separator == "," else "")
        )
    if separator == " ":
        raise InputFileError(f"{place}: a cell is missing; write NaN for it")
    return (row + [""] * count)[:count]
