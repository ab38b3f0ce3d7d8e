"""Running SciPy, or its counterpart in CuPy, on an array without moving it to the host."""

from __future__ import annotations

from undertow.kernels.memory.backend import InPlace
from undertow.kernels.memory.transfer import array_interface

from .array import Array


def apply_in_place(function: InPlace, array: Array) -> None:
    """Call `function(cells, fft)` with a NumPy or CuPy view of the interior, and an FFT module.

    No recorder sees the change, so call this only inside a rule that supplies the derivative.
    """
    buffer, backend = array.buffer, array.arch.backend
    buffer.move_to(backend)
    buffer.before_write(*array.span)
    interface = array_interface(buffer.address + array.offset, array.layout, halo=False)
    backend.apply(function, interface)
