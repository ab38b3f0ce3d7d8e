"""The statements of a kernel, as the lines that run one strip of a row."""

from __future__ import annotations

from collections.abc import Sequence

from undertow.kernels.backends.common.checks import NO_FAULT
from undertow.kernels.backends.common.lowering import Lowering
from undertow.kernels.compiler.analysis.races import Sharing
from undertow.kernels.compiler.ir.nodes import (
    Access,
    Check,
    Loop,
    Pop,
    Push,
    Statement,
    nested,
    schedule,
)
from undertow.kernels.compiler.ir.values import INT_MAX, INT_MIN, TRUE, Value

from . import rows
from .accesses import Accesses
from .faults import OUT_OF_MEMORY, Faults
from .sweeps import Sweeps
from .syntax import expression, from_word, indented


class Body:
    """Fills `sweeps`, and gives their `lines`."""

    def __init__(self, lowering: Lowering, sharing: Sharing, sweeps: Sweeps) -> None:
        self._sweeps, self._lanes, self._use, self._define = (
            sweeps,
            lowering.lanes,
            sweeps.use,
            sweeps.define,
        )
        self._written = lowering.indices.function.written_memory()
        self.faults = Faults(lowering, sweeps)
        self._accesses = Accesses(lowering, sharing, sweeps, self.faults)
        self.uses_stack = any(isinstance(s, Push) for s, _ in nested(lowering.body))
        buffers = len(sweeps.rows.setup)
        self._block(lowering.body, 0)
        for sweep in sweeps.all:
            self.faults.finish(sweep)
            if sweep.pushed > 0:
                sweep.before += _room_on_the_stack(sweep.pushed * rows.STRIP)
            if sweep.pushed:
                sweep.after.append(f"top += {sweep.pushed * rows.STRIP}")
        self.needs_strips = self.uses_stack or len(sweeps.rows.setup) > buffers
        self.lines = sweeps.lines()

    def _block(self, block: list[Statement], depth: int, results: Sequence[Value] = ()) -> None:
        for step in schedule(block, depth, results, self._written):
            match step:
                case Value():
                    text, sweep = (
                        expression(step, [*map(self._use, step.args)]),
                        self._sweeps.current,
                    )
                    lines = sweep.before if self._lanes.share(step) else sweep.cell
                    lines.append(f"{self._define(step)} = {text}")
                case Access():
                    self._accesses.add(step, depth)
                case Check():
                    self.faults.check(step)
                case Loop() if self._lanes.in_step:
                    self._loop_in_step(step)
                case Loop():
                    self._loop(step)
                case Push():
                    self._push(step.value)
                case Pop():
                    self._pop(step.value)

    def _loop(self, loop: Loop) -> None:
        """A loop that each item runs by itself."""
        sweep, header = self._sweeps.current, [*map(self._use, loop.header())]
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
            cell = self._sweeps.rows.new_cell(carry.current.type, self._sweeps.column)
            self._sweeps.waiting[carry.current] = self._sweeps.waiting[carry.final] = cell
        self._set_carries(loop, [carry.initial for carry in loop.carries])
        condition, bounds = self._range_of_strip(loop)
        header = f"for {self._sweeps.name(loop.counter)} in range({', '.join(bounds)}):"
        with self._sweeps.under(f"if {condition}:", header):
            self._block(loop.body, loop.depth, loop.results())
            self._set_carries(loop, [carry.next for carry in loop.carries])

    def _set_carries(self, loop: Loop, values: list[Value]) -> None:
        names = [*map(self._use, values)]
        for carry, name in zip(loop.carries, names, strict=True):
            self._sweeps.current.cell.append(f"{self._sweeps.waiting[carry.current]} = {name}")

    def _range_of_strip(self, loop: Loop) -> tuple[str, list[str]]:
        """Whether any item of the strip runs the loop, and a range that covers them all."""
        guard, start, stop, step = map(self._use, loop.header()[:4])
        if self._lanes.share(*loop.header()[:4]):
            return guard, [start, stop, step]
        counter, sweep = self._sweeps.name(loop.counter), self._sweeps.current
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
        name, sweep = self._use(value), self._sweeps.current
        word = f"to_bits(float64({name}))" if value.type.is_float else f"int64({name})"
        if self._lanes.in_step:
            sweep.cell.append(f"{self._stacked(sweep.pushed)} = {word}")
            sweep.pushed += 1
        else:
            sweep.cell += [*_room_on_the_stack(1), f"at_stack(stack)[top] = {word}", "top += 1"]

    def _pop(self, value: Value) -> None:
        sweep, cell = self._sweeps.current, "at_stack(stack)[top]"
        if self._lanes.in_step:
            sweep.pushed -= 1
            cell = self._stacked(sweep.pushed)
        else:
            sweep.cell.append("top -= 1")
        sweep.cell.append(f"{self._define(value)} = {from_word(value.type).format(cell)}")

    def _stacked(self, row: int) -> str:
        return f"at_stack(stack)[top + {row * rows.STRIP} + {self._sweeps.column} - first]"


def _room_on_the_stack(words: int) -> list[str]:
    grow = [
        f"capacity = 2 * capacity + {512 + 128 * words}",
        "grown = reallocate(stack, 8 * capacity)",
        "if grown == 0:",
        *indented(["release(stack)", f"return {OUT_OF_MEMORY}"]),
        "stack = grown",
    ]
    return [f"if top + {words} > capacity:", *indented(grow)]
