"""Additions that neighbouring work items share, rearranged so that they vectorise.

`d[j, i + 1] += x` inside the loop over `i` would depend on the iteration before. So the loop
writes each such term to a small buffer, and a second loop adds the shifted buffers into the row.
"""

from __future__ import annotations

from ...compiler.ir import ArrayVar
from ...compiler.values import Type, Value, as_value, split_offset
from ..lanes import Lanes
from .syntax import TYPE_NAMES, Names, pointer_name

STRIP = 128  # cells of a row done at a time, so that the buffers stay in the first-level cache
_WIDEST_SHIFT = 8
ROW_LENGTH = STRIP + 2 * _WIDEST_SHIFT
ORIGIN = f"origin = first - {_WIDEST_SHIFT}"


class Rows:
    """The buffers of one kernel, and the lines that make them."""

    def __init__(self) -> None:
        self.setup: list[str] = []

    def new(self, type: Type) -> str:
        name = f"row{len(self.setup)}"
        self.setup.append(f"{name} = new_{TYPE_NAMES[max(type, Type.INT)]}_row()")
        return name

    def new_cell(self, type: Type, column: str) -> str:
        """The current work item's cell of a new buffer."""
        return f"{self.new(type)}[{column} - origin]"


class RowAdditions:
    """Collects the lines for either side of one loop over a strip."""

    def __init__(self, rows: Rows, lanes: Lanes, names: Names) -> None:
        self._rows, self._lanes, self._name = rows, lanes, names
        self.before: list[str] = []
        self._after: list[str] = []
        self._shifted: dict[tuple[str, Value], list[tuple[int, str]]] = {}

    def add(self, array: ArrayVar, offset: Value, term: str, safe: bool) -> list[str]:
        """The lines that stand for `array[offset] += term` in the loop.

        Unless it is `safe`, the cell may not exist where `term` is zero.
        """
        pointer, i = pointer_name(array), self._name(self._lanes.column)
        if self._lanes.share(offset):
            total = f"total{len(self.before)}_{TYPE_NAMES[array.type]}"
            self.before.append(f"{total} = {TYPE_NAMES[array.type]}(0)")
            self._after.append(f"if {total} != 0: {pointer}[{self._name(offset)}] += {total}")
            return [f"{total} = add_in_any_order({total}, {term})"]

        terms, here = self._rows.new(array.type), f"[{i} - origin]"
        lines = [f"{terms}{here} = {term}"]
        row, shift = self._row_and_shift(offset)
        if row is not None and safe:
            self._shifted.setdefault((pointer, row), []).append((shift, terms))
            return lines
        if row is not None:
            cell = f"{self._name(row)} + {shift} + {i}"
        else:
            cell = self._rows.new_cell(Type.INT, i)
            lines.append(f"{cell} = {self._name(offset)}")
        self._after += [
            f"for {i} in range(first, stop):",
            f"    if {terms}{here} != 0: {pointer}[{cell}] += {terms}{here}",
        ]
        return lines

    def after(self) -> list[str]:
        lines = list(self._after)
        for (pointer, row), shifted in self._shifted.items():
            waiting = sorted(shifted)
            while waiting:
                near = [entry for entry in waiting if entry[0] - waiting[0][0] <= _WIDEST_SHIFT]
                lines += self._gather(pointer, self._name(row), near)
                waiting = waiting[len(near) :]
        return lines

    def _gather(self, pointer: str, row: str, shifted: list[tuple[int, str]]) -> list[str]:
        """One pass over a row for several buffers, each padded with zeros to the common length."""
        low, high = shifted[0][0], shifted[-1][0]
        lines = []
        for shift, terms in shifted:
            self._rows.setup += [
                f"{terms}[{_WIDEST_SHIFT - 1 - n}] = 0" for n in range(shift - low)
            ]
            lines += [f"{terms}[stop - origin + {n}] = 0" for n in range(high - shift)]
        total = " + ".join(
            f"{terms}[n + {_WIDEST_SHIFT + low - shift}]" for shift, terms in shifted
        )
        return [
            *lines,
            f"for n in range(stop - first + {high - low}):",
            f"    {pointer}[{row} + first + {low} + n] += {total}",
        ]

    @property
    def in_use(self) -> bool:
        return bool(self.before)

    def _row_and_shift(self, offset: Value) -> tuple[Value | None, int]:
        """`offset` as `row + column + shift`, if it is that."""
        base, shift = split_offset(offset)
        if base is self._lanes.column:
            return as_value(0), shift
        if base is not None and base.op == "add" and base.args[1] is self._lanes.column:
            return (base.args[0] if self._lanes.share(base.args[0]) else None), shift
        return None, shift
