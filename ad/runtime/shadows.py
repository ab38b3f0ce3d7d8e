"""Shadow memory, which holds the tangent or cotangent of each active buffer.

A shadow has the same size and layout as its buffer, so a view of one is also a view of the other.
"""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from undertow.kernels import Array
from undertow.kernels.extend import ArgumentError, Buffer, BufferId, CuPyArray

from .leaves import as_array


class ShadowMemory(Protocol):
    """A mapping from the tag of a buffer to its shadow, which starts as zeros."""

    def __getitem__(self, tag: BufferId, /) -> Buffer: ...


class Shadows(dict[BufferId, Buffer]):
    """The cotangents of one reverse sweep, by buffer. A missing one stands for zeros."""

    def __missing__(self, tag: BufferId) -> Buffer:
        shadow = self[tag] = Buffer.zeros_like(tag)
        return shadow


def shadow_of(array: Array, memory: ShadowMemory) -> Array:
    """Return the view of shadow memory that corresponds to an array."""
    return array.with_buffer(memory[array.buffer.tag], array.offset)


def add_to_shadow(
    array: Array,
    memory: ShadowMemory,
    derivative: Array | CuPyArray | ArrayLike | None,
    path: str,
    *,
    is_recorded: bool = False,
) -> None:
    """Add a derivative that the user gave to an array's shadow. None stands for zero.

    The derivative must have the array's shape. If it also has the same halo, that is added too.
    If the addition `is_recorded`, it is an ordinary launch, so the derivative may be active.
    """
    if derivative is None:
        return
    values = as_array(derivative) if isinstance(derivative, CuPyArray) else derivative
    if not isinstance(values, Array):
        values = np.asarray(values)
    elif values.buffer.owner is not None and not is_recorded:
        raise values.buffer.owner.outside_use_error()
    if values.shape != array.shape or values.dtype.kind not in "fiub":
        raise ArgumentError(
            f"{path} has the shape {array.shape}, so its derivative must be numbers of that "
            f"shape, not {values.dtype} of shape {values.shape}"
        )
    halo = isinstance(values, Array) and values.halo == array.halo
    shadow = shadow_of(array, memory)
    if is_recorded and isinstance(values, Array):
        pair: list[Any] = [a.local.with_halo() if halo else a.local for a in (shadow, values)]
        np.add(pair[0], pair[1], out=pair[0])
    else:
        shadow.untracked_fill(values, halo=halo, add=True)
