"""How values vary along a row of work items, and whether their loops can run in step."""

from __future__ import annotations

from collections.abc import Iterable

from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.ir.nodes import Access, Loop
from undertow.kernels.compiler.ir.values import TRUE, Value, apply, as_value, split_offset, walk

_ZERO = as_value(0)


class Lanes:
    """An analysis of how values vary along a row, which is the last axis of the range.

    If `in_step` is true, the work items of a row take each iteration of a loop together.
    """

    def __init__(self, indices: Indices, in_step: bool) -> None:
        function = indices.function
        self.in_step = in_step
        self.counters = (function.linear,) if indices.is_mapped else function.items
        self.column = self.counters[-1]
        self._written = function.written_memory()
        self._shared: set[Value] = set(self.counters[:-1])
        self._seen: set[Value] = set()
        self._splits: dict[Value, tuple[Value, Value] | None] = {self.column: (_ZERO, as_value(1))}

    def share(self, *roots: Value) -> bool:
        """Return whether these values are the same along a row."""
        for value in walk(roots, self._seen):
            given = value.op in ("const", "scalar", "geometry", "extent")
            if given or (value.args and self._shared.issuperset(value.args)):
                self._shared.add(value)
        return self._shared.issuperset(roots)

    def split(self, root: Value) -> tuple[Value, Value] | None:
        """Write an integer as `start + stride * column`, with both shared, or return None."""

        def operands(value: Value) -> tuple[Value, ...]:
            is_linear = value.op in ("add", "sub", "neg", "mul")
            return value.args if is_linear and value not in self._splits else ()

        if root not in self._splits:
            for value in walk([root], None, operands):
                if value not in self._splits:
                    self._splits[value] = self._split_operation(value, operands(value))
        return self._splits[root]

    def _split_operation(self, value: Value, args: tuple[Value, ...]) -> tuple[Value, Value] | None:
        if self.share(value):
            return value, _ZERO
        parts = [part for arg in args if (part := self._splits[arg])]
        if not args or len(parts) < len(args):
            return None
        starts, strides = zip(*parts, strict=True)
        if value.op != "mul":
            return apply(value.op, *starts), apply(value.op, *strides)
        if _ZERO not in strides:
            return None
        factor, (start, stride) = (
            (starts[0], parts[1]) if strides[0] is _ZERO else (starts[1], parts[0])
        )
        return (_ZERO if start is _ZERO else start * factor), stride * factor

    def is_reversed(self, access: Access) -> bool:
        """Return whether a row is sure to touch consecutive cells, from last to first."""
        parts = self.split(access.index[0])
        return parts is not None and parts[1] is as_value(-1) and access.guard is TRUE

    def interleaved(self, accesses: Iterable[Access], width: int) -> dict[Access, list[Access]]:
        """Group lowered accesses whose cells are far apart along a row, but adjacent in one item.

        Each group has `width` accesses in the order of their cells. A vector of items can make
        them as that many vectors of consecutive cells, and transpose those in registers.
        """
        rows: dict[object, dict[int, Access]] = {}
        for access in accesses:
            parts = access.guard is TRUE and self.split(access.index[0])
            if parts and parts[1].is_constant and abs(parts[1].data) > 1:
                base, shift = split_offset(parts[0])
                rows.setdefault((access.array, base, parts[1]), {}).setdefault(shift, access)
        groups: dict[Access, list[Access]] = {}
        for row in rows.values() if width > 1 and width.bit_count() == 1 else ():
            for first in sorted(row):
                if all(first + n in row for n in range(width)):
                    group = [row.pop(first + n) for n in range(width)]
                    groups |= dict.fromkeys(group, group)
        return groups

    def define(self, leaf: Value, definition: Value) -> None:
        """Let `split` see through a leaf that the back end computes from other values."""
        self._splits[leaf] = self.split(definition)

    def note(self, statement: Access | Loop) -> None:
        """Take note of a statement. Call it before any use of the value that this defines."""
        if isinstance(statement, Loop):
            if self.in_step:
                self._shared.add(statement.counter)
        elif statement.array.memory not in self._written and self.share(*statement.inputs()):
            self._shared.add(statement.value)


def can_run_in_step(indices: Indices) -> bool:
    """Return whether the kernel's loops run down columns, so that it can vectorise along rows.

    A work item idles outside its own range, so ranges that differ must at least share an end.
    """
    lanes, loops, has_columns = Lanes(indices, True), [], False
    for statement, around in indices.loops_around.items():
        if isinstance(statement, Loop):
            loops.append(statement)
        elif isinstance(statement, Access) and around and not lanes.share(*statement.index):
            if not _is_contiguous(statement, indices, lanes):
                return False
            has_columns = True
        if isinstance(statement, Access | Loop):
            lanes.note(statement)
    if not loops or indices.is_mapped or any(loop.proceed is not TRUE for loop in loops):
        return False
    if all(lanes.share(loop.start, loop.stop, loop.step, loop.guard) for loop in loops):
        return True
    return has_columns and all(
        loop.step.is_constant
        and abs(loop.step.data) == 1
        and (lanes.share(loop.start) or lanes.share(loop.stop))
        for loop in loops
    )


def _is_contiguous(access: Access, indices: Indices, lanes: Lanes) -> bool:
    *outer, last = access.index
    terms = dict(indices.form(last).terms)
    stride = indices.geometry.layouts[access.array.slot].strides[-1]
    return terms.pop(lanes.column, 0) == 1 and stride in (0, 1) and lanes.share(*outer, *terms)
