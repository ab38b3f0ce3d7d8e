"""Accesses along a row, rearranged so that they vectorise.

`d[j, i] += x; d[j, i + 1] += y` inside the loop over `i` would read what the iteration before has
just written. So `y` is carried to the next iteration instead, which LLVM does with a shuffle, and
each cell is added to once. Terms whose cells are not known wait in a buffer for a second loop.
"""

from __future__ import annotations

from undertow.kernels.backends.common.lanes import Lanes
from undertow.kernels.backends.common.names import Names, pointer_name
from undertow.kernels.compiler.ir.nodes import Access, ArrayVar
from undertow.kernels.compiler.ir.values import Type, Value, as_value, split_offset

from .syntax import TYPE_NAMES

STRIP = 128  # cells of a row done at a time, so that the buffers stay in the first-level cache
_WIDEST_SHIFT = 8


class Rows:
    """The buffers of one kernel, and the lines that make them."""

    def __init__(self) -> None:
        self.setup: list[str] = []

    def zeros(self) -> str:
        name = f"row{len(self.setup)}"
        self.setup += [
            f"{name} = new_int64_row()",
            f"for n in range({STRIP}): {name}[n] = 0",
            "fence()",
        ]
        return name

    def new_cell(self, type: Type, column: str) -> str:
        """The current work item's cell of a new buffer."""
        name = f"row{len(self.setup)}"
        self.setup.append(f"{name} = new_{TYPE_NAMES[max(type, Type.INT)]}_row()")
        return f"{name}[{column} - first]"


class RowAccesses:
    """Collects the lines for one loop over a strip, and for either side of it."""

    def __init__(self, rows: Rows, lanes: Lanes, names: Names) -> None:
        self._rows, self._lanes, self._name = rows, lanes, names
        self._column = names(lanes.column)
        self.before: list[str] = []
        self.after: list[str] = []
        self._shifted: dict[tuple[ArrayVar, int | None, Value], dict[int, list[str]]] = {}

    def add_to_one_cell(
        self, array: ArrayVar, offset: Value, term: str, is_long: bool
    ) -> list[str]:
        """The lines that stand for `array[offset] += term`, where the row shares that cell.

        LLVM unrolls any loop that holds a sum, so one that `is_long` leaves that to a second.
        """
        total = self._new_variable("total", array)
        lines = [f"{total} = add_in_any_order({total}, {term})"]
        if is_long:
            waiting = self._rows.new_cell(array.type, self._column)
            lines = [f"{waiting} = {term}"]
            self.after += [
                f"for {self._column} in range(first, stop):",
                f"    {total} = add_in_any_order({total}, {waiting})",
            ]
        self.after.append(
            f"if {total} != 0: {pointer_name(array)}[{self._name(offset)}] += {total}"
        )
        return lines

    def add(
        self, array: ArrayVar, offset: Value, term: str, safe: bool, part: int | None
    ) -> list[str]:
        """The lines that stand for `array[offset] += term` in the loop.

        Unless it is `safe`, the cell may not exist where `term` is zero. Rows that are given
        different numbers as their `part` of the array never overlap.
        """
        pointer, i = pointer_name(array), self._column
        row, shift = row_and_shift(offset, self._lanes)
        if row is not None and safe:
            self._shifted.setdefault((array, part, row), {}).setdefault(shift, []).append(term)
            return []
        waiting = self._rows.new_cell(array.type, i)
        lines = [f"{waiting} = {term}"]
        if row is not None:
            cell = f"{self._name(row)} + {shift} + {i}"
        else:
            cell = self._rows.new_cell(Type.INT, i)
            lines.append(f"{cell} = {self._name(offset)}")
        self.after += [
            f"for {i} in range(first, stop):",
            f"    if {waiting} != 0: {pointer}[{cell}] += {waiting}",
        ]
        return lines

    def read_row_if(self, guard: str, access: Access) -> str:
        """The cell for a load from consecutive cells that the whole row makes or skips.

        A skipped one reads zeros, because a branch here can stop LLVM from vectorising.
        """
        row, shift = row_and_shift(access.index[0], self._lanes)
        assert row is not None
        name, pointer = f"{self._name(access.value)}_row", pointer_name(access.array)
        start, spare = f"{self._name(row)} + {shift}", self._rows.zeros()
        self.before.append(f"{name} = row_or({guard}, {pointer}, {start}, {spare}, -first)")
        return f"{name}[{self._column}]"

    def write_row_if(self, guard: str, access: Access, value: str) -> list[str]:
        """The lines for a write to consecutive cells that the whole row makes or skips.

        It is made after the loop, because a masked store is slow.
        """
        row, shift = row_and_shift(access.index[0], self._lanes)
        assert row is not None
        i, waiting = self._column, self._rows.new_cell(access.value.type, self._column)
        cell = f"{pointer_name(access.array)}[{self._name(row)} + {shift} + {i}]"
        self.after += [
            f"if {guard}:",
            f"    for {i} in range(first, stop):",
            f"        {cell} {'+=' if access.kind == 'add' else '='} {waiting}",
        ]
        return [f"{waiting} = {value}"]

    def finish(self) -> list[str]:
        """The last lines of the loop."""
        lines = []
        for (array, part, row), terms in self._shifted.items():
            while terms:
                farthest = min(terms) + _WIDEST_SHIFT
                near = {shift: terms.pop(shift) for shift in sorted(terms) if shift <= farthest}
                lines += self._carried(array, part, self._name(row), near)
        if any(part is not None for _, part, _ in self._shifted):
            self.before.append("fence()")
            self.after.insert(0, "fence()")
        return lines

    def _carried(
        self, array: ArrayVar, part: int | None, row: str, terms: dict[int, list[str]]
    ) -> list[str]:
        low, high, pointer = min(terms), max(terms), pointer_name(array)
        lines, updates, carried = [], [], list[str]()
        for shift in range(high, low, -1):
            name = self._new_variable("carried", array)
            lines.append(f"next_{name} = {' + '.join([*terms.get(shift, ()), *carried])}")
            updates.append(f"{name} = next_{name}")
            self.after.append(f"{pointer}[{row} + stop + {shift - 1}] += {name}")
            carried = [name]
        # LLVM's own run-time tests of whether two rows overlap can fail when they do not.
        target = pointer if part is None else f"in_part({pointer}, {part})"
        addition = (
            f"{target}[{row} + {self._column} + {low}] += {' + '.join([*terms[low], *carried])}"
        )
        return [*lines, addition, *updates]

    def _new_variable(self, kind: str, array: ArrayVar) -> str:
        name = f"{kind}{len(self.before)}_{TYPE_NAMES[array.type]}"
        self.before.append(f"{name} = {TYPE_NAMES[array.type]}(0)")
        return name


def row_and_shift(offset: Value, lanes: Lanes) -> tuple[Value | None, int]:
    """`offset` as `row + column + shift`, if it is that."""
    base, shift = split_offset(offset)
    if base is lanes.column:
        return as_value(0), shift
    if base is not None and base.op == "add" and base.args[1] is lanes.column:
        return (base.args[0] if lanes.share(base.args[0]) else None), shift
    return None, shift
