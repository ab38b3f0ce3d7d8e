"""What is the same for all the work items along a row, and whether their loops can run in step."""

from __future__ import annotations

from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.ir.nodes import Access, Loop
from undertow.kernels.compiler.ir.values import TRUE, Value, walk


class Lanes:
    """If `in_step`, the items of a row take each iteration of a loop together."""

    def __init__(self, indices: Indices, in_step: bool) -> None:
        function = indices.function
        self.in_step = in_step
        self.counters = (function.linear,) if indices.is_mapped else function.items
        self.column = self.counters[-1]
        self._written = function.written_memory()
        self._shared: set[Value] = set(self.counters[:-1])
        self._seen: set[Value] = set()

    def share(self, *roots: Value) -> bool:
        """Whether these values are the same along a row."""
        for value in walk(roots, self._seen):
            given = value.op in ("const", "scalar", "geometry", "extent")
            if given or (value.args and self._shared.issuperset(value.args)):
                self._shared.add(value)
        return self._shared.issuperset(roots)

    def note(self, statement: Access | Loop) -> None:
        """Meet a statement, before any use of the value that it defines."""
        if isinstance(statement, Loop):
            if self.in_step:
                self._shared.add(statement.counter)
        elif statement.array.memory not in self._written and self.share(*statement.inputs()):
            self._shared.add(statement.value)


def can_run_in_step(indices: Indices) -> bool:
    """True for loops down columns, which then vectorise across the row.

    An item idles outside its own range, so ranges that differ must at least share an end.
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
