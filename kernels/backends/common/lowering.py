"""Indices become flat offsets, and bounds that have no proof become run-time checks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.ir.nodes import (
    Access,
    ArrayVar,
    Check,
    Loop,
    Memory,
    Pop,
    Push,
    Statement,
)
from undertow.kernels.compiler.ir.values import FALSE, TRUE, Type, Value, as_value, select
from undertow.kernels.compiler.ir.verifier import verified
from undertow.kernels.compiler.passes.simplify import Substitution
from undertow.kernels.core.ranges import CellMap

from .lanes import Lanes


def loop_sizes(indices: Indices) -> tuple[int, ...]:
    """Return the lengths of the loops over work items. A cell map is one long row."""
    work = indices.geometry.range
    return (work.count,) if isinstance(work, CellMap) else work.size


class BoundsCheck(Check):
    """A check of an index, as distinct from one of arithmetic."""


class ScratchLayout(NamedTuple):
    """A kernel's own array. With a `ring`, a power of 2, its first index wraps around."""

    strides: tuple[int, ...]
    ring: int | None


class Constants:
    """Numbers that the geometry fixes: literals if it is static, otherwise parameters."""

    def __init__(self, static: bool) -> None:
        self.parameters: dict[object, Value] = {}  # what a dynamic kernel is told at launch
        self._static = static

    def __call__(self, key: object, number: int) -> Value:
        """Return the value that stands for a number. `key` says what the number means."""
        if self._static:
            return as_value(number)
        return self.parameters.setdefault(key, Value("geometry", Type.INT, data=number))


class Lowering:
    """A kernel whose accesses have flat offsets, and whose unproved bounds are checked.

    `body` holds the new statements, and `origin` maps each new access to the one that it replaces.
    A trusted function gets no checks. If `trusts` is false, it still skips any access that would
    go outside its array.
    """

    def __init__(
        self,
        indices: Indices,
        proved: set[Access],
        watched: set[Memory],
        lanes: Lanes,
        constants: Constants,
        scratch: Mapping[ArrayVar, ScratchLayout],
        *,
        trusts: bool = True,
    ) -> None:
        self.indices, self.proved, self.watched, self.lanes = indices, proved, watched, lanes
        self.origin: dict[Access, Access] = {}
        self._constant, self._scratch = constants, scratch
        self._trusted, self._layouts = indices.function.trusted, indices.geometry.layouts
        self._guards_bounds = not (self._trusted and trusts)
        self._new = Substitution()
        self._pushes: dict[Push, Push] = {}
        for extent in indices.function.extents():
            slot, axis = extent.data
            self._new[extent] = constants(("extent", slot, axis), self._layouts[slot].shape[axis])
        # Whether the work items of a row can take every statement together.
        has_loops = any(isinstance(s, Loop) for s in indices.function.body)
        self.is_flat = not watched and (lanes.in_step or not has_loops)
        accesses = indices.function.accesses()
        self.loaded_or_stored = {access.array.memory for access in accesses if access.kind != "add"}
        self.body = self._block(indices.function.body, TRUE)
        verified(replace(indices.function, body=self.body), "lowering", is_lowered=True)

    def is_scratch(self, array: ArrayVar) -> bool:
        """Return whether an array lies in the kernel's own memory."""
        return array in self._scratch

    def _block(self, block: list[Statement], mask: Value) -> list[Statement]:
        """Lower a block, so that it affects only the work items for which `mask` is true."""
        new = self._new
        result: list[Statement] = []
        for s in block:
            if isinstance(s, Access):
                result += self._access(s, mask)
            elif isinstance(s, Loop):
                result.append(self._loop(s, mask))
            elif isinstance(s, Check):
                if (failed := mask & new(s.failed)) is not FALSE:
                    result.append(replace(s, failed=failed))
            elif isinstance(s, Push):
                result.append(self._pushes.setdefault(s, Push(new(s.value))))
            else:
                result.append(Pop(s.value, self._pushes[s.push]))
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
        slot, layout = access.array.slot, self._layouts[access.array.slot]
        offset, inside = as_value(0), TRUE
        for axis, index in enumerate(map(self._new, access.index)):
            stride = layout.strides[axis]
            if own := self._scratch.get(access.array):
                wrapped = index & (own.ring - 1) if own.ring and axis == 0 else index
                offset += wrapped * own.strides[axis]
            elif stride == 1 and axis == len(layout.strides) - 1:
                offset += index
            elif stride:
                offset += index * self._constant(("stride", slot, axis), stride)
            if access not in self.proved and self._guards_bounds:
                first, last = layout.limits[axis]
                # A dynamic kernel has to serve every size, so it relies on no interval.
                low, high = self.indices.interval(access.index[axis])
                if low < first or not self.indices.geometry.static:
                    inside &= index >= self._constant(("first", slot, axis), first)
                if high > last or not self.indices.geometry.static:
                    inside &= index <= self._constant(("last", slot, axis), last)

        guard = mask & self._new(access.guard)
        statements: list[Statement] = []
        if (outside := guard & ~inside) is not FALSE and not self._trusted:
            message = f"an index of `{access.array.name}` is outside the array and its halo"
            statements.append(BoundsCheck(outside, message, access.location))
        # A load that is always safe needs no guard, and then vectorises without a mask.
        is_safe = access in self.proved and access.array.memory not in self.watched
        guard = TRUE if is_safe and not access.writes else guard & inside
        lowered = replace(access, index=(offset,), value=self._new(access.value), guard=guard)
        self.origin[lowered] = access
        self.lanes.note(lowered)
        return [*statements, lowered]
