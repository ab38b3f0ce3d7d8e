"""Finding the values that are one expression, taken at different offsets from the work item."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from undertow.kernels.compiler.ir.nodes import Access
from undertow.kernels.compiler.ir.values import Type, Value

from .indices import Indices

# One entry for each axis of the range; None where a value does not vary along it.
Offset: TypeAlias = tuple[int | None, ...]


@dataclass(eq=False)
class Field:
    """An expression that can be computed at any point. Its offset is that of its first operands."""

    instances: dict[Value, Offset] = field(default_factory=dict)


class Fields:
    """`of` maps each value that is an instance of a field to that field.

    Such a value reads only memory that the kernel does not write, at the item plus a constant, and
    is `proved` to stay in bounds.
    """

    def __init__(self, indices: Indices, proved: set[Access]) -> None:
        function = indices.function
        self._indices, self._items = indices, function.items
        self._known: dict[Any, Field] = {}
        self.of: dict[Value, Field] = {}
        written = function.written_memory()
        self.loads = {
            access.value: access
            for access in function.accesses()
            if access in proved and access.array.memory not in written
        }
        for value in function.values():
            if found := self._classify(value):
                self.of[value] = self._known.setdefault(found[0], Field())
                self.of[value].instances[value] = found[1]

    def offset(self, value: Value) -> Offset:
        return self.of[value].instances[value]

    def _classify(self, value: Value) -> tuple[Any, Offset] | None:
        if value.op in ("const", "scalar", "extent"):
            return value, (None,) * len(self._items)
        if value.type is Type.INT and (place := self._item_plus_constant(value)):
            return place
        operands = self.loads[value].index if value in self.loads else value.args
        if value in self.loads:
            if not all(
                self._item_plus_constant(i) or self._indices.is_uniform(i) for i in operands
            ):
                return None
        elif not operands or not all(operand in self.of for operand in operands):
            return None
        offsets = [self.offset(operand) for operand in operands]
        origin = tuple(
            next((o[axis] for o in offsets if o[axis] is not None), None)
            for axis in range(len(self._items))
        )
        relative = [
            tuple(
                None if o is None else o - (start or 0)
                for o, start in zip(offset, origin, strict=True)
            )
            for offset in offsets
        ]
        kind = self.loads[value].array if value in self.loads else value.op
        return (kind, value.type, *map(self.of.get, operands), *relative), origin

    def _item_plus_constant(self, value: Value) -> tuple[Value, Offset] | None:
        form = self._indices.form(value)
        for item in self._items:
            if form.terms == {item: 1}:
                return item, tuple(
                    form.constant if item is other else None for other in self._items
                )
        return None
