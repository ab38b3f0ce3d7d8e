"""Reverse mode as an IR transform.

The adjoint of a work item repeats as much of the item as it needs, then visits its statements
backwards. A load becomes an addition to the shadow; a store takes the shadow's value and zeroes it.
"""

from __future__ import annotations

from dataclasses import replace

from undertow.kernels.extend import (
    TRUE,
    Access,
    Carry,
    Check,
    Function,
    Loop,
    Pop,
    Push,
    Stage,
    Staging,
    Statement,
    Substitution,
    Type,
    Value,
    cast,
    last_in_range,
    remove_dead_code,
    schedule,
    select,
)

from .activity import Activity
from .partials import linear_maps


class _Cotangents(dict[Value, Value]):
    """The cotangent gathered so far for each primal value; a missing one is zero."""

    def add(self, value: Value, term: Value) -> None:
        """Add a term to the cotangent of a value."""
        term = cast(term, value.type)
        self[value] = self[value] + term if value in self else term

    def take(self, value: Value) -> Value:
        """Remove and return the cotangent of a value."""
        return self.pop(value, cast(0, value.type))


def adjoint(function: Function, activity: Activity) -> Function:
    """Return the adjoint kernel, which updates the shadows of the original's arrays.

    It expects the primal arrays as they were before the launch. It stores to a primal array only
    where the original reads back what it has stored.
    """
    transform = _AdjointBuilder(function, activity)
    forward = transform.forward(function.body)
    backward = transform.backward(forward, 0, [], _Cotangents())
    combined = replace(
        function, name=f"adjoint of {function.name}", body=forward + backward, trusted=True
    )
    return remove_dead_code(combined, keep_primal_writes=False)


def staged_adjoint(staging: Staging, activity: Activity) -> list[Stage]:
    """Return the stages of the adjoint of a kernel that is split into stages.

    The early stages come first, to recompute what the adjoints read. The adjoint of each stage
    follows, in reverse order.
    """
    groups, backward = frozenset(activity.groups), list[Stage]()
    for stage in staging.stages:
        inside = Activity(stage.function, groups)
        groups = frozenset(inside.groups)
        backward.insert(0, replace(stage, function=adjoint(stage.function, inside), trails=True))
    stages = backward
    for stage in reversed(staging.stages[:-1]):
        wanted = {array for later in stages for array in later.function.arrays()}
        body = [a for a in stage.function.accesses() if not a.writes or a.array in wanted]
        needed = remove_dead_code(replace(stage.function, body=[*body], trusted=True))
        stages = [replace(stage, function=needed), *stages]
    return [stage for stage in stages if stage.function.body]


class _AdjointBuilder:
    """The builder of the forward and backward sweeps of one kernel."""

    def __init__(self, function: Function, activity: Activity) -> None:
        self._active = activity
        self._written = function.written_memory()
        # Maps a primal value inside a loop to its recomputed or popped copy in the backward sweep.
        self._primal = Substitution()
        self._trips: dict[Loop, Value] = {}

    def forward(self, block: list[Statement]) -> list[Statement]:
        """Copy a block without its checks, and count the iterations of loops that can end early."""
        copy: list[Statement] = []
        for statement in block:
            if isinstance(statement, Loop):
                loop = replace(
                    statement, body=self.forward(statement.body), carries=[*statement.carries]
                )
                if loop.proceed is not TRUE:
                    count = Carry.starting_at(cast(0, Type.INT), loop.depth)
                    count.next = count.current + 1
                    loop.carries.append(count)
                    self._trips[loop] = count.final
                copy.append(loop)
            elif not isinstance(statement, Check):
                copy.append(statement)
        return copy

    def backward(
        self, block: list[Statement], depth: int, results: list[Value], cotangents: _Cotangents
    ) -> list[Statement]:
        """Return the statements that propagate cotangents backward through a block."""
        body: list[Statement] = []
        for step in reversed(schedule(block, depth, results)):
            if isinstance(step, Value) and step in cotangents:
                self._operation(step, cotangents)
            elif isinstance(step, Access) and step.array.group in self._active.groups:
                body += self._access(step, depth, cotangents)
            elif isinstance(step, Loop):
                body.append(self._loop(step, cotangents))
        return body

    def _operation(self, value: Value, cotangents: _Cotangents) -> None:
        # The partials are built from the primal operands, and the recomputed ones are substituted.
        cotangent = cotangents.take(value)
        for operand, times_partial in linear_maps(value):
            if operand in self._active:
                cotangents.add(operand, self._primal(times_partial(cotangent)))

    def _access(self, access: Access, depth: int, cotangents: _Cotangents) -> list[Statement]:
        index, guard = tuple(map(self._primal, access.index)), self._primal(access.guard)
        shadow = replace(access, array=access.array.shadow, index=index, guard=guard)
        if not access.writes:
            return (
                [replace(shadow, kind="add", value=cotangents.take(access.value))]
                if access.value in cotangents
                else []
            )
        seed = Value("load", access.value.type, depth=depth)
        if access.value in self._active:
            cotangents.add(access.value, select(guard, seed, 0))
        zeroing = [replace(shadow, value=cast(0, seed.type))] if access.kind == "store" else []
        return [replace(shadow, kind="load", value=seed), *zeroing]

    def _loop(self, loop: Loop, outer: _Cotangents) -> Loop:
        if loop in self._trips:
            last = loop.start + (self._trips[loop] - 1) * loop.step
        else:
            last = last_in_range(loop.start, loop.stop, loop.step)
        bounds = map(self._primal, (last, loop.start - loop.step, -loop.step, loop.guard))
        start, stop, step, guard = bounds
        reverse = Loop(start, stop, step, guard, Value("counter", Type.INT, depth=loop.depth))
        self._primal[loop.counter] = reverse.counter
        pushes = self._restore_values(loop, reverse)

        cotangents = _Cotangents()
        active = [carry for carry in loop.carries if carry.current in self._active]
        reverse.carries = [Carry.starting_at(outer.take(c.final), loop.depth) for c in active]
        for carry, cotangent in zip(active, reverse.carries, strict=True):
            if carry.next in self._active:
                cotangents.add(carry.next, cotangent.current)
        reverse.body += self.backward(loop.body, loop.depth, loop.results(), cotangents)
        loop.body += pushes
        for carry, cotangent in zip(active, reverse.carries, strict=True):
            cotangent.next = cotangents.take(carry.current)
            if carry.initial in self._active:
                outer.add(carry.initial, cotangent.final)
        # What is left belongs to values from outside the loop, and is summed over its iterations.
        for value, term in cotangents.items():
            total = Carry.starting_at(cast(0, value.type), loop.depth)
            total.next = total.current + term
            reverse.carries.append(total)
            outer.add(value, total.final)
        return reverse

    def _restore_values(self, loop: Loop, reverse: Loop) -> list[Push]:
        """Make each reverse iteration start with the loaded and carried values of the forward one.

        Memory that the kernel never writes is read again. The rest goes through the stack, and
        dead-code removal later drops whatever no derivative needs.
        """
        loads = [s for s in loop.body if isinstance(s, Access) and not s.writes]
        stacked = [carry.current for carry in loop.carries]
        stacked += [c.final for s in loop.body if isinstance(s, Loop) for c in s.carries]
        stacked += [load.value for load in loads if load.array.memory in self._written]
        pushes = [Push(value) for value in stacked]
        for push in reversed(pushes):
            popped = self._primal[push.value] = Value("popped", push.value.type, depth=loop.depth)
            reverse.body.append(Pop(popped, push))
        for load in loads:
            if load.array.memory not in self._written:
                index, guard = tuple(map(self._primal, load.index)), self._primal(load.guard)
                again = self._primal[load.value] = Value("load", load.value.type, depth=loop.depth)
                reverse.body.append(replace(load, index=index, guard=guard, value=again))
        return pushes
