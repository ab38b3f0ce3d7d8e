"""Dividing a kernel's statements into sweeps, which are the loops along a row.

A kernel with no loops of its own is one sweep. If its loops run down columns, they go outside, and
the row is swept once for each stretch of code between them. That reads memory in order, and lets
each sweep use vectors. A value that a later sweep needs waits in a row buffer, which holds one
strip of the row. A row of only one vector needs no buffers: it is one sweep, with the loops inside.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from undertow.kernels.backends.common.lowering import Lowering, loop_sizes
from undertow.kernels.compiler.ir.nodes import Access, Loop, Pop, Push, Statement, nested, schedule
from undertow.kernels.compiler.ir.values import TRUE, Value, walk

STRIP = 128  # the cells in a row buffer, few enough for the buffers to stay in the fastest cache


@dataclass(eq=False)
class SetCarries:
    """A step that stores the values with which the next iteration of a loop starts."""

    loop: Loop
    values: list[Value]


@dataclass(eq=False)
class FindRange:
    """A step that finds the range that covers every work item's own range of a loop."""

    loop: Loop


#: What a sweep does for each work item. A `Value` is computed, and perhaps saved for a later sweep.
Step: TypeAlias = Statement | Value | SetCarries | FindRange


@dataclass(eq=False)
class Sweep:
    """One loop along a row. `reloads` are the values that it reads from row buffers."""

    steps: list[Step] = field(default_factory=list)
    reloads: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class OuterLoop:
    """A loop of the kernel, of which all the work items of a strip take each iteration together."""

    loop: Loop
    parts: list[Sweep | OuterLoop]


def _loops_in_registers(lowering: Lowering, width: int) -> bool:
    """Return whether a row is one vector, whose items all run the same loops with no stack."""
    indices, statements = lowering.indices, [s for s, _ in nested(lowering.body)]
    loops = [s for s in statements if isinstance(s, Loop)]
    return (
        indices.geometry.static
        and loop_sizes(indices)[-1] <= width
        and bool(loops)
        and all(lowering.lanes.share(*loop.header()[:4]) for loop in loops)
        and not any(isinstance(s, Push) for s in statements)
    )


class Sweeps:
    """The sweeps of a lowered kernel.

    Attributes
    ----------
    parts : list of Sweep and OuterLoop
        What to run for each strip, in order.
    pure_loads : dict of Value to Access
        The loads from memory that the kernel does not write. They are made where they are needed.
    saved : set of Value
        The values that their own sweep must store in row buffers.
    """

    def __init__(self, lowering: Lowering, width: int) -> None:
        self._lanes = lowering.lanes
        self._written = lowering.indices.function.written_memory()
        self.pure_loads = {
            s.value: s
            for s, _ in nested(lowering.body)
            if isinstance(s, Access) and s.array.memory not in self._written
        }
        self.saved: set[Value] = set()
        self._homes: dict[Value, Sweep | None] = {}  # None for a carry, which is always in a buffer
        self._visited: set[Value] = set()
        self._current = Sweep()
        if self._lanes.in_step and not _loops_in_registers(lowering, width):
            self.parts = self._block(lowering.body, 0, None)
        else:
            self.parts = [Sweep([*lowering.body])]

    def _block(
        self, block: list[Statement], depth: int, loop: Loop | None
    ) -> list[Sweep | OuterLoop]:
        parts: list[Sweep | OuterLoop] = [self._begin()]
        for step in schedule(block, depth, loop.results() if loop else (), self._written):
            if isinstance(step, Loop):
                parts += [self._loop(step), self._begin()]
            elif isinstance(step, Value):
                self._define(step)
            elif isinstance(step, Access) and step.value in self.pure_loads and not step.writes:
                self._define(step.value)
            else:
                self._add(step, step.inputs())
                if isinstance(step, Pop) or (isinstance(step, Access) and not step.writes):
                    self._define(step.value)
        if loop:
            self._set_carries(loop, [carry.next for carry in loop.carries])
        return parts

    def _begin(self) -> Sweep:
        self._current, self._visited = Sweep(), set()
        return self._current

    def _loop(self, loop: Loop) -> OuterLoop:
        self._set_carries(loop, [carry.initial for carry in loop.carries])
        if not self._lanes.share(*loop.header()[:4]):
            self._add(FindRange(loop), loop.header()[:4])
        for carry in loop.carries:
            self._homes[carry.current] = self._homes[carry.final] = None
        return OuterLoop(loop, self._block(loop.body, loop.depth, loop))

    def _set_carries(self, loop: Loop, values: list[Value]) -> None:
        if values:
            self._add(SetCarries(loop, values), values)

    def _define(self, value: Value) -> None:
        if not (self._lanes.share(value) or self._is_cheap(value)):
            self._homes[value] = self._current
            self._add(value, [value])

    def _is_cheap(self, value: Value) -> bool:
        """Return whether each sweep that needs a value should compute it again."""
        if load := self.pure_loads.get(value):
            return load.guard is TRUE and self._lanes.split(load.index[0]) is not None
        return bool(value.args) and not any(v.type.is_float for v in (value, *value.args))

    def _add(self, step: Step, inputs: Sequence[Value]) -> None:
        """Add a step to the current sweep, and find which of its inputs come from other sweeps."""
        sweep = self._current
        sweep.steps.append(step)

        def operands(value: Value) -> Iterable[Value]:
            if self._homes.get(value, sweep) is not sweep:
                sweep.reloads.append(value)
                self.saved.add(value)
                return ()
            return self.pure_loads[value].inputs() if value in self.pure_loads else value.args

        for _ in walk(inputs, self._visited, operands):
            pass
