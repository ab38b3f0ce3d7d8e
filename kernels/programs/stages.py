"""The stages of a recording: batches of launches, and the calls of rules between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from undertow.kernels.arrays.architectures import CPU, borrow
from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.external import CuPyArray
from undertow.kernels.core import structs
from undertow.kernels.core.errors import KernelError
from undertow.kernels.memory.buffers import Buffer, FrozenBuffer, logical_time
from undertow.kernels.runtime.recorder import Recorder, current_recorder

from .ir.batch import Batch, Replay
from .ir.operations import Operation, Slot
from .signature import is_static


class Frame(dict[Slot, Buffer]):
    """The buffer in each slot during one replay.

    A slot for a number, or for an array that the call makes, gets its buffer at its first use.
    """

    __slots__ = ("made", "numbers", "origins")

    made: dict[Slot, FrozenBuffer | None]
    numbers: bytes
    origins: dict[Slot, int]

    def __missing__(self, slot: Slot) -> Buffer:
        contents = self.made.get(slot)
        buffer = self[slot] = (
            Buffer.copy_of(contents, slot.nbytes) if contents else slot.new_buffer(self.numbers)
        )
        return buffer

    def fill_template(self, template: Any) -> Any:
        """Return a template with this replay's arrays in place of its slots."""

        def fill(leaf: Any) -> Any:
            if not isinstance(leaf, ArrayInSlot):
                return leaf
            slot = leaf.slot
            return leaf.placeholder.with_buffer(
                self[slot], self.origins.get(slot, 0) + leaf.placeholder.offset
            )

        return structs.mapped(fill, template, is_static)


class ArrayInSlot:
    """An array in a template: a placeholder without memory, whose offset counts from a slot."""

    def __init__(self, placeholder: Array, slot: Slot) -> None:
        self.placeholder, self.slot = placeholder, slot

    @staticmethod
    def of(array: Array, slot: Slot, origin: int) -> ArrayInSlot:
        """Return the entry for an array whose slot starts `origin` bytes into its buffer."""
        return ArrayInSlot(
            array.with_buffer(array.buffer.placeholder(), array.offset - origin), slot
        )


def slots_in(template: Any) -> list[Slot]:
    """Return the slots that a template uses."""
    leaves = structs.leaves(template, is_static)
    return [leaf.slot for leaf in leaves if isinstance(leaf, ArrayInSlot)]


class BatchStage:
    """A stage that runs a batch, whose outer slots are `slots`."""

    def __init__(self, operations: Sequence[Operation], slots: Sequence[Slot]) -> None:
        self.slots, self._zeros = slots, (0,) * len(slots)
        self.batch = Batch.shared(operations, slots)

    def run(self, frame: Frame) -> None:
        """Submit the batch with the frame's buffers."""
        slots = self.slots
        origins = tuple(map(frame.origins.get, slots, self._zeros))
        Replay(self.batch, [*map(frame.__getitem__, slots)], origins, frame.numbers).submit()


@dataclass
class RuleStage:
    """A stage that calls a rule's Python. `args` and `result` are templates."""

    function: Callable[..., Any]
    args: Any
    result: Any

    @property
    def slots(self) -> Sequence[Slot]:
        """The slots of the rule's arguments and results."""
        return slots_in((self.args, self.result))

    def run(self, frame: Frame) -> None:
        """Call the rule, and put the buffers of its results in the frame."""
        result = call_rule(self.function, frame.fill_template(self.args))
        expected, found = (structs.leaves(tree, is_static) for tree in (self.result, result))
        if len(expected) != len(found) or not all(map(_is_alike, expected, found)):
            raise KernelError(
                "a rule inside a program gave a result of another shape or type than when the "
                "program was recorded; call it outside the program"
            )
        for old, new in zip(expected, found, strict=True):
            if isinstance(old, ArrayInSlot):
                frame[old.slot] = new.buffer


def _is_alike(expected: Any, found: Any) -> bool:
    if isinstance(expected, ArrayInSlot):
        return isinstance(found, Array) and found.layout is expected.placeholder.layout
    return expected is found or (type(expected) is type(found) is str and expected == found)


def call_rule(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Call a rule, and give each array or number in its result a new buffer of its own."""
    began, seen = logical_time(), set()

    def with_own_buffer(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            return CPU().array(leaf)
        if isinstance(leaf, CuPyArray):
            leaf = borrow(leaf)
        if isinstance(leaf, float | int | np.number | np.bool_):
            return Array.scalar(CPU(), leaf)
        if not isinstance(leaf, Array):
            return leaf
        buffer, is_whole = leaf.buffer, leaf.span == (0, leaf.buffer.tag.nbytes)
        is_new = buffer.tag.serial > began and not buffer.borrowed and buffer not in seen
        seen.add(buffer)
        return leaf if is_new and is_whole else leaf.copy()

    return structs.mapped(
        with_own_buffer, (current_recorder() or Recorder()).call(function, args), is_static
    )
