"""What a name can stand for while a kernel is read.

A symbol is a run-time `Value`, one of the classes here, a tuple, list or dict of symbols, or any
other Python object, which is then a compile-time constant.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from undertow.kernels.compiler.ir.values import Type, Value, as_value, select
from undertow.kernels.core import structs
from undertow.kernels.core.layout import ArrayKind


class Refusal(Exception):
    """Something that a kernel may not do. The tracer adds the line that it was reading."""


@dataclass(frozen=True)
class ArrayRef:
    """An array argument, with the indices that `a[j]` has fixed on the way to `a[j][i]`."""

    leaf: int
    kind: ArrayKind
    name: str
    prefix: tuple[Value, ...] = ()


@dataclass(eq=False)
class Record:
    """A dataclass instance, or a fieldless scheme object."""

    cls: type
    fields: dict[str, Any]


@dataclass(eq=False)
class Scope:
    """The variables of one function call."""

    variables: dict[str, Any]
    local_names: frozenset[str] = frozenset()
    parent: Scope | None = None
    is_comprehension: bool = False


@dataclass(eq=False)
class Helper:
    """A Python function, to be inlined where it is called."""

    name: str
    file: str
    definition: Callable[[], ast.FunctionDef | ast.Lambda]
    namespace: dict[str, Any]
    enclosing: Scope
    defaults: tuple[Any, ...] = ()
    keyword_defaults: dict[str, Any] = field(default_factory=dict)
    identity: Any = None  # the same for two symbols of one function that captures nothing

    def __eq__(self, other: object) -> bool:
        same = isinstance(other, Helper) and self.identity == other.identity
        return self is other or (same and self.identity is not None)


@dataclass(eq=False)
class Bound:
    """A method or a partial application."""

    function: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any]


@dataclass(frozen=True)
class Range:
    """A `range` with run-time bounds."""

    start: Value
    stop: Value
    step: Value


@dataclass(eq=False)
class Choice:
    """One of two things that are not numbers, such as arrays, picked at run time."""

    condition: Value
    if_true: Any
    if_false: Any


@dataclass(frozen=True)
class Unusable:
    """Stands where there is no value. It is an error only if it is used."""

    reason: str


def assigned_flag(name: str) -> str:
    """The hidden variable that says whether `name` has a value, where only some paths set it."""
    return f"{name}?"


def is_number(symbol: Any) -> bool:
    return isinstance(symbol, Value | int | float)


def plain(value: Value) -> Any:
    """A constant as the Python number that it is; any other value unchanged."""
    return value.data if value.is_constant and value.type <= Type.WEAK else value


def describe(symbol: Any) -> str:
    """A few words for a message."""
    if isinstance(symbol, ArrayRef):
        return f"the array `{symbol.name}`"
    if is_number(symbol):
        return "a number"
    if isinstance(symbol, Helper | Bound):
        return "a function"
    if isinstance(symbol, Choice):
        return f"{describe(symbol.if_true)} or {describe(symbol.if_false)}"
    cls = symbol.cls if isinstance(symbol, Record) else type(symbol)
    return "None" if symbol is None else f"a `{cls.__name__}`"


def combine(a: Any, b: Any, leaves: Callable[[Any, Any], Any]) -> Any:
    """Apply `leaves` to the matching parts of two symbols, as far down as they are alike."""
    if isinstance(a, Record) and isinstance(b, Record) and a.cls is b.cls:
        fields = combine(a.fields, b.fields, leaves)
        return replace(a, fields=fields) if isinstance(fields, dict) else leaves(a, b)
    if type(a) is type(b) and isinstance(a, tuple | list | dict):
        (names, first), (other_names, second) = _members(a), _members(b)
        if names == other_names:
            pairs = zip(first, second, strict=True)
            return structs.rebuilt(a, names, [combine(x, y, leaves) for x, y in pairs])
    return leaves(a, b)


def _members(container: Any) -> tuple[tuple[Any, ...], Any]:
    return structs.parts(container) or ((), ())


def identical(a: Any, b: Any) -> bool:
    comparable = type(a) is type(b) and isinstance(a, str | ArrayRef | Helper | range)
    return a is b or (comparable and a == b)


def choose(condition: Value, if_true: Any, if_false: Any) -> Any:
    """The symbol for `if_true if condition else if_false`."""

    def pick(a: Any, b: Any) -> Any:
        if identical(a, b):
            return a
        if is_number(a) and is_number(b):
            return plain(select(condition, as_value(a), as_value(b)))
        return Choice(condition, a, b)

    return if_true if if_true is if_false else combine(if_true, if_false, pick)
