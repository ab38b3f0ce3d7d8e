"""The `CPU` and `CUDA` architectures, and the choice of one for a set of arrays."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

from undertow.kernels.backends.cpu.runtime.backend import HOST
from undertow.kernels.backends.cuda.runtime.backend import gpu
from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.memory.backend import Backend

from .array import Architecture, Array
from .external import ExternalArray, borrow_buffer


@dataclass(frozen=True)
class CPU(Architecture):
    """The processor cores of this machine.

    Parameters
    ----------
    threads : int, optional
        The most threads that a launch may use. By default it may use every core that the process is
        allowed. Results do not depend on the number.

    Examples
    --------
    >>> from undertow.kernels import CPU
    >>> CPU(threads=2).zeros((4, 8), halo=1).shape
    (4, 8)
    """

    threads: int | None = None
    backend: ClassVar[Backend] = HOST

    def __post_init__(self) -> None:
        if self.threads is not None and not (
            isinstance(self.threads, Integral) and self.threads > 0
        ):
            raise ArgumentError(f"threads must be None or 1 or more, not {self.threads!r}")


@dataclass(frozen=True)
class CUDA(Architecture):
    """An NVIDIA GPU, used through CuPy.

    Parameters
    ----------
    device : int, default 0
        The number of the GPU.

    Raises
    ------
    KernelError
        If CuPy, the driver or the GPU is missing. The message says which.
    """

    device: int = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.device, Integral) and self.device >= 0):
            raise ArgumentError(f"device must be a whole number from 0, not {self.device!r}")
        gpu(self.device)

    @property
    def backend(self) -> Backend:
        """The back end of this GPU. It is internal."""
        return gpu(self.device)


_ALL_CORES = CPU()


def architecture_of(backend: Backend) -> Architecture:
    """Return the default architecture of a back end."""
    return _ALL_CORES if backend.device is None else CUDA(backend.device)


def choose_architecture(
    arrays: Iterable[Any], otherwise: Architecture = _ALL_CORES
) -> Architecture:
    """Choose the architecture on which to operate on some arrays.

    That is the distributed one if any array is distributed, or else a GPU if any array was made for
    one or has moved to one, or else `otherwise`.
    """
    found: Architecture | None = None
    for array in arrays:
        if isinstance(array, Array):
            if array.is_sharded:
                return array.arch
            if type(array.arch.local) is CUDA:
                found = found or array.arch.local
            elif array.buffer.backend is not HOST:
                found = found or architecture_of(array.buffer.backend)
    return found or otherwise.local


def borrow(values: ExternalArray) -> Array:
    """Return an `Array` that views the memory of a NumPy or CuPy array, with no copy."""
    buffer, layout = borrow_buffer(values)
    return Array(architecture_of(buffer.backend), buffer, -layout.start, layout)
