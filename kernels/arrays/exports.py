"""The ways for an `Array`'s values to leave it, each of which a recorder may refuse."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from undertow.kernels.backends.cpu.runtime.backend import HOST
from undertow.kernels.backends.cuda.runtime.backend import gpu
from undertow.kernels.core.errors import KernelError
from undertow.kernels.core.layout import Layout
from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.memory.transfer import array_interface, view
from undertow.kernels.runtime.recorder import current_recorder

if TYPE_CHECKING:
    from .architectures import Architecture
    from .array import Array

_DLPACK_CPU, _DLPACK_CUDA = 1, 2


class _NoInterface(KernelError, AttributeError):
    """CuPy then leaves `its_array * ours` to us."""


class Exports:
    buffer: Buffer
    offset: int
    layout: Layout

    @property
    def _arch(self) -> Architecture:
        raise NotImplementedError

    def untracked_view(self, *, halo: bool = False) -> NDArray[Any]:
        """The cells, for the machinery's own use: nothing sees that they are read."""
        return view(self.buffer, self.offset, self.layout, halo=halo)

    def _admit_export(self, how: str) -> None:
        """Every way for values to leave comes through here."""
        if self.buffer.owner is not None and self.layout.dtype.kind == "f":
            raise self.buffer.owner.refuse_export(how)
        if (recorder := current_recorder()) is not None:
            recorder.admit([cast("Array", self)])

    def _export(self, how: str, *, halo: bool = False) -> NDArray[Any]:
        self._admit_export(how)
        return self.untracked_view(halo=halo).copy()

    def _tested(self) -> NDArray[Any]:
        """The cells, for a decision that carries no gradient."""
        if (recorder := current_recorder()) is not None:
            recorder.admit_test()
        return self.untracked_view()

    def to_numpy(self, halo: bool = False) -> NDArray[Any]:
        """A copy of the interior, or of the interior and halo."""
        return self._export("`to_numpy`", halo=halo)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an Array reaches NumPy only as a copy")
        return np.asarray(self._export("conversion to a NumPy array"), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """The interior, with no copy. From then on it may change unseen, as CuPy's arrays may."""
        if (backend := self._arch.backend) is HOST:
            raise AttributeError("an Array on the CPU has no `__cuda_array_interface__`")
        try:
            self._admit_export("the CUDA array interface")
        except KernelError as refusal:
            raise _NoInterface(refusal.cause) from None
        self.buffer.lend(backend)
        backend.settle()
        address = self.buffer.address + self.offset if all(self.layout.shape) else 0
        interface = array_interface(
            address, self.layout, halo=False, read_only=not self.buffer.writable
        )
        return interface | {"version": 3, "stream": 1}  # the legacy default stream

    def __dlpack__(self, **options: Any) -> Any:
        self._admit_export("DLPack")
        device = self._arch.backend.device
        lender = self.to_numpy() if device is None else gpu(device).driver.as_cupy(self)
        return lender.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._arch.backend.device
        return (_DLPACK_CPU, 0) if device is None else (_DLPACK_CUDA, device)

    def item(self) -> Any:
        return self._export("`item`").item()

    def __float__(self) -> float:
        return float(self._export("`float`").item())

    def __int__(self) -> int:
        return int(self._export("`int`").item())

    def __index__(self) -> int:
        return operator.index(self._tested())

    def __bool__(self) -> bool:
        return bool(self._tested())

    def max(self, axis: Any = None) -> Any:
        return self._export("`max`").max(axis)

    def min(self, axis: Any = None) -> Any:
        return self._export("`min`").min(axis)

    def any(self) -> bool:
        return bool(self._tested().any())

    def all(self) -> bool:
        return bool(self._tested().all())
