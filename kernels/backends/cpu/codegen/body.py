"""The statements of a kernel, as the code that runs one row of work items."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from undertow.kernels.backends.common.checks import NO_FAULT
from undertow.kernels.backends.common.lowering import Lowering
from undertow.kernels.compiler.analysis.races import Sharing
from undertow.kernels.compiler.ir.nodes import Access, Check, Loop, Pop, Push, nested
from undertow.kernels.compiler.ir.values import INT_MAX, INT_MIN, TRUE, Type, Value, apply, select

from .evaluation import Evaluator, variable
from .faults import Faults
from .heap import Heap, Stack
from .llvm.builder import Operand, literal
from .llvm.operations import ELEMENTS, pick
from .loops import sweeps
from .loops.sweeps import FindRange, OuterLoop, SetCarries, Step, Sweep, Sweeps
from .prefetching import Prefetches
from .writes import RunningValues, Writes

# A short kernel on a row of a few cells, such as a halo fill, would mostly run its loop.
_MOST_UNROLLED, _MOST_STATEMENTS_UNROLLED = 4, 8


class Span(NamedTuple):
    """A range of columns. `lengths` holds every length that it can have, or None if unknown."""

    start: Value
    stop: Value
    lengths: Collection[int] | None


def piece_lengths(lengths: Collection[int] | None, longest: int) -> set[int] | None:
    """Return the lengths of the pieces, when ranges of these lengths are cut every `longest`."""
    if lengths is None:
        return None
    return {piece for n in lengths for piece in (min(n, longest), n % longest) if piece}


class Body:
    """The emitter of one lowered function. Make it outside every loop."""

    def __init__(
        self,
        evaluate: Evaluator,
        faults: Faults,
        heap: Heap,
        prefetches: Prefetches,
        lowering: Lowering,
        sharing: Sharing,
        width: int,
    ) -> None:
        self._evaluate, self._builder, self._faults = evaluate, evaluate.builder, faults
        self.lowering, self._sharing = lowering, sharing
        self._prefetches, self._width = prefetches, width
        self.sweeps = Sweeps(lowering, self._width)
        if any(isinstance(statement, Push) for statement, _ in nested(lowering.body)):
            self._stack = Stack(self._builder, heap)
        statements = sum(1 for _ in nested(lowering.body))
        self._is_short = statements <= _MOST_STATEMENTS_UNROLLED
        self._buffers: dict[Value, Operand] = {}
        self._ranges: dict[Loop, tuple[Operand, Operand]] = {}

    def emit_row(self, row: Span) -> None:
        """Add the code for the work items in a range of columns."""
        if len(self.sweeps.parts) == 1:
            self._parts(self.sweeps.parts, row)
            return
        first = variable()
        with self._evaluate.loop(first, row.start, row.stop, sweeps.STRIP):
            stop = apply("min", first + sweeps.STRIP, row.stop)
            self._parts(
                self.sweeps.parts, Span(first, stop, piece_lengths(row.lengths, sweeps.STRIP))
            )

    def _parts(self, parts: Sequence[Sweep | OuterLoop], strip: Span) -> None:
        for part in parts:
            if isinstance(part, OuterLoop):
                self._outer_loop(part, strip)
            elif part.steps:
                self._sweep(part, strip)

    def _outer_loop(self, outer: OuterLoop, strip: Span) -> None:
        loop, b, evaluate = outer.loop, self._builder, self._evaluate
        if loop in self._ranges:
            low, high = self._ranges[loop]
            guard, (start, stop) = b.binary("icmp slt", low, high), (low, high)[:: loop.step.data]
        else:
            guard, start, stop = map(evaluate, (loop.guard, loop.start, loop.stop))
        with b.when(guard), b.loop(start, stop, evaluate(loop.step)) as state, self._inside():
            state.may_overflow = True
            evaluate.bind(loop.counter, state.counter)
            self._parts(outer.parts, strip)

    @contextlib.contextmanager
    def _inside(self) -> Iterator[None]:
        """Mark the current scope as the body of one of the kernel's own loops."""
        self._evaluate.floors.append(self._builder.level)
        yield
        self._evaluate.floors.pop()

    def _sweep(self, sweep: Sweep, strip: Span) -> None:
        b, evaluate = self._builder, self._evaluate
        self._running = RunningValues(evaluate)
        accesses = [step for step in sweep.steps if isinstance(step, Access)]
        self._writes = Writes(evaluate, self._running, self.lowering, self._sharing, accesses)
        self._stack_rows = self._place_stack_rows(sweep) if self.lowering.lanes.in_step else {}
        self._first = evaluate(strip.start)
        for width, start, stop in self._vector_loops(strip):
            is_fixed = start.is_constant and stop.is_constant
            columns = range(start.data, stop.data, width) if is_fixed else None
            if columns is not None and len(columns) <= (_MOST_UNROLLED if self._is_short else 1):
                for column in columns:
                    with b.block():
                        # An instruction, so that what depends on it stays inside the block.
                        self._group(sweep, b.effect("i64", 1, f"add i64 {column}, 0"), width)
                    self._running.end_loop()
                continue
            with b.loop(evaluate(start), evaluate(stop), literal(width)) as loop:
                self._group(sweep, loop.counter, width)
                if 1 < width < self._width:
                    loop.proceed = literal(False, "i1")  # so that LLVM knows that it runs once
            self._running.end_loop()
        self._writes.finish(evaluate(strip.stop))
        for step in sweep.steps:
            if isinstance(step, FindRange):
                low, high = (self._running.result((step, end)) for end in ("min", "max"))
                self._ranges[step.loop] = low, high

    def _group(self, sweep: Sweep, column: Operand, width: int) -> None:
        """Add a sweep's steps for the `width` work items that start at `column`."""
        self._evaluate.column, self._evaluate.width = column, width
        self._evaluate.buffered = {value: self._buffer_cell(value) for value in sweep.reloads}
        self._evaluate.interleaved = self._interleaved(sweep, width)
        for step in sweep.steps:
            self._step(step)
        if width == self._width > 1:
            self._prefetches.emit(self._evaluate, self.lowering, self.sweeps, sweep)

    def _interleaved(self, sweep: Sweep, width: int) -> dict[Access, list[Access]]:
        """Return the groups among the accesses of a sweep whose order does not matter."""
        lowering = self.lowering
        free = [
            step
            for step in sweep.steps
            if isinstance(step, Access)
            and (
                step.array.memory not in lowering.loaded_or_stored
                if step.writes
                else step.value in self.sweeps.pure_loads
            )
        ]
        return lowering.lanes.interleaved(free, width)

    def _vector_loops(self, strip: Span) -> list[tuple[int, Value, Value]]:
        """Return the width and the range of the loop over full vectors, and of one over the rest.

        If the rest always has the same length, it is one narrower vector.
        """
        width, lengths = self._width, strip.lengths
        if width == 1:
            return [(1, strip.start, strip.stop)]
        middle = strip.start + ((strip.stop - strip.start) & -width)
        loops = [(width, strip.start, middle)] if lengths is None or max(lengths) >= width else []
        rests = set(range(1, width)) if lengths is None else {n % width for n in lengths} - {0}
        if rests:
            loops.append((min(rests) if len(rests) == 1 else 1, middle, strip.stop))
        return loops

    def _place_stack_rows(self, sweep: Sweep) -> dict[Step, Operand]:
        """Move the stack for a whole sweep, and return the row that each push or pop uses."""
        steps = [step for step in sweep.steps if isinstance(step, Push | Pop)]
        if not steps:
            return {}
        changes = [sweeps.STRIP * (1 if isinstance(step, Push) else -1) for step in steps]
        heights = [0, *itertools.accumulate(changes)]
        top = self._stack.move(heights[-1], max(heights))
        return {
            step: self._builder.offset(top, "i64", literal(min(pair)))
            for step, pair in zip(steps, itertools.pairwise(heights), strict=True)
        }

    def _row_cell(self, row: Operand, type: Type) -> Operand:
        """Return the address of the current group's cells in a row that holds one strip."""
        b, element = self._builder, "float" if type is Type.FLOAT32 else "i64"
        origin = b.offset(row, element, b.binary("sub", literal(0), self._first))
        return b.offset(origin, element, self._evaluate.column)

    def _buffer_cell(self, value: Value) -> Operand:
        if value not in self._buffers:
            self._buffers[value] = self._builder.allocate_bytes(8 * sweeps.STRIP)
        return self._row_cell(self._buffers[value], value.type)

    def _step(self, step: Step) -> None:
        evaluate = self._evaluate
        match step:
            case Value():
                if step in self.sweeps.saved:
                    evaluate.store_buffered(self._buffer_cell(step), evaluate(step))
            case Access():
                if step.writes:
                    self._writes.write(step)
                elif step.value not in self.sweeps.pure_loads:
                    evaluate.bind(step.value, evaluate.load(step))
                if step.array.memory in self.lowering.watched:
                    self._faults.check_for_race(step)
            case Check():
                self._faults.check(step.failed, step)
            case Push():
                evaluate.store_buffered(self._stack_cell(step), evaluate(step.value))
            case Pop():
                evaluate.bind(
                    step.value, evaluate.load_buffered(self._stack_cell(step), step.value.type)
                )
            case SetCarries():
                operands = [*map(evaluate, step.values)]
                for carry, operand in zip(step.loop.carries, operands, strict=True):
                    evaluate.store_buffered(self._buffer_cell(carry.current), operand)
                    self._buffers[carry.final] = self._buffers[carry.current]
            case FindRange():
                self._find_range(step)
            case Loop():
                self._inner_loop(step)

    def _stack_cell(self, step: Push | Pop) -> Operand:
        if step in self._stack_rows:
            return self._row_cell(self._stack_rows[step], step.value.type)
        if isinstance(step, Push):
            return self._stack.move(1, room=1)
        return self._builder.offset(self._stack.move(-1, room=0), "i64", literal(-1))

    def _find_range(self, step: FindRange) -> None:
        loop = step.loop
        lower, upper = (loop.start, loop.stop)[:: loop.step.data]
        runs = loop.guard & (lower < upper)
        for end, bound, identity in (("min", lower, INT_MAX), ("max", upper, INT_MIN + 1)):
            combine = functools.partial(pick, self._builder, end)
            term = self._evaluate(select(runs, bound, identity))
            self._running.accumulate((step, end), term, literal(identity), combine)

    def _inner_loop(self, loop: Loop) -> None:
        """Add a loop that one group of work items runs by itself, with its carries in registers."""
        b, evaluate, width = self._builder, self._evaluate, self._evaluate.width
        elements = [ELEMENTS[carry.current.type] for carry in loop.carries]
        variables = [
            (c, b.allocate(e, width), e) for c, e in zip(loop.carries, elements, strict=True)
        ]
        for carry, address, _ in variables:
            b.store(address, b.broadcast(evaluate(carry.initial), width))
        guard, *bounds = map(evaluate, loop.header()[:4])
        with b.when(guard), b.loop(*bounds) as state, self._inside():
            state.may_overflow = True
            evaluate.bind(loop.counter, state.counter)
            for carry, address, element in variables:
                evaluate.bind(carry.current, b.load(address, element, width))
            for statement in loop.body:
                self._step(statement)
            for carry, address, _ in variables:
                b.store(address, b.broadcast(evaluate(carry.next), width))
            if loop.proceed is not TRUE:
                # After a fault the values are wrong, and the loop might never end.
                is_sound = b.binary("icmp eq", self._faults.least(), literal(NO_FAULT))
                state.proceed = b.binary("and", evaluate(loop.proceed), is_sound)
        for carry, address, element in variables:
            evaluate.bind(carry.final, b.load(address, element, width))
