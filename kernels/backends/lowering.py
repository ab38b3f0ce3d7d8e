"""Indices become flat offsets, and bounds that have no proof become run-time checks."""

from __future__ import annotations

from dataclasses import replace

from ..compiler.indices import Indices
from ..compiler.ir import Access, Check, Loop, Memory, Statement
from ..compiler.passes import Substitution
from ..compiler.values import FALSE, TRUE, Type, Value, as_value, select
from .lanes import Lanes


class BoundsCheck(Check):
    """A check of an index, as distinct from one of arithmetic."""


class Lowering:
    """`body` is the kernel with one offset an access; `origin` maps each to the one it replaces."""

    def __init__(
        self, indices: Indices, proved: set[Access], watched: set[Memory], lanes: Lanes
    ) -> None:
        self.geometry = indices.geometry
        self.constants: list[Value] = []  # what a dynamic kernel is told at launch
        self.origin: dict[Access, Access] = {}
        self._named: dict[object, Value] = {}
        self._trusted = indices.function.trusted
        self.proved, self._watched, self.lanes = proved, watched, lanes
        self._new = Substitution()
        for extent in indices.function.extents():
            slot, axis = extent.data
            size = self.geometry.layouts[slot].shape[axis]
            self._new[extent] = self.constant(("extent", slot, axis), size)
        self.body = self._block(indices.function.body, TRUE)

    def constant(self, key: object, number: int) -> Value:
        """A number that the geometry fixes: a literal if it is static, otherwise a parameter."""
        if self.geometry.static:
            return as_value(number)
        if key not in self._named:
            self._named[key] = Value("geometry", Type.INT, data=number)
            self.constants.append(self._named[key])
        return self._named[key]

    def _block(self, block: list[Statement], mask: Value) -> list[Statement]:
        """Only the work items in `mask` are to be affected."""
        new = self._new
        result: list[Statement] = []
        for s in block:
            if isinstance(s, Access):
                result += self._access(s, mask)
            elif isinstance(s, Loop):
                result.append(self._loop(s, mask))
            elif isinstance(s, Check):
                result.append(replace(s, failed=mask & new(s.failed)))
            else:
                result.append(replace(s, value=new(s.value)))
        return result

    def _loop(self, loop: Loop, mask: Value) -> Loop:
        new, counter, inner = self._new, loop.counter, TRUE
        start, stop, step = map(new, (loop.start, loop.stop, loop.step))
        guard = mask & new(loop.guard) & step.differs(0)
        self.lanes.note(loop)
        if self.lanes.in_step and not self.lanes.share(start, stop, guard):
            # The row runs every iteration that any of its items does.
            inner = guard & (
                (start <= counter) & (counter < stop)
                if step.data > 0
                else (stop < counter) & (counter <= start)
            )
        body = self._block(loop.body, inner)
        carries = [
            replace(c, initial=new(c.initial), next=select(inner, new(c.next), c.current))
            for c in loop.carries
        ]
        return Loop(start, stop, step, guard, counter, carries, body, new(loop.proceed))

    def _access(self, access: Access, mask: Value) -> list[Statement]:
        slot, layout = access.array.slot, self.geometry.layouts[access.array.slot]
        offset, inside = as_value(0), TRUE
        for axis, index in enumerate(map(self._new, access.index)):
            stride = layout.strides[axis]
            if stride == 1 and axis == len(layout.strides) - 1:
                offset += index
            elif stride:
                offset += index * self.constant(("stride", slot, axis), stride)
            if access not in self.proved and not self._trusted:
                first, last = layout.limits[axis]
                inside &= index >= self.constant(("first", slot, axis), first)
                inside &= index <= self.constant(("last", slot, axis), last)

        guard = mask & self._new(access.guard)
        statements: list[Statement] = []
        if (outside := guard & ~inside) is not FALSE:
            message = f"an index of `{access.array.name}` is outside the array and its halo"
            statements.append(BoundsCheck(outside, message, access.location))
        # A load that is always safe needs no guard, and then vectorises without a mask.
        is_safe = access in self.proved and access.array.memory not in self._watched
        guard = TRUE if is_safe and not access.writes else guard & inside
        lowered = replace(access, index=(offset,), value=self._new(access.value), guard=guard)
        self.origin[lowered] = access
        self.lanes.note(lowered)
        return [*statements, lowered]
