"""The variables that a function may read besides its arguments, watched for change.

These are found from its code, without running it: its closure, defaults and globals, then those of
the functions that they hold, and every attribute on the way whose name any of that code mentions.
"""

from __future__ import annotations

import functools
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..array import Array
from ..bare import BareArray
from ..errors import MACHINERY
from ..patterns import Pattern
from .names import names_in
from .variables import PLAIN, Attribute, Cells, Item, Members, RandomState, Variable

_LIBRARIES = (
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    *(folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))),
    *np.__path__,
    "<frozen",
)
_CALLED_UNASKED = {"__call__", "__getitem__", "__iter__"}
_CONSTRUCTORS = {"__init__", "__post_init__"}
_INSIDE_WRAPPERS = {"py_func", "kernel", "__wrapped__"}
_ARRAY_PARTS = frozenset({"arch", "buffer", "offset", "layout"})


class _Search:
    """Objects whose ids are in `whole` have every attribute watched, named or not."""

    def __init__(self, roots: list[Any], whole: Collection[int]) -> None:
        self.found: dict[Any, Variable] = {}
        self._packages = {"undertow", _package_of(roots[0])}
        self._whole, self._names_are_incomplete = whole, False
        self._names = _CALLED_UNASKED | _INSIDE_WRAPPERS
        self._objects: dict[int, Any] = {}
        pending = list(roots)
        while pending:
            self._follow(pending)
            # Code that was met late may name attributes of objects that were met early.
            reached = [v for old in [*self._objects.values()] for v in self._attributes_of(old)]
            pending = [*filter(self._is_new, reached)]

    def _is_new(self, value: Any) -> bool:
        # A rule's own Python runs at every replay, and sees changes for itself.
        is_rule = type(value) is FunctionType and "is_rule" in vars(value)
        return not (is_rule or type(value) in PLAIN or id(value) in self._objects)

    def _follow(self, pending: list[Any]) -> None:
        while pending:
            if self._is_new(value := pending.pop()):
                self._objects[id(value)] = value
                pending += self._inside(value)

    def _watch(self, kind: Callable[..., Variable], holder: Any, *names: Any) -> Any:
        """The last of `names` is the label. Gives the variable's value."""
        key = kind, id(holder), *names[:-1]
        if key not in self.found:
            self.found[key] = kind(holder, *names)
        return self.found[key].value

    def _inside(self, value: Any) -> Iterator[Any]:
        if isinstance(value, FunctionType):
            yield from self._read_by(value)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, staticmethod | classmethod):
            yield value.__func__
        elif isinstance(value, tuple | frozenset):
            yield from value
        elif isinstance(value, BareArray):
            library = "NumPy" if isinstance(value, np.ndarray) else "CuPy"
            self._watch(Cells, value, f"a {library} array")
        elif type(value) in (np.random.Generator, np.random.RandomState, random.Random):
            self._watch(RandomState, value, "a random generator")
        elif isinstance(value, BuiltinMethodType) and not isinstance(value.__self__, ModuleType):
            yield value.__self__
        elif isinstance(value, list | set | deque | dict):
            label = f"a {type(value).__name__}"
            yield from self._watch(Members, value, label)
            if isinstance(value, dict):
                yield from self._watch(Members, value.values(), label)

    def _read_by(self, function: FunctionType) -> Iterator[Any]:
        code, names = function.__code__, names_in(function.__code__)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name in names.cells:
                yield self._watch(Attribute, cell, "cell_contents", f"`{name}`")
        is_foreign = _package_of(function) not in self._packages
        if code.co_filename.startswith((*MACHINERY, *_LIBRARIES) if is_foreign else MACHINERY):
            return
        self._names |= names.attributes
        self._names_are_incomplete |= names.are_incomplete
        self._watch(Attribute, function, "__code__", f"`{code.co_name}`")
        for part in ("__defaults__", "__kwdefaults__"):
            if getattr(function, part):
                yield self._watch(Attribute, function, part, f"a default of `{code.co_name}`")
        yield from map(sys.modules.get, names.modules)
        for name in names.globals:
            yield self._watch(Item, function.__globals__, name, f"`{name}`")

    def _attributes_of(self, value: Any) -> Iterator[Any]:
        if isinstance(value, MethodType):
            return
        own = getattr(value, "__dict__", {})
        is_data = not (callable(value) or isinstance(value, ModuleType))
        is_whole = is_data and (self._names_are_incomplete or id(value) in self._whole)
        for name in (
            (own.keys() if is_whole else self._names & own.keys()) if type(own) is dict else ()
        ):
            if not _is_bookkeeping(value, name):
                yield self._watch(Item, own, name, f"`.{name}`")
        if isinstance(value, ModuleType | FunctionType):
            return
        for cls in (value if isinstance(value, type) else type(value)).__mro__:
            if cls.__module__.startswith(("builtins", "numpy", "undertow.kernels")):
                continue
            for name, member in vars(cls).items():
                is_slot = isinstance(member, MemberDescriptorType) and not isinstance(value, tuple)
                is_constructor = name in _CONSTRUCTORS and isinstance(value, type)
                if name in self._names or is_constructor or (is_slot and is_whole):
                    yield member
                    # An instance's own attribute may come to hide plain data of its class.
                    if is_slot or not hasattr(member, "__get__"):
                        yield self._watch(Attribute, value, name, f"`.{name}`")


def _is_bookkeeping(value: Any, name: str) -> bool:
    """Whether the attribute is the machinery's own, which may change under a valid recording."""
    if isinstance(value, Array) and name in _ARRAY_PARTS:
        return True
    is_private = name.startswith("_") and not name.endswith("__")
    return is_private and type(value).__module__.startswith("undertow.kernels.")


def _package_of(function: Any) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


class Surroundings:
    """What the variables that `roots` may read held when this was made.

    Those that a replay reads `afresh` may change.
    """

    def __init__(
        self,
        roots: list[Any],
        whole: Collection[int] = (),
        afresh: Callable[[Variable], bool] = lambda _: False,
    ) -> None:
        self._variables = [v for v in _Search(roots, whole).found.values() if not afresh(v)]

    def changes(self) -> Iterable[Variable]:
        return (variable for variable in self._variables if not variable.is_unchanged())

    @functools.cached_property
    def _quick_test(self) -> Callable[[], bool | None]:
        pattern = Pattern()
        for variable in self._variables:
            pattern.require(variable.quick_test(pattern))
        return pattern.function("", "True")

    def are_unchanged(self) -> bool:
        try:
            return self._quick_test() or not any(self.changes())
        except (AttributeError, KeyError, ValueError):
            return False
