"""The names of variables in generated code."""

from __future__ import annotations

import re
from collections.abc import Callable

from undertow.kernels.compiler.ir.nodes import ArrayVar, Function
from undertow.kernels.compiler.ir.values import Value


class Names(dict[Value, str]):
    """Call it with a value, for the variable or literal that stands for it."""

    def __init__(self, literal: Callable[[Value], str], function: Function) -> None:
        super().__init__({item: f"i{axis}" for axis, item in enumerate(function.items)})
        self[function.linear] = "linear"
        self._literal = literal

    def __call__(self, value: Value) -> str:
        if value.is_constant:
            return self._literal(value)
        return self.setdefault(value, f"v{len(self)}")


def pointer_name(array: ArrayVar) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", array.name).strip("_")
    return f"{'d' if array.is_shadow else 'a'}{array.slot}_{name}"
