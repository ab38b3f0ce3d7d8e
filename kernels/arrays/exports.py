"""The ways in which the values of an `Array` can reach Python, NumPy or another library.

A value that leaves carries no gradient and is not seen by a replay, so every way out first asks the
current gradient or program, which may refuse.
"""

from __future__ import annotations

import ctypes
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undertow.kernels.backends.cpu.runtime.backend import HOST
from undertow.kernels.backends.cuda.runtime.backend import gpu
from undertow.kernels.core.errors import KernelError
from undertow.kernels.core.layout import Layout
from undertow.kernels.memory.backend import Backend
from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.memory.monitor import current_monitor
from undertow.kernels.memory.transfer import array_interface, numpy_view

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_FLAGS_OFFSET, _IS_COPIED = 24, 2  # in DLPack's `DLManagedTensorVersioned`


class _NoInterface(KernelError, AttributeError):
    """A refusal that is also an `AttributeError`, so that CuPy defers `cupy_array * ours` to us."""


def _marked_as_copy(capsule: Any) -> Any:
    """Set DLPack's flag for a copy, which only a versioned capsule has."""
    argument_types, name = (ctypes.py_object, ctypes.c_char_p), b"dltensor_versioned"
    is_valid, pointer = (
        ctypes.PYFUNCTYPE(result, *argument_types)((function, ctypes.pythonapi))
        for function, result in (
            ("PyCapsule_IsValid", ctypes.c_int),
            ("PyCapsule_GetPointer", ctypes.c_void_p),
        )
    )
    if is_valid(capsule, name):
        ctypes.c_uint64.from_address(pointer(capsule, name) + _FLAGS_OFFSET).value |= _IS_COPIED
    return capsule


class Exports:
    """The methods of `Array` that read its values on the host."""

    buffer: Buffer
    offset: int
    layout: Layout

    @property
    def _backend(self) -> Backend:
        raise NotImplementedError

    def untracked_view(self, *, halo: bool = False) -> NDArray[Any]:
        """Return a NumPy view of the cells without asking any recorder. It is for internal use."""
        return numpy_view(self.buffer, self.offset, self.layout, halo=halo)

    def _admit_export(self, how: str) -> None:
        """Raise an error if the values may not leave. `how` names the operation in the message."""
        if self.buffer.owner is not None and self.layout.dtype.kind == "f":
            raise self.buffer.owner.export_error(how)
        if (monitor := current_monitor()) is not None:
            monitor.check_read([self])

    def _export(self, how: str, *, halo: bool = False) -> NDArray[Any]:
        self._admit_export(how)
        return self.untracked_view(halo=halo).copy()

    def control_flow_view(self) -> NDArray[Any]:
        """Return a view for a test or an index, which needs no gradient. It is for internal use."""
        if (monitor := current_monitor()) is not None:
            monitor.check_control_flow()
        return self.untracked_view()

    def to_numpy(self, halo: bool = False) -> NDArray[Any]:
        """Return a copy of the values as a NumPy array.

        Parameters
        ----------
        halo : bool, default False
            Include the halo.

        Returns
        -------
        numpy.ndarray
            The copy. For a distributed array it is this rank's tile.

        Raises
        ------
        KernelError
            If a gradient is being taken through the array. Use `ad.stop_gradient` first.
        """
        return self._export("`to_numpy`", halo=halo)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an Array reaches NumPy only as a copy")
        return np.asarray(self._export("conversion to a NumPy array"), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """The interior, shared with CuPy, which may from then on change it without notice."""
        if (backend := self._backend) is HOST:
            raise AttributeError("an Array on the CPU has no `__cuda_array_interface__`")
        try:
            self._admit_export("the CUDA array interface")
        except KernelError as error:
            raise _NoInterface(error.cause) from None
        self.buffer.lend(backend)
        backend.raise_pending_errors()
        address = self.buffer.address + self.offset
        interface = array_interface(
            address, self.layout, halo=False, read_only=not self.buffer.writable
        )
        if not all(self.layout.shape):  # CuPy refuses a null pointer that comes with strides.
            interface |= {"data": (0, False), "strides": None}
        return interface | {"version": 3, "stream": 1}  # the legacy default stream

    def __dlpack__(
        self, *, stream: Any = None, dl_device: Any = None, copy: bool | None = None, **options: Any
    ) -> Any:
        self._admit_export("DLPack")
        own = self.__dlpack_device__()
        if (wanted := tuple(dl_device or own)) not in (own, (_DLPACK_CPU, 0)):
            raise BufferError(f"an Array on DLPack device {own} cannot go to device {wanted}")
        to_host = wanted[0] == _DLPACK_CPU
        # CuPy misstates a negative stride, and PyTorch cannot hold one.
        needs_copy = to_host or min(self.layout.strides, default=0) < 0
        if needs_copy and copy is False:
            raise BufferError("an Array reaches the CPU, or leaves reversed, only as a copy")
        if to_host:
            return _marked_as_copy(self.to_numpy().__dlpack__(stream=stream, **options))
        export = gpu(own[1]).driver.as_dlpack
        if needs_copy or copy:
            return _marked_as_copy(export(self._private_copy(), stream=stream, **options))
        return export(self, stream=stream, **options)

    def _private_copy(self: Any) -> Any:
        return self.blank().untracked_fill(self)

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._backend.device
        return (_DLPACK_CPU, 0) if device is None else (_DLPACK_CUDA, device)

    def item(self) -> Any:
        """Return the only value of the array as a Python number.

        Returns
        -------
        float, int or bool
            The value.

        Raises
        ------
        KernelError
            If a gradient is being taken through the array. Use `ad.stop_gradient` first.
        """
        return self._export("`item`").item()

    def tolist(self) -> Any:
        """Return the values as nested lists of Python numbers.

        Returns
        -------
        list, float, int or bool
            The values. A 0-d array gives a number.

        Raises
        ------
        KernelError
            If a gradient is being taken through the array. Use `ad.stop_gradient` first.
        """
        return self._export("`tolist`").tolist()

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._export("`round`").item(), ndigits)

    def __float__(self) -> float:
        return float(self._export("`float`").item())

    def __int__(self) -> int:
        return int(self._export("`int`").item())

    def __index__(self) -> int:
        return operator.index(self.control_flow_view())

    def __bool__(self) -> bool:
        return bool(self.control_flow_view())
