"""How work runs: arrays, ranges, launches and the kernel compiler."""

if __name__ != "undertow.kernels":
    raise ImportError(f"import this package as `undertow.kernels`, not `{__name__}`")

from .architectures import CPU, CUDA, Architecture
from .array import Array
from .definition import kernel
from .errors import KernelError
from .intrinsics import atomic_add, index, linear_index
from .launching import configure_kernel, launch
from .parallel.distributed import Distributed
from .programs.program import program
from .ranges import KernelParameters, OffsetStaticSize

__all__ = [
    "CPU",
    "CUDA",
    "Architecture",
    "Array",
    "Distributed",
    "KernelError",
    "KernelParameters",
    "OffsetStaticSize",
    "atomic_add",
    "configure_kernel",
    "index",
    "kernel",
    "launch",
    "linear_index",
    "program",
]
