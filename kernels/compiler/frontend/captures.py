"""The environment makes symbols for a kernel's arguments, and for the values that it captures.

A captured value is one that the kernel reads without being passed it, such as a global or an
attribute of a module. Each is recorded, so that a later launch can tell whether the trace is still
valid.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, Protocol, TypeAlias

from undertow.kernels.compiler.ir.values import Type, Value
from undertow.kernels.core import structs
from undertow.kernels.core.layout import ArrayKind

from .source import find_definition
from .symbols import ArrayRef, Helper, Partial, Poison, Record, Scope, Symbol

#: What a reader returns for a name that does not exist.
MISSING: Any = object()

#: A function that looks up a name in a namespace, an object or a class.
Reader: TypeAlias = Callable[[Any, str], Any]

#: A hashable summary of a value, which is equal for any two values that compile to the same code.
#: It is an `ArrayKind`, a scalar `Type`, or a tuple that starts with a tag. `Environment.symbol`
#: has a case for each.
Description: TypeAlias = Any


class ArgumentDescriber(Protocol):
    """What the front end needs of the object that flattens a launch's arguments."""

    @property
    def objects(self) -> dict[int, Any]:
        """The objects that the ids in the descriptions stand for."""

    def describe(self, value: Any, captured: bool = False, /) -> Description:
        """Describe a value, and add the arrays and numbers in it to those of the launch.

        Integers in a value that was `captured`, and not passed, are compile-time constants.
        """


def read_global(namespace: dict[str, Any], name: str) -> Any:
    """Return a global variable, or `MISSING`."""
    return namespace.get(name, MISSING)


def read_attribute(holder: Any, name: str) -> Any:
    """Return an attribute of an object, or `MISSING`."""
    return getattr(holder, name, MISSING)


def read_class_member(cls: type, name: str) -> Any:
    """Return a class member as it was defined, such as the `property` itself, or `MISSING`."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), MISSING)


class Captures:
    """The globals and attributes that a kernel read, which are read again at each launch."""

    def __init__(self) -> None:
        # These are compile-time constants, so each name must still refer to the same object.
        self.globals: list[tuple[dict[str, Any], str, Any]] = []
        self.attributes: list[tuple[Any, str, Any]] = []
        # These are hidden arguments, which may change as long as their descriptions do not.
        self.data: list[tuple[Reader, Any, str, Description]] = []

    def record(
        self, reader: Reader, holder: Any, name: str, value: Any, description: Description
    ) -> None:
        """Record that the kernel read `value` as `reader(holder, name)`."""
        tag = description[0] if isinstance(description, tuple) else None
        is_function = type(value) is FunctionType and description[-1] is None
        is_stable = (
            is_function
            or tag == "constant"
            or (tag == "object" and _is_compared_by_identity(value))
        )
        if not is_stable or reader is read_class_member:
            self.data.append((reader, holder, name, description))
            return
        constants = self.globals if reader is read_global else self.attributes
        constants.append((holder, name, value))
        # IPython's autoreload edits a function in place, so its identity is not enough.
        if is_function and all(value is not known for known, _, _ in self.attributes):
            for part in ("__code__", "__defaults__", "__kwdefaults__"):
                self.attributes.append((value, part, getattr(value, part)))

    def still_hold(self, arguments: ArgumentDescriber) -> bool:
        """Return whether the captured values would still give the same trace.

        This also adds the captured arrays and numbers to `arguments`, as hidden arguments.
        """
        return (
            all(namespace.get(name, MISSING) is value for namespace, name, value in self.globals)
            and all(
                getattr(holder, name, MISSING) is value for holder, name, value in self.attributes
            )
            and all(
                arguments.describe(reader(holder, name), True) == description
                for reader, holder, name, description in self.data
            )
        )


def _is_compared_by_identity(value: Any) -> bool:
    return value is MISSING or callable(value) or isinstance(value, ModuleType)


class Environment:
    """The source of the symbols for everything that comes from outside a kernel."""

    def __init__(self, arguments: ArgumentDescriber) -> None:
        self.arguments = arguments
        self.captures = Captures()
        self.scalars: list[Value] = []
        self._array_count = 0
        self._symbols_read: dict[tuple[Reader, int, str], Symbol] = {}

    def global_variable(self, namespace: dict[str, Any], name: str) -> Symbol:
        """Return the symbol for a global or a builtin, or `MISSING` if there is neither."""
        symbol = self.read(read_global, namespace, name)
        return getattr(builtins, name, MISSING) if symbol is MISSING else symbol

    def read(self, reader: Reader, holder: Any, name: str) -> Symbol:
        """Return the symbol for `reader(holder, name)`, and record it as a captured value."""
        key = reader, id(holder), name
        if key not in self._symbols_read:
            value = reader(holder, name)
            description = self.arguments.describe(value, True)
            self.captures.record(reader, holder, name, value, description)
            self._symbols_read[key] = self.symbol(description, name)
        return self._symbols_read[key]

    def symbol(
        self, description: Description, path: str, outer: tuple[Helper | None, ...] = ()
    ) -> Symbol:
        """Return the symbol for a described value, which error messages call `path`.

        Arrays and numbers are numbered as they are met, so values must come in the order in which
        they were described. `outer` has an entry for each value that encloses this one, which is a
        `Helper` for a function and otherwise None. It lets a closure refer to itself.
        """
        if isinstance(description, ArrayKind):
            self._array_count += 1
            return ArrayRef(self._array_count - 1, description, path)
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
                return outer[level] or Poison(f"`{path}` contains itself")
            case "bound", parts:
                return Partial(*self.symbol(parts, path, (*outer, None)))
            case "function", code, namespace, captured:
                return self._helper_symbol(code, namespace, captured, outer)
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

    def _helper_symbol(
        self,
        code_id: int,
        namespace_id: int,
        captured: Description,
        outer: tuple[Helper | None, ...],
    ) -> Helper:
        code, namespace = self.arguments.objects[code_id], self.arguments.objects[namespace_id]
        scope = Scope({}, frozenset(code.co_freevars))
        helper = Helper(
            code.co_name,
            code.co_filename,
            lambda: find_definition(code, namespace),
            namespace,
            scope,
        )
        if captured is None:
            helper.identity = code_id, namespace_id
            return helper
        (_, _, names, cells), defaults, keyword_defaults = captured[-1]
        outer = (*outer, helper, None)
        for name, cell in zip(names, cells, strict=True):
            scope.variables[name] = self.symbol(cell, name, (*outer, None))
        helper.defaults = self.symbol(defaults, f"{code.co_name}.__defaults__", outer)
        helper.keyword_defaults = self.symbol(keyword_defaults, "keyword defaults", outer)
        return helper
