"""Places outside a function whose values it may depend on, and what they held."""

from __future__ import annotations

import functools
import keyword
import operator
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.overlap import extent
from undertow.kernels.runtime.patterns import Pattern

MISSING: Any = object()
_MOST_INLINE = 16  # members, beyond which a loop tests a collection
PLAIN = (int, float, complex, str, bytes, type(None))


class Variable:
    """`label` names it in messages."""

    def __init__(self, label: str) -> None:
        self.label, self.value = label, self.read()

    def read(self) -> Any:
        raise NotImplementedError

    def is_unchanged(self) -> bool:
        now = self.read()
        # Numbers go by their text, so that -0.0 is not 0.0.
        is_plain = type(now) in PLAIN and type(now) is type(self.value)
        return now is self.value or (is_plain and repr(now) == repr(self.value))

    def quick_test(self, pattern: Pattern) -> str:
        """An expression that is true only if it is unchanged. It may raise if it is gone."""
        return f"{pattern.constant(self.is_unchanged)}()"


class Item(Variable):
    def __init__(self, table: Mapping[Any, Any], key: Any, label: str) -> None:
        self._table, self._key = table, key
        super().__init__(label)

    def read(self) -> Any:
        return self._table.get(self._key, MISSING)

    def quick_test(self, pattern: Pattern) -> str:
        table, key, value = map(pattern.constant, (self._table, self._key, self.value))
        return f"{key} not in {table}" if self.value is MISSING else f"{table}[{key}] is {value}"


class Attribute(Variable):
    def __init__(self, holder: Any, name: str, label: str) -> None:
        self._holder, self._name = holder, name
        super().__init__(label)

    def read(self) -> Any:
        try:
            return getattr(self._holder, self._name, MISSING)
        except (ValueError, ImportError):  # an empty closure cell, or a submodule that is lazy
            return MISSING

    def quick_test(self, pattern: Pattern) -> str:
        if self.value is MISSING or not self._name.isidentifier() or keyword.iskeyword(self._name):
            return super().quick_test(pattern)
        return f"{pattern.constant(self._holder)}.{self._name} is {pattern.constant(self.value)}"


class Absent(Variable):
    """Keys that a table does not have."""

    def __init__(self, table: Mapping[Any, Any], keys: frozenset[str], label: str) -> None:
        self._table, self._keys = table, keys
        super().__init__(label)

    def read(self) -> Any:
        return self._keys.isdisjoint(self._table)

    def quick_test(self, pattern: Pattern) -> str:
        return f"{pattern.constant(self._table.keys())}.isdisjoint({pattern.constant(self._keys)})"


class Size(Variable):
    """The number of members that a collection has."""

    def __init__(self, collection: Collection[Any], label: str) -> None:
        self._collection = collection
        super().__init__(label)

    def read(self) -> Any:
        return len(self._collection)

    def quick_test(self, pattern: Pattern) -> str:
        return f"len({pattern.constant(self._collection)}) == {self.value}"


class Members(Variable):
    """Those of a collection, in order. A mapping's keys are followed by its values."""

    def __init__(self, collection: Collection[Any], label: str) -> None:
        self._collection = collection
        super().__init__(label)

    def read(self) -> Any:
        members = self._collection
        return (*members, *members.values()) if isinstance(members, Mapping) else tuple(members)

    def is_unchanged(self) -> bool:
        now = self.read()
        return len(now) == len(self.value) and all(map(operator.is_, now, self.value))

    def quick_test(self, pattern: Pattern) -> str:
        if type(self._collection) not in (dict, list) or len(self._collection) > _MOST_INLINE:
            return super().quick_test(pattern)
        name, count = pattern.constant(self._collection), len(self._collection)
        members = f"[*{name}, *{name}.values()]" if type(self._collection) is dict else name
        tests = [f"len({name}) == {count}", f"(m := {members}) is m"]
        tests += [f"m[{n}] is {pattern.constant(each)}" for n, each in enumerate(self.value)]
        return " and ".join(tests)


class Cells(Variable):
    """The contents of a NumPy or CuPy array, which the host can read or edit unseen."""

    def __init__(self, array: Any, label: str) -> None:
        self._array = array
        super().__init__(label)

    def _now(self) -> tuple[Any, ...]:
        array = self._array if isinstance(self._array, np.ndarray) else self._array.get()
        return array.shape, array.dtype, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data

    def read(self) -> Any:
        *form, contents = self._now()
        return *form, bytearray(contents)  # which compares with any buffer at the speed of memory

    def is_unchanged(self) -> bool:
        return bool(self.value == self._now())

    @functools.cached_property
    def extent(self) -> tuple[int, int]:
        array = self._array
        return byte_bounds(array) if isinstance(array, np.ndarray) else extent(Array.borrow(array))
