"""Indices become flat offsets, and bounds that have no proof become run-time checks."""

from __future__ import annotations

from dataclasses import replace

from ..compiler.indices import Indices
from ..compiler.ir import Access, Check, Loop, Memory, Statement
from ..compiler.passes import Substitution
from ..compiler.values import FALSE, TRUE, Type, Value, as_value


class BoundsCheck(Check):
    """A check of an index, as distinct from one of arithmetic."""


class Lowering:
    """`body` is the kernel with one offset an access; `origin` maps each to the one it replaces."""

    def __init__(self, indices: Indices, proved: set[Access], watched: set[Memory]) -> None:
        self.geometry = indices.geometry
        self.constants: list[Value] = []  # what a dynamic kernel is told at launch
        self.origin: dict[Access, Access] = {}
        self._named: dict[object, Value] = {}
        self._trusted = indices.function.trusted
        self._proved, self._watched = proved, watched
        self._new = Substitution()
        for extent in indices.function.extents():
            slot, axis = extent.data
            size = self.geometry.layouts[slot].shape[axis]
            self._new[extent] = self.constant(("extent", slot, axis), size)
        self.body = self._block(indices.function.body)

    def constant(self, key: object, number: int) -> Value:
        """A number that the geometry fixes: a literal if it is static, otherwise a parameter."""
        if self.geometry.static:
            return as_value(number)
        if key not in self._named:
            self._named[key] = Value("geometry", Type.INT, data=number)
            self.constants.append(self._named[key])
        return self._named[key]

    def _block(self, block: list[Statement]) -> list[Statement]:
        new = self._new
        result: list[Statement] = []
        for s in block:
            if isinstance(s, Access):
                result += self._access(s)
            elif isinstance(s, Loop):
                carries = [replace(c, initial=new(c.initial), next=new(c.next)) for c in s.carries]
                bounds = new(s.start), new(s.stop), new(s.step), new(s.guard & s.step.differs(0))
                result.append(
                    Loop(*bounds, s.counter, carries, self._block(s.body), new(s.proceed))
                )
            elif isinstance(s, Check):
                result.append(replace(s, failed=new(s.failed)))
            else:
                result.append(replace(s, value=new(s.value)))
        return result

    def _access(self, access: Access) -> list[Statement]:
        slot, layout = access.array.slot, self.geometry.layouts[access.array.slot]
        offset, inside = as_value(0), TRUE
        for axis, index in enumerate(map(self._new, access.index)):
            stride = layout.strides[axis]
            if stride == 1 and axis == len(layout.strides) - 1:
                offset += index
            elif stride:
                offset += index * self.constant(("stride", slot, axis), stride)
            if access not in self._proved and not self._trusted:
                first, last = layout.limits[axis]
                inside &= index >= self.constant(("first", slot, axis), first)
                inside &= index <= self.constant(("last", slot, axis), last)

        guard = self._new(access.guard)
        statements: list[Statement] = []
        if (outside := guard & ~inside) is not FALSE:
            message = f"an index of `{access.array.name}` is outside the array and its halo"
            statements.append(BoundsCheck(outside, message, access.location))
        # A load that is always safe needs no guard, and then vectorises without a mask.
        is_safe = access in self._proved and access.array.memory not in self._watched
        guard = TRUE if is_safe and not access.writes else guard & inside
        lowered = replace(access, index=(offset,), value=self._new(access.value), guard=guard)
        self.origin[lowered] = access
        return [*statements, lowered]
