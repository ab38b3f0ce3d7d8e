"""The properties of a program's arguments on which a recording depends."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from undertow.kernels.arrays.array import Architecture, Array
from undertow.kernels.arrays.overlap import aliasing, extent, merge_overlapping_buffers
from undertow.kernels.core import structs
from undertow.kernels.core.ranges import KernelParameters, OffsetStaticSize
from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.runtime.patterns import Pattern, is_array, list_source

from .ir.operations import WORD

_STATIC_TYPES = (Architecture, KernelParameters, OffsetStaticSize)
_COMPARED_BY_VALUE = (*_STATIC_TYPES, str, range, MethodType, np.dtype)
_MEMORY_ATTRIBUTES = ("buffer", "offset", "layout")


def is_number(value: Any) -> bool:
    """Return whether a value is a Python or NumPy number, which a program sees as an array."""
    return type(value) in (float, int, bool) or isinstance(
        value, np.floating | np.integer | np.bool_
    )


def is_static(value: Any) -> bool:
    """Return whether a value is an architecture, a range or a grid.

    Such a value is a compile-time constant of a program, because the host must read its numbers.
    """
    return isinstance(value, _STATIC_TYPES) or (
        hasattr(value, "shape") and hasattr(value, "topology")
    )


class Signature(Pattern):
    """A pattern for arguments of the same structure, layouts and constants as those recorded.

    `match(args, keywords)` returns their arrays and numbers, or None if they do not fit.
    """

    def __init__(self, args: Any) -> None:
        super().__init__()
        self.constants: list[Any] = []
        self._formats: list[str] = []
        for name, value in zip(("args", "keywords"), args, strict=True):
            self._value(name, value)
        result = f"{list_source(self.arrays)}, {list_source(self.numbers)}"
        self.match = self.function("args, keywords", result)
        self.pack = struct.Struct("".join(self._formats)).pack

    def _value(self, name: str, value: Any) -> None:
        if is_array(value):
            self.array(name, value)
            if isinstance(value, Array):
                self._attributes(name, value)
        elif is_number(value):
            self.number(name, value)
            if type(value) is int:
                self.require(f"-2**63 <= {name} < 2**63")
            dtype = np.dtype(type(value))
            self._formats.append(f"{dtype.char}{WORD - dtype.itemsize}x")
        elif structs.parts(value) is None or is_static(value):
            self._require_same(name, value)
        else:
            self.constants.append(type(value))  # its methods may read variables too
            for member in self.members(name, value):
                self._value(*member)

    def _attributes(self, name: str, array: Array) -> None:
        """Require the same attributes on an array, such as its architecture or a field's grid."""
        self.constants.append(type(array))
        keys = vars(array).keys() - _MEMORY_ATTRIBUTES
        if type(array) is not Array or not array.ndim or keys != {"arch"}:
            self.require(f"len({name}.__dict__) == {len(vars(array))}")
        for key in keys:
            read = f"{name}.arch" if key == "arch" else f"getattr({name}, {key!r}, None)"
            self._require_same(read, vars(array)[key])

    def _require_same(self, expression: str, value: Any) -> None:
        self.constants.append(value)
        known = self.constant(value)
        is_tuple_of_strings = type(value) is tuple and all(type(part) is str for part in value)
        if isinstance(value, _COMPARED_BY_VALUE) or is_tuple_of_strings:
            equal = f"type({expression}) is type({known}) and {expression} == {known}"
            self.require(f"{expression} is {known} or {equal}")
        else:
            self.require(f"{expression} is {known}")


def merge_borrowed_buffers(arrays: list[Array]) -> list[Array]:
    """Return the arrays, with any borrowed ones that overlap put on one buffer."""
    if any(array.buffer.borrowed for array in arrays) and (aliases := aliasing(arrays)):
        return merge_overlapping_buffers(arrays, aliases)
    return arrays


class Sharing(NamedTuple):
    """How an argument shares memory with the others, as far as a recording depends on that."""

    leader: int  # the first argument with the same buffer
    distance: int  # in bytes, from the leader
    borrowed: bool
    writable: bool
    place: Any  # its exact location, if the program also captures that memory; otherwise None


def sharing(arrays: Sequence[Array], captured: Mapping[Buffer, Any]) -> list[Sharing]:
    """Describe how each argument shares memory with the others and with captured buffers."""
    first: dict[Buffer, int] = {}
    found = []
    for n, array in enumerate(arrays):
        buffer, place = array.buffer, None
        if buffer.borrowed and _overlaps_borrowed(array, captured):
            place = buffer.address, array.offset
        elif buffer in captured:
            place = buffer.tag.serial, array.offset
        leader = first.setdefault(buffer, n)
        distance = array.offset - arrays[leader].offset
        found.append(Sharing(leader, distance, buffer.borrowed, buffer.writable, place))
    return found


def _overlaps_borrowed(array: Array, buffers: Mapping[Buffer, Any]) -> bool:
    start, stop = extent(array)
    return any(
        b.borrowed and b.address < stop and start < b.address + b.tag.nbytes for b in buffers
    )
