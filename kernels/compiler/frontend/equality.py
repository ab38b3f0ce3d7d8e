"""`==`, `is` and `in` between symbols. What cannot be decided as Python would is refused."""

from __future__ import annotations

import ast
import operator
from enum import Enum
from typing import Any

from undertow.kernels.compiler.ir.values import Value

from .builder import Builder
from .library import STRUCTURAL, call_numeric, members
from .symbols import (
    ArrayRef,
    Choice,
    Range,
    Record,
    Refusal,
    Unusable,
    describe,
    identical,
    is_number,
    plain,
)


def compare(b: Builder, op: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(left, Choice | Unusable):
        return b.for_each_choice(left, lambda one: compare(b, op, one, right))
    if isinstance(right, Choice | Unusable):
        return b.for_each_choice(right, lambda one: compare(b, op, left, one))
    if isinstance(op, ast.Is | ast.IsNot):
        holds = _same(b, left, right)
    elif isinstance(op, ast.In | ast.NotIn):
        holds = _contains(b, right, left)
    else:
        holds = _equal(b, left, right)
    return plain(~b.truth(holds)) if isinstance(op, ast.IsNot | ast.NotIn | ast.NotEq) else holds


def _contains(b: Builder, container: Any, item: Any) -> Any:
    if isinstance(container, str) and isinstance(item, str):
        return item in container
    items = sorted(container, key=repr) if isinstance(container, frozenset) else members(container)
    return STRUCTURAL[any](b, [compare(b, ast.Eq(), item, member) for member in items])


def _same(b: Builder, left: Any, right: Any) -> Any:
    # A flag or an enum member that was chosen at run time is just its number by now.
    for value, constant in ((left, right), (right, left)):
        if isinstance(value, Value) and isinstance(constant, int):
            return _equal(b, value, constant)
    unknown = Value | ArrayRef | Record
    if isinstance(left, unknown) and isinstance(right, unknown) and left is not right:
        raise Refusal("`is` cannot compare two arguments in a kernel; use `==` or `isinstance`")
    return identical(left, right)


def _equal(b: Builder, left: Any, right: Any) -> Any:
    if all(is_number(x) or isinstance(x, ArrayRef) for x in (left, right)):
        return call_numeric(b, operator.eq, left, right)
    if any(isinstance(left, cls) and isinstance(right, cls) for cls in (tuple, list)):
        pairs = [compare(b, ast.Eq(), *pair) for pair in zip(left, right, strict=False)]
        return len(left) == len(right) and STRUCTURAL[all](b, pairs)
    if any(isinstance(x, str | Enum | type | tuple | list | None) for x in (left, right)):
        return bool(left == right)
    if any(isinstance(x, Value | ArrayRef | Record | Range | dict) for x in (left, right)):
        raise Refusal(
            f"a kernel cannot compare {describe(left)} with {describe(right)}; compare their "
            "members, or use `isinstance`"
        )
    return bool(left == right)
