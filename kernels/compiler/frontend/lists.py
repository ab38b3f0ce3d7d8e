"""Lists that a kernel makes and then changes, such as `weights[k] = w` or `terms.append(t)`.

Such a list exists only while the kernel is traced, and its items become registers. It is changed in
place, so every name for it sees the change, as in Python. A change under a condition selects
between the new item and the old one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from undertow.kernels.compiler.ir.values import FALSE, TRUE, Value

from .builder import Builder
from .symbols import (
    Choice,
    LocalList,
    Snapshot,
    Symbol,
    TraceError,
    select_symbol,
)


def new_list(builder: Builder, items: Iterable[Symbol]) -> LocalList:
    """Return a list that the kernel makes at the current line."""
    return LocalList(items, builder.depth, builder.path_condition)


def _before_change(builder: Builder, target: list[Symbol]) -> Value:
    """Check that a list may be changed, and return the condition under which it is."""
    if not isinstance(target, LocalList):
        raise TraceError(
            "a kernel can change only a list that it has made, and that no branch or loop has "
            "replaced; change a copy, made with `list(...)`"
        )
    if target.is_copied:
        raise TraceError(
            "this list cannot be changed, because a branch, a loop or `reversed` has passed it on "
            "as a value; change a copy, made with `list(...)`"
        )
    builder.changed_lists.append((target, tuple(target)))
    is_certain = (target.depth, target.condition) == (builder.depth, builder.path_condition)
    return TRUE if is_certain else builder.path_condition


def set_item(builder: Builder, target: list[Symbol], index: Symbol, item: Symbol) -> None:
    """Trace `target[index] = item`. The index may be known only at run time."""
    if isinstance(index, slice):
        raise TraceError("a kernel cannot assign to a slice of a list; assign each item")
    condition, n = _before_change(builder, target), len(target)
    position = builder.to_index(index, "an index")
    builder.check((position < -n) | (position >= n), f"the index is outside a list of {n}")
    position += n * (position < 0)
    for k, old in enumerate(target):
        if (is_set := condition & position.equals(k)) is not FALSE:
            target[k] = item if is_set is TRUE else select_symbol(is_set, item, old)


def replace_items(builder: Builder, target: LocalList, items: Iterable[Symbol]) -> None:
    """Give a list the values that a run-time loop carries for it."""
    builder.changed_lists.append((target, tuple(target)))
    target[:] = items


def extend(builder: Builder, target: list[Symbol], items: Symbol) -> None:
    """Trace `target.extend(items)`."""
    if _before_change(builder, target) is not TRUE or getattr(target, "depth", 0) != builder.depth:
        raise TraceError(
            "the length of a list must be known when the kernel is compiled, so it cannot grow "
            "under a run-time condition or in a run-time loop; start with `[0.0] * n`, and assign "
            "its items"
        )
    for item in iterate(items) if isinstance(items, Snapshot) else tuple(items):
        target.append(item)


def append(builder: Builder, target: list[Symbol], item: Symbol) -> None:
    """Trace `target.append(item)`."""
    extend(builder, target, (item,))


def lists_in(symbol: Symbol) -> Iterator[LocalList]:
    """Yield the kernel's own lists that a symbol is or holds."""
    if isinstance(symbol, LocalList):
        yield symbol
    if isinstance(symbol, Choice):
        symbol = symbol.if_true, symbol.if_false
    if isinstance(symbol, tuple | list | dict):
        for item in symbol.values() if isinstance(symbol, dict) else symbol:
            yield from lists_in(item)


def iterate(items: tuple[Symbol, ...] | list[Symbol]) -> Iterator[Symbol]:
    """Yield items one at a time, to a loop whose body may change the lists that they come from."""
    if not isinstance(items, Snapshot):
        yield from items
        return
    for n in range(len(items) + 1):
        if not items.is_current(n):
            raise TraceError(
                "this changes an item of a list before `zip`, `enumerate` or a generator has "
                "reached it; loop over `range(len(...))` instead"
            )
        yield from items[n : n + 1]
