"""The loops over the work items of one strip of a row, and the values that pass between them.

These are the innermost loops, which LLVM vectorises. Where the items' own loops run in step, those
go outside: the strip is swept once for each stretch of code between them, and a value that another
sweep needs waits in a small buffer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from undertow.kernels.backends.common.lowering import Lowering
from undertow.kernels.backends.common.names import Names
from undertow.kernels.compiler.ir.nodes import Memory
from undertow.kernels.compiler.ir.values import Value

from .rows import RowAccesses, Rows
from .syntax import TYPE_NAMES, expression, indented


class Sweep:
    """One loop over the items of a strip."""

    def __init__(self, accesses: RowAccesses) -> None:
        self.accesses = accesses
        self.before: list[str] = []  # what all its items share
        self.cell: list[str] = []
        self.after: list[str] = []
        self.known: set[Value] = set()
        self.written_late: set[Memory] = set()
        self.checks: dict[int, str] = {}  # conditions, by their place among the faults
        self.pushed = 0  # rows, less those popped


class Sweeps:
    """Lines are added to the `current` one. `linear(column)` is the text of a linear index."""

    def __init__(
        self, lowering: Lowering, rows: Rows, names: Names, linear: Callable[[str], str]
    ) -> None:
        self.lanes, self.rows, self.name, self.linear = lowering.lanes, rows, names, linear
        self.column = names(self.lanes.column)
        self.all: list[Sweep] = []
        self.waiting: dict[Value, str] = {}  # the cell of the buffer that each waits in
        self._function = lowering.indices.function
        self._homes: dict[Value, Sweep] = {}
        self._parts: list[tuple[int, Sweep | str]] = []  # each with its indentation
        self._level = 0
        self.begin()

    def begin(self) -> None:
        self.current = Sweep(RowAccesses(self.rows, self.lanes, self.name))
        self.all.append(self.current)
        self._parts.append((self._level, self.current))

    @contextmanager
    def under(self, *headings: str) -> Iterator[None]:
        """The sweeps that are made inside go under these nested headings."""
        self._parts += enumerate(headings, self._level)
        self._level += len(headings)
        self.begin()
        yield
        self._level -= len(headings)
        self.begin()

    def define(self, value: Value) -> str:
        self.current.known.add(value)
        self._homes[value] = self.current
        return self.name(value)

    def use(self, value: Value) -> str:
        """A value's name, having made it known in the current sweep."""
        name, sweep = self.name(value), self.current
        if value in sweep.known or value is self.lanes.column or self.lanes.share(value):
            return name
        sweep.known.add(value)
        if value is self._function.linear:
            text = self.linear(self.column)
        elif value.op == "item":  # of a cell map
            items = self._function.items
            text = f"cells[linear * {len(items)} + {items.index(value)}]"
        elif value.args and not any(v.type.is_float for v in (value, *value.args)):
            # Indices are worked out again, or their accesses would no longer look contiguous.
            text = expression(value, [*map(self.use, value.args)])
        else:
            if value not in self.waiting:
                self.waiting[value] = self.rows.new_cell(value.type, self.column)
                self._homes[value].cell.append(f"{self.waiting[value]} = {name}")
            text = f"{TYPE_NAMES[value.type]}({self.waiting[value]})"
        sweep.cell.append(f"{name} = {text}")
        return name

    def lines(self) -> list[str]:
        """For the items from `first` to `stop`."""
        return [
            "    " * level + line
            for level, part in self._parts
            for line in ([part] if isinstance(part, str) else self._lines_of(part))
        ]

    def _lines_of(self, sweep: Sweep) -> list[str]:
        cell = [*sweep.cell, *sweep.accesses.finish()]
        loop = [f"for {self.column} in range(first, stop):", *indented(cell)] if cell else ["pass"]
        return [*sweep.before, *sweep.accesses.before, *loop, *sweep.accesses.after, *sweep.after]
