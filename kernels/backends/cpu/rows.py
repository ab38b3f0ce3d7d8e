"""Additions that neighbouring work items share, rearranged so that they vectorise.

`d[j, i + 1] += x` inside the loop over `i` would depend on the iteration before. So the loop
writes each such term to a small buffer, and a second loop adds the shifted buffers into the row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ...compiler.ir import ArrayVar
from ...compiler.values import Value, as_value, split_offset
from .syntax import TYPE_NAMES

STRIP = 128  # cells of a row done at a time, so that the buffers stay in the first-level cache
_WIDEST_SHIFT = 8
ROW_LENGTH = STRIP + 2 * _WIDEST_SHIFT


@dataclass
class RowAdditions:
    """Collects the lines for the start of the kernel, and for either side of a strip's loop."""

    column: Value  # the index along the row
    name: Callable[[Value], str]
    is_fixed_along_row: Callable[[Value], bool]
    setup: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)
    _after: list[str] = field(default_factory=list)
    _shifted: dict[tuple[str, str, Value], list[tuple[int, str]]] = field(default_factory=dict)

    def add(self, array: ArrayVar, pointer: str, offset: Value, term: str, safe: bool) -> list[str]:
        """The lines that stand for `pointer[offset] += term` in the loop.

        Unless it is `safe`, the cell may not exist where `term` is zero.
        """
        dtype, i = TYPE_NAMES[array.type], self.name(self.column)
        if self.is_fixed_along_row(offset):
            total = f"total{len(self.before)}"
            self.before.append(f"{total} = {dtype}(0)")
            self._after.append(f"if {total} != 0: {pointer}[{self.name(offset)}] += {total}")
            return [f"{total} = add_in_any_order({total}, {term})"]

        terms, here = self._new_row(dtype), f"[{i} - origin]"
        lines = [f"{terms}{here} = {term}"]
        row, shift = self._row_and_shift(offset)
        if row is not None and safe:
            self._shifted.setdefault((pointer, dtype, row), []).append((shift, terms))
            return lines
        if row is not None:
            cell = f"{self.name(row)} + {shift} + {i}"
        else:
            cell = self._new_row("int64") + here
            lines.append(f"{cell} = {self.name(offset)}")
        self._after += [
            f"for {i} in range(first, stop):",
            f"    if {terms}{here} != 0: {pointer}[{cell}] += {terms}{here}",
        ]
        return lines

    def after(self) -> list[str]:
        lines = list(self._after)
        for (pointer, _, row), shifted in self._shifted.items():
            waiting = sorted(shifted)
            while waiting:
                near = [entry for entry in waiting if entry[0] - waiting[0][0] <= _WIDEST_SHIFT]
                lines += self._gather(pointer, self.name(row), near)
                waiting = waiting[len(near) :]
        return lines

    def _gather(self, pointer: str, row: str, shifted: list[tuple[int, str]]) -> list[str]:
        """One pass over a row for several buffers, each padded with zeros to the common length."""
        low, high = shifted[0][0], shifted[-1][0]
        lines = []
        for shift, terms in shifted:
            self.setup += [f"{terms}[{_WIDEST_SHIFT - 1 - n}] = 0" for n in range(shift - low)]
            lines += [f"{terms}[stop - origin + {n}] = 0" for n in range(high - shift)]
        total = " + ".join(
            f"{terms}[n + {_WIDEST_SHIFT + low - shift}]" for shift, terms in shifted
        )
        return [
            *lines,
            f"for n in range(stop - first + {high - low}):",
            f"    {pointer}[{row} + first + {low} + n] += {total}",
        ]

    def strip_header(self) -> list[str]:
        return [f"origin = first - {_WIDEST_SHIFT}", *self.before]

    @property
    def in_use(self) -> bool:
        return bool(self.setup or self.before)

    def _new_row(self, dtype: str) -> str:
        name = f"row{len(self.setup)}"
        self.setup.append(f"{name} = new_{dtype}_row()")
        return name

    def _row_and_shift(self, offset: Value) -> tuple[Value | None, int]:
        """`offset` as `row + column + shift`, if it is that."""
        base, shift = split_offset(offset)
        if base is self.column:
            return as_value(0), shift
        if base is not None and base.op == "add" and base.args[1] is self.column:
            return (base.args[0] if self.is_fixed_along_row(base.args[0]) else None), shift
        return None, shift
