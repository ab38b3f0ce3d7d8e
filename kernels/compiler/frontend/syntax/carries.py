"""Variables are merged where paths of control meet, as by the phi nodes of SSA form.

After a branch, a variable becomes a `select` between its two values. In a run-time loop, a variable
that the body assigns becomes a `Carry`.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import TypeAlias

from undertow.kernels.compiler.frontend.builder import Builder
from undertow.kernels.compiler.frontend.symbols import (
    ArrayRef,
    Choice,
    Poison,
    Symbol,
    assigned_flag,
    describe_symbol,
    is_number,
    is_same_symbol,
    map_pairs,
    select_symbol,
)
from undertow.kernels.compiler.ir.nodes import Carry, Loop, Statement
from undertow.kernels.compiler.ir.values import Value, as_value, cast

#: The symbol that each variable of a scope holds, by name.
Variables: TypeAlias = dict[str, Symbol]


def assigned_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names of the variables that this code assigns in its own scope."""
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif not isinstance(node, ast.Lambda | ast.comprehension):
            if isinstance(node, ast.MatchAs | ast.MatchStar) and node.name:
                names.add(node.name)
            names |= assigned_names(ast.iter_child_nodes(node))
    return names


def _is_flag(name: str) -> bool:
    return name.endswith(assigned_flag(""))


def merge_variables(condition: Value, if_true: Variables, if_false: Variables) -> Variables:
    """Return the variables after a branch on `condition`, given those at the end of each side.

    A variable that only one side assigns gets a flag, so that reading it is checked at run time.
    """
    merged: Variables = {}
    for name in {**if_true, **if_false}:
        if _is_flag(name):
            continue
        sides = [side[name] for side in (if_true, if_false) if name in side]
        merged[name] = select_symbol(condition, sides[0], sides[-1])
        flags = [side.get(assigned_flag(name), name in side) for side in (if_true, if_false)]
        if (flag := select_symbol(condition, *flags)) is not True:
            merged[assigned_flag(name)] = flag
    return merged


def _loop_variables(variables: Variables, names: set[str]) -> list[str]:
    """Return those of `variables` that are in `names`, and their flags, in a repeatable order."""
    return [name for name in variables if name.removesuffix(assigned_flag("")) in names]


def add_carries(
    loop: Loop, entry: Variables, names: set[str]
) -> tuple[Variables, Callable[[Builder, Variables], Variables]]:
    """Make `loop` carry the numbers in those variables of `entry` that are in `names`.

    Returns the variables at the start of an iteration, and a function to call once the body has
    been traced. That function takes the variables at the end of an iteration, completes the
    carries, and returns the variables after the loop.
    """
    carries: dict[Value, Carry] = {}

    def carry(symbol: Symbol, _: Symbol) -> Symbol:
        if not is_number(symbol):
            return symbol
        new = Carry.starting_at(as_value(symbol), loop.depth)
        carries[new.current] = new
        return new.current

    changing = _loop_variables(entry, names)
    inside = entry | {name: map_pairs(entry[name], entry[name], carry) for name in changing}
    start = dict(inside)

    def finish(builder: Builder, end: Variables) -> Variables:
        def close(current: Symbol, symbol: Symbol) -> Symbol:
            if not isinstance(current, Value):
                return current
            carry = carries[current]
            carry.next = cast(builder.to_number(symbol), current.type)
            loop.carries.append(carry)
            return carry.initial if carry.next is current else carry.final

        return entry | {
            name: map_pairs(start[name], end.get(name, True), close) for name in changing
        }

    return inside, finish


def _converts_to_number(symbol: Symbol) -> bool:
    if isinstance(symbol, Choice):
        return _converts_to_number(symbol.if_true) and _converts_to_number(symbol.if_false)
    return is_number(symbol) or (isinstance(symbol, ArrayRef) and not symbol.kind.ndim)


def widen_entry(
    builder: Builder,
    entry: Variables,
    end: Variables,
    names: set[str],
    before_loop: tuple[list[Statement], Value],
) -> Variables | None:
    """Return entry variables with types wide enough for the values at the `end` of an iteration.

    For example, `total = 0` before a loop must become a float if the body adds floats to it.
    Returns None if `entry` needs no change. `before_loop` holds the block and the path condition
    outside the loop, where a 0-d array that starts a carry is loaded.
    """
    wider, changed = dict(entry), False

    def number_before_loop(symbol: Symbol) -> Value:
        inside = builder.block, builder.path_condition
        builder.block, builder.path_condition = before_loop
        builder.depth -= 1
        value = builder.to_number(symbol)
        builder.depth += 1
        builder.block, builder.path_condition = inside
        return value

    def placeholder(symbol: Symbol, _: Symbol) -> Symbol:
        return cast(0, as_value(symbol).type) if is_number(symbol) else None

    def widen(before: Symbol, after: Symbol) -> Symbol:
        nonlocal changed
        if isinstance(before, Poison) or (is_same_symbol(before, after) and not is_number(before)):
            return before
        if not (_converts_to_number(before) and _converts_to_number(after)):
            changed = True
            return Poison(
                f"`{name}` is set to {describe_symbol(after)} in a run-time loop, which can "
                "carry only numbers; give it a number before the loop, or use it only in the same "
                "iteration"
            )
        value = number_before_loop(before)
        type = max(value.type, builder.to_number(after).type)
        changed |= type is not value.type or not is_number(before)
        return cast(value, type)

    for name in _loop_variables(end, names):
        if name in entry:
            wider[name] = map_pairs(entry[name], end[name], widen)
        elif not _is_flag(name):
            changed = True
            wider[name] = map_pairs(end[name], end[name], placeholder)
            wider[assigned_flag(name)] = False
    return wider if changed else None
