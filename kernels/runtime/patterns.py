"""A builder of Python functions that recognise arguments like some that were seen before.

Walking nested arguments afresh costs microseconds at each call. A generated function that tests
each leaf in a straight line costs a tenth of that. Kernels' fast paths and programs' guards are
both made this way.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from functools import lru_cache
from types import CodeType
from typing import Any, Self

from undertow.kernels.arrays.architectures import borrow
from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.external import ExternalArray
from undertow.kernels.core import structs
from undertow.kernels.core.layout import SUPPORTED_DTYPES


class Pattern:
    """The source of a function that returns None at the first test that fails.

    The methods take and return expressions as text. `arrays` and `numbers` list the variables that
    hold the leaves, in order.
    """

    def __init__(self) -> None:
        self.arrays: list[str] = []
        self.numbers: list[str] = []
        self._lines: list[str] = []
        self._constants: dict[str, Any] = {}

    def constant(self, value: Any) -> str:
        """Return a name by which the generated code can refer to an object."""
        name = f"c{len(self._constants)}"
        self._constants[name] = value
        return name

    def let(self, expression: str) -> str:
        """Assign an expression to a new variable, and return its name."""
        name = f"x{len(self._lines)}"
        self._lines.append(f"{name} = {expression}")
        return name

    def do(self, statement: str) -> None:
        """Add a statement."""
        self._lines.append(statement)

    def require(self, condition: str) -> None:
        """Add a test that must be true for the function to go on."""
        self._lines.append(f"if not ({condition}): return None")

    def require_type(self, name: str, value: Any) -> None:
        """Require a variable to have exactly the type of `value`."""
        self.require(f"type({name}) is {self.constant(type(value))}")

    def array(self, name: str, value: Any) -> str:
        """Require an array of the type and layout of `value`, and return its variable."""
        self.require_type(name, value)
        if not isinstance(value, Array):
            self.require(f"{name}.dtype == {self.constant(value.dtype)}")
            name, value = self.let(f"{self.constant(borrow)}({name})"), borrow(value)
        self.require(f"{name}.layout is {self.constant(value.layout)}")
        self.arrays.append(name)
        return name

    def number(self, name: str, value: Any) -> None:
        """Require a number of the type of `value`."""
        self.require_type(name, value)
        self.numbers.append(name)

    def members(self, name: str, struct: Any) -> Iterable[tuple[str, Any]]:
        """Require a struct like this one, and return each member's variable and value."""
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
        """Return an expression that builds a named tuple without the cost of its constructor."""
        return f"{self.constant(tuple.__new__)}({self.constant(cls)}, ({', '.join(fields)}))"

    def continued(self) -> Self:
        """Return a copy, to which more tests can be added."""
        clone = copy.copy(self)
        clone._lines, clone._constants = list(self._lines), dict(self._constants)
        return clone

    def function(self, parameters: str, result: str) -> Callable[..., Any]:
        """Compile the tests into a function of `parameters` that returns `result`."""
        body = "\n    ".join([*self._lines, f"return {result}"])
        namespace = dict(self._constants)
        exec(_compiled(f"def match({parameters}):\n    {body}"), namespace)
        match: Callable[..., Any] = namespace.pop("match")
        return match


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    """Compile source once, because each run of a model generates the same patterns again."""
    return compile(source, __file__, "exec")


def is_array(value: Any) -> bool:
    """Return whether a value is an `Array`, or a NumPy or CuPy array that kernels accept."""
    return isinstance(value, Array) or (
        isinstance(value, ExternalArray) and value.dtype in SUPPORTED_DTYPES
    )


def list_source(names: Iterable[str]) -> str:
    """Return the source of a list of these expressions."""
    return f"[{', '.join(names)}]"
