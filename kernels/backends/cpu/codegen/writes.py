"""Stores and additions to arrays, for a group of work items in a sweep.

Additions that several work items make to one cell are combined in registers first. A sum into one
cell has a partial sum in each lane. In `d[j, i] += x; d[j, i + 1] += y`, the second addition would
have to wait for the first to reach memory. So `y` is shifted by one lane instead, with the last
lane carried into the next group, and each cell is added to once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable

from undertow.kernels.backends.common.lowering import Lowering, loop_sizes
from undertow.kernels.compiler.analysis.races import Sharing
from undertow.kernels.compiler.ir.nodes import Access, ArrayVar
from undertow.kernels.compiler.ir.values import TRUE, Value, as_value, select, split_offset

from .evaluation import Evaluator, cell_element
from .llvm.builder import Operand, literal, size_of
from .llvm.operations import add, is_nonzero

_WIDEST_SHIFT = 8


class RunningValues:
    """Values that pass from each group of work items to the next, through one sweep.

    A sweep has a loop over full vectors and then one over the rest of the row. Each keeps such a
    value in a vector of its own width, and a scalar variable holds it between them.
    """

    def __init__(self, evaluate: Evaluator) -> None:
        self._evaluate, self._builder = evaluate, evaluate.builder
        self._level = self._builder.level
        self._scalars: dict[Hashable, tuple[Operand, str]] = {}
        self._after_loop: list[Callable[[], None]] = []

    def _variables(self, key: Hashable, initial: Operand) -> tuple[Operand, Operand]:
        b = self._builder
        if key not in self._scalars:
            self._scalars[key] = b.allocate(initial.element), initial.element
            with b.outside(self._level):
                b.store(self._scalars[key][0], initial)
        return self._scalars[key][0], b.allocate(initial.element, self._evaluate.width)

    def accumulate(
        self,
        key: Hashable,
        term: Operand,
        identity: Operand,
        combine: Callable[[Operand, Operand], Operand],
    ) -> None:
        """Combine `term` into a reduction over the sweep, in an order that the width fixes."""
        b, element, width = self._builder, identity.element, self._evaluate.width
        scalar, vector = self._variables(key, identity)
        with b.outside(self._level):
            b.store(vector, b.broadcast(identity, width))
        b.store(vector, combine(b.load(vector, element, width), term))

        def reduce() -> None:
            partial = b.load(vector, element, width)
            lanes = [b.lane(partial, n) for n in range(width)]
            while len(lanes) > 1:
                lanes = [*lanes[2:], combine(lanes[0], lanes[1])]
            b.store(scalar, combine(b.load(scalar, element), lanes[0]))

        self._after_loop.append(reduce)

    def shift(self, key: Hashable, term: Operand) -> Operand:
        """Return the previous work item's `term`, which is zero for the first of the sweep."""
        b, element, width = self._builder, term.element, self._evaluate.width
        scalar, vector = self._variables(key, literal(0, element))
        with b.outside(self._level):
            b.store(vector, b.broadcast(b.load(scalar, element), width))
        previous, term = b.load(vector, element, width), b.broadcast(term, width)
        b.store(vector, term)
        self._after_loop.append(
            lambda: b.store(scalar, b.lane(b.load(vector, element, width), width - 1))
        )
        return (
            previous if width == 1 else b.shuffle(previous, term, range(width - 1, 2 * width - 1))
        )

    def end_loop(self) -> None:
        """Move the values from the vectors of the loop that has just closed to the scalars."""
        for action in self._after_loop:
            action()
        self._after_loop.clear()

    def result(self, key: Hashable) -> Operand:
        """Return a value as it stands after the sweep."""
        return self._builder.load(*self._scalars[key])


class Writes:
    """The writes of one sweep, of which `accesses` are those that no loop of a work item holds."""

    def __init__(
        self,
        evaluate: Evaluator,
        running: RunningValues,
        lowering: Lowering,
        sharing: Sharing,
        accesses: Iterable[Access],
    ) -> None:
        self._evaluate, self._builder, self._running = evaluate, evaluate.builder, running
        self._lowering = lowering
        self._sums: dict[Access, Value] = {}  # with the offset of the cell
        rows: dict[tuple[ArrayVar, Value], dict[Access, int]] = {}
        for access in accesses:
            origin = lowering.origin[access]
            parts = origin in sharing.deferrable and lowering.lanes.split(access.index[0])
            if not (parts and parts[1].is_constant):
                continue
            if parts[1].data == 0:
                self._sums[access] = parts[0]
            elif parts[1].data == 1 and self._may_add_zeros(origin):
                row, shift = split_offset(parts[0])
                rows.setdefault((access.array, row or as_value(0)), {})[access] = shift
        # Each run holds the additions to one row at nearby shifts, in program order.
        reach = _WIDEST_SHIFT
        if lowering.indices.geometry.static:
            reach = min(reach, loop_sizes(lowering.indices)[-1] - 1)
        self._runs = [
            (row, run) for (_, row), shifts in rows.items() for run in _nearby(shifts, reach)
        ]
        self._run_of = {access: (row, run) for row, run in self._runs for access in run}
        self._terms: dict[Access, Operand] = {}

    def _may_add_zeros(self, origin: Access) -> bool:
        """Return whether the cells exist, and nothing but additions touches the array."""
        lowering = self._lowering
        return origin in lowering.proved and origin.array.memory not in lowering.loaded_or_stored

    def write(self, access: Access) -> None:
        """Make a store or an addition, or combine it with others."""
        if access in self._sums:
            term = self._term(access)
            combine = functools.partial(add, self._builder)
            self._running.accumulate(access, term, literal(0, term.element), combine)
        elif access in self._run_of:
            self._terms[access] = self._term(access)
            row, run = self._run_of[access]
            if access is next(reversed(run)):
                self._add_run(row, run)
        elif group := self._evaluate.interleaved.get(access):
            self._add_interleaved(access, group)
        else:
            self._write_directly(access)

    def _add_interleaved(self, access: Access, group: list[Access]) -> None:
        """Keep the term of an addition, and add those of its group when they are all known."""
        b, evaluate = self._builder, self._evaluate
        self._terms[access] = b.broadcast(self._term(access), evaluate.width)
        if all(member in self._terms for member in group):
            rows = b.transpose([self._terms.pop(member) for member in group])
            for address, row in zip(evaluate.addresses(group[0])[0], rows, strict=True):
                self._update("add", address, row)

    def _term(self, access: Access) -> Operand:
        return self._to_cells(access.array, select(access.guard, access.value, 0))

    def _to_cells(self, array: ArrayVar, value: Value) -> Operand:
        operand = self._evaluate(value)
        opcode = "zext" if operand.element == "i1" else "trunc"
        return self._builder.convert(opcode, operand, cell_element(array))

    def _add_run(self, row: Value, run: dict[Access, int]) -> None:
        b, evaluate, first = self._builder, self._evaluate, next(iter(run))
        low, terms = min(run.values()), list[Operand]()
        for shift in range(max(run.values()), low - 1, -1):
            own = [self._terms[access] for access, at in run.items() if at == shift]
            total = functools.reduce(functools.partial(add, b), [*own, *terms])
            terms = [self._running.shift((first, shift), total) if shift > low else total]
        address = evaluate.row_address(first.array, row + low, evaluate.column)
        self._update("add", address, b.broadcast(terms[0], evaluate.width))

    def finish(self, stop: Operand) -> None:
        """Add what is left in registers when the sweep has ended at the column `stop`."""
        b, evaluate = self._builder, self._evaluate
        for row, run in self._runs:
            first = next(iter(run))
            for shift in range(max(run.values()), min(run.values()), -1):
                address = evaluate.row_address(first.array, row + (shift - 1), stop)
                self._update("add", address, self._running.result((first, shift)))
        for access, offset in self._sums.items():
            total = self._running.result(access)
            # The cell may not exist if every guard was false.
            with b.when(is_nonzero(b, total)):
                self._update("add", evaluate.row_address(access.array, offset, literal(0)), total)

    def _write_directly(self, access: Access) -> None:
        b, evaluate = self._builder, self._evaluate
        guard, cells = evaluate(access.guard), self._to_cells(access.array, access.value)
        addresses, count = evaluate.addresses(access)
        if count > 1 and self._lowering.lanes.is_reversed(access):
            cells = b.reverse(b.broadcast(cells, count))
        if count > 1 and guard.width > 1:
            self._write_masked(access, addresses[0], b.broadcast(cells, count), guard)
            return
        for n, address in enumerate(addresses):
            part = b.broadcast(cells, count) if count > 1 else b.lane(cells, n)
            if access.guard is TRUE:
                self._update(access.kind, address, part)
            else:
                with b.when(b.lane(guard, n)):
                    self._update(access.kind, address, part)

    def _update(self, kind: str, address: Operand, cells: Operand) -> None:
        b = self._builder
        if kind == "add":
            cells = add(b, b.load(address, cells.element, cells.width), cells)
        b.store(address, cells)

    def _write_masked(
        self, access: Access, address: Operand, cells: Operand, mask: Operand
    ) -> None:
        b, alignment = self._builder, literal(size_of(cells.element), "i32")
        # The proofs of bounds and races ignore guards. So a cell that is proved to exist belongs to
        # this thread, and storing its old value is harmless, and much faster than a masked store.
        if self._lowering.origin[access] in self._lowering.proved:
            old = b.load(address, cells.element, cells.width)
            new = add(b, old, cells) if access.kind == "add" else cells
            b.store(address, b.select(mask, new, old))
            return
        if access.kind == "add":
            args = address, alignment, mask, cells
            text = b.call_text(cells.type, f"llvm.masked.load.{cells.suffix}.p0", *args)
            cells = add(b, b.effect(cells.element, cells.width, text), cells)
        function = f"llvm.masked.store.{cells.suffix}.p0"
        b.do(b.call_text("void", function, cells, address, alignment, mask))


def _nearby(shifts: dict[Access, int], reach: int) -> list[dict[Access, int]]:
    """Split the additions to one row into runs whose shifts differ by at most `reach`."""
    runs = []
    while shifts:
        farthest = min(shifts.values()) + reach
        runs.append({access: shift for access, shift in shifts.items() if shift <= farthest})
        shifts = {access: shift for access, shift in shifts.items() if shift > farthest}
    return runs
