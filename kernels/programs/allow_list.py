"""The allow-list: the kinds of object that hold no state which a program's guards cannot see."""

from __future__ import annotations

import builtins
import collections
import contextlib
import copy
import dataclasses
import datetime
import fractions
import functools
import gc
import logging
import operator
import sys
import sysconfig
import types
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

_CONSTANTS = frozenset(
    {int, float, complex, bool, str, bytes, range, types.NoneType, types.EllipsisType}
    | {types.NotImplementedType, object, fractions.Fraction, datetime.timedelta, datetime.datetime}
)
# Classes written in C whose instances keep nothing but members and attributes.
CONTAINERS = list, set, collections.deque, dict, types.MappingProxyType
_TRANSPARENT = frozenset(
    {*_CONSTANTS, *CONTAINERS, tuple, frozenset, types.SimpleNamespace, type}
    | {collections.OrderedDict, collections.defaultdict}
)
_C_METHODS = types.MethodDescriptorType, types.WrapperDescriptorType
_HEAP_TYPE = 1 << 9

_BUILTINS = """
    abs all any bin callable chr classmethod divmod enumerate filter hash hex isinstance issubclass
    iter len map max min next ord pow print property reversed round slice sorted staticmethod sum
    super zip __build_class__ format repr
"""
# Code that uses one of these can reach an attribute without naming it.
REFLECTION = (
    *(getattr, setattr, hasattr, delattr, vars, dir, operator.attrgetter, operator.methodcaller),
    *(dataclasses.fields, dataclasses.replace, dataclasses.asdict, dataclasses.astuple),
    *(copy.copy, copy.deepcopy),
)
_PURE_FUNCTIONS = frozenset(
    map(
        id,
        (
            *(getattr(builtins, name) for name in _BUILTINS.split()),
            *(_TRANSPARENT - {datetime.datetime}),  # `datetime` can read the clock.
            *(functools.partial, functools.reduce, operator.itemgetter, *REFLECTION),
            *(warnings.warn, logging.debug, logging.info, logging.warning),
        ),
    )
)
_PURE_MODULES = frozenset(
    "math cmath _operator _bisect itertools typing numpy numpy.linalg numpy.fft".split()
)
_NUMPY_WITH_STATE = ("load", "save", "set_", "seterr", "setbuf", "get", "memmap", "printoptions")
_NUMPY_READERS = frozenset({"fromfile", "fromregex", "genfromtxt"})
_FUNCTIONS = type, types.FunctionType, types.BuiltinFunctionType, type(np.sum)

_LIBRARY_FOLDERS = (
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    *(folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))),
)


def is_constant(value: Any) -> bool:
    """Return whether the value can never change."""
    return type(value) in _CONSTANTS or issubclass(type(value), np.number | np.bool_ | np.dtype)


def is_plain_data(value: Any) -> bool:
    """Return whether it is a constant, or a list, tuple or dict of such, as a counter or log is."""
    if type(value) in (list, tuple, dict):
        return all(map(is_plain_data, value.values() if type(value) is dict else value))
    return is_constant(value)


def is_pure(value: Any) -> bool:
    """Return whether this is a library function or class that depends only on its arguments.

    Those that only print or log count too.
    """
    if id(value) in _PURE_FUNCTIONS or type(value) in (logging.Logger, logging.RootLogger):
        return True
    if type(value) is np.ufunc:  # One made from a Python function has only object loops.
        return any("O" not in signature for signature in value.types)
    if not isinstance(value, _FUNCTIONS):
        return type(value).__module__ == "typing"
    if isinstance(value, type) and issubclass(value, BaseException):
        return value.__module__ == "builtins" or value.__module__.startswith("undertow.")
    module, name = getattr(value, "__module__", None), value.__name__
    if module == "numpy" and (name.startswith(_NUMPY_WITH_STATE) or name in _NUMPY_READERS):
        return False
    return module in _PURE_MODULES


def is_inert(cls: type) -> bool:
    """Return whether a base class gives its instances no behaviour that must be searched."""
    if cls.__module__ == "builtins" and issubclass(cls, BaseException):
        return True
    return cls in _TRANSPARENT or cls.__module__ in ("abc", "enum", "typing")


def is_written_in_python(cls: type) -> bool:
    """Return whether a class is pure Python. Any other can keep state outside its attributes."""
    members = vars(cls)
    has_c_methods = isinstance(members.get("__new__"), types.BuiltinFunctionType) or any(
        isinstance(member, _C_METHODS) and member.__objclass__ is cls for member in members.values()
    )
    return bool(cls.__flags__ & _HEAP_TYPE) and not has_c_methods


def contents_of(value: Any) -> Iterator[Any]:
    """Yield what an opaque object holds, such as the function in a cache or a proxy's target."""
    if type(value) in weakref.ProxyTypes:
        with contextlib.suppress(ReferenceError, AttributeError):
            yield value.__getattribute__.__self__
    elif isinstance(value, weakref.ref):
        yield value()
    elif not isinstance(value, type | types.ModuleType | types.FunctionType | types.FrameType):
        yield from gc.get_referents(value)


def is_installed(module: str) -> bool:
    """Return whether a module belongs to Python, or to a package that is installed beside it."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return isinstance(file, str) and file.startswith(_LIBRARY_FOLDERS)
