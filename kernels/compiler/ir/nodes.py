"""The statements of a kernel: memory accesses, run-time checks and loops, in order.

There are no branches. Both sides of an `if` are computed, values are merged by `select`, and
each statement has a guard that says whether it takes effect. That form vectorises as it stands,
and leaves loops as the only control flow that a derivative has to reverse.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from undertow.kernels.core.errors import Location

from .values import TRUE, Type, Value, walk

Memory: TypeAlias = tuple[int, bool]


@dataclass(frozen=True)
class ArrayVar:
    """An array parameter. `slot` is its place among the arrays of a launch."""

    slot: int
    name: str
    dtype: np.dtype[Any]
    type: Type
    ndim: int
    group: int  # arrays that overlap share a group
    is_shadow: bool = False  # a second array, laid out like the one in `slot`

    @property
    def memory(self) -> Memory:
        return self.group, self.is_shadow

    @property
    def shadow(self) -> ArrayVar:
        return replace(self, is_shadow=True)


@dataclass(eq=False)
class Access:
    """A load defines `value`, which is arbitrary where `guard` is false; the others write it."""

    kind: Literal["load", "store", "add"]
    array: ArrayVar
    index: tuple[Value, ...]
    value: Value
    guard: Value
    location: Location

    @property
    def writes(self) -> bool:
        return self.kind != "load"

    def inputs(self) -> list[Value]:
        return [self.guard, *self.index, *([self.value] if self.writes else [])]


@dataclass(eq=False)
class Check:
    """Fails the launch where `failed` is true, as Python would raise."""

    failed: Value
    message: str
    location: Location

    def inputs(self) -> list[Value]:
        return [self.failed]


@dataclass(eq=False)
class Carry:
    """A variable that a loop updates: `current` inside it, `final` after it."""

    initial: Value
    current: Value
    next: Value
    final: Value

    @staticmethod
    def starting_at(initial: Value, depth: int) -> Carry:
        """A carry for a loop whose body is at `depth`; it stays put until `next` is set."""
        current = Value("carried", initial.type, depth=depth)
        return Carry(initial, current, current, Value("final", initial.type, depth=depth - 1))


@dataclass(eq=False)
class Loop:
    """`if guard: for counter in range(start, stop, step): body; if not proceed: break`."""

    start: Value
    stop: Value
    step: Value
    guard: Value
    counter: Value
    carries: list[Carry] = field(default_factory=list)
    body: list[Statement] = field(default_factory=list)
    proceed: Value = TRUE

    @property
    def depth(self) -> int:
        """The depth of the body."""
        return self.counter.depth

    def header(self) -> list[Value]:
        return [self.guard, self.start, self.stop, self.step, *(c.initial for c in self.carries)]

    def results(self) -> list[Value]:
        """What each iteration computes for the next."""
        return [self.proceed, *(carry.next for carry in self.carries)]

    def inputs(self) -> list[Value]:
        inside = [value for statement in self.body for value in statement.inputs()]
        return [*self.header(), *inside, *self.results()]


@dataclass(eq=False)
class Push:
    """Saves `value` on the work item's stack."""

    value: Value

    def inputs(self) -> list[Value]:
        return [self.value]


@dataclass(eq=False)
class Pop:
    """Defines `value` as what `push` saved last."""

    value: Value
    push: Push

    def inputs(self) -> list[Value]:
        return []


Statement: TypeAlias = Access | Check | Loop | Push | Pop


@dataclass(eq=False)
class Function:
    """What one work item does.

    Its leaves are `items` (the work item's index), `linear` (its place in the range), `scalars`
    (run-time numbers), and "extent" values, whose data is the (slot, axis) of an array.
    """

    name: str
    items: tuple[Value, ...]
    linear: Value
    scalars: list[Value]
    body: list[Statement]
    # True for code that only repeats the accesses of a launch that has already been checked.
    trusted: bool = False

    def accesses(self) -> list[Access]:
        return [s for s, _ in nested(self.body) if isinstance(s, Access)]

    def arrays(self) -> list[ArrayVar]:
        """The arrays that the body touches, in the order that a launch passes them."""
        touched = {access.array for access in self.accesses()}
        return sorted(touched, key=lambda array: (array.is_shadow, array.slot))

    def values(self) -> list[Value]:
        return list(walk(value for statement in self.body for value in statement.inputs()))

    def extents(self) -> list[Value]:
        return [value for value in self.values() if value.op == "extent"]

    def written_memory(self) -> set[Memory]:
        return {access.array.memory for access in self.accesses() if access.writes}


def nested(
    block: list[Statement], loops: tuple[Loop, ...] = ()
) -> Iterator[tuple[Statement, tuple[Loop, ...]]]:
    """Every statement at any depth, with the loops around it."""
    for statement in block:
        yield statement, loops
        if isinstance(statement, Loop):
            yield from nested(statement.body, (*loops, statement))


def schedule(
    block: list[Statement],
    depth: int,
    results: Iterable[Value] = (),
    written: set[Memory] | None = None,
) -> list[Statement | Value]:
    """The statements of a block, each after the operations at this depth that it needs.

    Given the memory that is `written`, loads from other memory wait for their first use, which
    keeps fewer values in registers.
    """
    waiting = {
        s.value: s
        for s in block
        if isinstance(s, Access) and written is not None and s.array.memory not in written
    }
    order: list[Statement | Value] = []
    seen: set[Value] = set()

    def inputs(value: Value) -> Iterable[Value]:
        if value in waiting:
            return waiting[value].inputs()
        return value.args if value.depth >= depth else ()

    def compute(values: Iterable[Value]) -> None:
        for value in walk(values, seen, inputs):
            if value in waiting:
                order.append(waiting[value])
            elif value.args and value.depth == depth:
                order.append(value)

    for statement in block:
        if not (isinstance(statement, Access) and waiting.get(statement.value) is statement):
            compute(statement.inputs())
            order.append(statement)
    compute(results)
    return order
