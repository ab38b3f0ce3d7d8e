"""Symbols are what names and expressions stand for while a kernel is traced.

A symbol is a run-time `Value`, an instance of one of the classes here, a tuple, list or dict of
symbols, or any other Python object, which is then a compile-time constant.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from undertow.kernels.compiler.ir.values import Type, Value, as_value, select
from undertow.kernels.core import structs
from undertow.kernels.core.layout import ArrayKind

#: What an expression evaluates to at compile time. It can be any object, as explained above.
Symbol: TypeAlias = Any


class TraceError(Exception):
    """The kernel does something that the kernel language does not allow.

    `trace` turns it into a `KernelError` that names the line being traced.
    """


@dataclass(frozen=True)
class ArrayRef:
    """An array argument, which may be partly indexed.

    `prefix` holds the indices given so far, such as `j` in the `a[j]` of `a[j][i]`.
    """

    leaf: int  # its position among all the arrays that were found in the arguments
    kind: ArrayKind
    name: str
    prefix: tuple[Value, ...] = ()


@dataclass(eq=False)
class Record:
    """An instance of a dataclass, or of a class with no fields, with a symbol for each field."""

    cls: type
    fields: dict[str, Symbol]


class LocalList(list[Symbol]):
    """A list that the kernel has made, and so may change.

    `depth` and `condition` are the number of run-time loops and the path condition where it was
    made. Once it `is_copied`, as by a merge of two paths, a change would not reach the copy.
    """

    def __init__(self, items: Iterable[Symbol], depth: int, condition: Value) -> None:
        super().__init__(items)
        self.depth, self.condition, self.is_copied = depth, condition, False


class Snapshot(tuple[Symbol, ...]):
    """What `zip`, `enumerate` or a generator yields.

    Python's are lazy, so this remembers the lists that it read, and what they held. An item depends
    on the same position in each of the `sources`, and on the whole of each of the `inputs`.
    """

    sources: Sequence[tuple[list[Symbol], tuple[Symbol, ...]]] = ()
    inputs: Sequence[tuple[list[Symbol], tuple[Symbol, ...]]] = ()

    @staticmethod
    def of(items: Iterable[Symbol], sources: Iterable[Symbol]) -> Snapshot:
        """Return the items, each of which was made from the same position in all the `sources`."""
        snapshot, remembered = Snapshot(items), list[tuple[list[Symbol], tuple[Symbol, ...]]]()
        for source in sources:
            if isinstance(source, LocalList):
                remembered.append((source, tuple(source)))
            elif isinstance(source, Snapshot):
                remembered += source.sources
                snapshot.inputs = [*snapshot.inputs, *source.inputs]
        snapshot.sources = remembered
        return snapshot

    def is_current(self, n: int) -> bool:
        """Return whether item `n` would still be the same if it were made now."""
        for now, then in self.inputs if n < len(self) else ():
            if len(now) != len(then) or any(map(operator.is_not, now, then)):
                return False
        return all(
            len(now) == len(then) and (n >= len(self) or now[n] is then[n])
            for now, then in self.sources
        )


@dataclass(eq=False)
class Scope:
    """The variables of one function call or comprehension, and the scope that encloses it."""

    variables: dict[str, Symbol]
    local_names: frozenset[str] = frozenset()  # these belong to the scope even while unassigned
    parent: Scope | None = None
    is_comprehension: bool = False


@dataclass(eq=False)
class Helper:
    """A Python function, which is inlined wherever it is called.

    `definition` returns its syntax tree. It is lazy, so a function that is never called needs no
    source.
    """

    name: str
    file: str
    definition: Callable[[], ast.FunctionDef | ast.Lambda]
    namespace: dict[str, Any]  # its globals
    enclosing: Scope
    defaults: tuple[Symbol, ...] = ()
    keyword_defaults: dict[str, Symbol] = field(default_factory=dict)
    # The ids of the code and the globals, for a function that has no closure and no defaults.
    identity: tuple[int, int] | None = None

    def __eq__(self, other: object) -> bool:
        same = isinstance(other, Helper) and self.identity == other.identity
        return self is other or (same and self.identity is not None)


@dataclass(eq=False)
class Partial:
    """A function with some of its arguments given: a bound method or a `functools.partial`."""

    function: Symbol
    args: tuple[Symbol, ...]
    keywords: dict[str, Symbol]


@dataclass(frozen=True)
class RuntimeRange:
    """A `range` whose bounds are IR values, so that a loop over it is not unrolled."""

    start: Value
    stop: Value
    step: Value


@dataclass(eq=False)
class Choice:
    """A run-time choice between two symbols that `select` cannot merge, such as two arrays."""

    condition: Value
    if_true: Symbol
    if_false: Symbol


@dataclass(frozen=True)
class Poison:
    """A placeholder for a value that cannot be represented. Only using it is an error."""

    reason: str


def assigned_flag(name: str) -> str:
    """Return the name of the hidden variable that says whether `name` has been assigned.

    The flag exists only where some paths assign the variable and others do not.
    """
    return f"{name}?"


def is_number(symbol: Symbol) -> bool:
    """Return whether a symbol is a number, either a constant or a run-time value."""
    return isinstance(symbol, Value | int | float)


def unwrap_constant(value: Value) -> Symbol:
    """Return a constant of a Python type as that Python number, and any other value unchanged."""
    return value.data if value.is_constant and value.type <= Type.WEAK else value


def describe_symbol(symbol: Symbol) -> str:
    """Return a few words that name a symbol in an error message."""
    if isinstance(symbol, ArrayRef):
        return f"the array `{symbol.name}`"
    if is_number(symbol):
        return "a number"
    if isinstance(symbol, Helper | Partial):
        return "a function"
    if isinstance(symbol, Choice):
        return f"{describe_symbol(symbol.if_true)} or {describe_symbol(symbol.if_false)}"
    if isinstance(symbol, LocalList):
        return "a `list`"
    cls = symbol.cls if isinstance(symbol, Record) else type(symbol)
    return "None" if symbol is None else f"a `{cls.__name__}`"


def map_pairs(a: Symbol, b: Symbol, on_leaves: Callable[[Symbol, Symbol], Symbol]) -> Symbol:
    """Map `on_leaves` over the matching parts of two symbols, like `jax.tree.map`.

    Wherever the two differ in structure, those parts are passed whole to `on_leaves`.
    """
    if isinstance(a, Record) and isinstance(b, Record) and a.cls is b.cls:
        fields = map_pairs(a.fields, b.fields, on_leaves)
        return replace(a, fields=fields) if isinstance(fields, dict) else on_leaves(a, b)
    for symbol in (a, b):
        if isinstance(symbol, LocalList):
            symbol.is_copied = True
    are_lists = isinstance(a, list) and isinstance(b, list)
    if are_lists or (type(a) is type(b) and isinstance(a, tuple | list | dict)):
        (names, first), (other_names, second) = _members(a), _members(b)
        if names == other_names:
            pairs = zip(first, second, strict=True)
            return structs.rebuilt(a, names, [map_pairs(x, y, on_leaves) for x, y in pairs])
    return on_leaves(a, b)


def _members(container: Symbol) -> tuple[tuple[Any, ...], Sequence[Symbol]]:
    return structs.parts(container) or ((), ())


def is_same_symbol(a: Symbol, b: Symbol) -> bool:
    """Return whether two symbols are known at compile time to stand for the same thing."""
    comparable = type(a) is type(b) and isinstance(a, str | ArrayRef | Helper | range)
    return a is b or (comparable and a == b)


def select_symbol(condition: Value, if_true: Symbol, if_false: Symbol) -> Symbol:
    """Return the symbol for `if_true if condition else if_false`."""

    def pick(a: Symbol, b: Symbol) -> Symbol:
        if is_same_symbol(a, b):
            return a
        if is_number(a) and is_number(b):
            return unwrap_constant(select(condition, as_value(a), as_value(b)))
        return Choice(condition, a, b)

    return if_true if if_true is if_false else map_pairs(if_true, if_false, pick)
