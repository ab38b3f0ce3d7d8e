"""Letting SciPy, or CuPy's counterpart of it, work on an array where it is."""

from __future__ import annotations

from undertow.kernels.memory.backend import InPlace
from undertow.kernels.memory.transfer import array_interface

from .array import Array


def apply_in_place(function: InPlace, array: Array) -> None:
    """Call `function(cells, fft)`, with NumPy's or CuPy's view of the interior and its FFT module.

    Nothing records this, so it belongs inside a rule.
    """
    buffer, backend = array.buffer, array.arch.backend
    buffer.move_to(backend)
    buffer.before_write(*array.span)
    interface = array_interface(buffer.address + array.offset, array.layout, halo=False)
    backend.apply(function, interface)
