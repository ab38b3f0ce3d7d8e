"""Liveness analysis: which buffers a sequence of launches reads before it overwrites them."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, Generic, Protocol, TypeVar

from undertow.kernels.compiler.analysis.footprints import Box, Footprint, covers
from undertow.kernels.core.layout import Layout


class _Sized(Protocol):
    nbytes: int


_Memory = TypeVar("_Memory", bound=_Sized)  # whatever stands for a buffer
_MAX_BOXES = 16  # further writes are ignored, which at worst makes the buffer an input


class Coverage(Generic[_Memory]):
    """The cells that a sequence of launches has overwritten so far.

    For each launch in turn, call `read` for every operand and then `write` for those written.
    """

    def __init__(self) -> None:
        self.inputs: set[_Memory] = set()  # the launches depend on what these held before
        self.replaced: set[_Memory] = set()  # nothing is left of what these held before
        self._boxes: dict[Any, tuple[Box, ...]] = {}

    def read(self, tag: _Memory, offset: int, layout: Layout, footprint: Footprint) -> bool:
        """Record a read, and return whether it makes the buffer a new input."""
        if not footprint.reads or tag in self.inputs or tag in self.replaced:
            return False
        boxes = self._boxes.get((tag, layout.byte_strides, layout.dtype))
        if boxes and covers(boxes, _in_buffer(footprint.reads, offset, layout)):
            return False
        self.inputs.add(tag)
        return True

    def write(self, tag: _Memory, offset: int, layout: Layout, footprint: Footprint) -> None:
        """Record a write, and note whether the whole buffer has now been replaced."""
        if tag in self.inputs or tag in self.replaced:
            return
        key, new = (
            (tag, layout.byte_strides, layout.dtype),
            _in_buffer(footprint.overwrites, offset, layout),
        )
        boxes = self._boxes[key] = (*self._boxes.get(key, ()), *new)[:_MAX_BOXES]
        cells = math.prod(layout.padded_shape)
        is_whole_buffer = cells * layout.dtype.itemsize == tag.nbytes and not layout.repeats_cells
        if is_whole_buffer and covers(boxes, _in_buffer((layout.limits,), offset, layout)):
            self.replaced.add(tag)


@lru_cache(maxsize=1024)
def _in_buffer(boxes: tuple[Box, ...], offset: int, layout: Layout) -> tuple[Box, ...]:
    """Shift boxes to count from the start of the buffer, so that an array and its slices agree.

    The part of the offset that the strides cannot express becomes one more axis.
    """
    origin, remainder = [], offset // layout.dtype.itemsize
    for stride in layout.strides:
        cells, remainder = divmod(remainder, stride) if stride else (0, remainder)
        origin.append(cells)
    return tuple(
        (
            *((low + o, high + o) for (low, high), o in zip(box, origin, strict=True)),
            (remainder, remainder),
        )
        for box in boxes
    )
