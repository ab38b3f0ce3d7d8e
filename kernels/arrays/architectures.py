"""Where arrays live and kernels run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from undertow.kernels.backends.cpu.runtime.backend import HOST
from undertow.kernels.backends.cuda.runtime.backend import gpu
from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.core.layout import Layout, layout_of
from undertow.kernels.core.ranges import integers
from undertow.kernels.core.ranks import ALONE, Ranks
from undertow.kernels.memory.backend import Backend

from .array import Array, host_operations
from .borrowed import CuPyArray

_CHEAPER_TO_ZERO_WHOLE = 2**20


class Architecture:
    """What `CPU`, `CUDA` and `Distributed` have in common."""

    threads: int | None = None

    @property
    def backend(self) -> Backend:
        raise NotImplementedError

    @property
    def local(self) -> Architecture:
        """What this process runs on."""
        return self

    @property
    def ranks(self) -> Ranks:
        return ALONE

    def capacity(self) -> float:
        """The bytes of memory that this process may count on."""
        return self.backend.capacity()

    def sum_over_ranks(self, part: Array) -> Array:
        """The sum of an array that each rank has a part of. It differentiates."""
        return part

    def zeros(self, shape: Any, dtype: DTypeLike = np.float64, halo: Any = 0) -> Array:
        """An array of zeros. `halo` is one width, or one per axis."""
        return Array.allocate(self, _layout(shape, dtype, halo))

    def array(self, values: Any, halo: Any = 0) -> Array:
        """A copy of `values`, inside a halo of zeros."""
        if type(values) is float:
            return Array.scalar(self, values)
        if isinstance(values, Array | CuPyArray):
            copy = self._inside_a_halo(values, halo)
            host_operations().assign(copy[...], values, self)
            return copy
        if np.ma.is_masked(values):
            raise ArgumentError("an Array has no mask; say what goes there with `.filled(value)`")
        values = np.asarray(values)
        return self._inside_a_halo(values, halo).untracked_fill(values)

    def _inside_a_halo(self, values: Any, halo: Any) -> Array:
        """Room for `values`, with zeros around it."""
        layout = _layout(values.shape, values.dtype, halo)
        is_zeroed = layout.stop - layout.start < _CHEAPER_TO_ZERO_WHOLE or self.backend is not HOST
        array = Array.allocate(self, layout, zeroed=is_zeroed)
        for axis, width in enumerate(() if is_zeroed else layout.halo):
            cells = np.moveaxis(array.untracked_view(halo=True), axis, 0)
            cells[:width] = cells[len(cells) - width :] = 0
        return array

    def synchronize(self) -> None:
        """Wait for earlier launches. On the CPU, a launch has finished when it returns."""
        self.backend.synchronize()


@dataclass(frozen=True)
class CPU(Architecture):
    """This machine's cores. `threads` caps how many a launch uses; results do not depend on it."""

    threads: int | None = None
    backend: ClassVar[Backend] = HOST

    def __post_init__(self) -> None:
        if self.threads is not None and not (
            isinstance(self.threads, Integral) and self.threads > 0
        ):
            raise ArgumentError(f"threads must be None or 1 or more, not {self.threads!r}")


@dataclass(frozen=True)
class CUDA(Architecture):
    """An NVIDIA GPU. If CuPy, the driver or the GPU is missing, this raises and says which."""

    device: int = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.device, Integral) and self.device >= 0):
            raise ArgumentError(f"device must be a whole number from 0, not {self.device!r}")
        gpu(self.device)

    @property
    def backend(self) -> Backend:
        return gpu(self.device)


_ALL_CORES = CPU()


def architecture_of(backend: Backend) -> Architecture:
    return _ALL_CORES if backend.device is None else CUDA(backend.device)


def preferred(arrays: Iterable[Any], otherwise: Architecture = _ALL_CORES) -> Architecture:
    """Where to work on some arrays: across the ranks if any is a share, or else on the GPU if any
    was made for one or has moved to one."""
    found: Architecture | None = None
    for array in arrays:
        if isinstance(array, Array):
            if array.is_share:
                return array.arch
            if type(array.arch.local) is CUDA:
                found = found or array.arch.local
            elif array.buffer.backend is not HOST:
                found = found or architecture_of(array.buffer.backend)
    return found or otherwise.local


def _layout(shape: Any, dtype: DTypeLike, halo: Any) -> Layout:
    shape, widths = integers(shape, "a shape"), integers(halo, "halo")
    if type(halo) is int or not np.ndim(halo):
        widths *= len(shape)
    if len(widths) != len(shape) or min((*shape, *widths), default=0) < 0:
        raise ArgumentError(
            f"shape {shape} and halo {halo} must have one entry an axis, and none negative"
        )
    return layout_of(np.dtype(dtype).newbyteorder("="), shape, widths)
