"""NumPy and CuPy arrays, whose memory a launch can borrow without a copy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from undertow.kernels.backends.cpu.runtime.backend import HOST
from undertow.kernels.backends.cuda.runtime.backend import gpu
from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.core.layout import Layout, layout_of
from undertow.kernels.memory.buffers import Buffer


class CuPyArray(ABC):
    """An abstract class that lets `isinstance` recognise a CuPy array without importing CuPy."""

    dtype: np.dtype[Any]

    @abstractmethod
    def get(self) -> Any:
        """Return a copy as a NumPy array."""

    @abstractmethod
    def copy(self) -> Any:
        """Return a copy on the same GPU."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return hasattr(other, "__cuda_array_interface__") and hasattr(other, "get")


#: An array of another library, as opposed to our own `Array`.
ExternalArray = np.ndarray | CuPyArray


def borrow_buffer(values: Any) -> tuple[Buffer, Layout]:
    """Return a buffer for the memory that a NumPy or CuPy array spans, and its layout there."""
    size = values.itemsize
    if isinstance(values, np.ma.MaskedArray):
        raise ArgumentError("a kernel would ignore this array's mask; use `.filled(value)`")
    if isinstance(values, np.ndarray):
        backend, address, writable = HOST, values.ctypes.data, values.flags.writeable
    else:
        interface, backend = values.__cuda_array_interface__, gpu(values.device.id)
        address, writable = interface["data"][0], not interface["data"][1]
    if address % values.dtype.alignment or any(stride % size for stride in values.strides):
        raise ArgumentError("this array is not aligned in memory; pass a copy of it")
    strides = tuple([stride // size for stride in values.strides])
    layout = layout_of(values.dtype, values.shape, (0,) * values.ndim, strides)
    nbytes = layout.stop - layout.start
    buffer = Buffer.borrow(values, address + layout.start, nbytes, backend, writable=writable)
    if backend is not HOST:
        # This is the stream that CuPy's interface names, if the array's GPU is the current one.
        gpu(backend.device).driver.join_current_stream(buffer)
    return buffer, layout
