"""Handling functions that close over a struct, when a copy of the struct is what runs.

A gradient works on a copy of its argument. A lambda in that argument which still read the original
would see constants, and its part of the gradient would be lost. So each such function is rebound to
the copy where that is safe, and anything that still reaches the original is found and refused.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import CellType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.external import ExternalArray
from undertow.kernels.arrays.overlap import overlap
from undertow.kernels.core import structs

from .allow_list import is_constant
from .bytecode import names_in
from .reachable import Reachable
from .variables import Attribute


class Member(NamedTuple):
    """A member of the original, at any depth, and the `counterpart` that the copy has for it."""

    holder: Any
    name: Any
    value: Any
    counterpart: Any


def _members(original: Any, copy: Any) -> Iterator[Member]:
    """Yield every member of the original, without entering a struct that the copy shares."""
    if original is not copy and (own := structs.parts(original)):
        counterparts = dict(zip(*(structs.parts(copy) or ((), ())), strict=True))
        for name, value in zip(*own, strict=True):
            yield (member := Member(original, name, value, counterparts.get(name)))
            yield from _members(value, member.counterpart)


def _is_immutable(struct: Any) -> bool:
    options = getattr(struct, "__dataclass_params__", None)
    return isinstance(struct, tuple) or bool(options and options.frozen)


def _have_the_same_layout(old: Any, new: Any) -> bool:
    are_arrays = isinstance(old, Array) and isinstance(new, Array)
    return are_arrays and old.buffer is not new.buffer and old.layout.same_cells(new.layout)


def _lies_within(view: Array, array: Array) -> bool:
    return array.span[0] <= view.span[0] and view.span[1] <= array.span[1]


def _share_memory(a: Any, b: Any) -> bool:
    if isinstance(a, Array) and isinstance(b, Array):
        return overlap(a, b)
    are_numpy = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return a is b or (are_numpy and np.shares_memory(a, b))


class _Rebinding:
    """One pass over a copy, which redirects its functions from the original to the copy."""

    def __init__(self, original: Any, copy: Any) -> None:
        pairs = [(original, copy), *(member[2:] for member in _members(original, copy))]
        self._counterparts = {
            id(old): new
            for old, new in pairs
            if old is not new
            and new is not None
            and (isinstance(old, Array | ExternalArray) or structs.parts(old))
        }
        self._arrays = [pair for pair in pairs if _have_the_same_layout(*pair)]
        self._owned = {id(counterpart) for counterpart in self._counterparts.values()}
        self._done: dict[int, Any] = {}
        self.opaque: list[tuple[Any, str]] = []  # the leaves that may hold code, with their names

    def rebind_within(self, value: Any, label: str) -> Any:
        """Return part of the copy with its functions rebound, in place if the copy owns it."""
        if is_constant(value) or isinstance(value, Array | ExternalArray):
            return value
        if (members := structs.parts(value)) is None:
            self.opaque.append((value := self._rebind(value), label))
            return value
        if id(value) in self._done:
            return self._done[id(value)]
        self._done[id(value)], (names, old) = value, members
        is_owned = id(value) in self._owned and not isinstance(value, tuple)
        if not (is_owned or _is_immutable(value)):  # others may see it, so it must stay as it is
            self.opaque.append((value, label))
            self.opaque += [(part, label) for part in old if callable(part)]
            return value
        new = [self.rebind_within(part, str(name)) for name, part in zip(names, old, strict=True)]
        if all(a is b for a, b in zip(old, new, strict=True)):
            return value
        if not is_owned:
            self._done[id(value)] = structs.rebuilt(value, names, new)
        for name, part in zip(names, new, strict=True) if is_owned else ():
            if isinstance(value, list | dict):
                value[name] = part
            else:
                object.__setattr__(value, name, part)
        return self._done[id(value)]

    def _rebind(self, value: Any) -> Any:
        """Return what a function of the copy should hold in place of this value."""
        if id(value) in self._counterparts:
            return self._counterparts[id(value)]
        for old, new in self._arrays if isinstance(value, Array) else ():
            if value.buffer is old.buffer and _lies_within(value, old):
                return value.with_buffer(new.buffer, value.offset - old.offset + new.offset)
        if type(value) not in (FunctionType, MethodType, functools.partial, tuple):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value  # for a function that calls itself
            self._done[id(value)] = self._rebuild(value)
        return self._done[id(value)]

    def _rebuild(self, value: Any) -> Any:
        """Rebuild a function, method, partial or tuple from rebound parts, if any part changes."""
        has_changed = False

        def rebind_all(parts: Iterable[Any]) -> list[Any]:
            nonlocal has_changed
            pairs = [(part, self._rebind(part)) for part in parts]
            has_changed |= any(old is not new for old, new in pairs)
            return [new for _, new in pairs]

        def rebind_values(table: dict[str, Any]) -> dict[str, Any]:
            return dict(zip(table, rebind_all(table.values()), strict=True))

        new: Any
        if isinstance(value, tuple):
            new = tuple(rebind_all(value))
        elif isinstance(value, MethodType):
            new = MethodType(*rebind_all((value.__func__, value.__self__)))
        elif isinstance(value, functools.partial):
            function, *args = rebind_all((value.func, *value.args))
            new = functools.partial(function, *args, **rebind_values(value.keywords))
        elif "is_rule" in vars(value):  # A rule may not close over a differentiated array.
            return value
        else:
            code, cells = value.__code__, []
            for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
                # A variable that the function assigns has to stay shared with its other users.
                old = Attribute(cell, "cell_contents", name).value
                contents = old if name in names_in(code).assigned else rebind_all([old])[0]
                cells.append(cell if contents is old else CellType(contents))
            defaults = tuple(rebind_all(value.__defaults__ or ())) or None
            new = FunctionType(code, value.__globals__, None, defaults, tuple(cells) or None)
            new.__kwdefaults__ = rebind_values(value.__kwdefaults__ or {}) or None
            for name in functools.WRAPPER_ASSIGNMENTS:
                setattr(new, name, getattr(value, name))
            vars(new).update(vars(value))
        return new if has_changed else value


def rebind_functions(original: Any, copy: Any) -> tuple[Any, list[tuple[Any, str]]]:
    """Make the copy's functions read the copy wherever they read the original or a part of it.

    This changes closures, defaults, bound methods and partials. Globals and mutable objects are
    shared with other code, so they are left for `find_use_of_original`. Return the copy, and the
    `functions` to pass to that.
    """
    if structs.parts(original) is None:
        return copy, []
    rebinding = _Rebinding(original, copy)
    return rebinding.rebind_within(copy, "it"), rebinding.opaque


def find_use_of_original(
    functions: list[tuple[Any, str]],
    original: Any,
    copy: Any,
    differs: Callable[[Member], bool],
    are_given_the_copy: bool = False,
) -> str | None:
    """Return an expression by which the functions reach a member that `differs`, or None.

    Each function comes with its name. Those that `are_given_the_copy` take it as their argument.
    """
    members = [*filter(differs, _members(original, copy))] if functions else []
    for roots in [[root] for root in functions] if are_given_the_copy else [functions]:
        callback = roots[0][0] if are_given_the_copy else None
        reached = Reachable(roots, users_only=True, callback=callback)
        arrays = [pair for pair in reached.objects.values() if _is_array(pair[0])]
        for member in members:
            if _is_array(member.value):
                label = next((name for a, name in arrays if _share_memory(a, member.value)), None)
            else:
                label = reached.label_of(member.holder, member.name)
            if label:
                return label
    return None


def _is_array(value: Any) -> bool:
    return type(value) not in weakref.ProxyTypes and isinstance(value, Array | ExternalArray)
