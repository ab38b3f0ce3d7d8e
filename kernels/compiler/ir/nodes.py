"""Statements are the part of the IR that has an order: memory accesses, checks and loops.

A `Function` says what one work item of a kernel does. Its body is a list of statements, whose
operands are the pure expressions of `values`. Every value is assigned once (SSA form).

The IR has no branches. Both sides of an `if` are computed, variables are merged by `select`, and
each statement has a guard: a boolean value that says whether it takes effect. This is known as
if-conversion, or predication. Such code vectorises directly, and loops are the only control flow
that a derivative has to reverse.

For example, the kernel::

    def positive_difference(out, a):
        i = index()
        d = a[i + 1] - a[i]
        if d > 0:
            out[i] = d

has a body of three `Access` statements::

    kind     array   index        value      guard
    load     a       (item + 1,)  v0         TRUE
    load     a       (item,)      v1         TRUE
    store    out     (item,)      v0 - v1    0 < v0 - v1

Here `item`, `v0` and `v1` are leaves. The subtraction is not a statement but one `Value`, which the
store uses twice. `schedule` puts such operations in order among the statements when a back end or a
derivative transform needs straight-line code.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from undertow.kernels.core.errors import Location

from .values import TRUE, Type, Value, walk

#: The `(group, is_shadow)` of an array. Arrays can share cells only if these are equal.
Memory: TypeAlias = tuple[int, bool]


@dataclass(frozen=True)
class ArrayVar:
    """An array parameter of a function.

    Attributes
    ----------
    slot : int
        Its position among the arrays of a launch.
    name : str
        Its name in the kernel's source, for error messages.
    dtype : numpy.dtype
        The type of its elements in memory.
    type : Type
        The type of a value that is loaded from it.
    ndim : int
        The number of axes.
    group : int
        Its alias group. Arrays that overlap in memory are in the same group.
    is_shadow : bool
        Whether this is the shadow of the array in `slot`: a second array with the same layout,
        which holds the tangent or the cotangent in a derivative kernel.
    """

    slot: int
    name: str
    dtype: np.dtype[Any]
    type: Type
    ndim: int
    group: int
    is_shadow: bool = False

    @property
    def memory(self) -> Memory:
        """The key that this array has in common with every array that it may overlap."""
        return self.group, self.is_shadow

    @property
    def shadow(self) -> ArrayVar:
        """The variable for this array's shadow."""
        return replace(self, is_shadow=True)


@dataclass(eq=False)
class Access:
    """A load from, a store to, or an atomic addition to one cell of an array.

    It takes effect only where `guard` is true. A store or an addition writes `value`. A load
    defines `value`, which is arbitrary where the guard is false.
    """

    kind: Literal["load", "store", "add"]
    array: ArrayVar
    index: tuple[Value, ...]
    value: Value
    guard: Value
    location: Location

    @property
    def writes(self) -> bool:
        """Whether this is a store or an addition."""
        return self.kind != "load"

    def inputs(self) -> list[Value]:
        """Return the values that this statement uses."""
        return [self.guard, *self.index, *([self.value] if self.writes else [])]


@dataclass(eq=False)
class Check:
    """A run-time check, which fails the launch where `failed` is true, as Python would raise."""

    failed: Value
    message: str
    location: Location

    def inputs(self) -> list[Value]:
        """Return the values that this statement uses."""
        return [self.failed]


@dataclass(eq=False)
class Carry:
    """A loop-carried variable, like the carry of `jax.lax.scan`.

    Inside the loop it is the leaf `current`, which is `initial` in the first iteration and the
    previous iteration's `next` in the others. After the loop it is the leaf `final`.
    """

    initial: Value
    current: Value
    next: Value
    final: Value

    @staticmethod
    def starting_at(initial: Value, depth: int) -> Carry:
        """Make a carry for a loop whose body is at `depth`. It is constant until `next` is set."""
        current = Value("carried", initial.type, depth=depth)
        return Carry(initial, current, current, Value("final", initial.type, depth=depth - 1))


@dataclass(eq=False)
class Loop:
    """A loop over a range of integers, which may stop early.

    In Python it would read::

        if guard:
            for counter in range(start, stop, step):
                body
                if not proceed:
                    break

    A `while` loop is one whose `stop` is the largest integer.
    """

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
        """The number of loops around the body, including this one."""
        return self.counter.depth

    def header(self) -> list[Value]:
        """Return the values that are needed before the first iteration."""
        return [self.guard, self.start, self.stop, self.step, *(c.initial for c in self.carries)]

    def results(self) -> list[Value]:
        """Return the values that each iteration computes for the next."""
        return [self.proceed, *(carry.next for carry in self.carries)]

    def inputs(self) -> list[Value]:
        """Return the values that the loop and all the statements in it use."""
        inside = [value for statement in self.body for value in statement.inputs()]
        return [*self.header(), *inside, *self.results()]


@dataclass(eq=False)
class Push:
    """A statement that saves `value` on the work item's stack, for an adjoint's reverse sweep."""

    value: Value

    def inputs(self) -> list[Value]:
        """Return the values that this statement uses."""
        return [self.value]


@dataclass(eq=False)
class Pop:
    """A statement that defines `value` by taking what `push` saved last off the stack."""

    value: Value
    push: Push

    def inputs(self) -> list[Value]:
        """Return an empty list, because a pop uses no values."""
        return []


Statement: TypeAlias = Access | Check | Loop | Push | Pop


@dataclass(eq=False)
class Function:
    """The IR of a kernel, which says what one work item does.

    Attributes
    ----------
    name : str
        The kernel's name, for error messages.
    items : tuple of Value
        The leaves for the work item's index on each axis of the range.
    linear : Value
        The leaf for the work item's linear index.
    scalars : list of Value
        The leaves for the numbers that a launch passes, in order.
    body : list of Statement
        The statements, in order.
    trusted : bool
        Whether the function only repeats the accesses of a launch that has already been checked,
        as an adjoint does, so that it needs no checks of its own.
    location : Location, optional
        Where the kernel is defined.
    """

    name: str
    items: tuple[Value, ...]
    linear: Value
    scalars: list[Value]
    body: list[Statement]
    trusted: bool = False
    location: Location | None = None

    def accesses(self) -> list[Access]:
        """Return every access in program order, including those in loops."""
        return [s for s, _ in nested(self.body) if isinstance(s, Access)]

    def arrays(self) -> list[ArrayVar]:
        """Return the arrays that the body accesses, in the order that a launch passes them."""
        touched = {access.array for access in self.accesses()}
        return sorted(touched, key=lambda array: (array.is_shadow, array.slot))

    def values(self) -> list[Value]:
        """Return every value that the body uses, each after its operands."""
        return list(walk(value for statement in self.body for value in statement.inputs()))

    def extents(self) -> list[Value]:
        """Return the leaves for the array sizes that the body uses."""
        return [value for value in self.values() if value.op == "extent"]

    def written_memory(self) -> set[Memory]:
        """Return the `memory` of every array that the body stores to or adds to."""
        return {access.array.memory for access in self.accesses() if access.writes}


def nested(
    block: list[Statement], loops: tuple[Loop, ...] = ()
) -> Iterator[tuple[Statement, tuple[Loop, ...]]]:
    """Yield every statement at any depth, with the loops around it, outermost first."""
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
    """Return the statements of a block, each after the operations at `depth` that it needs.

    The operations that `results` need come last. If the memory that the function writes is given as
    `written`, each load from other memory is deferred until its first use, which keeps fewer values
    in registers.
    """
    deferred = {
        s.value: s
        for s in block
        if isinstance(s, Access) and written is not None and s.array.memory not in written
    }
    order: list[Statement | Value] = []
    seen: set[Value] = set()

    def inputs(value: Value) -> Iterable[Value]:
        if value in deferred:
            return deferred[value].inputs()
        return value.args if value.depth >= depth else ()

    def emit(values: Iterable[Value]) -> None:
        for value in walk(values, seen, inputs):
            if value in deferred:
                order.append(deferred[value])
            elif value.args and value.depth == depth:
                order.append(value)

    for statement in block:
        if not (isinstance(statement, Access) and deferred.get(statement.value) is statement):
            emit(statement.inputs())
            order.append(statement)
    emit(results)
    return order
