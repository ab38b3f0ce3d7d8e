"""Splitting a launch's arguments into run-time data and a signature to compile for."""

from __future__ import annotations

import functools
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from undertow.kernels.arrays.architectures import borrow
from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.external import ExternalArray
from undertow.kernels.compiler.frontend.intrinsics import INTRINSICS
from undertow.kernels.compiler.ir.values import PYTHON_TYPES, Type
from undertow.kernels.core import structs
from undertow.kernels.core.layout import SUPPORTED_DTYPES


class Arguments:
    """The arrays and numbers in some values, in the order in which `describe` met them.

    A description is hashable, and is equal for any two values that compile to the same code. It is
    an `ArrayKind`, a scalar `Type`, or a tuple that starts with one of "constant", "object",
    "scheme", "struct", "function", "bound" or "cycle".
    """

    __slots__ = ("_enclosing", "arrays", "objects", "scalars")

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.scalars: list[Any] = []
        self.objects: dict[int, Any] = {}  # what the ids in the descriptions stand for
        self._enclosing: list[int] = []  # the ids of the containers being described

    def describe(self, value: Any, captured: bool = False) -> Any:
        """Return the description of a value, and collect its arrays and numbers.

        `captured` says that the value comes from a closure or a global. Its integers are then
        compile-time constants, so that they can serve as stencil offsets.
        """
        cls = type(value)
        if isinstance(value, Array):
            self.arrays.append(value)
            return value.layout.kind
        if cls is float or (cls in PYTHON_TYPES and not captured):
            self.scalars.append(value)
            return PYTHON_TYPES[cls]
        if value is None or cls is str or cls in PYTHON_TYPES:
            return "constant", cls, value
        if isinstance(value, ExternalArray) and value.dtype in SUPPORTED_DTYPES:
            return self.describe(borrow(value))
        if isinstance(value, np.floating):
            self.scalars.append(float(value))
            return Type.of(value.dtype)
        if isinstance(value, np.integer | np.bool_):
            return self.describe(value.item(), captured)
        if id(value) in self._enclosing:
            return "cycle", self._enclosing.index(id(value))
        self._enclosing.append(id(value))
        description = self._describe_compound(value, captured)
        self._enclosing.pop()
        return description

    def _describe_compound(self, value: Any, captured: bool) -> Any:
        cls = type(value)
        if cls is FunctionType and value not in INTRINSICS:
            code, namespace = self._register(value.__code__), self._register(value.__globals__)
            if not (value.__closure__ or value.__defaults__ or value.__kwdefaults__):
                return "function", code, namespace, None
            cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
            closure = {name: cell.cell_contents for name, cell in cells if _is_filled(cell)}
            carried = closure, value.__defaults__ or (), value.__kwdefaults__ or {}
            return "function", code, namespace, self.describe(carried, True)
        if (members := structs.parts(value)) is not None:
            names, values = members
            return "struct", cls, names, tuple([self.describe(v, captured) for v in values])
        if cls is MethodType:
            return "bound", self.describe((value.__func__, (value.__self__,), {}), captured)
        if cls is functools.partial:
            return "bound", self.describe((value.func, value.args, value.keywords), captured)
        if type(getattr(value, "py_func", None)) is FunctionType:
            return self.describe(value.py_func)
        if _is_fieldless(value):
            return "scheme", cls
        return "object", self._register(value)

    def _register(self, value: Any) -> int:
        self.objects[id(value)] = value
        return id(value)


def _is_fieldless(value: Any) -> bool:
    """Return whether this is an instance of a plain class that holds nothing, like `Upwind()`."""
    cls: Any = type(value)
    # Slots, and classes written in C, keep their state in a larger instance.
    is_plain = cls is not object and cls.__basicsize__ <= _Plain.__basicsize__
    has_slots = any(getattr(base, "__slots__", None) for base in cls.__mro__)
    return (
        is_plain
        and cls.__new__ is object.__new__
        and not (has_slots or getattr(value, "__dict__", None))
    )


class _Plain:
    pass


def _is_filled(cell: CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
