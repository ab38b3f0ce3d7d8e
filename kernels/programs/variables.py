"""The kinds of variable that a guard can watch, each of which remembers its first value."""

from __future__ import annotations

import functools
import keyword
import operator
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from undertow.kernels.arrays.architectures import borrow
from undertow.kernels.arrays.overlap import extent
from undertow.kernels.runtime.patterns import Pattern

MISSING: Any = object()
_MAX_INLINE = 16  # a collection with more members is tested by a loop
_COMPARED_BY_VALUE = (int, float, complex, str, bytes, type(None))


class Variable:
    """A place that can be read again later. `value` is its first value, and `label` its name."""

    def __init__(self, label: str) -> None:
        self.label, self.value = label, self.read()

    def read(self) -> Any:
        """Return the present value."""
        raise NotImplementedError

    def is_unchanged(self) -> bool:
        """Return whether the value is the same object, or an equal number or string."""
        now = self.read()
        # Numbers are compared as text, so that -0.0 differs from 0.0 and NaN equals NaN.
        is_scalar = type(now) in _COMPARED_BY_VALUE and type(now) is type(self.value)
        return now is self.value or (is_scalar and repr(now) == repr(self.value))

    def quick_test(self, pattern: Pattern) -> str:
        """Return the source of a test that is true only if the value is unchanged.

        The test may be false for an equal value, and may raise if the variable is gone.
        """
        return f"{pattern.constant(self.is_unchanged)}()"


class Item(Variable):
    """An entry of a mapping, such as a global variable or an instance's attribute."""

    def __init__(self, table: Mapping[Any, Any], key: Any, label: str) -> None:
        self._table, self._key = table, key
        super().__init__(label)

    def read(self) -> Any:
        """Return the entry, or `MISSING`."""
        return self._table.get(self._key, MISSING)

    def quick_test(self, pattern: Pattern) -> str:
        """Return the source of a test that the entry is the same object."""
        table, key, value = map(pattern.constant, (self._table, self._key, self.value))
        return f"{key} not in {table}" if self.value is MISSING else f"{table}[{key}] is {value}"


class Attribute(Variable):
    """An attribute that is read with `getattr`, such as a slot or a closure cell's contents."""

    def __init__(self, holder: Any, name: str, label: str) -> None:
        self._holder, self._name = holder, name
        super().__init__(label)

    def read(self) -> Any:
        """Return the attribute, or `MISSING`."""
        try:
            return getattr(self._holder, self._name, MISSING)
        except (ValueError, ImportError):  # an empty closure cell, or a submodule that is lazy
            return MISSING

    def quick_test(self, pattern: Pattern) -> str:
        """Return the source of a test that the attribute is the same object."""
        if self.value is MISSING or not self._name.isidentifier() or keyword.iskeyword(self._name):
            return super().quick_test(pattern)
        return f"{pattern.constant(self._holder)}.{self._name} is {pattern.constant(self.value)}"


class Absent(Variable):
    """The fact that a mapping has none of some keys."""

    def __init__(self, table: Mapping[Any, Any], keys: frozenset[str], label: str) -> None:
        self._table, self._keys = table, keys
        super().__init__(label)

    def read(self) -> Any:
        """Return whether all the keys are absent."""
        return self._keys.isdisjoint(self._table)

    def quick_test(self, pattern: Pattern) -> str:
        """Return the source of a test that all the keys are absent."""
        return f"{pattern.constant(self._table.keys())}.isdisjoint({pattern.constant(self._keys)})"


class Size(Variable):
    """The number of members that a collection has."""

    def __init__(self, collection: Collection[Any], label: str) -> None:
        self._collection = collection
        super().__init__(label)

    def read(self) -> Any:
        """Return the number of members."""
        return len(self._collection)

    def quick_test(self, pattern: Pattern) -> str:
        """Return the source of a test that the number of members is the same."""
        return f"len({pattern.constant(self._collection)}) == {self.value}"


class Members(Variable):
    """The members of a collection, in order. A mapping's keys are followed by its values."""

    def __init__(self, collection: Collection[Any], label: str) -> None:
        self._collection = collection
        super().__init__(label)

    def read(self) -> Any:
        """Return the members as a tuple."""
        members = self._collection
        return (*members, *members.values()) if isinstance(members, Mapping) else tuple(members)

    def is_unchanged(self) -> bool:
        """Return whether the collection holds the same objects in the same order."""
        now = self.read()
        return len(now) == len(self.value) and all(map(operator.is_, now, self.value))

    def quick_test(self, pattern: Pattern) -> str:
        """Return the source of a test that a small list or dict holds the same objects."""
        is_dict = type(self._collection) is dict
        count = len(self.value) // (2 if is_dict else 1)  # as recorded, since it may have grown
        if type(self._collection) not in (dict, list) or count > _MAX_INLINE:
            return super().quick_test(pattern)
        name = pattern.constant(self._collection)
        members = f"[*{name}, *{name}.values()]" if is_dict else name
        tests = [f"len({name}) == {count}", f"(m := {members}) is m"]
        tests += [f"m[{n}] is {pattern.constant(each)}" for n, each in enumerate(self.value)]
        return " and ".join(tests)


class ArrayContents(Variable):
    """The contents of a NumPy or CuPy array, which the host can edit without notice."""

    def __init__(self, array: Any, label: str) -> None:
        self._array = array
        super().__init__(label)

    def _now(self) -> tuple[Any, ...]:
        array = self._array if isinstance(self._array, np.ndarray) else self._array.get()
        return array.shape, array.dtype, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data

    def read(self) -> Any:
        """Return the shape, the dtype and a copy of the bytes."""
        *metadata, contents = self._now()
        # Unlike `bytes`, a `bytearray` is compared with a memory view by a fast `memcmp`.
        return *metadata, bytearray(contents)

    def is_unchanged(self) -> bool:
        """Return whether the shape, the dtype and every byte are the same."""
        return bool(self.value == self._now())

    @functools.cached_property
    def extent(self) -> tuple[int, int]:
        """The range of addresses that the array covers."""
        array = self._array
        return byte_bounds(array) if isinstance(array, np.ndarray) else extent(borrow(array))
