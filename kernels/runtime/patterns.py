"""Generated Python that recognises arguments like some it has seen, and picks out their data.

Walking a structure afresh costs microseconds. A straight line of tests costs a tenth of that.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from functools import lru_cache
from types import CodeType
from typing import Any, Self

from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.borrowed import BareArray
from undertow.kernels.core import structs
from undertow.kernels.core.layout import SUPPORTED_DTYPES


class Pattern:
    """The body of a function that returns None at the first test that fails.

    `arrays` and `numbers` name the variables that hold the leaves, in order.
    """

    def __init__(self) -> None:
        self.arrays: list[str] = []
        self.numbers: list[str] = []
        self._lines: list[str] = []
        self._constants: dict[str, Any] = {}

    def constant(self, value: Any) -> str:
        name = f"c{len(self._constants)}"
        self._constants[name] = value
        return name

    def let(self, expression: str) -> str:
        name = f"x{len(self._lines)}"
        self._lines.append(f"{name} = {expression}")
        return name

    def do(self, statement: str) -> None:
        self._lines.append(statement)

    def require(self, condition: str) -> None:
        self._lines.append(f"if not ({condition}): return None")

    def require_type(self, name: str, value: Any) -> None:
        self.require(f"type({name}) is {self.constant(type(value))}")

    def array(self, name: str, value: Any) -> str:
        """Match an `Array` or a bare one."""
        self.require_type(name, value)
        if not isinstance(value, Array):
            self.require(f"{name}.dtype == {self.constant(value.dtype)}")
            name, value = self.let(f"{self.constant(Array.borrow)}({name})"), Array.borrow(value)
        self.require(f"{name}.layout is {self.constant(value.layout)}")
        self.arrays.append(name)
        return name

    def number(self, name: str, value: Any) -> None:
        self.require_type(name, value)
        self.numbers.append(name)

    def members(self, name: str, struct: Any) -> Iterable[tuple[str, Any]]:
        """Match the outside of a struct. Gives the variable and the value of each member."""
        names, values = structs.parts(struct) or ((), ())
        self.require_type(name, struct)
        if isinstance(struct, tuple | list):
            if not hasattr(struct, "_fields"):
                self.require(f"len({name}) == {len(values)}")
        else:
            if isinstance(struct, dict):
                table = name
            elif tuple(getattr(struct, "__dict__", ())) == names:
                table = self.let(f"{name}.__dict__")
            else:
                table = self.let(f"dict(zip(*{self.constant(structs.parts)}({name})))")
            if not names:
                self.require(f"not {table}")
                return ()
            self.require(f"tuple({table}) == {self.constant(names)}")
            name = f"{table}.values()"
        variables = [f"x{len(self._lines)}_{n}" for n in range(len(values))]
        self._lines.append(f"[{', '.join(variables)}] = {name}")
        return zip(variables, values, strict=True)

    def named_tuple(self, cls: type, fields: Iterable[str]) -> str:
        return f"{self.constant(tuple.__new__)}({self.constant(cls)}, ({', '.join(fields)}))"

    def continued(self) -> Self:
        """A copy to add more tests to."""
        twin = copy.copy(self)
        twin._lines, twin._constants = list(self._lines), dict(self._constants)
        return twin

    def function(self, parameters: str, result: str) -> Callable[..., Any]:
        body = "\n    ".join([*self._lines, f"return {result}"])
        namespace = dict(self._constants)
        exec(_compiled(f"def match({parameters}):\n    {body}"), namespace)
        match: Callable[..., Any] = namespace.pop("match")
        return match


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    """Each run of a model makes its program anew, with the same patterns."""
    return compile(source, __file__, "exec")


def is_array(value: Any) -> bool:
    return isinstance(value, Array) or (
        isinstance(value, BareArray) and value.dtype in SUPPORTED_DTYPES
    )


def listed(names: Iterable[str]) -> str:
    return f"[{', '.join(names)}]"
