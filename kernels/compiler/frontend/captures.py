"""Turning arguments into symbols, and noting what a kernel reads that is not an argument."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from undertow.kernels.compiler.ir.values import Type, Value
from undertow.kernels.core import structs
from undertow.kernels.core.layout import ArrayKind
from undertow.kernels.runtime.arguments import Arguments

from .source import definition_of
from .symbols import ArrayRef, Bound, Helper, Record, Scope, Unusable

MISSING: Any = object()
Reader = Callable[[Any, str], Any]


def read_global(namespace: dict[str, Any], name: str) -> Any:
    return namespace.get(name, MISSING)


def read_attribute(holder: Any, name: str) -> Any:
    return getattr(holder, name, MISSING)


def read_class_member(cls: type, name: str) -> Any:
    """A member as it was defined, before `staticmethod` or `property` has acted on it."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), MISSING)


class Captures:
    """The globals and attributes that a kernel read, to be read again at each launch."""

    def __init__(self) -> None:
        # Constants must still be the same objects. Data is a hidden argument.
        self.globals: list[tuple[dict[str, Any], str, Any]] = []
        self.attributes: list[tuple[Any, str, Any]] = []
        self.data: list[tuple[Reader, Any, str, Any]] = []

    def note(self, reader: Reader, holder: Any, name: str, value: Any, description: Any) -> None:
        tag = description[0] if isinstance(description, tuple) else None
        is_function = type(value) is FunctionType and description[-1] is None
        is_stable = is_function or tag == "constant" or (tag == "object" and _outlives(value))
        if not is_stable or reader is read_class_member:
            self.data.append((reader, holder, name, description))
            return
        (self.globals if reader is read_global else self.attributes).append((holder, name, value))
        # Autoreload edits a function in place.
        if is_function and all(value is not known for known, _, _ in self.attributes):
            for part in ("__code__", "__defaults__", "__kwdefaults__"):
                self.attributes.append((value, part, getattr(value, part)))

    def still_hold(self, arguments: Arguments) -> bool:
        """Whether the kernel means what it did. Adds the hidden arguments to `arguments`."""
        return (
            all(space.get(name, MISSING) is value for space, name, value in self.globals)
            and all(getattr(of, name, MISSING) is value for of, name, value in self.attributes)
            and all(
                arguments.describe(reader(holder, name), True) == description
                for reader, holder, name, description in self.data
            )
        )


def _outlives(value: Any) -> bool:
    return value is MISSING or callable(value) or isinstance(value, ModuleType)


class Environment:
    """Makes the symbols for everything that comes from outside a kernel."""

    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        self.captures = Captures()
        self.scalars: list[Value] = []
        self._arrays = 0
        self._read: dict[tuple[Reader, int, str], Any] = {}

    def global_variable(self, namespace: dict[str, Any], name: str) -> Any:
        symbol = self.read(read_global, namespace, name)
        return getattr(builtins, name, MISSING) if symbol is MISSING else symbol

    def read(self, reader: Reader, holder: Any, name: str) -> Any:
        key = reader, id(holder), name
        if key not in self._read:
            value = reader(holder, name)
            description = self.arguments.describe(value, True)
            self.captures.note(reader, holder, name, value, description)
            self._read[key] = self.symbol(description, name)
        return self._read[key]

    def symbol(self, description: Any, path: str, outer: tuple[Any, ...] = ()) -> Any:
        """The symbol for the next value that was described. `outer` holds what encloses it."""
        if isinstance(description, ArrayKind):
            self._arrays += 1
            return ArrayRef(self._arrays - 1, description, path)
        if isinstance(description, Type):
            self.scalars.append(Value("scalar", description, data=len(self.scalars)))
            return self.scalars[-1]
        match description:
            case "constant", _, value:
                return value
            case "object", identity:
                return self.arguments.objects[identity]
            case "scheme", cls:
                return Record(cls, {})
            case "cycle", level:
                return outer[level] or Unusable(f"`{path}` contains itself")
            case "bound", parts:
                return Bound(*self.symbol(parts, path, (*outer, None)))
            case "function", code, namespace, carried:
                return self._helper(code, namespace, carried, outer)
        _, cls, names, members = description
        values = [
            self.symbol(member, structs.member_path(path, cls, name), (*outer, None))
            for name, member in zip(names, members, strict=True)
        ]
        if issubclass(cls, tuple):
            return tuple.__new__(cls, values)
        if issubclass(cls, list):
            return values
        fields = dict(zip(names, values, strict=True))
        return fields if issubclass(cls, dict) else Record(cls, fields)

    def _helper(self, code_id: int, namespace_id: int, carried: Any, outer: Any) -> Helper:
        code, namespace = self.arguments.objects[code_id], self.arguments.objects[namespace_id]
        scope = Scope({}, frozenset(code.co_freevars))
        helper = Helper(
            code.co_name, code.co_filename, lambda: definition_of(code, namespace), namespace, scope
        )
        if carried is None:
            helper.identity = code_id, namespace_id
            return helper
        (_, _, names, cells), defaults, keyword_defaults = carried[-1]
        outer = (*outer, helper, None)
        for name, cell in zip(names, cells, strict=True):
            scope.variables[name] = self.symbol(cell, name, (*outer, None))
        helper.defaults = self.symbol(defaults, f"{code.co_name}.__defaults__", outer)
        helper.keyword_defaults = self.symbol(keyword_defaults, "keyword defaults", outer)
        return helper
