"""Places outside a function whose values it may depend on, and what they held."""

from __future__ import annotations

import keyword
import operator
import pickle
from collections.abc import Collection
from typing import Any

import numpy as np

from ..patterns import Pattern

MISSING: Any = object()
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
    def __init__(self, table: dict[Any, Any], key: Any, label: str) -> None:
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
        except ValueError:  # an empty closure cell
            return MISSING

    def quick_test(self, pattern: Pattern) -> str:
        if self.value is MISSING or not self._name.isidentifier() or keyword.iskeyword(self._name):
            return super().quick_test(pattern)
        return f"{pattern.constant(self._holder)}.{self._name} is {pattern.constant(self.value)}"


class Members(Variable):
    def __init__(self, collection: Collection[Any], label: str) -> None:
        self._collection = collection
        super().__init__(label)

    def read(self) -> Any:
        return tuple(self._collection)

    def is_unchanged(self) -> bool:
        now = self._collection
        return len(now) == len(self.value) and all(map(operator.is_, now, self.value))


class Cells(Variable):
    def __init__(self, array: Any, label: str) -> None:
        self.array = array
        super().__init__(label)

    def read(self) -> Any:
        return (
            self.array.view(np.ndarray) if isinstance(self.array, np.ndarray) else self.array
        ).tobytes()

    def is_unchanged(self) -> bool:
        return bool(self.read() == self.value)


class RandomState(Variable):
    def __init__(self, generator: Any, label: str) -> None:
        self._generator = generator
        super().__init__(label)

    def read(self) -> Any:
        return pickle.dumps(self._generator)
