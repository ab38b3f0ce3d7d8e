"""Finding every variable that some functions can reach, without running them.

The search follows closures, defaults and globals. From each object that it meets, it follows every
special method and every attribute whose name appears anywhere in the code found so far. That is
complete only for the kinds of object in `allow_list`, so anything else is reported as unsafe.

Undertow's own code ("ours") keeps no hidden state, and is searched only for the attributes that it
reads. Within it, the "framework" is the packages `kernels` and `ad`, whose globals and private
attributes are not followed at all.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import sys
import types
import weakref
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.external import ExternalArray

from . import allow_list
from .bytecode import CONSTRUCTORS, TEXT_METHODS, Reference, names_in
from .variables import MISSING, Absent, ArrayContents, Attribute, Item, Members, Size, Variable

_FRAMEWORK = "undertow.kernels.", "undertow.ad."
_READ_BY_THE_FRAMEWORK = {"py_func", "kernel", "__wrapped__", "shape", "topology", "keys"}
_ARRAY_PARTS = frozenset({"arch", "buffer", "offset", "layout", "_is_scalar"})
_ARRAY_METADATA = frozenset({"shape", "halo", "dtype", "ndim", "size"})  # These never change.
_REFLECTIVE_NAMES = frozenset({"__dict__", "__getattribute__", "__setattr__", "__delattr__"})
_UNSAFE_NAMES = frozenset("__globals__ __closure__ __subclasses__ gi_frame ctypes tofile".split())
# Special methods that no operator or built-in function calls on an instance.
_NOT_IMPLICIT = (CONSTRUCTORS | TEXT_METHODS).union(
    "__init_subclass__ __subclasshook__ __class_getitem__ __set_name__ __del__ __dict__ "
    "__weakref__ __reduce__ __reduce_ex__ __getstate__ __setstate__ __getnewargs__ __replace__ "
    "__annotate__ __annotate_func__".split()
)
_BOUND_C_METHODS = types.BuiltinMethodType, types.MethodWrapperType
_C_METHODS = types.MethodDescriptorType, types.WrapperDescriptorType
_FIXED_CLASSES = FunctionType, types.SimpleNamespace
_TUPLE_FIELD = type(Reference.name)
_MAX_OBJECTS = 100_000
_OPAQUE_DEPTH = 3  # a library's object, its `__dict__`, and a container in that


def _module_of(value: Any) -> str:
    """Return the module of a function, of a class, or of an instance's class."""
    if isinstance(value, FunctionType):
        return str(value.__globals__.get("__name__"))
    return str((value if isinstance(value, type) else type(value)).__module__)


def _is_ours(value: Any) -> bool:
    return _module_of(value).startswith("undertow.")


def _is_framework(value: Any) -> bool:
    return _module_of(value).startswith(_FRAMEWORK)


def _builtins_of(function: Any) -> dict[str, Any]:
    """Return the builtins that a function sees. The type stubs of `FunctionType` lack them."""
    builtins: dict[str, Any] = function.__builtins__
    return builtins


def _own_attributes(value: Any) -> dict[str, Any]:
    try:
        own = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return own if type(own) is dict else {}


def _callback_argument(callback: Any) -> dict[types.CodeType, str]:
    """Map the code that a call with one argument runs to that argument's name, if it is known."""
    if not isinstance(callback, FunctionType | MethodType) and callable(callback):
        callback = callback.__call__
    function, position = (callback.__func__, 1) if type(callback) is MethodType else (callback, 0)
    if type(function) is FunctionType and function.__code__.co_argcount > position:
        return {function.__code__: function.__code__.co_varnames[position]}
    return {}


def _is_generated(member: Any) -> bool:
    """Return whether `dataclass` wrote this method."""
    is_function = isinstance(member, FunctionType)
    return is_function and inspect.unwrap(member).__code__.co_qualname.startswith("__create_fn__")


class Reachable:
    """The result of a search: the `variables` and `objects` found, and what is `unsafe`, if any.

    Each root is an object and its name for messages. Objects whose ids are in `whole` have every
    attribute read, named or not.

    By default the search stops at the first unsafe object, as a program needs. With `users_only` it
    skips libraries' code, and looks inside unsafe objects for the user's own. The attributes that
    the function `callback` reads directly from its argument are not looked for on other objects.
    """

    def __init__(
        self,
        roots: Iterable[tuple[Any, str]],
        whole: Collection[int] = (),
        users_only: bool = False,
        callback: Any = None,
    ) -> None:
        self.variables: dict[tuple[Any, ...], Variable] = {}
        self.objects: dict[int, tuple[Any, str]] = {}  # by id, each with the expression for it
        self.unsafe: str | None = None
        self._pending, self._whole, self._users_only = deque(roots), whole, users_only
        self._packages = {_module_of(root).partition(".")[0] for root, _ in self._pending}
        self._callback_arguments = _callback_argument(callback)
        self._holders: list[tuple[Any, str]] = []
        self._instances: Counter[type] = Counter()
        self._names, self._users_names = set(_READ_BY_THE_FRAMEWORK), set[str]()
        self._tallies: set[str] = set()
        self._reads_any_attribute = self._calls_any_method = False
        while self._pending and not self.unsafe:
            while self._pending and not self.unsafe:
                self._visit(*self._pending.popleft())
            # Code that was met late may name attributes of objects that were met early.
            classes: set[tuple[type, bool]] = set()
            for holder, label in self._holders:
                self._read_attributes(holder, label, classes)

    def label_of(self, holder: Any, name: Any) -> str | None:
        """Return the expression by which a member of an object is reached, or None."""
        if isinstance(holder, tuple | list | dict):
            return self.objects.get(id(holder), (None, None))[1]
        if id(own := _own_attributes(holder)) in self.objects and own:  # as from `vars(holder)`
            return self.objects[id(own)][1]
        keys = (Item, id(_own_attributes(holder)), name), (Attribute, id(holder), name)
        return next((self.variables[key].label for key in keys if key in self.variables), None)

    def _follow(self, value: Any, label: str) -> None:
        if not (id(value) in self.objects or allow_list.is_constant(value)):
            self._pending.append((value, label))

    def _watch(self, kind: Callable[..., Variable], holder: Any, *names: Any, label: str) -> Any:
        """Record a variable of this kind, if it is new, and return its value."""
        if (key := (kind, id(holder), *names)) not in self.variables:
            self.variables[key] = kind(holder, *names, label)
        return self.variables[key].value

    def _refuse(self, label: str, what: str) -> None:
        if not self._users_only:
            self.unsafe = self.unsafe or f"`{label}` leads to {what}"

    def _is_library(self, value: Any) -> bool:
        module = _module_of(value)
        is_foreign = module.partition(".")[0] not in (*self._packages, "undertow")
        return is_foreign and allow_list.is_installed(module)

    def _visit(self, value: Any, label: str) -> None:
        if id(value) in self.objects or allow_list.is_constant(value):
            return
        self.objects[id(value)] = value, label
        if len(self.objects) > _MAX_OBJECTS:
            self._refuse(label, f"more than {_MAX_OBJECTS:,} objects")
        if type(value) in weakref.ProxyTypes:  # `isinstance` would mistake it for its target.
            self._visit_opaque(value, label, "a weak proxy")
        elif allow_list.is_pure(value):
            self._note_builtin(value)
        elif self._users_only and self._is_library(value) and not allow_list.is_inert(type(value)):
            if not self._visit_parts(value, label):
                self._visit_opaque(value, label, "a library's object")
        elif isinstance(value, FunctionType):
            self._visit_function(value, label)
        elif isinstance(value, ModuleType):
            self._holders.append((value, label))
        elif isinstance(value, ExternalArray):
            self._visit_external_array(value, label)
        elif not self._visit_parts(value, label):
            self._visit_object(value, label)

    def _visit_opaque(self, value: Any, label: str, what: str) -> None:
        """Refuse an unsafe object, or in a search for the user's objects, follow those in it."""
        self._refuse(label, what)
        level = [value] if self._users_only else []
        for _ in range(_OPAQUE_DEPTH):
            parts, level = [part for each in level for part in allow_list.contents_of(each)], []
            for part in parts:
                is_builtin = type(part).__module__ == "builtins" and type(part) is not FunctionType
                if is_builtin or self._is_library(part):
                    level.append(part)
                else:
                    self._follow(part, label)

    def _note_builtin(self, value: Any) -> None:
        if any(value is function for function in allow_list.REFLECTION):
            self._reads_any_attribute = self._calls_any_method = True
        if value is type or value is dataclasses.replace:
            self._names |= CONSTRUCTORS
        if value is str or value is repr or value is format:
            self._names |= TEXT_METHODS

    def _visit_parts(self, value: Any, label: str) -> bool:
        """Follow the parts of a method, partial or other wrapper. Otherwise return False."""
        parts: Iterable[Any]
        cls = type(value)
        if cls is MethodType:
            parts = value.__func__, value.__self__
        elif cls in _BOUND_C_METHODS and not isinstance(value.__self__, ModuleType | None):
            parts = (value.__self__,)
        elif cls in _C_METHODS:
            parts = (value.__objclass__,)
        elif cls is functools.partial:
            parts = value.func, value.args, value.keywords
        elif cls is property:
            parts = value.fget, value.fset, value.fdel
        elif cls is functools.cached_property:
            parts = (value.func,)
        elif cls in (staticmethod, classmethod):
            parts = (value.__func__,)
        elif cls is slice:
            parts = value.start, value.stop, value.step
        elif cls.__module__.startswith("numba.") and "py_func" in _own_attributes(value):
            parts = (value.py_func,)
        elif cls in (_TUPLE_FIELD, types.MemberDescriptorType):
            parts = ()
        else:
            return False
        for part in parts:
            self._follow(part, label)
        return True

    def _visit_external_array(self, array: Any, label: str) -> None:
        if isinstance(array, np.ndarray) and (
            type(array) is not np.ndarray or array.dtype.hasobject
        ):
            self._refuse(label, f"a {type(array).__name__} of {array.dtype}")
        elif not self._users_only:
            self._watch(ArrayContents, array, label=label)
            self._holders.append((array, label))

    def _visit_object(self, value: Any, label: str) -> None:
        is_class = isinstance(value, type)
        bases = (*type(value).__mro__, *(value.__mro__ if is_class else ()))
        for base in () if _is_framework(value) else bases:
            if not (allow_list.is_inert(base) or allow_list.is_written_in_python(base)):
                name = getattr(value, "__name__", None) if callable(value) else None
                what = f"`{name}`" if name else f"an object of type {type(value).__name__}"
                return self._visit_opaque(value, label, what)
        if isinstance(value, tuple | frozenset):
            members: Iterable[Any] = value
        elif isinstance(value, allow_list.CONTAINERS):
            members = self._watch(Members, value, label=label)
        elif isinstance(value, enum.Enum):
            members = (value.value,)
        else:
            members = value if isinstance(value, enum.EnumType) else ()
        for member in members:
            self._follow(member, label)
        if isinstance(value, dict) and hasattr(type(value), "default_factory"):
            self._follow(getattr(value, "default_factory", None), label)
        if is_class or not allow_list.is_inert(type(value)) or type(value) is types.SimpleNamespace:
            self._holders.append((value, label))
            self._instances[value if is_class else type(value)] += 1

    def _visit_function(self, function: FunctionType, label: str) -> None:
        # A rule needs no guards, because its Python runs again at every replay.
        if "is_rule" in vars(function) and not self._users_only:
            return
        code = function.__code__
        names = names_in(code, self._callback_arguments.get(code))
        is_ours, is_library = _is_ours(function), self._is_library(function)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for reference in names.references:
            # A library's variable names would mean nothing to the user in a message.
            name = label if is_library else reference.name
            if not reference.is_global and reference.name in cells:
                self._read(reference, name, Attribute, cells[reference.name], "cell_contents")
            elif reference.is_global and not is_ours:
                self._read(reference, name, Item, function.__globals__, reference.name)
                if reference.name not in function.__globals__:
                    self._follow(_builtins_of(function).get(reference.name), name)
            elif reference.is_global and not _is_framework(function):
                self._read_our_global(function, reference)
        if _is_framework(function):
            return
        self._tallies |= names.tallies
        self._names |= names.attributes - TEXT_METHODS if is_ours else names.attributes
        if is_ours:
            return
        self._users_names |= names.attributes
        self._holders.append((function, label))
        if "__class__" in names.attributes:
            self._names |= CONSTRUCTORS
        if not _REFLECTIVE_NAMES.isdisjoint(names.attributes):
            self._note_builtin(getattr)
        for name in _UNSAFE_NAMES & names.attributes:
            self._refuse(label, f"a use of `.{name}`")
        for part in ("__code__", "__defaults__", "__kwdefaults__"):
            value = self._watch(Attribute, function, part, label=f"{code.co_name}.{part}")
            self._follow(None if value is code else value, label if is_library else code.co_name)
        for name in names.modules:
            if name.startswith("."):
                self._refuse(label, "a relative import")
            for module in (name, name.partition(".")[0]):
                known_as = label if is_library else module
                self._follow(self._watch(Item, sys.modules, module, label=known_as), known_as)

    def _read_our_global(self, function: FunctionType, reference: Reference) -> None:
        """Follow a global of Undertow's. It needs no guard, but its code may name attributes."""
        name = reference.name
        value = function.__globals__.get(name, _builtins_of(function).get(name))
        for attribute in reference.attributes:
            value = vars(value).get(attribute) if isinstance(value, ModuleType) else value
        self._reads_any_attribute |= any(value is other for other in allow_list.REFLECTION)
        value = _own_attributes(value).get("__wrapped__", value)
        if isinstance(value, FunctionType | type) and _is_ours(value):
            self._follow(value, name)

    def _read(
        self, reference: Reference, label: str, kind: Callable[..., Variable], *place: Any
    ) -> None:
        """Watch a variable and the attributes that are read from it, and follow the last value."""
        if reference.is_tally and allow_list.is_plain_data(kind(*place, label).value):
            return
        value, is_named = self._watch(kind, *place, label=label), label == reference.name
        for name in reference.attributes:
            longer = f"{label}.{name}" if is_named else label
            if isinstance(value, ModuleType):
                value = self._watch(Attribute, value, name, label=longer)
            elif _is_stored_plainly(value, name):
                value = self._watch(Item, _own_attributes(value), name, label=longer)
            elif isinstance(value, Array) and name in _ARRAY_METADATA:
                return
            else:
                break
            label = longer
        self._follow(value, label)

    def _read_attributes(self, holder: Any, label: str, classes: set[tuple[type, bool]]) -> None:
        """Watch each attribute that any code names, since the object may be passed anywhere."""
        if isinstance(holder, ExternalArray):
            return self._follow(holder.base if "base" in self._users_names else None, label)  # type: ignore[union-attr]
        is_module, own = isinstance(holder, ModuleType), _own_attributes(holder)
        if is_module and self._calls_any_method:
            self._refuse(label, "a module that is open to `getattr`")
        is_whole = not (is_module or isinstance(holder, FunctionType) or _is_framework(holder))
        is_whole &= (
            self._reads_any_attribute or id(holder) in self._whole or self._is_compared(holder)
        )
        for name in [*own] if is_whole else (self._names | self._tallies) & own.keys():
            is_tally = not (is_whole or name in self._names) and allow_list.is_plain_data(own[name])
            if not (is_tally or _is_bookkeeping(holder, name)):
                longer = f"{label}.{name}"
                self._follow(self._watch(Item, own, name, label=longer), longer)
        if _may_gain_attributes(holder):
            self._watch_for_new(own, label, is_whole)
        if is_module:
            return self._follow(None if _is_numpy(holder) else own.get("__getattr__"), label)
        is_class = isinstance(holder, type)
        if not (is_class or _is_ours(holder) or type(holder) in _FIXED_CLASSES):
            self._watch(Attribute, holder, "__class__", label=f"{label}.__class__")
        for cls in (*type(holder).__mro__, *(holder.__mro__ if is_class else ())):
            if allow_list.is_inert(cls) or cls in Array.__mro__ or cls is FunctionType:
                continue
            if (cls, is_class) not in classes and not _is_framework(cls):
                classes.add((cls, is_class))
                self._read_class(cls, holder, label)
            for name, member in vars(cls).items() if "__slots__" in vars(cls) else ():
                is_slot = isinstance(member, types.MemberDescriptorType) and not is_class
                if is_slot and (is_whole or name in self._names or name in self._tallies):
                    longer = f"{label}.{name}"
                    self._follow(self._watch(Attribute, holder, name, label=longer), longer)

    def _read_class(self, cls: type, holder: Any, label: str) -> None:
        """Watch and follow the members of a class that the code names or that operators call."""
        is_ours, is_called, members = _is_ours(cls), isinstance(holder, type), vars(cls)
        if not is_ours:
            # A new member may hide that of a base class, or be a special method.
            self.variables.setdefault((Size, id(cls)), Size(members, cls.__name__))
            self._watch_for_new(members, label, False, cls)
        for name, member in [*members.items()]:
            is_special = name.startswith("__") and name.endswith("__")
            if is_special and name not in self._names:
                is_implicit = name not in _NOT_IMPLICIT and hasattr(type(member), "__get__")
                if not (is_implicit or (is_called and name in CONSTRUCTORS)):
                    continue
            elif not (name in self._names or name in self._tallies or self._calls_any_method):
                continue
            if _is_generated(member):
                fields = dataclasses.fields(cls) if name == "__init__" else ()
                for field in fields:
                    for default in (field.default, field.default_factory):
                        self._follow(None if default is dataclasses.MISSING else default, label)
            elif name not in ("__dict__", "_abc_impl"):
                if not (is_ours and hasattr(type(member), "__get__")):
                    self._watch(Item, members, name, label=f"{cls.__name__}.{name}")
                self._follow(member, label if callable(member) else f"{label}.{name}")
                if isinstance(member, classmethod):
                    self._follow(holder if is_called else type(holder), label)

    def _is_compared(self, holder: Any) -> bool:
        """Return whether comparing or printing it may read attributes that no code names."""
        is_namespace = isinstance(holder, types.SimpleNamespace)
        if _is_ours(holder) or not (is_namespace or hasattr(type(holder), "__dataclass_fields__")):
            return False
        return self._instances[type(holder)] > 1 or not TEXT_METHODS.isdisjoint(self._names)

    def _watch_for_new(self, table: Any, label: str, is_whole: bool, owner: Any = None) -> None:
        """Watch for attributes that are missing now, but may appear and hide those of a class."""
        if is_whole:
            self._watch(Members, table, label=label)
        elif missing := frozenset(self._users_names - table.keys()):
            self.variables[Absent, id(owner or table)] = Absent(table, missing, label)


def _is_numpy(module: ModuleType) -> bool:
    """Return whether this is NumPy, whose `__getattr__` only imports its own submodules."""
    return module is np


def _is_stored_plainly(value: Any, name: str) -> bool:
    """Return whether reading this attribute is only a look-up in the object's `__dict__`."""
    cls: Any = type(value)
    is_ordinary = cls.__getattribute__ is object.__getattribute__ or cls is types.SimpleNamespace
    if not is_ordinary or name not in _own_attributes(value) or _is_bookkeeping(value, name):
        return False
    return not hasattr(type(inspect.getattr_static(cls, name, MISSING)), "__set__")


def _may_gain_attributes(holder: Any) -> bool:
    options = getattr(type(holder), "__dataclass_params__", None)
    is_frozen = options is not None and options.frozen
    return not (is_frozen or isinstance(holder, Array | type) or _is_framework(holder))


def _is_bookkeeping(value: Any, name: str) -> bool:
    """Return whether the attribute is the framework's own, which may change between replays."""
    if isinstance(value, Array):
        return name in _ARRAY_PARTS
    return name.startswith("_") and not name.endswith("__") and _is_framework(value)
