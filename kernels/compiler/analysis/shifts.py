"""Shift analysis finds values that are one expression at different offsets from the work item.

In `flux(i + 1) - flux(i)`, the two inlined calls are instances of one stencil expression, at the
offsets 1 and 0. Staging uses this to compute such an expression once for each cell.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TypeAlias

from undertow.kernels.compiler.ir.nodes import Access
from undertow.kernels.compiler.ir.values import Type, Value

from .indices import Indices

#: A shift from the work item along each axis of the range, or None where a value does not vary.
Offset: TypeAlias = tuple[int | None, ...]


@dataclass(eq=False)
class StencilExpression:
    """An expression that can be computed at any cell, with the values that are instances of it.

    `instances` maps each such value to its offset. On each axis, that is the offset of its first
    operand that varies along the axis.
    """

    instances: dict[Value, Offset] = field(default_factory=dict)


class StencilExpressions:
    """The stencil expressions of one function.

    `expression_of` maps each instance to its expression. An instance may load only from memory that
    the kernel does not write, at the work item plus a constant or at a uniform index, by accesses
    that are `proved` to be in bounds.
    """

    def __init__(self, indices: Indices, proved: set[Access]) -> None:
        function = indices.function
        self._indices, self._items = indices, function.items
        self._by_pattern: dict[Hashable, StencilExpression] = {}
        self.expression_of: dict[Value, StencilExpression] = {}
        written = function.written_memory()
        self.loads = {
            access.value: access
            for access in function.accesses()
            if access in proved and access.array.memory not in written
        }
        for value in function.values():
            if found := self._classify(value):
                pattern, offset = found
                expression = self._by_pattern.setdefault(pattern, StencilExpression())
                expression.instances[value] = offset
                self.expression_of[value] = expression

    def offset(self, value: Value) -> Offset:
        """Return the offset at which a value is an instance of its expression."""
        return self.expression_of[value].instances[value]

    def _classify(self, value: Value) -> tuple[Hashable, Offset] | None:
        """Return the pattern that all shifts of a value share, and its offset, if it has them."""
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
        elif not operands or not all(operand in self.expression_of for operand in operands):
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
        return (kind, value.type, *map(self.expression_of.get, operands), *relative), origin

    def _item_plus_constant(self, value: Value) -> tuple[Value, Offset] | None:
        """Return the item and the offset, if a value is a work item's index plus a constant."""
        form = self._indices.form(value)
        for item in self._items:
            if form.terms == {item: 1}:
                return item, tuple(
                    form.constant if item is other else None for other in self._items
                )
        return None
