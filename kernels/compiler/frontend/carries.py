"""Variables where paths meet: after a branch, and around a run-time loop."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from undertow.kernels.compiler.ir.nodes import Carry, Loop, Statement
from undertow.kernels.compiler.ir.values import Value, as_value, cast

from .builder import Builder
from .symbols import (
    ArrayRef,
    Choice,
    Unusable,
    assigned_flag,
    choose,
    combine,
    describe,
    identical,
    is_number,
)

Variables: TypeAlias = dict[str, Any]


def names_stored(nodes: Iterable[ast.AST]) -> set[str]:
    """The variables that this code assigns in its own scope."""
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif not isinstance(node, ast.Lambda | ast.comprehension):
            names |= names_stored(ast.iter_child_nodes(node))
    return names


def _is_flag(name: str) -> bool:
    return name.endswith(assigned_flag(""))


def merge(condition: Value, if_true: Variables, if_false: Variables) -> Variables:
    merged: Variables = {}
    for name in {**if_true, **if_false}:
        if _is_flag(name):
            continue
        sides = [side[name] for side in (if_true, if_false) if name in side]
        merged[name] = choose(condition, sides[0], sides[-1])
        flags = [side.get(assigned_flag(name), name in side) for side in (if_true, if_false)]
        if (flag := choose(condition, *flags)) is not True:
            merged[assigned_flag(name)] = flag
    return merged


def _with_flags(variables: Variables, names: set[str]) -> list[str]:
    """Which of `variables` a loop that assigns `names` can change, in a repeatable order."""
    return [name for name in variables if name.removesuffix(assigned_flag("")) in names]


def carried(
    loop: Loop, entry: Variables, names: set[str]
) -> tuple[Variables, Callable[[Builder, Variables], Variables]]:
    """Make `loop` carry the numbers in these variables.

    Returns the variables as an iteration finds them, and a function that takes them as an
    iteration leaves them and gives them as they are after the loop.
    """
    carries: dict[Value, Carry] = {}

    def carry(symbol: Any, _: Any) -> Any:
        if not is_number(symbol):
            return symbol
        new = Carry.starting_at(as_value(symbol), loop.depth)
        carries[new.current] = new
        return new.current

    changing = _with_flags(entry, names)
    inside = entry | {name: combine(entry[name], entry[name], carry) for name in changing}
    start = dict(inside)

    def finish(builder: Builder, end: Variables) -> Variables:
        def close(current: Any, symbol: Any) -> Any:
            if not isinstance(current, Value):
                return current
            carry = carries[current]
            carry.next = cast(builder.number(symbol), current.type)
            loop.carries.append(carry)
            return carry.initial if carry.next is current else carry.final

        return entry | {name: combine(start[name], end.get(name, True), close) for name in changing}

    return inside, finish


def _reads_as_number(symbol: Any) -> bool:
    if isinstance(symbol, Choice):
        return _reads_as_number(symbol.if_true) and _reads_as_number(symbol.if_false)
    return is_number(symbol) or (isinstance(symbol, ArrayRef) and not symbol.kind.ndim)


def widened(
    builder: Builder,
    entry: Variables,
    end: Variables,
    names: set[str],
    before_loop: tuple[list[Statement], Value],
) -> Variables | None:
    """Entry variables that can hold what an iteration leaves, or None if these already can."""
    wider, changed = dict(entry), False

    def number_before_loop(symbol: Any) -> Value:
        inside = builder.block, builder.live
        builder.block, builder.live = before_loop
        builder.depth -= 1
        value = builder.number(symbol)
        builder.depth += 1
        builder.block, builder.live = inside
        return value

    def placeholder(symbol: Any, _: Any) -> Any:
        return cast(0, as_value(symbol).type) if is_number(symbol) else None

    def widen(before: Any, after: Any) -> Any:
        nonlocal changed
        if isinstance(before, Unusable) or (identical(before, after) and not is_number(before)):
            return before
        if not (_reads_as_number(before) and _reads_as_number(after)):
            changed = True
            return Unusable(
                f"`{name}` is set to {describe(after)} in a run-time loop, which can carry only "
                "numbers; give it a number before the loop, or use it only in the same iteration"
            )
        value = number_before_loop(before)
        type = max(value.type, builder.number(after).type)
        changed |= type is not value.type or not is_number(before)
        return cast(value, type)

    for name in _with_flags(end, names):
        if name in entry:
            wider[name] = combine(entry[name], end[name], widen)
        elif not _is_flag(name):
            changed = True
            wider[name] = combine(end[name], end[name], placeholder)
            wider[assigned_flag(name)] = False
    return wider if changed else None
