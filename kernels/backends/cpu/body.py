"""The statements of a kernel, as the lines that run one strip of a row.

The work items are the innermost loop, which LLVM vectorises. Where their own loops run in step,
those go outside it: the strip is swept once for each stretch of code between them, and a value
that another sweep needs waits in a small buffer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...compiler.ir import Access, Check, Loop, Memory, Pop, Push, Statement, nested, schedule
from ...compiler.races import Sharing
from ...compiler.values import INT_MAX, INT_MIN, TRUE, Value, as_value, cast
from ..lowering import Lowering
from . import rows
from .syntax import (
    TYPE_NAMES,
    Names,
    expression,
    from_word,
    indented,
    literal,
    pointer_name,
)

NO_FAULT, OUT_OF_MEMORY = INT_MAX, -1
_USES = {"load": 1, "add": 2, "store": 3}


class _Sweep:
    """One loop over the items of a strip."""

    def __init__(self, accesses: rows.RowAccesses) -> None:
        self.accesses = accesses
        self.before: list[str] = []  # what all its items share
        self.cell: list[str] = []
        self.known: set[Value] = set()
        self.written_late: set[Memory] = set()
        self.pushed = 0  # rows, less those popped


class Body:
    """`linear(column)` is the text of a work item's linear index."""

    def __init__(
        self,
        lowering: Lowering,
        sharing: Sharing,
        buffers: rows.Rows,
        names: Names,
        linear: Callable[[str], str],
    ) -> None:
        self._function, self._lowering = lowering.indices.function, lowering
        self._lanes, self._watched = lowering.lanes, lowering.watched
        self._sharing, self._rows, self._name, self._linear = sharing, buffers, names, linear
        self._written = self._function.written_memory()
        self._column = names(self._lanes.column)
        statements = [statement for statement, _ in nested(lowering.body)]
        self.faults = [
            s
            for s in statements
            if isinstance(s, Check) or (isinstance(s, Access) and s.array.memory in self._watched)
        ]
        self.uses_stack = any(isinstance(s, Push) for s in statements)
        has_loops = any(isinstance(s, Loop) for s in statements)
        self._can_split = not self._watched and (self._lanes.in_step or not has_loops)
        rows_before = len(buffers.setup)
        self._homes: dict[Value, _Sweep] = {}
        self._waiting: dict[Value, str] = {}  # the cell of the buffer that each waits in
        self._parts: list[tuple[int, _Sweep | str]] = []  # each with its indentation
        self._level = 0
        self._sweep = self._new_sweep()
        self._block(lowering.body, 0)
        self.needs_strips = self.uses_stack or len(buffers.setup) > rows_before

    def lines(self) -> list[str]:
        """For the items from `first` to `stop`."""
        return [
            "    " * level + line
            for level, part in self._parts
            for line in ([part] if isinstance(part, str) else self._finished(part))
        ]

    def _finished(self, sweep: _Sweep) -> list[str]:
        sweep.cell += sweep.accesses.finish()
        lines = [*sweep.before, *sweep.accesses.before]
        if sweep.pushed > 0:
            lines += _room_on_the_stack(sweep.pushed * rows.STRIP)
        if sweep.cell:
            lines += [f"for {self._column} in range(first, stop):", *indented(sweep.cell)]
        if sweep.pushed:
            lines.append(f"top += {sweep.pushed * rows.STRIP}")
        return [*lines, *sweep.accesses.after] or ["pass"]

    def _new_sweep(self) -> _Sweep:
        sweep = _Sweep(rows.RowAccesses(self._rows, self._lanes, self._name))
        self._parts.append((self._level, sweep))
        return sweep

    def _use(self, value: Value) -> str:
        """A value's name, having made it known in the current sweep."""
        name, sweep = self._name(value), self._sweep
        if value in sweep.known or value is self._lanes.column or self._lanes.share(value):
            return name
        sweep.known.add(value)
        if value is self._function.linear:
            sweep.cell.append(f"{name} = {self._linear(self._column)}")
        elif value.op == "item":  # of a cell map
            items = self._function.items
            sweep.cell.append(f"{name} = cells[linear * {len(items)} + {items.index(value)}]")
        elif value.args and not any(v.type.is_float for v in (value, *value.args)):
            # Indices are worked out again, or their accesses would no longer look contiguous.
            sweep.cell.append(f"{name} = {expression(value, [*map(self._use, value.args)])}")
        else:
            if value not in self._waiting:
                self._waiting[value] = self._rows.new_cell(value.type, self._column)
                self._homes[value].cell.append(f"{self._waiting[value]} = {name}")
            sweep.cell.append(f"{name} = {TYPE_NAMES[value.type]}({self._waiting[value]})")
        return name

    def _define(self, value: Value) -> str:
        self._sweep.known.add(value)
        self._homes[value] = self._sweep
        return self._name(value)

    def _block(self, block: list[Statement], depth: int, results: Sequence[Value] = ()) -> None:
        for step in schedule(block, depth, results, self._written):
            match step:
                case Value():
                    text, sweep = expression(step, [*map(self._use, step.args)]), self._sweep
                    lines = sweep.before if self._lanes.share(step) else sweep.cell
                    lines.append(f"{self._define(step)} = {text}")
                case Access():
                    self._access(step, depth)
                case Check():
                    is_shared = self._lanes.share(step.failed)
                    line = self._fault_if(self._use(step.failed), step, is_shared)
                    (self._sweep.before if is_shared else self._sweep.cell).append(line)
                case Loop() if self._lanes.in_step:
                    self._loop_in_step(step)
                case Loop():
                    self._loop(step)
                case Push():
                    self._push(step.value)
                case Pop():
                    self._pop(step.value)

    def _fault_if(self, condition: str, source: Check | Access, is_shared: bool = False) -> str:
        item = self._linear("first" if is_shared else self._column)
        code = f"({item}) * {len(self.faults)} + {self.faults.index(source)}"
        return f"fault = pick_min(fault, select({condition}, {code}, {NO_FAULT}))"

    def _access(self, access: Access, depth: int) -> None:
        array, origin = access.array, self._lowering.origin[access]
        is_deferrable = (depth == 0 or self._lanes.in_step) and origin in self._sharing.deferrable
        is_by_row = self._is_made_by_row(access)
        is_late = (
            is_by_row and access.writes and not (is_deferrable and origin in self._lowering.proved)
        )
        if array.memory in self._sweep.written_late and not is_late:
            self._sweep = self._new_sweep()
        sweep = self._sweep
        offset, guard = map(self._use, (*access.index, access.guard))
        value = self._use(access.value) if access.writes else self._define(access.value)
        cell, zero = f"{pointer_name(array)}[{offset}]", literal(cast(as_value(0), array.type))
        if is_late:
            sweep.cell += sweep.accesses.write_row_if(guard, access, value)
            sweep.written_late |= set() if is_deferrable else {array.memory}
            return
        if is_deferrable:
            term = value if access.guard is TRUE else f"select({guard}, {value}, {zero})"
            # Padding a row is harmless only where nothing but additions touches the array.
            group = [a for a in self._function.accesses() if a.array.memory == array.memory]
            safe = origin in self._lowering.proved and all(a.kind == "add" for a in group)
            sweep.cell += sweep.accesses.add(
                array, access.index[0], term, safe, self._part(origin, group)
            )
            return

        is_guarded = access.guard is not TRUE
        if is_by_row and not access.writes:
            cell, is_guarded = sweep.accesses.read_row_if(guard, access), False
        if access.writes:
            lines = [f"{cell} {'+=' if access.kind == 'add' else '='} {value}"]
        else:
            widened = cell if array.type.is_float else f"{TYPE_NAMES[array.type]}({cell})"
            lines = [f"{value} = {widened}"]
        if array.memory in self._watched:
            marks, item = f"marks_{pointer_name(array)}", self._linear(self._column)
            test = f"collides({marks}, {offset}, {item}, {_USES[access.kind]})"
            lines.append(self._fault_if(test, access))
        if is_guarded:
            lines = [*[f"{value} = {zero}"] * (not access.writes), f"if {guard}:", *indented(lines)]
        is_shared = not access.writes and self._lanes.share(access.value)
        (sweep.before if is_shared else sweep.cell).extend(lines)

    def _is_made_by_row(self, access: Access) -> bool:
        """Whether this is to consecutive cells, on a condition that the whole row shares."""
        is_conditional = access.guard is not TRUE and self._lanes.share(access.guard)
        return (
            is_conditional
            and self._can_split
            and (access.array.type.is_float or not access.writes)
            and rows.row_and_shift(access.index[0], self._lanes)[0] is not None
        )

    def _part(self, add: Access, group: list[Access]) -> int | None:
        """A number for the row that is added to, if the group keeps to rows at fixed offsets."""
        indices = self._lowering.indices
        if indices.geometry.layouts[add.array.slot].repeats_cells:
            return None
        offsets = {}
        for other in group:
            pairs = list(zip(indices.cell(add)[:-1], indices.cell(other)[:-1], strict=False))
            is_alike = other.array == add.array and all(a.terms == b.terms for a, b in pairs)
            if not (is_alike and other in self._sharing.deferrable):
                return None
            offsets[other] = tuple(b.constant for _, b in pairs)
        distinct = list(dict.fromkeys(offsets.values()))
        return distinct.index(offsets[add]) if len(distinct) > 1 else None

    def _loop(self, loop: Loop) -> None:
        """A loop that each item runs by itself."""
        sweep, header = self._sweep, [*map(self._use, loop.header())]
        (guard, *bounds), initial = header[:4], header[4:]
        names = [self._define(carry.current) for carry in loop.carries]
        counter = self._define(loop.counter)
        outside, sweep.cell, known = sweep.cell, [], set(sweep.known)
        self._block(loop.body, loop.depth, loop.results())
        proceed, *updates = map(self._use, loop.results())
        body, sweep.cell, sweep.known = sweep.cell, outside, known
        if loop.proceed is not TRUE:
            # After a fault the values are wrong, and the loop might never end.
            body.append(f"go_on = {proceed} & (fault == {NO_FAULT})")
        body += [f"next_{name} = {new}" for name, new in zip(names, updates, strict=True)]
        body += [f"{name} = next_{name}" for name in names]
        if loop.proceed is not TRUE:
            body.append("if not go_on: break")
        lines = [f"for {counter} in range({', '.join(bounds)}):", *indented(body)]
        outside += [f"{name} = {value}" for name, value in zip(names, initial, strict=True)]
        outside += lines if loop.guard is TRUE else [f"if {guard}:", *indented(lines)]
        for name, carry in zip(names, loop.carries, strict=True):
            outside.append(f"{self._define(carry.final)} = {name}")

    def _loop_in_step(self, loop: Loop) -> None:
        for carry in loop.carries:
            cell = self._rows.new_cell(carry.current.type, self._column)
            self._waiting[carry.current] = self._waiting[carry.final] = cell
        self._set_carries(loop, [carry.initial for carry in loop.carries])
        condition, bounds = self._range_of_strip(loop)
        header = f"for {self._name(loop.counter)} in range({', '.join(bounds)}):"
        self._parts += [(self._level, f"if {condition}:"), (self._level + 1, header)]
        self._level += 2
        self._sweep = self._new_sweep()
        self._block(loop.body, loop.depth, loop.results())
        self._set_carries(loop, [carry.next for carry in loop.carries])
        self._level -= 2
        self._sweep = self._new_sweep()

    def _set_carries(self, loop: Loop, values: list[Value]) -> None:
        names = [*map(self._use, values)]
        for carry, name in zip(loop.carries, names, strict=True):
            self._sweep.cell.append(f"{self._waiting[carry.current]} = {name}")

    def _range_of_strip(self, loop: Loop) -> tuple[str, list[str]]:
        """Whether any item of the strip runs the loop, and a range that covers them all."""
        guard, start, stop, step = map(self._use, loop.header()[:4])
        if self._lanes.share(*loop.header()[:4]):
            return guard, [start, stop, step]
        counter, sweep = self._name(loop.counter), self._sweep
        low, high, order = f"low_{counter}", f"high_{counter}", loop.step.data
        lower, upper = (start, stop)[::order]
        most, least = INT_MAX, INT_MIN + 1
        sweep.before.append(f"{low}, {high} = int64({most}), int64({least})")
        sweep.cell += [
            f"runs = {guard} & ({lower} < {upper})",
            f"{low} = pick_min({low}, select(runs, {lower}, {most}))",
            f"{high} = pick_max({high}, select(runs, {upper}, {least}))",
        ]
        return f"{low} < {high}", [*(low, high)[::order], step]

    def _push(self, value: Value) -> None:
        name, sweep = self._use(value), self._sweep
        word = f"to_bits(float64({name}))" if value.type.is_float else f"int64({name})"
        if self._lanes.in_step:
            sweep.cell.append(f"{self._stacked(sweep.pushed)} = {word}")
            sweep.pushed += 1
        else:
            sweep.cell += [*_room_on_the_stack(1), f"at_stack(stack)[top] = {word}", "top += 1"]

    def _pop(self, value: Value) -> None:
        sweep, cell = self._sweep, "at_stack(stack)[top]"
        if self._lanes.in_step:
            sweep.pushed -= 1
            cell = self._stacked(sweep.pushed)
        else:
            sweep.cell.append("top -= 1")
        sweep.cell.append(f"{self._define(value)} = {from_word(value.type).format(cell)}")

    def _stacked(self, row: int) -> str:
        return f"at_stack(stack)[top + {row * rows.STRIP} + {self._column} - first]"


def _room_on_the_stack(words: int) -> list[str]:
    grow = [
        f"capacity = 2 * capacity + {512 + 32 * words}",
        "grown = reallocate(stack, 8 * capacity)",
        "if grown == 0:",
        *indented(["release(stack)", f"return {OUT_OF_MEMORY}"]),
        "stack = grown",
    ]
    return [f"if top + {words} > capacity:", *indented(grow)]
