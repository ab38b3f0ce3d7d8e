"""The operators `==`, `is` and `in`, and their negations, compare symbols of any kind.

A comparison that cannot be given Python's meaning is an error.
"""

from __future__ import annotations

import ast
import operator
from enum import Enum

from undertow.kernels.compiler.frontend.builder import Builder
from undertow.kernels.compiler.frontend.library import STRUCTURAL_RULES, call_numeric, elements
from undertow.kernels.compiler.frontend.symbols import (
    ArrayRef,
    Choice,
    LocalList,
    Poison,
    Record,
    RuntimeRange,
    Symbol,
    TraceError,
    describe_symbol,
    is_number,
    is_same_symbol,
    unwrap_constant,
)
from undertow.kernels.compiler.ir.values import Value


def compare(builder: Builder, op: ast.cmpop, left: Symbol, right: Symbol) -> Symbol:
    """Return the result of a comparison, as a Python bool or a run-time value."""
    if isinstance(left, Choice | Poison):
        return builder.map_choices(left, lambda one: compare(builder, op, one, right))
    if isinstance(right, Choice | Poison):
        return builder.map_choices(right, lambda one: compare(builder, op, left, one))
    if isinstance(op, ast.Is | ast.IsNot):
        result = _is(builder, left, right)
    elif isinstance(op, ast.In | ast.NotIn):
        result = _contains(builder, right, left)
    else:
        result = _equal(builder, left, right)
    return (
        unwrap_constant(~builder.to_bool(result))
        if isinstance(op, ast.IsNot | ast.NotIn | ast.NotEq)
        else result
    )


def _contains(builder: Builder, container: Symbol, item: Symbol) -> Symbol:
    if isinstance(container, str) and isinstance(item, str):
        return item in container
    items = sorted(container, key=repr) if isinstance(container, frozenset) else elements(container)
    return STRUCTURAL_RULES[any](
        builder, [compare(builder, ast.Eq(), item, member) for member in items]
    )


def _is(builder: Builder, left: Symbol, right: Symbol) -> Symbol:
    # A bool or an integer enum member that was chosen at run time is represented by its number.
    for value, constant in ((left, right), (right, left)):
        if isinstance(value, Value) and isinstance(constant, int):
            return _equal(builder, value, constant)
    unknown = Value | ArrayRef | Record
    if isinstance(left, unknown) and isinstance(right, unknown) and left is not right:
        raise TraceError("`is` cannot compare two arguments in a kernel; use `==` or `isinstance`")
    are_two_lists = isinstance(left, list) and isinstance(right, list) and left is not right
    if are_two_lists and any(isinstance(x, LocalList) and x.is_copied for x in (left, right)):
        raise TraceError("`is` cannot compare a list that a branch or a loop has passed on")
    return is_same_symbol(left, right)


def _equal(builder: Builder, left: Symbol, right: Symbol) -> Symbol:
    if all(is_number(x) or isinstance(x, ArrayRef) for x in (left, right)):
        return call_numeric(builder, operator.eq, left, right)
    if any(isinstance(left, cls) and isinstance(right, cls) for cls in (tuple, list)):
        pairs = [compare(builder, ast.Eq(), *pair) for pair in zip(left, right, strict=False)]
        return len(left) == len(right) and STRUCTURAL_RULES[all](builder, pairs)
    if any(isinstance(x, str | Enum | type | tuple | list | None) for x in (left, right)):
        return bool(left == right)
    if any(isinstance(x, Value | ArrayRef | Record | RuntimeRange | dict) for x in (left, right)):
        raise TraceError(
            f"a kernel cannot compare {describe_symbol(left)} with {describe_symbol(right)}; "
            "compare their members, or use `isinstance`"
        )
    return bool(left == right)
