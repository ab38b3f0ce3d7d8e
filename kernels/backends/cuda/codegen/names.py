"""The names of variables in generated code."""

from __future__ import annotations

from collections.abc import Callable

from undertow.kernels.compiler.ir.nodes import Function
from undertow.kernels.compiler.ir.values import Value


class Names(dict[Value, str]):
    """Call it with a value, for the variable or literal that stands for it."""

    def __init__(self, literal: Callable[[Value], str], function: Function) -> None:
        super().__init__({item: f"i{axis}" for axis, item in enumerate(function.items)})
        self[function.linear] = "linear"
        self._literal = literal

    def __call__(self, value: Value) -> str:
        """Return the variable or the literal for a value."""
        if value.is_constant:
            return self._literal(value)
        return self.setdefault(value, f"v{len(self)}")
