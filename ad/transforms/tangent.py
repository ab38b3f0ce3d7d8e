"""Forward mode as an IR transform: the kernel, with a tangent carried beside each active value."""

from __future__ import annotations

import functools
import operator
from dataclasses import replace

from undertow.kernels.extend import (
    Access,
    ArrayVar,
    Carry,
    Function,
    Loop,
    Statement,
    Value,
    cast,
    remove_dead_code,
    schedule,
)

from .activity import Activity
from .partials import linear_maps


def with_tangents(function: Function, active: Activity, slots: int) -> Function:
    """Return a kernel that does the original's work and also computes tangents.

    The original has `slots` arrays, and their tangents are in as many slots after those.
    """
    dot: dict[Value, Value] = {}

    def shadow(array: ArrayVar) -> ArrayVar:
        slot, group = array.slot + slots, array.group + slots
        return replace(array, slot=slot, group=group, name=f"d_{array.name}")

    def tangent(value: Value) -> Value:
        return dot.get(value, cast(0, value.type))

    def block(statements: list[Statement], depth: int, results: list[Value]) -> list[Statement]:
        body: list[Statement] = []
        for step in schedule(statements, depth, results):
            if isinstance(step, Value):
                if step in active:
                    terms = [
                        times(dot[x])
                        for x, times in linear_maps(step, is_differentiable=True)
                        if x in dot
                    ]
                    dot[step] = cast(
                        functools.reduce(operator.add, terms) if terms else 0, step.type
                    )
                continue
            body.append(loop(step) if isinstance(step, Loop) else step)
            if isinstance(step, Access) and step.array.group in active.groups:
                if not step.writes:
                    dot[step.value] = Value("load", step.value.type, depth=depth)
                body.append(replace(step, array=shadow(step.array), value=tangent(step.value)))
        return body

    def loop(primal: Loop) -> Loop:
        pairs = [
            (carry, Carry.starting_at(tangent(carry.initial), primal.depth))
            for carry in primal.carries
            if carry.current in active
        ]
        for carry, tangent_carry in pairs:
            dot[carry.current], dot[carry.final] = tangent_carry.current, tangent_carry.final
        body = block(primal.body, primal.depth, primal.results())
        for carry, tangent_carry in pairs:
            tangent_carry.next = tangent(carry.next)
        return replace(
            primal,
            body=body,
            carries=[*primal.carries, *(tangent_carry for _, tangent_carry in pairs)],
        )

    return remove_dead_code(replace(function, body=block(function.body, 0, [])))
