"""The variables that a function may read besides its arguments, watched for change.

These are found from its code, without running it: its closure, defaults and globals, then those of
the functions that they hold, and every attribute on the way whose name any of that code mentions.
"""

from __future__ import annotations

import dis
import functools
import keyword
import operator
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

from ..array import Array
from ..errors import MACHINERY
from ..patterns import Pattern

_MISSING: Any = object()
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
# Python calls the first three unasked. The others lead through wrappers to the user's functions.
_ALWAYS_READ = frozenset(
    {"__call__", "__getitem__", "__iter__", "py_func", "kernel", "__wrapped__"}
)
_ARRAY_PARTS = frozenset({"arch", "buffer", "offset", "layout"})
_PLAIN = (int, float, complex, str, bytes, type(None))


class Variable(NamedTuple):
    """`holder[name]` of a dict, an attribute of anything else, or with no name a list's items."""

    holder: Any
    name: Any
    label: str

    def read(self) -> Any:
        if self.name is _MISSING:
            return tuple(self.holder)
        if type(self.holder) is dict:
            return self.holder.get(self.name, _MISSING)
        try:
            return getattr(self.holder, self.name, _MISSING)
        except ValueError:  # an empty closure cell
            return _MISSING

    def still_holds(self, value: Any) -> bool:
        now = self.read()
        if self.name is _MISSING:
            return len(now) == len(value) and all(map(operator.is_, now, value))
        # By their text, so that -0.0 is not 0.0.
        return now is value or (
            type(now) in _PLAIN and type(now) is type(value) and repr(now) == repr(value)
        )

    @property
    def key(self) -> tuple[int, Any]:
        return id(self.holder), self.name


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals, and the names that may be attributes, in some code and the code inside it."""
    named = [(i.opname, i.argval) for i in dis.get_instructions(code) if isinstance(i.argval, str)]
    variables = {name for op, name in named if op.endswith("_GLOBAL") or op == "LOAD_NAME"}
    attributes = {
        name for op, name in named if op.endswith(("_ATTR", "_METHOD", "_CONST", "_FROM"))
    }
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            variables |= _names_in(inner)[0]
            attributes |= _names_in(inner)[1]
    return frozenset(variables), frozenset(attributes)


class _Search:
    def __init__(self, package: str) -> None:
        self.found: dict[tuple[int, Any], tuple[Variable, Any]] = {}
        self._package = package
        self._attributes = set(_ALWAYS_READ)
        self._objects: dict[int, Any] = {}

    def run(self, roots: Iterable[Any]) -> None:
        pending, searched = list(roots), 0
        while pending:
            while pending:
                value = pending.pop()
                # A rule's own Python runs at every replay, and sees changes for itself.
                is_rule = type(value) is FunctionType and "is_rule" in vars(value)
                if not (is_rule or type(value) in _PLAIN or id(value) in self._objects):
                    self._objects[id(value)] = value
                    pending += [*self._inside(value), *self._attributes_of(value)]
            # Code that was met late may name attributes of objects that were met early.
            if searched != (searched := len(self._attributes)):
                pending = [v for old in [*self._objects.values()] for v in self._attributes_of(old)]

    def _note(self, holder: Any, name: Any, label: str) -> Any:
        variable = Variable(holder, name, label)
        return self.found.setdefault(variable.key, (variable, variable.read()))[1]

    def _inside(self, value: Any) -> Iterable[Any]:
        if isinstance(value, FunctionType):
            return self._read_by(value)
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, list):
            return self._note(value, _MISSING, "a list")  # type: ignore[no-any-return]
        if isinstance(value, dict):
            self._note(value, _MISSING, "a dict")
            if type(value) is dict:
                return [self._note(value, key, f"`[{key!r}]` of a dict") for key in value]
            return self._note(value.values(), _MISSING, "a dict")  # type: ignore[no-any-return]
        return value if isinstance(value, tuple) else ()

    def _read_by(self, function: FunctionType) -> Iterator[Any]:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            yield self._note(cell, "cell_contents", f"`{name}`")
        if code.co_filename.startswith(MACHINERY):
            return
        variables, attributes = _names_in(code)
        is_foreign = str(function.__module__).partition(".")[0] not in (self._package, "undertow")
        if is_foreign and code.co_filename.startswith((*_LIBRARIES, "<frozen")):
            return
        self._attributes |= attributes
        self._note(function, "__code__", f"`{code.co_name}`")
        for part in ("__defaults__", "__kwdefaults__"):
            if getattr(function, part):
                yield self._note(function, part, f"a default of `{code.co_name}`")
        for name in variables:
            yield self._note(function.__globals__, name, f"`{name}`")

    def _attributes_of(self, value: Any) -> Iterator[Any]:
        if isinstance(value, MethodType):
            return
        own = getattr(value, "__dict__", {})
        names = self._attributes - _ARRAY_PARTS if isinstance(value, Array) else self._attributes
        for name in names.intersection(own) if type(own) is dict else ():
            yield self._note(own, name, f"`.{name}`")
        if isinstance(value, ModuleType | FunctionType):
            return
        for cls in (value if isinstance(value, type) else type(value)).__mro__:
            if cls.__module__.startswith(("builtins", "numpy", "undertow.kernels")):
                continue
            for name in names.intersection(vars(cls)):
                member = vars(cls)[name]
                yield member
                # An instance's own attribute may come to hide plain data of its class.
                is_data = not hasattr(member, "__get__") or isinstance(member, MemberDescriptorType)
                if is_data and not isinstance(value, tuple):
                    yield self._note(value, name, f"`.{name}`")


class Surroundings:
    """What the variables that `roots` may read held when this was made, less any to `ignore`."""

    def __init__(self, roots: list[Any], ignore: Iterable[Variable] = ()) -> None:
        search = _Search(str(getattr(roots[0], "__module__", "")).partition(".")[0])
        search.run(roots)
        for variable in ignore:
            search.found.pop(variable.key, None)
        self._found = list(search.found.values())
        self._are_identical = _test_of_identity(self._found)

    def changes(self) -> list[tuple[Variable, Any]]:
        """Each variable that has changed, with what it held."""
        return [(v, value) for v, value in self._found if not v.still_holds(value)]

    def are_unchanged(self) -> bool:
        try:
            return bool(self._are_identical()) or not self.changes()
        except (AttributeError, KeyError, ValueError):
            return not self.changes()


def _test_of_identity(found: list[tuple[Variable, Any]]) -> Callable[[], bool | None]:
    pattern = Pattern()
    for variable, value in found:
        holder, name, known = (
            pattern.constant(variable.holder),
            variable.name,
            pattern.constant(value),
        )
        if name is _MISSING:
            pattern.require(f"{pattern.constant(variable.still_holds)}({known})")
        elif type(variable.holder) is dict:
            key = pattern.constant(name)
            pattern.require(
                f"{key} not in {holder}" if value is _MISSING else f"{holder}[{key}] is {known}"
            )
        elif name.isidentifier() and not keyword.iskeyword(name) and value is not _MISSING:
            pattern.require(f"{holder}.{name} is {known}")
        else:
            pattern.require(f"{pattern.constant(variable.read)}() is {known}")
    return pattern.function("", "True")
